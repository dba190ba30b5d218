"""Cut an unrolled vector back into its matrices."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

Order = Literal["F", "C"]  # column by column, or row by row


def roll(vector: ArrayLike, shapes: Sequence[tuple[int, ...]], order: Order) -> list[np.ndarray]:
    """Arrays of these `shapes`, filled from `vector` row by row ("C") or column by column ("F")."""
    vector, sizes = np.ravel(vector), [math.prod(shape) for shape in shapes]
    if sum(sizes) != vector.size:
        raise ValueError(f"The shapes {list(shapes)} hold {sum(sizes)} numbers, not {vector.size}.")
    parts = np.split(vector, np.cumsum(sizes)[:-1])
    return [part.reshape(shape, order=order) for part, shape in zip(parts, shapes, strict=True)]
