"""Signatures as plain data. scripts/record_keras.py stores Keras's."""

import inspect

from tests.nn.cases import FIXTURES

RECORDING = FIXTURES / "keras_signatures.json"
MODULES = "layers losses metrics initializers regularizers optimizers optimizers.schedules"
MODULES = [*MODULES.split(), "callbacks", "activations", "models", "utils", "backend"]
CLASSES = ["Layer", "Model", "Sequential", "callbacks.Callback", "optimizers.Adam", "losses.Loss"]
CLASSES += ["layers.Normalization"]


def find(keras, path):
    for name in path.split("."):
        keras = getattr(keras, name)
    return keras


def public(keras):
    """Each class, function and method in `keras`, ours or the real one, by its path."""
    found = {}
    for owner in MODULES + CLASSES:
        for name in dir(place := find(keras, owner)):
            if callable(x := getattr(place, name, None)) and (name[0] != "_" or name == "__call__"):
                found[f"{owner}.{name}"] = x
                if owner == "layers" and hasattr(x, "call"):
                    found[f"{owner}.{name}.call"] = x.call
    return found


def parameters(x):
    """Those of a function; or of a constructor, and of the parents that it passes options on to."""
    classes = getattr(x, "__mro__", [])[:-1]
    functions = [vars(c)["__init__"] for c in classes if "__init__" in vars(c)] if classes else [x]
    found = {}
    for function in functions:
        own = inspect.signature(function).parameters.values()
        for p in own:
            if p.name != "self" and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
                is_own = function is functions[0]
                found.setdefault(p.name, p if is_own else p.replace(kind=p.KEYWORD_ONLY))
        if all(p.kind != p.VAR_KEYWORD for p in own):
            break
    return list(found.values())


def described(x):
    """Such as ["units", "activation=None", "*name=None"], where a star means keyword only."""
    return [
        "*" * (p.kind == p.KEYWORD_ONLY) + p.name + f"={p.default!r}" * (p.default is not p.empty)
        for p in parameters(x)
    ]
