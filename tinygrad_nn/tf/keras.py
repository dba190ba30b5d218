"""`tf.keras`: the parts of `nn`, filed where Keras files them."""

import random as _python_random
import sys
from types import ModuleType
from typing import Any

import numpy as np

from tinygrad_nn import nn as _nn
from tinygrad_nn import random as _random
from tinygrad_nn.nn.component import snake_case
from tinygrad_nn.support.advice import OF_MODULES, explain_missing_names

ONLY_PART = "It covers only part of TensorFlow: docs/course.md lists what there is."
Input, Layer, Model, Sequential = _nn.Input, _nn.Layer, _nn.Model, _nn.Sequential


def namespace(path: str, /, **names: object) -> ModuleType:
    """A module that holds `names`, and can be imported as tinygrad_nn.tf.<path>."""
    module = ModuleType(f"tinygrad_nn.tf.{path}")
    vars(module).update(names)
    sys.modules[module.__name__] = module
    explain_missing_names(module.__name__, OF_MODULES.get(path.split(".")[-1], ONLY_PART))
    return module


def family(module: ModuleType, base: type) -> dict[str, object]:
    """Each kind of `base` in `module`, with its other spellings there: concatenate, MSE, zeros."""
    names = {name: x for name, x in vars(module).items() if callable(x)}
    kinds = [name for name, x in names.items() if isinstance(x, type) and issubclass(x, base)]
    spellings = {*map(snake_case, kinds), *getattr(module, "BY_NAME", ())}
    return {name: x for name, x in names.items() if name in kinds or name.lower() in spellings}


def InputLayer(shape: Any = None, *, name: str | None = None, input_shape: Any = None) -> _nn.Input:
    """`Input`, by its other name. `input_shape` is Keras 2's word for `shape`.

    >>> InputLayer(input_shape=(400,)).shape
    (None, 400)
    """
    if (shape is None) == (input_shape is None):
        raise TypeError("InputLayer takes the shape of one example, as in InputLayer((400,)).")
    return Input(input_shape or shape, name=name)


def _set_random_seed(seed: int) -> None:
    """Seed this library, and also `np.random` and Python's `random`."""
    for set_seed in (np.random.seed, _python_random.seed, _random.set_seed):
        set_seed(int(seed))


activations = namespace("keras.activations", **_nn.activations.BY_NAME, swish=_nn.activations.silu)
backend = namespace("keras.backend", floatx=_nn.floatx, set_floatx=_nn.set_floatx)
callbacks = namespace("keras.callbacks", History=_nn.History, **family(_nn.callbacks, _nn.Callback))
initializers = namespace(
    "keras.initializers", **family(_nn.initializers, _nn.initializers.Initializer)
)
layers = namespace("keras.layers", Input=Input, InputLayer=InputLayer, **family(_nn, Layer))
losses = namespace("keras.losses", **family(_nn.losses, _nn.Loss))
metrics = namespace(
    "keras.metrics", **family(_nn.losses, _nn.Loss) | family(_nn.metrics, _nn.metrics.Metric)
)
models = namespace("keras.models", Model=Model, Sequential=Sequential, load_model=_nn.load_model)
optimizers = namespace(
    "keras.optimizers",
    **family(_nn, _nn.Optimizer),
    legacy=namespace("keras.optimizers.legacy", **family(_nn, _nn.Optimizer)),
    schedules=namespace(
        "keras.optimizers.schedules",
        **family(_nn.schedules, _nn.schedules.LearningRateSchedule),
    ),
)
regularizers = namespace(
    "keras.regularizers", **family(_nn.regularizers, _nn.regularizers.Regularizer)
)
utils = namespace(
    "keras.utils", set_random_seed=_set_random_seed, to_categorical=_nn.to_categorical
)

# These are left out. They are empty modules, so that an import from one can say so.
for _part in ("applications", "datasets", "preprocessing", "preprocessing.image"):
    namespace(f"keras.{_part}")
explain_missing_names(__name__, ONLY_PART)
