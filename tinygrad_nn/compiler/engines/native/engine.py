"""Run a plan as native code: choose its kernels, compile the new ones, and make their table."""

import itertools
from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from tinygrad_nn.compiler.engines import numpy_engine
from tinygrad_nn.compiler.engines.costs import native_seconds
from tinygrad_nn.compiler.engines.memory import Memory, Workspace
from tinygrad_nn.compiler.engines.native import formulas, loops, products
from tinygrad_nn.compiler.engines.native.driver import driver, thread_count
from tinygrad_nn.compiler.engines.native.ir import Function, Processor
from tinygrad_nn.compiler.engines.native.machine import host, uninterrupted
from tinygrad_nn.compiler.plan.fusion import Kernel, fuse, mark_private
from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.plan.recording import Plan
from tinygrad_nn.support.extras import require

WRITERS = {
    "map": loops.write_loops,
    "reduce": loops.write_loops,
    "tiles": products.write_tiles,
    "argmax": loops.write_argmax,
    "gather": loops.write_lookup,
    "scatter": loops.write_lookup,
}
# Seconds of work: for a thread's part of a kernel, and for starting the threads at all.
LEAST_PART, LEAST_RUN = 1e-5, 5e-4

_addresses: dict[Hashable, int] = {}  # of every kernel compiled so far
_numbers = itertools.count()  # for their names


def start() -> None:
    """Load LLVM and compile the driver, or raise an ImportError that says why not."""
    require("llvmlite", "fast")
    try:
        if not driver.cache_info().currsize:
            uninterrupted(driver)
    except Exception as error:
        raise ImportError(f"The native engine cannot use this llvmlite: {error}") from error


def is_native(step: Instruction) -> bool:
    """Whether we write this instruction ourselves. NumPy does the rest, between our kernels."""
    if step.kind not in WRITERS or any(
        x.dtype not in formulas.DTYPES for x in (step.out, *step.inputs)
    ):
        return False
    if step.kind in ("map", "reduce"):
        return formulas.has_formula(step)
    return step.inputs[0].dtype != bool


def kernels_of(plan: Plan, processor: Processor) -> list[Kernel]:
    instructions = products.arranged(plan.instructions, processor)
    kernels = fuse(instructions, lambda step: step.kind in ("map", "reduce") and is_native(step))
    kernels = list(products.with_endings(kernels, is_native))
    mark_private(kernels)
    return kernels


def source_of(kernels: dict[str, Kernel], processor: Processor) -> str:
    """An LLVM module with a function of each name."""
    functions, declared = [], set()
    for name, kernel in kernels.items():
        code = Function(kernel.stored_views(), processor, _most_parts(kernel) > 1)
        WRITERS[kernel.kind](code, kernel)
        functions.append(code.text(name))
        declared |= code.declared
    return "\n\n".join([*functions, *sorted(declared)])


def _most_parts(kernel: Kernel) -> int:
    if kernel.kind in ("gather", "scatter"):
        return 1
    return max(1, int(sum(map(native_seconds, kernel.instructions)) / LEAST_PART))


def _compiled(kernels: list[Kernel], processor: Processor) -> dict[Kernel, int]:
    """Kernels that differ only in where their arrays lie share their code, in any plan."""
    keys = {kernel: (processor, kernel.pattern()) for kernel in kernels}
    new = {key: kernel for kernel, key in keys.items() if key not in _addresses}
    if new:
        named = {f"kernel{n}": kernel for n, kernel in zip(_numbers, new.values(), strict=False)}
        addresses = host().compile(source_of(named, processor), list(named))
        _addresses.update(zip(new, addresses, strict=True))
    return {kernel: _addresses[key] for kernel, key in keys.items()}


class NativeCode:
    def __init__(self, plan: Plan, processor: Processor | None = None) -> None:
        start()
        processor = processor or host().processor
        self.plan, self.kernels = plan, kernels_of(plan, processor)
        self._workspace = Workspace(self.kernels)
        ours = [kernel for kernel in self.kernels if is_native(kernel.instructions[0])]
        self._addresses = uninterrupted(partial(_compiled, ours, processor))

    def bind(self, fixed: Memory, streams: Memory) -> Callable[[int], None]:
        """A function that runs some steps. Step i uses row i of each of the `streams`."""
        memory = self._workspace.allocate() | fixed
        if self.kernels and len(self._addresses) == len(self.kernels):
            return self._table(self.kernels, memory, streams)
        memory |= numpy_engine.one_row_of(streams)
        calls: list[numpy_engine.Call] = []
        for is_ours, kernels in itertools.groupby(self.kernels, self._addresses.__contains__):
            if is_ours:
                calls.append(partial(self._table(list(kernels), memory, {}), 1))
            else:
                calls += numpy_engine.calls_of(kernels, memory)
        return numpy_engine.step_by_step(calls, memory, streams, self.plan)

    def _table(
        self, kernels: list[Kernel], memory: Memory, streams: Memory
    ) -> Callable[[int], None]:
        arrays, threads = memory | streams, thread_count()
        alone: list[int] = []
        parts_at, shared_seconds = {}, 0.0
        for kernel in kernels:
            views = kernel.stored_views()
            if (parts := min(threads, _most_parts(kernel))) > 1:
                parts_at[len(alone) + 1] = parts
                shared_seconds += sum(map(native_seconds, kernel.instructions))
            alone += [self._addresses[kernel], 1, 3 + 2 * len(views)]
            for view in views:
                array = arrays[view.buffer]
                alone.append(array.ctypes.data + view.offset * array.itemsize)
                alone.append(array.strides[0] if view.buffer in streams else 0)
        tables = np.array([alone, alone], np.int64)  # for one thread, and for several
        tables[1, list(parts_at)] = list(parts_at.values())
        first, size, threads = (
            tables.ctypes.data,
            tables[0].nbytes,
            max(parts_at.values(), default=1),
        )

        def run(steps: int, keep_alive: object = (tables, arrays)) -> None:
            if steps * shared_seconds > LEAST_RUN:
                driver().run(first + size, first + 2 * size, steps, threads)
            elif steps:
                driver().run(first, first + size, steps, 1)

        return run
