"""Advice on what is missing: another library's name, a mistyped keyword or an optional package."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterable
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType
from typing import NoReturn, TypeVar

import numpy as np

from tinygrad_nn.support.text import did_you_mean, suggest

F = TypeVar("F", bound=Callable[..., object])


def _each(table: dict[str, str]) -> dict[str, str]:
    return {name: advice for names, advice in table.items() for name in names.split()}


# The tests run each piece of code between backticks.
OF_TENSORS = _each({
    "view": "Use `t.reshape(-1, 1)`.",
    "unsqueeze": "Use `np.expand_dims(t, 0)`.",
    "permute t": "Use `t.T`, or `t.transpose(1, 0)` with every axis in its new order.",
    "expand expand_as": "Use `np.broadcast_to(t, shape)`.",
    "dim numel get_shape": "Use `t.ndim`, `t.size` or `t.shape`.",
    "mm bmm matmul pow clamp": "Use `t @ t`, `t ** 2` or `t.clip(0, 1)`.",
    "masked_fill": "Use `np.where(t > 0, 0, t)`.",
    "float double long to type": "Use `t.astype(np.float32)`, with the dtype that you want.",
    "cpu cuda device contiguous": "Leave it out: a Tensor is a NumPy array on the CPU.",
    "clone": "Use `t.copy()`.",
    "values": "Use `t.numpy()`. A maximum, such as `t.max(axis=0)`, is the values themselves.",
    "indices": "Use `t.argmax(axis=0)` or `t.argsort()`.",
    "retain_grad": "Leave it out: every node keeps its `t.grad`.",
    "requires_grad_": "Write `t.requires_grad = True`.",
    "add_ sub_ mul_ copy_ zero_ fill_": "Change a leaf through its data: `t.data -= 1`.",
    "_prev _op grad_fn is_leaf": "A node has `t.inputs` and `t.op`, which is None for a leaf.",
    "_backward": "The rules are in `(t * t).op.rules`.",
})  # fmt: skip
OF_MODELS = _each({
    "forward": "Call the model, as in `model(X)`. A subclass defines call.",
    "train eval": "Give the mode with each call: `model(X, training=True)`.",
    "state_dict load_state_dict": "Use `model.set_weights(model.get_weights())`.",
    "named_parameters": "Use `model.weights`. Each has a name.",
    "children modules": "Use `model.layers`.",
    "to cpu cuda": "Leave it out: models run on the CPU.",
    "predict_proba": "Use `model.predict(X)`, and `tn.softmax` if that gives logits.",
    "fit_generator train_on_batch": "Pass arrays: `model.fit(X, y, batch_size=len(X))`.",
})  # fmt: skip
OF_METRICS = _each({
    "update_state result reset_state reset_states": (
        "A metric keeps no state. Call it on all the data, as in `nn.BinaryAccuracy()(y, y)`."
    ),
})  # fmt: skip
OF_TAPES = _each({"jacobian batch_jacobian": "Use `tn.jacobian(np.tanh)(y)`, on a function."})
OF_MODULES = _each({
    "Linear Neuron": "Use `nn.Dense(4)`, which learns its input size from the data.",
    "Module": "Subclass `nn.Model` or `nn.Layer`, and name the forward method call.",
    "ModuleList ModuleDict": "Keep layers in a plain list or dict.",
    "Parameter tensor from_numpy": "Use `tn.Tensor(X)`, which is tracked by default.",
    "Sigmoid Tanh GELU ELU SiLU": "Use `nn.Activation('tanh')`, with the name in lower case.",
    "Conv2d MaxPool2d": "Use `nn.Conv2D(8, 3)` or `nn.MaxPooling2D(2)`. Channels come last.",
    "BatchNorm1d BatchNorm2d": "Use `nn.BatchNormalization()`.",
    "LayerNorm": "Use `nn.LayerNormalization()`.",
    "CrossEntropyLoss cross_entropy": "Use `nn.SparseCategoricalCrossentropy(from_logits=True)`.",
    "BCELoss BCEWithLogitsLoss": "Use `nn.BinaryCrossentropy(from_logits=True)` on the logits.",
    "MSELoss mse_loss": "Use `nn.MeanSquaredError()`.",
    "functional": "Activations are functions such as `tn.relu(t)`; losses are classes in `nn`.",
    "optim": "Use `nn.Adam(lr=0.01, params=model.parameters())`, or `nn.SGD`.",
    "randn rand": "Use `tn.random.normal(shape)` or `tn.random.uniform(shape)`.",
    "compile": "Use `tn.jit`.",
    "zeros ones arange eye": "Use NumPy's, as in `tn.Tensor(np.zeros(shape))`.",
    "cat": "Use `np.concatenate([t, t], axis=0)`.",
    "gather": "Index it, or use `np.take(t, [0], axis=0)` or `np.take_along_axis`.",
    "manual_seed": "Use `tn.random.set_seed(0)`.",
    "save load": "Use `model.save(path)` and `nn.load_model(path)`.",
    "plot_model draw_dot": "Use `tn.draw(model)` or `tn.draw(t)`.",
    "data Dataset DataLoader": "Data pipelines are left out. Pass arrays: `model.fit(X, y)`.",
    "datasets": "Nothing is downloaded here. See `tn.datasets`.",
    "image preprocessing load_img img_to_array image_dataset_from_directory": (
        "Image loading and other preprocessing are left out. Read images into arrays with Pillow."
    ),
    "applications": "Pretrained models are left out.",
})  # fmt: skip


def missing(owner: str, name: str, advice: str) -> AttributeError:
    """With `name=None`, Python adds no guess of its own to the traceback."""
    return AttributeError(f"{owner} has no attribute {name!r}. {advice}".rstrip(), name=None)


class NotOnTensors:
    """A class attribute that only gives advice. A `__getattr__` would slow every op."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise missing(owner.__name__, self.name, OF_TENSORS[self.name])


