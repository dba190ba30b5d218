"""Variables, tapes and the `tf` functions, against a recording of TensorFlow and in longer use."""

import copy
import json
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.course import tf_cases
from tinygrad_nn import nn, tf

RECORDED = json.loads((Path(__file__).parents[1] / "fixtures/tensorflow.json").read_text("utf-8"))


@pytest.mark.parametrize("program", tf_cases.PROGRAMS)
def test_as_in_tensorflow(program):
    expected = RECORDED[program]
    if isinstance(expected, str):
        with pytest.raises((TypeError, ValueError, RuntimeError)):
            tf_cases.run(program, tf)
        return
    found = tf_cases.run(program, tf)
    assert [x and x[0] for x in found] == [x and x[0] for x in expected]
    for ours, theirs in zip(filter(None, found), filter(None, expected), strict=True):
        np.testing.assert_allclose(ours[1], theirs[1], 1e-5 if "32" in ours[0] else 1e-12, 1e-7)


def test_a_tape_records_under_no_grad_and_leaves_it_in_force():
    x, t = tf.Variable(3.0), tn.Tensor(2.0)
    with tn.no_grad():
        with tf.GradientTape() as tape:
            y = x * t
        assert not (t * t).requires_grad
        assert [g.item() for g in tape.gradient(y, [x, t])] == [2, 3]
    assert t.grad is None


def test_long_loops_keep_no_graph():
    x = tf.Variable(1.0)
    first = x * 2
    total, probe = first + x, weakref.ref(first)
    del first
    assert probe() is None
    losses, probes, state = [], [], total
    for _ in range(3):
        with tf.GradientTape() as tape:
            hidden = state * x
            state = hidden + 1
        assert tape.gradient(state, x).item() == hidden.item()
        losses.append(state), probes.append(weakref.ref(hidden))
    del hidden
    assert [probe() for probe in probes] == [None] * 3
    assert np.array(losses).tolist() == [4, 5, 6]


def test_watching_a_frozen_weight_does_not_thaw_it():
    model = nn.MLP([1, 1])
    model.trainable = False
    with tf.GradientTape() as tape:
        tape.watch(model.weights)
        y = model([[3.0]])
    assert [g.item() for g in tape.gradient(y, model.weights)] == [3, 1]
    with tf.GradientTape():
        assert model.trainable_weights == []


def test_an_unused_infinite_branch_has_no_gradient():
    x = tf.Variable([0.0, 4.0])
    with tf.GradientTape() as tape:
        y = np.where(x > 0, tf.sqrt(x), 0)
    assert tape.gradient(y, x).tolist() == [0, 0.25]


def test_a_tape_inside_grad_is_refused():
    def f(x):
        with tf.GradientTape():
            return x * x

    with pytest.raises(ValueError, match="Nest two tapes"):
        tn.grad(f)(1.0)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("trainable", [True, False])
def test_a_copy_of_a_variable_is_one(clone, trainable):
    x = clone(tf.Variable([2.0], trainable, name="x"))
    assert (type(x), x.trainable, x.name, x.dtype) == (tf.Variable, trainable, "x", np.float32)
    assert float(x * 2) == 4


class Line(tf.keras.Model):
    def __init__(self):
        self.w, self.b = tf.Variable(0.0), tf.Variable(1.0, trainable=False)

    def call(self, x):
        return x * self.w + self.b


class TapedLine(Line):
    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(self(x) - y))
        grads = tape.gradient(loss, self.trainable_weights)
        self.optimizer.apply_gradients(zip(grads, self.trainable_weights, strict=True))
        return {"loss": loss}


@pytest.mark.parametrize("engine", ["eager", "numpy"])
@pytest.mark.parametrize("kind", [Line, TapedLine])
def test_a_model_trains_the_variables_that_it_holds(kind, engine):
    model = kind()
    assert [id(w) for w in model.trainable_weights] == [id(model.w)]
    model.compile(nn.SGD(0.25), "mse", engine=engine)
    history = model.fit([[1.0]], [[5.0]], epochs=3, verbose=0)
    assert (history.engine, history.history["loss"]) == (engine, [16, 4, 1])
    assert (model.w.item(), model.b.item()) == (3.5, 1)


def test_a_variable_that_is_added_after_building_is_trained():
    model = Line()
    model([[1.0]])
    model.b = tf.Variable(1.0)
    model.compile(nn.SGD(0.25), "mse")
    model.fit([[1.0]], [[5.0]], verbose=0)
    assert (model.w.item(), model.b.item()) == (2, 3)


