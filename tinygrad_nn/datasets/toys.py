"""Toy classification problems in the plane.

Each returns X of shape (n, 2) and integer labels y of shape (n,), in random order. The same
`seed` gives the same data.
"""

import numpy as np

Dataset = tuple[np.ndarray, np.ndarray]


def moons(n: int = 200, noise: float = 0.1, *, seed: int = 0) -> Dataset:
    """Two interlocking half circles of radius 1, blurred by Gaussian `noise`.

    >>> X, y = moons(100)
    >>> X.shape, np.bincount(y).tolist()
    ((100, 2), [50, 50])
    """
    rng = np.random.default_rng(seed)
    y = _balanced_labels(n, 2, rng)
    X = _on_unit_circle(rng.uniform(0, np.pi, n))
    X[y == 1] = [1, 0.5] - X[y == 1]
    return rng.normal(X, noise), y


def blobs(n: int = 200, classes: int = 4, noise: float = 1.0, *, seed: int = 0) -> Dataset:
    """Gaussian clouds of deviation `noise`, spaced evenly on a circle of radius 4.

    The centres do not depend on `seed`, so another seed gives a test set for the same problem.

    >>> np.bincount(blobs(90, classes=3)[1]).tolist()
    [30, 30, 30]
    """
    rng = np.random.default_rng(seed)
    y = _balanced_labels(n, classes, rng)
    return rng.normal(4 * _on_unit_circle(2 * np.pi * y / classes), noise), y


def spirals(
    n: int = 300, classes: int = 3, noise: float = 0.02, turns: float = 1.0, *, seed: int = 0
) -> Dataset:
    """One arm per class, winding `turns` times round the origin as its radius grows to 1.

    >>> spirals(60, classes=2)[0].shape
    (60, 2)
    """
    rng = np.random.default_rng(seed)
    y = _balanced_labels(n, classes, rng)
    radius = rng.uniform(0.1, 1, n)
    angle = 2 * np.pi * (turns * radius + y / classes)
    return rng.normal(radius[:, None] * _on_unit_circle(angle), noise), y


def xor(n: int = 200, noise: float = 0.1, *, seed: int = 0) -> Dataset:
    """Points round the corners of the unit square, labelled 1 where the two bits differ.

    >>> X, y = xor(4, noise=0)
    >>> sorted(np.column_stack([X, y]).astype(int).tolist())
    [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    """
    rng = np.random.default_rng(seed)
    first, second = np.divmod(_balanced_labels(n, 4, rng), 2)
    return rng.normal(np.column_stack([first, second]), noise), first ^ second


def coffee(n: int = 200, *, seed: int = 0) -> Dataset:
    """Made-up roasts: temperature in °C and duration in minutes, labelled 1 if the roast is good.

    A good roast is above 175 °C, lasts over 12 minutes, and is not burnt: the limit of 15 minutes
    at 175 °C falls by one for each 30 °C more. Three hidden units can learn the three edges, once
    the columns are normalised.

    >>> X, y = coffee()
    >>> bool(X[y == 1, 0].min() > 175)
    True
    """
    _check_count("n", n)
    X = np.random.default_rng(seed).uniform([150, 11.5], [285, 15.5], (n, 2))
    temperature, minutes = X.T
    burnt = minutes > 15 - (temperature - 175) / 30
    return X, ((temperature > 175) & (minutes > 12) & ~burnt).astype(np.int64)


def _balanced_labels(n: int, classes: int, rng: "np.random.Generator") -> np.ndarray:
    _check_count("n", n)
    _check_count("classes", classes)
    return rng.permutation(np.arange(n) % classes)


def _on_unit_circle(angle: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angle), np.sin(angle)])


def _check_count(name: str, count: int) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}.")
