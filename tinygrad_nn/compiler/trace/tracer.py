"""Record NumPy calls, by running the code on stand-ins for its arrays."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from tinygrad_nn import dispatch
from tinygrad_nn.autograd.ops.shapes import as_reshape, as_transpose
from tinygrad_nn.compiler.trace.program import Function, Node, Part, TraceError
from tinygrad_nn.compiler.trace.simplify import simplified
from tinygrad_nn.dispatch import Array, DuckArray, Shape
from tinygrad_nn.support.nested import Nest, leaves, map_leaves, with_leaves
from tinygrad_nn.support.text import numpy_name

# Besides the ufuncs: functions whose result's shape depends on their arguments' shapes alone.
TRACEABLE = {
    *(np.linalg.cholesky, np.linalg.eigvalsh, np.linalg.svdvals, np.linalg.pinv, np.searchsorted),
    *(np.linalg.eigh, np.linalg.svd, np.linalg.slogdet, np.kron, np.cross, np.cumprod),
    *(np.interp, np.nan_to_num, np.linspace, np.linalg.matmul, np.linalg.outer, np.linalg.vecdot),
    *(np.sum, np.max, np.min, np.mean, np.prod, np.var, np.std, np.any, np.all, np.cumsum),
    *(np.argmax, np.argmin, np.argsort, np.sort, np.take_along_axis, np.isclose),
    *(np.where, np.clip, np.round, np.astype, np.tril, np.triu, np.diag, np.trace),
    *(np.reshape, np.transpose, np.broadcast_to, np.flip, np.roll, np.concatenate, np.stack),
    *(np.dot, np.outer, np.tensordot, np.einsum, np.linalg.solve, np.linalg.inv, np.linalg.det),
    *(np.linalg.norm, sliding_window_view, dispatch.take, dispatch.scatter_add, *dispatch.DRAWS),
}


def _filled(like: "Tracer", number: float, dtype: DTypeLike | None = None) -> "Tracer":
    recorder = like.recorder
    scalar = recorder.constant(np.array(number, dtype or like.dtype))
    return recorder.record(np.broadcast_to, (scalar, like.shape), {})


def _reshaped(a: "Tracer", shape: int | Shape, order: str = "C") -> "Tracer":
    if order == "F":
        return a.T.reshape(np.atleast_1d(shape).tolist()[::-1]).T
    return a.recorder.record(np.reshape, (a, shape), {})


# Other spellings, so that the passes meet one form of each idea.
RESPELLED: dict[object, Callable[..., object]] = {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.copy: lambda a: a.recorder.plain(a),
    np.ravel: lambda a: a.reshape(a.size),
    np.reshape: _reshaped,
    np.zeros_like: lambda a, dtype=None: _filled(a, 0, dtype),
    np.ones_like: lambda a, dtype=None: _filled(a, 1, dtype),
    **{function: as_reshape(function) for function in (np.squeeze, np.expand_dims)},
    **{mover: as_transpose(mover) for mover in (np.swapaxes, np.moveaxis, np.matrix_transpose)},
}
SIGNATURES: dict[Function, Callable[..., tuple[object, ...]]] = {
    np.transpose: lambda a, axes=None: (a, tuple(range(a.ndim))[::-1] if axes is None else axes),
    np.broadcast_to: lambda array, shape: (array, shape),
    np.concatenate: lambda arrays, axis=0: (
        (tuple(map(np.ravel, arrays)), 0) if axis is None else (tuple(arrays), axis)
    ),
    dispatch.take: lambda array, index: (array, index),
    dispatch.scatter_add: lambda values, index, shape: (values, index, shape),
}


class Tracer(DuckArray):
    """Stands in for an array. It has a shape and a dtype, but refuses to show any value."""

    def __init__(self, recorder: "Recorder", node: Node) -> None:
        self.recorder, self.node, self.shape, self.dtype = recorder, node, node.shape, node.dtype

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if _has_other_ducks(args):
            return NotImplemented
        if options.keys() == {"out"} and options["out"][0] is self and not self.shape:
            options = {}  # `total += x` makes a new number
        if method != "__call__" or options or ufunc.nout != 1:
            raise TraceError(f"{numpy_name(ufunc)} can be traced only as a plain call: a = a + b.")
        return self.recorder.record(ufunc, args, {})

    def __array_function__(
        self, function: Function, types: object, args: Nest, options: Nest
    ) -> Any:
        if _has_other_ducks([args, options]):
            return NotImplemented
        if function in RESPELLED:
            return RESPELLED[function](*args, **options)
        if function in SIGNATURES:
            args, options = SIGNATURES[function](*args, **options), {}
        if options.get("keepdims") is False:
            del options["keepdims"]
        index = leaves(args[1]) if function in (dispatch.take, dispatch.scatter_add) else []
        if any(isinstance(part, Tracer) and part.dtype == bool for part in index):
            raise TraceError("The shape of x[mask] depends on values. Use np.where(mask, x, 0).")
        if function not in TRACEABLE or options.get("out") is not None:
            raise TraceError(
                f"{numpy_name(function)} cannot be traced: it is not known to give a shape that "
                "is independent of the values."
            )
        if function in (np.linalg.eigh, np.linalg.svd, np.linalg.slogdet):
            parts = function([[1.0]], *args[1:], **options)
            if isinstance(parts, tuple):
                calls = [Part(function, i) for i in range(len(parts))]
                return with_leaves(parts, [self.recorder.record(f, args, options) for f in calls])
        return self.recorder.record(function, args, options)

    def _refuse(self, *args: object, **options: object) -> NoReturn:
        raise TraceError(
            "A traced function cannot branch on a value or turn it into a plain number: the "
            "program would repeat this one case for ever. Use np.where in place of `if`."
        )

    __bool__ = __float__ = __int__ = __index__ = tolist = _refuse

    def __array__(self, *args: object, **options: object) -> NoReturn:
        raise TraceError(
            "A traced value cannot become a plain array. Use np.stack in place of np.array, and "
            "Tensor(table, requires_grad=False)[i] in place of table[i]."
        )

    def item(self) -> "Item":  # type: ignore[override]
        is_number = self.size == 1 and self.dtype != bool  # `is True` could not be noticed
        return Item(self) if self.recorder.is_strict and is_number else self._refuse()

    @property
    def doubts(self) -> list["Tracer"] | None:  # type: ignore[override]
        return self.recorder.doubts if self.recorder.is_strict else None

    def __iter__(self) -> Iterator["Tracer"]:
        return (self[i] for i in range(len(self)))

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self) if self.shape else self._refuse()  # a number is looked up by its value

    def __repr__(self) -> str:
        if self.recorder.is_strict:
            self._refuse()
        return f"<traced {self.dtype} of shape {self.shape}>"


class Item:
    """What `item()` gives in a step. It can be returned, and nothing else."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer

    def _refuse(self, *args: object, **options: object) -> NoReturn:
        raise TraceError("Return item() as it is, and use it outside the step.")

    __bool__ = __eq__ = __hash__ = __repr__ = __format__ = __float__ = __array__ = _refuse
    __lt__ = __gt__ = __add__ = __radd__ = __mul__ = __rmul__ = __truediv__ = __round__ = _refuse


