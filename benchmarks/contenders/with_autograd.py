"""The autograd package, with its own Adam."""

import autograd.numpy as np
import workloads
from autograd import grad
from autograd.misc.optimizers import adam


def chain(shape):
    def total(a, b):
        y = a
        for _ in range(30):
            y = np.tanh(y * b + a)
        return np.sum(y)

    a, b = (np.full(shape, x, np.float32) for x in (0.1, 0.9))
    return lambda: [grad(total, (0, 1))(a, b) for _ in range(100)][-1][0].mean()


def own_loop(sizes, penalties):
    X, y = workloads.classes(sizes, 32)

    def loss(weights, step=None):
        x = X
        for W, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            x = np.maximum(x @ W + b, 0)
        z = x @ weights[-2] + weights[-1]
        return np.mean(np.log(np.sum(np.exp(z), axis=1)) - z[np.arange(32), y])

    return lambda: loss(adam(grad(loss), workloads.starting_weights(sizes), num_iters=500))
