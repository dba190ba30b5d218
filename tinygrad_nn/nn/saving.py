"""Save a model as arrays and a JSON description, and build it again, running none of the file.

A name in the file is only ever looked up among the built-ins and the objects that the user passes.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.dispatch import Shape
from tinygrad_nn.nn import activations
from tinygrad_nn.nn.component import BUILT_IN, Component
from tinygrad_nn.nn.layers.base import blank_weights
from tinygrad_nn.nn.layers.inputs import LayerShape, floatx
from tinygrad_nn.nn.model import Model
from tinygrad_nn.support import storage


def save_model(model: Model, path: storage.FilePath) -> None:
    encoder, weights = _Encoder(), model.weights
    arrays = {f"weights/{number}": weight.to_numpy() for number, weight in enumerate(weights)}
    description = {
        "model": encoder.encode(model),
        "layers": [
            {
                "name": layer.name,
                "dtype": layer.dtype,
                "trainable": layer.trainable,
                "built_with": encoder.encode(layer.built_with),
                "output_shape": encoder.encode(layer.output_shape),
                **{
                    key: getattr(layer, key)
                    for key in ("columns", "target_columns")
                    if hasattr(layer, key)
                },
            }
            for layer in model.walk()
        ],
        "weights": [weight.name for weight in weights],
        "random": model.generator and model.generator.bit_generator.state,
        "compile": None,
    }
    if hasattr(model, "optimizer"):
        parts = {key: getattr(model, key) for key in ("optimizer", "loss", "metrics", "engine")}
        description["compile"] = encoder.encode(parts)
        description["iterations"] = int(model.optimizer.iterations.item())
        for number, weight in enumerate(weights):
            memory = model.optimizer.memory.get(weight, [])
            for name, tensor in zip(model.optimizer.remembers, memory, strict=False):
                arrays[f"optimizer/{name}/{number}"] = tensor.to_numpy()
    storage.write(path, "model", description, arrays | encoder.arrays)


def load_model(path: storage.FilePath, custom_objects: Any = None) -> Model:
    """The model that `model.save(path)` wrote, ready to predict or to go on training.

    `custom_objects` lists your own classes and functions that it uses, or maps their names to them.
    """
    if not isinstance(custom_objects, Mapping):
        custom_objects = {thing.__name__: thing for thing in custom_objects or ()}
    description, arrays = storage.read(path, "model")
    decoder = _Decoder(custom_objects, arrays)
    with storage.reading(path), random.using(0), setting(blank_weights, decoder.blank_weight):
        model = decoder.decode(description["model"])
        if not isinstance(model, Model):
            raise ValueError("it does not describe a model.")
        _restore_layers(model, description["layers"], decoder)
        _restore_weights(model, description["weights"], arrays)
        if description["compile"]:
            model.compile(**decoder.decode(description["compile"]))
            _restore_optimizer(model, description["iterations"], arrays)
        if description["random"]:
            model.generator = np.random.default_rng()
            model.generator.bit_generator.state = description["random"]
    model.generator_origin = random.generator()
    return model


def _restore_layers(model: Model, notes: list[dict[str, Any]], decoder: "_Decoder") -> None:
    """Build each layer from its shapes alone. Building one may reveal more layers inside it."""
    for layer, note in zip(model.walk(), notes, strict=True):
        layer.name, layer.dtype = str(note["name"]), floatx(note["dtype"])
        layer.output_shape = decoder.decode(note["output_shape"])
        if note["built_with"]:
            layer.build(*decoder.decode(note["built_with"]))
        for key in ("columns", "target_columns"):
            if note.get(key):
                setattr(layer, key, list(map(str, note[key])))
    for layer, note in zip(model.walk(), notes, strict=True):
        layer.trainable = note["trainable"]


def _restore_weights(model: Model, names: list[Any], arrays: dict[str, np.ndarray]) -> None:
    model.set_weights([arrays[f"weights/{number}"] for number in range(len(names))])
    for weight, name in zip(model.weights, names, strict=True):
        weight.name = name and str(name)


def _restore_optimizer(model: Model, iterations: int, arrays: dict[str, np.ndarray]) -> None:
    optimizer = model.optimizer
    optimizer.iterations.data = iterations
    for number, weight in enumerate(model.weights):
        keys = [f"optimizer/{name}/{number}" for name in optimizer.remembers]
        if any(key in arrays for key in keys):
            optimizer.build([weight])
            for key, tensor in zip(keys, optimizer.memory[weight], strict=True):
                tensor.data = arrays[key]


class _Encoder:
    """Python values as JSON. Anything but a number, text or a list becomes a one-key object."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._numbers: dict[int, int] = {}  # so that a layer used twice is loaded as one layer
        self._custom: dict[str, Any] = {}

    def encode(self, x: Any) -> Any:
        if x is None or isinstance(x, str | int | float | np.number | np.bool_):
            return x
        if isinstance(x, list):
            return list(map(self.encode, x))
        if isinstance(x, tuple):
            return {"shape" if isinstance(x, LayerShape) else "tuple": self.encode(list(x))}
        if isinstance(x, dict):
            return {"dict": [self.encode(list(item)) for item in x.items()]}
        if isinstance(x, np.ndarray):
            self.arrays[key := f"settings/{len(self.arrays)}"] = x
            return {"array": key}
        if isinstance(x, Component):
            if id(x) in self._numbers:
                return {"same": self._numbers[id(x)]}
            name, config = self._name(type(x), BUILT_IN), self.encode(x.get_config())
            self._numbers[id(x)] = len(self._numbers)
            return {"object": [name, config]}
        if callable(x) and not isinstance(x, Tensor):
            return {"function": self._name(x, activations.BY_NAME)}
        raise TypeError(f"Cannot save the setting {x!r}. Return plain values from get_config().")

    def _name(self, thing: Any, built_in: Mapping[str, Any]) -> str:
        name = getattr(thing, "__name__", type(thing).__name__)
        if built_in.get(name) is thing:
            return name
        if self._custom.setdefault(name, thing) is not thing:
            raise ValueError(f"Cannot save two different things named {name!r}. Rename one.")
        return f"custom:{name}"


class _Decoder:
    def __init__(self, custom: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self._custom, self._arrays = custom, arrays
        self._objects: list[Component] = []
        self._allowance = sum(array.size for array in arrays.values())

    def blank_weight(self, shape: Shape, dtype: Any) -> np.ndarray:
        """Zeros for the saved values to replace; never more in all than the file has values for."""
        self._allowance -= math.prod(shape)
        if self._allowance < 0:
            raise ValueError(f"it describes more weights than it holds, such as one of {shape}.")
        return np.zeros(shape, dtype)

    def decode(self, x: Any) -> Any:
        if not isinstance(x, dict):
            return list(map(self.decode, x)) if isinstance(x, list) else x
        ((kind, content),) = x.items()
        if kind == "object":
            cls, config = self._named(content[0], BUILT_IN), self.decode(content[1])
            self._objects.append(cls(**config))
            return self._objects[-1]
        if kind == "function":
            return self._named(content, activations.BY_NAME)
        if kind in ("same", "array"):
            return self._objects[content] if kind == "same" else self._arrays[content]
        return {"tuple": tuple, "shape": LayerShape, "dict": dict}[kind](self.decode(content))

    def _named(self, name: str, built_in: Mapping[str, Any]) -> Any:
        if name in built_in:
            return built_in[name]
        if (name := name.removeprefix("custom:")) not in self._custom:
            raise ValueError(
                f"it uses {name!r}, which is not built in. Pass it in: "
                f"load_model(path, custom_objects={{{name!r}: ...}})."
            )
        return self._custom[name]
