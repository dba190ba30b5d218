"""A physics-informed network: it learns how a spring moves from the equation alone, with no data.

The equation is u'' = -u, with u(0) = 1 and u'(0) = 0. The loss is how badly the network breaks it
at random times. `tn.grad` gives u' and u'', and `tn.jit` compiles all of it, random draws included.
"""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn

END = 4.0

tn.random.set_seed(0)
net = nn.MLP([1, 24, 24, 1], "tanh")
optimizer = nn.Adam(nn.CosineDecay(0.01, decay_steps=2000), params=net.parameters())


def derivative(f):
    """Each row's output depends on that row's time alone, so the gradient of their sum serves."""
    return tn.grad(lambda t: f(t).sum())


velocity = derivative(net)
acceleration = derivative(velocity)


@tn.jit
def step():
    t, start = END * tn.random.uniform((64, 1)), np.zeros((1, 1), np.float32)
    broken_law = np.mean((acceleration(t) + net(t)) ** 2)
    wrong_start = np.sum((net(start) - 1) ** 2 + velocity(start) ** 2)
    loss = broken_law + wrong_start
    loss.backward()
    optimizer.step()
    return loss


for number in range(2001):
    loss = step()
    if number % 500 == 0:
        print(f"step {number:4}  loss {loss.item():.6f}  engine {step.engine}")
assert step.why_eager is None, step.why_eager

times = np.linspace(0, END, 50)[:, None]
error = abs(net.predict(times) - np.cos(times)).max()
print(f"The true answer is cos t. The largest error is {error:.3f}.")
assert error < 0.05
