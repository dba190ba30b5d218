"""Backpropagation: visit the graph from youngest node to oldest, applying the chain rule."""

from collections.abc import Callable
from operator import attrgetter
from typing import TypeVar

import numpy as np

from tinygrad_nn.autograd import infinities
from tinygrad_nn.autograd.protocols import Node
from tinygrad_nn.dispatch import Array

N = TypeVar("N", bound=Node)
Gradients = dict[Node, Array]
ChainRule = Callable[[Node, int, Array], Array]


def chain_rule(node: Node, position: int, g: Array) -> Array:
    """The gradient that `node` sends back to one of its inputs, given its own gradient `g`."""
    return node.op.rules[position](g, node.value, *node.input_values, **node.options)


def walk(root: Node, seed: Array, rule: ChainRule = chain_rule, since: int = 0) -> Gradients:
    """The gradient of each node behind `root`, given `seed` = d(loss)/d(root).

    `tn.grad` gives `since`, a serial, to leave out whatever is older than its arguments.
    """
    grads = {root: seed}
    for node in reversed(topological_order(root, since)):
        for position, x in enumerate(node.inputs):
            if getattr(x, "requires_grad", False) and x.serial >= since:
                share = unbroadcast(rule(node, position, grads[node]), node, position)
                grads[x] = grads[x] + share if x in grads else share  # paths add up
    return grads


def topological_order(root: N, since: int = 0) -> list[N]:
    """`root` and the tracked tensors behind it, each after its inputs: that is, oldest first.

    Going backward, a node's gradient is then complete before it is passed on.
    """
    found, unvisited = {root}, [root]
    while unvisited:
        for x in unvisited.pop().inputs:
            if getattr(x, "requires_grad", False) and x.serial >= since and x not in found:
                found.add(x)
                unvisited.append(x)
    return sorted(found, key=attrgetter("serial"))


def unbroadcast(share: Array, node: Node, position: int) -> Array:
    """Give a rule's result its input's shape and dtype.

    Broadcasting used one entry in many places, so the gradients of those places add up.
    """
    x = node.input_values[position]
    if share.shape != x.shape:
        if (added := share.ndim - x.ndim) > 0:
            share = share.sum(axis=tuple(range(added)) if added > 1 else 0)
        if added >= 0 and share.shape != x.shape:
            stretched = tuple(axis for axis, length in enumerate(x.shape) if length == 1)
            share = share.sum(axis=stretched, keepdims=True)
        if share.shape != x.shape:
            shapes = f"shape {share.shape} for an input of shape {x.shape}"
            raise ValueError(f"Rule {position} of {node.op.name} returned {shapes}.")
    return share if share.dtype == x.dtype else share.astype(x.dtype)


@np.errstate(all="ignore")  # a gradient that is not finite gets a clearer warning than NumPy's
def backpropagate(
    root: Node, seed: Array, rule: ChainRule = chain_rule, since: int = 0
) -> Gradients:
    """`walk`; and if that may have met 0 × ∞, which is NaN, a second that tells when it means 0."""
    grads = walk(root, seed, rule, since)
    if infinities.may_have_spoiled(grads):
        careful_rule = infinities.CarefulRule(rule, topological_order(root, since), seed)
        grads = walk(root, seed, careful_rule, since)
        careful_rule.report(grads)
    return grads


def unit_seed(root: Node) -> Array:
    """d(root)/d(root) = 1, where backpropagation starts."""
    if root.size != 1:
        raise ValueError(
            f"A gradient needs a single number, but this has shape {root.shape}. Take its .sum() "
            "or .mean() first, or use tn.jacobian."
        )
    return np.ones_like(root.value)[()]  # [()] turns an array with no axes into a number
