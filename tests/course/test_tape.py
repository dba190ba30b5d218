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


@pytest.mark.parametrize("kind", [Line, TapedLine])
def test_a_model_trains_the_variables_that_it_holds(kind):
    model = kind()
    assert [id(w) for w in model.trainable_weights] == [id(model.w)]
    model.compile(nn.SGD(0.25), "mse")
    history = model.fit([[1.0]], [[5.0]], epochs=3, verbose=0)
    assert history.history["loss"] == [16, 4, 1]
    assert (model.w.item(), model.b.item()) == (3.5, 1)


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


def test_the_functions_can_be_traced_and_mapped():
    def f(x):
        best = tf.cast(tf.argmax(x, axis=1), tf.int32)
        picked = tf.gather_nd(x, tf.stack([tf.range(tf.shape(x)[0]), best], axis=1))
        unit = tf.linalg.l2_normalize(x, axis=1) * tf.one_hot(best, 2)
        return tf.reduce_sum(unit, axis=1) + picked + tf.argsort(x, direction="DESCENDING")[:, 0]

    x = np.array([[3.0, 4.0], [12.0, 5.0]])
    expected = [0.8 + 4 + 1, 12 / 13 + 12]
    np.testing.assert_allclose(tn.trace(f, x[::-1])(x), expected)
