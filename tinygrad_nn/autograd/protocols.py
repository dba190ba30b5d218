"""How a Tensor meets Python and NumPy: `np.*` calls, indexing, printing and conversions.

Anything that would cut the graph without a word is refused here.
"""

import inspect
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_nn.autograd.modes import differentiating, recording
from tinygrad_nn.autograd.recipes import Recipe, squash_behind
from tinygrad_nn.data.numbers import as_constant
from tinygrad_nn.dispatch import Array, DuckArray, as_data, take
from tinygrad_nn.support.advice import OF_TENSORS, NotOnTensors, check_keywords
from tinygrad_nn.support.nested import leaves, map_leaves
from tinygrad_nn.support.text import numpy_name
from tinygrad_nn.support.warning import warn

# A NumPy function and its differentiable version. The `ops` folder fills this in.
NUMPY: dict[Any, Callable[..., Any]] = {}
SCIPY: dict[str, Callable[..., Any]] = {}  # for `scipy.special`, by name, to avoid importing it


def _alias(name: str) -> property:
    return property(operator.attrgetter(name), lambda self, value: setattr(self, name, value))


class Node(DuckArray):
    """A Tensor as the rest of Python sees it. tensor.py says what the fields mean."""

    op: Any
    inputs: tuple[Any, ...]
    input_values: tuple[Array, ...]
    options: dict[str, Any]
    serial: int
    requires_grad: bool
    name: str | None
    scope: tuple[str, ...]
    value: Array
    _value: Array
    holding: Callable[..., Any]
    assign: Callable[..., Any]

    precision: np.dtype
    recipe: Recipe | Literal[False] | None = None
    __pandas_priority__ = 5000  # so that `frame * tensor` comes to us

    shape = property(operator.attrgetter("_value.shape"))
    dtype = property(operator.attrgetter("_value.dtype"))
    ndim = property(operator.attrgetter("_value.ndim"))
    size = property(operator.attrgetter("_value.size"))
    label, trainable = _alias("name"), _alias("requires_grad")  # micrograd's word, and Keras's

    __iand__, __ior__, __ixor__ = (getattr(DuckArray, f"__{x}__") for x in ("and", "or", "xor"))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            function = ufunc if method == "__call__" else getattr(ufunc, method)
            return _run_on_values(function, inputs, options)
        if ufunc in NUMPY:
            return NUMPY[ufunc](*inputs)
        if (name := ufunc.__name__) in SCIPY and ufunc is getattr(
            sys.modules.get("scipy.special"), name, None
        ):
            return SCIPY[name](*inputs)
        if ufunc in (np.equal, np.not_equal) and any(x is None or type(x) is str for x in inputs):
            return ufunc is np.not_equal  # so that `t in [None, u]` works
        # No rule: a comparison, say. Its result stays a Tensor, but an untracked one.
        values = [x if isinstance(x, DuckArray) else as_constant(x) for x in inputs]
        result = _run_on_values(ufunc, values, {})
        if isinstance(result, tuple):
            return result
        if len(values) == 2 and result.ndim == 2:
            warn_of_column_against_row(ufunc.__name__, values, result)
        precision = result.dtype if result.dtype.kind == "f" else self.precision
        return self.holding(result, precision)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in NUMPY:
            return _run_on_values(function, args, options)
        try:
            return NUMPY[function](*args, **options)
        except TypeError:
            _check_arguments(function, args, options)
            raise

    def __getitem__(self, index: Any) -> Any:
        return NUMPY[take](self, index)

    def __setitem__(self, index: object, value: object) -> None:
        raise TypeError(
            "A Tensor cannot be assigned into. Build a new one with np.where, np.stack or "
            "np.concatenate, or change a leaf through `t.data[index] = ...`."
        )

    def __iter__(self) -> Iterator[Self]:
        return iter(NUMPY[iter](self))

    def __contains__(self, number: float) -> bool:
        return bool(np.any(self == number))

    def assign_add(self, delta: Array) -> Any:
        """Keras's spelling of `t.data += delta`."""
        return self.assign(np.add(self.value, as_data(delta)))

    def assign_sub(self, delta: Array) -> Any:
        return self.assign(np.subtract(self.value, as_data(delta)))

    # Leaving the graph on purpose.

    def numpy(self) -> Array:
        """A copy of the value."""
        return self.value.copy()

    def to_numpy(self) -> np.ndarray:
        """The name under which matplotlib asks for an array."""
        return np.array(self.value)

    def item(self) -> Any:
        """The value of a one-entry tensor, as a Python number."""
        return self.value.item()

    def tolist(self) -> Any:
        return self.value.tolist()

    def detach(self) -> Self:
        """The same value as a constant: no gradient flows back through it."""
        out = self.holding(self.value, self.precision)
        out.recipe = squash_behind(self)  # probabilities are still known to be such
        return out

    def as_data(self) -> Array:
        if differentiating.get() and is_tracked(self):
            raise TypeError(
                "This call takes plain data, so the derivative through it would be lost. Write "
                "model(x) in place of model.predict(x), and compute from the function's arguments. "
                "If no gradient should flow, pass t.numpy()."
            )
        return as_data(self.value)

    # Leaving it by accident.

    def check_has_graph(self) -> None:
        if not self.requires_grad:
            raise ValueError(
                "This tensor has no graph: it was computed under no_grad, or from constants only."
            )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(plain(self), dtype)

    def __float__(self) -> float:
        return float(plain(self).item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self.value)

    def __round__(self, digits: int | None = None) -> float:
        return round(self.item(), digits)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self.value)

    def __repr__(self) -> str:
        shown: Any = self.value
        if not isinstance(shown, DuckArray):
            shown = np.array2string(np.asarray(shown), separator=", ", prefix="Tensor(")
        parts = [str(shown)]
        if self.dtype != np.float64:
            parts.append(f"dtype={self.dtype}")
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        if not self.requires_grad:
            parts.append("requires_grad=False")
        return f"Tensor({', '.join(parts)})"


