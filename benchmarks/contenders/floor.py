"""The matrix products of training and nothing else: no code on this BLAS can be quicker."""

import numpy as np


def fit_dense(sizes, batch, rows, epochs):
    products = []
    for number, (m, n) in enumerate(zip(sizes, sizes[1:], strict=False)):
        x, W, g = (np.ones(shape, np.float32) for shape in [(batch, m), (m, n), (batch, n)])
        pairs = [(x, W), (x.T, g), (g, W.T)][: 3 if number else 2]  # the data needs no gradient
        products += [(a, b, a @ b) for a, b in pairs]

    def run():
        for _ in range(epochs * rows // batch):
            for a, b, out in products:
                np.matmul(a, b, out)

    return run