def _has_other_ducks(nest: Nest) -> bool:
    return any(isinstance(x, DuckArray) and not isinstance(x, Tracer) for x in leaves(nest))


class Recorder:
    """Collects the nodes of one program. A call that was made before is not recorded again.

    A strict one stands in for a run: it notes `doubts`, and its tracers cannot be made into text.
    """

    def __init__(self, on_call: Callable[[], None] | None = None, is_strict: bool = False) -> None:
        self.nodes: list[Node] = []
        self.on_call, self.is_strict, self.doubts = on_call, is_strict, list[Tracer]()
        self._examples: dict[Node, Array] = {}  # NumPy works out shapes and dtypes on these
        self._known: dict[Hashable, Node] = {}

    def input(self, example: Array) -> Tracer:
        return Tracer(self, self._add(Node(example.shape, example.dtype), example))

    def constant(self, data: object) -> Tracer:
        value = np.array(data)[()]
        key = value.dtype, value.shape, value.tobytes()
        if key not in self._known:
            self._known[key] = self._add(Node(value.shape, value.dtype, constant=value), value)
        return Tracer(self, self._known[key])

    def plain(self, value: object) -> Tracer:
        return Tracer(self, self.node_of(value))

    def may_share_memory(self, a: Tracer, b: Tracer) -> bool:
        return np.may_share_memory(self._examples[a.node], self._examples[b.node])

    def node_of(self, value: object) -> Node:
        if not isinstance(value, Tracer):
            return self.constant(value).node
        if value.recorder is not self:
            raise TraceError("This value belongs to another trace. Pass it in as an argument.")
        return value.node

    def record(self, function: Callable[..., Any], args: Nest, options: Nest) -> Tracer:
        def as_operand(x: object) -> object:
            return self.node_of(x) if isinstance(x, Tracer | np.ndarray | np.floating) else x

        if self.on_call:
            self.on_call()
        args, options = map_leaves(as_operand, (tuple(args), options))
        if isinstance(function, np.ufunc):
            args = [self.node_of(x) if isinstance(x, list | tuple) else x for x in args]
        return Tracer(self, self.call(function, *args, **options))

    def call(self, function: Function, *args: Nest, **options: Nest) -> Node:
        """The node for a call on nodes, simplified."""
        if function in dispatch.DRAWS:  # every draw is new, and comes in from outside
            blank = np.zeros(args[0].shape, np.float32)
            return self._add(Node(blank.shape, blank.dtype, function), blank)
        key = function, _hashable([args, options])
        if key not in self._known:
            values, named = map_leaves(
                lambda x: self._examples[x] if type(x) is Node else x, (args, options)
            )
            with np.errstate(all="ignore"):
                example = np.asarray(function(*values, **named))
            node = Node(example.shape, example.dtype, function, args, options)
            if not example.ndim and all(x.constant is not None for x in node.operands):
                self._known[key] = self.constant(example).node
            else:
                self._known[key] = simplified(node, self.call) or self._add(node, example)
        return self._known[key]

    def _add(self, node: Node, example: Array) -> Node:
        self.nodes.append(node)
        self._examples[node] = np.asarray(example)
        return node


def _hashable(nest: Nest) -> Hashable:
    if isinstance(nest, list | tuple):
        return type(nest), *map(_hashable, nest)
    if isinstance(nest, dict):
        return _hashable(list(nest.items()))
    return nest if isinstance(nest, Node) else repr(nest)  # repr tells 1 from 1.0 and True
