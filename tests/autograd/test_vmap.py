"""`vmap` gives what a Python loop gives, or refuses."""

import itertools
import random
import tracemalloc
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import tinygrad_nn as tn
from tests.autograd.cases import CASES
from tests.autograd.test_ops import draw, name_of
from tests.autograd.test_whole_gradients import SURE, UNSURE
from tinygrad_nn import Tensor, nn
from tinygrad_nn.dispatch import value_of
from tinygrad_nn.support.nested import leaves, map_leaves

pytestmark = pytest.mark.filterwarnings("ignore:.*To pair them")
RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(4, 3)), RNG.normal(size=(3, 2))


def loop(f, in_axes=None):
    def looped(*args):
        pairs = list(zip(args, in_axes or [0] * len(args), strict=True))
        size = next(len(x) for x, axis in pairs if axis == 0)
        results = [f(*[x[i] if axis == 0 else x for x, axis in pairs]) for i in range(size)]
        return map_leaves(lambda *ys: np.stack(ys), *results)

    return looped


def assert_same(got, expected):
    for a, b in zip(leaves(got), leaves(expected), strict=True):
        assert_allclose(value_of(a), value_of(b), rtol=1e-8, atol=1e-10, strict=True)


def cost_of(f):
    def cost(*xs):
        return sum(
            np.sum(np.sin(y + np.arange(np.size(y)).reshape(np.shape(y)))) for y in leaves(f(*xs))
        )

    return cost


@pytest.mark.parametrize("case", CASES, ids=lambda case: name_of(case.function))
def test_every_op_matches_a_loop(case):
    rng, count = np.random.default_rng(0), len(case.shapes)
    rows = map_leaves(lambda *xs: np.stack(xs), *[draw(case, rng) for _ in range(3)])
    every = tuple(range(count))
    choices = {(0,) * count, (0,) + (None,) * (count - 1), (None,) * (count - 1) + (0,)}
    for axes in choices:
        xs = [x if axis == 0 else x[0] for x, axis in zip(rows, axes, strict=True)]
        for f in (case.call, tn.grad(cost_of(case.call), every)):
            assert_same(tn.vmap(f, axes)(*xs), loop(f, axes)(*xs))
        mapped, looped = (tn.grad(cost_of(m(case.call, axes)), every) for m in (tn.vmap, loop))
        assert_same(mapped(*xs), looped(*xs))
    grid = [np.stack([x, x[::-1]]) for x in rows]
    gradient = tn.grad(cost_of(case.call), every)
    assert_same(tn.vmap(tn.vmap(gradient))(*grid), loop(loop(gradient))(*grid))
    if (9, 9) not in case.shapes:  # never traceable
        assert_same(tn.trace(tn.vmap(gradient), *rows)(*rows), loop(gradient)(*rows))


PICKS = [
    lambda x, i: x[i],
    lambda x, i: x[:, i],
    lambda x, i: x[..., i],
    lambda x, i: x[None, ..., i, :],
    lambda x, i: x[i, :, i],
    lambda x, i: x[:, i, 1],
    lambda x, i: x[1, :, i, None],
    lambda x, i: x[:, np.array([[0], [2]]), i],
    lambda x, i: x[np.array([True, False, True]), i],
    lambda x, i: np.take(x, i, axis=1),
]


@pytest.mark.parametrize("pick", PICKS)
@pytest.mark.parametrize("axes", [(0, 0), (None, 0), (0, None)])
@pytest.mark.parametrize("shape", [(), (2,)])
def test_an_index_may_differ_from_row_to_row(pick, axes, shape):
    x, i = RNG.normal(size=(4, 3, 4, 5)), RNG.integers(-3, 3, (4, *shape))
    x, i = (a if axis == 0 else a[0] for a, axis in zip((x, i), axes, strict=True))
    assert_same(*[m(pick, axes)(Tensor(x), i) for m in (tn.vmap, loop)])
    assert_same(*[tn.grad(cost_of(m(pick, axes)))(x, i) for m in (tn.vmap, loop)])
    assert_same(*[m(tn.grad(cost_of(pick)), axes)(x, i) for m in (tn.vmap, loop)])


@pytest.mark.parametrize(
    "f",
    [
        np.argmax,
        np.argsort,
        lambda x: np.argsort(x, -1, "stable"),
        lambda x: np.searchsorted([-1, 0, 1], np.round(x, 0), side="right"),
        lambda x: np.searchsorted(np.sort(x), x, side="right"),
        np.median,
        special.gamma,
        np.maximum.accumulate,
        sum,
        lambda x: np.sum(x, where=x > 0),
        lambda x: np.cumsum(x, 0, np.float32),
        lambda x: np.isclose(x, 0, atol=abs(x[0])),
    ],
)
def test_functions_without_a_derivative_map_too(f):
    assert_same(tn.vmap(f)(X), loop(f)(X))


