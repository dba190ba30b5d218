"""Turn what users pass in into values that the graph can keep."""

from typing import Any

import numpy as np

from tinygrad_nn.dispatch import Array, DuckArray


def as_numbers(data: Any) -> np.ndarray:
    """A private copy of `data`, as an array of booleans, integers or floats."""
    array = np.array(data)
    if array.dtype.kind == "O":  # a data frame with mixed columns, for one
        array = np.array(array.tolist())
    if array.dtype.kind not in "biuf":
        raise TypeError(f"Expected real numbers, but got {array.dtype} data: {data!r:.80}")
    if hasattr(data, "_mask") and np.any(data._mask):
        raise ValueError("The data has masked entries. Fill or drop them first.")
    return array


def as_floats(data: Any, dtype: Any = None) -> Array:
    """A leaf's value. Floats keep their precision; other numbers become float64."""
    value: Array = data if isinstance(data, DuckArray) else as_numbers(data)[()]
    dtype = dtype or (value.dtype if value.dtype.kind == "f" else np.float64)
    return value if value.dtype == dtype else value.astype(dtype)


def as_constant(data: Any) -> Array:
    """An op's plain input. Single numbers become Python's, which never widen float32."""
    if type(data) in (float, int) or isinstance(data, DuckArray):
        return data
    array = as_numbers(data)
    return array if array.ndim else array.item()
