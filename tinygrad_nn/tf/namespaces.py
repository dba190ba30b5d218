"""Modules that are only a table of names, and a clear error for a name that is not in one."""

import sys
from difflib import get_close_matches
from types import ModuleType
from typing import Any

import numpy as np

from tinygrad_nn.support.text import suggest

ROOT = "tinygrad_nn.tf"
INSTEAD = {
    "GradientTape": "Use tn.grad(f), or loss.backward().",
    "Variable": "Use tn.Tensor, which is tracked by default.",
    "function": "fit compiles its step by itself, and tn.trace exports any other function.",
    "data": "fit takes arrays, lists and data frames.",
    "datasets": "See tinygrad_nn.datasets.",
    "plot_model": "Use tn.draw(model).",
    "to_categorical": "Use np.eye(classes)[y], or keep the labels and use a sparse loss.",
}


def namespace(path: str, /, **names: Any) -> Any:
    """A module that holds `names`, and can be imported as tinygrad_nn.tf.<path>."""
    module = ModuleType(f"{ROOT}.{path}")
    vars(module).update(names)
    sys.modules[module.__name__] = module
    explain_missing_names(module.__name__)
    return module


def subclasses(module: ModuleType, base: type) -> dict[str, type]:
    """Every class in `module` that is a kind of `base`, by name."""
    return {k: x for k, x in vars(module).items() if isinstance(x, type) and issubclass(x, base)}


def explain_missing_names(module: str) -> None:
    def missing(name: str) -> Any:
        raise AttributeError(_why_missing(module, name))

    names = vars(sys.modules[module])
    names["__getattr__"] = missing
    names.setdefault("__path__", [])  # as a package, its failed imports reach `MissingImports`


def _why_missing(module: str, name: str) -> str:
    known = [known for known in vars(sys.modules[module]) if not known.startswith("_")]
    if name in INSTEAD:
        advice = INSTEAD[name]
    elif callable(vars(np).get(function := name.removeprefix("reduce_"))):
        advice = f"Use np.{function}: NumPy's functions work on Tensors."
    elif get_close_matches(name, known):
        advice = suggest(name, known)
    else:
        advice = "docs/course.md lists what there is."
    return f"{module} has no {name!r}: it covers only part of TensorFlow. {advice}"


class MissingImports:
    """Python's last resort for an import. `from ... import` would drop the advice otherwise."""

    @staticmethod
    def find_spec(fullname: str, path: Any = None, target: Any = None) -> None:
        module, _, name = fullname.rpartition(".")
        if fullname.startswith(f"{ROOT}.") and module in sys.modules:
            raise ModuleNotFoundError(_why_missing(module, name))


sys.meta_path.append(MissingImports)
