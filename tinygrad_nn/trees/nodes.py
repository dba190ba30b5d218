"""A fitted tree as people read it: node by node, and as rules."""

from typing import NamedTuple

import numpy as np

from tinygrad_nn.support.text import table
from tinygrad_nn.trees.structure import Stop, Structure

Label = str | int | float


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

    def __init__(self, tree: Structure, index: int) -> None:
        self._tree, self.index = tree, index
        self.depth, self.samples = int(tree.depth[index]), int(tree.samples[index])
        self.impurity, self.impurity_name = float(tree.impurity[index]), tree.impurity_name
        self.stop_reason = Stop.WORDS[tree.stop[index]]
        self.is_leaf = self.stop_reason is not None
        split = None if self.is_leaf else self._split(tree.feature[index])
        self.test = split.test if split else None
        self.gain = split.gain if split else None
        self.counts: dict[Label, int] | None = None
        self.prediction: Label = tree.values.item(index, 0)
        if tree.classes is not None:
            self.counts = dict(zip(tree.classes.tolist(), tree.values[index].tolist(), strict=True))
            self.prediction = tree.classes.item(tree.commonest[index])

    @property
    def children(self) -> list["Node"]:
        """The left ("yes") and right ("no") child, or nothing at a leaf."""
        left = int(self._tree.left[self.index])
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
        line = self._tree.line[self.index]
        has_split = ~np.isnan(self._tree.gains[line]) if line >= 0 else []
        return [self._split(column) for column in np.flatnonzero(has_split).tolist()]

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
        feature, cell = self._tree.features[column], (self._tree.line[self.index], column)
        test = feature.test(self._tree.thresholds.item(cell))
        return Split(feature.name, test, self._tree.gains.item(cell))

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
