"""Write a kernel of maps and reductions as one nest of loops, with vectors along one axis."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_nn.compiler.engines.native.formulas import apply
from tinygrad_nn.compiler.engines.native.ir import INDEX, Axis, Function, Totals, Value, where
from tinygrad_nn.compiler.plan.fusion import Kernel
from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.plan.views import View, collapsed


def write_loops(code: Function, kernel: Kernel) -> None:
    flat = collapsed(kernel.views())
    shape = flat[kernel.instructions[0].out].shape
    strides = {view: flat[view].strides for view in kernel.stored_views()}
    if transposes(kernel.instructions[0]):
        return _write_transposition(code, shape, strides)
    along, lanes = _cheapest_vectors(code, kernel, shape, strides)
    axes = [Axis(n, lanes if axis == along else 1) for axis, n in enumerate(shape)]
    if kernel.is_in_place() and (left_over := shape[along] % lanes):
        # No entry may be updated twice, so the last few go one by one.
        done = shape[along] - left_over
        rest = [*axes[:along], Axis(left_over), *axes[along + 1 :]]
        axes[along] = Axis(done, lanes)
        _write_nest(code, kernel, rest, along, strides, done)
    return _write_nest(code, kernel, axes, along, strides, 0)


def write_maps(
    code: Function, steps: list[Instruction], held: dict[View, Value], load: Callable, lanes: int
) -> None:
    """Compute one vector of each map. `held` has the views that are in registers, and grows."""
    for step in steps:
        for view in step.reads():
            if view not in held:
                held[view] = load(view)
        if step.kind == "map":
            operands = [
                held[x] if isinstance(x, View) else code.constant([x.item()] * lanes, x.dtype)
                for x in step.inputs
            ]
            held[step.out] = apply(step.function, operands, step.out.dtype)


def widest(length: int, limit: int) -> int:
    """The most lanes that fit: a power of two."""
    return 2 ** (min(length, limit).bit_length() - 1)


Strides = dict[View, tuple[int, ...]]


def _write_nest(
    code: Function, kernel: Kernel, axes: list[Axis], along: int, strides: Strides, skip: int
) -> None:
    """The axes that are reduced go innermost, so that their totals stay in registers."""
    reductions = [step for step in kernel.instructions if step.kind == "reduce"]
    inner = _reduced_axes(kernel, strides)
    outer = [axis for axis in range(len(axes)) if axis not in inner]
    written = {step.out: None for step in kernel.instructions if step.kind == "map"}
    lanes = axes[along].block
    pointers = {v: code.pointers[v].moved([skip], [strides[v][along]]) for v in strides}
    initial = [code.constant([_identity(step)] * lanes, step.out.dtype) for step in reductions]

    def moved(pointers: dict[View, Any], numbers: list[int], turns: list[Value]) -> dict[View, Any]:
        index = [axes[axis].start(turn) for axis, turn in zip(numbers, turns, strict=True)]
        return {v: p.moved(index, [strides[v][n] for n in numbers]) for v, p in pointers.items()}

    def one_result(turns: list[Value]) -> None:
        starts = moved(pointers, outer, turns)

        def one_vector(turns: list[Value], totals: Totals) -> Totals:
            here = moved(starts, inner, turns)
            held: dict[View, Value] = {}
            write_maps(
                code,
                kernel.instructions,
                held,
                lambda v: here[v].load(lanes, strides[v][along]),
                lanes,
            )
            for view in filter(strides.__contains__, written):
                here[view].store(held[view], strides[view][along])
            terms = [held[step.inputs[0]] for step in reductions]
            if along in inner and axes[along].length % lanes:
                is_new = _new_lanes(axes[along], turns[inner.index(along)])
                terms = [where(is_new, *pair) for pair in zip(terms, initial, strict=True)]
            return list(map(_combined, reductions, totals, terms))

        totals = code.fold([axes[axis] for axis in inner], one_vector, initial)
        for step, total in zip(reductions, totals, strict=True):
            while along in inner and total.lanes > 1:  # fold the vector in half
                half = total.lanes // 2
                halves = (total.shuffled(total, range(n, n + half)) for n in (0, half))
                total = _combined(step, *halves)
            starts[step.out].store(total, strides[step.out][along])

    code.each([axes[axis] for axis in outer], one_result)


def _combined(step: Instruction, total: Value, term: Value) -> Value:
    return apply(step.function, [total, term], total.dtype)


def _new_lanes(axis: Axis, turn: Value) -> Value:
    """Which lanes the turn before has not counted already."""
    repeated = axis.turns * axis.block - axis.length
    mask = turn.code.constant([n >= repeated for n in range(axis.block)], np.dtype(bool))
    return where(turn == axis.turns - 1, mask, True)


def _identity(step: Instruction) -> Any:
    """Where a reduction starts from."""
    if step.function is np.add:
        return 0
    dtype = step.out.dtype
    low, high = (
        (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return low if step.function is np.maximum else high


def _reduced_axes(kernel: Kernel, strides: Strides) -> list[int]:
    totals = [strides[step.out] for step in kernel.instructions if step.kind == "reduce"]
    return [axis for axis, stride in enumerate(totals[0]) if not stride] if totals else []


def _cheapest_vectors(
    code: Function, kernel: Kernel, shape: tuple[int, ...], strides: Strides
) -> tuple[int, int]:
    """The axis for the vectors, and their lanes, by a rough count of instructions."""
    itemsize = 8 if any(view.dtype == np.float64 for view in kernel.views()) else 4
    full, reduced = code.processor.vector_bytes // itemsize, _reduced_axes(kernel, strides)
    # A vector that spans several registers gives a short reduction several totals to work on.
    limit = 4 * full if reduced and len(kernel.instructions) <= 4 else full

    def cost(choice: tuple[int, int]) -> float:
        axis, lanes = choice
        turns, registers = Axis(shape[axis], lanes).turns, max(1, lanes // full)
        if kernel.is_in_place() and shape[axis] % lanes:
            if axis in reduced:
                return math.inf
            turns = sum(divmod(shape[axis], lanes))
        moves = sum(registers if each[axis] in (0, 1) else 2 * lanes for each in strides.values())
        work = turns * (2 + moves + 2 * registers * len(kernel.instructions)) / shape[axis]
        folding = 3 * math.log2(lanes) / math.prod(shape[a] for a in reduced)
        return work + folding * (axis in reduced)

    choices = [
        (axis, 2**power)
        for axis, length in reversed(list(enumerate(shape)))
        for power in range(min(length, limit).bit_length())
    ]
    return min(choices, key=cost)


def transposes(step: Instruction) -> bool:
    """Whether it is a copy that reads along one long axis and writes along another."""
    source, target = step.inputs[0], step.out
    if (
        step.function is not np.astype
        or not isinstance(source, View)
        or source.dtype != target.dtype
    ):
        return False
    runs = {view.strides.index(1) for view in (source, target) if 1 in view.strides}
    return target.dtype.kind == "f" and len(runs) == 2 and min(target.shape[a] for a in runs) >= 4


def _write_transposition(code: Function, shape: tuple[int, ...], strides: Strides) -> None:
    """Load a square of vectors, swap its corners at each scale, and store it."""
    (source, reading), (target, writing) = strides.items()
    down, across = reading.index(1), writing.index(1)
    full = min(8, code.processor.vector_bytes // source.dtype.itemsize)
    side = widest(min(shape[down], shape[across]), full)
    axes = [Axis(n, side if axis in (down, across) else 1) for axis, n in enumerate(shape)]

    def one_square(turns: list[Value]) -> None:
        index = list(map(Axis.start, axes, turns))
        start, end = (code.pointers[view].moved(index, strides[view]) for view in (source, target))
        rows = [start.moved([n], [reading[across]]).load(side) for n in range(side)]
        for scale in (2**power for power in range(side.bit_length() - 1)):
            upper = [n + side - scale if n & scale else n for n in range(side)]
            lower = [n + scale for n in upper]
            rows = [
                rows[n & ~scale].shuffled(rows[n | scale], lower if n & scale else upper)
                for n in range(side)
            ]
        for n, row in enumerate(rows):
            end.moved([n], [writing[down]]).store(row)

    code.each(axes, one_square)


def write_argmax(code: Function, kernel: Kernel) -> None:
    (step,) = kernel.instructions
    rows, width = step.inputs[0].shape

    def one_row(i: list[Value]) -> None:
        row = code.pointers[step.inputs[0]].moved(i, [width])

        def one_entry(j: list[Value], best: Totals) -> Totals:
            (place, top), x = best, row.moved(j, [1]).load()
            wins = (x > top) | ((x != x) & (top == top))  # the first NaN beats everything
            return where(wins, j[0], place), where(wins, x, top)

        place, _ = code.fold([Axis(width)], one_entry, [code.constant([0], INDEX), row.load()])
        code.pointers[step.out].moved(i, [1]).store(place)

    code.each([Axis(rows)], one_row)


def write_lookup(code: Function, kernel: Kernel) -> None:
    """A gather or a scatter. These alone take a position from the data, so they check it."""
    (step,) = kernel.instructions
    source, numbers, target = (code.pointers[view] for view in (*step.inputs, step.out))
    is_gather = step.kind == "gather"
    height, width = (step.inputs[0] if is_gather else step.out).shape
    full = code.processor.vector_bytes // step.out.dtype.itemsize
    across = Axis(width, widest(width, full) if is_gather else math.gcd(width, full))

    def one_row(turns: list[Value], _: Totals) -> Totals:
        number = numbers.moved(turns, [1]).load()
        code.return_if((number < -height) | (number >= height), height)
        i, row = turns[0], where(number < 0, number + height, number)

        def one_vector(turns: list[Value], _: Totals) -> Totals:
            j = across.start(turns[0])
            value = source.moved([row if is_gather else i, j], [width, 1]).load(across.block)
            place = target.moved([i if is_gather else row, j], [width, 1])
            place.store(value if is_gather else place.load(across.block) + value)
            return ()

        return code.fold([across], one_vector, ())

    code.fold([Axis(step.inputs[1].size)], one_row, ())
