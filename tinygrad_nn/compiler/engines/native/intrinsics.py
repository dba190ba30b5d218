"""Instructions that kernels need and Numba has no spelling for, each in a few lines of LLVM."""

from typing import Any

from llvmlite import ir
from numba import extending, types

from tinygrad_nn.compiler.plan.fusion import MAX_VIEWS

intrinsic: Any = extending.intrinsic  # the first argument of each is supplied by Numba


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

        def row(place: Any, number: int) -> Any:
            array, start, stride = place
            offset = builder.add(start, builder.mul(stride, stride.type(number)))
            return builder.bitcast(builder.gep(array, [offset]), vector.as_pointer())

        rows = [builder.load(row(args[:3], number), align=4) for number in range(8)]
        halves = [
            ir.VectorType(ir.IntType(32), 8)([h + n // 2 + n % 2 * 8 for n in range(8)])
            for h in (0, 4)
        ]
        for _ in range(3):  # three perfect shuffles
            rows = [
                builder.shuffle_vector(rows[n], rows[n + 4], h) for n in range(4) for h in halves
            ]
        for number in range(8):
            builder.store(rows[number], row(args[3:], number), align=4)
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
    """Call a row of the table: a function's address, its pointers, and their strides per step."""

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
