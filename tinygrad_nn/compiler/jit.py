"""`tn.jit`: replay a step of one's own, for as long as the guard holds."""

import functools
import math
import threading
from collections.abc import Callable, Hashable
from operator import call, itemgetter
from types import FunctionType, MethodType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.autograd import Op, Tensor
from tinygrad_nn.autograd.recipes import squash_behind
from tinygrad_nn.compiler import stand_ins
from tinygrad_nn.compiler.effects import Cell, Effects, Mirror, gradient_states
from tinygrad_nn.compiler.engines.replay import Replay, has_native_engine
from tinygrad_nn.compiler.guard.guard import ATOMS, FIELDS, Guard, check_apart
from tinygrad_nn.compiler.guard.trusted import LIBRARY, Contents, Spaces
from tinygrad_nn.compiler.guard.watch import NotReplayable
from tinygrad_nn.compiler.plan.recording import Plan, plan_of
from tinygrad_nn.compiler.rehearsal import LOCK, Gone, Patience, Rehearsal, Table, remembered
from tinygrad_nn.compiler.trace.program import TraceError
from tinygrad_nn.compiler.trace.tracer import Item, Tracer
from tinygrad_nn.dispatch import Array, DuckArray
from tinygrad_nn.support.nested import CONTAINERS, Nest, map_leaves, paths

CASES_KEPT = 16

# Makes one of a step's results, from its Tensors, its array arguments and what a replay computed.
Maker = Callable[[list[Array]], Any]


class Recording(NamedTuple):
    plan: Plan
    effects: Effects
    cells: list[Cell]
    results: list[Array]  # blanks, for what the makers need to have computed
    makers: Nest
    library: Spaces  # the parts of it that the step used
    leftovers: list[tuple[Table, int]]  # a table, and the guard's number for an object in it


class Case(NamedTuple):
    """A guard, and for each state of the gradients a way to replay, or the reason for none."""

    signature: object
    guard: Guard
    ways: dict[Hashable, "Way | str"]


class Way:
    """A recording, compiled and given memory."""

    def __init__(self, recording: Recording, guard: Guard, tensors: list[Tensor]) -> None:
        self.recording, self.engine = recording, "numba" if has_native_engine() else "numpy"
        self.mirror = Mirror(tensors, recording.cells, recording.results)
        self.replay = Replay(recording.plan, self.engine, self.mirror.state, 1)
        self.library = Contents(recording.library)
        objects = dict(guard.objects.values())
        self.leftovers = [(table, objects[number]) for table, number in recording.leftovers]
        self.floats = [x for x in self.mirror.state.vectors if x.dtype.kind == "f"]

    def run(self, tensors: list[Tensor], arrays: list[Array]) -> Nest:
        mirror, generator = self.mirror, random.generator()
        if tensors is not mirror.tensors:
            mirror.reflect(tensors)
        mirror.take()
        for place, array in zip(self.replay.batches, arrays, strict=True):
            place[...] = array
        stream = generator.bit_generator.state if self.recording.plan.drawn else None
        try:
            is_fine = not self.replay.run(1, generator)[0] and self._is_finite()
        except (IndexError, np.linalg.LinAlgError):
            is_fine = False
        except BaseException:  # such as Ctrl-C, with the state half made
            mirror.forget()
            raise
        if not is_fine:  # the Tensors are untouched, so the step itself can say what is wrong
            mirror.forget()
            if stream:
                generator.bit_generator.state = stream
            raise NotReplayable("A value was out of range or not finite in this call.")
        mirror.give(self.recording.effects)
        for table, x in self.leftovers:
            table[x] = Gone()
        values = [*tensors, *arrays, *map(call, mirror.copiers[len(mirror.cells) :])]
        return map_leaves(lambda make: make(values), self.recording.makers)

    def _is_finite(self) -> bool:
        """Whether all that the replay made is. It is quickest to try the whole state first."""
        if all(map(math.isfinite, map(np.vdot, self.floats, self.floats))):
            return True
        arrays, changed = self.mirror.arrays, self.recording.effects.changed
        made = [arrays[place] for place in changed] + arrays[len(self.mirror.cells) :]
        return all(np.isfinite(x).all() for x in made)


