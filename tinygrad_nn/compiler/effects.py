"""What a recorded step does to its Tensors, and doing the same after a replay.

Tensors go by their numbers here, so that steps with the same key can share a recording.
"""

import weakref
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from operator import call, is_, setitem

from tinygrad_nn.autograd import Tensor, leaf
from tinygrad_nn.compiler.engines.memory import State
from tinygrad_nn.dispatch import Array

Cell = tuple[str, tuple[int, ...]]  # "_value" or "_grad", of some Tensors that have it in common
UNKNOWN = object()


def gradient_states(tensors: list[Tensor]) -> tuple[Hashable, ...]:
    """All that decides, by the rules in leaf.py, whether each gradient adds up or starts again."""
    states: list[Hashable] = []
    passes: dict[int, Hashable] = {}
    for x in tensors:
        changed_at = x._changed_at if x._lent is None else x.changed_at()
        if x._grad is None:
            states.append(None)
        elif changed_at > x._grad_at:
            states.append(changed_at < leaf._latest_pass[0])
        else:
            if id(x._sources) not in passes:
                alive = {y for ref in x._sources.values() if (y := ref()) is not None}
                is_outdated = any(y.changed_at() > x._grad_at for y in alive)
                passes[id(x._sources)] = is_outdated, len(alive), *map(alive.__contains__, tensors)
            states.append(passes[id(x._sources)])
    return tuple(states)


@dataclass(eq=False)
class Effects:
    is_steady: bool  # whether it leaves the gradients' states as it found them
    changed: list[int] = field(default_factory=list)  # the cells that get new values
    constants: list[tuple[int, str, object]] = field(default_factory=list)
    sources: dict[int, tuple[int, ...]] = field(default_factory=dict)
    # Times by the leaves' clock, as fractions of one tick: only their order matters.
    ticks: list[tuple[int, str, float]] = field(default_factory=list)
    last_pass: float | None = None


class Mirror:
    """The Tensors' cells, and after them any `results`, in the memory that plans work on."""

    def __init__(self, tensors: list[Tensor], cells: list[Cell], results: list[Array]) -> None:
        self.cells = cells
        self.state = State([tensors[numbers[0]].value for _, numbers in cells] + results)
        self.arrays = self.state.rolled(self.state.vectors)
        self.copiers = [x.copy if x.ndim else partial(x.__getitem__, ()) for x in self.arrays]
        self._fields = [name for name, _ in cells]
        self._givers: dict[Effects, Callable[[], None]] = {}
        self.tensors = tensors
        self.reflect(tensors)
        self._known: list[object] = [UNKNOWN] * len(cells)  # what each cell is a copy of

    def reflect(self, tensors: list[Tensor]) -> None:
        """Stand for these Tensors from now on."""
        new = {number for number, x in enumerate(tensors) if x is not self.tensors[number]}
        if any(row[0] in new for known in self._givers for row in known.constants + known.ticks):
            self._givers.clear()
        self.tensors, self._holders = tensors, [tensors[numbers[0]] for _, numbers in self.cells]

    def forget(self) -> None:
        self._known[:] = [UNKNOWN] * len(self.cells)

    def take(self) -> None:
        """Copy in what has changed. `gradient_states` must have noticed writes through `data`."""
        values = list(map(getattr, self._holders, self._fields))
        if not all(map(is_, values, self._known)):
            for place, value in enumerate(values):
                is_value = self._fields[place] == "_value"  # a gradient can be written to
                if value is not self._known[place] and value is not None:
                    self.arrays[place][...] = value
                self._known[place] = value if is_value or value is None else UNKNOWN

    def give(self, effects: Effects) -> None:
        if effects not in self._givers:
            self._givers[effects] = self._giver(effects)
        self._givers[effects]()

    def _giver(self, effects: Effects) -> Callable[[], None]:
        """This runs after each step, so all that can be is laid out beforehand."""
        tensors, cells, known = self.tensors, self.cells, self._known  # `self` would make a cycle
        refs = {
            group: {tensors[n].serial: weakref.ref(tensors[n]) for n in group}
            for group in set(effects.sources.values())
        }
        fixed = effects.constants + [(n, "_sources", refs[g]) for n, g in effects.sources.items()]
        copied = [(n, cells[place][0], place) for place in effects.changed for n in cells[place][1]]
        rows = [*fixed, *copied, *effects.ticks]
        owners, names = [vars(tensors[row[0]]) for row in rows], [row[1] for row in rows]
        constants, places = [row[2] for row in fixed], [row[2] for row in copied]
        ticks = [row[2] for row in effects.ticks]
        copiers = [self.copiers[place] for place in effects.changed]
        replaced = {n for n, name, _ in effects.constants if name == "_lent"}
        still_lent = [tensors[n] for n, name, _ in copied if name == "_value" and n not in replaced]

        def give() -> None:
            now = next(leaf._clock)
            deque(map(known.__setitem__, effects.changed, map(call, copiers)), 0)
            values = [*constants, *map(known.__getitem__, places), *[now + t for t in ticks]]
            deque(map(setitem, owners, names, values), 0)
            if effects.last_pass:
                leaf._latest_pass[0] = now + effects.last_pass  # type: ignore[call-overload]
            for x in still_lent:
                if x._lent is not None:
                    x._lent[...] = x._value

        return give
