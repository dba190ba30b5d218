"""`tn.trace`: a function frozen into plain NumPy source."""

import functools
import inspect
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from tinygrad_nn import dispatch
from tinygrad_nn.autograd import Tensor, no_grad, protocols
from tinygrad_nn.autograd.infinities import observer
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.compiler.trace.printer import Printer
from tinygrad_nn.compiler.trace.program import Node, TraceError
from tinygrad_nn.compiler.trace.tracer import Recorder, Tracer
from tinygrad_nn.data.numbers import as_numbers
from tinygrad_nn.dispatch import Array, value_of
from tinygrad_nn.support.nested import Nest, Path, leaves, map_leaves, paths
from tinygrad_nn.support.warning import LIBRARIES


class Program:
    """A traced function: arrays in, arrays out. `source` runs by itself, with NumPy alone."""

    def __init__(self, printer: Printer, examples: Nest) -> None:
        self._printer, self.name = printer, printer.name
        self._shapes = map_leaves(lambda x: str(x.shape), examples)
        self._dtypes = map_leaves(lambda x: x.dtype, examples)
        namespace: dict[str, Any] = dict(printer.constants)
        exec(printer.source(with_constants=False), namespace)
        self._function = namespace[printer.name]

    @functools.cached_property
    def source(self) -> str:
        return self._printer.source()

    def __call__(self, *args: Nest) -> Nest:
        args = map_leaves(_as_array, args)
        shapes = map_leaves(lambda x: str(x.shape), args)
        if shapes != self._shapes:
            raise TraceError(
                f"This program was traced for shapes {self._shapes}, but got {shapes}. "
                "Trace the function again for these."
            )
        result = self._function(*map_leaves(_cast, args, self._dtypes))
        return map_leaves(lambda x: np.array(x)[()], result)

    def __str__(self) -> str:
        return self.source


def trace(f: Callable[..., Nest], *args: Nest) -> Program:
    """Record what `f` does to arguments of these shapes, as a NumPy function.

    Everything else that `f` reads (closures, weights, `np.random` draws) is frozen as it is now.

    >>> def loss(w, x):
    ...     z = x @ w
    ...     return np.sum(z**2)
    >>> print(trace(tn.grad(loss), np.ones(3), np.ones((2, 3))).source.split("\\n\\n\\n")[1])
    def loss(w, x):
        z = x @ w
        dz = 2.0 * z
        dw = x.T @ dz
        return dw
    <BLANKLINE>
    """
    examples, namer = map_leaves(_as_array, args), Namer(inspect.currentframe())
    recorder = Recorder(on_call=namer.note_frames)
    tracers = map_leaves(recorder.input, examples)
    floats = [x.dtype for x in leaves(examples) if x.dtype.kind == "f"]
    precision = np.result_type(*floats or [np.float64])  # what integer arguments turn into
    tensors = map_leaves(
        lambda x: Tensor.holding(x, x.dtype if x.dtype.kind == "f" else precision), tracers
    )
    with no_grad(), setting(observer, namer.note_gradients):
        result = f(*tensors)
    if any(x is None for x in leaves(result)):
        raise TraceError("The function returned None. Is its `return` missing?")
    if any(node.function in dispatch.DRAWS for node in recorder.nodes):
        raise TraceError("Dropout's random draws cannot be exported. Trace with training=False.")

    result = map_leaves(lambda x: recorder.node_of(value_of(x)), result)
    inputs = map_leaves(recorder.node_of, tracers)
    arguments = list(zip(_parameter_names(f, len(args)), inputs, strict=True))
    name = getattr(f, "__name__", "f").replace("<lambda>", "f")
    printer = Printer(recorder.nodes, name, arguments, result, namer.names(arguments))
    return Program(printer, examples)


def _as_array(argument: object) -> np.ndarray:
    """Integer arrays stay integers, to serve as labels. A Python number is a float."""
    return as_numbers(float(argument) if type(argument) is int else value_of(argument))


def _cast(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "f" and not np.array_equal(array, array.astype(dtype)):
        raise TraceError(f"An argument was traced as {dtype}, which cannot hold these numbers.")
    return array.astype(dtype, copy=False)


def _parameter_names(f: Callable[..., Nest], count: int) -> list[str]:
    """The names of the first `count` positional parameters of `f`."""
    parameters = inspect.signature(f).parameters.values() if inspect.isroutine(f) else []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return (names + [f"x{number}" for number in range(len(names), count)])[:count]


class Namer:
    """Finds the user's names for a program's values, by watching the function being traced."""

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

    def note_gradients(self, grads: dict[protocols.Node, Array]) -> None:
        for tensor, grad in list(grads.items())[1:]:  # the first is the seed
            value, gradient = _node(tensor), _node(grad)
            if value and gradient:
                self._gradients[value] = gradient
                if tensor.name:
                    self._labels[value] = tensor.name

    def names(self, arguments: list[tuple[str, Nest]]) -> dict[Node, str]:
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


def _name_of(path: Path) -> str:
    """The last key that is text, and any positions after it: params["w"][0] is w_0."""
    start = max(place for place, key in enumerate(path) if isinstance(key, str))
    return "_".join(map(str, path[start:]))


def _node(value: object) -> Node | None:
    value = value_of(value)
    return value.node if isinstance(value, Tracer) else None