for name in OF_TENSORS:
    setattr(Node, name, NotOnTensors(name))


def is_tracked(x: object) -> bool:
    """Whether computing with `x` here would record a graph."""
    return isinstance(x, Node) and x.requires_grad and recording.get()


def plain(x: Any) -> Any:
    """A Tensor's value, unless taking it would cut the graph. Anything else stays as it is."""
    if is_tracked(x):
        raise TypeError(
            "Turning a tracked Tensor into plain numbers would cut the graph. To keep the "
            "gradient, use NumPy's functions and arrays: np.exp(t), np.stack([t, u]), "
            "np.dot(data, t). To take the value, use t.item() or t.numpy(), or work under "
            "`with tn.no_grad():`."
        )
    return x.value if isinstance(x, Node) else x


def _check_arguments(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> None:
    """Our version of a NumPy function may take fewer arguments than NumPy's."""
    signature, name = inspect.signature(NUMPY[function]), f"{numpy_name(function)} on a Tensor"
    try:
        signature.bind(*args, **options)
    except TypeError as error:
        check_keywords(name, options, signature.parameters)
        raise TypeError(f"{name} takes only {', '.join(signature.parameters)}: {error}.") from None


def _run_on_values(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    """Call a function that has no rule, unless a gradient would be lost by it."""
    tracked = any(map(is_tracked, leaves([args, options])))

    def unwrap(x: Any) -> Any:
        if isinstance(x, Node):
            return np.broadcast_to(x.value, x.shape) if type(x.value) is np.ndarray else x.value
        # The call may be refused below, and then must not have written into the user's arrays.
        return x.copy() if tracked and isinstance(x, np.ndarray) else x

    result = function(*map_leaves(unwrap, args), **map_leaves(unwrap, options))
    if tracked and (options.get("out") is not None or any(map(_may_lose_gradient, leaves(result)))):
        given = f" with {', '.join(options)}=" if options else ""
        raise TypeError(
            f"{numpy_name(function)}{given} has no derivative rule. Write it with other functions "
            "(`a = a + t` in place of `a += t`), define the rule with tn.Op, or pass t.numpy() if "
            "no gradient should flow through it."
        )
    return result


def _may_lose_gradient(result: object) -> bool:
    if isinstance(result, np.ndarray | np.generic | DuckArray):
        return result.dtype.kind in "fcO"
    return result is None or isinstance(result, float)  # None: it wrote into an argument


def warn_of_column_against_row(name: str, inputs: Sequence[Array], result: Array) -> None:
    """(m, 1) against (m,) broadcasts to (m, m), which is rarely what was meant."""
    m, n = result.shape
    if m == n > 1:
        shapes = [getattr(x, "shape", ()) for x in inputs]
        if (m, 1) in shapes and (m,) in shapes and (m, m) not in shapes:
            warn(
                f"{name} of shapes ({m}, 1) and ({m},) gives ({m}, {m}). To pair them entry by "
                "entry, use column.ravel() or row.reshape(-1, 1)."
            )
