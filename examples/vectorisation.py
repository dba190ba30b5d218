"""A dense layer as a loop over units, and as one matrix product: the same numbers, sooner."""

import timeit
from functools import partial

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import datasets, nn


def looped(X, W, b):
    A = np.zeros((len(X), len(b)))
    for i, example in enumerate(X):
        for unit, weights in enumerate(W.T):
            A[i, unit] = 1 / (1 + np.exp(-(weights @ example + b[unit])))
    return A


def vectorised(X, W, b):
    return 1 / (1 + np.exp(-(X @ W + b)))  # (m, 400) @ (400, 25), and b is added to each row


tn.random.set_seed(0)
X = datasets.digits()[0][::10]
layer = nn.Dense(25, activation="sigmoid", bias_initializer="random_normal")
expected = layer(X).numpy()

seconds = []
for dense in (looped, vectorised):
    run = partial(dense, X, *layer.get_weights())
    seconds.append(min(timeit.repeat(run, number=1, repeat=3)))
    gap = abs(run() - expected).max()
    print(f"{dense.__name__:<10} {1000 * seconds[-1]:7.2f} ms, differs from nn.Dense by {gap:.0e}")
print(f"The matrix product is {seconds[0] / seconds[1]:.0f} times as fast.")
