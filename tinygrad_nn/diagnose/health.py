"""Look inside a network for dead ReLUs, saturated units and vanishing gradients."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tinygrad_nn import nn
from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import recording, setting
from tinygrad_nn.autograd.walk import Gradients, backpropagate, unit_seed
from tinygrad_nn.data.dataset import batches
from tinygrad_nn.data.reading import Data
from tinygrad_nn.nn.reading.features import read_features
from tinygrad_nn.nn.reading.heads import heads_for
from tinygrad_nn.nn.reading.trials import first_output
from tinygrad_nn.support.nested import Nest
from tinygrad_nn.support.text import table

BATCH = 256
# Outside these outputs, the slope is under 4% of its largest.
RESPONSIVE = {"sigmoid": (0.01, 0.99), "tanh": (-0.98, 0.98)}


class LayerHealth(NamedTuple):
    """A figure is None where it does not apply."""

    name: str
    activation: str | None
    dead: float | None  # the share of ReLU units that are 0 for every example
    saturated: float | None  # the share of sigmoid or tanh outputs where the curve is flat
    gradient: float | None  # the root mean square of ∂loss/∂w over the layer's weights


class Health(list[LayerHealth]):
    """A row for each layer that has weights or an activation. It prints as a table."""

    def __repr__(self) -> str:
        def cell(figure: object, layout: str) -> str:
            return "-" if figure is None else format(figure, layout)

        rows = [list(map(cell, row, ["", "", ".0%", ".0%", ".2e"])) for row in self]
        return table(["layer", *LayerHealth._fields[1:]], rows)


class Probe:
    """Stands in for a layer's `call`, and keeps count of what comes out."""

    def __init__(self, layer: nn.Layer) -> None:
        self.layer, self.call = layer, layer.call
        function = getattr(layer, "activation", None)
        self.activation = "relu" if type(layer) is nn.ReLU else getattr(function, "__name__", None)
        self.ever_active = np.False_
        self.flat = self.outputs = 0
        self.latest: np.ndarray | None = None  # the output for the last batch
        self.grads: dict[Tensor, np.ndarray] = {}

    def __call__(self, *args: Nest, **options: Nest) -> Nest:
        out = self.call(*args, **options)
        self.latest = out.value if isinstance(out, Tensor) else None
        if self.activation and isinstance(out, Tensor):
            a = out.value.reshape(-1, out.shape[-1])
            if self.activation == "relu":
                self.ever_active |= (a != 0).any(axis=0)
            elif self.activation in RESPONSIVE:
                low, high = RESPONSIVE[self.activation]
                self.flat += int(np.count_nonzero((a < low) | (a > high)))
            self.outputs += a.size
        return out

    def add(self, grads: Gradients) -> None:
        for weight in filter(grads.__contains__, self.layer.trainable_weights):
            self.grads[weight] = self.grads.get(weight, 0) + grads[weight]

    def health(self) -> LayerHealth:
        squares = [np.square(grad, dtype=np.float64) for grad in self.grads.values()]
        dead = saturated = gradient = None
        if self.outputs and self.activation == "relu":
            dead = float(np.mean(~self.ever_active))
        if self.outputs and self.activation in RESPONSIVE:
            saturated = self.flat / self.outputs
        if squares:
            gradient = float(np.sqrt(np.concatenate(squares, axis=None).mean()))
        return LayerHealth(self.layer.name, self.activation, dead, saturated, gradient)


@contextmanager
def probing(model: nn.Model) -> Iterator[list[Probe]]:
    """Inside the block, each layer that has weights or an activation has a probe."""
    probes = [Probe(layer) for layer in model.walk() if not layer.layers]
    probes = [probe for probe in probes if probe.activation or probe.layer.weights]
    for probe in probes:
        vars(probe.layer)["call"] = probe
    yield probes
    for probe in probes:
        vars(probe.layer)["call"] = probe.call


@setting(recording, True)
def examine(twin: nn.Model, X: Data, y: Data | None = None) -> list[Probe]:
    """Run the examples forward, and with `y` backward. Give it a copy of the model."""
    data = read_features(twin, X) if y is None else twin.read_examples(X, y)
    with probing(twin) as probes:
        for rows in batches(range(len(data)), BATCH):
            x, *labels = [data[rows]] if y is None else data[rows]
            output = twin(x, training=False)
            terms = heads_for(twin, output).losses(twin, labels[0], output, None) if labels else []
            if any(term.requires_grad for term in terms):  # gradients add up over the batches
                loss = sum(terms[1:], terms[0]) * (len(rows) / len(data))
                grads = backpropagate(loss, unit_seed(loss))
                for probe in probes:
                    probe.add(grads)
    return probes


def layer_health(model: nn.Model, X: Data, y: Data | None = None) -> Health:
    """Run the examples through a copy of the model. With `y`, measure the gradients too.

    The gradient leaves out the penalty, which would hide one that has vanished.

    >>> model = nn.MLP([1, 2, 1]); model.layers[0].set_weights([[[1, -1]], [0, 0]])
    >>> layer_health(model, [[1], [2]])[0].dead
    0.5
    """
    if not isinstance(model, nn.Model):
        raise TypeError(f"layer_health looks inside a network, not a {type(model).__name__}.")
    first_output(model, read_features(model, X))  # builds it
    return Health(probe.health() for probe in examine(model.copy_with({}), X, y))
