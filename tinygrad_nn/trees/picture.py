"""A fitted tree as a diagram, for `tn.draw`."""

from collections import deque

from tinygrad_nn.trees.nodes import Label, Node
from tinygrad_nn.viz import colors
from tinygrad_nn.viz.diagram import Arrow, Box, Diagram, Row
from tinygrad_nn.viz.numbers import number

MAX_NODES = 511
MAX_LISTED = 10  # classes at one node


def describe_tree(root: Node, max_depth: int | None) -> Diagram:
    """The test, impurity, gain and class counts of each node, down to `max_depth`."""
    diagram = Diagram(keep_order=True, text=root.rules(max_depth))
    pending: deque[tuple[Node, int | None, str]] = deque([(root, None, "")])
    while pending:
        node, parent, answer = pending.popleft()
        box = _box(node)
        place = diagram.add(box)
        if parent is not None:
            width = 1 + 5 * node.samples / root.samples
            diagram.arrows.append(Arrow(parent, place, answer, width=width))
        if node.is_leaf:
            continue
        is_full = len(diagram.boxes) + len(pending) + 2 > MAX_NODES
        if node.depth == max_depth or is_full:
            box.note = "..."
            limit = f"{MAX_NODES} nodes" if is_full else f"max_depth={max_depth}"
            diagram.caption = f"Cut at {limit}: the tree goes on below the nodes marked ..."
        else:
            yes, no = node.children
            pending += [(yes, place, "yes"), (no, place, "no")]
    return diagram


def _box(node: Node) -> Box:
    rows = [Row(node.impurity_name, number(node.impurity))]
    if not node.is_leaf:
        rows.append(Row("gain", number(node.gain)))
    rows.append(Row("examples", str(node.samples)))
    if node.counts is None:
        if node.test:
            return Box(node.test, rows=[*rows, Row("mean", f"{node.prediction:.6g}")])
        return Box(f"predict {node.prediction:.6g}", rows=rows, fill=colors.PARAMETER)

    palette = {label: colors.of_class(index) for index, label in enumerate(node.counts)}
    rows += _count_rows(node.counts)
    bar = [(count / node.samples, palette[label]) for label, count in node.counts.items() if count]
    if len(bar) > MAX_LISTED:
        bar = []
    if node.test:
        return Box(node.test, rows=rows, bar=bar)
    fill = colors.tint(palette[node.prediction], 0.4)
    return Box(f"predict {node.prediction}", rows=rows, fill=fill, bar=bar)


def _count_rows(counts: dict[Label, int]) -> list[Row]:
    """A coloured row for each class that is present, or for the commonest if there are many."""
    present = [label for label, count in counts.items() if count]
    listed = sorted(present, key=counts.__getitem__, reverse=True)[:MAX_LISTED]
    rows = []
    for index, (label, count) in enumerate(counts.items()):
        if label in listed:
            name = label if isinstance(label, str) else f"class {label}"
            rows.append(Row(name, str(count), colors.tint(colors.of_class(index), 0.15)))
    if len(present) > len(listed):
        rest = sum(counts.values()) - sum(counts[label] for label in listed)
        rows.append(Row(f"{len(present) - len(listed)} others", str(rest)))
    return rows
