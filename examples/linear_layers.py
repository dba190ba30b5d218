"""Without an activation, any stack of layers is one linear layer.

(x·W1 + b1)·W2 + b2 = x·(W1·W2) + (b1·W2 + b2), so the network can do no better than a line.
"""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import diagnose, nn

tn.random.set_seed(0)
x = np.linspace(-2, 2, 64)
y = x**2 + x


def trained(activation):
    model = nn.MLP([1, 32, 1], activation)
    model.compile(loss="mse", optimizer=nn.Adam(0.01))
    model.fit(x, y, epochs=400, batch_size=64, verbose=0)
    return model


linear = trained("linear")
W1, b1, W2, b2 = linear.get_weights()
collapsed = nn.MLP([1, 1])
collapsed.set_weights([W1 @ W2, b1 @ W2 + b2])
gap = abs(collapsed.predict(x) - linear.predict(x)).max()
print(f"{linear.count_params()} weights collapse into 2. The outputs differ by {gap:.0e}.\n")

line = diagnose.PolynomialRegression(degree=1).fit(x, y)
print(f"J of linear regression: {diagnose.error(line, x, y):.4f}")
print(f"J of 32 linear units:   {diagnose.error(linear, x, y):.4f}")
print(f"J of 32 ReLU units:     {diagnose.error(trained('relu'), x, y):.4f}")
