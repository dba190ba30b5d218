"""Matrix products, as calls of BLAS's gemm that are arranged to suit it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.plan.views import View

# Up to this many multiply-adds, OpenBLAS takes matrices as they lie, on one thread.
SMALL_PRODUCT = 10**6
SMALL_MATRIX = 2**14  # entries; it stays in the cache while a long matrix streams past it


def with_rows_first(instructions: list[Instruction]) -> Iterator[Instruction]:
    """In g @ W.T, both lie the wrong way for vectors. So transpose a small W beforehand, once."""
    copies: dict[View, View] = {}
    for step in instructions:
        if step.kind == "matmul" and len(step.out.shape) == 2:
            a, b = step.inputs
            is_worth_it = min(*a.shape, *b.shape) >= 8 and b.size <= SMALL_MATRIX
            if a.strides[1] == b.strides[0] == 1 and is_worth_it:
                if b not in copies:
                    copies[b] = View.new(b.shape, b.dtype)
                    stored = b._replace(shape=b.shape[::-1], strides=b.strides[::-1])
                    yield Instruction("transpose", copies[b], [stored])
                step = step._replace(inputs=[a, copies[b]])
        copies = {view: copy for view, copy in copies.items() if not view.may_overlap(step.out)}
        yield step


def gemm_calls(step: Instruction) -> Iterator[list[Any]]:
    """The arguments of each call: bytes, NumPy scalars, and views for their first entries."""
    real = step.out.dtype.type
    for index in np.ndindex(step.out.shape[:-2]):
        for a, b, out, adds in _pieces(*(_matrix(x, index) for x in (*step.inputs, step.out))):
            (flip_a, lead_a), (flip_b, lead_b) = _layout(a), _layout(b)
            m, k, n = map(np.int32, (*a.shape, b.shape[1]))
            # gemm reads matrices by columns, so out = a @ b is asked for as outᵀ = bᵀ @ aᵀ.
            yield [flip_b, flip_a, n, m, k, real(1), b, lead_b, a, lead_a, real(adds), out, n]


def _pieces(a: View, b: View, out: View) -> Iterator[tuple[View, View, View, bool]]:
    """A long thin product as small ones, which beat threads. The flag says to add to `out`."""
    (m, k), small = a.shape, min(b.size, out.size)
    length = SMALL_PRODUCT // small // 8 * 8 if small <= SMALL_MATRIX else max(m, k)
    if length >= max(m, k):
        yield a, b, out, False
        return
    for start in range(0, max(m, k), length):
        part = slice(start, start + length)
        if m >= k:
            yield a.at(part), b, out.at(part), False
        else:
            yield a.at(np.s_[:, part]), b.at(part), out, start > 0


def _matrix(x: View, index: tuple[int, ...]) -> View:
    offset = x.offset + sum(i * stride for i, stride in zip(index, x.strides, strict=False))
    return View(x.buffer, offset, x.shape[-2:], x.strides[-2:])


def _layout(matrix: View) -> tuple[bytes, np.int32]:
    """Whether gemm must transpose this matrix, and the distance between its rows or columns."""
    n, (down, across) = matrix.shape[1], matrix.strides
    return (b"N", np.int32(max(down, n))) if across == 1 or n == 1 else (b"T", np.int32(across))
