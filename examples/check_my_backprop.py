"""Check backpropagation that you wrote yourself, in NumPy.

The network is in the course's notation: each Θ has one row per unit, and its first column holds the
biases. We check the right gradient, and then three classic slips, which the report recognises.
"""

import numpy as np

import tinygrad_nn as tn

m, lam = 5, 3.0
rng = np.random.default_rng(0)
X, Y = rng.normal(size=(m, 3)), np.eye(3)[rng.integers(3, size=m)]
Theta = [rng.uniform(-1, 1, (5, 4)), rng.uniform(-1, 1, (3, 6))]


def forward(Theta):
    a1 = np.column_stack([np.ones(m), X])
    a2 = np.column_stack([np.ones(m), tn.sigmoid(a1 @ Theta[0].T)])
    return a1, a2, tn.sigmoid(a2 @ Theta[1].T)


def cost(Theta):
    h = forward(Theta)[-1]
    cross_entropy = -np.sum(Y * np.log(h) + (1 - Y) * np.log(1 - h)) / m
    return cross_entropy + lam / (2 * m) * sum(np.sum(T[:, 1:] ** 2) for T in Theta)


def backprop(Theta):
    a1, a2, h = forward(Theta)
    delta3 = h - Y
    delta2 = (delta3 @ Theta[1] * a2 * (1 - a2))[:, 1:]
    gradients = [delta2.T @ a1 / m, delta3.T @ a2 / m]
    for D, T in zip(gradients, Theta, strict=True):
        D[:, 1:] += lam / m * T[:, 1:]
    return gradients


def forgets_to_average(Theta):
    return [m * D for D in backprop(Theta)]


def regularises_a_bias(Theta):
    D1, D2 = backprop(Theta)
    D2[:, 0] += lam / m * Theta[1][:, 0]
    return [D1, D2]


def forgets_a_penalty(Theta):
    D1, D2 = backprop(Theta)
    D1[:, 1:] -= lam / m * Theta[0][:, 1:]
    return [D1, D2]


for attempt in (backprop, forgets_to_average, regularises_a_bias, forgets_a_penalty):
    report = tn.gradcheck(
        cost, Theta, grad=attempt, eps=1e-4, names=["Theta1", "Theta2"], raise_exception=False
    )
    print(f"== {attempt.__name__}\n{report}\n")
