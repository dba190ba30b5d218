"""NumPy's entrywise functions, as formulas on vectors. The C library takes one number at a time."""

import ctypes
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_nn.compiler.engines.native.ir import BOOL, OPCODES, Value, packed, where
from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.trace.program import Function

DTYPES = set(map(np.dtype, "?bBhHiIqQfd"))  # booleans, integers, float32 and float64
LN2_HIGH, LN2_LOW = 0.693145751953125, 1.4286068203094173e-06  # k · LN2_HIGH is exact

# What schedules and Adam apply to single numbers. On more than a FEW, NumPy's vectors are quicker.
FEW = 128
C_NAMES = {np.power: "pow", np.cos: "cos", np.sin: "sin", np.floor: "floor", np.ceil: "ceil"}


def is_native(step: Instruction) -> bool:
    """Whether we write this instruction ourselves. NumPy does the rest, between our kernels."""
    dtypes = {x.dtype for x in (step.out, *step.inputs)}
    if step.kind in ("call", "matmul") or not dtypes <= DTYPES:
        return False
    if step.kind not in ("map", "reduce"):
        return step.inputs[0].dtype != BOOL
    dtype = step.inputs[-1].dtype
    if step.function is np.astype:  # out of range, what a float becomes depends on the route
        return dtype.kind != "f" or step.out.dtype.kind in "fb" or step.out.dtype in ("i4", "i8")
    if step.function in C_NAMES:
        return dtype.kind == "f" and step.out.size <= FEW
    kinds = OPCODES.get(step.function) or FORMULAS.get(step.function, [""])[0]
    is_uniform = step.function is np.where or step.inputs[0].dtype == dtype
    return dtype.kind in kinds and is_uniform


def apply(function: Function, operands: Sequence[Value], dtype: np.dtype) -> Value:
    if function is np.astype:
        return cast(operands[0], dtype)
    if function in C_NAMES:
        return _call_c(C_NAMES[function], operands)
    formula: Callable[..., Any] = function if function in OPCODES else FORMULAS[function][1]
    return formula(*operands)


def cast(x: Value, dtype: DTypeLike) -> Value:
    old, new = x.dtype, np.dtype(dtype)
    if new in (old, BOOL):
        return x if old == new else x != 0
    if old == BOOL:
        return where(x, 1, x.code.constant([0] * x.lanes, new))
    if old.kind == new.kind == "f":
        return x.converted("fpext" if new > old else "fptrunc", new)
    if old.kind == "f":  # `freeze` makes an undefined result, as of a NaN, some definite number
        return x.code.value(f"freeze {x.converted('fptosi', new)}", new, x.lanes)
    if new.kind == "f":
        return x.converted("sitofp" if old.kind == "i" else "uitofp", new)
    if new.itemsize > old.itemsize:
        return x.converted("sext" if old.kind == "i" else "zext", new)
    return x.converted("trunc" if new.itemsize < old.itemsize else "bitcast", new)


def _call_c(name: str, operands: Sequence[Value]) -> Value:
    """The function is called by its address, which leaves no name for a linker to miss."""
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    x, address = operands[0], ctypes.cast(library[name], ctypes.c_void_p).value
    kind = f"double ({', '.join(['double'] * len(operands))})*"
    callee, results = x.code.line(f"inttoptr i64 {address} to {kind}"), []
    for lane in range(x.lanes):
        arguments = ", ".join(str(cast(each.lane(lane), float)) for each in operands)
        results.append(x.code.value(f"call double {callee}({arguments})", np.dtype(float)))
    return cast(packed(results, x.lanes), x.dtype)


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.intrinsic("fmuladd", x, coefficient)
    return total


