"""The walk, made safe against 0 × ∞.

`np.where(x <= 0, np.exp(x), 1 + x)` at x = 1000 sends a gradient of 0 into `exp`, whose slope there
is infinite. Floating point calls the product NaN, but the branch was not used, so it is 0. Checking
each product would be slow, so we walk plainly, and walk again with care only if a NaN comes out.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinygrad_nn.autograd.walk import ApplyRule, Edge, Gradients, rule_on_values, walk
from tinygrad_nn.dispatch import Array, DuckArray, value_of
from tinygrad_nn.support.warning import warn

if TYPE_CHECKING:
    from tinygrad_nn.autograd.tensor import Tensor

# These mix entries, so a zero at one place in g says nothing about the same place in the result.
_MIXING = {"matmul", "affine", "einsum", "solve", "inv"}
_ALONG_AXES = {"max", "min", "logsumexp", "softmax", "log_softmax"}


@np.errstate(all="ignore")
def backpropagate(
    root: Tensor,
    seed: Array,
    apply_rule: ApplyRule = rule_on_values,
    since: int = 0,
    watch: Callable[[Edge], None] | None = None,
) -> Gradients:
    """`walk`, but a zero gradient cancels an infinite slope, and other infinities warn."""
    if watch is None:
        gradients = walk(root, seed, apply_rule, since)
        if not _spoiled(gradients):
            return gradients

    blamed: dict[int, Tensor] = {}  # a node's serial -> the op that spoiled its gradient

    def blame(edge: Edge) -> None:
        if not _is_finite(edge.total):
            culprit = blamed.get(edge.node.serial, edge.node)
            blamed.setdefault(edge.node.inputs[edge.position].serial, culprit)
        if watch:
            watch(edge)

    gradients = walk(root, seed, _cancelling(apply_rule), since, blame)
    if spoiled := _spoiled(gradients):
        _warn(blamed.get(spoiled[0].serial, root))
    return gradients


def _cancelling(apply_rule: ApplyRule) -> ApplyRule:
    """`apply_rule`, with 0 wherever a NaN came from a zero gradient times an infinite slope."""

    def apply_with_care(node: Any, position: int, g: Array) -> Array:
        raw, upstream = apply_rule(node, position, g), value_of(g)
        if _is_finite(raw):
            return raw
        if not np.any(upstream):
            return np.zeros_like(value_of(raw))
        unused = upstream == 0
        if node.op.name in _ALONG_AXES:  # only a whole row of zeros cancels
            axis = node.options.get("axis")
            if node.options.get("keepdims") or upstream.shape == np.shape(raw):
                unused = unused.all(axis, keepdims=True)
            else:
                unused = np.expand_dims(unused, () if axis is None else axis)
        elif np.shape(raw) != upstream.shape or node.op.name in _MIXING:
            return raw
        # Only an infinite slope turns a gradient of all zeros into NaN.
        infinite_slope = np.isnan(value_of(rule_on_values(node, position, np.zeros_like(upstream))))
        return np.where(infinite_slope & unused, 0.0, raw)

    return apply_with_care


def _spoiled(gradients: Gradients) -> list[Tensor]:
    """The ends of the walk whose gradients are not finite."""
    return [
        node
        for node, grad in gradients.items()
        if (node.op is None or node.op.name == "argument") and not _is_finite(grad)
    ]


def _is_finite(x: Array) -> bool:
    if isinstance(x, DuckArray):  # a Tensor; or a tracer, which has no numbers yet
        return value_of(x) is x or _is_finite(value_of(x))
    x = x.ravel()
    return math.isfinite(x.dot(x)) or bool(np.isfinite(x).all())  # the first is quicker


def _warn(node: Tensor) -> None:
    shown = [np.array2string(np.asarray(value), threshold=8) for value in node.input_values]
    source = f"{node.op.name}({', '.join(shown)})" if node.op else "the gradient passed in"
    warn(f"A gradient is not finite. It starts at {source}.", RuntimeWarning)
