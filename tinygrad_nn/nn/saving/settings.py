"""The settings of layers, losses and optimisers as JSON, and back. docs/saving.md has the forms.

A name in a file is only ever looked up among the built-ins and the objects that the user passes.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Op, Tensor
from tinygrad_nn.nn import activations
from tinygrad_nn.nn.component import BUILT_IN, Component
from tinygrad_nn.nn.graph import Graph, Step
from tinygrad_nn.nn.layers import Layer
from tinygrad_nn.nn.losses import FunctionLoss

Json = dict[str, Any]


class Encoder:
    """Numbers, text and lists stay as they are. Anything else becomes an object naming its kind."""

    def __init__(self, key_of_layer: Callable[[Layer], str], is_for_file: bool) -> None:
        self.key_of_layer, self.is_for_file = key_of_layer, is_for_file
        self.arrays: dict[str, np.ndarray] = {}
        self.custom: dict[str, object] = {}  # the user's classes and functions, by name

    def encode(self, x: object) -> object:
        if x is None or isinstance(x, str | int | float | np.number | np.bool_):
            return x
        if isinstance(x, list):
            return [self.encode(item) for item in x]
        if isinstance(x, Graph):
            steps = [list(step) for step in x.steps]
            return {"graph": self.encode([x.inputs, steps, x.outputs, x.kinds])}
        if isinstance(x, slice):
            return {"slice": self.encode([x.start, x.stop, x.step])}
        if x is ...:
            return {"ellipsis": True}
        if isinstance(x, np.dtype) or (isinstance(x, type) and np.dtype(x).kind in "biuf"):
            return np.dtype(x).name
        if isinstance(x, tuple):
            return {"tuple": self.encode(list(x))}
        if isinstance(x, dict):
            return {"dict": [self.encode(list(pair)) for pair in x.items()]}
        if isinstance(x, np.ndarray) and x.dtype.kind in "biuf":
            known = (key for key, array in self.arrays.items() if array is x)
            key = next(known, f"settings/{len(self.arrays)}")
            self.arrays[key] = x
            return {"array": key}
        if isinstance(x, Tensor) and not (x.requires_grad or x.is_weight):
            return {"tensor": self.encode(np.asarray(x.value))}
        if isinstance(x, np.random.Generator):
            return {"generator": stream_as_json(x)}
        if isinstance(x, Layer):
            return {"layer": self.key_of_layer(x)}
        if isinstance(x, FunctionLoss):
            return self.encode(x.function)
        if isinstance(x, Component):
            return self.recipe(type(x), x.get_config())
        if callable(x) and not isinstance(x, Tensor):
            return self._named("function", x, activations.BY_NAME)
        raise TypeError(f"Cannot save the setting {x!r}. Return plain values from get_config().")

    def recipe(self, cls: type, config: Mapping[str, object]) -> Json:
        """A class, and the keywords that build one of its objects again."""
        recipe = self._named("class", cls, BUILT_IN)
        if "custom" not in recipe:  # built-ins take a list wherever they take a tuple
            config = {key: list(x) if type(x) is tuple else x for key, x in config.items()}
        return recipe | {"config": {key: self.encode(x) for key, x in config.items()}}

    def _named(
        self, kind: str, thing: Callable[..., object], built_in: Mapping[str, object]
    ) -> Json:
        name = saved_name(thing)
        if built_in.get(name) is thing:
            return {kind: name}
        name = name if self.is_for_file else f"{name}#{id(thing)}"
        if self.custom.setdefault(name, thing) is not thing:
            raise ValueError(
                f"Cannot save two different things named {name!r}. Rename one (with def)."
            )
        return {kind: name, "custom": True}


@dataclass
class Decoder:
    """The reverse of `Encoder`."""

    layer_of_key: Callable[[str], Layer]
    arrays: dict[str, np.ndarray]
    custom: Mapping[str, object]

    def decode(self, x: Any) -> Any:
        match x:
            case list():
                return [self.decode(item) for item in x]
            case {"class": name, "config": config}:
                cls = self._named(name, x, BUILT_IN)
                if not (isinstance(cls, type) and issubclass(cls, Component)):
                    raise ValueError(f"it uses {name!r} as a class, but that is {cls!r}.")
                return cls(**{key: self.decode(value) for key, value in config.items()})
            case {"function": name}:
                return self._named(name, x, activations.BY_NAME)
            case {"layer": key}:
                return self.layer_of_key(key)
            case {"array": key}:
                return self.arrays[key]
            case {"tensor": array}:
                return Tensor(value := self.decode(array), False, dtype=value.dtype)
            case {"generator": stream}:
                return stream_from_json(stream)
            case {"graph": parts}:
                inputs, steps, outputs, kinds = self.decode(parts)
                return Graph(inputs, [Step(*step) for step in steps], outputs, kinds)
            case {"slice": ends}:
                return slice(*self.decode(ends))
            case {"ellipsis": True}:
                return ...
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(pairs)}:
                return dict(self.decode(pairs))
            case dict():
                raise ValueError(f"it has a setting of an unknown kind: {x!r:.80}")
        return x

    def _named(self, name: str, entry: Json, built_in: Mapping[str, object]) -> Any:
        if name in built_in and not entry.get("custom"):
            return built_in[name]
        if name not in self.custom:
            raise ValueError(
                f"it uses {name!r}, which is not built in. If it is yours, pass it in: "
                f"load_model(path, custom_objects={{{name!r}: ...}})."
            )
        return self.custom[name]


def saved_name(thing: object) -> str:
    return thing.name if isinstance(thing, Op) else getattr(thing, "__name__", type(thing).__name__)


def stream_as_json(generator: np.random.Generator) -> Json:
    """PCG64's state. Its 128-bit numbers are text, since many JSON readers would round them."""
    state = generator.bit_generator.state
    return {
        "state": hex(state["state"]["state"]),
        "increment": hex(state["state"]["inc"]),
        "spare": state["uinteger"] if state["has_uint32"] else None,
    }


def stream_from_json(saved: Json) -> np.random.Generator:
    bits = np.random.PCG64()
    bits.state = {
        "bit_generator": "PCG64",
        "state": {"state": int(saved["state"], 16), "inc": int(saved["increment"], 16)},
        "has_uint32": int(saved["spare"] is not None),
        "uinteger": saved["spare"] or 0,
    }
    return np.random.Generator(bits)