def _split_exp(x: Value) -> tuple[Value, Value]:
    """(h, q) such that eˣ = 2h·(1 + q), where h is a power of two and q is small."""
    digits, top = np.finfo(x.dtype).nmant, np.finfo(x.dtype).maxexp
    low, high = (2 - top) * math.log(2), (top + 0.4) * math.log(2)
    x = where(x < low, low, x)
    x = where(x > high, high, x)
    rounder = 1.5 * 2**digits  # adding it rounds to a whole number, held in the lowest bits
    rounded = x.intrinsic("fmuladd", 1 / math.log(2), rounder)
    k = rounded - rounder
    r = k.intrinsic("fmuladd", -LN2_LOW, k.intrinsic("fmuladd", -LN2_HIGH, x))
    taylor = [1 / math.factorial(n + 1) for n in range(7 if x.dtype == np.float32 else 13)]
    exponent = rounded.converted("bitcast", f"i{x.dtype.itemsize}") + (top - 2)
    h = exponent.combined("shl", digits).converted("bitcast", x.dtype)
    return h, r * _polynomial(r, taylor)


def _exp(x: Value) -> Value:
    h, q = _split_exp(x)
    return h.intrinsic("fmuladd", q, h) * 2


def _expm1(x: Value) -> Value:
    h, q = _split_exp(x)
    return h.intrinsic("fmuladd", q, h - 0.5) * 2


def _tanh(x: Value) -> Value:
    e = _expm1(where(x > 20, 20, x) * 2)
    return e / (e + 2)


def _log(x: Value) -> Value:
    """With x = m · 2ᵏ and m near 1, log m = 2·(s + s³/3 + s⁵/5 + …) for s = (m − 1) / (m + 1)."""
    info, whole = np.finfo(x.dtype), f"i{x.dtype.itemsize}"
    is_denormal = x < info.tiny
    bits = where(is_denormal, x * 2.0**info.nmant, x).converted("bitcast", whole)
    power = (bits - int(x.dtype.type(0.5**0.5).view(whole))).combined("ashr", info.nmant)
    m = (bits - power.combined("shl", info.nmant)).converted("bitcast", x.dtype)
    k = cast(cast(power, np.int32), x.dtype) - where(is_denormal, info.nmant, x.like(0))
    s, series = (m - 1) / (m + 1), [2 / (2 * n + 1) for n in range(5 if whole == "i4" else 11)]
    result = k.intrinsic("fmuladd", math.log(2), s * _polynomial(s * s, series))
    at_the_edge = where(x == 0, -np.inf, where(x < 0, np.nan, x))
    return where((x > 0) & (x < np.inf), result, at_the_edge)


def _log1p(x: Value) -> Value:
    """The log of 1 + x, corrected for what that sum rounded away."""
    u = x + 1
    return _log(u) + where((u > 0) & (u < np.inf), (x - (u - 1)) / u, 0)


def _abs(x: Value) -> Value:
    return x.intrinsic("fabs") if x.dtype.kind == "f" else where(x < 0, 0 - x, x)


# The kinds of dtype that each formula takes. `b != b` lets a NaN through, as NumPy does.
FORMULAS: dict[Function, tuple[str, Callable[..., Value]]] = {
    np.where: ("fiub", where),
    np.maximum: ("fiu", lambda a, b: where(b != b, b, where(b > a, b, a))),
    np.minimum: ("fiu", lambda a, b: where(b != b, b, where(b < a, b, a))),
    np.negative: ("fi", lambda x: x * -1),
    np.square: ("fiu", lambda x: x * x),
    np.absolute: ("fi", _abs),
    np.sign: ("fi", lambda x: where(x > 0, 1, where(x < 0, -1, where(x == 0, 0, x)))),
    np.reciprocal: ("f", lambda x: 1 / x),
    np.sqrt: ("f", lambda x: x.intrinsic("sqrt")),
    np.exp: ("f", _exp),
    np.expm1: ("f", _expm1),
    np.tanh: ("f", _tanh),
    np.log: ("f", _log),
    np.log1p: ("f", _log1p),
    np.isnan: ("f", lambda x: x != x),
    np.isinf: ("f", lambda x: _abs(x) == np.inf),
    np.isfinite: ("f", lambda x: _abs(x) < np.inf),
    np.invert: ("b", lambda x: x == 0),
    np.logical_not: ("fiub", lambda x: x == 0),
    np.logical_and: ("fiub", lambda a, b: (a != 0) & (b != 0)),
    np.logical_or: ("fiub", lambda a, b: (a != 0) | (b != 0)),
}
