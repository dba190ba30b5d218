"""The right answer, or an error that names the cause: never a silently wrong number."""

import copy
import math
import operator
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import Tensor
from tinygrad_nn.autograd.ops.neural import sigmoid_cross_entropy, softmax_cross_entropy

pytestmark = pytest.mark.filterwarnings("error")
X = np.array([-1.0, 2.0])


def gradient(f, x):
    x = Tensor(x)
    with np.errstate(all="ignore"):
        y = f(x).sum()
    y.backward()
    return x.grad


@pytest.mark.parametrize("indices", [[True, False], np.array([True, False]), Tensor(X) < 0])
def test_take_reads_booleans_as_positions(indices):
    assert np.take(Tensor(X), indices).tolist() == np.take(X, [True, False]).tolist()


def test_logits_are_those_that_made_the_probabilities():
    z = Tensor([0.0])
    p = tn.sigmoid(z)
    z.data += 5
    loss = tn.nn.BinaryCrossentropy()([1.0], p)
    loss.backward()
    assert_allclose([loss.item(), z.grad[0]], [math.log(2), -0.5])


def test_leaves_add_up_and_inner_nodes_hold_the_latest_pass():
    x = Tensor(1.0)
    inner = 2 * x
    y = inner * 3
    assert x.grad is None
    y.backward()
    y.backward()
    assert (x.grad, inner.grad) == (12, 3)
    (inner * 5).backward()
    assert (x.grad, inner.grad) == (22, 5)


def subtract_from_data(p):
    p.data -= 1


def write_entries(p):
    p.data[0], p.data[1] = X - 1


def subtract_without_recording(p):
    with tn.no_grad():
        p -= 1


UPDATES = [subtract_from_data, write_entries, subtract_without_recording]


@pytest.mark.parametrize("update", UPDATES)
def test_an_updated_leaf_starts_from_zero(update):
    p = Tensor(X)
    (p @ p).backward()
    update(p)
    assert_array_equal(p.grad, 2 * X)
    (p @ p).backward()
    assert_array_equal(p.grad, 2 * (X - 1))
    p.grad = 0
    p.sum().backward()
    assert_array_equal(p.grad, [1, 1])


@pytest.mark.parametrize("update", UPDATES)
def test_the_gradient_is_taken_at_the_recorded_values(update):
    source, factor, index = X.copy(), np.array([3.0, 4.0]), np.array([1, 1])
    p = Tensor(source)
    loss = (p * p * factor).sum() + p[index].sum()
    source[:], factor[:], index[:] = 0, 0, 0
    update(p)
    loss.backward()
    assert_array_equal(p.grad, [-6, 18])


def test_in_place_operators():
    p = Tensor(2.0)
    total = Tensor(0.0)
    total += p * p
    total += 1
    total.backward()
    assert (total.item(), p.grad) == (5, 4)
    with pytest.raises(ValueError, match=r"p\.data -="):
        p -= 0.1 * p.grad


CUTS = [math.exp, float, np.asarray, np.float64, Tensor, lambda t: np.sum([t, t])]
CUTS += [lambda t: np.ones(2).dot(t), lambda t: np.where([True, False], [t, t], 0)]
CUTS += [lambda t: operator.setitem(np.zeros(2), 0, t), lambda t: np.c_[t, 1]]


@pytest.mark.parametrize("cut", CUTS)
def test_cutting_the_graph_by_accident_is_refused(cut):
    with pytest.raises((TypeError, ValueError)) as caught:
        cut(Tensor(2.0))
    message = f"{caught.value} {caught.value.__cause__}"  # NumPy wraps ours for `array[j] = t`
    assert all(advice in message for advice in (".item()", ".numpy()", "no_grad"))
    cut(Tensor(2.0).detach())
    with tn.no_grad():
        cut(Tensor(2.0))


def test_leaving_the_graph_on_purpose():
    t = Tensor(X)
    assert f"{t[1] / 3:.3f}" == "0.667" and t.tolist() == [-1, 2]
    t.numpy()[:] = t.to_numpy()[:] = 0
    assert_array_equal(t.data, X)


