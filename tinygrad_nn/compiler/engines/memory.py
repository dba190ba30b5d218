"""The arrays behind a plan's buffers."""

from collections import defaultdict

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_nn.compiler.plan.fusion import Kernel
from tinygrad_nn.compiler.plan.recording import unrolled
from tinygrad_nn.compiler.plan.views import Buffer
from tinygrad_nn.dispatch import Array

Memory = dict[Buffer, np.ndarray]

CACHE_LINE = 64  # bytes; vector instructions are quickest on memory that starts at a multiple


def aligned(size: int, dtype: DTypeLike) -> np.ndarray:
    """An empty vector that starts on a cache line."""
    nbytes = size * np.dtype(dtype).itemsize
    raw = np.empty(nbytes + CACHE_LINE, np.uint8)
    start = -raw.__array_interface__["data"][0] % CACHE_LINE
    return raw[start : start + nbytes].view(dtype)


class Workspace:
    """A place for each temporary buffer, in one block. A dead buffer's place is reused."""

    def __init__(self, kernels: list[Kernel]) -> None:
        used = [
            {view.buffer: None for view in kernel.stored_views() if view.buffer.is_temporary}
            for kernel in kernels
        ]
        last_use = {buffer: number for number, buffers in enumerate(used) for buffer in buffers}
        free: dict[int, list[int]] = defaultdict(list)
        self._starts: dict[Buffer, int] = {}
        self._bytes = 0
        for number, buffers in enumerate(used):
            sizes = {b: -(-b.size * b.dtype.itemsize // CACHE_LINE) * CACHE_LINE for b in buffers}
            for buffer, size in sizes.items():
                if buffer not in self._starts and free[size]:
                    self._starts[buffer] = free[size].pop()
                elif buffer not in self._starts:
                    self._starts[buffer], self._bytes = self._bytes, self._bytes + size
            for buffer, size in sizes.items():
                if last_use[buffer] == number:
                    free[size].append(self._starts[buffer])

    def allocate(self) -> Memory:
        block = aligned(self._bytes, np.uint8)
        return {b: np.ndarray(b.size, b.dtype, block, start) for b, start in self._starts.items()}


class State:
    """Arrays unrolled into one vector per dtype. Plans that were recorded on them all share it."""

    def __init__(self, values: list[Array]) -> None:
        self._views = unrolled(values)
        self._buffers = list(dict.fromkeys(view.buffer for view in self._views))
        self.vectors = [aligned(buffer.size, buffer.dtype) for buffer in self._buffers]
        for array, value in zip(self.rolled(self.vectors), values, strict=True):
            array[...] = value

    def rolled(self, vectors: list[np.ndarray]) -> list[np.ndarray]:
        """The separate arrays inside `vectors`, which are these vectors or copies of them."""
        memory = dict(zip(self._buffers, vectors, strict=True))
        return [view.array(memory[view.buffer]) for view in self._views]
