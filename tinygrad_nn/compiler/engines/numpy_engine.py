"""Run a plan as a flat list of NumPy calls, each writing into memory that was set aside for it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tinygrad_nn.compiler.engines.memory import Memory, Workspace, aligned
from tinygrad_nn.compiler.plan.fusion import Kernel, fuse
from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.plan.recording import Plan
from tinygrad_nn.compiler.plan.views import View, collapsed
from tinygrad_nn.dispatch import Shape

BLOCK = 2**16  # a chain of calls runs on this many entries at a time, which stay in the cache

Call = Callable[[], Any]


class NumPyCode:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.kernels = plan, fuse(plan.instructions, lambda step: step.kind == "map")
        self._workspace = Workspace(self.kernels)

    def bind(self, fixed: Memory, streams: Memory) -> Callable[[int], None]:
        """A function that runs some steps. Step i uses row i of each of the `streams`."""
        memory = self._workspace.allocate() | fixed | one_row_of(streams)
        return step_by_step(list(calls_of(self.kernels, memory)), memory, streams, self.plan)


def one_row_of(streams: Memory) -> Memory:
    return {buffer: aligned(buffer.size, buffer.dtype) for buffer in streams}


def step_by_step(
    calls: list[Call], memory: Memory, streams: Memory, plan: Plan
) -> Callable[[int], None]:
    """The calls are tied to `memory`, so each step's rows of the `streams` pass through there."""
    last = plan.output.buffer
    feeds = [(memory[b], rows) for b, rows in streams.items() if b is not last and b.size]
    output, outputs = memory[last], streams[last]

    @np.errstate(all="ignore")  # whoever reads the output checks it
    def run(steps: int) -> None:
        for step in range(steps):
            for array, rows in feeds:
                array[:] = rows[step]
            for call in calls:
                call()
            outputs[step] = output

    return run


def calls_of(kernels: Iterable[Kernel], memory: Memory) -> Iterator[Call]:
    scratch: dict[Any, list[np.ndarray]] = defaultdict(list)
    for kernel in kernels:
        step = kernel.instructions[0]
        if step.kind == "map":
            yield from _chain(kernel, memory, scratch)
        elif step.kind == "reduce":
            yield from _reduction(step, memory)
        else:
            arrays = [view.array(memory[view.buffer]) for view in (*step.inputs, step.out)]
            yield (
                _call(step.function, *arrays)
                if step.kind == "call"
                else SPECIAL[step.kind](*arrays)
            )


