"""`gradcheck`: is this gradient the slope that we measure by nudging the inputs?"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.autograd.modes import no_grad
from tinygrad_nn.autograd.vmap import Function
from tinygrad_nn.checking import slips
from tinygrad_nn.checking.comparing import Comparison
from tinygrad_nn.checking.culprit import blame_an_op
from tinygrad_nn.checking.problems import EngineProblem, HandWrittenProblem, Problem
from tinygrad_nn.checking.report import GradientCheckError, Report, Row
from tinygrad_nn.checking.slopes import STEP
from tinygrad_nn.dispatch import Array, DuckArray, Shape, value_of
from tinygrad_nn.support.nested import Nest, paths
from tinygrad_nn.support.rolling import Order, roll

PAIR_NOTE = "f returned a pair, read as (cost, gradient). For two outputs, return a list instead."
TWO_OUTPUTS_NOTE = "f's pair was read as two outputs: the second has not the size of a gradient."
SMALL = 1000  # a problem of up to so many numbers has every entry checked
SMALL_ARRAY = 20  # and so has an array of up to so many, in any problem


def gradcheck(
    f: Function,
    *args: Nest,
    eps: float = STEP,
    grad: Function | None = None,
    raise_exception: bool = True,
    names: Sequence[str] | None = None,
    every_entry: bool | None = None,
    shapes: Sequence[Shape] | None = None,
    order: Order = "C",
) -> Report:
    """Compare the gradient of `f` at `args` with (f(x + eps) − f(x − eps)) / 2·eps, in float64.

    The gradient is the engine's, unless you give your own: as `grad(*args)`, or by returning the
    pair (cost, gradient) from `f`. Arguments are numbers, arrays, Tensors, or lists, tuples and
    dicts of them; `names` labels them. `every_entry` chooses between all entries and random
    directions, which by default depends on the size. `shapes` and `order` say how one unrolled
    vector is cut into matrices, so that the report can name the wrong one.

    >>> gradcheck(lambda x: np.tanh(x) @ x, [1.0, 2.0]).ok
    True
    >>> cube = tn.Op("cube", lambda x: x**3, lambda g, out, x: g * 2 * x**2)
    >>> gradcheck(lambda x: np.sin(cube(x)), 2.0, raise_exception=False).culprit
    'cube'
    """
    if not 0 < eps < math.inf:
        raise ValueError(f"eps must be a small positive number, such as 1e-4, not {eps!r}.")
    if shapes is not None:
        args = (roll(value_of(args[0]), shapes, order), *args[1:])
        f, grad = _on_blocks(f, order), grad and _on_blocks(grad, order)
    with no_grad(), random.using(0), np.errstate(all="ignore"):
        problem, note = _pose(f, args, grad, order)
        own_names = problem.names(problem.places)
        names = own_names if names is None else names
        if len(names) != len(own_names):
            raise ValueError(f"Got {len(names)} names for the arrays {own_names}.")
        report = _check(problem, names, eps, every_entry)
        if report.kinks and report.ok:
            report = _check_beside_kinks(report, problem, names, eps)
    if note == TWO_OUTPUTS_NOTE or (note and not report.ok):
        report.notes.append(note)
    if fixed := problem.names(problem.integers):
        report.notes.append(f"Held fixed, since they are integers: {', '.join(fixed)}.")
    if raise_exception and not report.ok:
        raise GradientCheckError(report)
    return report


def _pose(f: Function, args: Nest, grad: Function | None, order: Order) -> tuple[Problem, str]:
    """Whose gradient is to be checked; and if `f` returns a pair, a note on how that was read."""
    if grad is not None:
        return HandWrittenProblem(f, args, grad, order), ""

    def second_of_pair(*args: Nest) -> Nest:
        result = f(*args)
        is_pair = type(result) is tuple and len(result) == 2
        return result[1] if is_pair and not paths(result[1], DuckArray) else None

    note = ""
    if not paths(args, DuckArray):  # on plain arrays it may give (cost, gradient), as for SciPy
        with suppress(Exception):  # then it is no such function, and the engine's call will say why
            problem = HandWrittenProblem(f, args, second_of_pair, order)
            problem.output()
            note = TWO_OUTPUTS_NOTE
            problem.claim(np.ones(()))  # which fails unless the sizes fit
            return problem, PAIR_NOTE
    return EngineProblem(f, args), note


def _check(problem: Problem, names: Sequence[str], eps: float, every: bool | None) -> Report:
    rng = np.random.default_rng(0)
    output = np.array(problem.output())
    if not np.isfinite(output).all():
        return Report(False, notes=["The function's value is NaN or infinite at this point."])
    if any(not np.array_equal(problem.output(), output) for _ in range(4)):
        note = "The function is random: the same inputs gave different results. Seed it inside."
        return Report(False, notes=[note])

    # Never ones: the slopes of a softmax add up to zero, so a rule of all zeros would pass.
    weights = rng.uniform(0.5, 1.5, output.shape) if output.size > 1 else np.ones(output.shape)
    claims = problem.claim(weights)

    # Rounding limits what a difference can show: by the coarsest float, and the largest terms.
    dtypes = {np.dtype(float), output.dtype, *(node.dtype for node in problem.nodes)}
    precision = min(dtype for dtype in dtypes if dtype.kind == "f")
    size = max(float(np.vdot(abs(output), weights)), problem.inner_size)

    def f() -> float:
        return float(np.vdot(problem.output(), weights))

    every = sum(x.size for x in problem.arrays) <= SMALL if every is None else every
    report = Report(True, every_entry=every)
    for name, x, claimed in zip(names, problem.arrays, claims, strict=True):
        if claimed.shape != x.shape:
            why = f"it has shape {claimed.shape}, not {x.shape}. Is it transposed?"
            return Report(False, culprit=name, notes=[f"The gradient of {name} is wrong: {why}"])
        if x.size == 0:
            continue
        comparison = Comparison(f, x, claimed, size, precision, eps)
        if every or x.size <= SMALL_ARRAY:
            sides = problem.both_sides(x, eps * comparison.scales, weights)
            readings = [comparison.entry(i, sides.get(i)) for i in range(x.size)]
        else:
            readings = comparison.sample(rng)
        # Where several kinks meet, the chain rule may land outside the one-sided slopes.
        readings = [r._replace(numeric=math.nan, agrees=True) if r.is_kink else r for r in readings]
        row = Row(name, x.shape, readings)
        report.rows.append(row)
        report.ok = report.ok and row.ok
        if not row.ok and isinstance(problem, HandWrittenProblem):
            report.culprit = report.culprit or name
            report.notes.append(slips.diagnose(row, x, claimed))

    if isinstance(problem, EngineProblem):
        blame_an_op(report, problem.nodes, claims, rng)
    return report


def _check_beside_kinks(
    report: Report, problem: Problem, names: Sequence[str], eps: float
) -> Report:
    """A kink can neither prove nor refute a gradient, so ask a point nearby."""
    rng = np.random.default_rng(1)
    for x in problem.arrays:
        x += 1e-3 * rng.uniform(0.1, 1, x.shape) * np.where(x == 0, 1, -x)
    nearby = _check(problem, names, eps, None)
    if nearby.ok or not nearby.rows:  # no rows: the function is not defined there
        return report
    nearby.notes.append("The given point is on a kink, so this check was made just beside it.")
    return nearby


def _on_blocks(function: Function, order: Order) -> Function:
    def on_blocks(block: list[Array], *rest: Nest) -> Nest:
        return function(np.concatenate([np.ravel(x, order) for x in block]), *rest)

    return on_blocks
