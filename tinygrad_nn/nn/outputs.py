"""Is a model's output a probability or a logit? The computation that made it has the answer.

A logit is a score of any size, which a sigmoid or softmax "squashes" into a probability. We follow
the output back through its last ops, and work out the range in which it must lie.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.ops import OPS, neural
from tinygrad_nn.autograd.recipes import LONGEST, Recipe, is_squash
from tinygrad_nn.autograd.tensor import Formula
from tinygrad_nn.autograd.transforms import as_it_was
from tinygrad_nn.dispatch import Array, DuckArray

RISING: dict[str, Formula] = {"exp": np.exp, "tanh": np.tanh, "relu": neural.relu}


class Range(NamedTuple):
    """Every entry lies from `low` to `high`."""

    low: float = -math.inf
    high: float = math.inf
    squash: str | None = None  # "sigmoid" or "softmax", if the entries come from one
    is_tight: bool = False  # whether they can also come as near to both ends as you like

    @property
    def is_probability(self) -> bool:
        return self.low >= 0 and self.high <= 1 + 1e-12  # a mean's rounding, and no more


ANY = Range()


class Answers(NamedTuple):
    """How to read a model's outputs as classes."""

    one_class: bool  # whether they compete, as in a softmax, or each is a yes or no by itself
    are_logits: bool = False
    squash: str | None = None

    @property
    def cut(self) -> float:
        """An output above this says yes."""
        return 0.0 if self.are_logits else 0.5


def range_of(output: Tensor) -> Range:
    """What is sure about the entries of `output`, whatever the weights and the data.

    >>> range_of(tn.sigmoid(Tensor([[1.0, 2.0]]))[:, 0] / 2)[:3]
    (0.0, 0.5, 'sigmoid')
    """
    return _range_of(output, output.value, {}, 0)


def _range_of(x: Any, value: Array, known: dict[Tensor, Range], depth: int) -> Range:
    made = _making_of(x) if isinstance(x, Tensor) and depth < LONGEST else None
    if made is None:
        return _range_of_source(x, value)
    if is_squash(made.op):
        return Range(0.0, 1.0, made.op.name, is_tight=True)
    if made.op.kind not in ("entrywise", "moves", "collects"):
        return ANY
    if x not in known:
        pairs = zip(made.inputs, made.input_values, strict=True)
        parts = [_range_of(*pair, known, depth + 1) for pair in pairs]
        if made.op.name in RISING or any(part != ANY for part in parts):
            terms = np.size(made.input_values[0]) / max(x.size, 1)
            known[x] = _combined(made.op.name, made.op.kind, parts, terms)
    return known.setdefault(x, ANY)


def _making_of(x: Tensor) -> Recipe | None:
    return Recipe(x.op, x.inputs, x.input_values, x.options, 0) if x.op else x.recipe


def _range_of_source(x: Any, value: Array) -> Range:
    """A constant is what it is. A mask stays a mask, and data without a minus sign is taken so."""
    if isinstance(x, Tensor) and (x.requires_grad or x.is_weight or x.recipe) or not np.size(value):
        return ANY
    if isinstance(value, DuckArray):
        return Range(0.0, 1.0) if value.dtype == bool else ANY
    low, high = float(np.min(value)), float(np.max(value))
    if isinstance(x, Tensor) and x.dtype != bool:
        return Range(0.0) if low >= 0 else ANY
    return Range(0.0, 1.0) if np.result_type(value).kind == "b" else Range(low, high)


def _combined(name: str, kind: str, parts: Sequence[Range], terms: float) -> Range:
    """The range of an op's result, from those of its inputs. A sum adds up `terms` entries."""
    parts = parts[1:] if name == "where" else parts
    first, last = parts[0], parts[-1]
    ends = [end for part in parts for end in part[:2]]
    if name in ("add", "subtract"):
        low, high = last[:2] if name == "add" else (-last.high, -last.low)
        ends = [first.low + low, first.high + high]
    elif name == "multiply" or (name == "divide" and last.low > 0):
        factors = last[:2] if name == "multiply" else (1 / last.low, 1 / last.high)
        ends = [a * b if a and b else 0.0 for a in first[:2] for b in factors]
    elif name in ("negative", "sum"):
        ends = [end * (terms if name == "sum" else -1) for end in ends]
    elif name in RISING:
        with np.errstate(over="ignore"):
            return Range(*RISING[name](np.array(ends)).tolist())
    elif kind != "moves" and name not in ("where", "mean", "max", "min"):
        return ANY
    if any(map(math.isnan, ends)):
        return ANY

    varying = [part for part in parts if part.low < part.high]
    is_clamp = name == "where" and last[:2] != (0, 0)
    is_tight = len(varying) == 1 and varying[0].is_tight and name != "sum" and not is_clamp
    squash = next((part.squash for part in parts if part.squash), None)
    return Range(min(ends), max(ends), squash, is_tight)


def logits_of(output: Any, depth: int = 0) -> Array | None:
    """The logits behind probabilities that have been no more than moved about since the squash."""
    made = _making_of(output) if isinstance(output, Tensor) else None
    if not made or not made.input_values or depth > LONGEST:
        return None
    if is_squash(made.op):
        (value,) = made.input_values
        z = as_it_was(made.inputs[0], value) if output.op else Tensor.holding(value)
        is_as_made = made.op.name == "sigmoid" or (depth == 0 and made.options["axis"] == -1)
        return z if is_as_made else neural.log_softmax(z, **made.options)  # these may be moved
    if made.op.kind != "moves":
        return None
    parts = [logits_of(x, depth + 1) for x in made.inputs]
    return None if any(z is None for z in parts) else made.op(*parts, **made.options)


def is_lone_softmax(output: Tensor) -> bool:
    """Whether it is a softmax over one entry, which is always 1."""
    made = _making_of(output)
    while made and made.op.name == "reshape":
        made = _making_of(made.inputs[0])
    if not (made and is_squash(made.op) and made.op.name == "softmax" and made.input_values):
        return False
    return made.options["axis"] == -1 and made.input_values[0].shape[-1] == 1


def remembered_as(values: np.ndarray, squash: str | None) -> Tensor:
    """Outputs that were gathered as plain numbers, known again as coming from `squash`."""
    output = Tensor.holding(values)
    output.recipe = Recipe(OPS[squash], (), (), {}, 0) if squash else None
    return output
