"""The checker must pass all correct code, fail all wrong code, and say why."""

import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor
from tinygrad_nn.autograd.modes import scope, setting


def check(*args, **options):
    return tn.gradcheck(*args, raise_exception=False, **options)


def off_by(factor):
    """The identity, with a rule that is `factor` times too large."""
    return tn.Op("faulty", lambda x: x * 1, lambda g, out, x: g * factor)


X = np.random.default_rng(0).normal(size=6)
HALF = np.linspace(0.1, 2, 6, dtype=np.float32)
HARD = {
    "float32 data": (lambda x: np.tanh(x * HALF).sum(), HALF),
    "beside a kink": (lambda x: tn.relu(x) + x, [1e-7, -1e-7, 3e-6, 1e-12]),
    "tiny inputs": (np.log, [1e-8, 3e-9]),
    "minute inputs": (np.sqrt, 1e-100),
    "huge inputs": (np.square, [1e12, -3e12]),
    "fast waves": (np.sin, 1e7),
    "huge outputs": (np.exp, 600.0),
    "tiny outputs": (lambda x: 1e-30 * np.sin(x), X),
    "a large offset": (lambda x: 1e9 + np.sum(x**2), X),
    "cancellation": (lambda x: (x + 1e8) - 1e8, X),
    "steep": (lambda x: np.tanh(1e7 * x), [0.0, 1e-7]),
    "saturated": (lambda x: 1 - tn.sigmoid(x), 22.0),
    "near a pole": (lambda x: 1 / (x - 1), 1 + 1e-6),
}
ZERO = {
    "softmax sums to one": (lambda x: tn.softmax(x).sum(), X),
    "centred": (lambda x: (x - x.mean()).sum(), np.random.default_rng(1).normal(size=100)),
    "minimum": (lambda x: np.sum(x**2), np.zeros(3)),
    "inflection": (lambda x: x**3, 0.0),
    "constant": (lambda x: 3.0, X),
    "dead": (tn.relu, [-1.0, -1e-3]),
    "fully saturated": (lambda x: 1 - np.tanh(x), [15.0, 17.0, 19.0, 30.0]),
    "sure and right": (lambda x: -tn.log_softmax(x)[0], [30.0, 0.0, 1.0]),
    "cast": (lambda x: np.tanh(3 * x.astype(np.float32)).sum(), X),
}


@pytest.mark.parametrize("name", [*HARD, *ZERO])
def test_correct_code_passes(name):
    report = tn.gradcheck(*(HARD | ZERO)[name])
    assert report.ok and report.culprit is None


@pytest.mark.parametrize("factor", [2, 0, -1, 1.01])
@pytest.mark.parametrize("name", HARD)
def test_differences_alone_catch_a_wrong_gradient(name, factor):
    f, x = HARD[name]

    def cost(x):
        return np.sum(f(x))

    assert not check(cost, x, grad=lambda x: factor * tn.grad(cost)(x))


def test_the_tolerance_follows_each_entry():
    slopes = np.array([1.0, 1e-7])
    report = check(lambda x: slopes @ x, [1.0, 1.0], grad=lambda x: slopes * [1, 2])
    assert not report.ok and "[1]" in str(report)


@pytest.mark.parametrize("f", [tn.relu, abs, np.sign, lambda x: x**1.5, lambda x: x.clip(0, 9)])
def test_a_kink_passes_and_is_listed(f):
    report = tn.gradcheck(f, np.array([1.5, 0.0, 2.5]), names=["x"])
    assert report.kinks == [("x", (1,))]
    assert report.relative_difference < 1e-8


def test_a_kink_does_not_hide_a_wrong_rule():
    assert not check(tn.Op("flat", tn.relu, lambda g, out, x: 0 * g), 0.0)
    assert not check(tn.Op("spike", tn.relu, lambda g, out, x: g * ((x > 0) + 5 * (x == 0))), 0.0)
    assert not check(lambda x: tn.relu(x) - tn.relu(-x), 0.0)  # this is x, whose slope is not 0


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("seed", range(3))
def test_deep_relu_networks_with_zero_biases_pass(seed, width):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(20, width)).astype(np.float32)
    data[0] = 0
    layers = [(rng.normal(size=(width, width)) / width**0.5, np.zeros(width)) for _ in range(8)]

    def loss(layers):
        a = data
        for w, b in layers:
            a = tn.relu(a @ w + b)
        return np.mean((a - 1) ** 2)

    assert tn.gradcheck(loss, layers).kinks


def test_a_softmax_with_no_backward_fails():
    lazy = tn.Op("lazy", tn.softmax, lambda g, out, x: 0 * g)
    with pytest.raises(tn.GradientCheckError, match="lazy") as caught:
        tn.gradcheck(lazy, X)
    assert caught.value.report.culprit == "lazy"