def test_gradcheck_checks_a_variable():
    wrong = tn.Op("wrong", lambda x: x**2, lambda g, out, x: g * x)
    assert tn.gradcheck(tf.square, tf.Variable([1.0, 2.0])).ok
    with pytest.raises(tn.GradientCheckError):
        tn.gradcheck(lambda v, x: wrong(v) + x, tf.Variable([1.0, 2.0]), 1.0)


def test_a_layers_weights_take_assign_add_and_assign_sub():
    model = nn.MLP([1, 1])
    bias = model.weights[1]
    bias.assign_add([3.0]), bias.assign_sub(0.5 * bias)
    assert bias.tolist() == [1.5]


@pytest.mark.parametrize(
    ("pair", "error", "text"),
    [
        (lambda w: (1.0, w), ValueError, r"shape \(2,\) got a gradient of shape \(\)"),
        (lambda w: (np.ones((2, 1)), w), ValueError, "gradient of shape"),
        (lambda w: (["a", "b"], w), ValueError, "real numbers"),
        (lambda w: (np.ones(2), w * 2), TypeError, "Only a leaf"),
        (lambda w: (w, np.ones(2)), TypeError, "leaf Tensors"),
    ],
)
def test_a_bad_pair_is_refused_before_anything_changes(pair, error, text):
    good, optimizer = tf.Variable(1.0), nn.SGD(0.5)
    with pytest.raises(error, match=text):
        optimizer.apply_gradients([(1.0, good), pair(tn.Tensor([1.0, 2.0]))])
    assert (good.item(), optimizer.iterations.item()) == (1, 0)


def test_the_functions_can_be_traced():
    def f(x):
        best = tf.cast(tf.argmax(x, axis=1), tf.int32)
        picked = tf.gather_nd(x, tf.stack([tf.range(tf.shape(x)[0]), best], axis=1))
        unit = tf.linalg.l2_normalize(x, axis=1) * tf.one_hot(best, 2)
        return tf.reduce_sum(unit, axis=1) + picked + tf.argsort(x, direction="DESCENDING")[:, 0]

    x = np.array([[3.0, 4.0], [12.0, 5.0]])
    expected = [0.8 + 4 + 1, 12 / 13 + 12]
    np.testing.assert_allclose(tn.trace(f, x[::-1])(x), expected)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: tf.reduce_mean(tf.multiply(2, tf.exp(x)), axis=[1], keepdims=True),
        lambda x: tf.one_hot(tf.argmax(x, 1), 3),
        lambda x: tf.argsort(x, direction="DESCENDING"),
        lambda x: tf.matmul(tf.math.l2_normalize(x, 1), np.ones((3, 2))),
        lambda x: tf.transpose(tf.stack([x, tf.stop_gradient(x)], 1), [0, 2, 1]),
        lambda x: tf.reshape(tf.concat([x, tf.sigmoid(x)], 1), [-1, 3, 2]),
        lambda x: tf.gather_nd([5.0, 6.0, 7.0], tf.cast(x[:, 1:2], tf.int32)),
    ],
)
def test_the_functions_take_placeholders(f):
    inputs, x = tf.keras.Input((3,)), np.float32([[1, 2, 0], [3, 1, 2]])
    found = tf.keras.Model(inputs, f(inputs)).predict(x)
    np.testing.assert_allclose(found, f(x).numpy(), 1e-6, strict=True)


def test_a_placeholder_has_no_shape_in_numbers():
    with pytest.raises(TypeError, match="Lambda"):
        tf.shape(tf.keras.Input((3,)))


def test_a_replayed_step_trains_variables_and_draws_afresh():
    def run(decorate):
        tf.random.set_seed(1)
        w, optimizer = tf.Variable([0.0, 0.0]), nn.Adam(0.1)

        @decorate
        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum((w - x + tf.random.normal([2], stddev=0.1)) ** 2)
            optimizer.apply_gradients([(tape.gradient(loss, w), w)])
            return loss

        return [float(step(np.float32([1, n]))) for n in range(6)], step

    (found, step), (expected, _) = run(tf.function), run(lambda f: f)
    assert step.why_eager is None
    np.testing.assert_allclose(found, expected, 1e-4)


def test_random_numbers_have_their_mean_and_spread():
    normal, dice = tf.random.normal([10_000], 3, 2), tf.random.uniform([600], 1, 7, tf.int32)
    np.testing.assert_allclose([np.mean(normal), np.std(normal)], [3, 2], atol=0.1)
    assert set(dice.tolist()) == {1, 2, 3, 4, 5, 6}
