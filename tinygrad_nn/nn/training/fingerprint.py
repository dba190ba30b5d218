"""What makes a replay safe: a model's whole setup, as a value that changes whenever the setup does.

A recorded step takes every Tensor in the model as an input. All else is frozen into it, so all else
is in the fingerprint. Code that is not ours could read anything at all, so it has none.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.nn import activations
from tinygrad_nn.nn.component import Component, is_built_in
from tinygrad_nn.nn.layers import Embedding
from tinygrad_nn.nn.layers.holder import Roles

if TYPE_CHECKING:
    from tinygrad_nn.nn.model import Model

# Attributes that no step reads.
UNREAD = {"name", "history", "stop_training", "engine", "columns", "target_columns", "params"}
UNREAD |= {"generator", "generator_origin", "declared_input", "output_shape"}
ONLY_FOR_LEARNING = {"optimizer", "loss", "metrics"}


class NotReplayable(Exception):
    """The model holds something that is not exactly a built-in."""


class Fingerprint:
    """`key` is equal for models whose steps are the same program, of the inputs `tensors`."""

    def __init__(self, model: Model, reads: set[str]) -> None:
        """`reads` says which of "optimizer", "loss" and "metrics" the steps will use."""
        self._unread = UNREAD | (ONLY_FOR_LEARNING - reads)
        self._numbers: dict[Any, int] = {}
        # Laid out in the order in which the optimiser unrolls them, they need no copying.
        first = model.trainable_weights
        if "optimizer" in reads:
            model.optimizer.build(first)
        self.key = self._of(first), self._of(model)
        self.tensors = [x for x in self._numbers if isinstance(x, Tensor)]
        for cls in {type(x) for x in self._numbers if isinstance(x, Component)}:
            if not is_built_in(cls):
                raise NotReplayable(f"{cls.__name__} is not a built-in")
        later_layers = [x for x in model.walk() if x is not model.first_layer]
        if any(isinstance(layer, Embedding) for layer in later_layers):
            raise NotReplayable("an Embedding that is not first cannot have its tokens checked")

    def _of(self, x: Any) -> Any:
        if x is None or isinstance(x, str | int | float | np.generic):
            return type(x), x
        if isinstance(x, list | tuple):
            return tuple(map(self._of, x))
        if isinstance(x, dict):
            return self._of(list(x.items()))
        if isinstance(x, Tensor | Component):
            if x in self._numbers:
                return self._numbers[x]
            self._numbers[x] = len(self._numbers)
            return self._of_part(x)
        if any(x is function for function in activations.BY_NAME.values()):
            return x
        if isinstance(x, Roles):
            return self._of(x.regularizers)
        raise NotReplayable(f"{getattr(x, '__name__', type(x).__name__)} is not a built-in")

    def _of_part(self, x: Tensor | Component) -> Any:
        if isinstance(x, Tensor):
            if x.op is not None:
                raise NotReplayable(f"a weight is the result of {x.op.name}")
            return x.shape, x.dtype, x.requires_grad
        if "_made_by" in vars(x):
            raise NotReplayable(f"{type(x).__name__} is not a built-in")
        return type(x), *(
            (key, self._of(value))
            for key, value in vars(x).items()
            if key not in self._unread and not key.endswith("_initializer")
        )
