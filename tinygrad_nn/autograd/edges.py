"""The walk, written down one edge at a time, for explanations."""

from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.autograd.infinities import CarefulRule
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.autograd.walk import chain_rule, topological_order, unbroadcast, unit_seed, walk
from tinygrad_nn.dispatch import Array


class Edge(NamedTuple):
    """One use of the chain rule: from `node` back to `node.inputs[position]`."""

    node: Tensor
    position: int
    upstream: Array  # d(root)/d(node)
    raw: Array  # what the rule returned
    contribution: Array  # the same, with any broadcast summed away
    total: Array  # the input's gradient so far


@np.errstate(all="ignore")
def edges(root: Tensor) -> list[Edge]:
    """Each use of the chain rule behind `root`, in the walk's order. No `.grad` is written."""
    seed, found, totals = unit_seed(root), [], dict[Tensor, Array]()
    rule = CarefulRule(chain_rule, topological_order(root), seed)

    def noting(node: Any, position: int, g: Array) -> Array:
        raw, x = rule(node, position, g), node.inputs[position]
        share = unbroadcast(raw, node, position)
        totals[x] = totals[x] + share if x in totals else share
        found.append(Edge(node, position, g, raw, share, totals[x]))
        return raw

    rule.report(walk(root, seed, noting))
    return found
