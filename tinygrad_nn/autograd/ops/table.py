"""Two ways to add to the engine: a primitive has its own rules; a composite calls other ops."""

from collections.abc import Callable
from typing import Any, TypeVar

from tinygrad_nn.autograd.protocols import NUMPY
from tinygrad_nn.autograd.tensor import Op

F = TypeVar("F", bound=Callable[..., Any])

OPS: dict[str, Op] = {}  # every built-in primitive, by name


def primitive(name: str, forward: Callable[..., Any], *rules: Callable[..., Any]) -> Op:
    OPS[name] = Op(name, forward, *rules, pure=True)
    return OPS[name]


def implements(*numpy_functions: Any) -> Callable[[F], F]:
    """Make the decorated function run when one of `numpy_functions` is given a Tensor."""

    def register(function: F) -> F:
        NUMPY.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def refuse_out(out: Any) -> None:
    """NumPy's signatures have `out`, so ours do too."""
    if out is not None:
        raise TypeError("out= would write into an array and cut the graph. Use the result instead.")
