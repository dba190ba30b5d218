"""Backpropagation: visit the graph from youngest node to oldest, applying the chain rule.

A node may pass its gradient on only once every node that used it has added its share. Those nodes
are all younger, which is why this order is right.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, NamedTuple

from tinygrad_nn.autograd import quick
from tinygrad_nn.dispatch import Array, Shape

if TYPE_CHECKING:
    from tinygrad_nn.autograd.tensor import Tensor

Gradients = dict["Tensor", Array]
ApplyRule = Callable[[Any, int, Array], Array]


class Edge(NamedTuple):
    """One use of the chain rule: from `node` back to `node.inputs[position]`."""

    node: Tensor
    position: int
    upstream: Array  # d(root)/d(node)
    raw: Array  # what the rule returned
    contribution: Array  # the same, with any broadcast summed away
    total: Array  # the input's gradient so far


# Watches the walks that are started out of its owner's reach, such as one inside `grad`.
observer: ContextVar[Callable[[Edge], None] | None] = ContextVar("observer", default=None)


def topological_order(root: Tensor, since: int = 0) -> list[Tensor]:
    """`root` and the tracked tensors behind it, oldest first, back to the serial `since`."""
    found, unvisited = {root.serial: root}, [root]
    while unvisited:
        for x in unvisited.pop().inputs:
            if getattr(x, "requires_grad", False) and x.serial >= since and x.serial not in found:
                found[x.serial] = x
                unvisited.append(x)
    return [found[serial] for serial in sorted(found)]


def rule_on_values(node: Any, position: int, g: Array) -> Array:
    """The gradient that `node` sends to one of its inputs, given its own gradient `g`."""
    return node.op.rules[position](g, node._value, *node.input_values, **node.options)


def walk(
    root: Tensor,
    seed: Array,
    apply_rule: ApplyRule = rule_on_values,
    since: int = 0,
    watch: Callable[[Edge], None] | None = None,
) -> Gradients:
    """The gradient of each node behind `root`, given `seed` = d(loss)/d(root)."""
    watch = watch or observer.get()
    grads = {root: seed}
    waiting = [(-root.serial, root)]  # a heap of the nodes reached so far, the youngest on top
    while waiting:
        _, node = heappop(waiting)
        g, position = grads[node], -1  # counting by hand is quicker than `enumerate`
        arguments = (g, node._value) + node.input_values
        is_plain = apply_rule is rule_on_values and not node.options  # then save that call
        for x in node.inputs:
            position += 1
            if not getattr(x, "requires_grad", False) or x.serial < since:
                continue
            raw = node.op.rules[position](*arguments) if is_plain else apply_rule(node, position, g)
            fits = raw.shape == x._shape and raw.dtype is x.precision
            share = raw if fits else unbroadcast(raw, node, position)
            if x in grads:
                grads[x] = grads[x] + share  # paths add up
            else:
                grads[x] = share
                if x.op is not None:
                    heappush(waiting, (-x.serial, x))
            if watch:
                watch(Edge(node, position, g, raw, share, grads[x]))
    return grads


def unbroadcast(grad: Array, node: Any, position: int) -> Array:
    """Give a rule's result its input's shape and dtype.

    Broadcasting used one entry in many places, so the gradients of those places add up.
    """
    value = node.input_values[position]
    if grad.shape != value.shape:
        axes = _broadcast_axes(value.shape, grad.shape)
        if axes is None:
            raise ValueError(
                f"Rule {position} of {node.op.name} returned shape {grad.shape} for an input of "
                f"shape {value.shape}."
            )
        grad = quick.sum(grad, axes, grad.ndim == value.ndim)
        grad = grad if grad.shape == value.shape else grad.reshape(value.shape)
    return grad if grad.dtype == value.dtype else grad.astype(value.dtype)


@functools.lru_cache(1024)
def _broadcast_axes(shape: Shape, wide: Shape) -> int | Shape | None:
    """The axes along which `shape` was stretched into `wide`, or None if it cannot have been."""
    added = len(wide) - len(shape)
    if added < 0 or any(n not in (1, m) for n, m in zip(shape, wide[added:], strict=True)):
        return None
    stretched = [axis for axis, n in enumerate(shape, added) if n != wide[axis]]
    axes = (*range(added), *stretched)
    return axes[0] if len(axes) == 1 else axes


def unit_seed(root: Tensor) -> Array:
    """d(root)/d(root) = 1, where backpropagation starts."""
    if root.size != 1:
        raise ValueError(
            f"A gradient needs a single number, but this has shape {root.shape}. Take its .sum() "
            "or .mean() first, or use tn.jacobian."
        )
    return quick.ones_like(root.value)
