"""How an untracked result was made, kept where a loss may need to know.

A loss must know whether it is given probabilities, also under `no_grad`, where there is no graph.
So the result of a sigmoid or softmax keeps its recipe, and so do the next few made from it, up to
the next weight.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from tinygrad_nn.dispatch import Array

SQUASHES = ("sigmoid", "softmax")
LONGEST = 64  # ops; a running total of probabilities must not hold on to all of them

LEARNED: Literal[False] = False  # in place of a recipe: a weight went in, so it could be anything

keeps_all = ContextVar("keeps_all", default=False)  # for looking at a trial run of a model


class Recipe(NamedTuple):
    """The same fields as a node of the graph."""

    op: Any
    inputs: tuple[Any, ...]
    input_values: Sequence[Array]
    options: dict[str, Any]
    depth: int  # how many ops lie between it and the sigmoid or softmax


def worth_keeping(
    op: Any, inputs: tuple[Any, ...], values: Sequence[Array], options: dict[str, Any]
) -> Recipe | Literal[False] | None:
    if keeps_all.get():
        return Recipe(op, inputs, values, options, 0)
    if is_squash(op):
        return Recipe(op, (), values, options, 0)
    if any(map(is_learned, inputs)):
        return LEARNED
    depths = [x.recipe.depth for x in inputs if getattr(x, "recipe", None)]
    depths += [0 for x in inputs if getattr(x, "op", None) and is_squash(x.op)]
    if depths and max(depths) < LONGEST:
        return Recipe(op, inputs, values, options, max(depths) + 1)
    return None if all(map(is_data, inputs)) else LEARNED


def squash_behind(x: Any) -> Recipe | None:
    """For a copy of `x` with no graph: the sigmoid or softmax, if any, that gave its entries."""
    while (made := x if getattr(x, "op", None) else getattr(x, "recipe", None) or None) is not None:
        if is_squash(made.op):
            return Recipe(made.op, (), (), made.options, 0)
        if made.op.kind != "moves" or len(made.inputs) != 1:
            break
        x = made.inputs[0]
    return None


def is_learned(x: Any) -> bool:
    """Whether `x` is a weight or a tracked leaf. What is computed from one could be anything."""
    return getattr(x, "is_weight", False) or (getattr(x, "requires_grad", False) and x.op is None)


def is_data(x: object) -> bool:
    """Whether it is given, or computed from what is given alone."""
    return getattr(x, "op", None) is None and getattr(x, "recipe", None) is None


def is_squash(op: Any) -> bool:
    return op.name in SQUASHES and op.kind != "unknown"