@pytest.mark.parametrize(
    "call",
    [
        np.median,
        np.nanmax,
        np.add.reduce,
        np.frompyfunc(abs, 1, 1),
        lambda t: operator.iadd(np.zeros(2), t),
        lambda t: np.copyto(np.zeros(2), t),
    ],
)
def test_a_function_without_a_rule_is_refused_unless_nothing_is_tracked(call):
    with pytest.raises(TypeError, match=r"tn\.Op"):
        call(Tensor(X))
    call(Tensor(X, requires_grad=False))


def test_integer_and_boolean_results_need_no_rule():
    t = Tensor(X)
    assert np.argmax(t) == 1 and np.allclose(t, X) and not np.isnan(t).any()


@pytest.mark.parametrize("left", [X, list(X), pd.Series(X)])
def test_a_constant_on_the_left_is_tracked(left):
    assert_array_equal(gradient(lambda t: left * t, [5, 6]), X)
    assert_array_equal(gradient(lambda t: np.dot(left, t), [5, 6]), X)


def test_an_array_on_the_left_of_a_product_is_tracked():
    assert_array_equal(gradient(lambda t: X @ t, [5, 6]), X)


def test_comparisons():
    t = Tensor(X)
    mask = t > 0
    assert mask.dtype == mask.copy().dtype == bool and not mask.requires_grad
    assert t[mask].tolist() == X[mask].tolist() == [2]
    assert t[1] > 0 and not t[0] > 0 and t in [None, t]
    assert len({t, Tensor(X), t}) == 2


def test_dtypes():
    assert Tensor(1).dtype == Tensor(np.uint8([1])).dtype == Tensor([True]).dtype == np.float64
    x = Tensor(np.float32(X))
    results = [x * np.sqrt(2), (x > 0) * 0.5, x * np.arange(2), (Tensor(X) > 0) * x]
    results += [np.vstack([x[0], 1.0]), np.where(x > 0, 1.0, 0.0), (x > 0).mean()]
    assert [y.dtype for y in results] == [np.float32] * len(results)
    (x * X).sum().backward()
    assert x.grad.dtype == np.float32


def test_small_integers_neither_wrap_nor_round():
    pixels = np.uint8([200])
    assert_allclose(gradient(lambda t: pixels**t, 1.0), 200 * math.log(200), rtol=1e-14)
    assert_allclose(gradient(lambda t: np.arctan2(pixels, t), 1.0), -200 / 40001, rtol=1e-14)
    assert gradient(lambda t: t ** np.uint8([0]), 1000.0) == 0


def test_a_leafs_gradient_is_its_own():
    a, b = Tensor(X), Tensor(X)
    (a + b).sum().backward()
    a.grad[0] = 9
    assert_array_equal(b.grad, [1, 1])


def test_repeated_indices_add_up():
    assert_array_equal(gradient(lambda t: t[[0, 0, 1, 0]], X), [3, 1])


def test_copies():
    leaf = Tensor(X, name="w")
    for twin in (copy.copy(leaf), copy.deepcopy(leaf), pickle.loads(pickle.dumps(leaf))):
        twin.sum().backward()
        assert twin.name == "w" and twin.grad is not None and leaf.grad is None
    assert_array_equal(gradient(lambda t: copy.deepcopy(t * 2) * t, X), 4 * X)
    assert_array_equal(tn.grad(lambda x: copy.deepcopy(x) @ x)(X), 2 * X)


def test_a_users_op_may_write_to_its_arguments():
    def forward(x):
        x[x < 0] = 0
        return x

    def rule(g, out, x):
        g[x < 0] = 0
        return g

    relu = tn.Op("relu_in_place", forward, rule)
    assert_array_equal(gradient(lambda t: (t * t + relu(t)) * 1.0, X), [-2, 5])


def test_a_users_op_may_not_hide_a_tracked_tensor():
    w = Tensor(3.0)
    with pytest.raises(TypeError, match="not one of its inputs"):
        tn.Op("scale", lambda x: x * w, lambda g, out, x: g * w)(Tensor(2.0))


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.where(x <= 0, np.exp(x), 1 + x), 1000, 1),
        (lambda x: 1 / (1 + np.exp(-x)), -1000, 0),
        (lambda x: np.where(x > 0, np.sqrt(x), 0), [-1, 0, 4], [0, 0, 0.25]),
        (lambda x: np.where(x > 0, x * np.log(x), 0), [0, 1], [0, 1]),
        (lambda x: (x * [np.inf, 2])[1], 1, 2),
        (lambda x: tn.logsumexp(x + [[-np.inf] * 2, [0, 0]], 1)[1], [1, 1], [0.5, 0.5]),
    ],
)
def test_a_zero_gradient_cancels_an_infinite_slope(f, x, expected):
    assert_array_equal(gradient(f, x), expected)


