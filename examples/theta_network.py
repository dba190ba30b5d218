"""The lecture's recipe: random Θ, backpropagation, a gradient check, then SciPy's optimiser."""

from scipy.optimize import minimize

import tinygrad_nn as tn
from tinygrad_nn import datasets, diagnose, theta

tn.random.set_seed(0)

# Check the gradient on a small network only: it costs two evaluations of J for each weight.
small = theta.random_thetas([3, 5, 3], epsilon=1.0)
X, y = tn.random.generator().normal(size=(5, 3)), [0, 1, 2, 0, 1]
print(theta.backprop(small, X, y, lam=3.0), end="\n\n")
J = theta.objective(small, X, y, lam=3.0)
print(tn.gradcheck(lambda v: J(v)[0], theta.unroll(small), grad=lambda v: J(v)[1], eps=1e-4))

train, _, test = diagnose.split(*datasets.digits(), cv=0)
start = theta.random_thetas([400, 25, 10], epsilon=0.12)
J = theta.objective(start, *train, lam=1.0)
result = minimize(J, theta.unroll(start), jac=True, method="CG", options={"maxiter": 50})
net = theta.from_thetas(theta.roll(result.x, [matrix.shape for matrix in start]))

print(f"\n50 steps take J from {theta.cost(start, *train, lam=1.0):.3f} to {result.fun:.3f}.")
print(f"Training accuracy: {1 - diagnose.error(net, *train):.1%}")
print(f"Test accuracy: {1 - diagnose.error(net, *test):.1%}")
