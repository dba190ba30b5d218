"""Run a step once on tracers, to record it, and leave no trace of having done so."""

import contextlib
import functools
import threading
import traceback
from collections.abc import Callable, Hashable, Iterator, MutableMapping
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.autograd import Tensor, leaf
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.autograd.protocols import plain
from tinygrad_nn.autograd.tensor import next_serial
from tinygrad_nn.compiler.effects import Cell, Effects, gradient_states
from tinygrad_nn.compiler.guard.bytecode import CARRY
from tinygrad_nn.compiler.guard.guard import ADVICE, Guard
from tinygrad_nn.compiler.guard.watch import NotReplayable
from tinygrad_nn.compiler.trace.program import Node, TraceError
from tinygrad_nn.compiler.trace.tracer import Recorder, Tracer
from tinygrad_nn.dispatch import Array
from tinygrad_nn.support.warning import LIBRARIES

current: "ContextVar[Rehearsal | None]" = ContextVar("rehearsal", default=None)
LOCK = threading.RLock()  # one thread at a time makes a guard or rehearses
REPLAYED = {"_value", "_grad", "_lent", "_owns_grad", "_sources", "recipe", "is_variable"}


class Unsettled(NotReplayable):
    """The step changed more than Tensors. It may have been setting itself up, so try again."""


class Gone(list[Tensor]):
    def __iter__(self) -> NoReturn:
        raise TraceError(
            "What went to add_loss is known only inside a compiled step. Read `losses` right after "
            "calling the model."
        )


# Tables in which the library keeps Tensors for an object from one call to another.
LEFTOVERS: list[MutableMapping[Any, list[Tensor]]] = []


