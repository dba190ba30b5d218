"""Time Jacobians, per-example gradients and the gradient check beside PyTorch.

Run `python benchmarks/transforms.py`. A ratio is PyTorch's time over ours.
"""

import time
from functools import partial

import numpy as np
import torch
import workloads
from contenders import ours, with_pytorch
from torch.nn.functional import cross_entropy

import tinygrad_nn as tn
from tinygrad_nn import nn


def derivative(transform, peers, f):
    """Of f(m, A, B, x) in x, where m is NumPy or PyTorch, and A and B are 300 x 300."""
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) / 300**0.5 for shape in [(300, 300), (300, 300), 300]]
    (*fixed, x), (*their_fixed, their_x) = arrays, map(torch.from_numpy, arrays)
    here, there = transform(partial(f, np, *fixed)), peers(partial(f, torch, *their_fixed))
    return lambda: [here(x)], lambda: [there(their_x)]


jacobian = partial(derivative, tn.jacobian, torch.func.jacrev)
hessian = partial(derivative, tn.hessian, torch.func.hessian)


def per_example(sizes, rows):
    X, y = workloads.classes(sizes, rows)
    weights, model = workloads.starting_weights(sizes), nn.MLP(sizes, "relu")
    loss = nn.SparseCategoricalCrossentropy(from_logits=True)

    def our_loss(ws, x, y):
        return loss(y[None], model.with_weights(ws)(x[None]))

    def their_loss(ws, x, y):
        for i in range(0, len(ws), 2):
            x = (x.relu() if i else x) @ ws[i] + ws[i + 1]
        return cross_entropy(x[None], y[None])

    here = tn.vmap(tn.grad(our_loss), (None, 0, 0))
    there = torch.func.vmap(torch.func.grad(their_loss), (None, 0, 0))
    tensors = list(map(torch.from_numpy, weights)), torch.from_numpy(X), torch.from_numpy(y)
    return lambda: here(weights, X, y), lambda: there(*tensors)


def gradcheck(rows):
    here, there = ours.gradcheck("eager", rows), with_pytorch.gradcheck(rows)
    return lambda: [here()], lambda: [there()]


TASKS = [
    ("Jacobian 300 x 300, no product", 1.5, jacobian(lambda m, A, B, x: m.sin(x) * m.cumsum(x, 0))),
    ("Jacobian 300 x 300, one layer", 1.5, jacobian(lambda m, A, B, x: m.tanh(A @ x))),
    ("Jacobian 300 x 300, two layers", 1.5, jacobian(lambda m, A, B, x: m.tanh(B @ m.tanh(A @ x)))),
    ("Hessian 300 x 300", None, hessian(lambda m, A, B, x: m.tanh(B @ m.tanh(A @ x)).sum())),
    ("per-example gradients, 20-32-16-4 x 64", 1.5, per_example([20, 32, 16, 4], 64)),
    ("per-example gradients, 400-25-15-10 x 128", 1.5, per_example([400, 25, 15, 10], 128)),
    ("per-example gradients, 784-256-10 x 64", 1.5, per_example([784, 256, 10], 64)),
    ("gradcheck 400-25-10, every entry", 2, gradcheck(16)),
]


def timed(run, seconds=0.7):
    """The median time of the runs that fit in `seconds`, and what a run returns."""
    time.sleep(0.2)  # the other library's threads spin for a while
    times, _ = [], run()  # a first run loads code
    while sum(times) < seconds or len(times) < 3:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return np.median(times), result


if __name__ == "__main__":
    print(f"{'task':44}{'ours, ms':>10}{'PyTorch':>10}{'ratio':>7}{'goal':>6}")
    for name, goal, pair in TASKS:
        (here, got), (there, expected) = map(timed, pair)
        for a, b in zip(got, expected, strict=True):
            np.testing.assert_allclose(a, np.asarray(b), atol=1e-4)
        print(f"{name:44}{here * 1e3:10.2f}{there * 1e3:10.2f}{there / here:7.2f}{goal or '':>6}")
