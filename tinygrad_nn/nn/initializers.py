"""Starting weights. They are random so that the units of a layer learn different things."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_nn import random
from tinygrad_nn.dispatch import Shape
from tinygrad_nn.nn.component import Choice, Component, by_name, choose, number


class Initializer(Component):
    """Called with a shape, gives an array. With a `seed`, it gives the same one every time."""

    seed: int | None = None

    def __init__(self, seed: int | None = None) -> None:
        self.seed = seed

    def __call__(self, shape: Shape, dtype: DTypeLike = "float32") -> np.ndarray:
        generator = random.generator() if self.seed is None else np.random.default_rng(self.seed)
        return self.draw(tuple(shape), generator).astype(dtype)

    def draw(self, shape: Shape, generator: np.random.Generator) -> np.ndarray:
        raise NotImplementedError


class Constant(Initializer):
    """Every weight is `value`.

    >>> Constant(0.5)((2,))
    array([0.5, 0.5], dtype=float32)
    """

    def __init__(self, value: float | np.ndarray = 0.0) -> None:
        self.value = np.array(value) if np.ndim(value) else float(value)

    def draw(self, shape: Shape, generator: np.random.Generator) -> np.ndarray:
        return np.full(shape, self.value)


class Zeros(Constant):
    """Every weight is 0: fine for biases, but it leaves a layer's units identical for ever.

    >>> Zeros()((2,)).tolist()
    [0.0, 0.0]
    """

    def __init__(self) -> None:
        self.value = 0.0


class Ones(Constant):
    """Every weight is 1.

    >>> Ones()((2,)).tolist()
    [1.0, 1.0]
    """

    def __init__(self) -> None:
        self.value = 1.0


class RandomUniform(Initializer):
    """Uniform in [minval, maxval]. The lecture's ±ε is `RandomUniform(-eps, eps)`.

    >>> print(abs(RandomUniform(-0.12, 0.12)((400, 25))).max().round(2))
    0.12
    """

    def __init__(
        self, minval: float = -0.05, maxval: float = 0.05, seed: int | None = None
    ) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def draw(self, shape: Shape, generator: np.random.Generator) -> np.ndarray:
        return generator.uniform(self.minval, self.maxval, shape)


class RandomNormal(Initializer):
    """Normal, with this mean and standard deviation.

    >>> print(RandomNormal(stddev=0.5)((400, 25)).std().round(1))
    0.5
    """

    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: int | None = None) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def draw(self, shape: Shape, generator: np.random.Generator) -> np.ndarray:
        return generator.normal(self.mean, self.stddev, shape)


class GlorotUniform(Initializer):
    """Uniform, with variance 2 / (fan_in + fan_out). The default.

    >>> bool(abs(GlorotUniform()((4, 2))).max() <= np.sqrt(6 / (4 + 2)))
    True
    """

    def draw(self, shape: Shape, generator: np.random.Generator) -> np.ndarray:
        return _uniform(2 / sum(_fans(shape)), shape, generator)


class GlorotNormal(Initializer):
    """Truncated normal, with variance 2 / (fan_in + fan_out).

    >>> print(GlorotNormal()((100, 100)).var().round(2))
    0.01
    """

    def draw(self, shape: Shape, generator: np.random.Generator) -> np.ndarray:
        return _truncated_normal(2 / sum(_fans(shape)), shape, generator)


class HeUniform(Initializer):
    """Uniform, with variance 2 / fan_in, which suits relu.

    >>> print(HeUniform()((100, 100)).var().round(2))
    0.02
    """

    def draw(self, shape: Shape, generator: np.random.Generator) -> np.ndarray:
        return _uniform(2 / _fans(shape)[0], shape, generator)


class HeNormal(Initializer):
    """Truncated normal, with variance 2 / fan_in, which suits relu.

    >>> print(HeNormal()((100, 100)).var().round(2))
    0.02
    """

    def draw(self, shape: Shape, generator: np.random.Generator) -> np.ndarray:
        return _truncated_normal(2 / _fans(shape)[0], shape, generator)


class Orthogonal(Initializer):
    """Orthonormal rows or columns, times `gain`. At 1, repeated products keep lengths as they are.

    >>> q = Orthogonal()((3, 3)); np.allclose(q.T @ q, np.eye(3), atol=1e-6)
    True
    """

    def __init__(self, gain: float = 1.0, seed: int | None = None) -> None:
        self.gain, self.seed = number("gain", gain), seed

    def draw(self, shape: Shape, generator: np.random.Generator) -> np.ndarray:
        rows, columns = math.prod(shape[:-1]), shape[-1]
        q, r = np.linalg.qr(generator.normal(size=(max(rows, columns), min(rows, columns))))
        q *= self.gain * np.sign(np.diag(r))
        return (q if rows >= columns else q.T).reshape(shape)


def _fans(shape: Shape) -> tuple[int, int]:
    """How many inputs feed each output, and how many outputs each input feeds."""
    if len(shape) < 2:
        return math.prod(shape), math.prod(shape)
    window = math.prod(shape[:-2])
    return shape[-2] * window, shape[-1] * window


def _uniform(variance: float, shape: Shape, generator: np.random.Generator) -> np.ndarray:
    limit = math.sqrt(3 * variance)
    return generator.uniform(-limit, limit, shape)


def _truncated_normal(variance: float, shape: Shape, generator: np.random.Generator) -> np.ndarray:
    values = generator.normal(size=shape)
    while (outside := abs(values) > 2).any():
        values[outside] = generator.normal(size=outside.sum())
    return values * math.sqrt(variance) / 0.8796256610342398  # the deviation left after the cut


zeros, ones, constant, orthogonal = Zeros, Ones, Constant, Orthogonal
random_uniform, glorot_uniform, he_uniform = RandomUniform, GlorotUniform, HeUniform
random_normal, glorot_normal, he_normal = RandomNormal, GlorotNormal, HeNormal

BY_NAME = by_name(
    Zeros,
    Ones,
    RandomUniform,
    RandomNormal,
    Orthogonal,
    GlorotUniform,
    GlorotNormal,
    HeUniform,
    HeNormal,
    uniform=RandomUniform,
    normal=RandomNormal,
)


def get(initializer: Choice) -> Callable[..., np.ndarray]:
    """The initializer for a name such as "he_normal", a class, an instance or a function."""
    chosen = choose("initializer", initializer, BY_NAME)
    if not callable(chosen):
        raise TypeError(f"An initializer is a name or a function of a shape, not {initializer!r}.")
    return chosen
