"""What a recorded step does to its Tensors, and doing the same after a replay.

The fields named here are those of autograd/leaf.py. Tensors go by their numbers in a list, so that
steps with the same key can share a recording.
"""

import weakref
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from operator import getitem, is_

from tinygrad_nn.autograd import Tensor, leaf
from tinygrad_nn.compiler.engines.memory import State
from tinygrad_nn.dispatch import Array

# One array of a plan's state: the "_value" or "_grad" of some Tensors that have it in common.
Cell = tuple[str, tuple[int, ...]]


def gradient_states(tensors: list[Tensor]) -> tuple[Hashable, ...]:
    """All that decides, by the rules in leaf.py, whether each gradient adds up or starts again."""
    states: list[Hashable] = []
    passes: dict[int, Hashable] = {}  # the state of each backward pass that left a gradient here
    changed_since: dict[float, bytes] = {}  # for a time, which Tensors have changed after it
    for x in tensors:
        changed_at = x._changed_at if x._lent is None else x.changed_at()
        if x._grad is None:
            states.append(None)
        elif x._grad_at < changed_at:  # another pass zeroes it; an optimiser's step uses it up
            if x._grad_at not in changed_since:
                changed_since[x._grad_at] = bytes([y._changed_at > x._grad_at for y in tensors])
            states.append((changed_at < leaf._latest_pass[0], changed_since[x._grad_at]))
        else:
            if id(x._sources) not in passes:
                alive = {y for ref in x._sources.values() if (y := ref()) is not None}
                is_outdated = any(y.changed_at() > x._grad_at for y in alive)
                passes[id(x._sources)] = is_outdated, len(alive), *map(alive.__contains__, tensors)
            states.append(passes[id(x._sources)])
    return tuple(states)


@dataclass(eq=False)
class Effects:
    """A step takes one tick of the leaves' clock. Its times are fractions, which keep the order."""

    is_steady: bool  # whether it leaves the gradients' states as it found them
    last_pass: float | None  # the time of its last `backward`
    changed: list[int] = field(default_factory=list)  # the cells that get new values
    constants: list[tuple[int, str, bool | None]] = field(default_factory=list)  # Tensor, field
    times: list[tuple[int, str, float]] = field(default_factory=list)  # likewise
    # For each backward pass: the Tensors that it read, and those that hold its gradients.
    passes: list[tuple[list[int], list[int]]] = field(default_factory=list)


class Mirror:
    """A copy of the Tensors' cells, and after them any `results`, in a plan's state."""

    def __init__(self, tensors: list[Tensor], cells: list[Cell], results: list[Array]) -> None:
        self.cells = cells
        self.state = State([tensors[numbers[0]].value for _, numbers in cells] + results)
        self.arrays = self.state.rolled(self.state.vectors)
        self.copiers = [x.copy if x.ndim else partial(x.__getitem__, ()) for x in self.arrays]
        self.reflect(tensors)
        self.forget()

    def reflect(self, tensors: list[Tensor]) -> None:
        """Stand for these Tensors from now on."""
        self.tensors, self._fields = tensors, list(map(vars, tensors))
        self._homes = [(self._fields[numbers[0]], name) for name, numbers in self.cells]

    def forget(self) -> None:
        """Trust no cell to be a copy of anything."""
        self._originals: list[Array | None] = [None] * len(self.cells)

    def take(self) -> None:
        """Before a replay. `gradient_states` must have noticed any writes through `data`."""
        if all(map(is_, starmap(getitem, self._homes), self._originals)):  # as the last one left it
            return
        for place, (fields, name) in enumerate(self._homes):
            if (value := fields[name]) is not self._originals[place] and value is not None:
                self.arrays[place][...] = value
                self._originals[place] = value if name == "_value" else None  # .grad is writable

    def give(self, effects: Effects) -> None:
        """After a replay, leave the Tensors as the step itself would have."""
        if effects.last_pass:
            leaf.notice_writes()
        tensors, fields, now = self.tensors, self._fields, next(leaf._clock)
        for number, name, constant in effects.constants:
            fields[number][name] = constant
        for number, name, time in effects.times:
            fields[number][name] = now + time
        for read, holders in effects.passes:
            sources = {tensors[number].serial: weakref.ref(tensors[number]) for number in read}
            for number in holders:
                fields[number]["_sources"] = sources
        if effects.last_pass:
            leaf._latest_pass[0] = now + effects.last_pass  # type: ignore[call-overload]
        cells, originals, copiers = self.cells, self._originals, self.copiers
        for place in effects.changed:
            name, numbers = cells[place]
            value = originals[place] = copiers[place]()
            for number in numbers:
                own = fields[number]
                own[name] = value
                if own["_lent"] is not None and name == "_value":
                    own["_lent"][...] = value  # the user holds its `data`, which must follow
