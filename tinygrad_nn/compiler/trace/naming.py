"""Find the names that the user gave to a program's values, so that the printout can use them."""

import inspect
from collections.abc import Callable
from types import FrameType
from typing import Any

from tinygrad_nn.compiler.trace.program import Node
from tinygrad_nn.compiler.trace.tracer import Tracer
from tinygrad_nn.dispatch import Array, value_of
from tinygrad_nn.support.nested import paths
from tinygrad_nn.support.warning import LIBRARIES


def parameter_names(f: Callable[..., Any], count: int) -> list[str]:
    """The names of the first `count` positional parameters of `f`."""
    parameters = inspect.signature(f).parameters.values() if inspect.isroutine(f) else []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return (names + [f"x{number}" for number in range(len(names), count)])[:count]


class Namer:
    """Watches a function being traced, for its local variables and its gradients."""

    def __init__(self, caller: FrameType | None) -> None:
        self._caller = caller
        self._frames: dict[FrameType, None] = {}
        self._gradients: dict[Node, Node] = {}  # a value -> its gradient
        self._labels: dict[Node, str] = {}

    def note_frames(self) -> None:
        """Keep the user's running functions, whose variables can be read once they have ended."""
        frame = inspect.currentframe()
        while frame and frame is not self._caller:
            if not frame.f_code.co_filename.startswith(LIBRARIES):
                self._frames[frame] = None
            frame = frame.f_back

    def note_gradients(self, grads: dict[Any, Array]) -> None:
        for tensor, grad in list(grads.items())[1:]:  # the first is the seed
            value, gradient = _node(tensor), _node(grad)
            if value and gradient:
                self._gradients[value] = gradient
                if tensor.name:
                    self._labels[value] = tensor.name

    def names(self, arguments: list[tuple[str, Any]]) -> dict[Node, str]:
        """The wished-for name of each node that has one. The gradient of `h` is `dh`."""
        inputs = {node: _name_of(path) for path, node in paths(dict(arguments), Node)}
        variables: dict[Node, str] = {}
        for frame in self._frames:
            for name, value in frame.f_locals.items():
                if node := _node(value):
                    variables.setdefault(node, name)
        whole = {nest: name for name, nest in arguments if isinstance(nest, Node)}
        names = inputs | variables | self._labels | whole
        for value, gradient in self._gradients.items():
            if value in names and (gradient not in names or value in inputs):
                names[gradient] = names[gradient] if gradient in inputs else f"d{names[value]}"
        return names


def _name_of(path: tuple[Any, ...]) -> str:
    """The last key that is text, and any positions after it: params["w"][0] is w_0."""
    start = max(place for place, key in enumerate(path) if isinstance(key, str))
    return "_".join(map(str, path[start:]))


def _node(value: Any) -> Node | None:
    value = value_of(value)
    return value.node if isinstance(value, Tracer) else None