def test_axes_and_nests():
    def f(p, scale, shift=0):
        return {"y": p["x"] * p["w"].sum() * scale + shift, "same": scale, "one": 1.0}

    out_axes = {"one": 0, "same": None, "y": -1}
    out = tn.vmap(f, ({"w": None, "x": 1}, None), out_axes)({"x": X, "w": W}, 2.0, shift=1)
    assert_same(out, {"y": X * W.sum() * 2 + 1, "same": 2.0, "one": np.ones(3)})
    assert tn.vmap(np.sum)(X[:0]).shape == (0,)


def test_results_are_arrays_of_their_own():
    results = tn.vmap(lambda x: [x, W, *[x + 1] * 2])(X)
    assert all(y.flags.writeable for y in results)
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations([X, W, *results], 2))


@pytest.mark.parametrize("order", list(itertools.product("vg", repeat=3)), ids="".join)
def test_it_nests_with_itself_and_grad_over_closed_over_tensors(order):
    def run(mapper):
        w, x = Tensor(W), Tensor(np.linspace(-1, 1, 24).reshape(2, 2, 2, 3))

        def wrapped(f, kind):
            if kind == "g":
                return lambda x: tn.grad(lambda z: np.sum(np.sin(f(z * x))))(x)
            return lambda x: mapper(lambda row: f(row * x.sum()) * w[0, 0])(x)

        def f(x):
            return tn.softmax(np.tanh(x @ w)) @ w.T

        for kind in order:
            f = wrapped(f, kind)
        (np.sum(f(x) ** 2) + w.sum()).backward()
        return w.grad, x.grad

    assert_same(run(tn.vmap), run(loop))


def test_a_shared_weight_gets_one_gradient_not_one_for_each_row():
    w, rows = Tensor(np.ones((200, 200))), np.ones((500, 200))
    tracemalloc.start()
    tn.vmap(lambda x: np.tanh(x @ w / 200))(rows).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * w.value.nbytes / 5
    assert_allclose(w.grad, 500 / 200 / np.cosh(1) ** 2)


MODELS = [
    (lambda: [nn.Dense(4, "relu"), nn.LayerNormalization()], RNG.normal(size=(3, 5))),
    (lambda: [nn.Conv2D(2, 2), nn.MaxPooling2D(), nn.Flatten()], RNG.normal(size=(3, 5, 5, 1))),
    (lambda: [nn.Embedding(6, 3), nn.LSTM(2)], RNG.integers(0, 6, (3, 4))),
]


@pytest.mark.parametrize("layers, data", MODELS)
def test_per_example_gradients(layers, data):
    model, labels = nn.Sequential([*layers(), nn.Dense(3, "softmax")]), np.array([2, 0, 1])
    model(data)
    loss = nn.SparseCategoricalCrossentropy()
    gradient = tn.grad(lambda ws, x, y: loss(y[None], model.with_weights(ws)(x[None])))
    got = tn.vmap(gradient, (None, 0, 0))(model.get_weights(), data, labels)
    for i in range(3):
        model.zero_grad()
        loss(labels[i : i + 1], model(data[i : i + 1])).backward()
        for g, w in zip(got, model.weights, strict=True):
            assert_allclose(g[i], w.grad, atol=1e-5, strict=True)
    model.zero_grad()
    tn.vmap(lambda x, y: loss(y[None], model(x[None])))(data, labels).sum().backward()
    for g, w in zip(got, model.weights, strict=True):
        assert_allclose(g.sum(0), w.grad, atol=1e-5, strict=True)
    with pytest.raises(ValueError, match="holds 3 in row 0"):
        tn.vmap(gradient, (None, 0, 0))(model.get_weights(), data, labels + 1)


def through_a_product(x):
    return np.where(x > 0, np.sqrt(x)[:, None] @ np.ones(1), 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("f, x, expected", [*SURE, (through_a_product, [0.0, 4.0], [0, 0.25])])
def test_a_zero_cancels_an_infinite_slope_as_in_a_loop(f, x, expected):
    rows, gradient = np.array([x, np.full(len(x), 4.0)]), tn.grad(lambda x: f(x).sum())
    with np.errstate(all="ignore"):
        expected = np.array([expected, gradient(rows[1])])
        assert_same(tn.vmap(gradient)(rows), expected)
        assert_same(tn.grad(lambda rows: tn.vmap(f)(rows).sum())(rows), expected)
        assert_same(tn.jacobian(f)(rows[0]).reshape(-1, len(x)).sum(0), expected[0])


@pytest.mark.parametrize("f, x", UNSURE)
def test_a_spoiled_row_warns_and_spoils_no_other(f, x):
    with np.errstate(all="ignore"), pytest.warns(RuntimeWarning, match="It starts at"):
        spoiled, fine = tn.vmap(tn.grad(f))(np.array([x, 2.0]))
    assert np.isnan(spoiled) and fine == pytest.approx(tn.grad(f)(2.0))


class Noisy:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, x):
        return x + self.rng.normal()


class Jitter(nn.Layer):
    def call(self, x):
        return x + self.noise()

    def noise(self):
        return RNG.normal()


class InheritedJitter(Jitter):
    pass


class Shared:
    rng = np.random.default_rng(0)


UTILS = types.ModuleType("utils")
UTILS.rng = np.random.default_rng(0)


