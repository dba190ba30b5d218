"""A picture as plain data: boxes, arrows and clusters. Every string in it is shown as typed.

Anything whose `describe(**options)` method returns a `Diagram` can be given to `tn.draw`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tinygrad_nn.viz import colors


class Row(NamedTuple):
    """A labelled fact in a box. Its text may have several lines."""

    label: str
    text: str
    fill: str = colors.WHITE
    heat_map: Sequence[Sequence[str]] = ()  # rows of colours, drawn before the text


@dataclass
class Box:
    """A card is a title over rows; the other shapes hold a title and a note alone."""

    title: str
    note: str = ""  # fainter text beside the title
    rows: list[Row] = field(default_factory=list)
    fill: str = colors.OPERATION
    shape: Literal["card", "circle", "pill", "text"] = "card"
    cluster: tuple[str, ...] = ()  # the frames around it, outermost first, unless it has a position
    bar: list[tuple[float, str]] = field(default_factory=list)  # shares of 1, with their colours
    position: tuple[float, float] | None = None  # in inches; give it for all boxes or for none


@dataclass
class Arrow:
    """From one box to another, by their places in `Diagram.boxes`."""

    tail: int
    head: int
    label: str = ""
    color: str = colors.LINE
    width: float = 1.2
    dashed: bool = False
    span: int = 1  # the fewest levels that it crosses


@dataclass
class Diagram:
    """Boxes and arrows, with a legend of (colour, meaning) pairs and a caption under them.

    >>> diagram = Diagram()
    >>> egg, hen = diagram.add(Box("egg")), diagram.add(Box("hen", rows=[Row("legs", "2")]))
    >>> diagram.arrows.append(Arrow(egg, hen))
    >>> print(diagram)
    egg
    hen
      legs  2
    """

    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    direction: str = "down"  # or "right"
    keep_order: bool = False  # whether a box's arrows must leave it in the order given
    is_tangled: bool = False  # whether a careful layout would take too long
    legend: list[tuple[str, str]] = field(default_factory=list)
    caption: str = ""
    text: str = ""  # for terminals, where a list of the boxes would not do

    def add(self, box: Box) -> int:
        """Add a box and return its number, for arrows to refer to."""
        self.boxes.append(box)
        return len(self.boxes) - 1

    def __str__(self) -> str:
        lines = [self.text] if self.text else [_as_text(box) for box in self.boxes]
        return "\n".join([*lines, self.caption]).rstrip()


def _as_text(box: Box) -> str:
    place = f"in {'/'.join(box.cluster)}" if box.cluster else ""
    lines = ["  ".join(filter(None, [box.title, box.note, place]))]
    width = max((len(row.label) for row in box.rows), default=0)
    for row in box.rows:
        lines.append(f"  {row.label:{width}}  " + row.text.replace("\n", "\n" + " " * (width + 4)))
    return "\n".join(lines)
