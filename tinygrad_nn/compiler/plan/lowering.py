"""Turn NumPy calls into instructions on views. Reshapes, slices and transposes are free here."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from tinygrad_nn import dispatch
from tinygrad_nn.compiler.plan.views import Buffer, View
from tinygrad_nn.compiler.trace.program import Node, TraceError, is_elementwise

REDUCERS = {np.sum: np.add, np.max: np.maximum, np.min: np.minimum}


class Instruction(NamedTuple):
    """One of:

    map      out = function(*inputs), entry by entry; np.astype is a plain copy
    reduce   out = function over inputs[0], along the axes where out's stride is 0
    matmul   out = inputs[0] @ inputs[1]
    argmax   out[i] = argmax(inputs[0][i])
    gather   out[i] = inputs[0][inputs[1][i]]
    scatter  out[inputs[1][i]] += inputs[0][i]
    transpose  out = inputs[0].T, which only the native engine adds
    """

    kind: str
    out: View
    inputs: list[Any]  # views, and for a map also NumPy scalars
    function: Any = None

    def reads(self) -> list[View]:
        return [x for x in self.inputs if isinstance(x, View)]

    def at_home(self) -> "Instruction":
        inputs = [x.at_home() if isinstance(x, View) else x for x in self.inputs]
        return self._replace(out=self.out.at_home(), inputs=inputs)


class Lowering:
    """The instructions for `nodes`, given the `views` of the inputs among them."""

    def __init__(self, nodes: list[Node], views: dict[Node, View], results: list[Node]) -> None:
        self.instructions: list[Instruction] = []
        self.constants: dict[Buffer, np.ndarray] = {}
        self._views = dict(views)
        self._uses = Counter([*(x for node in nodes for x in node.operands), *results])
        self._piles: set[Node] = set()  # sums of scatters, which may be added to in place
        for node in nodes:
            if not math.prod(node.shape):
                raise TraceError("An empty array cannot be compiled.")
            if node.constant is None and not self._is_lone_scatter(node):
                self.view(node)

    def view(self, node: Node) -> View:
        if node not in self._views:
            self._views[node] = self._lower(node)
        return self._views[node]

    def copy(self, source: Any, out: View | None = None) -> View:
        return self._map(np.astype, [source], out or View.new(source.shape, source.dtype))

    def _lower(self, node: Node) -> View:
        function, args = node.function, node.args
        if node.constant is not None:
            buffer = Buffer(node.constant.size, node.dtype, is_temporary=False)
            self.constants[buffer] = np.ravel(node.constant)
            return View.dense(buffer, node.shape)
        if function is np.add and any(map(self._is_lone_scatter, args)):
            return self._add_scatter(node)
        if is_elementwise(function):
            return self._elementwise(node)
        if function is np.broadcast_to:
            return self.view(args[0]).broadcast_to(node.shape)
        if function in (np.reshape, np.transpose, sliding_window_view):
            return self._through(self.view(args[0]), function, *args[1:], **node.options)
        if function is dispatch.take and dispatch.is_basic(args[1]):
            return self.view(args[0]).at(args[1])

        out = View.new(node.shape, node.dtype)
        if function is np.concatenate:
            return self._concatenate([self.view(x) for x in args[0]], args[1], out)
        if function in REDUCERS:
            self._reduce(REDUCERS[function], self.view(args[0]), node.options.get("axis"), out)
        elif function is np.matmul and min(len(x.shape) for x in args) > 1:
            self._emit("matmul", out, *(self._matrix(self.view(x), out) for x in args))
        elif function is np.argmax and node.options == {"axis": -1}:
            self._emit("argmax", self._rows(out), self._rows(self.view(args[0]), out.size))
        elif function is dispatch.take and isinstance(args[1], Node):
            table, index = self.view(args[0]), self._rows(self.view(args[1]))
            rows = self._rows(table, table.shape[0])
            self._emit("gather", self._rows(out, index.size), rows, index)
        elif function is dispatch.scatter_add:
            self._scatter(node, self.copy(node.dtype.type(0), out))
        else:
            raise TraceError(f"np.{function.__name__} cannot be compiled in this form.")
        return out

    def _emit(self, kind: str, out: View, *inputs: View) -> None:
        self.instructions.append(Instruction(kind, out, list(inputs)))

    def _map(self, function: Any, inputs: list[Any], out: View) -> View:
        inputs = [x.broadcast_to(out.shape) if isinstance(x, View) else x for x in inputs]
        self.instructions.append(Instruction("map", out, inputs, function))
        return out

    def _elementwise(self, node: Node) -> View:
        function, args = node.function, node.args
        if function is np.power and args[1] == 2:
            function, args = np.square, args[:1]
        if function is np.astype:
            args, dtypes = args[:1], [node.dtype]
        elif function is np.where:
            dtypes = [np.dtype(bool), node.dtype, node.dtype]
        else:
            # NumPy takes `float` and `int` for Python numbers, which adapt to the other operand.
            given = [getattr(x, "dtype", float if isinstance(x, float) else int) for x in args]
            dtypes = function.resolve_dtypes((*given, None))[:-1]

        def operand(x: Any, dtype: np.dtype) -> Any:
            if not isinstance(x, Node) or (x.constant is not None and not x.shape):
                return dtype.type(x.constant if isinstance(x, Node) else x)
            if x.dtype == dtype or function is np.astype:
                return self.view(x)
            return self.copy(self.view(x), View.new(x.shape, dtype))

        operands = list(map(operand, args, dtypes))
        return self._map(function, operands, View.new(node.shape, node.dtype))

    def _through(self, x: View, function: Any, *args: Any, **options: Any) -> View:
        view = x.through(function, *args, **options)
        return view or self._through(self.copy(x), function, *args, **options)

    def _rows(self, x: View, count: int | None = None) -> View:
        """`x` laid out densely as `count` rows, or as a vector."""
        x = x if x.is_dense() else self.copy(x)
        return View.dense(x.buffer, (count, x.size // count) if count else (x.size,), x.offset)

    def _reduce(self, function: Any, x: View, axis: Any, out: View) -> None:
        every = range(len(x.shape))
        axes = every if axis is None else normalize_axis_tuple(axis, len(x.shape))
        if x.dtype != out.dtype:
            x = self.copy(x, View.new(x.shape, out.dtype))
        kept = View.dense(out.buffer, tuple(1 if a in axes else x.shape[a] for a in every))
        kind, function = ("reduce", function) if kept.size < x.size else ("map", np.astype)
        self.instructions.append(Instruction(kind, kept.broadcast_to(x.shape), [x], function))

    def _matrix(self, x: View, out: View) -> View:
        """`x` as BLAS needs it: unit steps along one axis, and no overlap along the other."""
        (m, n), (down, across) = x.shape[-2:], x.strides[-2:]
        by_rows = (across == 1 or n == 1) and (down >= n or m == 1)
        by_columns = (down == 1 or m == 1) and across >= m
        if x.dtype != out.dtype or not (by_rows or by_columns):
            x = self.copy(x, View.new(x.shape, out.dtype))
        return x.broadcast_to((*out.shape[:-2], m, n))

    def _concatenate(self, parts: list[View], axis: int, out: View) -> View:
        """Copy as little as possible: have the parts computed straight into their places."""
        before, start, slots = (slice(None),) * (axis % len(out.shape)), 0, []
        for part in parts:
            slots.append(out.at((*before, slice(start, start + part.shape[axis]))))
            start += part.shape[axis]
        first = parts[0].at_home()
        moved = [x._replace(buffer=first.buffer, offset=first.offset + x.offset) for x in slots]
        if moved == [part.at_home() for part in parts]:  # they lie side by side already
            return out._replace(buffer=first.buffer, offset=first.offset)
        for part, slot in zip(map(View.at_home, parts), slots, strict=True):
            if _is_movable(part) and slot.is_dense() and part.dtype == out.dtype:
                part.buffer.home = out.buffer, slot.offset
            else:
                self.copy(part, slot)
        return out

    def _is_lone_scatter(self, x: Any) -> bool:
        return isinstance(x, Node) and x.function is dispatch.scatter_add and self._uses[x] == 1

    def _add_scatter(self, node: Node) -> View:
        """total + scatter_add(...) touches only the entries concerned, if we may change total."""
        total, scatter = node.args if self._is_lone_scatter(node.args[1]) else node.args[::-1]
        if not all(isinstance(x, Node) and _same_type(x, node) for x in node.args):
            return self._elementwise(node)
        out = self.view(total)
        is_ours = self._is_lone_scatter(total) or (total in self._piles and self._uses[total] == 1)
        out = out if is_ours else self.copy(out)
        self._scatter(scatter, out)
        self._piles.add(node)
        return out

    def _scatter(self, node: Node, out: View) -> None:
        values, index = self.view(node.args[0]), node.args[1]
        if dispatch.is_basic(index):
            self._map(np.add, [out.at(index), values], out.at(index))
        elif isinstance(index, Node):
            rows = self._rows(self.view(index))
            table = self._rows(out, out.shape[0])
            self._emit("scatter", table, self._rows(values, rows.size), rows)
        else:
            raise TraceError("A compiled index must be slices, or one array of row numbers.")


def _same_type(x: Node, y: Node) -> bool:
    return x.shape == y.shape and x.dtype == y.dtype


def _is_movable(view: View) -> bool:
    """Whether `view` is the whole of a temporary buffer, which could live anywhere."""
    return view.buffer.is_temporary and view.is_dense() and view.size == view.buffer.size
