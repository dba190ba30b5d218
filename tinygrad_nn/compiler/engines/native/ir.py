"""Write one function in LLVM IR, a typed assembly language for any processor.

A `Value` stands for a register that holds one number, or a vector of several `lanes`. Arithmetic
on it computes nothing, and writes a line: `np.minimum(x + 1, y)` writes an add, compares and
selects. Every lane is a real entry of an array, so nothing outside an array is ever touched.
"""

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_nn.compiler.plan.lowering import BOOL, INDEX
from tinygrad_nn.compiler.plan.views import View

BYTE = np.dtype(np.uint8)


def _by_kind(*opcodes: str) -> dict[str, str]:
    """For floats, signed integers, unsigned integers and booleans, in that order."""
    return {kind: opcode for kind, opcode in zip("fiub", opcodes, strict=False) if opcode}


OPCODES: dict[object, dict[str, str]] = {
    np.add: _by_kind("fadd", "add", "add", "or"),
    np.subtract: _by_kind("fsub", "sub", "sub"),
    np.multiply: _by_kind("fmul", "mul", "mul", "and"),
    np.divide: _by_kind("fdiv"),
    np.bitwise_and: _by_kind("", "and", "and", "and"),
    np.bitwise_or: _by_kind("", "or", "or", "or"),
    np.bitwise_xor: _by_kind("", "xor", "xor", "xor"),
    np.equal: _by_kind("fcmp oeq", "icmp eq", "icmp eq", "icmp eq"),
    np.not_equal: _by_kind("fcmp une", "icmp ne", "icmp ne", "icmp ne"),
    np.less: _by_kind("fcmp olt", "icmp slt", "icmp ult"),
    np.less_equal: _by_kind("fcmp ole", "icmp sle", "icmp ule"),
    np.greater: _by_kind("fcmp ogt", "icmp sgt", "icmp ugt"),
    np.greater_equal: _by_kind("fcmp oge", "icmp sge", "icmp uge"),
}


class Processor(NamedTuple):
    """What the shape of a kernel depends on."""

    vector_bytes: int
    registers: int


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, code: "Function", name: str, dtype: np.dtype, lanes: int) -> None:
        self.code, self.name, self.dtype, self.lanes = code, name, dtype, lanes
        self.type = type_of(dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: "Operand") -> "Value":
        a, b = map(self.like, operands)
        return a.combined(OPCODES[ufunc][self.dtype.kind], b)

    def like(self, x: "Operand") -> "Value":
        """`x`, or if it is a plain number, a constant of this value's type."""
        return x if isinstance(x, Value) else self.code.constant([x] * self.lanes, self.dtype)

    def combined(self, opcode: str, other: "Operand") -> "Value":
        dtype = BOOL if "cmp" in opcode else self.dtype
        return self.code.value(f"{opcode} {self}, {self.like(other).name}", dtype, self.lanes)

    def converted(self, opcode: str, dtype: DTypeLike) -> "Value":
        new = np.dtype(dtype)
        return self.code.value(f"{opcode} {self} to {type_of(new, self.lanes)}", new, self.lanes)

    def intrinsic(self, name: str, *others: "Operand") -> "Value":
        """Call one of LLVM's own functions, each of which is a single instruction."""
        operands = [self, *map(self.like, others)]
        vector = f"v{self.lanes}" if self.lanes > 1 else ""
        callee = f"{self.type} @llvm.{name}.{vector}f{8 * self.dtype.itemsize}"
        self.code.declared.add(f"declare {callee}({', '.join(x.type for x in operands)})")
        call = f"call {callee}({', '.join(map(str, operands))})"
        return self.code.value(call, self.dtype, self.lanes)

    def lane(self, number: int) -> "Value":
        if self.lanes == 1:
            return self
        return self.code.value(f"extractelement {self}, i32 {number}", self.dtype)

    def shuffled(self, other: "Value", picks: Sequence[int]) -> "Value":
        """The lanes at `picks`, counting through this vector and then through the other."""
        if len(picks) == 1:
            return self.lane(picks[0])
        mask = self.code.constant(picks, np.dtype(np.int32))
        return self.code.value(f"shufflevector {self}, {other}, {mask}", self.dtype, len(picks))


Operand = Value | float


