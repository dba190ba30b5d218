"""A fitted tree as people read it: node by node, and as rules."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.support.text import table
from tinygrad_nn.trees.structure import Stop, Structure


@dataclass(eq=False)
class Fitted:
    """Everything that `fit` learns."""

    structure: Structure
    named: bool  # whether the features' names came with the data
    classes: np.ndarray | None  # None for a regression tree
    impurity_name: str


class Split(NamedTuple):
    """A feature's best test at some node. Rows that pass it go left."""

    feature: str
    test: str
    gain: float


class Node:
    """A view of one node. Printing it shows its working.

    `index`, `depth`, `samples`: its number, its distance from the root, and its training rows.
    `impurity`, `impurity_name`: its "entropy" (in bits), "gini" or "variance".
    `counts`: the training rows of each class; None in a regression tree.
    `prediction`: the commonest class (the first among equals), or the mean.
    `test`, `gain`, `left`, `right`: its split, and the "yes" and "no" children; None at a leaf.
    `stop_reason`: why a leaf was not split; None elsewhere.
    """

    def __init__(self, tree: Fitted, index: int) -> None:
        self._tree = tree
        structure = tree.structure
        self.index = index
        self.depth = int(structure.depth[index])
        self.samples = int(structure.samples[index])
        self.impurity = float(structure.impurity[index])
        self.impurity_name = tree.impurity_name
        self.stop_reason = Stop.WORDS[structure.stop[index]]
        self.is_leaf = self.stop_reason is not None
        split = None if self.is_leaf else self._split(structure.feature[index])
        self.test = split.test if split else None
        self.gain = split.gain if split else None
        values = structure.values[index]
        self.counts: dict[Any, int] | None = None
        self.prediction: Any = values.item(0)
        if tree.classes is not None:
            self.counts = dict(zip(tree.classes.tolist(), values.tolist(), strict=True))
            self.prediction = tree.classes.item(structure.commonest[index])

    @property
    def children(self) -> list["Node"]:
        """The left ("yes") and right ("no") child, or nothing at a leaf."""
        left = int(self._tree.structure.left[self.index])
        return [] if self.is_leaf else [Node(self._tree, left), Node(self._tree, left + 1)]

    @property
    def left(self) -> "Node | None":
        return None if self.is_leaf else self.children[0]

    @property
    def right(self) -> "Node | None":
        return None if self.is_leaf else self.children[1]

    @property
    def candidates(self) -> list[Split]:
        """Each feature's best split here. Empty if a rule stopped the node before the search."""
        structure = self._tree.structure
        if structure.line[self.index] < 0:
            return []
        gains = structure.gains[structure.line[self.index]]
        return [self._split(feature) for feature in np.flatnonzero(~np.isnan(gains)).tolist()]

    def rules(self, max_depth: int | None = 20) -> str:
        """The tree from here down as nested if and else, cut `max_depth` levels below."""
        lines = []
        pending: list[tuple[Node, bool]] = [(self, False)]
        while pending:
            node, is_else = pending.pop()
            level = node.depth - self.depth
            indent = "    " * level
            if is_else:
                lines.append("    " * (level - 1) + "else:")
            if node.is_leaf:
                lines.append(f"{indent}{node._action()}  # {node._facts()}; {node.stop_reason}")
            elif level == max_depth:
                lines.append(f"{indent}...  # {node._facts()}; rules(max_depth=None) shows more")
            else:
                lines.append(f"{indent}{node._action()}:  # {node._facts()}; gain {node.gain:.4g}")
                left, right = node.children
                pending += [(right, True), (left, False)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<{self._facts()}: {self._action()}>"

    def __str__(self) -> str:
        lines = [self._facts()]
        if splits := self.candidates:
            rows = [
                (split.test, f"{split.gain:.4g}", "chosen" if split.test == self.test else "")
                for split in splits
            ]
            lines.append(table(["best test of each feature", "gain", ""], rows))
        if self.is_leaf:
            lines.append(f"A leaf ({self.stop_reason}): {self._action()}")
        return "\n".join(lines)

    def _split(self, column: int) -> Split:
        structure = self._tree.structure
        feature, cell = structure.features[column], (structure.line[self.index], column)
        test = feature.test(structure.thresholds.item(cell))
        return Split(feature.name, test, structure.gains.item(cell))

    def _action(self) -> str:
        if not self.is_leaf:
            return f"if {self.test}"
        return f"predict {self.prediction}" if self.counts else f"predict {self.prediction:.10g}"

    def _facts(self) -> str:
        rows = "1 row" if self.samples == 1 else f"{self.samples} rows"
        if self.counts:
            present = (f"{label}: {count}" for label, count in self.counts.items() if count)
            rows += f" ({', '.join(present)})"
        return f"node {self.index}, {rows}, {self.impurity_name} {self.impurity:.4g}"
