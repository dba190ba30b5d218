"""Find the op whose rule is wrong, by checking each node alone on the inputs that it really had."""

import numpy as np

from tinygrad_nn.autograd.protocols import Node
from tinygrad_nn.autograd.walk import chain_rule, unbroadcast
from tinygrad_nn.checking.comparing import Comparison, Reading
from tinygrad_nn.checking.report import Report
from tinygrad_nn.checking.slopes import STEP

FEW_ENTRIES = 12
NO_CULPRIT = (
    "Each op is right on its own. Look for a cut in the graph (.data, .item(), .numpy(), "
    ".detach(), no_grad), or for a smooth function built from pieces that meet here."
)


def blame_an_op(
    report: Report, nodes: list[Node], claims: list[np.ndarray], rng: np.random.Generator
) -> None:
    """Put the first of `nodes` that has a wrong rule into the report.

    Users' ops are checked even after a pass, since the rest of a graph can hide their error.
    """
    blame_infinities = not all(np.isfinite(claimed).all() for claimed in claims)
    for node in [node for node in nodes if node.op and not (report.ok and node.op.pure)]:
        for position in range(len(node.inputs)):
            for reading in _disagreements(node, position, rng):
                if blame_infinities or np.isfinite(reading.analytic):
                    report.ok, report.culprit = False, node.op.name
                    report.layer = "/".join(node.scope) or None
                    report.notes.append(_describe(node, position, reading))
                    return
    if not report.ok:
        report.notes.append(NO_CULPRIT)


def _disagreements(node: Node, position: int, rng: np.random.Generator) -> list[Reading]:
    if not getattr(node.inputs[position], "requires_grad", False):
        return []
    # Never ones: a rule may forget g, and the slopes of a softmax add up to zero.
    upstream = (-rng.uniform(0.5, 1.5, node.shape) * np.isfinite(node.value)).astype(node.dtype)
    claimed = unbroadcast(chain_rule(node, position, upstream), node, position)
    x, values = np.array(node.input_values[position], float, order="C"), list(node.input_values)

    def f() -> float:
        values[position] = x[()]
        return _weighted_sum(node.op.forward(*values, **node.options), upstream)

    size = _weighted_sum(abs(node.value), abs(upstream))
    comparison = Comparison(f, x, claimed, size, node.dtype, STEP)
    if x.size <= FEW_ENTRIES:
        readings = [comparison.entry(i) for i in range(x.size)]
    else:  # a direction can cross many kinks at once, and then it proves nothing
        reading = comparison.direction(rng)
        readings = [] if reading.is_kink else [reading]
    return [reading for reading in readings if not reading.agrees]


def _describe(node: Node, position: int, reading: Reading) -> str:
    layer = f" in layer {'/'.join(node.scope)!r}" if node.scope else ""
    where = "along a random direction"
    if reading.entry is not None:
        where = f"where that input is {np.ravel(node.input_values[position])[reading.entry]:.6g}"
    return (
        f"The culprit is the op {node.op.name!r}{layer}. Checked alone, its rule for input "
        f"{position} gives {reading.analytic:.6g} {where}, but differences give "
        f"{reading.numeric:.6g}."
    )


def _weighted_sum(values: np.ndarray, weights: np.ndarray) -> float:
    """Σ weights · values, leaving out the entries of weight 0, which may be infinite."""
    return float(np.vdot(np.where(weights == 0, 0, values), weights))
