"""Run a step once on tracers, to record it, and leave no trace of having done so."""

import contextlib
import threading
import traceback
from collections.abc import Callable, Hashable, Iterator, MutableMapping
from typing import Any, NoReturn, TypeVar

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.autograd import Tensor, leaf
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.autograd.tensor import next_serial
from tinygrad_nn.compiler.effects import Cell, Effects, gradient_states
from tinygrad_nn.compiler.guard.bytecode import CARRY
from tinygrad_nn.compiler.guard.guard import ADVICE, Guard
from tinygrad_nn.compiler.guard.watch import NotReplayable
from tinygrad_nn.compiler.stand_ins import Overlay, overlaid
from tinygrad_nn.compiler.trace.program import TraceError
from tinygrad_nn.compiler.trace.tracer import Recorder, Tracer
from tinygrad_nn.dispatch import Array
from tinygrad_nn.support.warning import LIBRARIES

T = TypeVar("T")

LOCK = threading.RLock()  # one thread at a time makes a guard or rehearses
SETTABLE = {"_value", "_grad", "_lent", "_owns_grad", "recipe", "is_variable"}  # by a replay

# Tables in which the library keeps Tensors for an object from one call to another.
Table = MutableMapping[Any, list[Tensor]]
LEFTOVERS: list[Table] = []


class Gone(list[Tensor]):
    """What a replay leaves in such a table."""

    def __iter__(self) -> NoReturn:
        raise TraceError(
            "What went to add_loss is known only inside a compiled step. Read `losses` right after "
            "calling the model."
        )


class Unsettled(NotReplayable):
    """The step changed more than Tensors. It may have been setting itself up, so try again."""


