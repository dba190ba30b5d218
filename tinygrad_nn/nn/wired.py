"""The two ends of a model: `Model(inputs, outputs)`, which Keras calls the functional API."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tinygrad_nn.dispatch import DuckArray
from tinygrad_nn.nn.component import unless_set
from tinygrad_nn.nn.graph import Graph, graph_between
from tinygrad_nn.nn.layers import Layer
from tinygrad_nn.nn.layers.inputs import shape_of
from tinygrad_nn.nn.layers.placeholders import placeholders_in
from tinygrad_nn.nn.reading.features import as_batch
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.nested import Nest, leaves


class Wired(Learner):
    """Its `call` runs the graph between its inputs and outputs, unless a subclass writes one."""

    input_name: str | None = None  # of a Sequential's Input
    part_columns: Mapping[str, list[str]] = {}  # of frames among several inputs or targets

    def __init__(self, inputs: Nest = None, outputs: Nest = None, **options: Any) -> None:
        super().__init__(**options)
        if isinstance(inputs, Graph):  # as `get_config` gives it
            self.layer_graph = inputs
            self.rewire()
        elif inputs is not None or outputs is not None:
            ends = _unwrapped(inputs), _unwrapped(outputs)
            self.layer_graph = graph_between(*ends)
            self.note_wiring(*ends)
        if self.layer_graph:
            first, *others = leaves(self.input)
            self.dtype = self.layer_graph.entrance(0)[0].dtype
            self.declared_input = None if others else shape_of(first)
            self.output_shape = shape_of(self.output)
            self._note_built(self.declared_input or shape_of(self.input))

    def __call__(self, x: Nest, *args: Any, training: bool | None = None, **options: Any) -> Any:
        if not isinstance(x, (np.ndarray, DuckArray)) and not placeholders_in(x):
            x = as_batch(self, x, training)
        return super().__call__(x, *args, training=training, **options)

    def call(self, x: Nest) -> Nest:
        return self.layer_graph.run(x) if self.layer_graph else super().call(x)

    has_call = property(lambda self: bool(self.layer_graph) or type(self).call is not Wired.call)
    inputs = unless_set(lambda self: leaves(self.input) if self.built else None)
    outputs = unless_set(lambda self: leaves(self.output) if self.built else None)

    def rewire(self) -> None:
        if self.layer_graph:
            self._wiring = self.layer_graph.placeholders()

    @property
    def first_layer(self) -> Layer:
        is_sole = self.layer_graph and len(leaves(self.layer_graph.inputs)) == 1
        return self.layer_graph.entrance(0)[1] if is_sole else self

    def get_config(self) -> dict[str, Any]:
        """The graph takes the place of the placeholders that the model was made from."""
        config = super().get_config()
        kept = {k: x for k, x in config.items() if not (placeholders_in(x) or isinstance(x, Graph))}
        kept = {k: x for k, x in kept.items() if x is not None or k not in ("inputs", "outputs")}
        is_wired = self.layer_graph and len(kept) < len(config)
        return kept | ({"inputs": self.layer_graph, "outputs": None} if is_wired else {})


def _unwrapped(ends: Nest) -> Nest:
    return ends[0] if isinstance(ends, list | tuple) and len(ends) == 1 else ends
