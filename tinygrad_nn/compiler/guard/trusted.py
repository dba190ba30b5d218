"""The code that the guard takes on trust: some of Python, most of NumPy, and this library."""

import builtins
import contextlib
import functools
import gc
import itertools
import math
import operator
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.autograd import Op
from tinygrad_nn.autograd.protocols import NUMPY
from tinygrad_nn.support.warning import LIBRARIES

_PURE = {
    builtins: "abs all any bool callable dict divmod enumerate filter float frozenset int iter len "
    "isinstance list map max min next pow range reversed round set slice sorted sum super tuple "
    "zip",
    np: "arange array asarray dtype errstate eye finfo full identity iinfo indices ones tri zeros "
    "tril_indices triu_indices bool_ float16 float32 float64 int8 int16 int32 int64 uint8",
    functools: "partial reduce",
    itertools: "accumulate chain combinations islice pairwise product repeat",
    operator: "add itemgetter matmul mul neg sub truediv",
    random: "normal uniform",
    math: " ".join(name for name in vars(math) if not name.startswith("_")),
}
PURE = {id(getattr(module, name)) for module, names in _PURE.items() for name in names.split()}

# Functions and methods of ours or NumPy's that print, write files or change a setting.
EFFECTS = {"fit", "evaluate", "summary", "gradcheck", "set_floatx", "load_model", "empty_like"}
EFFECTS |= {"save_weights", "load_weights"}
EFFECTS |= {"save", "save_model", "savez", "savez_compressed", "savetxt", "print"}
PARTS = ["autograd", "nn", "dispatch", "data", "tf", "compiler.jit"]
PARTS += ["support.advice", "support.nested"]
MODULES = tuple(f"tinygrad_nn.{part}." for part in PARTS)
FILES = tuple(
    LIBRARIES[0] + part.replace(".", os.sep) + end for part in PARTS for end in (os.sep, ".py")
)
Spaces = dict[int, dict[Any, Any]]  # the namespaces of modules, classes and ops, by their ids


def is_pure(x: object) -> bool:
    """Whether calling it does nothing but compute from its arguments."""
    if isinstance(x, np.ufunc):
        return "O" * x.nin + "->" + "O" * x.nout not in x.types or len(x.types) > 1  # frompyfunc
    if isinstance(x, type(np.sum)):
        return x.__name__ not in EFFECTS
    is_error = isinstance(x, type) and issubclass(x, Exception) and x.__module__ == "builtins"
    return is_error or id(x) in PURE


def is_ours(x: type | FunctionType) -> bool:
    if isinstance(x, type):
        return f"{x.__module__}.".startswith(MODULES)
    return x.__code__.co_filename.startswith((*FILES, contextlib.__file__))


class Contents:
    """The values in some of the library's namespaces. Only `gc` lists so many quickly enough."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = tuple(spaces.values())
        self._values = gc.get_referents(*self._spaces)

    def holds(self) -> bool:
        try:
            return gc.get_referents(*self._spaces) == self._values
        except ValueError:  # one is now an array
            return False


class Library:
    """The library as it was imported. Whatever is put into it later is the user's code."""

    def __init__(self) -> None:
        self.spaces: Spaces = {}
        self._copies: list[dict[str, object]] = []
        self._code: dict[FunctionType, CodeType] = {}

    def note(self) -> None:
        """Take in the parts that have been imported since the last call."""
        modules = [x for name, x in list(sys.modules.items()) if f"{name}.".startswith(MODULES)]
        modules = [x for x in modules if "__file__" in vars(x)]  # the rest only list others' names
        members = [x for module in modules for x in vars(module).values()]
        spaces = {id(NUMPY): NUMPY} | {id(module): vars(module) for module in modules}
        for x in [*members, *NUMPY.values()]:
            if isinstance(x, type) and is_ours(x):
                spaces[id(x)] = gc.get_referents(vars(x))[0]  # the dict behind the read-only view
            elif isinstance(x, Op) and id(x) not in self.spaces:
                # Python 3.13 hides an object's first dict from `gc.get_referents`.
                spaces[id(x)] = x.__dict__ = dict(vars(x).items())
        for key in [key for key in spaces if key not in self.spaces]:
            self.spaces[key] = space = spaces[key]
            self._copies.append(dict(space))
            self._code |= {f: f.__code__ for f in space.values() if isinstance(f, FunctionType)}
        self.names = {name for code in self._code.values() for name in code.co_names}
        self.parts = {id(x) for x in [*members, *NUMPY.values()] if isinstance(x, Op | ContextVar)}
        self._modes = list({x: None for x in members if isinstance(x, ContextVar)})

    @contextlib.contextmanager
    def noting_use(self, reached: list[object]) -> Iterator[Spaces]:
        """Gives the parts that the block could read, on leaving it. They are quicker to watch."""
        ran: dict[CodeType, dict[str, Any]] = {}
        used: Spaces = {}

        def note(frame: FrameType, event: str, _: object) -> None:
            ran[frame.f_code] = frame.f_globals
            if event == "call" and frame.f_code.co_qualname == "Op.__call__":
                reached.append(frame.f_locals["self"])

        if sys.getprofile() or any(self.patches()):  # a profiler has the hook that we need
            yield self.spaces
            return
        sys.setprofile(note)
        try:
            yield used
        finally:
            sys.setprofile(None)
        for code, space in ran.items():
            reached += [sys.modules.get(space.get("__name__", "")), *map(space.get, code.co_names)]
        kinds = {x if isinstance(x, type) else type(x) for x in reached}
        ids = {*map(id, reached), *(id(base) for kind in kinds for base in kind.__mro__)}
        used |= {key: space for key, space in self.spaces.items() if key in ids}

    def modes(self) -> tuple[object, ...]:
        """The settings in force, such as `no_grad`."""
        return tuple(map(ContextVar.get, self._modes))

    def patches(self) -> Iterator[tuple[object, object]]:
        """Each place that has been changed, and what it holds now."""
        for number, (space, old) in enumerate(zip(self.spaces.values(), self._copies, strict=True)):
            if len(space) != len(old) or any(map(operator.is_not, space.values(), old.values())):
                for name in old | space:
                    x = space.get(name)
                    is_pythons = isinstance(x, ModuleType) or str(name).startswith("__")
                    if x is not old.get(name) and (callable(x) or not is_pythons):
                        yield (number, name), x
        yield from ((code, f) for f, code in self._code.items() if f.__code__ is not code)


LIBRARY = Library()
