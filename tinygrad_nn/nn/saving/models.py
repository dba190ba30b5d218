"""Save a model as arrays and a JSON description, and build it again, running none of the file.

The format is permanent, and docs/saving.md defines it. It rests on public things alone: class
names, constructor keywords, and the order of `get_weights`.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.compiler.engines.replay import has_native_engine
from tinygrad_nn.dispatch import Array, Shape
from tinygrad_nn.nn.component import Component, is_built_in, on_trial, reserve_name
from tinygrad_nn.nn.layers.base import Layer, blank_weights
from tinygrad_nn.nn.layers.holder import name_of
from tinygrad_nn.nn.layers.inputs import floatx, shape_from
from tinygrad_nn.nn.layers.placeholders import Input
from tinygrad_nn.nn.losses import Loss
from tinygrad_nn.nn.saving import settings
from tinygrad_nn.nn.saving.settings import Decoder, Encoder, Json
from tinygrad_nn.nn.saving.state import check_same_state, plain_data
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support import storage
from tinygrad_nn.support.nested import Nest, leaves, map_leaves, paths

ARRAYS = np.ndarray, Tensor
COLUMN_NOTES = ("columns", "target_columns", "part_columns")


def save_model(model: Learner, path: storage.FilePath) -> None:
    """What `model.save(path)` does."""
    writer = _Writer(model)
    description, arrays, custom = writer.describe(), writer.encoder.arrays, writer.encoder.custom
    try:  # find out now, while the model and the old file still exist
        with on_trial():
            rebuilt = _Reader(description, arrays, custom).model()
        for part, copy in zip(_parts(model), _parts(rebuilt), strict=True):
            part.check_settings_match(copy)
            if part in writer.without_recipe or (
                isinstance(part, Layer | Loss) and not is_built_in(type(part))
            ):
                check_same_state(part, copy)
    except Exception as error:
        raise ValueError(
            f"Cannot save {model.name}, because it could not be loaded again: {error}\n"
            "A layer must make all its weights and inner layers in __init__ or build, from the "
            "arguments that get_config() returns."
        ) from error
    storage.write(path, "model", description, arrays)


def untrained_copy(model: Learner) -> Learner:
    """The same layers and compile settings, with new weights. Frozen and adapted ones are kept."""
    writer = _Writer(model, is_for_file=False)
    description, encoder = writer.describe(), writer.encoder
    return _Reader(description, encoder.arrays, encoder.custom, is_fresh=True).model()


def save_weights(model: Learner, path: storage.FilePath) -> None:
    """A model file with no layers in it."""
    if not model.weights:
        raise ValueError(f"{model.name} has no weights yet. Give it an Input, or call it first.")
    writer = _Writer(model)
    storage.write(path, "model", {"model": None} | writer.in_order(), writer.encoder.arrays)


def load_weights(model: Learner, path: storage.FilePath) -> None:
    """If anything is wrong, nothing is changed."""
    description, arrays = storage.read(path, "model")
    with storage.reading(path):
        if "weights" not in description:
            raise ValueError("it is in an older format. Use nn.load_model(path).get_weights().")
        decoder = Decoder(model.inner_layers().__getitem__, arrays, {})
        kept = [{name: decoder.decode(x) for name, x in own.items()} for own in description["kept"]]
        keepers = _own_layers(model)
        if len(kept) != len(keepers):
            raise ValueError(f"it is for {len(kept)} layers of your own, not {len(keepers)}.")
        model.set_weights([arrays[key] for key in description["weights"]])
        for layer, entry in zip(keepers, kept, strict=True):
            vars(layer).update(entry)
        if len(columns := description.get("columns", [])) == len(model.walk()):  # a like model
            for layer, entry in zip(model.walk(), columns, strict=True):
                vars(layer).update({note: entry[note] for note in COLUMN_NOTES if note in entry})


def _own_layers(model: Learner) -> list[Layer]:
    return [layer for layer in model.walk() if not is_built_in(type(layer))]


def _parts(model: Learner) -> list[Component]:
    training = [model.loss, model.optimizer, _metrics(model)] if hasattr(model, "loss") else []
    return sorted(model.walk(), key=lambda layer: layer.name) + list(filter(None, leaves(training)))


def _metrics(model: Learner) -> Nest:
    is_by_output = model.output_heads or leaves(model.output_metrics) == model.metrics
    return model.output_metrics if is_by_output else model.metrics


def load_model(path: storage.FilePath, custom_objects: Any = None, compile: bool = True) -> Learner:
    """The model that `model.save(path)` wrote, ready to predict or to go on training.

    `custom_objects` lists your own classes and functions that it uses, or maps their names to them.
    With `compile=False`, the loss, the metrics and the optimiser are left out.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nn.MLP([2, 3, 1]).save(f"{folder}/net.safetensors")
    ...     load_model(f"{folder}/net.safetensors").count_params()
    13
    """
    if not isinstance(custom_objects, Mapping):
        things = [custom_objects] if callable(custom_objects) else custom_objects or []
        custom_objects = {settings.saved_name(thing): thing for thing in things}
    description, arrays = storage.read(path, "model")
    with storage.reading(path):
        return _Reader(description, arrays, custom_objects).model(compile)


class _Writer:
    def __init__(self, model: Learner, is_for_file: bool = True) -> None:
        self.model, self.encoder = model, Encoder(self._key_of_layer, is_for_file)
        self.optimizer = getattr(model, "optimizer", None)
        self._layers: dict[str, Json] = {}
        self._keys: dict[Layer | Tensor, str] = {}
        self.without_recipe: set[Layer] = set()

    def describe(self) -> Json:
        model, training = self.model, None
        key = self._key_of_layer(model)
        if extra := [layer.name for layer in model.walk() if layer not in self._keys]:
            raise ValueError(f"Cannot save {extra}, attached to a built-in. Subclass nn.Model.")
        if self.optimizer:
            parts = ("optimizer", "loss", "engine")
            training = {part: self.encoder.encode(getattr(model, part)) for part in parts}
            training["loss_weights"] = self.encoder.encode(model.weights_of_losses)
            training["metrics"] = self.encoder.encode(_metrics(model))
            training["iterations"] = int(self.optimizer.iterations.item())
        stream = model.generator and settings.stream_as_json(model.generator)
        whole = {"model": key, "layers": self._layers, "training": training, "random": stream}
        return whole | self.in_order()

    def in_order(self) -> Json:
        """For `load_weights`: the weights, and the arrays that the user's layers keep."""
        keys = [self._keys.get(weight, n) for n, weight in enumerate(self.model.weights)]
        pairs = zip(keys, self.model.weights, strict=True)
        weights = [self._store(f"weights/{key}", weight.value) for key, weight in pairs]
        kept = [self._state(layer, only_arrays=True) for layer in _own_layers(self.model)]
        columns = [_column_notes(layer) for layer in self.model.walk()]
        return {"weights": weights, "kept": kept, "columns": columns}

    def _key_of_layer(self, layer: Layer, needs_recipe: bool = True) -> str:
        """Describe `layer` once. One that a user's class makes for itself needs no recipe."""
        if layer in self._keys:
            return self._keys[layer]
        key = layer.name if layer.name not in self._layers else f"{layer.name}#{len(self._layers)}"
        self._keys[layer], entry = key, self._layers.setdefault(key, {})
        if needs_recipe:
            entry |= self.encoder.recipe(type(layer), self._config(layer))
        else:
            self.without_recipe.add(layer)
        entry |= {
            "name": layer.name,
            "dtype": layer.dtype,
            "trainable": bool(layer.trainable),
            "input_shapes": layer.built_with and list(layer.built_with),
            "output_shape": layer.output_shape,
            "weights": [self._weight(key, *named) for named in layer.own_weights().items()],
        }
        if state := self._state(layer):
            entry["state"] = state
        if layer.declared_input:
            entry["declared_input"] = layer.declared_input[1:]
        if layer.is_model and isinstance(name := vars(layer).get("input_name"), str):
            entry["input_name"] = name
        entry |= _column_notes(layer)
        if not (needs_recipe and is_built_in(type(layer))):  # a built-in's recipe names its layers
            inside = layer.inner_layers().items()
            entry["holds"] = {name: self._key_of_layer(inner, False) for name, inner in inside}
        return key

    def _config(self, layer: Layer) -> Json:
        config = layer.get_config()
        if is_built_in(type(layer)):  # these have entries of their own
            config = {k: x for k, x in config.items() if k not in ("name", "dtype", "trainable")}
        # A weight that came as an argument is written as a constant, and `_build` tracks it again.
        # An untrained copy must refuse it, since the value that it started from is lost.
        own = layer.own_weights().values() if self.encoder.is_for_file else ()
        constants = {id(weight): weight.detach() for weight in own}
        return map_leaves(lambda x: constants.get(id(x), x), config)

    def _state(self, layer: Layer, only_arrays: bool = False) -> Json:
        data = plain_data(layer)
        names = [name for name in data if not only_arrays or paths(data[name], ARRAYS)]
        return {name: self.encoder.encode(data[name]) for name in names}

    def _weight(self, layer_key: str, name: str, weight: Tensor) -> Json:
        key = self._keys.setdefault(weight, f"{layer_key}/{name}")
        array = self._store(f"weights/{key}", weight.value)
        entry = {"name": name, "array": array, "trainable": bool(weight.requires_grad)}
        if self.optimizer and weight in self.optimizer.memory:
            steps, *kept = self.optimizer.memory[weight]
            memory = zip(self.optimizer.remembers, kept, strict=True)
            entry["optimizer"] = [self._store(f"optimizer/{key}/{k}", x.value) for k, x in memory]
            entry["steps"] = int(steps.item())
        return entry

    def _store(self, key: str, value: Array) -> str:
        self.encoder.arrays[key] = np.asarray(value)
        return key


