"""Where a value lives: an offset and strides into a buffer, just as in a NumPy array."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinygrad_nn.compiler.trace.program import Function
from tinygrad_nn.dispatch import Shape


@dataclass(eq=False)
class Buffer:
    """A run of memory. The program's own are temporary; the rest are filled from outside."""

    size: int
    dtype: np.dtype
    is_temporary: bool = True
    home: "tuple[Buffer, int] | None" = None  # set once it is placed inside another buffer


class View(NamedTuple):
    """Entry [i, j] is buffer[offset + i·strides[0] + j·strides[1]]. A stride of 0 broadcasts."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    @classmethod
    def dense(cls, buffer: Buffer, shape: Shape, offset: int = 0) -> "View":
        strides = tuple(math.prod(shape[a + 1 :]) * (n > 1) for a, n in enumerate(shape))
        return cls(buffer, offset, shape, strides)

    @classmethod
    def new(cls, shape: Shape, dtype: np.dtype) -> "View":
        return cls.dense(Buffer(math.prod(shape), dtype), shape)

    @property
    def dtype(self) -> np.dtype:
        return self.buffer.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_dense(self) -> bool:
        return self == View.dense(self.buffer, self.shape, self.offset)

    def array(self, memory: np.ndarray) -> np.ndarray:
        """This view as a NumPy array, given the buffer's memory."""
        if not self.size:
            return np.empty(self.shape, memory.dtype)
        step = memory.itemsize
        strides = [stride * step for stride in self.strides]
        return np.ndarray(self.shape, memory.dtype, memory, self.offset * step, strides)

    def through(self, function: Function, *args: object, **options: object) -> "View | None":
        """Let NumPy apply a reshape, slice or the like to blank memory. None if it has to copy."""
        memory = np.empty(self.buffer.size, np.int8)
        result = function(self.array(memory), *args, **options)
        if not np.may_share_memory(result, memory):
            return None
        offset = result.__array_interface__["data"][0] - memory.__array_interface__["data"][0]
        strides = tuple(s * (n > 1) for s, n in zip(result.strides, result.shape, strict=True))
        return View(self.buffer, offset, result.shape, strides)

    def at(self, index: object) -> "View":
        """`self[index]`, for a basic index."""
        parts = np.index_exp[index]
        view = self.through(lambda x: x[parts if ... in parts else (*parts, ...)])
        assert view is not None
        return view

    def broadcast_to(self, shape: Shape) -> "View":
        strides = (0,) * (len(shape) - len(self.shape)) + self.strides
        return View(self.buffer, self.offset, shape, strides)

    def at_home(self) -> "View":
        """The same entries, addressed in the outermost buffer that holds them."""
        buffer, offset = self.buffer, self.offset
        while buffer.home:
            buffer, start = buffer.home
            offset += start
        return View(buffer, offset, self.shape, self.strides)

    def span(self) -> tuple[int, int]:
        """The first and last position that it touches."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        backward = sum(reach for reach in reaches if reach < 0)
        return self.offset + backward, self.offset + sum(reaches) - backward

    def may_overlap(self, other: "View") -> bool:
        if self.buffer is not other.buffer:
            return False
        (start, end), (other_start, other_end) = self.span(), other.span()
        return start <= other_end and other_start <= end


def collapsed(views: list[View]) -> dict[View, View]:
    """Views of one shape, with axes merged wherever every one of them steps evenly across both.

    At least one axis is left.
    """
    axes: list[tuple[int, list[int]]] = []  # a length, and each view's stride
    for axis, n in enumerate(views[0].shape):
        strides = [view.strides[axis] for view in views]
        if axes and axes[-1][1] == [stride * n for stride in strides]:
            axes[-1] = axes[-1][0] * n, strides
        elif n > 1:
            axes.append((n, strides))
    axes = axes or [(1, [0] * len(views))]
    shape = tuple(n for n, _ in axes)
    return {
        view: view._replace(shape=shape, strides=tuple(strides[k] for _, strides in axes))
        for k, view in enumerate(views)
    }
