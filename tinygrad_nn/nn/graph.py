"""The wiring of `Model(inputs, outputs)`, as plain data: steps between numbered values."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.ops import OPS
from tinygrad_nn.autograd.protocols import NUMPY
from tinygrad_nn.dispatch import take
from tinygrad_nn.nn.layers import Layer
from tinygrad_nn.nn.layers.activation import not_held
from tinygrad_nn.nn.layers.inputs import LayerShape
from tinygrad_nn.nn.layers.placeholders import Call, Placeholder, name_of, placeholders_in
from tinygrad_nn.support.nested import Nest, leaves, map_leaves, with_leaves

# The functions that a step, and so a saved file, may name. Each only computes with its arguments.
FUNCTIONS: dict[str, Callable[..., Any]] = {f"op.{name}": op for name, op in OPS.items()} | {
    f"{prefix}.{name}": function
    for prefix, module in (("np.linalg", np.linalg), ("np", np))
    for name, function in vars(module).items()
    if isinstance(function, np.ufunc)
    or (callable(function) and function in NUMPY)
    or name in ("argmax", "argmin", "argsort", "any", "all", "zeros_like", "ones_like", "round")
}
FUNCTIONS["index"] = take
_NAMES = {function: name for name, function in FUNCTIONS.items()}


class InputLayer(Layer):
    """The first step from each `Input`. It checks the shape of what comes in."""

    def __init__(self, shape: Any, takes_integers: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.shape, self.takes_integers = tuple(shape), takes_integers
        self.declared_input = self.output_shape = LayerShape((None, *shape))
        self.build(self.declared_input)

    def call(self, x: Tensor) -> Tensor:
        x = x[..., None] if (*x.shape[1:], 1) == self.shape else x
        if not self.output_shape.allows(x.shape):
            raise ValueError(f"The input {self.name} takes {self.output_shape}, not {x.shape}.")
        return x


class Step(NamedTuple):
    operation: Any  # a layer, a name in FUNCTIONS, or a function of the user's
    arguments: Nest  # (args, options)
    sources: list[int | None]  # for each leaf of `arguments`: the value that goes there, if any
    results: Nest  # the numbers of the values that it makes

    def filled(self, values: Mapping[int, Any]) -> Nest:
        pairs = zip(leaves(self.arguments), self.sources, strict=True)
        return with_leaves(self.arguments, [x if n is None else values[n] for x, n in pairs])

    @property
    def function(self) -> Callable[..., Nest]:
        return FUNCTIONS[self.operation] if isinstance(self.operation, str) else self.operation

    @property
    def reads(self) -> list[int]:
        return [number for number in self.sources if number is not None]


class Graph(NamedTuple):
    inputs: Nest  # the numbers of the values that come in: 0, or a list or dict of 0, 1, ...
    steps: list[Step]
    outputs: Nest  # likewise, of those that go out
    kinds: list[tuple[Any, str, str]]  # each value's shape, dtype and name

    def run(self, inputs: Nest) -> Nest:
        values = dict(enumerate(self.arranged(inputs)))
        if len({x.shape[:1] for x in values.values()}) > 1:
            shapes = {self.kinds[n][2]: x.shape for n, x in values.items()}
            raise ValueError(f"The inputs must have the same number of rows, but are {shapes}.")
        for step in self.steps:
            args, options = step.filled(values)
            results = step.function(*args, **options)
            values.update(zip(leaves(step.results), leaves(results), strict=True))
        return map_leaves(values.__getitem__, self.outputs)

    def names(self, numbers: Nest) -> list[str]:
        """Of the inputs or outputs: a dict's keys, or else the names of their layers."""
        if isinstance(numbers, dict):
            return list(numbers)
        names = [self.kinds[n][2] for n in leaves(numbers)]
        return [f"{x}_{n}" if (n := names[:i].count(x)) else x for i, x in enumerate(names)]

    def arranged(self, x: Any) -> list[Any]:
        """The user's inputs, in the order of the model's."""
        names = self.names(self.inputs)
        shapes = [self.kinds[n][0] for n in leaves(self.inputs)]
        if isinstance(x, Mapping) and set(x) == set(names):
            return [x[name] for name in names]
        is_listed = isinstance(x, list | tuple) and len(x) == len(names)
        if len(names) == 1 and not (is_listed and getattr(x[0], "ndim", 0) == len(shapes[0])):
            return [x]
        if is_listed and not (isinstance(self.inputs, dict) and names[1:]):
            return list(x)
        wanted = "a dict" if isinstance(self.inputs, dict) else "a list or dict"
        got = list(x) if isinstance(x, Mapping) else getattr(x, "shape", None)
        raise ValueError(
            f"The model takes {wanted} of the inputs {dict(zip(names, shapes, strict=True))}, but "
            f"got {f'a list of {len(x)}' if isinstance(x, list | tuple) else got}."
        )

    def entrance(self, number: int) -> tuple[Layer, Layer]:
        """An input's own layer; and the layer that it goes into, if that is just one."""
        own, *readers = [step.operation for step in self.steps if number in step.reads]
        is_sole = len(set(readers)) == 1 and isinstance(readers[0], Layer)
        return own, readers[0].first_layer if is_sole else own

    def placeholders(self) -> tuple[Nest, Nest]:
        """The reverse of `graph_between`, for a copy or a loaded model. It runs no layer."""
        values = {n: Placeholder(*kind) for n, kind in enumerate(self.kinds)}
        for step in self.steps:
            arguments, results = step.filled(values), map_leaves(values.get, step.results)
            if not isinstance(step.operation, InputLayer):
                Call(step.function, arguments, results)
            if isinstance(step.operation, Layer):
                step.operation.note_wiring(arguments[0][0], results)
        return map_leaves(values.get, self.inputs), map_leaves(values.get, self.outputs)