def type_of(dtype: np.dtype, lanes: int = 1) -> str:
    scalar = {"f": "float", "d": "double", "?": "i1"}.get(dtype.char, f"i{8 * dtype.itemsize}")
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def where(condition: Value, a: Operand, b: Operand) -> Value:
    model = next(x for x in (a, b) if isinstance(x, Value))
    text = f"select {condition}, {model.like(a)}, {model.like(b)}"
    return model.code.value(text, model.dtype, model.lanes)


def packed(numbers: Sequence[Value], lanes: int) -> Value:
    """A vector of these numbers; or given one, of that number in every lane."""
    if lanes == 1:
        return numbers[0]
    code, dtype = numbers[0].code, numbers[0].dtype
    vector = Value(code, "undef", dtype, lanes)
    for lane, number in enumerate(numbers):
        vector = code.value(f"insertelement {vector}, {number}, i32 {lane}", dtype, lanes)
    return vector if len(numbers) == lanes else vector.shuffled(vector, [0] * lanes)


class Pointer(NamedTuple):
    """A place in an array. Booleans take a byte there, and a bit in a register."""

    code: "Function"
    name: str
    dtype: np.dtype

    def moved(self, index: Iterable[Value | int], strides: Iterable[int]) -> "Pointer":
        name, scalar = self.name, type_of(BYTE if self.dtype == BOOL else self.dtype)
        for i, stride in zip(index, strides, strict=False):
            if stride and (isinstance(i, Value) or i):
                distance = i * stride if stride != 1 else i
                offset = distance if isinstance(distance, Value) else f"i64 {distance}"
                name = self.code.line(f"getelementptr {scalar}, {scalar}* {name}, {offset}")
        return self._replace(name=name)

    def load(self, lanes: int = 1, stride: int = 1) -> Value:
        if self.dtype == BOOL:
            return self._replace(dtype=BYTE).load(lanes, stride) != 0
        if lanes > 1 and stride != 1:
            count = lanes if stride else 1
            return packed([self.moved([n], [stride]).load() for n in range(count)], lanes)
        text = f"load {type_of(self.dtype, lanes)}, {self._to_vector(lanes)}"
        return self.code.value(text, self.dtype, lanes)

    def store(self, value: Value, stride: int = 1) -> None:
        if self.dtype == BOOL:
            self._replace(dtype=BYTE).store(value.converted("zext", BYTE), stride)
        elif value.lanes > 1 and stride != 1:
            for n in range(value.lanes):
                self.moved([n], [stride]).store(value.lane(n))
        else:
            self.code.lines.append(f"store {value}, {self._to_vector(value.lanes)}")

    def _to_vector(self, lanes: int) -> str:
        """Pointers are written with their types, which is all that llvmlite 0.44 reads."""
        name, scalar, vector = self.name, type_of(self.dtype), type_of(self.dtype, lanes)
        if lanes > 1:
            name = self.code.line(f"bitcast {scalar}* {name} to {vector}*")
        return f"{vector}* {name}, align {self.dtype.itemsize}"