class jit:
    """`step`, with the same results and effects, but recorded once and replayed as native code.

    A step that could not be replayed faithfully just runs. After each call, `engine` says which
    happened, and `why_eager` gives the line at fault.

    >>> w = Tensor(1.0)
    >>> @jit
    ... def step(x):
    ...     ((w * x).sum() ** 2).backward()
    ...     w.data -= 0.125 * w.grad
    >>> for _ in range(3):
    ...     step(np.ones(1))
    >>> w.item(), step.why_eager
    (0.421875, None)
    """

    __slots__ = ("stands_for", "engine", "why_eager", "_cases", "_patience", "_turn", "__dict__")

    def __init__(self, step: Callable[..., Any]) -> None:
        if not callable(step):
            raise TypeError(f"jit takes a function, as in jit(step), not {step!r:.60}.")
        functools.update_wrapper(self, step, updated=())
        self.stands_for, self.engine, self._patience = step, "eager", Patience()
        self.why_eager: str | None = None
        self._cases: list[Case] = []  # the latest first
        self._turn = threading.Lock()  # the replays' memory serves one thread at a time

    def __reduce__(self) -> str | tuple[type, tuple[object]]:
        """Copies and pickles leave the recordings behind. A plain function goes by its name."""
        step = self.stands_for
        return step.__qualname__ if isinstance(step, FunctionType) else (jit, (step,))

    def __get__(self, instance: object, owner: type | None = None) -> "jit | MethodType":
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if stand_ins.overlays.get() is None and self._turn.acquire(blocking=False):
            try:
                return self._replayed((args, options))
            except NotReplayable as reason:
                self.engine, self.why_eager = "eager", str(reason)
                self._patience.earn(1, by_replay=False)
            finally:
                self._turn.release()
        return self.stands_for(*args, **options)

    def _replayed(self, given: Nest) -> Nest:
        arrays: list[Array] = []
        passed: list[Tensor] = []
        objects: list[object] = []
        signature = _signature(given, arrays, passed, objects), LIBRARY.modes()
        _, guard, ways = self._case(signature, objects)
        if guard.refusal:
            raise NotReplayable(guard.refusal)
        tensors = list(dict.fromkeys(guard.tensors + passed)) if passed else guard.tensors
        states = gradient_states(tensors), *[list(map(id, tensors)).index(id(x)) for x in passed]
        check_apart(arrays + guard.arrays, tensors)
        way = ways.get(states)
        if not (way.library if isinstance(way, Way) else guard.library).holds():
            self._cases.clear()  # the library has been patched
            return self._replayed(given)
        if way is None:
            self._check_patience()
            record = functools.partial(_recorded, self.stands_for, guard, tensors, given, arrays)
            try:
                recording = remembered((guard.key, signature, states), record, self._patience)
                way = ways[states] = Way(recording, guard, tensors)
            except NotReplayable as reason:
                way = ways[states] = str(reason)
        if isinstance(way, str):
            raise NotReplayable(way)
        result = way.run(tensors, arrays)
        self.engine, self.why_eager = way.engine, None
        self._patience.earn(1, by_replay=True)
        return result

    def _case(self, signature: object, objects: list[object]) -> Case:
        for place, case in enumerate(self._cases):
            if case.signature == signature and case.guard.watch.holds():
                if place:
                    self._cases.insert(0, self._cases.pop(place))
                return case
        self._check_patience()
        self._patience.spend(Patience.TO_GUARD)
        with LOCK:
            case = Case(signature, Guard((self.stands_for, *objects)), {})
        self._cases = [case, *self._cases[: CASES_KEPT - 1]]
        return case

    def _check_patience(self) -> None:
        if self._patience.left <= 0 and self._cases:
            _, guard, ways = self._cases[0]
            reasons = [guard.refusal, *(way for way in ways.values() if isinstance(way, str))]
            code = getattr(self.stands_for, "__code__", None)
            line = f"{code.co_filename}:{code.co_firstlineno}" if code else "The step"
            raise NotReplayable(next(filter(None, reasons), "") or guard.keeps_changing(line))


def _is_array(x: object) -> bool:
    is_plain = (type(x) is np.ndarray and x.ndim > 0) or isinstance(x, np.generic)
    return is_plain and x.dtype.kind in "biuf"  # type: ignore[attr-defined]


def _signature(x: Nest, arrays: list[Array], tensors: list[Tensor], rest: list[object]) -> object:
    """What a recording depends on in the arguments, which are sorted into the three lists."""
    kind = type(x)
    if kind is tuple or kind is list:
        return kind, *[_signature(item, arrays, tensors, rest) for item in x]
    if kind is dict:
        return kind, *[(key, _signature(x[key], arrays, tensors, rest)) for key in x]
    if _is_array(x):
        arrays.append(x)
        return x.shape, x.dtype
    if kind is not Tensor and isinstance(x, (Tensor, tuple)):
        rest.append(kind)  # a subclass may have methods
    if isinstance(x, tuple) and hasattr(x, "_make"):
        return kind, _signature(tuple(x), arrays, tensors, rest)
    if kind in ATOMS:
        return kind, repr(x)
    if isinstance(x, Tensor) and x.recipe:  # a loss may look behind it
        raise NotReplayable("An argument remembers its sigmoid or softmax. Pass its .numpy().")
    if isinstance(x, Tensor) and x.op is None and not isinstance(x._value, DuckArray):
        tensors.append(x)
        return kind, x.shape, x.dtype, x.precision, x.requires_grad, x.is_weight, x.name
    if isinstance(x, (DuckArray, *CONTAINERS)):
        raise NotReplayable(
            f"An argument is a {kind.__name__} with a graph, or inside a transform. Pass data as "
            "arrays, and put jit around the whole step, as in jit(grad(f))."
        )
    rest.append(x)
    return id(x)


