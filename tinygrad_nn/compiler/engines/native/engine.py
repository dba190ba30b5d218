"""Run a plan as native code: choose its kernels, compile the new ones, and make their table."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator
from functools import partial

from tinygrad_nn.compiler.engines.costs import native_seconds
from tinygrad_nn.compiler.engines.memory import Memory
from tinygrad_nn.compiler.engines.native import loops, products
from tinygrad_nn.compiler.engines.native.driver import Table, entry_points
from tinygrad_nn.compiler.engines.native.formulas import is_native
from tinygrad_nn.compiler.engines.native.ir import Function, Processor
from tinygrad_nn.compiler.engines.native.machine import host, uninterrupted
from tinygrad_nn.compiler.engines.numpy_engine import Call, NumPyCode, calls_of
from tinygrad_nn.compiler.plan.fusion import Kernel, fuse, mark_private
from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.plan.recording import Plan
from tinygrad_nn.support.advice import require

WRITERS = {
    "map": loops.write_loops,
    "reduce": loops.write_loops,
    "tiles": products.write_tiles,
    "argmax": loops.write_argmax,
    "gather": loops.write_lookup,
    "scatter": loops.write_lookup,
}
HANDOVER = 5e-7  # seconds, to give a thread its part of a kernel

_addresses: dict[Hashable, int] = {}  # of every kernel compiled so far
_numbers = itertools.count()  # for their names


def start() -> None:
    """Load LLVM and compile the driver, or raise an ImportError that says why not."""
    require("llvmlite", "fast")
    try:
        if not entry_points.cache_info().currsize:
            uninterrupted(entry_points)
    except Exception as error:
        raise ImportError(f"The native engine cannot use this llvmlite: {error}") from error


def kernels_of(plan: Plan, processor: Processor) -> list[Kernel]:
    def is_loop(step: Instruction) -> bool:
        """A fill or a transposition gains nothing from company."""
        is_entrywise = step.kind in ("map", "reduce") and bool(step.reads())
        return is_entrywise and is_native(step) and not loops.transposes(step)

    kernels = fuse(products.arranged(plan.instructions, processor), is_loop)
    kernels = products.with_endings(kernels)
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
    # n parts take about seconds / n + HANDOVER · n, which is least at this n.
    return max(1, int(math.sqrt(sum(map(native_seconds, kernel.instructions)) / HANDOVER)))


def _compiled(kernels: list[Kernel], processor: Processor) -> dict[Kernel, int]:
    """Kernels that differ only in where their arrays lie share their code, in any plan."""
    keys = {kernel: (processor, kernel.pattern()) for kernel in kernels}
    new = {key: kernel for kernel, key in keys.items() if key not in _addresses}
    if new:
        named = {f"kernel{n}": kernel for n, kernel in zip(_numbers, new.values(), strict=False)}
        addresses = host().compile(source_of(named, processor), list(named))
        _addresses.update(zip(new, addresses, strict=True))
    return {kernel: _addresses[key] for kernel, key in keys.items()}


class NativeCode(NumPyCode):
    """What has no native kernel is left to NumPy, in between those that do."""

    def __init__(self, plan: Plan, processor: Processor | None = None) -> None:
        start()
        processor = processor or host().processor
        super().__init__(plan, kernels_of(plan, processor))
        ours = [kernel for kernel in self.kernels if is_native(kernel.instructions[0])]
        self._addresses = uninterrupted(partial(_compiled, ours, processor))

    def calls(self, memory: Memory) -> Iterator[Call]:
        for is_ours, kernels in itertools.groupby(self.kernels, self._addresses.__contains__):
            if is_ours:
                yield partial(self._table(list(kernels), memory, {}).run, 1)
            else:
                yield from calls_of(kernels, memory)

    def bind(self, fixed: Memory, streams: Memory) -> Callable[[int], None]:
        if self.kernels and len(self._addresses) == len(self.kernels):  # no Python between steps
            return self._table(self.kernels, self.workspace.allocate() | fixed, streams).run
        return super().bind(fixed, streams)

    def _table(self, kernels: list[Kernel], memory: Memory, streams: Memory) -> Table:
        arrays, table = memory | streams, []
        for kernel in kernels:
            places = []
            for view in kernel.stored_views():
                array = arrays[view.buffer]
                places.append(array.ctypes.data + view.offset * array.itemsize)
                places.append(array.strides[0] if view.buffer in streams else 0)
            table.append((self._addresses[kernel], _most_parts(kernel), places))
        return Table(table, arrays)
