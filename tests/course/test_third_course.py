"""The calls that the third course's three TensorFlow assignments make, on small made-up data."""

import re
import runpy
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nn.tf as tf
from tinygrad_nn.tf import keras
from tinygrad_nn.tf.keras.layers import Dense, Input
from tinygrad_nn.tf.keras.losses import MSE

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_collaborative_filtering(rng):
    Y, R = rng.integers(1, 6, (5, 4)).astype(float), rng.integers(0, 2, (5, 4))

    def cost(X, W, b):
        errors = (tf.linalg.matmul(X, tf.transpose(W)) + b - Y) * R
        return 0.5 * tf.reduce_sum(errors**2) + 0.75 * (tf.reduce_sum(X**2) + tf.reduce_sum(W**2))

    X, W, b = variables = [
        tf.Variable(tf.random.normal(shape, dtype=tf.float64), name=name)
        for name, shape in {"X": (5, 2), "W": (4, 2), "b": (1, 4)}.items()
    ]
    x, w, c = (v.numpy() for v in variables)
    errors = (x @ w.T + c - Y) * R
    expected = 0.5 * np.sum(errors**2) + 0.75 * (np.sum(x**2) + np.sum(w**2))
    assert f"{cost(x, w, c):0.2f}" == f"{expected:0.2f}"
    assert np.isclose(cost(x, w, c), expected) and np.isclose(cost(x, w, c).numpy(), expected)

    with tf.GradientTape() as tape:
        J = cost(X, W, b)
    grads = tape.gradient(J, [X, W, b])
    by_hand = errors @ w + 1.5 * x, errors.T @ x + 1.5 * w, errors.sum(0, keepdims=True)
    for grad, truth in zip(grads, by_hand, strict=True):
        np.testing.assert_allclose(grad, truth, strict=True)
    keras.optimizers.Adam(learning_rate=0.1).apply_gradients(zip(grads, variables, strict=True))
    np.testing.assert_allclose(X, x - 0.1 * np.sign(by_hand[0]), atol=1e-4)  # Adam's first step
    assert f"{J:0.1f}" == f"{expected:0.1f}"

    scores, titles = np.array([2.0, 9.0, 4.0]), ["c", "a", "b"]
    order = tf.argsort(scores, direction="DESCENDING")
    assert [(titles[order[i]], scores[order[i]]) for i in range(2)] == [("a", 9), ("b", 4)]
    assert order[0] not in [0, 2]


def test_two_towers(rng, capsys):
    U, V = rng.normal(size=(64, 3)), rng.normal(size=(64, 4))
    y = np.tanh(U[:, :1] * V[:, :1])
    users, items = (keras.models.Sequential([Dense(16, "relu"), Dense(5)]) for _ in range(2))
    u, v = keras.layers.Input(shape=(3)), keras.layers.Input(shape=(4))
    units = [tf.linalg.l2_normalize(x, axis=1) for x in (users(u), items(v))]
    model = keras.Model([u, v], keras.layers.Dot(axes=1)(units))
    model.summary()
    assert f"Total params: {4 * 16 + 5 * 16 + 2 * 17 * 5}" in capsys.readouterr().out
    assert [x.output.shape.as_list() for x in users.layers] == [[None, 16], [None, 5]]

    model.compile(optimizer=keras.optimizers.Adam(0.02), loss=keras.losses.MeanSquaredError())
    model.fit([U, V], y, epochs=30, verbose=0)
    assert model.evaluate([U, V], y) < 0.3 * np.var(y)

    again = keras.layers.Input(shape=(4))
    vectors = keras.Model(again, tf.linalg.l2_normalize(items(again), axis=1)).predict(V)
    a, b = (x / np.linalg.norm(x, axis=1)[:, None] for x in (users.predict(U), items.predict(V)))
    np.testing.assert_allclose(vectors, b, atol=1e-6)
    np.testing.assert_allclose(model.predict([U, V])[:, 0], np.sum(a * b, axis=1), atol=1e-6)


def test_deep_q_learning(rng):
    network, target = (keras.Sequential([Input(shape=(3,)), Dense(2)]) for _ in range(2))
    optimizer = keras.optimizers.SGD(learning_rate=0.1)
    Batch = namedtuple("Batch", "states actions rewards next_states done")

    def loss_of(batch, gamma):
        states, actions, rewards, next_states, done = batch
        y = rewards + gamma * (1 - done) * tf.reduce_max(target(next_states), axis=-1)
        q = network(states)
        taken = tf.stack([tf.range(q.shape[0]), tf.cast(actions, tf.int32)], axis=1)
        return MSE(y, tf.gather_nd(q, taken))

    @tf.function
    def learn(batch, gamma):
        with tf.GradientTape() as tape:
            loss = loss_of(batch, gamma)
        grads = tape.gradient(loss, network.trainable_variables)
        optimizer.apply_gradients(zip(grads, network.trainable_variables, strict=True))
        for slow, fast in zip(target.weights, network.weights, strict=True):
            slow.assign(0.25 * fast + 0.75 * slow)
        return loss

    (W, b), (W_slow, b_slow) = network.get_weights(), target.get_weights()
    for _ in range(5):
        (s, s_next), (a, done) = rng.normal(size=(2, 4, 3)), rng.integers(0, 2, (2, 4))
        r = rng.normal(size=4)
        tensors = (tf.convert_to_tensor(x, dtype=tf.float32) for x in (s, a, r, s_next, done))
        loss = learn(Batch(*tensors), 0.9)

        miss = (s @ W + b)[range(4), a] - r - 0.9 * (1 - done) * (s_next @ W_slow + b_slow).max(1)
        slope = np.eye(2)[a] * miss[:, None] / 2
        W, b = W - 0.1 * s.T @ slope, b - 0.1 * slope.sum(0)
        W_slow, b_slow = 0.25 * W + 0.75 * W_slow, 0.25 * b + 0.75 * b_slow
        assert float(loss) == pytest.approx(np.mean(miss**2), rel=1e-4)
        np.testing.assert_allclose(network(s).numpy(), s @ W + b, atol=1e-5)
        np.testing.assert_allclose(target(s).numpy(), s @ W_slow + b_slow, atol=1e-5)
    assert learn.why_eager is None


def test_the_recommender_beats_the_mean_rating(capsys):
    runpy.run_path(str(EXAMPLES / "recommender.py"))
    mean, model = map(float, re.findall(r"([\d.]+) stars", capsys.readouterr().out))
    assert model < mean / 3


def test_the_rover_learns_the_best_returns():
    q = runpy.run_path(str(EXAMPLES / "q_learning.py"))["network"].predict(np.eye(8)[1:-1])
    assert q.argmax(axis=1).tolist() == [0, 0, 1, 1, 1, 1]
    np.testing.assert_allclose(q.max(axis=1), [4, 2.8, 3.43, 4.9, 7, 10], atol=0.1)
