"""Compare a claimed gradient of one array with central differences."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tinygrad_nn.checking.slopes import measure
from tinygrad_nn.dispatch import Array

TOLERANCE = 1e-5  # relative to each entry
CAREFUL_FAILURES = 10  # once so many entries are surely wrong, one difference will do for the rest

Sides = list[float]  # `f` a step ahead, and a step behind


class Reading(NamedTuple):
    """The slope along one entry, or along a random direction if `entry` is None."""

    entry: int | None  # a position in the flattened array
    analytic: float
    numeric: float  # NaN if there is nothing to measure: a kink, or a slope lost in rounding
    agrees: bool
    is_kink: bool = False


class Comparison:
    """`f()` reads `x`, which is nudged in place. Its gradient is said to be `claimed`.

    `size` is the total size of the terms that `f` adds up, and `precision` their float type.
    """

    def __init__(
        self,
        f: Callable[[], float],
        x: np.ndarray,
        claimed: np.ndarray,
        size: float,
        precision: np.dtype,
        eps: float,
    ) -> None:
        self.f, self.shape, self.x, self.claimed = f, x.shape, x.reshape(-1), np.ravel(claimed)
        self.size, self.rounding, self.eps = size, 4 * float(np.finfo(precision).eps), eps
        self.centre, self.failures = f(), 0
        magnitudes = np.nan_to_num(abs(self.x), posinf=0)
        self.scales = np.maximum(magnitudes, 1)  # a step must not vanish beside a large entry
        # Beside a tiny entry, the shortest step must be tinier still.
        self.fineness = np.clip(np.where(magnitudes > 0, magnitudes, 1), 1e-280, 1)
        self.shifts = abs(self.claimed) * magnitudes  # how much rounding x itself can move f
        self.largest = float(np.max(abs(self.claimed), initial=0))

    def entry(self, i: int, sides: Sides | None = None) -> Reading:
        scale = self.scales.item(i)
        return self._read(i, scale, self.claimed.item(i), scale, sides)

    def direction(self, rng: np.random.Generator, part: slice = slice(None)) -> Reading:
        scales = self.scales[part]
        way = scales * rng.uniform(0.5, 1, scales.size) * rng.choice([-1, 1], scales.size)
        return self._read(part, way, self.claimed[part] @ way, 1.0, None)

    def sample(self, rng: np.random.Generator) -> list[Reading]:
        """Read random directions, which between them feel every entry, and a few single entries."""
        positions = np.arange(self.x.size).reshape(self.shape)
        # A first column or row often holds the biases, which have slips of their own.
        pools = [positions.ravel(), positions[..., :1].ravel(), positions[:1].ravel()]
        entries = {int(i) for pool in pools for i in rng.permutation(pool)[:6]}
        readings = [self.direction(rng) for _ in range(3)]
        if not all(reading.agrees for reading in readings):
            wrong = self._find_wrong_entry(rng)
            entries.discard(wrong)
            readings.append(self.entry(wrong))
        return readings + [self.entry(i) for i in sorted(entries)]

    def _find_wrong_entry(self, rng: np.random.Generator) -> int:
        """Keep halving the part of the array in which directions disagree."""
        start, stop = 0, self.x.size
        while stop - start > 1:
            middle = (start + stop) // 2
            if self.direction(rng, slice(start, middle)).agrees:
                start = middle
            else:
                stop = middle
        return start

    def _read(
        self, part: int | slice, way: Array | float, claim: float, unit: float, sides: Sides | None
    ) -> Reading:
        """Move `x[part]` along `way`, which is `unit` long. `sides` is `f` at ±eps, if known."""
        entry = part if isinstance(part, int) else None

        def along(t: float) -> float:
            origin = self.x[part].copy()
            self.x[part] = origin + t * way
            try:
                return self.f()
            except (ValueError, ArithmeticError):  # the step left the function's domain
                return math.nan
            finally:
                self.x[part] = origin

        # The course's central difference settles nearly every entry.
        ahead, behind = sides or (along(self.eps), along(-self.eps))
        step = self.eps * unit
        numeric = (ahead - behind) / (2 * step)
        gap = abs(ahead + behind - 2 * self.centre) / step  # between the two one-sided slopes
        noise = min(self.rounding * self.size / step, TOLERANCE * self.largest)
        agrees = self._close(claim, numeric, noise)
        if agrees and gap <= 0.01 * max(self.largest, abs(claim)):
            return Reading(entry, claim, numeric, True)
        if not math.isfinite(claim) or (self.failures >= CAREFUL_FAILURES and entry is not None):
            return Reading(entry, claim, numeric, agrees)

        # A disagreement or a gap may be the step's fault, so try steps of every length.
        size, shortest = self.size + self.shifts[part].sum(), 1e-14 * self.fineness[part].min()
        slope = measure(along, size, self.rounding, shortest)
        value, error = slope.value / unit, slope.error / unit
        agrees = math.isinf(error) or self._close(claim, value, error)
        self.failures += not agrees and not slope.is_kink
        if agrees and (slope.is_kink or abs(value) <= error):
            numeric = math.nan
        elif not abs(numeric - value) <= error:  # keep the plain difference wherever it is valid
            numeric = value
        return Reading(entry, claim, numeric, agrees, slope.is_kink)

    def _close(self, claim: float, numeric: float, error: float) -> bool:
        # An entry that is small because large terms cancel keeps their rounding, float32's too.
        inherited = min(1e-6 * self.largest, 0.02 * abs(numeric))
        allowed = error + TOLERANCE * abs(numeric) + inherited
        return math.isfinite(numeric) and bool(abs(claim - numeric) <= allowed)