def test_an_infinite_gradient_names_its_source():
    with pytest.warns(RuntimeWarning, match=r"sqrt\(\[0\. 4\.\]\)"):
        gradient(lambda x: 3 * np.sqrt(2 * x), [0, 2])


def test_a_column_against_a_row_warns():
    with pytest.warns(UserWarning, match=r"ravel\(\).*reshape\(-1, 1\)"):
        assert (Tensor(X[:, None]) - X).shape == (2, 2)
    column, row = Tensor(X[:, None]), Tensor(X)
    with pytest.warns(UserWarning) as caught:
        column - row, np.subtract(column, row), X * column, column.maximum(row), column > row
    assert [warning.filename for warning in caught] == [__file__] * 5
    tn.jvp(lambda a: a @ X, (np.eye(2),), (np.eye(2),))  # but never from inside a rule


def test_no_grad_holds_in_its_own_thread_only():
    tracked = []
    with tn.no_grad():
        thread = threading.Thread(target=lambda: tracked.append((Tensor(1.0) * 2).requires_grad))
        thread.start()
        thread.join()
        tracked.append((Tensor(1.0) * 2).requires_grad)
    assert tracked == [True, False]


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (tn.relu, 0, 0),
        (abs, 0, 0),
        (np.max, [1, 3, 3], [0, 0.5, 0.5]),
        (lambda x: x.min(axis=0), [[1, 2], [1, 3]], [[0.5, 1], [0.5, 0]]),
        (lambda x: np.maximum(x, 0), 0, 0.5),
        (lambda x: np.minimum(x[0], x[1]), [2, 2], [0.5, 0.5]),
        (lambda x: np.clip(x, 0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: x**0, 0, 0),
        (lambda x: x ** np.arange(3), 0, 1),
        (lambda y: 0**y, 2, 0),
        (np.linalg.norm, [0, 0], [0, 0]),
        (lambda x: np.hypot(x, 0), [0, 1e200], [0, 1]),
        (np.std, [2, 2, 2], [0, 0, 0]),
        (np.prod, [0, 2, 3], [6, 0, 0]),
        (np.prod, [0, 0, 3], [0, 0, 0]),
        (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        (tn.sigmoid, [-1000, 0, 1000], [0, 0.25, 0]),
        (tn.softplus, [-1000, 0, 1000], [0, 0.5, 1]),
        (lambda x: tn.softmax(x)[0], [1000, 1000, -1000], [0.25, -0.25, 0]),
        (lambda x: tn.log_softmax(x)[1], [1000, -1000], [-1, 1]),
        (lambda z: sigmoid_cross_entropy(z, 1.0), [-1000, 0, 1000], [-1, -0.5, 0]),
        (lambda z: sigmoid_cross_entropy(z, 1.0), [30, 50], -1 / (1 + np.exp([30, 50]))),
        (lambda z: sigmoid_cross_entropy(z, 0.0), [-30, -50], 1 / (1 + np.exp([30, 50]))),
        (lambda z: softmax_cross_entropy(z, [0.0, 1.0]), [1000, -1000], [1, -1]),
    ],
)
def test_kinks_and_extremes(f, x, expected):
    assert_allclose(gradient(f, x), expected, rtol=1e-14)


def test_every_gradient_is_its_own_array():
    a, b = Tensor([1.0, 2.0]), Tensor([3.0, 4.0])
    total = a + b
    total.sum().backward()
    total.grad[0] = 7
    a.grad[1] = 9
    assert [x.grad.tolist() for x in (total, a, b)] == [[7, 1], [1, 9], [1, 1]]
    (a + b).sum().backward()
    assert [x.grad.tolist() for x in (a, b)] == [[2, 10], [2, 2]]


def test_an_infinite_gradient_stops_at_a_dead_relu():
    x = Tensor([-1.0, 4.0])
    np.sqrt(x.relu()).sum().backward()
    assert x.grad.tolist() == [0, 0.25]


def test_a_tensor_takes_attributes_of_the_users_own():
    x = Tensor(2.0)
    x.label = "x"  # as in the micrograd lecture
    assert x.label == "x"
