"""Run a plan as a flat list of NumPy calls, each writing into memory that was set aside for it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial

import numpy as np

from tinygrad_nn.compiler.engines.memory import Memory, Workspace, aligned
from tinygrad_nn.compiler.plan.fusion import Kernel, fuse
from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.plan.recording import Plan
from tinygrad_nn.compiler.plan.views import View, collapsed
from tinygrad_nn.dispatch import Shape

BLOCK = 2**16  # a chain of calls runs on this many entries at a time, which stay in the cache

Call = Callable[[], object]
Scratch = dict[tuple[Shape, np.dtype], list[np.ndarray]]  # blocks that are free to be written over


class NumPyCode:
    """A compiled plan. It holds no memory, so any number of runs can share it."""

    def __init__(self, plan: Plan, kernels: list[Kernel] | None = None) -> None:
        self.plan = plan
        self.kernels = kernels or fuse(plan.instructions, lambda step: step.kind == "map")
        self.workspace = Workspace(self.kernels)

    def calls(self, memory: Memory) -> Iterable[Call]:
        return calls_of(self.kernels, memory)

    def bind(self, fixed: Memory, streams: Memory) -> Callable[[int], None]:
        """A function that runs some steps. Step i uses row i of each of the `streams`."""
        # The calls are tied to their memory, so each step's rows pass through the same place.
        places = {buffer: aligned(buffer.size, buffer.dtype) for buffer in streams}
        calls = list(self.calls(self.workspace.allocate() | fixed | places))
        last = self.plan.output.buffer
        feeds = [(places[b], rows) for b, rows in streams.items() if b is not last and b.size]
        output, outputs = places[last], streams[last]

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
    scratch: Scratch = defaultdict(list)
    for kernel in kernels:
        step = kernel.instructions[0]
        if step.kind == "map":
            yield from _chain(kernel, memory, scratch)
        elif step.kind == "reduce":
            yield from _reduction(step, memory)
        else:
            *inputs, out = (view.array(memory[view.buffer]) for view in (*step.inputs, step.out))
            yield _other(step, inputs, out)


def _chain(kernel: Kernel, memory: Memory, scratch: Scratch) -> Iterator[Call]:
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
                spare = scratch[shape, step.out.dtype]
                if not spare:
                    spare.append(aligned(math.prod(shape), step.out.dtype).reshape(shape))
                arrays[step.out] = spare.pop()
            out = arrays[step.out]
            if out.size == 1 and step.out in step.reads():  # such as a count, and slow likewise
                yield _entrywise(step, inputs, beside := np.empty_like(out))
                yield partial(out.__setitem__, ..., beside)
            else:
                yield _entrywise(step, inputs, out)


def _entrywise(step: Instruction, inputs: list[np.ndarray], out: np.ndarray) -> Call:
    function, last = step.function, step.inputs[-1]
    if function is np.astype:
        return partial(out.__setitem__, ..., inputs[0])
    is_zero = isinstance(last, np.float32 | np.float64) and not any(last.tobytes())
    if function is np.where and is_zero:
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


def _other(step: Instruction, inputs: list[np.ndarray], out: np.ndarray) -> Call:
    if step.kind == "call":
        return lambda: out.__setitem__(..., step.function(*inputs))
    if step.kind == "argmax":
        return partial(inputs[0].argmax, 1, out)
    a, b = inputs
    if step.kind == "gather":
        return partial(a.take, b, 0, out)
    if step.kind == "scatter":  # add.at is quick only with flat positions
        starts, columns = np.arange(0, out.size, out.shape[1])[:, None], np.arange(out.shape[1])
        return lambda: np.add.at(out.ravel(), (starts[b] + columns).ravel(), a.ravel())
    # dot starts sooner. But it clears `out` first, and a 1 × 1 zero would hide a NaN in the other.
    is_small = out.ndim == 2 and out.size < 2**15 and min(a.size, b.size) > 1
    return partial(a.dot, b, out) if is_small else partial(np.matmul, a, b, out)
