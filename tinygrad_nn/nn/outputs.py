"""Is a model's output a probability or a logit? The computation that made it has the answer.

A logit is a score of any size, which a sigmoid or softmax "squashes" into a probability. We follow
the output back to the last weights, and try the ops in between on extreme scores.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.autograd import Tensor, grad, no_grad
from tinygrad_nn.autograd.modes import recording, setting
from tinygrad_nn.autograd.ops import OPS, neural
from tinygrad_nn.autograd.recipes import LONGEST, SQUASHES, Recipe, is_data, is_learned, is_squash
from tinygrad_nn.autograd.vmap import as_it_was
from tinygrad_nn.dispatch import Array, DuckArray, Shape

# Only after one of these can an output be held within [0, 1].
BOUNDING = {*SQUASHES, "log_softmax", "exp", "power", "tanh", "erf", "normal_cdf", "minimum"}


class Range(NamedTuple):
    """How low and how high an output's entries can go."""

    low: float = -math.inf
    high: float = math.inf
    squash: str | None = None  # "sigmoid" or "softmax", if the entries come from one
    is_masked: bool = False  # whether some were dropped on the way
    compete: bool = False  # whether a row's sum is at most 1, as after a softmax written by hand

    @property
    def is_probability(self) -> bool:
        rounding = 1e-12 if self.is_masked else 1e-6  # dropout scales up, however slightly
        return self.low >= 0 and self.high <= 1 + rounding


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
    """What `output` can hold, whatever the weights and the data.

    >>> range_of(tn.sigmoid(Tensor([[1.0, 2.0]]))[:, 0] / 2)[1:3]
    (0.5, 'sigmoid')
    """
    steps: dict[Tensor, Recipe] = {}
    _follow_back(output, steps, 0)
    if not steps:  # it comes straight from weights, or from the user
        return Range()
    names = [made.op.name for made in steps.values() if made.op.kind != "unknown"]
    is_own_on_trial = len(names) < len(steps) and not output.op  # it is not run again in training
    if BOUNDING.isdisjoint(names) and not is_own_on_trial:
        return Range()
    squash = next((name for name in SQUASHES if name in names), None)
    if all(is_squash(made.op) or _only_moves(made, steps) for made in steps.values()):
        return Range(0.0, 1.0, squash)
    # Try the extremes, of the logits and of all else that could vary; then enough random scores.
    generator, found = np.random.default_rng(0), []
    extremes = [(50, -50), (50, 50), (-50, 50), (-50, -50)]
    for logit, other in extremes + [(None, None)] * (2 + 64 // max(output.size, 1)):
        try:
            found.append(_tried(steps, logit, other, generator)[output])
        except Exception:  # an op of the user's may refuse such values
            return Range(squash=squash)
        if isinstance(found[-1], DuckArray):  # a traced index picked from the entries
            return Range(0.0, math.inf, squash)
        if np.any(found[-1] < -1e-6):
            return Range(squash=squash)
    values = [value for made in steps.values() for value in made.input_values]
    high = float(np.nan_to_num(found).max(initial=0))
    is_masked, sums = any(map(_is_mask, values)), np.nansum(found, axis=-1)
    if is_masked and not isinstance(output.value, DuckArray):  # a trial's masks defeat a clip
        return Range(0.0, high, squash, True, np.allclose(output.value.sum(-1), 1, atol=1e-3))
    return Range(0.0, high, squash, is_masked, bool(sums.max(initial=0) < 1.01))


def unaided(output: Tensor) -> Answers:
    """How to read outputs as classes with no loss to go by: as logits, unless they are squashed."""
    known, are_several = range_of(output), output.ndim > 1 and output.shape[-1] > 1
    if not known.is_probability:
        return Answers(are_several, are_logits=True)
    compete = known.squash == "softmax" if known.squash else known.compete
    return Answers(are_several and compete, False, known.squash)


def by_trial(loss: Callable[..., Tensor], output: Tensor) -> Answers:
    """How a loss of the user's reads outputs, going by what it makes of some made-up ones."""
    plain = unaided(output)
    if not plain.are_logits:
        return plain
    classes = output.shape[-1] if plain.one_class else 2
    rows = classes + 1 if plain.one_class and output.ndim == 2 and classes < 64 else 2  # no square
    places = np.arange(rows * math.prod(output.shape[1:])).reshape(rows, *output.shape[1:])
    is_yes = places % classes == (places // classes % classes if plain.one_class else 0)

    def batch(no: int, at_no: float, at_yes: float) -> tuple[np.ndarray, np.ndarray]:
        """Targets of `no` and 1, with these outputs for each."""
        return np.where(is_yes, 1, no), np.where(is_yes, at_yes, at_no)

    def cost(*case: Any) -> float:
        return loss(*batch(*case)).item()

    def push(*case: Any) -> float:
        """How hard the loss pushes down the outputs that should say no."""
        return grad(loss, 1)(*batch(*case))[~is_yes].mean() if math.isfinite(cost(*case)) else 0

    for no in (0, -1):
        with suppress(Exception), no_grad(), np.errstate(all="ignore"):  # it may refuse these
            if not (in_a_tie := push(no, 0.25, 0.25)) > 0:
                continue
            if plain.one_class and push(no, 0.25, 12.0) < in_a_tie * (1 - 1e-6):
                return plain  # it eases off when the right one is ahead, so they compete
            # No probabilities beat 0 and 1. A lower logit does, unless any right sign is perfect.
            best, low, lower = (cost(no, at_no, 1.0) for at_no in (0.0, -1.0, -3.3))
            if 0 <= low < best or lower < best or cost(no, -0.25, 0.25) <= best:
                return Answers(one_class=False, are_logits=True)
            break
    return Answers(plain.one_class, are_logits=plain.one_class)


def _is_mask(value: Array) -> bool:
    return getattr(value, "dtype", None) == np.dtype(bool)


def _making_of(x: object) -> Recipe | None:
    if not isinstance(x, Tensor):
        return None
    return Recipe(x.op, x.inputs, x.input_values, x.options, 0) if x.op else x.recipe or None


def _follow_back(x: Any, steps: dict[Tensor, Recipe], depth: int) -> None:
    """Put into `steps` each op since the last weights or squashes, after those of its inputs."""
    made = _making_of(x)
    if made and x not in steps and depth < LONGEST:
        if not is_squash(made.op):
            if any(map(is_learned, made.inputs)):
                return
            for source in made.inputs:
                _follow_back(source, steps, depth + 1)
        steps[x] = made


def _only_moves(made: Recipe, steps: dict[Tensor, Recipe]) -> bool:
    return made.op.kind == "moves" and all(_making_of(x) and x in steps for x in made.inputs)


@no_grad()
@np.errstate(all="ignore")
def _tried(
    steps: dict[Tensor, Recipe],
    logit: int | None,
    other: int | None,
    generator: np.random.Generator,
) -> dict[Any, Array]:
    """Each step's result, with every logit and every other variable at these values, or random."""
    results: dict[Any, Array] = {}

    def filled(shape: Shape, score: int | None) -> np.ndarray:
        return generator.normal(0, 20, shape) if score is None else np.full(shape, float(score))

    def varied(x: Any, value: Array) -> Array:
        if _is_mask(value):
            return filled(value.shape, other) > 0
        if not isinstance(x, DuckArray):
            return value  # a constant
        if x not in results:
            results[x] = filled(value.shape, other)
            if is_data(x) and not isinstance(value, DuckArray) and np.all(abs(value - 0.5) <= 0.5):
                results[x] = abs(results[x])  # a mask, or other data within [0, 1]
        return results[x]

    for x, made in steps.items():
        inputs = map(varied, made.inputs, made.input_values)
        values = [filled(x.shape, logit)] if is_squash(made.op) else inputs
        results[x] = made.op.forward(*values, **made.options)
    return results


def logits_of(output: Any, depth: int = 0) -> Array | None:
    """The logits behind probabilities that have been no more than moved about since the squash."""
    made = _making_of(output)
    if not made or not made.input_values or depth > LONGEST:
        return None
    if made.op.name == "argument" or (output.requires_grad and not output.op):
        return None  # its own gradient is wanted, and the logits would bypass it
    if is_squash(made.op):
        (value,) = made.input_values
        z = as_it_was(made.inputs[0], value) if output.op else Tensor.holding(value)
        is_as_made = made.op.name == "sigmoid" or (depth == 0 and made.options["axis"] == -1)
        return z if is_as_made else neural.log_softmax(z, **made.options)  # these may be moved
    if made.op.kind != "moves":
        return None
    parts = [logits_of(x, depth + 1) for x in made.inputs]
    if any(z is None for z in parts):
        return None
    with setting(recording, output.requires_grad and recording.get()):
        return made.op(*parts, **made.options)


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
    options = {"axis": -1} if squash == "softmax" else {}
    output.recipe = Recipe(OPS[squash], (), (), options, 0) if squash else None
    return output
