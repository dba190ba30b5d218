"""The walk, written down one edge at a time, for explanations."""

from tinygrad_nn.autograd.infinities import backpropagate
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.autograd.walk import Edge, unit_seed


def edges(root: Tensor) -> list[Edge]:
    """Each use of the chain rule behind `root`, in the walk's order. No `.grad` is written."""
    found: list[Edge] = []
    backpropagate(root, unit_seed(root), watch=found.append)
    return found