def _recorded(
    step: Callable[..., Nest], guard: Guard, tensors: list[Tensor], given: Nest, arrays: list[Array]
) -> Recording:
    for x in tensors[len(guard.tensors) :]:
        if names := (vars(x).keys() - FIELDS) & guard.lines.keys() - {"name"}:
            raise NotReplayable(f"The step reads .{min(names)} of an argument. Pass that in.")
    cells: list[Cell] = [("_value", (n,)) for n in range(len(tensors))]
    cells += [("_grad", (n,)) for n, x in enumerate(tensors) if x._grad is not None]
    trial = Rehearsal(guard, tensors, cells)
    batch = list(map(trial.recorder.input, arrays))
    inputs = {id(x): number for number, x in enumerate([*tensors, *batch])}
    computed: list[Tracer] = []

    def maker(x: object) -> Maker:
        if id(x) in inputs:
            return itemgetter(inputs[id(x)])
        if type(x) in ATOMS or isinstance(x, np.generic):
            return lambda values: x
        if isinstance(x, Tensor):
            updated = (tensors[trial.cells[place][1][0]] for place in effects.changed)
            trains = effects.last_pass or any(w.requires_grad for w in updated)
            grad = None if x._grad is None else trial.recorder.plain(x._grad)
            return _tensor_maker(x, maker(trial.recorder.plain(x.value)), maker(grad), bool(trains))
        if isinstance(x, Item):
            make = maker(x.tracer.reshape(()))
            return lambda values: make(values).item()
        if not isinstance(x, Tracer | np.ndarray) or id(x) in guard.objects:
            raise TraceError(f"It returns a {type(x).__name__}. Return new arrays or Tensors.")
        computed.append(trial.recorder.plain(x))
        return itemgetter(len(inputs) + len(computed) - 1)

    with trial.running():
        tracers = iter(batch)
        args, options = map_leaves(lambda x: next(tracers) if _is_array(x) else x, given)
        before = [(place, id(x)) for place, x in paths((args, options))]
        reached = [*(x for _, x in guard.objects.values()), *guard.classes, *tensors]
        with LIBRARY.noting_use(reached) as library:
            result = step(*args, **options)
        if before != [(place, id(x)) for place, x in paths((args, options))]:
            raise TraceError("It changes a list or dict that it was given. Return a new one.")
        values, effects = trial.finish()
        makers = map_leaves(maker, result)
        blanks = [np.zeros(x.shape, x.dtype) for x in computed]
        state = trial.inputs + list(map(trial.recorder.input, blanks))
        plan = plan_of(trial.recorder, state, batch, values + computed, trial.doubt())
        leftovers = [
            (table, guard.objects[id(owner)][0])
            for table, owner, kept in trial.leftovers()
            if not isinstance(kept, Gone)
        ]
    return Recording(plan, effects, trial.cells, blanks, makers, library, leftovers)


def _no_graph(*args: Array) -> NoReturn:
    raise ValueError("A step under tn.jit keeps no graph. Call backward() inside the step.")


_REPLAYED, _ANY_WEIGHT = Op("jit", _no_graph, _no_graph, pure=True), Tensor(0.0)


def _tensor_maker(x: Tensor, make_value: Maker, make_grad: Maker, trains: bool) -> Maker:
    if x.requires_grad and not (x.op and trains):
        raise TraceError(
            "It returns a Tensor whose graph may be needed. Put backward() and the update inside "
            "the step, or compute under tn.no_grad()."
        )
    precision, is_tracked, name = x.precision, bool(x.requires_grad), x.name
    recipe = squash_behind(x)

    def make(values: list[Array]) -> Tensor:
        out = Tensor.holding(make_value(values), precision)
        out.name, out._grad, out.recipe = name, make_grad(values), recipe
        if is_tracked:  # a second backward pass must not go missing without a word
            out.requires_grad, out.op, out.inputs = True, _REPLAYED, (_ANY_WEIGHT,)
            out.input_values = (_ANY_WEIGHT.value,)
        return out

    return make
