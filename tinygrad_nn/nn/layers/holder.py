"""The half of a layer that finds its weights and inner layers, by looking at its attributes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.leaf import not_a_leaf
from tinygrad_nn.autograd.modes import scope, setting
from tinygrad_nn.autograd.walk import topological_order
from tinygrad_nn.nn.component import Component, unless_set
from tinygrad_nn.support.nested import Path, paths

# What each layer gave to `add_loss` in its latest forward pass. It is no part of the layer's state.
added_losses: WeakKeyDictionary[Holder, list[Tensor]] = WeakKeyDictionary()


def name_of(path: Path) -> str:
    """What a layer and its saved file call the thing at this place in its attributes."""
    return "/".join(map(str, path))


class Holder(Component):
    name: str
    built: bool
    _trainable = True
    _learns: dict[Tensor, bool]  # for each weight: true even while frozen; false for a running mean
    _regularizers: Mapping[Tensor, Callable[[Tensor], Tensor]] = {}  # those given to `add_weight`

    def members(self) -> dict[Holder, list[tuple[Path, Any]]]:
        """This layer and each layer inside it, with the Tensors and layers in its attributes."""
        found: dict[Holder, list[tuple[Path, Any]]] = {}
        waiting: list[Holder] = [self]
        while waiting:
            if (layer := waiting.pop()) not in found:
                found[layer] = paths(vars(layer), (Tensor, Holder))
                waiting += [x for _, x in reversed(found[layer]) if isinstance(x, Holder)]
        return found

    def walk(self) -> list[Any]:
        """This layer, then every layer inside it, each once."""
        return list(self.members())

    @property
    def layers(self) -> list[Any]:
        """The layers directly inside this one."""
        return list(dict.fromkeys(self.inner_layers().values()))

    def inner_layers(self) -> dict[str, Any]:
        """The layers in its attributes, by name."""
        return {name_of(path): x for path, x in paths(vars(self), Holder)}

    def own_weights(self) -> dict[str, Tensor]:
        """The weights in its attributes, by name."""
        held = paths(vars(self), Tensor)
        return {name_of(path): x for path, x in held if self._is_weight(path, x)}

    def _is_weight(self, path: Path, x: Any) -> bool:
        if x in self._learns or not isinstance(x, Tensor) or not x.trainable:
            return x in self._learns
        # A layer may keep a result to look at. But one that no weight went into was meant as one.
        if x.op and not (self.built and any(n.is_weight or n.scope for n in topological_order(x))):
            raise ValueError(f"{self.name}.{path[0]} cannot be a weight. {not_a_leaf(x)}")
        x.requires_grad = x.trainable  # from now on, a tf.Variable is tracked off tapes too
        return x.op is None

    def _note(self, weight: Tensor) -> None:
        self._learns.setdefault(weight, weight.trainable)
        weight.is_weight = True

    def _every_weight(self) -> list[tuple[Holder, Path, Tensor]]:
        return [
            (layer, path, x)
            for layer, members in self.members().items()
            for path, x in members
            if x in layer._learns or layer._is_weight(path, x)
        ]

    @property
    def weights(self) -> list[Tensor]:
        """Its own weights, then those of the layers inside it, each once."""
        return list(dict.fromkeys(weight for _, _, weight in self._every_weight()))

    @property
    def trainable_weights(self) -> list[Tensor]:
        """The weights that gradient descent changes."""
        return [weight for weight in self.weights if weight.trainable]

    @property
    def non_trainable_weights(self) -> list[Tensor]:
        """Frozen weights, and statistics such as running means."""
        return [weight for weight in self.weights if not weight.trainable]

    variables = unless_set(lambda self: self.weights)
    trainable_variables = unless_set(lambda self: self.trainable_weights)
    non_trainable_variables = unless_set(lambda self: self.non_trainable_weights)

    def parameters(self) -> list[Tensor]:
        """The weights for an optimiser. Frozen ones are among them, since they may be thawed."""
        waiting = [layer for layer in self.walk() if layer.awaits_input]
        if waiting and (not self.built or not self.weights):
            raise ValueError(
                f"{waiting[-1].name} has no weights yet: it does not know its input size. Start "
                "the model with Input(shape=...), or call it on some data first."
            )
        every = self._every_weight()
        return list({w: None for layer, _, w in every if w.trainable or layer._learns[w]})

    @property
    def losses(self) -> list[Tensor]:
        """What went to `add_loss`, and the penalties: `kernel_regularizer` for `kernel`, say."""
        layers = self.walk() if added_losses else []
        penalties = [x for layer in layers for x in added_losses.get(layer, ())]
        for layer, path, weight in self._every_weight():
            regularizer = vars(layer).get(f"{path[0]}_regularizer", layer._regularizers.get(weight))
            if regularizer is not None and weight.requires_grad:
                with setting(scope, (layer.name,)):
                    penalties.append(regularizer(weight))
        return Losses(penalties)

    def forget_added_losses(self) -> None:
        for layer in self.walk():
            added_losses.pop(layer, None)

    @property
    def trainable(self) -> bool:
        """Set this to False to freeze the layer, and all layers inside it."""
        return self._trainable

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        for layer in self.walk():
            layer._trainable = bool(trainable)
        for layer, _, weight in self._every_weight():
            layer._note(weight)
            if layer._learns[weight]:
                weight.requires_grad, weight.grad = bool(trainable), None

    def zero_grad(self) -> None:
        """Forget the gradients. This is optional: after a step they start from zero anyway."""
        for weight in self.weights:
            weight.grad = None

    def count_params(self) -> int:
        """How many numbers the weights hold: (inputs + 1) · units for a Dense layer."""
        return sum(weight.size for weight in self.weights)

    def get_weights(self) -> list[np.ndarray]:
        """Copies of the weights: for Dense, the kernel (inputs, units) and the bias (units,)."""
        return [weight.to_numpy() for weight in self.weights]

    def set_weights(self, arrays: Iterable[ArrayLike]) -> None:
        """The reverse of `get_weights`. If anything is wrong, nothing is changed."""
        weights, values = self.weights, [Tensor(x, requires_grad=False).value for x in arrays]
        expected, given = ([x.shape for x in group] for group in (weights, values))
        if given != expected:
            advice = "" if self.built else " It is not built: give it an Input, or call it first."
            raise ValueError(f"{self.name} has weights of shapes {expected}, not {given}.{advice}")
        for weight, value in zip(weights, values, strict=True):
            weight.data = value

    def with_weights(self, weights: Iterable[Tensor | ArrayLike]) -> Self:
        """A copy that computes with these in place of `trainable_weights`, for `grad` and `vmap`.

        >>> model = nn.MLP([1, 1])
        >>> tn.grad(lambda ws: model.with_weights(ws)([[3.0]]).sum())(model.get_weights())
        [array([[3.]], dtype=float32), array([1.], dtype=float32)]
        """
        new = [x if isinstance(x, Tensor) else Tensor(x, requires_grad=False) for x in weights]
        expected, given = ([x.shape for x in group] for group in (self.trainable_weights, new))
        if given != expected:
            raise ValueError(f"{self.name} trains weights of shapes {expected}, not {given}.")
        return self.copy_with(dict(zip(self.trainable_weights, new, strict=True)))

    def copy_with(self, replacements: dict[Tensor, Tensor]) -> Self:
        """A deep copy that holds other Tensors in place of these, and has no history."""
        memo: dict[int, Any] = {id(old): new for old, new in replacements.items()}
        return copy.deepcopy(self, memo | {id(vars(self).get("history")): None})


class Losses(list[Tensor]):
    """The list is made anew each time that it is asked for, so whatever was added would be lost."""

    def append(self, *losses: object) -> NoReturn:
        raise TypeError(
            "`losses` is only for reading. To add a term, write self.add_loss(term) in `call`. "
            "For a list of your own, write list(model.losses)."
        )

    extend = insert = __iadd__ = append
