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

from tinygrad_nn.compiler.fusion import MAX_VIEWS, fuse
from tinygrad_nn.compiler.lowering import Instruction
from tinygrad_nn.compiler.memory import Memory, aligned, workspace
from tinygrad_nn.compiler.native.cache import compiled
from tinygrad_nn.compiler.native.source import kernel_source
from tinygrad_nn.compiler.plan import Plan
from tinygrad_nn.compiler.views import View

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
        kernels = fuse(plan.instructions, ("map", "reduce"))
        self._offsets, self._workspace_bytes = workspace(kernels)
        self._numbers: dict[bytes, int] = {}  # BLAS takes even its sizes by pointer
        calls: list[tuple[int, list[Pointer]]] = []
        for kernel in kernels:
            if kernel.kind == "matmul":
                calls += self._products(kernel.instructions[0])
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

    def _pointer(self, view: View, index: tuple[int, ...] = ()) -> Pointer:
        entry = view.offset + sum(
            i * stride for i, stride in zip(index, view.strides, strict=False)
        )
        buffer, offset = view.buffer, entry * view.dtype.itemsize
        return (
            ("workspace", self._offsets[buffer] + offset)
            if buffer.is_temporary
            else (buffer, offset)
        )

    def _number(self, value: Any) -> Pointer:
        content = value if isinstance(value, bytes) else value.tobytes()
        return "numbers", 8 * self._numbers.setdefault(content.ljust(8, b"\0"), len(self._numbers))

    def _products(self, step: Instruction) -> list[tuple[int, list[Pointer]]]:
        """Calls of gemm. It reads matrices by columns, so out = a @ b is asked for as bᵀ @ aᵀ."""
        (a, b), out, real = step.inputs, step.out, step.out.dtype.type
        name = {np.float32: "sgemm", np.float64: "dgemm"}[real]
        gemm = get_cython_function_address("scipy.linalg.cython_blas", name)
        (m, k), n = a.shape[-2:], b.shape[-1]
        (flip_a, lead_a), (flip_b, lead_b) = _layout(a), _layout(b)
        n_, m_, k_, lead_a_, lead_b_ = (
            self._number(np.int32(x)) for x in (n, m, k, lead_a, lead_b)
        )
        head = [self._number(flip_b), self._number(flip_a), n_, m_, k_, self._number(real(1))]
        calls = []
        for index in np.ndindex(out.shape[:-2]):
            at_a, at_b, at_out = (self._pointer(x, index) for x in (a, b, out))
            tail = [at_b, lead_b_, at_a, lead_a_, self._number(real(0)), at_out, n_]
            calls.append((gemm, head + tail))
        return calls


def _layout(matrix: View) -> tuple[bytes, int]:
    """Whether gemm must transpose this matrix, and the distance between its rows or columns."""
    (_, n), (down, across) = matrix.shape[-2:], matrix.strides[-2:]
    return (b"N", max(down, n)) if across == 1 or n == 1 else (b"T", across)
