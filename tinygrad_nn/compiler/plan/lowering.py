"""Turn NumPy calls into instructions on views. Reshapes, slices and transposes are free here."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from tinygrad_nn import dispatch
from tinygrad_nn.compiler.plan.views import Buffer, View
from tinygrad_nn.compiler.trace.program import Function, Node, is_elementwise
from tinygrad_nn.support.nested import map_leaves

BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)
REDUCERS = {np.sum: np.add, np.max: np.maximum, np.min: np.minimum}


class Instruction(NamedTuple):
    """One of:

    map      out = function(*inputs), entry by entry; np.astype is a plain copy
    reduce   out = function over inputs[0], along the axes where out's stride is 0
    matmul   out = inputs[0] @ inputs[1]
    argmax   out[i] = argmax(inputs[0][i])
    gather   out[i] = inputs[0][inputs[1][i]]
    scatter  out[inputs[1][i]] += inputs[0][i]
    call     out = function(*inputs), for any other NumPy call
    tiles    a matmul as the native engine arranges it
    """

    kind: str
    out: View
    inputs: list[Any]  # views, and for a map also NumPy scalars
    function: Any = None  # for tiles, their size

    def reads(self) -> list[View]:
        return [x for x in self.inputs if isinstance(x, View)]

    def with_views(self, change: Callable[[View], View]) -> "Instruction":
        inputs = [change(x) if isinstance(x, View) else x for x in self.inputs]
        return Instruction(self.kind, change(self.out), inputs, self.function)

    def at_home(self) -> "Instruction":
        return self.with_views(View.at_home)


class Lowering:
    """The instructions for `nodes`, given the `views` of the inputs among them."""

    def __init__(self, nodes: list[Node], views: dict[Node, View], results: list[Node]) -> None:
        self.instructions: list[Instruction] = []
        self.constants: dict[Buffer, np.ndarray] = {}
        self._views = dict(views)
        self._uses = Counter[object]([*(x for node in nodes for x in node.operands), *results])
        self._piles: set[Node] = set()  # sums of scatters, which may be added to in place
        self._summed = {x for node in nodes if node.function is np.sum for x in node.operands}
        # What may be computed as a part of its one user waits until that user asks for it.
        for node in nodes:
            waits = self._is_lone(node, dispatch.scatter_add) or self._is_stack(node)
            if node.constant is None and not waits:
                self.view(node)

    def view(self, node: Node) -> View:
        if node not in self._views:
            self._views[node] = self._lower(node)
        return self._views[node]

    def copy(self, source: View | np.generic, out: View | None = None) -> View:
        return self._map(np.astype, [source], out or View.new(source.shape, source.dtype))

    def _lower(self, node: Node) -> View:
        if node.constant is not None:
            return self._constant(node.constant)
        has_entries = all(0 not in x.shape for x in (node, *node.operands))
        return (has_entries and self._as_instructions(node)) or self._call(node)

    def _constant(self, value: np.ndarray) -> View:
        buffer = Buffer(value.size, value.dtype, is_temporary=False)
        self.constants[buffer] = np.ravel(value)
        return View.dense(buffer, value.shape)

    def _as_instructions(self, node: Node) -> View | None:
        """The forms that are common enough to have instructions of their own. Else None."""
        function, args, options = node.function, node.args, node.options
        if function is np.add and any(self._is_lone(x, dispatch.scatter_add) for x in args):
            return self._add_scatter(node)
        if is_elementwise(function):
            return self._elementwise(node)
        if function is np.concatenate and all(isinstance(x, Node) for x in args[0]):
            return self._concatenate(list(map(self.view, args[0])), args[1], _new(node))
        if not args or not isinstance(args[0], Node):
            return None
        if function is dispatch.scatter_add and _is_plain_scatter(node):
            return self._scatter(node, self.copy(node.dtype.type(0), _new(node)))
        if function is dispatch.take and _index_arrays(args[1]):
            return self._gather(*self._numbered(self.view(args[0]), args[1]), _new(node))
        if function is np.matmul and isinstance(args[1], Node):
            return self._matmul(self.view(args[0]), self.view(args[1]), _new(node))
        if len(node.operands) > 1:
            return None
        if function is np.broadcast_to:
            return self.view(args[0]).broadcast_to(node.shape)
        if function in (np.reshape, np.transpose, sliding_window_view):
            return self._through(self.view(args[0]), function, *args[1:], **options)
        if function is dispatch.take and dispatch.is_basic(args[1]):
            return self.view(args[0]).at(args[1])
        is_plain = len(args) <= 2 and {*options} <= {"axis", "keepdims"}
        if function in (*REDUCERS, np.argmax) and is_plain:
            axis, count = args[1] if args[1:] else options.get("axis"), len(args[0].shape)
            axes = range(count) if axis is None or not count else normalize_axis_tuple(axis, count)
            return self._reduce(function, args[0], sorted(axes), _new(node))
        return None

    def _call(self, node: Node) -> View:
        """Leave it to NumPy."""
        template, operands, out = (node.args, node.options), node.operands, _new(node)
        function = node.function

        def call(*arrays: np.ndarray) -> np.ndarray:
            given = dict(zip(operands, arrays, strict=True))
            args, options = map_leaves(lambda x: given[x] if isinstance(x, Node) else x, template)
            return function(*args, **options)

        if out.size:
            self._emit("call", out, *map(self.view, operands), function=call)
        return out

    def _emit(self, kind: str, out: View, *inputs: View, function: Function | None = None) -> None:
        self.instructions.append(Instruction(kind, out, list(inputs), function))

    def _map(self, function: Function, inputs: list[View | np.generic], out: View) -> View:
        inputs = [x.broadcast_to(out.shape) if isinstance(x, View) else x for x in inputs]
        if out.size:
            self.instructions.append(Instruction("map", out, inputs, function))
        return out

    def _as_dtype(self, x: View, dtype: np.dtype) -> View:
        return x if x.dtype == dtype else self.copy(x, View.new(x.shape, dtype))

    def _elementwise(self, node: Node) -> View | None:
        function, args = node.function, node.args
        if function is np.power and args[1] == 2 and getattr(args[0], "dtype", None) == node.dtype:
            function, args = np.square, args[:1]
        if function is np.astype:
            return self.copy(self.view(args[0]), _new(node))
        if not all(isinstance(x, Node | np.generic | int | float) for x in args):
            return None
        if function is np.where:
            dtypes = [BOOL, node.dtype, node.dtype]
        else:
            # NumPy takes `float` and `int` for Python numbers, which adapt to the other operand.
            given = [getattr(x, "dtype", BOOL if type(x) is bool else type(x)) for x in args]
            dtypes = function.resolve_dtypes((*given, None))[:-1]

        def operand(x: Node | float, dtype: np.dtype) -> View | np.generic:
            if not isinstance(x, Node) or (x.constant is not None and not x.shape):
                return dtype.type(x.constant if isinstance(x, Node) else x)
            return self._as_dtype(self.view(x), dtype)

        try:
            return self._map(function, list(map(operand, args, dtypes)), _new(node))
        except OverflowError:  # as in `bytes < 300`
            return None

    def _through(self, x: View, function: Function, *args: object, **options: object) -> View:
        view = x.through(function, *args, **options)
        return view or self._through(self.copy(x), function, *args, **options)

    def _rows(self, x: View, count: int | None = None) -> View:
        """`x` laid out densely as `count` rows, or as a vector."""
        x = x if x.is_dense() else self.copy(x)
        return View.dense(x.buffer, (count, x.size // count) if count else (x.size,), x.offset)

    def _numbered(self, x: View, index: object) -> tuple[View, View]:
        """`x` as a table of rows, and the numbers of the rows that make up `x[index]`."""
        arrays = [self._as_dtype(self.view(array), INDEX) for array in _index_arrays(index)]
        numbers, lengths = arrays[0], x.shape[: len(arrays)]
        if len(arrays) > 1:  # looking up each axis's share also checks that its index is in range
            shares = []
            for axis, array in enumerate(arrays):
                starts = np.arange(lengths[axis], dtype=INDEX) * math.prod(lengths[axis + 1 :])
                table, share = self._constant(starts[:, None]), View.new(array.shape, INDEX)
                shares.append(self._gather(table, self._rows(array), share))
            numbers, shape = shares[0], np.broadcast_shapes(*(array.shape for array in arrays))
            for share in shares[1:]:
                numbers = self._map(np.add, [numbers, share], View.new(shape, INDEX))
        return self._rows(x, math.prod(lengths)), self._rows(numbers)

    def _gather(self, table: View, numbers: View, out: View) -> View:
        self._emit("gather", self._rows(out, numbers.size), table, numbers)
        return out

    def _reduce(self, function: Function, node: Node, axes: list[int], out: View) -> View:
        is_over_stack = self._is_stack(node) and axes == list(range(len(node.shape) - 2))
        if function is np.sum and is_over_stack and node.dtype == out.dtype:
            return self._sum_of_products(node, out)
        x = self.view(node)
        if function is np.argmax:
            last = self._through(x, np.moveaxis, axes, range(-len(axes), 0))
            self._emit("argmax", self._rows(out), self._rows(last, out.size))
            return out
        x = self._as_dtype(x, out.dtype)
        kept = View.dense(out.buffer, tuple(1 if a in axes else n for a, n in enumerate(x.shape)))
        if kept.size == x.size:
            self.copy(x, kept)
        else:
            self._emit("reduce", kept.broadcast_to(x.shape), x, function=REDUCERS[function])
        return out

    def _sum_of_products(self, stack: Node, out: View) -> View:
        """Σ aᵢ @ bᵢ, the gradient of W in `W @ stack`, is one product of the rows piled up."""
        a, b = map(self.view, stack.args)
        a = self._through(a, np.matrix_transpose)
        a, b = (x.broadcast_to((*stack.shape[:-2], *x.shape[-2:])) for x in (a, b))
        a, b = (self._through(x, np.reshape, (-1, x.shape[-1])) for x in (a, b))
        return self._matmul(self._through(a, np.transpose), b, out)

    def _matmul(self, a: View, b: View, out: View) -> View:
        a = a.at(np.s_[None, :]) if len(a.shape) == 1 else a
        b = b.at(np.s_[:, None]) if len(b.shape) == 1 else b
        if len(b.shape) == 2 < len(a.shape):  # a stack times one matrix is one tall product
            a = self._through(a, np.reshape, (-1, a.shape[-1]))
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        product = View.dense(out.buffer, (*stack, a.shape[-2], b.shape[-1]))
        self._emit("matmul", product, self._matrix(a, product), self._matrix(b, product))
        return out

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

    def _is_lone(self, x: Node | float, function: Function) -> bool:
        """Whether `x` is a call of `function` that is used once, and has not been lowered yet."""
        is_call = isinstance(x, Node) and x.function is function
        return is_call and self._uses[x] == 1 and x not in self._views

    def _is_stack(self, x: Node) -> bool:
        """Whether `x` is a stack of products that is only summed."""
        is_summed = x in self._summed and self._is_lone(x, np.matmul)
        return is_summed and all(isinstance(y, Node) and len(y.shape) > 2 for y in x.args)

    def _add_scatter(self, node: Node) -> View | None:
        """total + scatter_add(...) touches only the entries concerned, if we may change total."""
        is_second = self._is_lone(node.args[1], dispatch.scatter_add)
        total, scatter = node.args if is_second else node.args[::-1]
        types = {isinstance(x, Node) and (x.shape, x.dtype) for x in (node, *node.args)}
        if len(types) > 1 or not _is_plain_scatter(scatter):
            return self._elementwise(node)
        is_pile = total in self._piles and self._uses[total] == 1
        is_ours = is_pile or self._is_lone(total, dispatch.scatter_add)
        self._piles.add(node)
        return self._scatter(scatter, self.view(total) if is_ours else self.copy(self.view(total)))

    def _scatter(self, node: Node, out: View) -> View:
        values, index = self.view(node.args[0]), node.args[1]
        if dispatch.is_basic(index):
            self._map(np.add, [out.at(index), values], out.at(index))
        else:
            table, numbers = self._numbered(out, index)
            self._emit("scatter", table, self._rows(values, numbers.size), numbers)
        return out


def _new(node: Node) -> View:
    return View.new(node.shape, node.dtype)


def _index_arrays(index: object) -> tuple[Node, ...]:
    """The parts of an index such as `[rows]` or `[rows, columns]`. None for any other index."""
    parts: tuple[Any, ...] = np.index_exp[index]
    return parts if all(isinstance(x, Node) and x.dtype.kind in "iu" for x in parts) else ()


def _is_plain_scatter(node: Node) -> bool:
    """Whether it adds whole slices or whole rows, from values of just that shape."""
    values, index, _ = node.args
    if not isinstance(values, Node) or 0 in values.shape:
        return False
    if arrays := _index_arrays(index):
        picked = np.broadcast_shapes(*(array.shape for array in arrays))
        return values.shape == picked + node.shape[len(arrays) :]
    return dispatch.is_basic(index) and values.shape == np.broadcast_to(0, node.shape)[index].shape


def _is_movable(view: View) -> bool:
    """Whether `view` is the whole of a temporary buffer, which could live anywhere."""
    return view.buffer.is_temporary and view.is_dense() and view.size == view.buffer.size
