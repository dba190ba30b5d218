"""Group instructions into kernels: loops that do several things to each entry in one pass."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.plan.views import Buffer, View
from tinygrad_nn.dispatch import Shape

MAX_VIEWS = 13  # a native kernel takes this many pointers, as BLAS's matrix product does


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


class Use(NamedTuple):
    """A read or a write that has been given its kernel."""

    view: View
    span: tuple[int, int]
    kernel: int
    is_entrywise: bool  # the total of a reduction is not: it is ready only when its loop ends


def _earliest(view: View, is_entrywise: bool, earlier: list[Use]) -> int:
    """The first kernel that may use `view`. Two uses share a loop only if they keep in step."""
    start, end = view.span()
    clashes = [use for use in earlier if use.span[0] <= end and start <= use.span[1]]
    in_step = [use.view == view and use.is_entrywise and is_entrywise for use in clashes]
    return max((use.kernel + (not ok) for use, ok in zip(clashes, in_step, strict=True)), default=0)


def fuse(instructions: list[Instruction], kinds: tuple[str, ...]) -> list[Kernel]:
    """Put each instruction of these `kinds` in the latest kernel of its shape, if that is safe."""
    kernels: list[Kernel] = []
    latest: dict[Shape, int] = {}
    read: dict[Buffer, list[Use]] = defaultdict(list)
    written: dict[Buffer, list[Use]] = defaultdict(list)

    for step in instructions:
        out, is_map = step.out, step.kind == "map"
        bounds = [_earliest(view, True, written[view.buffer]) for view in step.reads()]
        bounds.append(_earliest(out, is_map, read[out.buffer] + written[out.buffer]))
        number = latest.get(out.shape, -1) if step.kind in kinds else -1
        if number < max(bounds):
            number = len(kernels)
            kernels.append(Kernel())
        if step.kind in kinds:
            latest[out.shape] = number
        kernels[number].instructions.append(step)
        for view in step.reads():
            read[view.buffer].append(Use(view, view.span(), number, True))
        written[out.buffer].append(Use(out, out.span(), number, is_map))

    _mark_private(kernels)
    while any(len(kernel.stored_views()) > MAX_VIEWS for kernel in kernels):
        kernels = [half for kernel in kernels for half in _halved_if_too_wide(kernel)]
        _mark_private(kernels)
    return kernels


def _mark_private(kernels: list[Kernel]) -> None:
    users: dict[Buffer, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        kernel.private = set()
        for view in kernel.views():
            users[view.buffer].append(kernel)
    for buffer, found in users.items():
        if buffer.is_temporary and len(found) == 1:
            writers = [step for step in found[0].instructions if step.out.buffer is buffer]
            if [step.kind for step in writers] == ["map"]:
                found[0].private.add(buffer)


def _halved_if_too_wide(kernel: Kernel) -> list[Kernel]:
    if len(kernel.stored_views()) <= MAX_VIEWS:
        return [kernel]
    middle = len(kernel.instructions) // 2
    return [Kernel(kernel.instructions[:middle]), Kernel(kernel.instructions[middle:])]
