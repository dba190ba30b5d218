"""JAX, with each whole epoch in one jitted `lax.scan`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import workloads


def _loss(weights, x, y):
    for W, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        x = jax.nn.relu(x @ W + b)
    logs = jax.nn.log_softmax(x @ weights[-2] + weights[-1])
    return -(logs * jax.nn.one_hot(y, logs.shape[1])).sum(axis=1).mean()


def _step(state, batch):
    weights, m, v, t = state
    loss, grads = jax.value_and_grad(_loss)(weights, *batch)
    t += 1
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
    rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
    weights = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-7), weights, m, v)
    return (weights, m, v, t), loss


@partial(jax.jit, donate_argnums=0)
def _epoch(state, X, y, batches):
    state, losses = jax.lax.scan(lambda s, rows: _step(s, (X[rows], y[rows])), state, batches)
    return state, losses.mean()


def _fitting(sizes, X, y, batch, epochs):
    X, y = jnp.asarray(X), jnp.asarray(y)

    def run():
        rng, start = np.random.default_rng(0), workloads.starting_weights(sizes)
        m, v = ([np.zeros_like(w) for w in start] for _ in range(2))
        state = jax.tree.map(jnp.asarray, (start, m, v, np.float32(0)))
        for _ in range(epochs):
            batches = rng.permutation(len(X))[: len(X) // batch * batch].reshape(-1, batch)
            state, loss = _epoch(state, X, y, batches.astype(np.int32))
        return float(loss)

    return run


def digits():
    return _fitting([400, 25, 15, 10], *workloads.saved_digits(20), 32, 40)


def fit_dense(sizes, batch, rows, epochs):
    return _fitting(sizes, *workloads.classes(sizes, rows), batch, epochs)
