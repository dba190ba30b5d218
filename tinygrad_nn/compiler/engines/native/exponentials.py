"""exp, expm1 and tanh as polynomials, which vectorise. The C library takes one number at a time."""

import math
from typing import Any

import numpy as np
from numba import njit

from tinygrad_nn.compiler.engines.native.intrinsics import where


def _exponentials(real: Any, whole: Any, degree: int) -> dict[str, Any]:
    """The three functions for the float type `real`; `whole` is the integer of the same size."""
    inline: Any = njit(error_model="numpy", fastmath={"contract"}, forceinline=True)
    digits, top = np.finfo(real).nmant, np.finfo(real).maxexp
    ln2_high, ln2_low = real(0.693145751953125), real(1.4286068203094173e-06)
    low, high = real((2 - top) * math.log(2)), real((top + 0.4) * math.log(2))
    rounder = real(1.5 * 2**digits)  # adding it rounds to a whole number, held in the lowest bits
    taylor = tuple(real(1 / math.factorial(n)) for n in range(degree, 0, -1))

    @inline
    def split(x: Any) -> Any:
        """(h, q) such that eˣ = 2h·(1 + q), where h is a power of two and q is small."""
        x = where(x < low, low, where(x > high, high, x))
        rounded = x * real(1 / math.log(2)) + rounder
        k = rounded - rounder
        r, q = x - k * ln2_high - k * ln2_low, real(0)
        for n in range(degree):
            q = (q + taylor[n]) * r
        return whole((real(rounded).view(whole) + top - 2) << digits).view(real), q

    @inline
    def exp(x: Any) -> Any:
        h, q = split(x)
        return (h + h * q) * real(2)

    @inline
    def expm1(x: Any) -> Any:
        h, q = split(x)
        return (h - real(0.5) + h * q) * real(2)

    @inline
    def tanh(x: Any) -> Any:
        e = expm1(where(x > real(20), real(40), x + x))
        return e / (e + real(2))

    return {f"{f.__name__}_{real.__name__}": f for f in (exp, expm1, tanh)}


POLYNOMIALS = _exponentials(np.float32, np.int32, 7) | _exponentials(np.float64, np.int64, 13)
