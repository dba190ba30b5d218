"""The lecture's equations agree with autograd, with finite differences and with each other."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import diagnose, nn, theta

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(7, 3)), np.arange(7) % 4
Y = np.eye(4)[LABELS]
THETAS = [RNG.normal(size=shape) for shape in [(5, 4), (2, 6), (4, 3)]]


def test_a_network_holds_the_same_function():
    net, working = theta.from_thetas(THETAS), theta.forward(THETAS, X)
    assert_array_equal(theta.unroll(theta.to_thetas(net)), theta.unroll(THETAS))
    assert_allclose(net.predict(X), working.h, rtol=1e-12)
    assert [working.a[n].shape[1] for n in (1, 2, 3, 4)] == [4, 6, 3, 4]
    assert all((working.a[n][:, 0] == 1).all() for n in (1, 2, 3))


def test_cost_is_the_lectures_formula():
    h = theta.from_thetas(THETAS).predict(X)
    data_term = -np.sum(Y * np.log(h) + (1 - Y) * np.log(1 - h)) / 7
    penalty = 3 / 14 * sum(np.sum(matrix[:, 1:] ** 2) for matrix in THETAS)
    assert theta.cost(THETAS, X, Y, lam=3) == pytest.approx(data_term + penalty)
    assert theta.cost([[[0, 1000]]], [[1]], [0]) == 1000


@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
@pytest.mark.parametrize("hidden", ["sigmoid", "tanh", "relu", "linear"])
def test_delta_and_gradients_agree_with_autograd(hidden, output):
    net = theta.from_thetas(THETAS, hidden, output)
    loss, scale = (
        ("binary_crossentropy", 4) if output == "sigmoid" else ("categorical_crossentropy", 1)
    )
    a, z = X, {}
    for number, layer in enumerate(net.layers, start=2):
        layer.kernel_regularizer = diagnose.l2_from_lambda(2.0, 7, loss, outputs=4)
        z[number] = a @ layer.kernel + layer.bias
        a = layer.activation(z[number])
    net.compile(loss=loss)
    J = scale * net.compute_loss(X, Y, y_pred=a)
    J.backward()

    working = theta.backprop(net, X, Y, lam=2.0)
    assert theta.cost(net, X, Y, lam=2.0) == pytest.approx(J.item())
    assert sorted(working.delta) == sorted(working.z) == [2, 3, 4]
    for number, layer in enumerate(net.layers, start=2):
        assert_allclose(working.delta[number], 7 * z[number].grad, atol=1e-12)
        expected = np.column_stack([layer.bias.grad, layer.kernel.grad.T])
        assert_allclose(working.gradients[number - 2], expected, atol=1e-12)


def test_example_by_example_equals_the_batch():
    each = [theta.unroll(theta.backprop(THETAS, X[i], Y[i]).gradients) for i in range(7)]
    assert_allclose(np.mean(each, axis=0), theta.unroll(theta.backprop(THETAS, X, Y).gradients))


@pytest.mark.parametrize("order", ["F", "C"])
def test_objective_passes_the_gradient_check(order):
    net, vector = theta.from_thetas(THETAS), theta.unroll(THETAS, order)
    assert vector[1] == THETAS[0][(1, 0) if order == "F" else (0, 1)]
    J = theta.objective(net, X, Y, lam=3.0, order=order)
    assert J(vector)[0] == pytest.approx(theta.cost(net, X, Y, lam=3.0))
    report = tn.gradcheck(lambda v: J(v)[0], vector, grad=lambda v: J(v)[1], eps=1e-4)
    assert report.relative_difference < 1e-9
    assert_array_equal(theta.unroll(theta.to_thetas(net), order), vector)


def test_a_function_that_returns_cost_and_gradient_is_checked_as_it_is():
    J, vector = theta.objective(THETAS, X, Y, lam=3.0), theta.unroll(THETAS)
    assert tn.gradcheck(J, vector, eps=1e-4).relative_difference < 1e-9
    assert tn.gradcheck(J, vector, shapes=[matrix.shape for matrix in THETAS], order="F")
    assert tn.gradcheck(J, vector, grad=lambda v: J(v)[1])
    for wrong in lambda v: (J(v)[0], 7 * J(v)[1]), lambda v: (v @ v, 14 * v):
        with pytest.raises(tn.GradientCheckError, match="7 times the true gradient"):
            tn.gradcheck(wrong, vector)


def test_the_docs_recipe_for_the_exercises_labels():
    page = (Path(__file__).parents[2] / "docs" / "course.md").read_text(encoding="utf-8")
    recipe = re.search(r"`([^`]*% 10)`", page)[1]
    for digits in [0, 1, 9], [10, 1, 9]:
        assert eval(recipe, {"y": np.array(digits, np.uint8)}).tolist() == [9, 0, 8]


def test_random_thetas_fill_their_range_and_follow_the_seed():
    first = theta.unroll(theta.random_thetas([400, 25, 10], 0.12))
    assert -0.12 <= first.min() < -0.119 and 0.119 < first.max() <= 0.12
    tn.random.set_seed(0)
    assert_array_equal(theta.unroll(theta.random_thetas([400, 25, 10], 0.12)), first)


@pytest.mark.parametrize("y", [LABELS, LABELS[:, None], list(LABELS), pd.DataFrame(Y == 1)])
def test_data_as_users_hold_it(y):
    assert theta.cost(THETAS, pd.DataFrame(X), y) == pytest.approx(theta.cost(THETAS, X, Y))


def test_the_working_is_shown_in_the_order_it_is_done():
    lines = str(theta.backprop(THETAS, X, Y)).splitlines()[2:]
    expected = "a(1) z(2) a(2) z(3) a(3) z(4) a(4) delta(4) delta(3) delta(2)"
    assert " ".join(line.split()[0] for line in lines) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theta.cost(THETAS, X, LABELS + 1), "1-based"),
        (lambda: theta.cost(THETAS, X, Y[:1]), "for each row of X"),
        (lambda: theta.cost(THETAS, X, Y, lam=-1), "lam must be"),
        (lambda: theta.cost(nn.MLP([3, 4]), X, Y), "sigmoid or softmax output"),
        (lambda: theta.cost(nn.MLP([3, 2, 4], "gelu", "sigmoid"), X, Y), "gelu"),
        (lambda: theta.forward(THETAS, np.ones((2, 4))), "no column of ones"),
        (lambda: theta.from_thetas([THETAS[0].T, THETAS[1]]), "transposed"),
        (lambda: theta.from_thetas(THETAS[0]), "list of matrices"),
        (lambda: theta.to_thetas(nn.Sequential([nn.Dense(1)])), "no weights yet"),
        (lambda: theta.to_thetas(nn.Sequential([nn.Dropout(0.1)])), "Dense layers"),
        (lambda: theta.roll(np.zeros(5), [(2, 2)]), "hold 4 numbers, not 5"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
