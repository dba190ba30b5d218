"""An op of your own is a forward function and one rule per input.

A rule gets g = d(loss)/d(out), the output and the inputs, and returns d(loss)/d(its input). Written
in plain NumPy, it also gives derivatives of any order. If it is wrong, `gradcheck` names it.
"""

import numpy as np

import tinygrad_nn as tn


def softsign_forward(x):
    return x / (1 + abs(x))


softsign = tn.Op("softsign", softsign_forward, lambda g, out, x: g / (1 + abs(x)) ** 2)

print("softsign(1)   =", softsign(1.0))
print("softsign'(1)  =", tn.grad(softsign)(1.0))
print("softsign''(1) =", tn.grad(tn.grad(softsign))(1.0), end="\n\n")

rng = np.random.default_rng(0)
X, w1, w2 = rng.normal(size=(5, 3)), rng.normal(size=(3, 4)), rng.normal(size=4)


def loss_with(activation):
    return lambda w1, w2: np.mean((activation(X @ w1) @ w2 - 1) ** 2)


print(tn.gradcheck(loss_with(softsign), w1, w2), end="\n\n")

# The square is forgotten. Only w1 lies behind the op, so only its gradient suffers.
careless = tn.Op("careless_softsign", softsign_forward, lambda g, out, x: g / (1 + abs(x)))
print(tn.gradcheck(loss_with(careless), w1, w2, raise_exception=False))
