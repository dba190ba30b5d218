"""Every op: its value against NumPy, and two orders of derivative against finite differences."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as shapes_of
from scipy import special

import tinygrad_nn as tn
from tests.autograd.cases import CASES, REDUCTIONS, SPANS, UFUNCS, Case, label, on
from tinygrad_nn import Tensor
from tinygrad_nn.autograd.ops import OPS, neural
from tinygrad_nn.autograd.protocols import NUMPY, SCIPY
from tinygrad_nn.autograd.walk import topological_order
from tinygrad_nn.dispatch import value_of
from tinygrad_nn.support.nested import leaves

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=8)
pytestmark = pytest.mark.filterwarnings("ignore:.*To pair them")


def name_of(thing):
    return thing.name if isinstance(thing, tn.Op) else label(thing)


def draw(case, rng):
    return [rng.uniform(*case.span, shape)[()] for shape in case.shapes]


def slope(f, xs, ways, h=1e-6):
    ahead, behind = ([x + t * way for x, way in zip(xs, ways, strict=True)] for t in (h, -h))
    return (f(ahead) - f(behind)) / (2 * h)


def verify(case, seed=0):
    rng = np.random.default_rng(seed)
    xs = draw(case, rng)
    expected = leaves(case.call(*xs))
    for got, wanted in zip(leaves(case.call(*map(Tensor, xs))), expected, strict=True):
        np.testing.assert_allclose(value_of(got), wanted, rtol=1e-12, atol=1e-13, strict=True)

    weights = [rng.normal(size=np.shape(y)) for y in expected]
    ways = [rng.normal(size=np.shape(x)) for x in xs]

    def value(xs):  # squared, so that the gradient reaching the op has a slope of its own
        pairs = zip(weights, leaves(case.call(*xs)), strict=True)
        return sum(np.sum(w * (y + y * y / 8)) for w, y in pairs)

    def first(xs):
        return sum(np.sum(g * way) for g, way in zip(tn.grad(value)(xs), ways, strict=True))

    for f in (value, first):
        gradient = tn.grad(f)(xs)
        assert [g.shape for g in gradient] == [x.shape for x in xs]
        analytic = sum(np.sum(g * way) for g, way in zip(gradient, ways, strict=True))
        assert analytic == pytest.approx(slope(f, xs, ways), rel=1e-5, abs=1e-6)


every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: name_of(case.function))


@every_case
def test_value_and_derivatives(case):
    verify(case)


@every_case
def test_float32_stays_float32(case):
    xs = [Tensor(x, dtype=np.float32) for x in draw(case, np.random.default_rng(0))]
    for y in leaves(case.call(*xs)):
        if isinstance(y, Tensor):
            assert y.dtype == np.float32
            y.sum().backward()
    assert all(x.grad is None or (x.grad.dtype, x.grad.shape) == (x.dtype, x.shape) for x in xs)


def test_the_checker_raises_no_false_alarm_on_any_case():
    for case in CASES:
        xs = draw(case, np.random.default_rng(1))
        if any(x.size for x in xs) and leaves(case.call(*xs)):
            assert tn.gradcheck(case.call, *xs)


@pytest.mark.parametrize("function", UFUNCS, ids=label)
@seeded
@given(st.data(), st.integers(0, 999))
def test_broadcasting(function, data, seed):
    fitting = shapes_of.mutually_broadcastable_shapes(
        num_shapes=function.nin, min_side=0, max_side=3, max_dims=3
    )
    shapes = data.draw(fitting).input_shapes
    verify(Case(function, function, shapes, SPANS.get(function, (-2, 2))), seed)


@pytest.mark.parametrize("function", REDUCTIONS, ids=label)
@seeded
@given(st.data(), shapes_of.array_shapes(min_dims=0, max_dims=3, max_side=3), st.booleans())
def test_any_axes(function, data, shape, keepdims):
    axis = data.draw(st.none() | shapes_of.valid_tuple_axes(len(shape)))
    verify(on(shape, function, axis=axis, keepdims=keepdims))


def cases_by_op():
    found = {}
    for case in CASES:
        outputs = leaves(case.call(*map(Tensor, draw(case, np.random.default_rng(0)))))
        for node in (
            node for y in outputs if isinstance(y, Tensor) for node in topological_order(y)
        ):
            for position, x in enumerate(node.inputs):
                if getattr(x, "requires_grad", False):
                    found.setdefault((node.op.name, position), []).append(case)
    return found


USES = cases_by_op()
# Networks register ops of their own, which their tests cover.
ENGINE_OPS = {
    name: op
    for name, op in OPS.items()
    if op.rules[0].__module__.startswith("tinygrad_nn.autograd")
}
RULES = [(name, i) for name, op in ENGINE_OPS.items() for i in range(len(op.rules))]
RULES.remove(("zeta", 0))  # only in the derivatives of digamma
RULES.remove(("where", 0))  # the condition
RULES.remove(("sparse_cross_entropy", 1))  # the labels


def test_every_table_entry_has_a_case():
    assert set(NUMPY) - {case.function for case in CASES} == set()
    assert set(SCIPY) - {name_of(case.function) for case in CASES} == set()
    assert set(RULES) - set(USES) == set()


@pytest.mark.parametrize(("name", "position"), RULES)
def test_a_planted_wrong_rule_is_caught_and_named(name, position, monkeypatch):
    rules = list(OPS[name].rules)
    right = rules[position]
    rules[position] = lambda *args, **options: right(*args, **options) * 1.01 + 0.01
    monkeypatch.setattr(OPS[name], "rules", rules)
    case = next(case for case in USES[name, position] if all(map(math.prod, case.shapes)))
    with pytest.raises(AssertionError):
        verify(case)
    xs = draw(case, np.random.default_rng(0))
    assert tn.gradcheck(case.call, *xs, raise_exception=False).culprit == name


X = np.linspace(-30, 30, 120).reshape(40, 3)
Y = np.eye(3)[np.arange(40) % 3]


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        (tn.sigmoid(X), special.expit(X)),
        (tn.softplus(X), np.logaddexp(0, X)),
        (tn.silu(X), X * special.expit(X)),
        (tn.gelu(X), X * special.ndtr(X)),
        (tn.elu(X, 0.5), np.maximum(X, 0) + 0.5 * np.expm1(np.minimum(X, 0))),
        (tn.leaky_relu(X, 0.1), np.maximum(X, 0.1 * X)),
        (tn.softmax(X), special.softmax(X, -1)),
        (tn.log_softmax(X), special.log_softmax(X, -1)),
        (tn.logsumexp(X, 0), special.logsumexp(X, 0)),
        (neural.sigmoid_cross_entropy(X, Y), -special.log_expit(X * (2 * Y - 1))),
        (neural.softmax_cross_entropy(X, Y), -special.log_softmax(X, -1)[Y > 0]),
    ],
)
def test_what_numpy_lacks_matches_scipy(ours, expected):
    np.testing.assert_allclose(ours, expected, rtol=1e-10)