class Rehearsal:
    """While it runs, the Tensors' `cells` hold tracers, and what is written is kept apart."""

    def __init__(self, guard: Guard, tensors: list[Tensor], cells: list[Cell]) -> None:
        self.guard, self.tensors, self.cells = guard, tensors, list(cells)
        self.recorder = Recorder(is_strict=True)
        self.inputs = [self.recorder.input(getattr(tensors[n[0]], field)) for field, n in cells]
        self.fields: dict[int, dict[str, Any]] = {id(x): {} for x in tensors}
        self.written: dict[int, set[str]] = {id(x): set() for x in tensors}
        self.loans: dict[tuple[int, str], list[Loan]] = {}
        for (field, numbers), tracer in zip(cells, self.inputs, strict=True):
            for number in numbers:
                self.fields[id(tensors[number])] |= {field: tracer, "_lent": None}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._start, self._first = next(leaf._clock), next_serial()
        self._states = gradient_states(self.tensors)
        latest, kinds, problem = leaf._latest_pass[0], list(map(type, self.tensors)), None
        generator: Any = self.recorder.constant(0)
        saved = self._leftovers()
        try:
            for table, x, _ in saved:
                table[x] = Gone()
            for x, kind in zip(self.tensors, kinds, strict=True):
                x.__class__ = _stand_in(kind)
            with setting(current, self), setting(random._override, generator):
                yield
        except NotReplayable:
            raise
        except Exception as error:  # if it is the step's own, the eager run will raise it
            lines = [f"{f.filename}:{f.lineno}" for f in traceback.extract_tb(error.__traceback__)]
            own = [x for x in lines if not x.startswith((*LIBRARIES, contextlib.__file__))]
            advice = ADVICE["random" if getattr(error, "obj", None) is generator else ""]
            cause = error if type(error) is TraceError else f"{advice} ({error})"
            problem = f"{own[-1] if own else 'The step'} cannot be recorded. {cause}"
        finally:
            leaf._latest_pass[0], self.left = latest, []
            for table, x, kept in self._leftovers():
                if not isinstance(kept, Gone):
                    self.left.append((table, self.guard.objects[id(x)][0]))
                del table[x]
            for table, x, kept in saved:
                table[x] = kept
            for x, kind in zip(self.tensors, kinds, strict=True):
                object.__setattr__(x, "__class__", kind)
            site = self.guard.watch.culprit()
            names = self.guard.watch.undo() if site else []
        if site:
            name = next((x for x in names if x in self.guard.lines), site.name)
            line = self.guard.lines.get(name, site.line)
            advice = "It does so once, if that is an optimizer's." if name == "memory" else CARRY
            raise Unsettled(f"{line} changes {name}, which a replay would not. {advice}")
        if problem:  # a layer that is yet to be built fails for want of random numbers
            raise (Unsettled if self.guard.may_build else NotReplayable)(problem)

    def _leftovers(self) -> list[tuple[Any, object, list[Tensor]]]:
        entries = ((table, *entry) for table in LEFTOVERS for entry in list(table.items()))
        return [entry for entry in entries if id(entry[1]) in self.guard.objects]

    def finish(self) -> tuple[list[Tracer], Effects]:
        """The new value of each cell, and all that the step did to the Tensors."""
        numbers = {x: number for number, x in enumerate(self.tensors)}
        ticks, span = [], next(leaf._clock) - self._start
        effects = Effects(is_steady=gradient_states(self.tensors) == self._states)
        for x, number in numbers.items():
            if x._grad is not None and "_grad" in self.written[id(x)]:
                x._owns_grad = False
                if ("_grad", (number,)) not in self.cells:
                    self.cells.append(("_grad", (number,)))
                    self.inputs.append(self.recorder.input(np.zeros(x.shape, x.dtype)))
            for field in sorted(self.written[id(x)]):
                value = getattr(x, field)
                if field in ("_changed_at", "_grad_at"):
                    ticks.append((number, field, (value - self._start) / span))
                elif field == "_sources":
                    older = [ref() for serial, ref in value.items() if serial < self._first]
                    if any(y is not None and y not in numbers for y in older):
                        raise Unsettled("The step adds to a gradient that was made outside it.")
                    effects.sources[number] = tuple(numbers[y] for y in older if y is not None)
                elif field not in REPLAYED and value is not vars(x).get(field):
                    raise TraceError(f"It sets a Tensor's {field}. Do that outside the step.")
                elif value is None or type(value) is bool:
                    effects.constants.append((number, field, value))
        effects.ticks = ticks
        if leaf._latest_pass[0] > self._start:
            effects.last_pass = (leaf._latest_pass[0] - self._start) / span
        values = []
        for place, (field, group) in enumerate(self.cells):
            x = self.tensors[group[0]]
            new = getattr(x, field)
            if new is not None and field in self.written[id(x)]:
                if (new.shape, new.dtype) != (self.inputs[place].shape, self.inputs[place].dtype):
                    raise TraceError("It changes a Tensor's shape or dtype.")
                effects.changed.append(place)
            values.append(self.inputs[place] if new is None else new)
        return [self.recorder.plain(x) for x in values], effects

    def doubt(self) -> Any:
        """Above zero if a check of values, such as of labels, would have raised an error."""
        return sum((bad.astype(np.float32).sum() for bad in self.recorder.doubts), np.float32(0))


class Loan(Tracer):
    """A leaf's `data` or `grad`, or a view of it. Writing to one outdates all the others."""

    def __init__(self, x: Tracer, peers: list["Loan"], write: Any):
        self.recorder, self._node, self.shape, self.dtype = x.recorder, x.node, x.shape, x.dtype
        self._peers, self._write, self.is_outdated = peers, write, False
        self.of = x
        peers.append(self)

    @property
    def node(self) -> Node:  # type: ignore[override]
        if self.is_outdated:
            raise TraceError("It uses a .data or .grad from before an update. Take its .copy().")
        return self._node

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        is_update = options.keys() == {"out"} and options["out"][0] is self is args[0]
        if not (is_update and self._write and method == "__call__"):
            return super().__array_ufunc__(ufunc, method, *args, **options)
        result = plain(ufunc(*args))
        if not isinstance(result, Tracer) or result.shape != self.shape:
            raise TraceError("Update .data with an array of its shape, under no_grad if need be.")
        return self._replaced(result)

    def __setitem__(self, index: Any, value: Any) -> None:
        if not (self._write and (index is ... or (type(index) is slice and index == slice(None)))):
            raise TraceError("Only a whole .data or .grad can be assigned to. Use np.where.")
        self._replaced(np.broadcast_to(self.recorder.plain(plain(value)), self.shape))

    def _replaced(self, value: Array) -> Array:
        new = self.recorder.plain(value.astype(self.dtype))
        for peer in self._peers:
            peer.is_outdated = True
        return self._write(new)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        result = super().__array_function__(function, types, args, options)
        may_be_view = isinstance(result, Tracer) and result.shape and function is not np.copy
        if may_be_view and self.recorder.may_share_memory(result, self):
            return Loan(result, self._peers, None)
        return result


