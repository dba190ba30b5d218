"""A program is a list of NumPy calls. Nothing in this folder needs to know what they are for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinygrad_nn.dispatch import Array, Shape
from tinygrad_nn.support.nested import leaves

Function = Callable[..., Array]  # one of NumPy's, or of `dispatch`


class TraceError(TypeError):
    """The code does something that a fixed list of NumPy calls cannot repeat."""


@dataclass(eq=False)
class Node:
    """One value of the program: an input, a constant, or `function(*args, **options)`."""

    shape: Shape
    dtype: np.dtype
    function: Any = None  # a Function, unless it is an input or a constant
    args: tuple[Any, ...] = ()  # Nodes and plain values, possibly nested
    options: dict[str, Any] = field(default_factory=dict)
    constant: Array | None = None

    def __post_init__(self) -> None:
        self.operands = [x for x in leaves([self.args, self.options]) if isinstance(x, Node)]


@dataclass(frozen=True)
class Part:
    """One result of a function that has several, as `np.linalg.eigh` has."""

    function: Callable[..., tuple[np.ndarray, ...]]
    position: int

    def __call__(self, *args: object, **options: object) -> np.ndarray:
        return self.function(*args, **options)[self.position]


def is_elementwise(function: Function) -> bool:
    if isinstance(function, np.ufunc):
        return function.signature is None
    return function in (np.where, np.astype)


def needed(nodes: list[Node], results: Iterable[Node]) -> list[Node]:
    """The nodes that `results` depend on, in their order in `nodes`."""
    live = set(results)
    for node in reversed(nodes):
        if node in live:
            live.update(node.operands)
    return [node for node in nodes if node in live]
