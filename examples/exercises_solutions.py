"""The solutions to exercises.ipynb: each function is the notebook's, with its blanks filled in."""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn.autograd.walk import chain_rule, topological_order


# 1. A rule
def sigmoid_rule(g, out, x):
    return g * out * (1 - out)


# 2. Broadcasting
def unbroadcast(g, shape):
    for _ in range(g.ndim - len(shape)):  # once for each axis that was added at the front
        g = g.sum(axis=0)
    for axis, length in enumerate(shape):
        if length == 1:  # this axis may have been stretched
            g = g.sum(axis=axis, keepdims=True)
    return g


# 3. The walk
def walk(loss):
    order = topological_order(loss)
    grads = dict.fromkeys(order, 0.0)  # every node's gradient starts at 0
    grads[loss] = 1.0
    for node in reversed(order):
        for position, x in enumerate(node.inputs):
            g = grads[node]
            share = chain_rule(node, position, g)
            grads[x] = grads[x] + share
    return grads


# 4. Backpropagation with deltas
def output_delta(a, Y):
    return a - Y


def hidden_delta(delta_next, Theta, a):
    arriving = delta_next @ Theta  # delta_next, sent back through Theta; shape (m, 1 + n)
    delta = arriving * a * (1 - a)  # that, times the sigmoid's slope
    return delta[:, 1:]  # shape (m, n)


def gradient(delta_next, Theta, a, lam):
    m = len(a)
    total = delta_next.T @ a  # summed over the examples; shape (k, 1 + n)
    penalty = lam * np.column_stack([np.zeros(len(Theta)), Theta[:, 1:]])  # the same shape
    return (total + penalty) / m


# 5. Softmax
def softmax(z):
    shifted = z - z.max(axis=1, keepdims=True)
    e = np.exp(shifted)
    return e / e.sum(axis=1, keepdims=True)


# 6. Adam
def adam_step(w, g, m, v, t, lr, beta1=0.9, beta2=0.999, eps=1e-8):
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g**2
    m_hat = m / (1 - beta1**t)
    v_hat = v / (1 - beta2**t)
    w = w - lr * m_hat / (np.sqrt(v_hat) + eps)
    return w, m, v


# 7. Information gain
def entropy(y):
    p = np.mean(y)
    if p in (0, 1):
        return 0.0
    return -p * np.log2(p) - (1 - p) * np.log2(1 - p)


def information_gain(y, goes_left):
    left, right = y[goes_left], y[~goes_left]
    remaining = (len(left) * entropy(left) + len(right) * entropy(right)) / len(y)
    return entropy(y) - remaining


if __name__ == "__main__":
    x = tn.Tensor(3.0)
    print("The slope of x * x at 3:", walk(x * x)[x])
    print("The softmax of [1000, 1000]:", softmax(np.array([[1000.0, 1000.0]]))[0])
    y = np.array([1, 1, 0, 0])
    print("The gain of a perfect split, in bits:", information_gain(y, y == 1))
