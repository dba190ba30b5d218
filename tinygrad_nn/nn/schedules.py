"""Learning rates that change with the step count. Give one to an optimiser as its learning_rate."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.data.numbers import as_floats
from tinygrad_nn.dispatch import Array, DuckArray, value_of
from tinygrad_nn.nn.component import Component, number, whole_number

Rate = float | Callable[[Array], Array]  # a number, or a function of the step count


class LearningRateSchedule(Component):
    """Called with the number of steps taken so far, gives the next step's learning rate."""


class ExponentialDecay(LearningRateSchedule):
    """rate · decay_rate^(step / decay_steps). With `staircase`, the exponent is rounded down.

    >>> print(ExponentialDecay(0.1, decay_steps=10, decay_rate=0.5)(20))
    0.025
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: int,
        decay_rate: float,
        staircase: bool = False,
    ) -> None:
        self.initial_learning_rate = number("initial_learning_rate", initial_learning_rate)
        self.decay_steps = whole_number("decay_steps", decay_steps)
        self.decay_rate, self.staircase = number("decay_rate", decay_rate), staircase

    def __call__(self, step: Array) -> Array:
        periods = step / self.decay_steps
        periods = np.floor(periods) if self.staircase else periods
        return self.initial_learning_rate * self.decay_rate**periods


class CosineDecay(LearningRateSchedule):
    """Half a cosine, from the rate down to alpha times it, after a straight climb to warmup_target.

    >>> print(CosineDecay(0.1, decay_steps=100)(50))
    0.05
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: int,
        alpha: float = 0.0,
        warmup_target: float | None = None,
        warmup_steps: int = 0,
    ) -> None:
        self.initial_learning_rate = number("initial_learning_rate", initial_learning_rate)
        self.decay_steps = whole_number("decay_steps", decay_steps)
        self.alpha = number("alpha", alpha)
        self.warmup_target = warmup_target and number("warmup_target", warmup_target)
        self.warmup_steps = whole_number("warmup_steps", warmup_steps, least=0)
        if warmup_steps and warmup_target is None:
            raise ValueError("warmup_steps needs a warmup_target: the rate to climb to.")

    def __call__(self, step: Array) -> Array:
        start = self.initial_learning_rate
        peak = start if self.warmup_target is None else self.warmup_target
        progress = np.minimum((step - self.warmup_steps) / self.decay_steps, 1)
        falling = peak * (self.alpha + (1 - self.alpha) * (1 + np.cos(math.pi * progress)) / 2)
        climbing = start + (peak - start) * step / max(self.warmup_steps, 1)
        return np.where(step < self.warmup_steps, climbing, falling)[()]


class PiecewiseConstantDecay(LearningRateSchedule):
    """values[0] up to and including step boundaries[0], then values[1], and so on.

    >>> print(PiecewiseConstantDecay([10], [0.1, 0.01])(11))
    0.01
    """

    def __init__(self, boundaries: Sequence[int], values: Sequence[float]) -> None:
        if len(values) != len(boundaries) + 1 or list(boundaries) != sorted(boundaries):
            raise ValueError("Give rising boundaries, and one more value than boundaries.")
        self.boundaries = [whole_number("A boundary", step, least=0) for step in boundaries]
        self.values = [number("A learning rate", value) for value in values]

    def __call__(self, step: Array) -> Array:
        rate = np.array(self.values[0])[()]
        for boundary, value in zip(self.boundaries, self.values[1:], strict=True):
            rate = np.where(step > boundary, value, rate)[()]
        return rate


class Paced:
    """An optimiser's learning rate: a number that can be changed, or a schedule."""

    iterations: Tensor  # the steps taken so far
    _rate: Tensor | Callable[[Array], Array]

    def _rate_now(self) -> Array:
        if isinstance(self._rate, Tensor):
            return self._rate.value
        return as_floats(value_of(self._rate(self.iterations.value)), np.float64)

    @property
    def learning_rate(self) -> Tensor:
        """The rate of the next step. Assign a number or a schedule to change it."""
        reading = _RateReading.holding(self._rate_now())
        vars(reading)["optimizer"] = self
        return reading

    @learning_rate.setter
    def learning_rate(self, rate: Rate) -> None:
        if isinstance(rate, Iterable) and not isinstance(rate, (str, np.ndarray, DuckArray)):
            raise TypeError(f"The rate comes first: write {type(self).__name__}(params=...).")
        if callable(rate):
            self._rate = rate
        elif isinstance(held := vars(self).get("_rate"), Tensor):
            held.data = number("learning_rate", rate)  # the same Tensor, so a recording still holds
        else:
            self._rate = Tensor(number("learning_rate", rate), requires_grad=False)

    lr = learning_rate


class _RateReading(Tensor):
    """The rate at one moment, so it can be logged. Its `assign` reaches the optimiser too."""

    optimizer: Paced

    def _write(self, value: Array) -> None:
        if not isinstance(rate := self.optimizer._rate, Tensor):
            raise TypeError("The rate follows a schedule. To end it: optimizer.learning_rate = ...")
        rate.value = self._value = value

    value = property(lambda self: self._value, _write)
