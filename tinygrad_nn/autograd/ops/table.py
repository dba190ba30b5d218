"""Two ways to add to the engine: a primitive has its own rules; a composite calls other ops."""

from collections.abc import Callable
from typing import Literal, TypeVar

from tinygrad_nn.autograd.protocols import NUMPY
from tinygrad_nn.autograd.tensor import Formula, Op

F = TypeVar("F", bound=Callable[..., object])

# How a result's entries come from an input's: from the one in the same place; as copies; as sums
# or choices of them; from products of them; or from a whole matrix at once.
Kind = Literal["entrywise", "moves", "collects", "mixes", "solves"]

OPS: dict[str, Op] = {}  # every built-in primitive, by name


def primitive(name: str, kind: Kind, forward: Formula, *rules: Formula) -> Op:
    """A built-in op, entered in `OPS`."""
    OPS[name] = built_in(name, kind, forward, *rules)
    return OPS[name]


def built_in(name: str, kind: Kind, forward: Formula, *rules: Formula) -> Op:
    op = Op(name, forward, *rules, pure=True)
    op.kind = kind
    return op


def implements(*numpy_functions: Callable[..., object]) -> Callable[[F], F]:
    """Make the decorated function run when one of `numpy_functions` is given a Tensor."""

    def register(function: F) -> F:
        NUMPY.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def refuse_out(out: object) -> None:
    """NumPy's signatures have `out`, so ours do too."""
    if out is not None:
        raise TypeError("out= would write into an array and cut the graph. Use the result instead.")
