"""Matrix products, a tile at a time. A tile's totals stay in registers along the whole sum.

Each turn of the innermost loop loads a few vectors from a row of B and a few numbers from a column
of A, and adds every product of the two to the tile: many multiply-adds for few loads.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tinygrad_nn.compiler.engines.native.formulas import is_native
from tinygrad_nn.compiler.engines.native.ir import Axis, Function, Processor, Totals, Value
from tinygrad_nn.compiler.engines.native.loops import widest, write_maps
from tinygrad_nn.compiler.plan.fusion import Kernel
from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.plan.views import Buffer, View

NEAREST_CACHE, NEXT_CACHE = 2**14, 2**17  # bytes that stay in each while other data streams past
CHEAP = (np.add, np.subtract, np.multiply, np.maximum, np.where, np.greater)


class Tile(NamedTuple):
    height: int
    width: int
    lanes: int


def arranged(instructions: list[Instruction], processor: Processor) -> list[Instruction]:
    """Turn each matmul into a `tiles` instruction, after any copies that its operands need."""
    result: list[Instruction] = []
    copies: dict[Buffer, dict[tuple[View, int], View]] = {}  # kept until their source changes

    def laid_out(x: View, width: int) -> View:
        known = copies.setdefault(x.buffer, {})
        if (x, width) not in known:
            known[x, width], pieces = _panels(x, width)
            result.extend(Instruction("map", to, [piece], np.astype) for piece, to in pieces)
        return known[x, width]

    def tiled(out: View, a: View, b: View) -> Instruction:
        """B's rows must be runs of memory. Beyond that, a copy pays only if it is read often."""
        tile = _best_tile(out, processor)
        (m, n), is_single = out.shape[-2:], len(out.shape) == 2
        is_scattered = _bytes(b) > (2 * NEAREST_CACHE if _is_crowded(b, -2) else NEXT_CACHE)
        if is_single and is_scattered and n > 2 * tile.width and m > 4 * tile.height:
            b = laid_out(b, tile.width)
        elif b.strides[-1] != 1:
            b = laid_out(b, tile.width if is_single and _bytes(b) > NEAREST_CACHE else n)
        if _is_crowded(a, -1) and _bytes(a) > NEXT_CACHE and n > 3 * tile.width:
            a = laid_out(a, a.shape[-1])
        return Instruction("tiles", out, [a, b], tile)

    for step in instructions:
        if step.kind != "matmul" or step.out.dtype not in (np.float32, np.float64):
            result.append(step)
        elif 1 in (*step.out.shape[-2:], step.inputs[0].shape[-1]):
            result.extend(_as_loops(step.out, *step.inputs))
        else:
            result.append(tiled(step.out, *step.inputs))
        copies.pop(step.out.buffer, None)
    return result


def _bytes(x: View) -> int:
    return x.size * x.dtype.itemsize


def _is_crowded(x: View, axis: int) -> bool:
    """Entries that are a large power of two apart compete for the same few places in the cache."""
    return x.strides[axis] * x.dtype.itemsize % 512 == 0


def _as_loops(out: View, a: View, b: View) -> Iterator[Instruction]:
    """With a vector, no entry of the matrix is used twice, so a tile has nothing to save."""
    shape = (*out.shape[:-1], a.shape[-1], out.shape[-1])
    a = a.at(np.s_[..., None]).broadcast_to(shape)
    b = b.at(np.s_[..., None, :, :]).broadcast_to(shape)
    total = out.at(np.s_[..., None, :]).broadcast_to(shape)
    terms = View.new(shape, out.dtype) if shape[-2] > 1 else total
    yield Instruction("map", terms, [a, b], np.multiply)
    if terms is not total:
        yield Instruction("reduce", total, [terms], np.add)


