"""What generated kernels call: functions of single numbers that compile to vector instructions."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from tinygrad_nn.compiler.fusion import MAX_VIEWS


@intrinsic
def where(typing: Any, condition: Any, x: Any, y: Any) -> Any:
    """x if condition else y, with no branch."""
    return x(types.boolean, x, x), lambda context, builder, _, args: builder.select(*args)


@intrinsic
def accumulate(typing: Any, total: Any, x: Any) -> Any:
    """total + x, in a sum that may be taken in any order. No other arithmetic is reordered."""
    return x(x, x), lambda context, builder, _, args: builder.fadd(*args, flags=["reassoc"])


@intrinsic
def peak(typing: Any, so_far: Any, x: Any) -> Any:
    """The larger of the two, or NaN if either is, in the form that LLVM can reduce with vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        real = args[0].type
        kind = ir.FunctionType(real, [real, real])
        return builder.call(builder.module.declare_intrinsic("llvm.maximum", [real], kind), args)

    return x(x, x), emit


@intrinsic
def opaque(typing: Any, count: Any) -> Any:
    """`count`, hidden from the optimiser."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.asm(kind, "", "=r,0", args, side_effect=False)

    return types.int64(types.int64), emit


@intrinsic
def transpose_tile(typing: Any, x: Any, i: Any, x_row: Any, out: Any, j: Any, out_row: Any) -> Any:
    """Write the 8 x 8 tile that starts at x[i], transposed, from out[j] on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(x.dtype), 8)

        def row(array: Any, start: Any, stride: Any, number: int) -> Any:
            offset = builder.add(start, builder.mul(stride, stride.type(number)))
            return builder.bitcast(builder.gep(array, [offset]), vector.as_pointer())

        rows = [builder.load(row(*args[:3], number), align=4) for number in range(8)]
        halves = [
            ir.VectorType(ir.IntType(32), 8)([h + n // 2 + n % 2 * 8 for n in range(8)])
            for h in (0, 4)
        ]
        for _ in range(3):  # three perfect shuffles
            rows = [
                builder.shuffle_vector(rows[n], rows[n + 4], h) for n in range(4) for h in halves
            ]
        for number in range(8):
            builder.store(rows[number], row(*args[3:], number), align=4)
        return context.get_dummy_value()

    return types.void(x, types.int64, types.int64, out, types.int64, types.int64), emit


@intrinsic
def prefetch(typing: Any, x: Any, i: Any) -> Any:
    """Start to bring x[i] into this core's cache. It is harmless past the end of x."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(builder.gep(args[0], args[1:]), ir.IntType(8).as_pointer())
        hints = [ir.IntType(32)(hint) for hint in (0, 3, 1)]  # to read, to keep, as data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(hint.type for hint in hints)])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch.p0", [], kind), [address, *hints]
        )
        return context.get_dummy_value()

    return types.void(x, types.int64), emit


@intrinsic
def call_row(typing: Any, table: Any, start: Any, step: Any) -> Any:
    """Call a row of the table: a function's address, its pointers, and how far each moves a step."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table, start, step = args
        pointer = ir.IntType(8).as_pointer()
        address, *cells = (
            builder.load(builder.gep(table, [builder.add(start, start.type(column))]))
            for column in range(1 + 2 * MAX_VIEWS)
        )
        pointers = [
            builder.inttoptr(builder.add(first, builder.mul(step, stride)), pointer)
            for first, stride in zip(cells[:MAX_VIEWS], cells[MAX_VIEWS:], strict=True)
        ]
        function = ir.FunctionType(ir.VoidType(), [pointer] * MAX_VIEWS)
        builder.call(builder.inttoptr(address, function.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.void(table, types.int64, types.int64), emit


def _exponentials(real: Any, whole: Any, degree: int) -> dict[str, Any]:
    """exp, expm1 and tanh as polynomials. The C library's would take one number at a time."""
    inline = njit(error_model="numpy", fastmath={"contract"}, forceinline=True)
    digits, top = np.finfo(real).nmant, np.finfo(real).maxexp
    ln2_high, ln2_low = real(0.693145751953125), real(1.4286068203094173e-06)
    low, high = real((2 - top) * math.log(2)), real((top + 0.4) * math.log(2))
    rounder = real(1.5 * 2**digits)  # adding it rounds to a whole number, held in the lowest bits
    taylor = tuple(real(1 / math.factorial(n)) for n in range(degree, 0, -1))

    @inline
    def split(x: Any) -> Any:
        """(h, q) such that eˣ = 2h·(1 + q), where h is a power of two and q is small."""
        x = where(x < low, low, where(x > high, high, x))
        rounded = x * real(1 / math.log(2)) + rounder
        k = rounded - rounder
        r, q = x - k * ln2_high - k * ln2_low, real(0)
        for n in range(degree):
            q = (q + taylor[n]) * r
        return whole((real(rounded).view(whole) + top - 2) << digits).view(real), q

    @inline
    def exp(x: Any) -> Any:
        h, q = split(x)
        return (h + h * q) * real(2)

    @inline
    def expm1(x: Any) -> Any:
        h, q = split(x)
        return (h - real(0.5) + h * q) * real(2)

    @inline
    def tanh(x: Any) -> Any:
        e = expm1(where(x > real(20), real(40), x + x))
        return e / (e + real(2))

    return {f"{f.__name__}_{real.__name__}": f for f in (exp, expm1, tanh)}


POLYNOMIALS = _exponentials(np.float32, np.int32, 7) | _exponentials(np.float64, np.int64, 13)
