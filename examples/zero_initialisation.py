"""Hidden units that start equal get equal gradients, and so stay equal.

Four copies of one unit are no better than one unit, and good coffee takes three: one for each
edge of its region.
"""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import datasets, diagnose, theta

tn.random.set_seed(0)
X, y = datasets.coffee()
X = (X - X.mean(axis=0)) / X.std(axis=0)
np.set_printoptions(precision=3, suppress=True)

for name, epsilon in (("zeros", 0.0), ("random", 1.0)):
    thetas = theta.random_thetas([2, 4, 1], epsilon)
    for _ in range(400):  # over thousands of steps, rounding errors would part the units
        gradients = theta.backprop(thetas, X, y).gradients
        thetas = [matrix - 3.0 * slope for matrix, slope in zip(thetas, gradients, strict=True)]
    print(f"Theta1 after training from {name}, with a row for each hidden unit:\n{thetas[0]}")
    distinct = len(np.unique(thetas[0].round(3), axis=0))
    error = diagnose.error(theta.from_thetas(thetas), X, y)
    print(f"Distinct units: {distinct}. Training error: {error:.0%}\n")