def graph_between(inputs: Nest, outputs: Nest) -> Graph:
    """The steps that lead from these placeholders to those."""
    for side, nest in ("inputs", inputs), ("outputs", outputs):
        parts = nest.values() if isinstance(nest, dict) else nest
        parts = parts if isinstance(nest, dict | list | tuple) else [nest]
        if not parts or not all(isinstance(x, Placeholder) for x in parts):
            raise TypeError(
                f"A model's {side} are an Input, or what layers make from one, or a list or dict "
                f"of those; not {nest!r:.100}."
            )
    numbers = {x: n for n, x in enumerate(leaves(inputs))}
    if len(numbers) < len(leaves(inputs)):
        raise ValueError(f"The inputs {inputs} name the same one twice.")
    entries = {x: _entry(x) for x in numbers}
    ends = [outputs[key] for key in sorted(outputs)] if isinstance(outputs, dict) else outputs
    calls = _in_running_order(leaves(ends), entries)
    if unused := [x for x, call in entries.items() if call not in calls]:
        raise ValueError(f"No output depends on the inputs {unused}. Use them, or leave them out.")

    layers = {call.operation for call in calls if isinstance(call.operation, Layer)}
    check_names_differ(layers)
    dtype = max(x.dtype for x in layers)  # float64, if any is
    kinds = [(x.shape, x.dtype.name, name_of(entry.operation)) for x, entry in entries.items()]
    steps = []
    for call in calls:
        sources = [
            numbers[x] if isinstance(x, Placeholder) else None for x in leaves(call.arguments)
        ]
        for x in leaves(call.arguments):
            if isinstance(x, Tensor) and x.trainable:
                raise not_held(name_of(call.operation), x)
        blanked = map_leaves(lambda x: None if isinstance(x, Placeholder) else x, call.arguments)
        if isinstance(call.operation, InputLayer):
            call.operation.dtype, results = dtype, sources[0]
        else:
            results = with_leaves(call.results, itertools.count(len(kinds)))
            for x in leaves(call.results):
                numbers.setdefault(x, len(kinds))
                kinds.append((x.shape, x.dtype.name, str(x.name)))
        steps.append(Step(_NAMES.get(call.operation, call.operation), blanked, sources, results))
    return Graph(map_leaves(numbers.get, inputs), steps, map_leaves(numbers.get, outputs), kinds)


def check_names_differ(layers: set[Layer]) -> None:
    for name, count in Counter(layer.name for layer in layers).items():
        if count > 1:
            raise ValueError(f"Two layers are named {name!r}. Give one another name.")


def _entry(x: Placeholder) -> Call:
    is_whole = x.dtype.kind in "iu"
    dtype = x.dtype if x.dtype.kind == "f" else None
    layer = InputLayer(x.shape[1:], is_whole, name=None if x.call else x.name, dtype=dtype)
    layer.note_wiring(x, x)
    return Call(layer, ((x,), {}), [])


def _in_running_order(outputs: list[Placeholder], entries: dict[Placeholder, Call]) -> list[Call]:
    """Those furthest from the outputs come first. It is Keras's order, and so are the weights."""

    def makers(values: list[Placeholder], user: str) -> list[Call]:
        if loose := [x for x in values if x not in entries and x.call is None]:
            raise ValueError(
                f"{user} needs {loose[0]}, which is not among the model's inputs {list(entries)}. "
                "Add it, or call the layer on them: its `output` is that of its first call."
            )
        return [call for x in values if (call := entries.get(x, x.call))]

    before: dict[Call, list[Call]] = {}
    first_met: dict[Any, int] = {}
    finished: list[Call] = []
    waiting = [(call, False) for call in reversed(makers(outputs, "The model"))]
    while waiting:  # depth first, with no recursion, since models can be very deep
        call, is_done = waiting.pop()
        if is_done:
            finished.append(call)
        elif call not in before:
            first_met.setdefault(_identity(call), len(first_met))
            needs = placeholders_in(call.arguments) if leaves(call.results) else []
            before[call] = makers(needs, name_of(call.operation))
            waiting += [(call, True), *((earlier, False) for earlier in reversed(before[call]))]

    depth: Counter[Any] = Counter()  # of each call, and of each layer's earliest
    for call in reversed(finished):
        depth[call] = depth[_identity(call)] = max(depth[call], depth[_identity(call)])
        for earlier in before[call]:
            depth[earlier] = max(depth[earlier], depth[call] + 1)
    return sorted(finished, key=lambda call: (-depth[call], first_met[_identity(call)]))


def _identity(call: Call) -> Any:
    return call.operation if isinstance(call.operation, Layer) else call
