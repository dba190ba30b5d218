"""`tn.trace`: a function frozen into plain NumPy source."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_nn import dispatch
from tinygrad_nn.autograd import Tensor, no_grad
from tinygrad_nn.autograd.infinities import observer
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.compiler.trace.naming import Namer, parameter_names
from tinygrad_nn.compiler.trace.printer import Printer
from tinygrad_nn.compiler.trace.program import TraceError
from tinygrad_nn.compiler.trace.tracer import Recorder
from tinygrad_nn.data.numbers import as_numbers
from tinygrad_nn.dispatch import value_of
from tinygrad_nn.support.nested import leaves, map_leaves


class Program:
    """A traced function: arrays in, arrays out. `source` runs by itself, with NumPy alone."""

    def __init__(self, printer: Printer, examples: tuple[Any, ...]) -> None:
        self._printer, self.name = printer, printer.name
        self._shapes = map_leaves(lambda x: str(x.shape), examples)
        self._dtypes = map_leaves(lambda x: x.dtype, examples)
        namespace: dict[str, Any] = dict(printer.constants)
        exec(printer.source(with_constants=False), namespace)
        self._function = namespace[printer.name]

    @functools.cached_property
    def source(self) -> str:
        return self._printer.source()

    def __call__(self, *args: Any) -> Any:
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


def trace(f: Callable[..., Any], *args: Any) -> Program:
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
    arguments = list(zip(parameter_names(f, len(args)), inputs, strict=True))
    name = getattr(f, "__name__", "f").replace("<lambda>", "f")
    printer = Printer(recorder.nodes, name, arguments, result, namer.names(arguments))
    return Program(printer, examples)


def _as_array(argument: Any) -> np.ndarray:
    """Integer arrays stay integers, to serve as labels. A Python number is a float."""
    return as_numbers(float(argument) if type(argument) is int else value_of(argument))


def _cast(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "f" and not np.array_equal(array, array.astype(dtype)):
        raise TraceError(f"An argument was traced as {dtype}, which cannot hold these numbers.")
    return array.astype(dtype, copy=False)
