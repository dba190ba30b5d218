"""Record one step, state -> (new state, output), and lay it out to update its state in place."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinygrad_nn import dispatch
from tinygrad_nn.compiler.plan.lowering import Instruction, Lowering
from tinygrad_nn.compiler.plan.views import Buffer, View
from tinygrad_nn.compiler.trace.program import Function, Node, needed
from tinygrad_nn.compiler.trace.tracer import Recorder
from tinygrad_nn.dispatch import Array


@dataclass(eq=False)
class Plan:
    """Instructions, and the buffers through which they meet the outside. It holds no state."""

    instructions: list[Instruction]
    constants: dict[Buffer, np.ndarray]
    state: list[Buffer]
    batch: list[View]
    draws: View  # all the random numbers that one step uses
    drawn: list[tuple[Function, slice]]  # which function draws each run of them
    output: View


def unrolled(values: Sequence[Array | Node]) -> list[View]:
    """Places for `values`, end to end in one buffer per dtype."""
    buffers = {x.dtype: Buffer(0, x.dtype, is_temporary=False) for x in values}
    views = []
    for x in values:
        views.append(View.dense(buffers[x.dtype], x.shape, buffers[x.dtype].size))
        buffers[x.dtype].size += views[-1].size
    return views


def plan_of(
    recorder: Recorder,
    state: Sequence[Array],
    batch: Sequence[Array],
    new: Sequence[Array],
    output: Array,
) -> Plan:
    """The plan of a step that has been run on the inputs `state` and `batch`, giving `new`."""
    recorder.doubts.clear()  # a cycle, which would keep all its example arrays alive
    old, fed = (list(map(recorder.node_of, group)) for group in (state, batch))
    results = [recorder.node_of(x) for x in [*new, output]]
    draws = [node for node in recorder.nodes if node.function in dispatch.DRAWS]

    state_views, draw_views = unrolled(old), unrolled(draws)
    *batch_views, output_view = (unrolled([node])[0] for node in [*fed, results[-1]])
    views = dict(zip(old + fed + draws, state_views + batch_views + draw_views, strict=True))
    lowering = Lowering(needed(recorder.nodes, results), views, results)
    lowering.copy(lowering.view(results[-1]), output_view)
    changes = zip(state_views, map(lowering.view, results), strict=False)
    _update_in_place(
        lowering, {place: value for place, value in changes if place != value and place.size}
    )

    drawn, start = [], 0
    for function, nodes in itertools.groupby(draws, lambda node: node.function):
        count = sum(math.prod(node.shape) for node in nodes)
        drawn.append((function, slice(start, start := start + count)))
    random = draw_views[0].buffer if draws else Buffer(0, np.dtype(np.float32), False)
    return Plan(
        [instruction.at_home() for instruction in lowering.instructions],
        lowering.constants,
        list(dict.fromkeys(view.buffer for view in state_views)),
        batch_views,
        View.dense(random, (random.size,)),
        drawn,
        output_view,
    )


def _update_in_place(lowering: Lowering, changes: dict[View, View]) -> None:
    """Compute each new value right over the old one if nothing reads that later; else copy last."""
    by_buffer: dict[Buffer, dict[View, View]] = defaultdict(dict)
    for place, value in changes.items():
        if not (value.at_home().buffer.is_temporary and value.is_dense()):
            value = lowering.copy(value)
        by_buffer[value.at_home().buffer][place] = value.at_home()

    instructions = [instruction.at_home() for instruction in lowering.instructions]
    writes = Counter(instruction.out.buffer for instruction in instructions)
    written_at = {instruction.out.buffer: i for i, instruction in enumerate(instructions)}
    state_reads = [
        (number, view, *view.span())
        for number, instruction in enumerate(instructions)
        for view in instruction.reads()
        if not view.buffer.is_temporary
    ]

    def is_free(old: View, when: int) -> bool:
        """Whether `old` is read no more, except entry by entry as it is being replaced."""
        writer, (start, end) = instructions[when], old.span()
        in_step = writer.out._replace(buffer=old.buffer, offset=old.offset + writer.out.offset)
        return all(
            number == when and writer.kind == "map" and view == in_step
            for number, view, first, last in state_reads
            if first <= end and start <= last and number >= when and view.buffer is old.buffer
        )

    for buffer, moves in by_buffer.items():
        homes = {(place.buffer, place.offset - value.offset) for place, value in moves.items()}
        is_whole = len(homes) == 1 and sum(place.size for place in moves) == buffer.size
        home, start = homes.pop()
        fits = is_whole and home.dtype == buffer.dtype and writes[buffer] == 1
        if fits and is_free(View.dense(home, (buffer.size,), start), written_at[buffer]):
            buffer.home = home, start
        else:
            for place, value in moves.items():
                lowering.copy(value, place)
