"""What goes into a layer: its shape, and its float type."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.data.numbers import as_numbers
from tinygrad_nn.dispatch import DuckArray
from tinygrad_nn.support.nested import Nest, Whole, leaves

_default_float = "float32"


def set_floatx(dtype: DTypeLike) -> None:
    """Make layers that are created from now on use "float32" (the default) or "float64".

    >>> set_floatx("float64"); nn.Dense(1).dtype
    'float64'
    >>> set_floatx("float32")
    """
    global _default_float
    _default_float = floatx(dtype)


def floatx(dtype: DTypeLike | None = None) -> str:
    """The name of `dtype`, or of the default float type."""
    name = np.dtype(dtype or _default_float).name
    if name not in ("float32", "float64"):
        raise ValueError(f"Layers compute in float32 or float64, not {name}.")
    return name


class LayerShape(Whole):
    """A shape in which None stands for any length."""

    def as_list(self) -> list[int | None]:
        return list(self)

    def allows(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self) and all(map(lambda a, b: a in (None, b), self, shape))


def as_input(x: Any, dtype: str, keep_integers: bool) -> Any:
    """`x` as a Tensor of the layer's float type."""
    if not isinstance(x, Tensor):
        if hasattr(x, "defer_call"):  # a placeholder
            return x
        if isinstance(x, (list, tuple, dict)) and any(isinstance(t, Tensor) for t in leaves(x)):
            return x if keep_integers else as_input(np.stack(leaves(x)), dtype, keep_integers)
        value = x if isinstance(x, DuckArray) else as_numbers(x)
        x = Tensor.holding(value, value.dtype if value.dtype.kind == "f" else np.dtype(dtype))
    if x.dtype == dtype:
        return x
    if x.dtype.kind in "iu" and keep_integers:  # widened, since uint8 pixels wrap around
        return Tensor.holding(x.value.astype(np.int64), np.dtype(dtype))
    return x.astype(dtype)


def shape_of(x: Nest) -> Nest:
    """The shape of a batch like `x`, or a list or dict of shapes for several Tensors."""
    if isinstance(x, dict):
        return {key: shape_of(item) for key, item in x.items()}
    if isinstance(x, list | tuple):
        return [shape_of(item) for item in x]
    return LayerShape((None, *np.shape(x)[1:]))


def shape_from(given: Nest) -> Nest:
    """A shape, or several, as the user or a file wrote it, in the form that `shape_of` gives."""
    if isinstance(given, dict):
        return {key: shape_from(part) for key, part in given.items()}
    if given and any(isinstance(part, list | tuple | dict) for part in given):
        return [shape_from(part) for part in given]
    return None if given is None else LayerShape(given)