class Rehearsal:
    """Inside `with rehearsal.running()`, call the step, and then `finish`."""

    def __init__(self, guard: Guard, tensors: list[Tensor], cells: list[Cell]) -> None:
        self.guard, self.tensors, self.recorder = guard, tensors, Recorder(is_strict=True)
        self.overlays = {id(x): Overlay(x, self.recorder) for x in tensors}
        self.cells = list(cells)
        self.inputs = [self.recorder.input(getattr(tensors[n[0]], field)) for field, n in cells]
        for (field, numbers), tracer in zip(cells, self.inputs, strict=True):
            for overlay in (self.overlays[id(tensors[number])] for number in numbers):
                overlay.inputs[field] = overlay.fields[field] = tracer
        self._start, self._first_serial = next(leaf._clock), next_serial()
        self._states = gradient_states(tensors)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Raises NotReplayable if the block fails, or changes anything but the Tensors."""
        latest_pass, leftovers, problem = leaf._latest_pass[0], self.leftovers(), ""
        generator: Any = self.recorder.constant(0)  # so that `dispatch` hands us each draw
        try:
            for table, owner, _ in leftovers:
                table[owner] = Gone()
            with overlaid(self.overlays), setting(random._override, generator):
                yield
        except NotReplayable:
            raise
        except Exception as error:  # if it is the step's own, the eager run will raise it
            problem = _explained(error, generator)
        finally:
            leaf._latest_pass[0] = latest_pass
            for table, owner, _ in self.leftovers():
                del table[owner]
            for table, owner, kept in leftovers:
                table[owner] = kept
            changes = list(self.guard.watch.changes())
            for _, undo in changes:
                undo()
        if sites := [site for site, _ in changes]:
            line, name = next((x for x in sites if x.name in self.guard.lines), sites[0])
            line = self.guard.lines.get(name, line)
            advice = "It does so once, if that is an optimizer's." if name == "memory" else CARRY
            raise Unsettled(f"{line} changes {name}, which a replay would not. {advice}")
        if problem:  # a layer that is yet to be built fails for want of random numbers
            raise (Unsettled if self.guard.may_build else NotReplayable)(problem)

    def leftovers(self) -> list[tuple[Table, object, list[Tensor]]]:
        """The tables' entries for the objects that the step can reach."""
        entries = ((table, *entry) for table in LEFTOVERS for entry in list(table.items()))
        return [entry for entry in entries if id(entry[1]) in self.guard.objects]

    def finish(self) -> tuple[list[Tracer], Effects]:
        """The new value of each cell, and all that the step did to the Tensors."""
        for number, x in enumerate(self.tensors):
            overlay = self.overlays[id(x)]
            if "_grad" in overlay.written and x._grad is not None:
                x._owns_grad = False  # the Mirror keeps it too
                if "_grad" not in overlay.inputs:
                    self.cells.append(("_grad", (number,)))
                    self.inputs.append(self.recorder.input(np.zeros(x.shape, x.dtype)))
        values, effects = list(self.inputs), self._effects()
        for place, (field, numbers) in enumerate(self.cells):
            x = self.tensors[numbers[0]]
            if field in self.overlays[id(x)].written and (new := getattr(x, field)) is not None:
                if (new.shape, new.dtype) != (values[place].shape, values[place].dtype):
                    raise TraceError("It changes a Tensor's shape or dtype.")
                values[place] = self.recorder.plain(new)
                effects.changed.append(place)
        return values, effects

    def _effects(self) -> Effects:
        """What the step wrote into the Tensors' other fields."""
        start, span = self._start, next(leaf._clock) - self._start
        last_pass = (leaf._latest_pass[0] - start) / span if leaf._latest_pass[0] > start else None
        effects = Effects(gradient_states(self.tensors) == self._states, last_pass)
        holders: dict[int, list[int]] = {}  # of each backward pass's gradients
        for number, x in enumerate(self.tensors):
            for field in sorted(self.overlays[id(x)].written):
                value = getattr(x, field)
                if field in ("_changed_at", "_grad_at"):
                    effects.times.append((number, field, (value - start) / span))
                elif field == "_sources":
                    holders.setdefault(id(value), []).append(number)
                elif field not in SETTABLE and value is not vars(x).get(field):
                    raise TraceError(f"It sets a Tensor's {field}. Do that outside the step.")
                elif value is None or type(value) is bool:
                    effects.constants.append((number, field, value))
        effects.passes = [(self._sources_of(self.tensors[n[0]]), n) for n in holders.values()]
        return effects

    def _sources_of(self, x: Tensor) -> list[int]:
        """The numbers of the leaves behind its gradient. Those that the step made end with it."""
        older = {ref() for serial, ref in x._sources.items() if serial < self._first_serial}
        if any(y is not None and id(y) not in self.overlays for y in older):
            raise Unsettled("The step adds to a gradient that was made outside it.")
        return [number for number, y in enumerate(self.tensors) if y in older]

    def doubt(self) -> Array:
        """Above zero if a check of values, such as of labels, would have raised an error."""
        counts = (bad.astype(np.float32).sum() for bad in self.recorder.doubts)
        return sum(counts, np.zeros((), np.float32))


def _explained(error: Exception, generator: Tracer) -> str:
    """The user's line that could not be recorded, and what to do about it."""
    lines = [f"{f.filename}:{f.lineno}" for f in traceback.extract_tb(error.__traceback__)]
    own = [x for x in lines if not x.startswith((*LIBRARIES, contextlib.__file__))]
    advice = ADVICE["random" if getattr(error, "obj", None) is generator else ""]
    cause = error if type(error) is TraceError else f"{advice} ({error})"
    return f"{own[-1] if own else 'The step'} cannot be recorded. {cause}"


class Patience:
    """How much time may go on guards and recordings, in eager steps. Replays earn it back."""

    MOST, TO_GUARD, TO_RECORD = 400, 8, 40

    def __init__(self) -> None:
        self.left: float = self.MOST

    def spend(self, cost: float) -> None:
        self.left -= cost

    def earn(self, steps: int, by_replay: bool) -> None:
        self.left = min(self.left + steps * (0.75 if by_replay else 0.02), self.MOST)


RECORDINGS_KEPT = 32
_recordings: dict[Hashable, Any] = {}  # the latest, shared by steps with the same key


def remembered(key: Hashable, record: Callable[[], T], patience: Patience) -> T:
    with LOCK:
        if (recording := _recordings.pop(key, None)) is None:
            patience.spend(Patience.TO_RECORD)
            recording = record()
        _recordings[key] = recording
        for oldest in list(_recordings)[:-RECORDINGS_KEPT]:
            del _recordings[oldest]
    return recording