@functools.cache
def _stand_in(kind: type[Tensor]) -> type[Tensor]:
    """A class for a Tensor to have during a rehearsal. Other threads see the Tensor as it was."""

    def fields(x: Tensor) -> dict[str, Any] | None:
        return rehearsal.fields.get(id(x)) if (rehearsal := current.get()) else None

    def lent(x: Tensor, field: str) -> Array:
        rehearsal, value = current.get(), getattr(x, field)
        if not rehearsal or not x.shape or value is None:
            return value

        def write(new: Tracer) -> Array:
            if getattr(x, field) is not value:
                raise TraceError("It writes to a .data or .grad that has since been replaced.")
            if field == "_grad" and tracer.node in [old.node for old in rehearsal.inputs]:
                raise TraceError("It writes into an earlier call's .grad. Write `p.grad = ...`.")
            setattr(x, field, new)
            if field == "_value":
                x._changed_at = next(leaf._clock)
            return lent(x, field)

        tracer = value if isinstance(value, Tracer) else rehearsal.recorder.plain(value)
        return Loan(tracer, rehearsal.loans.setdefault((id(x), field), []), write)

    class StandIn(kind):  # type: ignore[valid-type, misc]
        holding = kind.holding

        def __getattribute__(self, name: str) -> Any:
            if (own := fields(self)) is not None:
                if name in own:
                    return own[name]
                if name == "data":
                    return lent(self, "_value")
                if name == "grad" and super().__getattribute__(name) is not None:
                    return lent(self, "_grad")
            return super().__getattribute__(name)

        def __setattr__(self, name: str, value: Any) -> None:
            rehearsal, own = current.get(), fields(self)
            if not rehearsal or own is None:
                return super().__setattr__(name, value)
            is_own = isinstance(value, Loan) and value._write and value.of is self._value
            if name == "data" and is_own:  # `w.data -= step` hands the loan back
                name, value = "_changed_at", next(leaf._clock)
            if isinstance(getattr(kind, name, None), property):
                return super().__setattr__(name, value)
            if name in ("_value", "_grad") and isinstance(value, Loan):
                value = value.recorder.plain(value)  # a copy
            own[name] = value
            return rehearsal.written[id(self)].add(name)

    return StandIn


RECORDINGS_KEPT = 32
_recordings: dict[Hashable, Any] = {}  # the latest, shared by steps with the same key


def remembered(key: Hashable, record: Callable[[], Any], patience: "Patience") -> Any:
    with LOCK:
        if (recording := _recordings.pop(key, None)) is None:
            patience.spend(Patience.TO_RECORD)
            recording = record()
        _recordings[key] = recording
        for oldest in list(_recordings)[:-RECORDINGS_KEPT]:
            del _recordings[oldest]
    return recording


class Patience:
    """How much time may go on guards and recordings, in eager steps. Replays earn it back."""

    MOST, TO_GUARD, TO_RECORD = 400, 8, 40

    def __init__(self) -> None:
        self.left: float = self.MOST

    def spend(self, cost: float) -> None:
        self.left -= cost

    def earn(self, steps: int, by_replay: bool) -> None:
        self.left = min(self.left + steps * (0.75 if by_replay else 0.02), self.MOST)