class Axis(NamedTuple):
    """A loop over `length` entries, a `block` at a time. The last block overlaps the one before."""

    length: int
    block: int = 1

    @property
    def turns(self) -> int:
        return -(-self.length // self.block)

    def start(self, turn: Value) -> Value:
        start, last = turn * self.block if self.block > 1 else turn, self.length - self.block
        return where(start > last, last, start) if self.length % self.block else start


Totals = Sequence[Value]  # what one turn of a loop hands to the next


class Function:
    """A kernel. It returns 0, or else the length of an axis for which an index was out of range.

    `%places` holds two numbers for each of `views`: its address, and how far that moves in each
    `%step`. If the kernel `is_shared` between threads, each does one `%part` of `%parts`.
    """

    def __init__(self, views: list[View], processor: Processor, is_shared: bool) -> None:
        self.processor, self.is_shared = processor, is_shared
        self.lines, self.block = ["start:"], "start"
        self.declared: set[str] = set()
        self.pointers: dict[View, Pointer] = {}
        places, step = Pointer(self, "%places", INDEX), Value(self, "%step", INDEX, 1)
        for number, view in enumerate(views):
            first, stride = (places.moved([2 * number + n], [1]).load() for n in (0, 1))
            scalar = type_of(BYTE if view.dtype == BOOL else view.dtype)
            name = self.line(f"inttoptr {first + step * stride} to {scalar}*")
            self.pointers[view] = Pointer(self, name, view.dtype)

    def text(self, name: str) -> str:
        # Windows would otherwise call __chkstk, which is not ours to link. Frames here are small.
        header = f"define i64 @{name}(i64* %places, i64 %step, i64 %part, i64 %parts)"
        return "\n".join([header + ' nounwind "no-stack-arg-probe" {', *self.lines, "ret i64 0\n}"])

    def line(self, text: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def value(self, text: str, dtype: np.dtype, lanes: int = 1) -> Value:
        return Value(self, self.line(text), dtype, lanes)

    def constant(self, numbers: Sequence[float], dtype: np.dtype) -> Value:
        def spelled(x: float) -> str:  # even a float32 is written as the bits of a float64
            return f"0x{struct.pack('>d', dtype.type(x)).hex()}" if dtype.kind == "f" else f"{x:d}"

        if len(numbers) == 1:
            return Value(self, spelled(numbers[0]), dtype, 1)
        entries = ", ".join(f"{type_of(dtype)} {spelled(x)}" for x in numbers)
        return Value(self, f"<{entries}>", dtype, len(numbers))

    def begin(self, label: str, jump: str = "") -> None:
        """End the block with `jump`, or else by going on to the new one."""
        self.lines += [jump or f"br label %{label}", f"{label}:"]
        self.block = label

    def return_if(self, condition: Value, status: int) -> None:
        label = f"check{len(self.lines)}"
        self.begin(f"{label}.fails", f"br {condition}, label %{label}.fails, label %{label}")
        self.begin(label, f"ret i64 {status}")

    def each(self, axes: Sequence[Axis], body: Callable[[list[Value]], None]) -> None:
        """Nested loops whose turns are independent, so that threads may divide the outermost."""

        def inside(outer: list[Value]) -> Totals:
            def innermost(turns: list[Value], totals: Totals) -> Totals:
                body(outer + turns)
                return totals

            return self.fold(axes[len(outer) :], innermost, ())

        if not self.is_shared:
            inside([])
            return
        skipped = next((n for n, axis in enumerate(axes) if axis.turns > 1), len(axes))
        count, zero = axes[skipped].turns if skipped < len(axes) else 1, self.constant([0], INDEX)
        part, parts = (Value(self, name, INDEX, 1) for name in ("%part", "%parts"))
        first, stop = ((n * count).combined("udiv", parts) for n in (part, part + 1))
        label = f"part{len(self.lines)}"
        self.begin(label, f"br {first != stop}, label %{label}, label %{label}.end")
        self._loop(first, stop, lambda i, _: inside([*[zero] * skipped, i][: len(axes)]), ())
        self.begin(f"{label}.end")

    def fold(
        self, axes: Sequence[Axis], body: Callable[[list[Value], Totals], Totals], totals: Totals
    ) -> Totals:
        """Nested loops of `totals = body(turns, totals)`, with one turn number for each axis."""
        if not axes:
            return body([], totals)

        def inside(turn: Value, totals: Totals) -> Totals:
            return self.fold(axes[1:], lambda turns, totals: body([turn, *turns], totals), totals)

        zero, count = self.constant([0], INDEX), axes[0].turns
        if count > 1:
            return self._loop(zero, zero.like(count), inside, totals)
        return inside(zero, totals)

    def _loop(
        self, first: Value, stop: Value, body: Callable[[Value, Totals], Totals], totals: Totals
    ) -> Totals:
        """A register is set only once, so a `phi` picks between the first value and the next."""
        before, label, initial = self.block, f"loop{len(self.lines)}", [first, *totals]
        self.begin(label)
        top = len(self.lines)
        turn, *current = (self.value(f"phi {x.type}", x.dtype, x.lanes) for x in initial)
        totals, following = body(turn, current), turn + 1
        for number, (old, new) in enumerate(zip(initial, [following, *totals], strict=True), top):
            self.lines[number] += f" [{old.name}, %{before}], [{new.name}, %{self.block}]"
        self.begin(f"{label}.end", f"br {following != stop}, label %{label}, label %{label}.end")
        return totals
