"""Modules that are only a table of names, and a clear error for a name that is not in one."""

import sys
from types import ModuleType
from typing import Any

from tinygrad_nn.nn.component import snake_case
from tinygrad_nn.support.advice import OF_MODULES, explain_missing_names

ONLY_PART = "It covers only part of TensorFlow: docs/course.md lists what there is."


def namespace(path: str, /, **names: Any) -> Any:
    """A module that holds `names`, and can be imported as tinygrad_nn.tf.<path>."""
    module = ModuleType(f"tinygrad_nn.tf.{path}")
    vars(module).update(names)
    sys.modules[module.__name__] = module
    explain_missing_names(module.__name__, OF_MODULES.get(path.split(".")[-1], ONLY_PART))
    return module


def family(module: ModuleType, base: type) -> dict[str, Any]:
    """Each kind of `base` in `module`, with its other spellings there: concatenate, MSE, zeros."""
    names = {name: x for name, x in vars(module).items() if callable(x)}
    kinds = [name for name, x in names.items() if isinstance(x, type) and issubclass(x, base)]
    spellings = {*map(snake_case, kinds), *getattr(module, "BY_NAME", ())}
    return {name: x for name, x in names.items() if name in kinds or name.lower() in spellings}
