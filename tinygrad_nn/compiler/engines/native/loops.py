"""Write the kernels that are plain loops. Maps and reductions have vectors along one axis."""

import math

import numpy as np

from tinygrad_nn.compiler.engines.native.formulas import apply, cast
from tinygrad_nn.compiler.engines.native.ir import Axis, Function, Pointer, Totals, Value, where
from tinygrad_nn.compiler.plan.fusion import Kernel
from tinygrad_nn.compiler.plan.lowering import INDEX, Instruction
from tinygrad_nn.compiler.plan.views import View, collapsed

Strides = dict[View, tuple[int, ...]]
Places = dict[View, tuple[Pointer, int]]  # where a vector starts, and how far apart its lanes are

LONG_SUM = 2**15  # terms; past this, a float32 total would begin to drop their last digits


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
    code: Function, steps: list[Instruction], lanes: int, places: Places, made: dict[View, Value]
) -> dict[View, Value]:
    """Compute one vector of each map, and store those that have `places`. Give all that it held.

    `made` has the results that are in registers already.
    """
    held, written = dict(made), dict(made)
    for step in steps:
        for view in step.reads():
            if view not in held:
                held[view] = places[view][0].load(lanes, places[view][1])
        if step.kind == "map":
            operands = [
                held[x] if isinstance(x, View) else code.constant([x.item()] * lanes, x.dtype)
                for x in step.inputs
            ]
            held[step.out] = written[step.out] = apply(step.function, operands, step.out.dtype)
    for view in filter(places.__contains__, written):
        places[view][0].store(written[view], places[view][1])
    return held


def widest(length: int, limit: int) -> int:
    """The most lanes that fit: a power of two."""
    return 2 ** (min(length, limit).bit_length() - 1)


def _write_nest(
    code: Function, kernel: Kernel, axes: list[Axis], along: int, strides: Strides, skip: int
) -> None:
    """The axes that are reduced go innermost, so that their totals stay in registers."""
    reductions = [step for step in kernel.instructions if step.kind == "reduce"]
    inner, lanes = _reduced_axes(kernel, strides), axes[along].block
    outer = [axis for axis in range(len(axes)) if axis not in inner]
    is_long = math.prod(axes[axis].length for axis in inner) > LONG_SUM
    initial = [_identity(code, step, lanes, is_long) for step in reductions]
    origins = {view: code.pointers[view].moved([skip], [strides[view][along]]) for view in strides}

    def moved(old: dict[View, Pointer], by: list[int], turns: list[Value]) -> dict[View, Pointer]:
        index = [axes[axis].start(turn) for axis, turn in zip(by, turns, strict=True)]
        return {view: old[view].moved(index, [strides[view][a] for a in by]) for view in old}

    def one_result(turns: list[Value]) -> None:
        starts = moved(origins, outer, turns)

        def one_vector(turns: list[Value], totals: Totals) -> Totals:
            places = {v: (p, strides[v][along]) for v, p in moved(starts, inner, turns).items()}
            held = write_maps(code, kernel.instructions, lanes, places, {})
            terms = [
                cast(held[s.inputs[0]], t.dtype) for s, t in zip(reductions, totals, strict=True)
            ]
            if along in inner and axes[along].length % lanes:
                is_new = _new_lanes(axes[along], turns[inner.index(along)])
                terms = [where(is_new, *pair) for pair in zip(terms, initial, strict=True)]
            return list(map(_combined, reductions, totals, terms))

        totals = code.fold([axes[axis] for axis in inner], one_vector, initial)
        for step, total in zip(reductions, totals, strict=True):
            while along in inner and (half := total.lanes // 2):  # fold the vector in half
                low, high = (total.shuffled(total, range(n, n + half)) for n in (0, half))
                total = _combined(step, low, high)
            starts[step.out].store(cast(total, step.out.dtype), strides[step.out][along])

    code.each([axes[axis] for axis in outer], one_result)


def _combined(step: Instruction, total: Value, term: Value) -> Value:
    return apply(step.function, [total, term], total.dtype)


def _new_lanes(axis: Axis, turn: Value) -> Value:
    """Which lanes the turn before has not counted already."""
    repeated = axis.turns * axis.block - axis.length
    mask = turn.code.constant([n >= repeated for n in range(axis.block)], np.dtype(bool))
    return where(turn == axis.turns - 1, mask, True)


def _identity(code: Function, step: Instruction, lanes: int, is_long: bool) -> Value:
    """Where a reduction starts from."""
    dtype, is_real = step.out.dtype, step.out.dtype.kind == "f"
    if step.function is np.add:
        return code.constant([0] * lanes, np.dtype(float) if is_real and is_long else dtype)
    ends = (-np.inf, np.inf) if is_real else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return code.constant([ends[step.function is np.minimum]] * lanes, dtype)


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
    if step.function is not np.astype or not step.reads() or source.dtype != target.dtype:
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