def _best_tile(out: View, processor: Processor) -> Tile:
    m, n = out.shape[-2:]
    lanes = widest(n, processor.vector_bytes // out.dtype.itemsize)

    def time(size: tuple[int, int]) -> float:
        """With few totals, a turn waits for the one before. Loads cost a little too."""
        rows, vectors = size
        turn = max(rows * vectors, processor.registers / 2) + (rows + 2 * vectors) / 5
        return Axis(m, rows).turns * Axis(n, vectors * lanes).turns * turn

    sizes = [
        (rows, vectors)
        for rows in range(1, min(m, 9) + 1)
        for vectors in range(1, min(Axis(n, lanes).turns, 5) + 1)
        if (rows + 1) * vectors < processor.registers
    ]
    rows, vectors = min(sizes, key=time)
    return Tile(rows, min(vectors * lanes, n), lanes)


def _panels(x: View, width: int) -> tuple[View, list[tuple[View, View]]]:
    """Room for `x` as a stack of panels of `width` columns, and what to copy to where."""
    if width == x.shape[-1]:
        copy = View.new(x.shape, x.dtype)
        return copy, [(x, copy)]
    (k, n), (down, across) = x.shape, x.strides
    copy = View.new((Axis(n, width).turns, k, width), x.dtype)
    whole = x._replace(shape=(n // width, k, width), strides=(width * across, down, across))
    last = [(x.at(np.s_[:, -width:]), copy.at(-1))] if n % width else []
    return copy, [(whole, copy.at(np.s_[: n // width])), *last]


def with_endings(kernels: list[Kernel]) -> list[Kernel]:
    """Let a product do the short loop after it, such as a bias and a ReLU, while in registers."""
    result = kernels[:1]
    for previous, kernel in itertools.pairwise(kernels):
        if previous.kind == "tiles" and (ending := _as_ending(previous.instructions[0], kernel)):
            previous.instructions += ending
        else:
            result.append(kernel)
    return result


def _as_ending(product: Instruction, kernel: Kernel) -> list[Instruction]:
    """The kernel's instructions in the shape of the product, or none if they do not fit there."""
    steps, out = kernel.instructions, product.out
    is_cheap = all(step.kind == "map" and step.function in CHEAP for step in steps)
    if not is_cheap or len(steps) > 3 or steps[0].out.size != out.size or kernel.is_in_place():
        return []
    shaped: dict[View, View] = {}
    for view in kernel.views():
        new = view.through(np.reshape, out.shape)
        if not new or new.strides[-1] not in (0, 1) or (new != out and new.may_overlap(out)):
            return []
        shaped[view] = new
    spoils_input = any(step.out.may_overlap(x) for step in steps for x in product.inputs)
    if spoils_input or not is_native(steps[0]):
        return []
    return [step.with_views(shaped.__getitem__) for step in steps]


def write_tiles(code: Function, kernel: Kernel) -> None:
    product, *ending = kernel.instructions
    (a, b), out, (height, width, lanes) = product.inputs, product.out, product.function
    *stack, m, n = out.shape
    down, across = Axis(m, height), Axis(n, width)
    columns = [min(j, width - lanes) for j in range(0, width, lanes)]
    cells = [(i, j) for i in range(height) for j in columns]
    views = [view for view in (out, *Kernel(ending).views()) if view in code.pointers]
    # The outer loop is over the larger matrix, so that the smaller is the one that is read again.
    order = 1 if _bytes(b) <= max(NEAREST_CACHE, min(NEXT_CACHE, _bytes(a))) or stack else -1

    def one_tile(turns: list[Value]) -> None:
        layer, (row, panel) = turns[:-2], turns[-2:][::order]
        top, left = down.start(row), across.start(panel)
        a_start = code.pointers[a].moved([*layer, top], a.strides)
        is_panels = len(b.shape) > len(out.shape)
        b_start = code.pointers[b].moved([panel] if is_panels else [*layer, 0, left], b.strides)

        def one_term(k: list[Value], totals: Totals) -> Totals:
            a_column, b_row = a_start.moved(k, a.strides[-1:]), b_start.moved(k, b.strides[-2:])
            vectors = [b_row.moved([j], [1]).load(lanes) for j in columns]
            old, new = iter(totals), []
            for i in range(height):
                number = a_column.moved([i], a.strides[-2:]).load(lanes, stride=0)
                new += [number.intrinsic("fmuladd", vector, next(old)) for vector in vectors]
            return new

        zeros = [code.constant([0] * lanes, out.dtype)] * len(cells)
        totals = code.fold([Axis(a.shape[-1])], one_term, zeros)
        corners = {v: code.pointers[v].moved([*layer, top, left], v.strides) for v in views}
        for cell, total in zip(cells, totals, strict=True):
            places = {v: (corners[v].moved(cell, v.strides[-2:]), v.strides[-1]) for v in views}
            write_maps(code, ending, lanes, places, {out: total})

    code.each([*map(Axis, stack), *[down, across][::order]], one_tile)
