"""What makes a replay safe: a model's whole setup, as a value that changes whenever the setup does.

A recorded step takes every Tensor in the model as an input. All else is frozen into it, so all else
is in the key. Code that is not ours, as we wrote it, could read anything at all, so it has no key.
"""

import sys
from collections.abc import Hashable
from types import FunctionType

import numpy as np

from tinygrad_nn.autograd import Op, Tensor
from tinygrad_nn.autograd.protocols import NUMPY
from tinygrad_nn.nn import activations
from tinygrad_nn.nn.component import Component, is_built_in
from tinygrad_nn.nn.layers import Embedding
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.nested import paths

# Attributes that no step reads.
UNREAD = {"name", "history", "stop_training", "engine", "columns", "target_columns", "params"}
UNREAD |= {"generator", "generator_origin", "declared_input", "output_shape"}
LIBRARY = ("tinygrad_nn.autograd", "tinygrad_nn.nn", "tinygrad_nn.dispatch")


class NotReplayable(Exception):
    """The model holds something that is not exactly a built-in."""


class Guard:
    """`key` is equal for models whose steps are the same program, of the inputs `tensors`."""

    def __init__(self, model: Learner, unread: set[str]) -> None:
        check_library_is_unchanged()
        self._numbers: dict[Tensor | Component, int] = {}
        self._waiting: list[Tensor | Component] = []
        self._number(model)
        self.key = tuple(self._described(part, UNREAD | unread) for part in self._waiting)
        self.tensors = [x for x in self._numbers if isinstance(x, Tensor)]
        if any(isinstance(x, Embedding) and x is not model.first_layer for x in self._numbers):
            raise NotReplayable("an Embedding that is not first cannot have its tokens checked")

    def _number(self, part: Tensor | Component) -> int:
        if part not in self._numbers:
            self._numbers[part] = len(self._numbers)
            self._waiting.append(part)
        return self._numbers[part]

    def _described(self, part: Tensor | Component, unread: set[str]) -> Hashable:
        if isinstance(part, Tensor):
            if part.op is not None:
                raise NotReplayable(f"a weight is the result of {part.op.name}")
            return part.shape, part.dtype, part.requires_grad
        if not is_built_in(type(part)):
            raise NotReplayable(f"{type(part).__name__} is not a built-in")
        read = {
            name: x
            for name, x in vars(part).items()
            if name not in unread and not name.endswith("_initializer")
        }
        return type(part), *(tuple(map(self._of, (*path, x))) for path, x in paths(read))

    def _of(self, x: object) -> Hashable:
        if x is None or isinstance(x, str | int | float | np.generic):
            return repr(x)
        if isinstance(x, Tensor | Component):
            return self._number(x)
        if any(x is function for function in activations.ALL):
            return x
        raise NotReplayable(f"{getattr(x, '__name__', type(x).__name__)} is not a built-in")


_as_written: list[tuple[str, dict, dict]] = []  # each module, class and op, and a copy
_code: dict[FunctionType, object] = {}


def note_library() -> None:
    """Remember the library as it was imported, so that a later change to it is noticed."""
    found: dict[int, tuple[str, object]] = {}
    for name, module in list(sys.modules.items()):
        if name.startswith(LIBRARY):
            found[id(module)] = name, module
            for x in [*vars(module).values(), *NUMPY.values()]:
                if isinstance(x, Op) or (isinstance(x, type) and x.__module__.startswith(LIBRARY)):
                    found[id(x)] = getattr(x, "__name__", repr(x)), x
    for name, contents in [*((n, vars(x)) for n, x in found.values()), ("An op", NUMPY)]:
        _as_written.append((name, contents, _program_in(contents)))
        _code.update((f, f.__code__) for f in contents.values() if isinstance(f, FunctionType))


def _program_in(contents: dict) -> dict:
    return {
        key: x for key, x in contents.items() if callable(x) or type(x) in (float, tuple, property)
    }


def check_library_is_unchanged() -> None:
    for name, contents, original in _as_written:
        if not original.items() <= contents.items() or (
            not isinstance(contents, dict) and _program_in(contents).keys() != original.keys()
        ):
            raise NotReplayable(f"{name} has been changed, and so is not a built-in")
    if any(function.__code__ is not code for function, code in _code.items()):
        raise NotReplayable("a function has been changed, and so is not a built-in")
