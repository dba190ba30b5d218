"""Turn whatever a user passes in into an array, and into values that the graph can keep."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_nn.dispatch import Array, DuckArray

NUMBERS = (Real, np.bool_, Decimal)


class DataError(ValueError, TypeError):
    """Data cannot be read as it is. The message says where, and what to do."""


def as_array(data: Any, name: str = "The data") -> np.ndarray:
    """`data` as an array, not copied if it is one. It holds numbers if every cell is a number.

    Text is kept as objects, so that the numbers beside it stay numbers.
    """
    if hasattr(data, "toarray"):
        raise DataError(f"{name} is sparse, but must be dense. Pass its .toarray().")
    for part in data if isinstance(data, list | tuple) else [data]:
        if hasattr(part, "_mask") and np.any(part._mask):
            raise DataError(f"{name} has masked entries. Drop or fill them first.")
    try:
        array = np.asarray(data)
        if array.dtype.kind in "UT":
            return np.array(data, dtype=object)
        if array.dtype == object and array.size and not isinstance(array.flat[0], str):
            cells = np.array(array.tolist())  # whole numbers stay whole, and arrays become rows
            array = array if cells.dtype.kind in "US" else cells
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        rule = "Each needs one number or string for each column"
        raise DataError(f"The rows of {name} differ in length. {rule}.") from None
    return array.astype(float) if array.dtype == object and all_of(array, NUMBERS) else array


def all_of(cells: np.ndarray, kinds: type | tuple[type, ...]) -> bool:
    return all(issubclass(kind, kinds) for kind in set(map(type, cells.flat)))


def as_numbers(data: Any) -> np.ndarray:
    """A private copy of `data`, as an array of booleans, integers or floats."""
    is_plain = type(data) is float or (type(data) is np.ndarray and data.dtype.kind != "O")
    array = np.array(data if is_plain else as_array(data))
    if array.dtype.kind not in "biuf":
        raise DataError(f"Expected real numbers, but got {array.dtype} data: {data!r:.80}")
    return array


def as_floats(data: Any, dtype: DTypeLike | None = None) -> Array:
    """A leaf's value. Floats keep their precision; other numbers become float64."""
    value: Array = data if isinstance(data, DuckArray) else as_numbers(data)[()]
    dtype = dtype or (value.dtype if value.dtype.kind == "f" else np.float64)
    return value if value.dtype == dtype else value.astype(dtype)


def as_constant(data: Any) -> Array:
    """An op's plain input. Single numbers become Python's, which never widen float32."""
    if type(data) in (float, int) or isinstance(data, DuckArray):
        return data
    if isinstance(data, np.matrix):
        raise DataError(
            "For np.matrix, * is the matrix product, but for a Tensor it is entrywise. "
            "Convert the matrix with np.asarray, and write @ for the matrix product."
        )
    array = as_numbers(data)
    return array if array.ndim else array.item()