class _Reader:
    def __init__(
        self,
        description: Json,
        arrays: dict[str, np.ndarray],
        custom: Mapping[str, object],
        is_fresh: bool = False,
    ) -> None:
        self.description, self.arrays, self.is_fresh = description, arrays, is_fresh
        self.decoder = Decoder(self._layer_of_key, arrays, custom)
        self._layers: dict[str, Layer] = {}
        self._weights: dict[str, Tensor] = {}
        self._memories: dict[Tensor, Json] = {}
        self._allowance = sum(array.size for array in arrays.values())

    def model(self, compile: bool = True) -> Learner:
        if not self.description["model"]:
            raise ValueError("it holds only weights. Make the model, and use its load_weights.")
        stream, blank = (random.generator(), None) if self.is_fresh else (0, self._blank_weight)
        with random.using(stream), setting(blank_weights, blank):
            model = self._layer_of_key(self.description["model"])
            if not isinstance(model, Learner):
                raise ValueError("it does not describe a model.")
            if set(model.walk()) != set(self._layers.values()):
                raise ValueError("the layers that it describes are not those that the model has.")
            for key, layer in self._layers.items():  # last, as building can freeze inner layers
                self._fill(layer, self.description["layers"][key])
            for layer in reversed(model.walk()):
                if not layer.layer_graph:
                    layer.rewire()
            if compile and self.description["training"]:
                self._compile(model, self.description["training"])
        if self.description["random"] and not self.is_fresh:
            model.generator = settings.stream_from_json(self.description["random"])
            model.generator_origin = random.generator()
        return model

    def _blank_weight(self, shape: Shape, dtype: str) -> np.ndarray:
        """Zeros for the saved values to replace; never more in all than the file has values for."""
        self._allowance -= math.prod(shape)
        if self._allowance < 0:
            raise ValueError(f"it describes more weights than it holds, such as one of {shape}.")
        return np.zeros(shape, dtype)

    def _layer_of_key(self, key: str) -> Layer:
        if key not in self._layers:
            self._build(key, self.decoder.decode(self.description["layers"][key]))
        return self._layers[key]

    def _build(self, key: str, layer: Layer) -> None:
        """Build a layer from its shapes alone, running no data through it."""
        if key in self._layers:
            if self._layers[key] is not layer:
                raise ValueError(f"the layer {key!r} was shared, but is now made twice.")
            return
        self._layers[key], entry = layer, self.description["layers"][key]
        layer.name, layer.dtype = str(entry["name"]), floatx(entry["dtype"])
        reserve_name(layer.name)
        weights = [weight["name"] for weight in entry["weights"]]
        for path, x in paths(vars(layer), Tensor):
            if not x.is_weight and name_of(path) in weights:
                x.requires_grad = True
        if entry["input_shapes"]:
            layer.build(*map(shape_from, entry["input_shapes"]))
        layer.output_shape = shape_from(entry["output_shape"])
        vars(layer).update({k: self.decoder.decode(x) for k, x in entry.get("state", {}).items()})
        if "declared_input" in entry:
            layer.declared_input = Input(entry["declared_input"]).shape
        if "input_name" in entry:
            vars(layer)["input_name"] = str(entry["input_name"])
        if not (self.is_fresh and layer.is_model):
            vars(layer).update({note: entry[note] for note in COLUMN_NOTES if note in entry})
        if "holds" in entry:
            inside = layer.inner_layers()
            _check_same(layer, "layers", inside, entry["holds"])
            for name, inner_key in entry["holds"].items():
                self._build(inner_key, inside[name])

    def _fill(self, layer: Layer, entry: Json) -> None:
        """A built-in's weights are matched by position, and those of a user's class by name."""
        layer._trainable = bool(entry["trainable"])
        own, saved = layer.own_weights(), entry["weights"]
        names = [weight["name"] for weight in saved]
        if is_built_in(type(layer)) and len(own) == len(saved):
            names = list(own)
        _check_same(layer, "weights", own, names)
        learns = any(weight["trainable"] for weight in saved)  # and then so do its running means
        for name, stored in zip(names, saved, strict=True):
            weight = own[name]
            if self._weights.setdefault(stored["array"], weight) is not weight:
                raise ValueError(f"{layer.name}/{name} was shared, but is now made twice.")
            layer._note(weight)
            is_trained = stored["trainable"] or (learns and not layer._learns[weight])
            if not (self.is_fresh and is_trained):
                weight.value = self._array_for(weight, stored["array"])
            weight.precision = weight.dtype
            weight.requires_grad = bool(stored["trainable"])
            if "optimizer" in stored and not self.is_fresh:
                self._memories[weight] = stored

    def _array_for(self, tensor: Tensor, key: str) -> Array:
        array = self.arrays[key]
        if array.shape != tensor.shape or array.dtype.kind != tensor.dtype.kind:
            found, wanted = (f"{x.dtype} of shape {x.shape}" for x in (array, tensor))
            raise ValueError(f"{key} is {found}, but the model needs {wanted}.")
        return array[()]

    def _compile(self, model: Any, training: Json) -> None:
        parts = ("optimizer", "loss", "loss_weights", "metrics")
        choices = [self.decoder.decode(training.get(part)) for part in parts]
        engine = training["engine"]
        if engine == "numba" and not has_native_engine():  # a file must open on any machine
            engine = "auto"
        model.compile(*choices, engine=engine)
        model.optimizer.iterations.data = 0 if self.is_fresh else int(training["iterations"])
        for weight, stored in self._memories.items():
            steps, *memory = model.optimizer.memory_of(weight)
            steps.data = int(stored["steps"] if "steps" in stored else training["iterations"])
            for kept, key in zip(memory, stored["optimizer"], strict=True):
                kept.value = self._array_for(weight, key).astype(weight.dtype)


def _column_notes(layer: Layer) -> Json:
    notes = {key: x for key in COLUMN_NOTES if isinstance(x := vars(layer).get(key), list | dict)}
    return {key: x for key, x in notes.items() if x and all(isinstance(n, str) for n in leaves(x))}


def _check_same(layer: Layer, what: str, made: Iterable[str], saved: Iterable[str]) -> None:
    if sorted(made) != sorted(saved):
        raise ValueError(f"{layer.name} had the {what} {list(saved)}, but now has {list(made)}.")
