"""Measure the slope of a function of one number, and say how far the measurement can be trusted.

A long step bends with the curve or jumps a kink, and a short one drowns in rounding. So where one
central difference leaves doubt, we try steps of every length and let them vouch for each other.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LONGEST, RATIO = 0.4, 7.3  # the ratio is not round, so that rounding errors do not repeat
STEP = 1e-5  # over this step, a function that does not move is flat, not merely rounded


class Slope(NamedTuple):
    value: float
    error: float  # the true slope is within this of `value`; at a kink, both one-sided slopes are
    is_kink: bool = False


def measure(f: Callable[[float], float], size: float, rounding: float, shortest: float) -> Slope:
    """The slope of `f` at 0, where `f` adds up terms of total `size`, each off by `rounding`."""
    count = math.ceil(math.log(LONGEST / shortest, RATIO))
    steps = LONGEST / RATIO ** np.arange(count, -1, -1)  # shortest first
    centre = f(0.0)
    ahead, behind = (np.array([f(t) for t in side]) - centre for side in (steps, -steps))
    central = (ahead - behind) / (2 * steps)
    gap = (ahead + behind) / steps  # the slope to the right minus the slope to the left

    moved = abs(ahead) + abs(behind)
    flat = moved == 0
    noise = rounding * (np.where(flat, max(size, 1), size) + moved) / steps
    drift = abs(np.diff(central, prepend=central[0]))
    # What a short step shows of rounding inside `f` also spoils every longer step.
    wobble = np.maximum.accumulate((3 * drift + abs(gap)) * steps) / steps
    error = noise + wobble
    error[:2] = np.inf  # too few shorter steps vouch for these
    error[np.isnan(error) | (flat & (steps < STEP))] = np.inf

    jumps = moved[0] > max(moved[2] / 2, math.sqrt(rounding) * max(size, 1))
    if jumps or np.isinf(error).all():  # or `f` is not defined on both sides
        return Slope(math.nan, math.inf, is_kink=True)

    # On a curve the gap shrinks with the step. At a kink it stays, however short the step.
    for i in range(2, count - 1):
        stays = np.all(abs(gap[i : i + 3] - gap[i]) < abs(gap[i]) / 10)
        if stays and 10 * noise[i] < abs(gap[i]) < 2 * error[: i + 2].min():
            return Slope(central[i + 1], error[i + 1], is_kink=True)

    relative = np.nan_to_num(error / abs(central), nan=np.inf)
    best = np.argmin(relative if relative.min() < 0.05 else error)
    return Slope(central[best], error[best])
