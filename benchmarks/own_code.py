"""How quickly code of one's own runs: in `fit`, and under `tn.jit`. It needs PyTorch and JAX.

Each ratio is the other's time over ours, so more is better. Compiling is left out on every side.
"""

import time

import jax
import numpy as np
import torch

import tinygrad_nn as tn
from tinygrad_nn import nn

ROWS, BATCH, SIZES = 4096, 32, (8, 32, 16, 1)
RNG = np.random.default_rng(0)
X, Y = (RNG.normal(size=(ROWS, n)).astype("f") for n in (SIZES[0], SIZES[-1]))
BATCHES = [(X[i : i + BATCH], Y[i : i + BATCH]) for i in range(0, ROWS, BATCH)]


class OwnDense(nn.Layer):
    def __init__(self, units, activation=None):
        self.units, self.activation = units, activation

    def build(self, input_shape):
        self.w = self.add_weight((input_shape[-1], self.units))
        self.b = self.add_weight((self.units,), "zeros")

    def call(self, x):
        z = x @ self.w + self.b
        return np.tanh(z) if self.activation else z


def own_loss(y, out):
    return (y - out) ** 2


class EachBatch(nn.Callback):
    def on_train_batch_end(self, batch, logs):
        self.loss = logs["loss"]


def network(dense):
    hidden = [dense(units, "tanh") for units in SIZES[1:-1]]
    return nn.Sequential([nn.Input(SIZES[:1]), *hidden, dense(SIZES[-1])])


def fit(dense, loss, epochs, engine="auto", callbacks=()):
    model = network(dense)
    model.compile(nn.Adam(), loss, engine=engine)

    def run():
        history = model.fit(X, Y, BATCH, epochs, verbose=0, callbacks=callbacks)
        assert (history.engine == "eager") == (engine == "eager")

    return run, epochs * len(BATCHES)


def own_step(wrap):
    model = network(OwnDense)
    optimizer = nn.Adam(params=model.parameters())

    @wrap
    def step(x, y):
        loss = np.mean(own_loss(y, model(x)))
        loss.backward()
        optimizer.step()
        return loss

    return lambda: [step(x, y).item() for x, y in BATCHES], len(BATCHES)


def with_pytorch():
    linear = [torch.nn.Linear(*pair) for pair in zip(SIZES, SIZES[1:], strict=False)]
    model = torch.nn.Sequential(*[f for x in linear for f in (x, torch.nn.Tanh())][:-1])
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    batches = [tuple(map(torch.from_numpy, batch)) for batch in BATCHES]

    def step(x, y):
        optimizer.zero_grad()
        loss = own_loss(y, model(x)).mean()
        loss.backward()
        optimizer.step()
        return loss

    return lambda: [step(x, y).item() for x, y in batches], len(BATCHES)


def with_jax():
    def loss(weights, x, y):
        for w, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            x = jax.numpy.tanh(x @ w + b)
        return own_loss(y, x @ weights[-2] + weights[-1]).mean()

    @jax.jit
    def step(state, x, y):
        weights, m, v, t = state
        value, grads = jax.value_and_grad(loss)(weights, x, y)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
        rate = 0.001 * (1 - 0.999**t) ** 0.5 / (1 - 0.9**t)
        weights = jax.tree.map(lambda w, m, v: w - rate * m / (v**0.5 + 1e-7), weights, m, v)
        return (weights, m, v, t + 1), value

    weights = network(nn.Dense).get_weights()
    state = [(weights, *[list(map(np.zeros_like, weights))] * 2, np.float32(1))]

    def run():
        for x, y in BATCHES:
            state[0], value = step(state[0], x, y)
        value.block_until_ready()

    return run, len(BATCHES)


def main():
    tasks = {
        "PyTorch": with_pytorch(),
        "jax.jit": with_jax(),
        "fit, built-ins": fit(nn.Dense, "mse", 100),
        "fit, own layer and loss": fit(OwnDense, own_loss, 100),
        "fit, callback, eager": fit(nn.Dense, "mse", 3, "eager", [EachBatch()]),
        "fit, callback": fit(nn.Dense, "mse", 3, "auto", [EachBatch()]),
        "own step, eager": own_step(lambda step: step),
        "own step, tn.jit": own_step(tn.jit),
    }
    best = dict.fromkeys(tasks, np.inf)
    for _ in range(9):  # in turns, so that a slow moment hurts all alike
        for name, (run, steps) in tasks.items():
            start = time.perf_counter()
            run()
            best[name] = min(best[name], (time.perf_counter() - start) / steps)
    for name, seconds in best.items():
        print(f"{name:26}{seconds * 1e6:7.1f} us a step")
    for ours, other in [
        ("fit, own layer and loss", "PyTorch"),
        ("fit, own layer and loss", "fit, built-ins"),
        ("fit, callback", "fit, callback, eager"),
        ("own step, tn.jit", "PyTorch"),
        ("own step, tn.jit", "jax.jit"),
    ]:
        print(f"{ours:26}{best[other] / best[ours]:7.2f} x {other}")


if __name__ == "__main__":
    main()
