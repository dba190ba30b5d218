"""How a Tensor behaves while a step is recorded: it holds tracers, and writes go to an overlay."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor, leaf
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.autograd.protocols import plain
from tinygrad_nn.compiler.trace.program import Function, Node, TraceError
from tinygrad_nn.compiler.trace.tracer import Recorder, Tracer
from tinygrad_nn.dispatch import Array


class Overlay:
    """Fields that hide one Tensor's own, in the thread that records."""

    def __init__(self, tensor: Tensor, recorder: Recorder) -> None:
        self.tensor, self.recorder = tensor, recorder
        self.inputs: dict[str, Tracer] = {}  # its _value and _grad as the step found them
        self.fields: dict[str, object] = {"_lent": None}
        self.written: set[str] = set()
        self.updates = Counter[str]()  # of _value and _grad, in place

    def lend(self, field: str) -> Array:
        value = getattr(self.tensor, field)
        return Loan(self.recorder.plain(value), self, field, value) if value.shape else value


# While this thread records, its overlays by their Tensors' ids.
overlays: ContextVar[dict[int, Overlay] | None] = ContextVar("overlays", default=None)


@contextlib.contextmanager
def overlaid(by_id: dict[int, Overlay]) -> Iterator[None]:
    kinds: dict[Tensor, type] = {overlay.tensor: type(overlay.tensor) for overlay in by_id.values()}
    try:
        for x, kind in kinds.items():
            x.__class__ = _stand_in_for(kind)
        with setting(overlays, by_id):
            yield
    finally:
        for x, kind in kinds.items():
            object.__setattr__(x, "__class__", kind)


class StandIn(Tensor):
    """A base for a Tensor to have meanwhile. Other threads have no overlay, and see no change."""

    def __getattribute__(self, name: str) -> object:
        if overlay := (overlays.get() or {}).get(id(self)):
            if name in overlay.fields:
                return overlay.fields[name]
            if name == "data":
                return overlay.lend("_value")
            if name == "grad" and super().__getattribute__(name) is not None:
                return overlay.lend("_grad")
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: object) -> None:
        overlay = (overlays.get() or {}).get(id(self))
        if overlay and name == "data" and isinstance(value, Loan) and value.whole is self._value:
            self._changed_at = next(leaf._clock)  # `w.data -= step` only hands the loan back
        elif not overlay or isinstance(getattr(type(self), name, None), property):
            super().__setattr__(name, value)
        else:
            is_copied = name in ("_value", "_grad") and isinstance(value, Loan)
            overlay.fields[name] = overlay.recorder.plain(value) if is_copied else value
            overlay.written.add(name)


@functools.cache
def _stand_in_for(kind: type[Tensor]) -> type[Tensor]:
    return type("StandIn", (StandIn, kind), {"holding": kind.holding})


class Loan(Tracer):
    """A leaf's `data` or `grad`. It can be written to, which outdates the loans made until then.

    `whole` is the value of the leaf's field. A view of a loan has none, and is only for reading.
    """

    def __init__(self, x: Tracer, overlay: Overlay, field: str, whole: Array | None) -> None:
        self.recorder, self._node, self.shape, self.dtype = x.recorder, x.node, x.shape, x.dtype
        self._overlay, self._field, self.whole = overlay, field, whole
        self._updates = overlay.updates[field]

    @property
    def node(self) -> Node:  # type: ignore[override]
        if self._updates != self._overlay.updates[self._field]:
            raise TraceError("It uses a .data or .grad from before an update. Take its .copy().")
        return self._node

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Array:
        is_update = options.keys() == {"out"} and options["out"][0] is self is args[0]
        if not is_update or self.whole is None or method != "__call__":
            return super().__array_ufunc__(ufunc, method, *args, **options)
        result = plain(ufunc(*args))
        if not isinstance(result, Tracer) or result.shape != self.shape:
            raise TraceError("Update .data with an array of its shape, under no_grad if need be.")
        return self._update(result)

    def __setitem__(self, index: object, value: object) -> None:
        is_everything = index is ... or (type(index) is slice and index == slice(None))
        if self.whole is None or not is_everything:
            raise TraceError("Only a whole .data or .grad can be assigned to. Use np.where.")
        self._update(np.broadcast_to(self.recorder.plain(plain(value)), self.shape))

    def _update(self, value: Array) -> Array:
        overlay, field, x = self._overlay, self._field, self._overlay.tensor
        if getattr(x, field) is not self.whole:
            raise TraceError("It writes to a .data or .grad that has since been replaced.")
        is_as_found = field in overlay.inputs and overlay.inputs[field].node is self._node
        if field == "_grad" and is_as_found:
            raise TraceError("It writes into an earlier call's .grad. Write `p.grad = ...`.")
        setattr(x, field, self.recorder.plain(value.astype(self.dtype)))
        overlay.updates[field] += 1
        if field == "_value":
            x._forget_used_grad()
            x._changed_at = next(leaf._clock)
        return overlay.lend(field)

    def __array_function__(self, function: Function, *call: object) -> Array:
        result = super().__array_function__(function, *call)
        may_be_view = isinstance(result, Tracer) and result.shape and function is not np.copy
        if may_be_view and self.recorder.may_share_memory(result, self):
            return Loan(result, self._overlay, self._field, None)
        return result
