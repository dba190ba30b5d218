"""A network, a loss and a training loop, from Tensors alone.

The task is that of micrograd's demo: tell two half moons apart with a 2-16-16-1 network and a
max-margin loss. Here each Tensor holds a whole matrix, so a step takes about thirty nodes.
"""

from itertools import pairwise

import numpy as np

from tinygrad_nn import Tensor, datasets, no_grad

STEPS = 100
X, labels = datasets.moons(100, noise=0.1)
y = 2 * labels - 1  # −1 or +1

rng = np.random.default_rng(0)
layers = [
    (Tensor(rng.uniform(-1, 1, (inputs, units))), Tensor(np.zeros(units)))
    for inputs, units in pairwise([2, 16, 16, 1])
]
parameters = [p for layer in layers for p in layer]


def score(a):
    for w, b in layers[:-1]:
        a = (a @ w + b).relu()
    w, b = layers[-1]
    return (a @ w + b).ravel()


for step in range(STEPS):
    scores = score(X)
    hinge = (1 - y * scores).relu().mean()
    loss = hinge + 1e-4 * sum((p * p).sum() for p in parameters)
    loss.backward()

    learning_rate = 0.5 * (1 - 0.9 * step / STEPS)
    for p in parameters:
        p.data -= learning_rate * p.grad
    if step % 10 == 0:
        print(f"step {step:2}: loss {loss:.4f}, accuracy {np.mean(y * scores > 0):.0%}")

X_new, labels_new = datasets.moons(1000, noise=0.1, seed=1)
with no_grad():
    print(f"accuracy on new points: {np.mean((score(X_new) > 0) == labels_new):.1%}\n")
    for height in np.linspace(1.3, -0.8, 14):
        row = np.column_stack([np.linspace(-1.5, 2.5, 60), np.full(60, height)])
        print("".join("#" if value > 0 else "." for value in score(row).numpy()))
