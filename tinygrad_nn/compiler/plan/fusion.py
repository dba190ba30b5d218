"""Group instructions into kernels: loops that do several things to each entry in one pass."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.plan.views import Buffer, View
from tinygrad_nn.dispatch import Shape

LONGEST = 40  # instructions in a kernel; a longer one would run out of registers
REMEMBERED = 16  # uses of each buffer, so that fusing takes a time linear in the program's length


@dataclass(eq=False)
class Kernel:
    instructions: list[Instruction] = field(default_factory=list)
    private: set[Buffer] = field(default_factory=set)  # seen nowhere else, so never stored whole

    @property
    def kind(self) -> str:
        return self.instructions[0].kind

    def views(self) -> list[View]:
        used = (view for step in self.instructions for view in (*step.reads(), step.out))
        return list(dict.fromkeys(used))

    def stored_views(self) -> list[View]:
        return [view for view in self.views() if view.buffer not in self.private]

    def is_in_place(self) -> bool:
        """Whether it writes over what it reads, so that doing an entry twice would be wrong."""
        written: set[View] = set()
        loaded: set[View] = set()
        for step in self.instructions:
            loaded.update(view for view in step.reads() if view not in written)
            written.add(step.out)
        return not loaded.isdisjoint(written)

    def pattern(self) -> Hashable:
        """All that there is to know about it, except where its arrays lie."""
        numbers = {view: number for number, view in enumerate(self.views())}
        layouts = [(v.dtype, v.shape, v.strides, v.buffer in self.private) for v in numbers]
        calls = []
        for step in self.instructions:
            given = [numbers[x] if type(x) is View else (x.dtype, x.tobytes()) for x in step.inputs]
            calls.append((step.kind, step.function, numbers[step.out], *given))
        return *layouts, *calls


class Use(NamedTuple):
    """A read or a write that has been given its kernel."""

    view: View
    span: tuple[int, int]
    kernel: int
    is_entrywise: bool  # the total of a reduction is not: it is ready only when its loop ends


class Uses:
    """The reads, or the writes, of one buffer. Any that it has forgotten count as clashes."""

    def __init__(self) -> None:
        self._recent: deque[Use] = deque()
        self._after_forgotten = 0

    def add(self, use: Use) -> None:
        self._recent.append(use)
        if len(self._recent) > REMEMBERED:
            self._after_forgotten = max(self._after_forgotten, self._recent.popleft().kernel + 1)

    def earliest(self, view: View, span: tuple[int, int], is_entrywise: bool) -> int:
        """The first kernel that may use `view`. Two uses share a loop only if they keep in step."""
        first = self._after_forgotten
        for use in self._recent:
            if use.kernel >= first and use.span[0] <= span[1] and span[0] <= use.span[1]:
                first = use.kernel + (not (is_entrywise and use.is_entrywise and use.view == view))
        return first


def fuse(instructions: list[Instruction], is_loop: Callable[[Instruction], bool]) -> list[Kernel]:
    """Put each instruction that `is_loop` in the latest kernel of its shape, if that is safe."""
    kernels: list[Kernel] = []
    latest: dict[Shape, int] = {}
    read: dict[Buffer, Uses] = defaultdict(Uses)
    written: dict[Buffer, Uses] = defaultdict(Uses)

    for step in instructions:
        out, span, is_map = step.out, step.out.span(), step.kind == "map"
        spans = {view: view.span() for view in step.reads()}
        bounds = [written[view.buffer].earliest(view, spans[view], True) for view in spans]
        bounds += [uses[out.buffer].earliest(out, span, is_map) for uses in (read, written)]
        may_join = is_loop(step)
        number = latest.get(out.shape, -1) if may_join else -1
        if number < max(bounds) or not _has_room(kernels[number], step):
            number = len(kernels)
            kernels.append(Kernel())
        if may_join:
            latest[out.shape] = number
        kernels[number].instructions.append(step)
        for view in spans:
            read[view.buffer].add(Use(view, spans[view], number, True))
        written[out.buffer].add(Use(out, span, number, is_map))

    mark_private(kernels)
    return kernels


def _has_room(kernel: Kernel, step: Instruction) -> bool:
    """The reductions of one kernel must be along the same axes."""
    reductions = [each for each in (*kernel.instructions, step) if each.kind == "reduce"]
    kept_axes = {tuple(map(bool, each.out.strides)) for each in reductions}
    return len(kernel.instructions) < LONGEST and len(kept_axes) <= 1


def mark_private(kernels: list[Kernel]) -> None:
    """Find the buffers that one kernel both makes and uses up."""
    users: dict[Buffer, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        for view in kernel.views():
            users[view.buffer].append(kernel)
    for buffer, (kernel, *others) in users.items():
        if buffer.is_temporary and not others:
            writers = [step.kind for step in kernel.instructions if step.out.buffer is buffer]
            is_read = any(v.buffer is buffer for step in kernel.instructions for v in step.reads())
            if writers in (["map"], ["tiles"]) and is_read:
                kernel.private.add(buffer)
