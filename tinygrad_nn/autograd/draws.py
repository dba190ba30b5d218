"""Finding the random generators that a function could draw from, so that `vmap` can watch them."""

import gc
import pickle
import random as python_random
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.dispatch import DRAWS, DuckArray
from tinygrad_nn.support.warning import LIBRARIES

GENERATORS = np.random.Generator, np.random.RandomState, python_random.Random
SHARED = np.random.rand.__self__, python_random.random.__self__  # type: ignore[attr-defined]
MAKERS = {"default_rng", "Generator", "RandomState", "Random", "SystemRandom"}


def generators_near(*things: object) -> tuple[list[object], bool]:
    """The shared generators, and those that `things` hold or that their code names.

    Also whether the user's code may make a new one, which cannot be found beforehand.
    """
    seen: dict[int, object] = {}
    names = {"__call__", "call"}  # the methods that a call runs, then all names in the user's code
    owners: list[ModuleType | type] = []  # the user's, which are searched only for those names
    waiting = [*things, *SHARED]
    while waiting:
        if id(x := waiting.pop()) not in seen:
            seen[id(x)] = x
            if isinstance(x, FunctionType):
                waiting += [x.__closure__, x.__defaults__, x.__kwdefaults__]
                if not str(x.__module__).startswith(("tinygrad_nn.", "numpy")):
                    waiting += map(x.__globals__.get, _names(x.__code__))
                    names.update(_names(x.__code__) if _is_users(x) else ())
            elif isinstance(x, ModuleType | type):
                if _is_users(x):
                    owners.append(x)
                    waiting += x.__bases__ if isinstance(x, type) else ()
            elif not isinstance(x, (DuckArray, *GENERATORS)):
                waiting += filter(gc.is_tracked, gc.get_referents(x))
        if not waiting:
            named = (space[name] for space in map(vars, owners) for name in names & space.keys())
            waiting = [member for member in named if id(member) not in seen]
    found = [x for x in seen.values() if type(x) in GENERATORS]
    return [random.generator(), *found], not names.isdisjoint(MAKERS)


def state_of(generator: Any) -> object:
    """Something that changes with each draw."""
    if hasattr(generator, "recorder"):  # a step is being recorded, and its draws with it
        return sum(node.function in DRAWS for node in generator.recorder.nodes)
    return generator.getstate() if hasattr(generator, "getstate") else pickle.dumps(generator)


def _is_users(x: ModuleType | type | FunctionType) -> bool:
    """Whether it is neither Python's nor installed, in site-packages or dist-packages."""
    name = x.__name__ if isinstance(x, ModuleType) else str(x.__module__)
    if name.partition(".")[0] in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(name), "__file__", None) or ""  # a notebook has none
    return not (file.startswith(LIBRARIES) or "-packages" in file)


def _names(code: CodeType) -> list[str]:
    inner = (name for part in code.co_consts if type(part) is CodeType for name in _names(part))
    return [*code.co_names, *inner]
