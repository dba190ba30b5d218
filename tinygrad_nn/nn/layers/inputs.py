"""What goes into a layer: its shape, and its float type."""

from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.data.numbers import as_numbers
from tinygrad_nn.dispatch import DuckArray
from tinygrad_nn.nn.component import whole_number
from tinygrad_nn.support.nested import leaves

_default_float = "float32"


def set_floatx(dtype: Any) -> None:
    """Make layers that are created from now on use "float32" (the default) or "float64".

    >>> set_floatx("float64"); nn.Dense(1).dtype
    'float64'
    >>> set_floatx("float32")
    """
    global _default_float
    _default_float = floatx(dtype)


def floatx(dtype: Any = None) -> str:
    """The name of `dtype`, or of the default float type."""
    name = np.dtype(dtype or _default_float).name
    if name not in ("float32", "float64"):
        raise ValueError(f"Layers compute in float32 or float64, not {name}.")
    return name


class LayerShape(tuple[Any, ...]):
    """A shape in which None stands for any length."""

    def as_list(self) -> list[int | None]:
        return list(self)


class Input:
    """First in a `Sequential`, it gives the shape of one example, so that weights are made at once.

    >>> Input(shape=(400,)).shape
    (None, 400)
    """

    def __init__(self, shape: Any, *, name: str | None = None) -> None:
        sizes = shape if isinstance(shape, tuple | list) else [shape]
        checked = (n if n is None else whole_number("An input's size", n) for n in sizes)
        self.shape, self.name = LayerShape((None, *checked)), name

    def __repr__(self) -> str:
        return f"Input(shape={self.shape[1:]})"


def as_input(x: Any, dtype: str, keep_integers: bool) -> Any:
    """`x` as a Tensor of the layer's float type."""
    if not isinstance(x, Tensor):
        if isinstance(x, Input):
            raise TypeError(
                "Layers are not called on an Input here. List them, as in Sequential([Input(...), "
                "Dense(...)]), or subclass nn.Model."
            )
        if isinstance(x, (list, tuple, dict)) and any(isinstance(t, Tensor) for t in leaves(x)):
            return x if keep_integers else as_input(np.stack(leaves(x)), dtype, keep_integers)
        value = x if isinstance(x, DuckArray) else as_numbers(x)
        x = Tensor.holding(value, value.dtype if value.dtype.kind == "f" else np.dtype(dtype))
    if x.dtype == dtype:
        return x
    if x.dtype.kind in "iu" and keep_integers:  # widened, since uint8 pixels wrap around
        return Tensor.holding(x.value.astype(np.int64), np.dtype(dtype))
    return x.astype(dtype)


def shape_of(x: Any) -> Any:
    """The shape of a batch like `x`, or a list of shapes for several Tensors."""
    if isinstance(x, list | tuple | dict):
        return [shape_of(item) for item in leaves(x)]
    return LayerShape((None, *np.shape(x)[1:]))
