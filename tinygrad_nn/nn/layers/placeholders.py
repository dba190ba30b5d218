"""A placeholder stands for a batch that is yet to come. What is done to it is noted, not computed.

To learn the shape of a result, the layer or function is tried on two blank batches of different
sizes. A length in which the two results differ can be any length, and is written as None.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_nn.autograd import Tensor, no_grad
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.dispatch import DuckArray
from tinygrad_nn.nn.component import whole_number
from tinygrad_nn.nn.layers.inputs import LayerShape, floatx
from tinygrad_nn.support.nested import Nest, leaves, map_leaves, paths

# Whether the running layer is in training. Outside any layer, it is None.
is_training: ContextVar[bool | None] = ContextVar("is_training", default=None)

# Whether a blank batch is being run through a layer, just to learn its shapes.
only_shapes = ContextVar("only_shapes", default=False)


@dataclass(eq=False)
class Call:
    """results = operation(*args, **options), where `arguments` is (args, options)."""

    operation: Callable[..., Nest]
    arguments: Nest
    results: Nest

    def __post_init__(self) -> None:
        for result in leaves(self.results):
            result.call, result.name = self, name_of(self.operation)


class Placeholder(DuckArray):
    """What layers, and NumPy's functions, give when they are called on an `Input`."""

    shape: LayerShape
    call: Call | None = None  # what made it
    __iadd__, __isub__, __imul__, __itruediv__ = (  # `x += y` makes a new one
        getattr(DuckArray, f"__{name}__") for name in ("add", "sub", "mul", "truediv")
    )

    def __init__(self, shape: Any, dtype: DTypeLike, name: str | None = None) -> None:
        self.shape, self.dtype, self.name = LayerShape(shape), np.dtype(dtype), name

    def defer_call(self, operation: Callable[..., Nest], args: Any, options: Any) -> Nest:
        return wire(operation, args, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Nest:
        if function in (np.shape, np.ndim):
            return getattr(self, function.__name__)
        return wire(function, args, options)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Nest:
        return wire(ufunc if method == "__call__" else getattr(ufunc, method), args, options)

    def _refuse(self, *args: object, **options: object) -> NoReturn:
        raise TypeError(
            f"{self!r} has no values or number of rows yet. Put code that needs them in a layer, "
            "as in nn.Lambda(function)(x)."
        )

    __array__ = __bool__ = __len__ = __iter__ = numpy = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy leaves behind what made it, which may be all of another model."""
        return Placeholder, (self.shape, self.dtype, self.name)

    def __repr__(self) -> str:
        return f"<{self.name or 'Input'} {self.shape}>"


class Input(Placeholder):
    """Where data will enter a model. `shape` is that of one example; None in it is any length.

    >>> x = Input(shape=(400,))
    >>> x.shape, nn.Dense(25)(x).shape
    ((None, 400), (None, 25))
    """

    def __init__(self, shape: Any, *, dtype: DTypeLike | None = None, name: str | None = None):
        sizes = shape if isinstance(shape, tuple | list) else [shape]
        checked = (n if n is None else whole_number("An input's size", n) for n in sizes)
        super().__init__((None, *checked), floatx() if dtype is None else dtype, name)


def placeholders_in(nest: Nest) -> list[Placeholder]:
    return [x for _, x in paths(nest, Placeholder)]


def placeholders_for(shape: Nest, dtype: str, name: str | None = None) -> Nest:
    """The reverse of `shape_of`."""
    return map_leaves(lambda part: Placeholder(part, dtype, name), shape)


def name_of(operation: Any) -> str:
    """A function's or a class's name, or else a layer's or an op's."""
    return str(getattr(operation, "__name__", None) or getattr(operation, "name", operation))


def wire(
    operation: Callable[..., Nest],
    args: Any,
    options: dict[str, Any],
    inside: Sequence[Any] = (),
) -> Nest:
    """Placeholders for `operation(*args, **options)`, which runs the layers `inside`."""
    arguments = (tuple(args), options)
    length = min([128, *(getattr(layer, "sequence_length", 128) for layer in inside)])
    unshaped = [layer for layer in inside if layer.output_shape is None]
    try:
        trials = (
            _tried(operation, arguments, 2, length),
            _tried(operation, arguments, 3, length // 2),
        )
    except (ValueError, IndexError) as error:
        shapes = ", ".join(map(repr, placeholders_in(arguments)))
        raise ValueError(
            f"{name_of(operation)} cannot take {shapes}. On a trial: {error}"
        ) from None

    if any(None in x.shape[1:] for x in placeholders_in(arguments)):
        for layer in unshaped:  # the lengths that they met in the trial mean nothing
            if isinstance(shape := layer.output_shape, LayerShape):
                layer.output_shape = LayerShape((*[None] * (len(shape) - 1), shape[-1]))

    def result(one: Any, other: Any) -> Placeholder:
        if not isinstance(one, Tensor | np.ndarray):
            raise TypeError(f"{name_of(operation)} must give Tensors, not {one!r:.60}.")
        lengths = zip(one.shape, other.shape, strict=True)
        return Placeholder([n if n == m else None for n, m in lengths], one.dtype)

    return Call(operation, map_leaves(lambda x: x, arguments), map_leaves(result, *trials)).results


@np.errstate(all="ignore")
def _tried(operation: Callable[..., Nest], arguments: Nest, rows: int, length: int) -> Nest:
    def blank(x: Any) -> Any:
        if not isinstance(x, Placeholder):
            return x
        shape = [n or (length or 1 if axis else rows) for axis, n in enumerate(x.shape)]
        is_float = x.dtype.kind == "f"
        return Tensor.holding(np.zeros(shape, x.dtype), None if is_float else np.dtype(floatx()))

    args, options = map_leaves(blank, arguments)
    if options.get("training"):  # a trial must leave running means alone
        options["training"] = False
    with no_grad(), setting(is_training, False), setting(only_shapes, True):
        return operation(*args, **options)