def explain_missing_names(module: str, otherwise: str, numpy: Collection[object] = ()) -> None:
    """Give a package a `__getattr__` that loads its parts on first use, and advises on the rest.

    The functions in `numpy` are offered in place of their namesakes.
    """
    names = vars(sys.modules[module])

    def find(name: str) -> ModuleType:
        if name.startswith("_"):
            raise missing(module, name, "")
        if PathFinder.find_spec(name, names["__path__"]):
            return import_module(f"{module}.{name}")
        advice = OF_MODULES.get(name, "")
        if callable(function := vars(np).get(name.removeprefix("reduce_"))) and function in numpy:
            advice = f"Use np.{name.removeprefix('reduce_')}: NumPy's functions work on Tensors."
        error = missing(module, name, advice or did_you_mean(name, names) or otherwise)
        # `from module import name` would drop an AttributeError's text, but hasattr needs one.
        is_import = sys._getframe(1).f_code.co_name == "_handle_fromlist"
        raise ImportError(*error.args) if is_import else error

    names.setdefault("__path__", [])
    names["__getattr__"] = find


def check_keywords(owner: str, given: Iterable[str], known: Collection[str]) -> None:
    for word in given:
        if word not in known:
            advice = suggest(word, known) if known else "It takes none."
            raise TypeError(f"{owner} has no argument {word!r}. {advice}") from None


def spellchecked(function: F) -> F:
    """Answer a wrong keyword with the right one."""

    @functools.wraps(function)
    def checked(*args: object, **options: object) -> object:
        try:
            return function(*args, **options)
        except TypeError as error:
            if f"{function.__name__}() got an unexpected keyword" in str(error):
                known = inspect.signature(function).parameters.keys() - {"self"}
                check_keywords(function.__qualname__.removesuffix(".__init__"), options, known)
            raise

    return checked  # type: ignore[return-value]


def require(module: str, extra: str) -> ModuleType:
    """Return `module`, or raise one line that says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs {package}: run `pip install {package}`, "
            f'or `pip install ".[{extra}]"` in the tinygrad_nn folder.'
        ) from error
