"""The normal distribution function Φ. NumPy has no erf, so this fits one with plain arithmetic."""

import functools
import math

import numpy as np

from tinygrad_nn.autograd.ops.table import primitive
from tinygrad_nn.dispatch import Array


@functools.cache
def _fit(degree: int) -> list[float]:
    """The polynomial p, highest power first, for which erfc(z) ≈ t·exp(p(2t − 1) − z²)."""
    t = 0.54 + 0.46 * np.cos(np.linspace(0, np.pi, 200))  # t = 2 / (2 + z), for z from 0 to 23
    z = 2 / t - 2
    exact = np.log(np.vectorize(math.erfc)(z) / t) + z * z
    return np.polyfit(2 * t - 1, exact, degree).tolist()


def _normal_cdf(x: Array) -> Array:
    """Φ(x) = erfc(−x/√2) / 2, to the precision of x's dtype."""
    z = abs(x) * math.sqrt(0.5)
    t = 2 / (2 + z)
    u, p = 2 * t - 1, 0.0
    for coefficient in _fit(22 if x.dtype == np.float64 else 9):
        p = p * u + coefficient
    tail = t * np.exp(p - z * z) / 2
    return np.where(x < 0, tail, 1 - tail)


normal_cdf = primitive(
    "normal_cdf", _normal_cdf, lambda g, out, x: g * np.exp(-0.5 * x**2) / math.sqrt(2 * math.pi)
)
