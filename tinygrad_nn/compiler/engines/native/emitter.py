"""Run a plan as native code.

Each kernel is compiled by itself, so programs share the kernels that they have in common, and a
deep network compiles no longer than a shallow one. A step is then a table with one call in each
row. BLAS's matrix product takes only pointers too, so it is a row like any other.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from tinygrad_nn.compiler.engines.memory import Memory, aligned, workspace
from tinygrad_nn.compiler.engines.native.cache import compiled
from tinygrad_nn.compiler.engines.native.products import gemm_calls, with_rows_first
from tinygrad_nn.compiler.engines.native.source import kernel_source
from tinygrad_nn.compiler.plan.fusion import MAX_VIEWS, fuse
from tinygrad_nn.compiler.plan.recording import Plan
from tinygrad_nn.compiler.plan.views import View

ROW = 1 + 2 * MAX_VIEWS

DRIVER = f"""\
POINTERS = ["int64", "int64"]

def kernel(table, counts):
    for step in range(counts[0]):
        for row in range(counts[1]):
            call_row(table, row * {ROW}, step)
"""

Pointer = tuple[Any, int]  # a buffer, and an offset in bytes


class NativeCode:
    def __init__(self, plan: Plan) -> None:
        kernels = fuse(list(with_rows_first(plan.instructions)), ("map", "reduce"))
        self._offsets, self._workspace_bytes = workspace(kernels)
        self._numbers: dict[bytes, int] = {}  # BLAS takes even its sizes by pointer
        calls: list[tuple[int, list[Pointer]]] = []
        for kernel in kernels:
            if kernel.kind == "matmul":
                (step,) = kernel.instructions
                name = "sgemm" if step.out.dtype == np.float32 else "dgemm"
                gemm = get_cython_function_address("scipy.linalg.cython_blas", name)
                calls += [(gemm, list(map(self._pointer, row))) for row in gemm_calls(step)]
            else:
                source, views = kernel_source(kernel)
                calls.append((compiled(source).address, list(map(self._pointer, views))))

        self._regions = list({region: None for _, row in calls for region, _ in row})
        rows = [row + row[:1] * (MAX_VIEWS - len(row)) for _, row in calls]
        self._functions = [[address] for address, _ in calls]
        self._region_of = np.array([[self._regions.index(r) for r, _ in row] for row in rows])
        self._offset_of = np.array([[offset for _, offset in row] for row in rows])
        driver_type = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
        self._driver = driver_type(compiled(DRIVER).address)

    def bind(self, fixed: Memory, streams: Memory) -> Callable[[int], None]:
        """A function that runs some steps. Step i uses row i of each of the `streams`."""
        memory: dict[Any, np.ndarray] = fixed | streams
        memory["workspace"] = aligned(self._workspace_bytes, np.uint8)
        memory["numbers"] = np.frombuffer(b"".join(self._numbers), np.uint8)
        starts = np.array([memory[region].ctypes.data for region in self._regions])
        strides = np.array([streams[r].strides[0] if r in streams else 0 for r in self._regions])
        columns = (
            self._functions,
            starts[self._region_of] + self._offset_of,
            strides[self._region_of],
        )
        memory["table"] = table = np.hstack(columns, dtype=np.int64)
        memory["counts"] = np.array([0, len(table)], np.int64)
        addresses = table.ctypes.data, memory["counts"].ctypes.data

        def run(steps: int) -> None:
            memory["counts"][0] = steps  # and this closure keeps all of `memory` alive
            self._driver(*addresses)

        return run

    def _pointer(self, x: Any) -> Pointer:
        if not isinstance(x, View):
            content = (x if isinstance(x, bytes) else x.tobytes()).ljust(8, b"\0")
            return "numbers", 8 * self._numbers.setdefault(content, len(self._numbers))
        offset = x.offset * x.dtype.itemsize
        if x.buffer.is_temporary:
            return "workspace", self._offsets[x.buffer] + offset
        return x.buffer, offset
