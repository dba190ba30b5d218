"""Estimates of time, from counting a plan's work. No clock is read, so choices repeat exactly."""

import functools
from typing import NamedTuple

from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.plan.recording import Plan
from tinygrad_nn.compiler.plan.views import collapsed

# Seconds, roughly, on an ordinary processor.
PER_CALL, PER_ROW, PER_ENTRY, PER_MULTIPLY_ADD = 5e-7, 5e-9, 1e-10, 1e-11
TO_START_NUMBA, PER_DISTINCT_LOOP = 0.05, 0.003


class Costs(NamedTuple):
    numpy_step: float
    native_saving: float  # per step: native loops have no call overhead, and pass over memory less
    native_compile: float  # beyond starting Numba


def native_seconds(step: Instruction) -> float:
    if step.kind in ("matmul", "tiles"):
        return step.out.size * step.inputs[0].shape[-1] * 2.5e-11
    return step.out.size * 1e-10


@functools.lru_cache(32)
def costs(plan: Plan) -> Costs:
    loops = products = 0.0
    distinct = set()
    for step in plan.instructions:
        if step.kind == "matmul":
            products += step.out.size * step.inputs[0].shape[-1] * PER_MULTIPLY_ADD
            loops += PER_CALL
            continue
        views = [step.out, *step.reads()] if step.kind in ("map", "reduce") else [step.out]
        shape = collapsed(views)[step.out].shape or (1,)
        loops += PER_CALL + step.out.size * (PER_ENTRY + PER_ROW / shape[-1])
        distinct.add((step.function, shape))
    return Costs(loops + products, 0.8 * loops, PER_DISTINCT_LOOP * len(distinct))


def repays_native_code(work: dict[Plan, int]) -> bool:
    """Whether running each plan this many times saves more than a compile from cold takes."""
    saving = sum(costs(plan).native_saving * steps for plan, steps in work.items())
    return saving > TO_START_NUMBA + sum(costs(plan).native_compile for plan in work)
