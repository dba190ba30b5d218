"""The half of a layer that finds its weights and inner layers, by looking at its attributes."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import scope, setting
from tinygrad_nn.nn.component import Component

CONTAINERS = (list, tuple, dict, deque)  # searched for weights and layers
NOTES = {"built_with", "output_shape", "target_columns"}  # attributes that hold neither


class Roles:
    """What a layer knows about its weights, beyond what they know themselves."""

    def __init__(self) -> None:
        self.can_learn: dict[Tensor, bool] = {}  # true even while frozen; false for a running mean
        self.regularizers: dict[Tensor, Any] = {}
        # These spare each training step a search through layers that hold nothing of the kind.
        self.nests = self.may_be_penalised = False

    def note(self, weight: Tensor) -> None:
        self.can_learn.setdefault(weight, weight.requires_grad)


class Holder(Component):
    name: str
    _roles: Roles
    _trainable = True

    def __setattr__(self, attribute: str, value: Any) -> None:
        super().__setattr__(attribute, value)
        if isinstance(value, NESTS) and attribute not in NOTES:
            self._roles.nests = True
        if value is not None and attribute.endswith("_regularizer"):
            self._roles.may_be_penalised = True

    def _members(self, kind: type) -> list[tuple[str, Any]]:
        """The attributes of this `kind`, also those inside lists, tuples and dicts."""
        found = []
        for attribute, value in vars(self).items():
            if isinstance(value, kind):
                found.append((attribute, value))
            elif isinstance(value, CONTAINERS) and attribute not in NOTES:
                found += _nested_members(attribute, value, kind)
        return found

    def walk(self) -> list[Any]:
        """This layer, then every layer inside it, each once."""
        return list(_find_layers(self, {}))

    @property
    def layers(self) -> list[Any]:
        """The layers directly inside this one."""
        return list(dict.fromkeys(layer for _, layer in self._members(Holder)))

    def _own_weights(self) -> Iterator[tuple[str, Tensor]]:
        for attribute, x in self._members(Tensor):
            if x in self._roles.can_learn or (x.op is None and x.requires_grad):
                yield attribute, x

    @property
    def weights(self) -> list[Tensor]:
        """Its own weights, then those of the layers inside it, each once."""
        return list(dict.fromkeys(w for layer in self.walk() for _, w in layer._own_weights()))

    @property
    def trainable_weights(self) -> list[Tensor]:
        """The weights that gradient descent changes."""
        return [weight for weight in self.weights if weight.requires_grad]

    @property
    def non_trainable_weights(self) -> list[Tensor]:
        """Frozen weights, and statistics such as running means."""
        return [weight for weight in self.weights if not weight.requires_grad]

    def zero_grad(self) -> None:
        """Forget the gradients. This is optional: after a step they start from zero anyway."""
        for weight in self.weights:
            weight.grad = None

    @property
    def losses(self) -> list[Tensor]:
        """The penalties. A weight called `kernel` is penalised by `kernel_regularizer`."""
        penalties = []
        for layer in self.walk():
            if not layer._roles.may_be_penalised:
                continue
            for attribute, weight in layer._own_weights():
                given = layer._roles.regularizers.get(weight)
                regularizer = vars(layer).get(f"{attribute}_regularizer", given)
                if regularizer is not None and weight.requires_grad:
                    with setting(scope, (layer.name,)):
                        penalties.append(regularizer(weight))
        return penalties

    @property
    def trainable(self) -> bool:
        """Set this to False to freeze the layer, and all layers inside it."""
        return self._trainable

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        for layer in self.walk():
            layer._trainable = bool(trainable)
            for _, weight in layer._own_weights():
                layer._roles.note(weight)
                if layer._roles.can_learn[weight]:
                    weight.requires_grad, weight.grad = bool(trainable), None

    def count_params(self) -> int:
        """How many numbers the weights hold: (inputs + 1) · units for a Dense layer."""
        return sum(weight.size for weight in self.weights)

    def get_weights(self) -> list[np.ndarray]:
        """Copies of the weights: for Dense, the kernel (inputs, units) and the bias (units,)."""
        return [weight.to_numpy() for weight in self.weights]


NESTS = (Holder, *CONTAINERS)


def _find_layers(x: Any, found: dict[Holder, None]) -> dict[Holder, None]:
    if isinstance(x, Holder):
        if x not in found:
            found[x] = None
            if x._roles.nests:
                for attribute, value in vars(x).items():
                    if issubclass(type(value), NESTS) and attribute not in NOTES:
                        _find_layers(value, found)
    elif isinstance(x, CONTAINERS):
        for item in x.values() if isinstance(x, dict) else x:
            _find_layers(item, found)
    return found


def _nested_members(path: str, nest: Any, kind: type) -> Iterator[tuple[str, Any]]:
    for key, value in nest.items() if isinstance(nest, dict) else enumerate(nest):
        if isinstance(value, kind):
            yield f"{path}/{key}", value
        elif isinstance(value, CONTAINERS):
            yield from _nested_members(f"{path}/{key}", value, kind)