def test_the_culprit_and_its_layer_are_named():
    def loss(weights):
        with setting(scope, ("net", "hidden")):
            a = off_by(1.1)(np.tanh(X @ weights["hidden/kernel"]))
        return np.sum(np.exp(a) * weights["out/kernel"])

    report = check(loss, {"hidden/kernel": np.eye(6), "out/kernel": X})
    assert (report.culprit, report.layer) == ("faulty", "net/hidden")
    verdicts = [(row.name, row.ok) for row in report.rows]
    assert verdicts == [("hidden/kernel", False), ("out/kernel", True)]


def test_errors_that_the_graph_hides_are_found():
    assert check(lambda x: off_by(-1)(off_by(-1)(x)), X).culprit == "faulty"
    assert check(lambda x: x + 1e-12 * off_by(2)(x), X).culprit == "faulty"
    assert check(tn.Op("forgot_g", np.sin, lambda g, out, x: np.cos(x)), 1.0).culprit == "forgot_g"


@pytest.mark.filterwarnings("ignore:A gradient is not finite")
def test_a_nan_gradient_fails():
    assert check(lambda x: off_by(math.nan)(x).sum(), X).culprit == "faulty"


def test_a_cut_graph_is_explained():
    report = check(lambda x: x * x.detach(), X)
    assert not report.ok and report.culprit is None and "detach" in str(report)


def test_a_random_function_is_reported_but_our_own_draws_are_held_fixed():
    rng = np.random.default_rng(0)
    assert "random" in str(check(lambda x: x * rng.random(6), X))
    assert check(lambda x: x * tn.random.generator().random(6), X)


def test_nothing_of_the_users_is_touched():
    w, other = Tensor(HALF), Tensor(2.0)
    states = tn.random.generator().bit_generator.state, np.random.get_state()[1].tolist()
    tn.gradcheck(lambda w: w * other * tn.random.generator().random(), w)
    assert w.grad is None and other.grad is None and np.array_equal(w.data, HALF)
    assert states == (tn.random.generator().bit_generator.state, np.random.get_state()[1].tolist())


def test_arguments_of_every_form():
    def f(p, labels, mode):
        return p["w"][0][labels] * p["b"], p["w"][1].exp()

    report = tn.gradcheck(f, {"w": (X, Tensor(1.0, name="gain")), "b": 2.0}, [0, 0, 3], "fast")
    assert [row.name for row in report.rows] == ["p['w'][0]", "gain", "p['b']"]
    assert "integers: labels" in str(report)
    assert tn.gradcheck(tn.grad(lambda x: np.sin(x).prod()), X)
    assert tn.gradcheck(lambda x: x @ x, [[1, 2], [3, 4]]).rows[0].shape == (2, 2)
    assert tn.gradcheck(lambda x: x * x, np.arange(6.0).reshape(2, 3).T)


def test_a_check_of_nothing_is_refused():
    w = Tensor(X)
    with pytest.raises(ValueError, match="not its own argument"):
        tn.gradcheck(lambda _: w * 2, w)
    with pytest.raises(ValueError, match="no numbers"):
        tn.gradcheck(lambda: w * 2)


def test_directions_find_the_one_wrong_entry_of_a_large_problem():
    x = np.random.default_rng(0).normal(size=(100, 100))
    error = np.zeros_like(x)
    error[37, 58] = 0.1
    report = check(lambda x: np.sin(x).sum(), x, grad=lambda x: np.cos(x) + error)
    assert not report.ok and "random directions" in str(report) and "[37, 58]" in str(report)
    assert len(tn.gradcheck(np.sin, x[:11], every_entry=True).rows[0].readings) == 1100


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.where(x > 0, np.exp(x), x * np.ones((4, 1, 1))).max(axis=(0, -1)),
        lambda x: tn.log_softmax(np.ones((5, 2)) @ x @ x.T)[[0, 1], [1, 1]].mean(),
        lambda x: np.concatenate([x.ravel(), x[0] @ x.T]).cumsum() * x.sum(),
    ],
)
def test_a_stack_of_copies_gives_what_each_copy_would(f):
    copies = np.random.default_rng(0).normal(size=(3, 2, 3))
    together = tn.vmap(f)(Tensor.holding(copies)).value
    np.testing.assert_allclose(together, [f(copy) for copy in copies])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (np.sum(x**2), np.sum(x)),
        lambda x: (np.sum(x**2), np.outer(x, x)),
        lambda x: (np.sin(x), np.cos(x) * 3),
        lambda x: (np.sum(x**2), x * Tensor(3.0)),
        lambda x: (x.relu().sum(), x * 3),
    ],
)
def test_a_pair_that_cannot_be_cost_and_gradient_is_two_outputs(f):
    assert check(f, X).ok
    assert check(lambda x: f(off_by(2)(x)), X).culprit == "faulty"


def test_the_report_says_how_a_pair_was_read():
    assert "two outputs" in str(check(lambda x: (np.sum(x**2), 2 * x[1:]), X))
    assert not check(lambda x: (np.sum(x**2), 3 * x), X).ok