def add_fresh_noise(x, seed=None):
    return x + np.random.default_rng(seed).normal()


def test_a_generator_that_is_seeded_inside_gives_what_a_loop_does():
    assert_same(*[m(lambda x: add_fresh_noise(x, 0))(X) for m in (tn.vmap, loop)])


def add_in_place(x):
    x += 1
    return x


@pytest.mark.parametrize(
    "f, message",
    [
        (lambda x: x if x[0] > 0 else -x, "np.where"),
        (lambda x: x[x > 0], "np.where"),
        (lambda x: float(x[0]), "plain number"),
        (lambda x: W[np.argmax(x)], "table"),
        (add_in_place, "cannot write"),
        (lambda x: x + np.random.normal(), "random"),
        (lambda x: x + random.random(), "random"),
        (lambda x: [x + RNG.normal() for _ in "a"], "random"),
        (Noisy(), "random"),
        (lambda x: InheritedJitter()(x[None]), "random"),
        (lambda x: x + Shared.rng.normal(), "random"),
        (lambda x: x + UTILS.rng.normal(), "random"),
        (add_fresh_noise, "random"),
        (tn.grad(lambda x: np.sum(add_fresh_noise(x) ** 2)), "random"),
        (lambda x: x + np.random.RandomState().normal(), "random"),
        (lambda x: x + random.Random().random(), "random"),
        (lambda x: nn.Dropout(0.5)(x[None], training=True), "random"),
        (lambda x: None, "return"),
        (lambda x: x @ W.T, r"\(3,\) and \(2, 3\)"),
        (np.linalg.inv, "matrix"),
    ],
)
def test_what_would_differ_from_a_loop_is_refused(f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tn.vmap(f)(X[:3])


@pytest.mark.parametrize(
    "args, axes, message",
    [((X, W), 0, r"\[3, 4\]"), ((X, 1.0), 0, "None in in_axes"), ((X, X), (0,), "one for each")],
)
def test_axes_that_do_not_fit_are_refused(args, axes, message):
    with pytest.raises(ValueError, match=message):
        tn.vmap(np.add, axes)(*args)


def test_it_compiles_under_jit_but_shares_no_draw_there():
    step = tn.jit(lambda rows: tn.vmap(tn.grad(lambda x: np.sin(x).sum()))(rows))
    for shift in range(4):
        assert_same(step(X + shift), np.cos(X + shift))
    assert step.why_eager is None
    with pytest.raises(ValueError, match="random"):
        tn.jit(lambda rows: tn.vmap(lambda x: x + tn.random.normal())(rows))(X)


def test_a_row_cannot_outlive_the_call():
    kept = []
    tn.vmap(lambda x: kept.append(x) or x)(X)
    with pytest.raises(TypeError, match="keep a value"):
        kept[0] + 1
    with pytest.raises(TypeError, match="tn.grad"):
        tn.vmap(lambda x: x.sum().backward())(Tensor(X))


@pytest.mark.parametrize("rows", [X, Tensor(X)])
def test_a_weight_cannot_be_updated_row_by_row(rows):
    w = Tensor(X[0])
    with pytest.raises(TypeError, match="vmap"):
        tn.vmap(lambda x: [w.assign(x), x][1])(rows)
    assert_same(w, X[0])


def masked(g, out, x):
    g[x < 0] = 0
    return g


def test_a_users_op_gets_its_jacobian_and_maps():
    ramp = tn.Op("sum", lambda x: np.maximum(x, 0), masked)
    assert_same(tn.jacobian(ramp)(X[0]), np.diag(1.0 * (X[0] > 0)))
    assert_same(tn.grad(lambda x: tn.vmap(ramp)(x).sum())(X), 1.0 * (X > 0))


def test_the_memory_of_a_tall_jacobian_is_bounded():
    t = np.linspace(0, 1, 6000)
    tracemalloc.start()
    J = tn.jacobian(lambda p: p[0] * np.exp(p[1] * t))(np.array([2.0, 3.0]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < t.size * t.nbytes / 3
    assert_same(J, np.stack([np.exp(3 * t), 2 * t * np.exp(3 * t)], 1))


def test_has_aux():
    def f(x):
        return x**3, {"twice": 2 * x, "note": "text"}

    aux = {"twice": 4.0, "note": "text"}
    assert tn.grad(f, has_aux=True)(2.0) == tn.jacobian(f, has_aux=True)(2.0) == (12, aux)
    assert tn.value_and_grad(f, has_aux=True)(2.0) == ((8, aux), 12)
    assert tn.hessian(f, has_aux=True)(2.0) == (12, aux)
    assert tn.jvp(f, (2.0,), (0.5,), has_aux=True) == (8, 6, aux)
    assert type(tn.hessian(f, has_aux=True)(2.0)[1]["twice"]) is np.float64
    assert tn.grad(lambda x: tn.grad(f, has_aux=True)(x)[1]["twice"])(2.0) == 2
    with pytest.raises(TypeError, match="has_aux"):
        tn.grad(lambda x: (x, x))(2.0)
    with pytest.raises(TypeError, match="extras"):
        tn.grad(np.sin, has_aux=True)(2.0)
