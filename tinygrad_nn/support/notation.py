"""Write a NumPy call the way a person would: operators, and only the brackets that are needed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

COMPARE, OR, XOR, AND, SUM, PRODUCT, UNARY, POWER, ATOM = range(9)  # Python's precedence

INFIX = {
    "add": ("+", SUM),
    "subtract": ("-", SUM),
    "multiply": ("*", PRODUCT),
    "divide": ("/", PRODUCT),
    "floor_divide": ("//", PRODUCT),
    "remainder": ("%", PRODUCT),
    "matmul": ("@", PRODUCT),
    "power": ("**", POWER),
    "bitwise_and": ("&", AND),
    "bitwise_or": ("|", OR),
    "bitwise_xor": ("^", XOR),
    "less": ("<", COMPARE),
    "less_equal": ("<=", COMPARE),
    "greater": (">", COMPARE),
    "greater_equal": (">=", COMPARE),
    "equal": ("==", COMPARE),
    "not_equal": ("!=", COMPARE),
}
PREFIX = {"negative": "-", "invert": "~"}
METHODS = {"reshape", "transpose", "astype"}


class Formula(NamedTuple):
    """Text, and how tightly its outermost operator binds. A plain name is `Formula("x")`."""

    text: str
    precedence: int = ATOM

    def binding(self, precedence: int) -> str:
        """The text, in brackets if it binds less tightly than `precedence`."""
        return self.text if self.precedence >= precedence else f"({self.text})"


def call(
    name: str, args: Sequence[Any], options: Mapping[str, Any] | None = None, prefix: str = "np."
) -> Formula:
    """The function `name` applied to Formulas or plain values.

    >>> x = Formula("x")
    >>> call("multiply", [2, call("add", [call("exp", [x]), call("getitem", [x, 0])])]).text
    '2 * (np.exp(x) + x[0])'
    """
    options = options or {}
    first, *rest = [*args, *options.values()]
    operand = literal(first)
    if name in INFIX:
        symbol, level = INFIX[name]
        if name == "power":
            return Formula(f"{operand.binding(ATOM)}**{literal(rest[0]).binding(UNARY)}", level)
        left = operand.binding(level + 1 if level == COMPARE else level)
        return Formula(f"{left} {symbol} {literal(rest[0]).binding(level + 1)}", level)
    if name in PREFIX:
        return Formula(PREFIX[name] + operand.binding(POWER), UNARY)
    if name == "getitem":
        return Formula(f"{operand.binding(ATOM)}[{subscript(rest[0])}]")
    if name == "transpose" and tuple(rest[0]) == (1, 0):
        return Formula(f"{operand.binding(ATOM)}.T")
    if name in METHODS:
        spread = rest[0] if isinstance(rest[0], tuple | list) and rest[0] else rest
        return Formula(f"{operand.binding(ATOM)}.{name}({_listed(spread)})")
    named = [Formula(f"{key}={literal(option).text}") for key, option in options.items()]
    name = "abs" if name == "absolute" else name
    return Formula(f"{prefix}{name}({_listed([*args, *named])})")


def literal(value: object) -> Formula:
    """Python source for a plain value. A Formula stays as it is."""
    if isinstance(value, Formula):
        return value
    if isinstance(value, np.dtype | type):
        return Formula(f"np.{np.dtype(value).name}")
    if isinstance(value, np.generic):
        return Formula(f"np.{value.dtype.name}({literal(shortest(value)).text})")
    if isinstance(value, np.ndarray):
        dtype = "" if value.dtype == np.float64 else f", np.{value.dtype.name}"
        entries = literal(value.tolist()).text if value.size else None
        return Formula(
            f"np.array({entries}{dtype})" if entries else f"np.zeros({value.shape}{dtype})"
        )
    if isinstance(value, list):
        return Formula(f"[{_listed(value)}]")
    if isinstance(value, tuple):
        return Formula(f"({_listed(value)}{',' * (len(value) == 1)})")
    if isinstance(value, dict):
        pairs = (f"{literal(key).text}: {literal(item).text}" for key, item in value.items())
        return Formula(f"{{{', '.join(pairs)}}}")
    text = "..." if value is ... else repr(value)
    if isinstance(value, float) and not math.isfinite(value):
        text = text.replace("inf", "np.inf").replace("nan", "np.nan")
    return Formula(text, UNARY if text.startswith("-") else ATOM)


def shortest(number: np.generic) -> float:
    """The Python number with the fewest digits that turns back into `number`."""
    return float(str(number)) if number.dtype.kind == "f" else number.item()


def subscript(index: object) -> str:
    """What goes between square brackets."""
    if type(index) is tuple and index:
        return ", ".join(literal(i).text if type(i) is tuple else subscript(i) for i in index)
    if not isinstance(index, slice):
        return literal(index).text
    parts = (index.start, index.stop, index.step)
    return ":".join("" if part is None else literal(part).text for part in parts).removesuffix(":")


def _listed(values: Sequence[object]) -> str:
    return ", ".join(literal(value).text for value in values)
