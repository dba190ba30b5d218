"""The Θ notation of the "Machine Learning" lectures, with backpropagation written out by hand.

Layers are numbered from 1, the input, to L. Θ(l) maps layer l to layer l + 1. It has a row for
each unit of layer l + 1, and its first column is the bias. X, a, z and δ have a row per example.

`net` is a `Sequential` of `Dense` layers, or simply a list of Θ matrices with sigmoid units.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn import nn, random
from tinygrad_nn.autograd.ops import neural
from tinygrad_nn.autograd.tensor import Formula
from tinygrad_nn.data import checks
from tinygrad_nn.data.numbers import as_floats
from tinygrad_nn.data.reading import Data, check_paired, read
from tinygrad_nn.dispatch import value_of
from tinygrad_nn.nn.component import Choice, number, whole_number
from tinygrad_nn.support import rolling
from tinygrad_nn.support.text import table

Thetas = list[np.ndarray]
Net = nn.Layer | Sequence[ArrayLike]
Order = rolling.Order
Pair = tuple[Formula, Formula]
FLOAT = np.dtype(np.float64)

HIDDEN: dict[str, Pair] = {  # g(z), and g′(z) in terms of a = g(z)
    "sigmoid": (neural.sigmoid, lambda a: a * (1 - a)),
    "tanh": (np.tanh, lambda a: 1 - a**2),
    "relu": (neural.relu, lambda a: a > 0),
    "linear": (lambda z: z, np.ones_like),
}
OUTPUT: dict[str, Pair] = {  # g(z), and the cross-entropy of (z, y) that makes δ(L) = a − y
    "sigmoid": (neural.sigmoid, neural.sigmoid_cross_entropy),
    "softmax": (neural.softmax, neural.softmax_cross_entropy),
}


@dataclass(repr=False)
class Working:
    """a, z and δ by layer number. Below the output, column 0 of a is the bias unit."""

    a: dict[int, np.ndarray]
    z: dict[int, np.ndarray] = field(default_factory=dict)
    delta: dict[int, np.ndarray] = field(default_factory=dict)
    gradients: Thetas = field(default_factory=list)  # ∂J/∂Θ, shaped like the list of Θ

    @property
    def h(self) -> np.ndarray:
        """The hypothesis: the output a(L)."""
        return self.a[len(self.a)]

    def __repr__(self) -> str:
        shown = {}
        for layer, a in self.a.items():
            if layer in self.z:  # the input layer has none
                shown[f"z({layer})"] = self.z[layer]
            shown[f"a({layer})"] = a
        shown |= {
            f"delta({layer})": self.delta[layer] for layer in sorted(self.delta, reverse=True)
        }
        with np.printoptions(precision=4, threshold=8, edgeitems=3, linewidth=200):
            rows = [(name, value.shape, str(value[0])) for name, value in shown.items()]
        return table(["", "shape", "first example"], rows)


def forward(net: Net, X: Data) -> Working:
    """Add the bias unit to a(l); then z(l+1) = Θ(l)·a(l) and a(l+1) = g(z(l+1)).

    >>> forward([[[-30, 20, 20]]], [[0, 1], [1, 1]]).h.round(3).tolist()  # x₁ AND x₂
    [[0.0], [1.0]]
    """
    thetas = to_thetas(net)
    return _forward(thetas, _activations(net), _features(net, thetas, X))


def cost(net: Net, X: Data, Y: Data, lam: float = 0.0) -> float:
    """J = −1/m · Σᵢ Σₖ [y·log h + (1 − y)·log(1 − h)] + λ/2m · ΣΘ², without the bias columns.

    Y is one-hot, or holds labels from 0. Only `lam` counts, and no regulariser of the layers.

    >>> round(cost([[[0, 2]]], [[0]], [1], lam=1.0), 4)  # log 2 + 2²/2
    2.6931
    """
    thetas, g, X, Y = _problem(net, X, Y, lam)
    return _cost(thetas, g, _forward(thetas, g, X), Y, lam)


def backprop(net: Net, X: Data, Y: Data, lam: float = 0.0) -> Working:
    """δ(L) = a(L) − y and δ(l) = Θ(l)ᵀ·δ(l+1) ∘ g′(z(l)); ∂J/∂Θ(l) = (Σ δ(l+1)·a(l)ᵀ + λΘ(l)) / m.

    >>> backprop([[[0, 0]]], [[4]], [1]).gradients  # (0.5 − 1) · [1, 4]
    [array([[-0.5, -2. ]])]
    """
    return _backprop(*_problem(net, X, Y, lam), lam)


def objective(
    net: Net, X: Data, Y: Data, lam: float = 0.0, order: Order = "F"
) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """The function from unrolled Θ to (J, unrolled gradient), for SciPy's `minimize(jac=True)`.

    `net` gives only the shapes and the activations, and is never changed.

    >>> objective([[[0, 0]]], [[4]], [1])([0, 0])[1]
    array([-0.5, -2. ])
    """
    start, g, X, Y = _problem(net, X, Y, lam)

    def cost_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        thetas = roll(vector, [theta.shape for theta in start], order)
        working = _backprop(thetas, g, X, Y, lam)
        return _cost(thetas, g, working, Y, lam), unroll(working.gradients, order)

    return cost_and_gradient


def _forward(thetas: Thetas, g: list[str], X: np.ndarray) -> Working:
    a, z = {1: X}, {}
    for layer, theta in enumerate(thetas, start=1):
        a[layer] = np.column_stack([np.ones(len(X)), a[layer]])
        z[layer + 1] = a[layer] @ theta.T
        activation, _ = (HIDDEN | OUTPUT)[g[layer - 1]]
        a[layer + 1] = activation(z[layer + 1])
    return Working(a, z)


def _cost(thetas: Thetas, g: list[str], working: Working, Y: np.ndarray, lam: float) -> float:
    _, cross_entropy = OUTPUT[g[-1]]  # from z, since h may have been rounded to 0 or 1
    penalty = lam / 2 * sum(np.sum(theta[:, 1:] ** 2) for theta in thetas)
    return float(cross_entropy(working.z[len(working.a)], Y).sum() + penalty) / len(Y)


def _backprop(thetas: Thetas, g: list[str], X: np.ndarray, Y: np.ndarray, lam: float) -> Working:
    working = _forward(thetas, g, X)
    a, delta, last = working.a, working.delta, len(working.a)
    delta[last] = a[last] - Y
    for layer in range(last - 1, 1, -1):
        _, slope = HIDDEN[g[layer - 2]]
        # The bias unit has no input, and so no δ.
        delta[layer] = (delta[layer + 1] @ thetas[layer - 1][:, 1:]) * slope(a[layer][:, 1:])
    for layer, theta in enumerate(thetas, start=1):
        total = delta[layer + 1].T @ a[layer]  # the lecture's Δ, summed over the examples
        total[:, 1:] += lam * theta[:, 1:]
        working.gradients.append(total / len(X))
    return working


def unroll(thetas: Sequence[ArrayLike], order: Order = "F") -> np.ndarray:
    """All matrices in one vector: column by column ("F", as in Octave) or row by row ("C").

    >>> unroll([[[1, 2], [3, 4]], [[5]]])
    array([1., 3., 2., 4., 5.])
    """
    return np.concatenate([as_floats(value_of(theta), FLOAT).ravel(order) for theta in thetas])


def roll(vector: ArrayLike, shapes: Sequence[tuple[int, ...]], order: Order = "F") -> Thetas:
    """The reverse of `unroll`.

    >>> roll([1, 3, 2, 4, 5], [(2, 2), (1, 1)])[0].tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """
    return rolling.roll(as_floats(value_of(vector), FLOAT), shapes, order)


def random_thetas(sizes: Sequence[int], epsilon: float | None = None) -> Thetas:
    """Θ for layers of these sizes, uniform in ±ε. By default ε = √(6 / (inputs + outputs)).

    >>> [theta.shape for theta in random_thetas([400, 25, 10], epsilon=0.12)]
    [(25, 401), (10, 26)]
    """
    thetas = []
    for inputs, outputs in pairwise(whole_number("A layer's size", size) for size in sizes):
        limit = math.sqrt(6 / (inputs + outputs)) if epsilon is None else number("epsilon", epsilon)
        thetas.append(random.generator().uniform(-limit, limit, (outputs, inputs + 1)))
    return thetas


def from_thetas(
    thetas: Sequence[ArrayLike],
    activation: Choice = "sigmoid",
    output_activation: Choice = "sigmoid",
) -> nn.Sequential:
    """An ordinary float64 `Sequential` with these weights: Θ is [bias | kernelᵀ].

    >>> from_thetas([[[-30, 20, 20]]]).predict([[1, 1]]).round(3)
    array([[1.]])
    """
    thetas = to_thetas(thetas)
    sizes = [thetas[0].shape[1] - 1, *map(len, thetas)]
    net = nn.MLP(sizes, activation, output_activation, dtype="float64")
    net.set_weights([part for theta in thetas for part in (theta[:, 1:].T, theta[:, 0])])
    return net


def to_thetas(net: Net) -> Thetas:
    """Float64 copies of a network's weights, as Θ matrices.

    >>> [theta.shape for theta in to_thetas(nn.MLP([3, 5, 1]))]
    [(5, 4), (1, 6)]
    """
    if isinstance(net, nn.Layer):
        net = [np.column_stack([x.bias.value, x.kernel.value.T]) for x in _dense_layers(net)]
    thetas = [read(theta, f"Theta{n}", FLOAT).astype(FLOAT) for n, theta in enumerate(net, start=1)]
    shapes = [theta.shape for theta in thetas]
    if not shapes or any(len(shape) != 2 for shape in shapes):
        raise ValueError(f"Expected a list of matrices, [Theta1, Theta2], but got {shapes!s:.60}.")
    for n, ((units, _), (_, columns)) in enumerate(pairwise(shapes), start=2):
        if columns != units + 1:
            raise ValueError(
                f"Theta{n} has {columns} columns, but needs {units + 1}: one for the bias and one "
                f"for each row of Theta{n - 1}. Is a matrix transposed, or its bias column missing?"
            )
    return thetas


def _dense_layers(net: nn.Layer) -> list[Any]:
    if type(net) is not nn.Sequential:
        raise TypeError(f"Thetas describe a Sequential, not a {type(net).__name__}.")
    for layer in net.layers:
        if type(layer) is not nn.Dense or not layer.use_bias:
            raise TypeError(f"Thetas describe Dense layers with biases; {layer.name} is none.")
        if not layer.built:
            raise ValueError(f"{layer.name} has no weights yet. Start with Input(shape=...).")
    return net.layers


def _activations(net: Net) -> list[str]:
    if not isinstance(net, nn.Layer):
        return ["sigmoid"] * len(net)
    names = {function: name for name, function in nn.activations.BY_NAME.items()}
    g = [names.get(layer.activation, "your own") for layer in net.layers]
    if not set(g[:-1]) <= set(HIDDEN) or g[-1] not in HIDDEN | OUTPUT:
        raise ValueError(f"The activations are {g}, but backprop here knows {list(HIDDEN)}.")
    return g


def _features(net: Net, thetas: Thetas, X: Data) -> np.ndarray:
    X, inputs = read(X, "X", FLOAT, getattr(net, "columns", None)), thetas[0].shape[1] - 1
    if X.ndim == 1:
        X = X[:, None] if inputs == 1 else X[None]
    if X.shape[1:] != (inputs,):
        raise ValueError(
            f"X has shape {X.shape}, but Theta1 takes rows of {inputs} features. The bias unit is "
            "added for you, so X needs no column of ones."
        )
    return X.astype(FLOAT)


def _problem(
    net: Net, X: Data, Y: Data, lam: float
) -> tuple[Thetas, list[str], np.ndarray, np.ndarray]:
    """The matrices, the activations, X and one-hot Y, all checked."""
    number("lam", lam)
    check_paired(X, Y)
    thetas, g = to_thetas(net), _activations(net)
    if g[-1] not in OUTPUT:
        raise ValueError(f"The lecture's cost needs a sigmoid or softmax output, not {g[-1]}.")
    X, Y = _features(net, thetas, X), read(Y, "Y", FLOAT, getattr(net, "target_columns", None))
    m, classes = shape = len(X), len(thetas[-1])
    if classes > 1 and checks.is_alignable(Y.shape, (m,)):
        checks.check_labels(Y, classes)
        Y = Y.reshape(m, 1) == np.arange(classes)
    elif m == 1 and Y.ndim == 1:
        Y = Y[None]
    loss = nn.BinaryCrossentropy() if g[-1] == "sigmoid" else nn.CategoricalCrossentropy()
    Y = checks.aligned(Y, shape, shape, "Y has a one-hot row, or a label, for each row of X.")
    return thetas, g, X, loss.prepare(Y, shape, FLOAT)
