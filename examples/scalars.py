"""Backpropagation on a handful of numbers.

One neuron predicts a = w·x + b, and its cost is J = ½(a − y)². The forward pass goes left to right.
The backward pass goes right to left, and multiplies the slopes along the way: the chain rule.
"""

from tinygrad_nn import Tensor

x, y = -2.0, 2.0  # plain numbers are constants


def forward(w, b):
    c = w * x
    a = c + b
    d = a - y
    return {"w": w, "b": b, "c": c, "a": a, "d": d, "J": d**2 / 2}


w, b = Tensor(2.0), Tensor(8.0)
nodes = forward(w, b)
nodes["J"].backward()
for name, node in reversed(nodes.items()):
    print(f"{name} = {node:5.1f}    dJ/d{name} = {node.grad:4.1f}")

# A derivative says how far J moves for each small step of w.
nudge = 0.001
change = forward(w.item() + nudge, b.item())["J"] - nodes["J"].item()
print(f"\nRaising w by {nudge} changes J by {change:.6f}; dJ/dw predicts {w.grad * nudge:.6f}.\n")

for step in range(1, 6):
    w.data -= 0.1 * w.grad
    b.data -= 0.1 * b.grad
    J = forward(w, b)["J"]
    J.backward()  # w and b have changed, so their gradients start again from zero
    print(f"step {step} of gradient descent: J = {J:.4f}")