def _chain(kernel: Kernel, memory: Memory, scratch: dict[Any, list[np.ndarray]]) -> Iterator[Call]:
    """The calls of a map kernel, block by block. Private values borrow a block of `scratch`."""
    flat = collapsed(kernel.views())
    whole = flat[kernel.instructions[0].out]
    length = whole.shape[0]
    rows = max(1, BLOCK * length // whole.size)
    last_read = {view: step for step in kernel.instructions for view in step.reads()}
    stored = {view: flat[view].array(memory[view.buffer]) for view in kernel.stored_views()}
    for start in range(0, length, rows):
        arrays = {v: x[start : start + rows] for v, x in stored.items()}
        shape = next(iter(arrays.values())).shape
        for step in kernel.instructions:
            inputs = [arrays[x] if isinstance(x, View) else np.array(x) for x in step.inputs]
            for view in set(step.reads()):
                # NumPy takes a slow path to write a single number over its own input.
                if view.buffer in kernel.private and last_read[view] is step and view.size > 1:
                    scratch[shape, view.dtype].append(arrays[view])
            if step.out.buffer in kernel.private:
                spare, dtype = scratch[shape, step.out.dtype], step.out.dtype
                arrays[step.out] = (
                    spare.pop() if spare else aligned(math.prod(shape), dtype).reshape(shape)
                )
            yield _entrywise(step, list(map(_unstretched, inputs)), arrays[step.out])


def _unstretched(x: np.ndarray) -> np.ndarray:
    """One number broadcast everywhere is quicker as a 0-d array."""
    return x[(0,) * x.ndim + (...,)] if x.size > 1 and not any(x.strides) else x


def _entrywise(step: Instruction, inputs: list[np.ndarray], out: np.ndarray) -> Call:
    function, last = step.function, step.inputs[-1]
    if function is np.astype:
        return partial(out.__setitem__, ..., inputs[0])
    if (
        function is np.where
        and isinstance(last, np.float32 | np.float64)
        and not any(last.tobytes())
    ):
        bits = f"i{out.itemsize}"  # x · mask is quicker; as integers, since ∞ · 0 must be 0 here
        return partial(np.multiply, inputs[1].view(bits), inputs[0], out.view(bits))
    if function is np.where:
        return lambda: out.__setitem__(..., function(*inputs))
    if function in (np.maximum, np.minimum):  # slow with one number, and `out` is by keyword only
        inputs = [
            _filled(out.shape, x) if isinstance(x, np.generic) else array
            for x, array in zip(step.inputs, inputs, strict=True)
        ]
        return partial(function, *inputs, out=out)
    return partial(function, *inputs, out)


@lru_cache(64, typed=True)
def _filled(shape: Shape, number: np.generic) -> np.ndarray:
    return np.full(shape, number)


def _reduction(step: Instruction, memory: Memory) -> list[Call]:
    flat = collapsed([step.inputs[0], step.out])
    x, stretched = (flat[view].array(memory[view.buffer]) for view in (step.inputs[0], step.out))
    axes = tuple(axis for axis, stride in enumerate(stretched.strides) if stride == 0)
    windows, stretched = (np.moveaxis(a, axes, range(len(axes))) for a in (x, stretched))
    out, window = stretched[(0,) * len(axes) + (...,)], windows.shape[: len(axes)]
    if step.function is np.add and x.ndim == 2 and x.flags.c_contiguous and x.dtype.kind == "f":
        ones = np.ones(window, x.dtype)  # BLAS sums rows or columns much more quickly
        return [partial(ones.dot, x, out) if axes == (0,) else partial(x.dot, ones, out)]
    if math.prod(window) <= min(16, out.size // 16):  # NumPy is slow to start each short reduction
        first, *rest = (windows[place] for place in np.ndindex(window))
        totals = [first, *[out] * len(rest)]
        return [partial(step.function, *pair, out=out) for pair in zip(totals, rest, strict=False)]
    if axes == (1,) and x.ndim == 2 and x.flags.c_contiguous:  # this too starts each row sooner
        starts = np.arange(0, x.size, x.shape[1])
        return [partial(step.function.reduceat, x.reshape(-1), starts, 0, None, out)]
    return [partial(step.function.reduce, x, axes, None, out)]


def _matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Call:
    # dot starts sooner. But it clears `out` first, and a 1 × 1 zero would hide a NaN in the other.
    is_small = out.ndim == 2 and out.size < 2**15 and min(a.size, b.size) > 1
    return partial(a.dot, b, out) if is_small else partial(np.matmul, a, b, out)


def _scatter(values: np.ndarray, rows: np.ndarray, out: np.ndarray) -> Call:
    starts, columns = np.arange(0, out.size, out.shape[1])[:, None], np.arange(out.shape[1])
    return lambda: np.add.at(out.ravel(), (starts[rows] + columns).ravel(), values.ravel())


def _call(function: Callable[..., Any], *arrays: np.ndarray) -> Call:
    *inputs, out = arrays
    return lambda: out.__setitem__(..., function(*inputs))


SPECIAL: dict[str, Callable[..., Call]] = {
    "matmul": _matmul,
    "argmax": lambda x, out: partial(x.argmax, 1, out),
    "gather": lambda table, rows, out: partial(table.take, rows, 0, out),
    "scatter": _scatter,
}
