"""The kernels that deal in positions: argmax, and fetching or adding to numbered rows."""

import math

from tinygrad_nn.compiler.engines.native.ir import INDEX, Axis, Function, Totals, Value, where
from tinygrad_nn.compiler.engines.native.loops import widest
from tinygrad_nn.compiler.plan.fusion import Kernel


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
