"""Entry-by-entry ops. Each rule is g = d(loss)/d(out) times the slope of the function."""

import math
from typing import Any

import numpy as np

from tinygrad_nn.autograd.ops.table import implements, primitive, refuse_out
from tinygrad_nn.autograd.protocols import NUMPY
from tinygrad_nn.autograd.tensor import Formula, Tensor
from tinygrad_nn.dispatch import Array

LN2, LN10 = math.log(2), math.log(10)


def ufunc(function: np.ufunc, *rules: Formula) -> None:
    """Make the Op of a NumPy function. It then runs for `np.exp(t)` and for `t.exp()`."""
    op = NUMPY[function] = primitive(function.__name__, "entrywise", function, *rules)
    setattr(Tensor, op.name, lambda *inputs: op(*inputs))


ufunc(np.add, lambda g, out, x, y: g, lambda g, out, x, y: g)
ufunc(np.subtract, lambda g, out, x, y: g, lambda g, out, x, y: -g)
ufunc(np.multiply, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
ufunc(np.divide, lambda g, out, x, y: g / y, lambda g, out, x, y: -g * out / y)


def no_slope(g: Array, out: Array, *inputs: Array, **options: object) -> Array:
    return np.zeros_like(g)


def slope_in_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    if isinstance(y, int | float):
        return g * y * x ** (y - 1) if y else no_slope(g, out)
    return g * y * np.where((x == 0) & (y == 0), 1, x) ** (y - 1.0)  # x⁰ is flat, even at 0


def slope_in_exponent(g: Array, out: Array, x: Array, y: Array) -> Array:
    base = np.where(x == 0, np.ones_like(out), x)  # 0ʸ is flat, though log 0 is not finite
    return g * out * np.log(base)


def share(g: Array, wins: Array, ties: Array) -> Array:
    """The winner of a comparison gets the gradient; a tie shares it."""
    return np.where(wins, g, np.where(ties, g / 2, 0))


ufunc(np.power, slope_in_base, slope_in_exponent)
ufunc(np.remainder, lambda g, out, x, y: g, lambda g, out, x, y: -g * (x // y))
ufunc(np.negative, lambda g, out, x: -g)
ufunc(np.absolute, lambda g, out, x: g * np.sign(x))
ufunc(np.square, lambda g, out, x: g * 2 * x)
ufunc(np.sqrt, lambda g, out, x: g / (2 * out))
ufunc(np.cbrt, lambda g, out, x: g / (3 * out**2))

ufunc(np.exp, lambda g, out, x: g * out)
ufunc(np.exp2, lambda g, out, x: g * out * LN2)
ufunc(np.expm1, lambda g, out, x: g * np.exp(x))
ufunc(np.log, lambda g, out, x: g / x)
ufunc(np.log2, lambda g, out, x: g / (x * LN2))
ufunc(np.log10, lambda g, out, x: g / (x * LN10))
ufunc(np.log1p, lambda g, out, x: g / (1 + x))
ufunc(
    np.logaddexp,
    lambda g, out, x, y: g * np.exp(-np.logaddexp(0, y - x)),
    lambda g, out, x, y: g * np.exp(-np.logaddexp(0, x - y)),
)

ufunc(np.sin, lambda g, out, x: g * np.cos(x))
ufunc(np.cos, lambda g, out, x: -g * np.sin(x))
ufunc(np.tan, lambda g, out, x: g * (1 + out**2))
ufunc(np.arcsin, lambda g, out, x: g / np.sqrt(1 - x**2))
ufunc(np.arccos, lambda g, out, x: -g / np.sqrt(1 - x**2))
ufunc(np.arctan, lambda g, out, x: g / (1 + x**2))
ufunc(
    np.arctan2,
    lambda g, out, y, x: g * x / np.hypot(x, y) ** 2,
    lambda g, out, y, x: -g * y / np.hypot(x, y) ** 2,
)
ufunc(
    np.hypot,
    lambda g, out, x, y: g * x / np.where(out == 0, np.inf, out),
    lambda g, out, x, y: g * y / np.where(out == 0, np.inf, out),
)
ufunc(np.sinh, lambda g, out, x: g * np.cosh(x))
ufunc(np.cosh, lambda g, out, x: g * np.sinh(x))
ufunc(np.tanh, lambda g, out, x: g * (1 - out**2))
ufunc(np.arcsinh, lambda g, out, x: g / np.sqrt(x**2 + 1))
ufunc(np.arccosh, lambda g, out, x: g / np.sqrt(x**2 - 1))
ufunc(np.arctanh, lambda g, out, x: g / (1 - x**2))

ufunc(
    np.maximum,
    lambda g, out, x, y: share(g, x > y, x == y),
    lambda g, out, x, y: share(g, y > x, x == y),
)
ufunc(
    np.minimum,
    lambda g, out, x, y: share(g, x < y, x == y),
    lambda g, out, x, y: share(g, y < x, x == y),
)

for staircase in (np.sign, np.floor, np.ceil, np.trunc, np.rint, np.floor_divide):
    ufunc(staircase, *[no_slope] * staircase.nin)

select = primitive(
    "where",
    "entrywise",
    np.where,
    no_slope,
    lambda g, out, condition, x, y: np.where(condition, g, 0),
    lambda g, out, condition, x, y: np.where(condition, 0, g),
)
cast = primitive("astype", "moves", lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g)
rounded = primitive("round", "entrywise", np.round, no_slope)

implements(np.positive, np.copy, np.real)(lambda x: x.reshape(x.shape))
implements(np.fabs)(lambda x: abs(x))
implements(np.reciprocal)(lambda x: 1 / x)
implements(np.float_power)(lambda x, y: x**y)
implements(np.logaddexp2)(lambda x, y: np.logaddexp(x * LN2, y * LN2) / LN2)
implements(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
implements(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))
implements(np.round, np.around)(lambda a, decimals=0: rounded(a, decimals=decimals))
implements(np.astype)(lambda x, dtype, copy=True: cast(x, dtype=np.dtype(dtype)))
implements(np.fmax)(lambda x, y: np.maximum(unless_nan(x, y), unless_nan(y, x)))
implements(np.fmin)(lambda x, y: np.minimum(unless_nan(x, y), unless_nan(y, x)))


def unless_nan(x: Array, otherwise: Array | float) -> Array:
    return np.where(np.isnan(x), otherwise, x)


@implements(np.nan_to_num)
def nan_to_num(
    x: Array, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    if x.dtype.kind != "f":
        return x
    high, low = np.nan_to_num(np.array([np.inf, -np.inf], x.dtype), posinf=posinf, neginf=neginf)
    return np.where(x == np.inf, high, np.where(x == -np.inf, low, unless_nan(x, nan)))


@implements(np.linspace)
def linspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True) -> Array:
    span = np.subtract(stop, start)
    t = np.linspace(0, 1, num, endpoint, dtype=np.result_type(span.dtype, 0.0))
    t = t.reshape(num, *[1] * span.ndim)
    return np.where(t == 1, stop, start + t * span)


@implements(np.where)
def where(condition: Array, *choices: Array) -> Array | tuple[Array, ...]:
    return select(condition, *choices) if choices else np.nonzero(condition)


@implements(np.clip)
def clip(a: Array, a_min: Any = None, a_max: Any = None, out: None = None, **bounds: Any) -> Array:
    """Built from `where`, so that the slope at either edge is 1."""
    refuse_out(out)
    low, high = bounds.pop("min", a_min), bounds.pop("max", a_max)
    if bounds:
        raise TypeError(f"np.clip on a Tensor does not take {', '.join(bounds)}.")
    if low is not None:
        a = np.where(a < low, low, a)
    return a if high is None else np.where(a > high, high, a)
