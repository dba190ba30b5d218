"""What a gradient check found."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tinygrad_nn.checking.comparing import Reading
from tinygrad_nn.dispatch import Shape
from tinygrad_nn.support.text import table


class Kink(NamedTuple):
    """A place with no derivative. `entry` is None if only a random direction met it."""

    name: str
    entry: tuple[int, ...] | None


@dataclass
class Row:
    """The readings of one argument or parameter."""

    name: str
    shape: Shape
    readings: list[Reading]

    @property
    def ok(self) -> bool:
        return all(reading.agrees for reading in self.readings)

    @property
    def relative_difference(self) -> float:
        return _relative_difference(self.readings)

    def index(self, reading: Reading) -> tuple[int, ...] | None:
        if reading.entry is None:
            return None
        return tuple(map(int, np.unravel_index(reading.entry, self.shape)))

    def cells(self) -> list[str]:
        def badness(r: Reading) -> tuple[bool, bool, float]:
            return not r.agrees, r.entry is not None, np.nan_to_num(abs(r.analytic - r.numeric))

        worst = max(self.readings, key=badness)
        index = self.index(worst)
        return [
            self.name,
            f"{self.relative_difference:.1e}",
            "a direction" if index is None else str(list(index) or "-"),
            f"{worst.analytic:.8g}",
            "-" if np.isnan(worst.numeric) else f"{worst.numeric:.8g}",
            "ok" if self.ok else "WRONG",
        ]


@dataclass(repr=False)
class Report:
    """The result of `gradcheck`. Print it for a table with one row per array."""

    ok: bool
    rows: list[Row] = field(default_factory=list)
    every_entry: bool = True  # or else random directions
    culprit: str | None = None  # the wrong op's name; with `grad=`, the first wrong block's
    layer: str | None = None  # the layer that ran the wrong op
    notes: list[str] = field(default_factory=list)

    @property
    def relative_difference(self) -> float:
        """‖numeric − analytic‖ / ‖numeric + analytic‖, over all that could be measured."""
        readings = [reading for row in self.rows for reading in row.readings]
        return _relative_difference(readings) if readings or self.ok else np.nan

    @property
    def kinks(self) -> list[Kink]:
        found = (
            Kink(row.name, row.index(r)) for row in self.rows for r in row.readings if r.is_kink
        )
        return list(dict.fromkeys(found))

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [f"Gradient check {'passed' if self.ok else 'FAILED'}."]
        if self.rows:
            how = "every entry" if self.every_entry else "random directions and sample entries"
            lines[0] += f" Relative difference {self.relative_difference:.1e}, checking {how}."
            header = ["input", "rel. difference", "worst entry", "analytic", "numeric", ""]
            lines.append(table(header, [row.cells() for row in self.rows]))
        if kinks := self.kinks:
            shown = ", ".join(f"{name}{list(at)}" if at else name for name, at in kinks[:5])
            more = ", ..." if len(kinks) > 5 else ""
            lines.append(f"{len(kinks)} kink(s), with no derivative: {shown}{more}")
        return "\n".join(lines + self.notes)


class GradientCheckError(AssertionError):
    """A gradient check failed. The message is the report, which is also kept as `.report`."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


@np.errstate(all="ignore")
def _relative_difference(readings: list[Reading]) -> float:
    pairs = np.array([(r.numeric, r.analytic) for r in readings if not np.isnan(r.numeric)])
    if not pairs.any():
        return 0.0
    numeric, analytic = pairs.T / abs(pairs).max()  # scaled, or the squares could overflow
    return float(np.linalg.norm(numeric - analytic) / np.linalg.norm(numeric + analytic))
