"""Estimates of time, from counting a plan's work. No clock is read, so choices repeat exactly."""

import functools
from typing import NamedTuple

from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.plan.recording import Plan
from tinygrad_nn.compiler.plan.views import collapsed

# Seconds, roughly, on an ordinary processor with AVX2.
PER_CALL, PER_ROW, PER_ENTRY, PER_MULTIPLY_ADD = 7e-7, 1e-8, 2e-10, 1.3e-11  # in NumPy
TO_START_LLVM, PER_DISTINCT_LOOP, PER_INSTRUCTION = 0.04, 0.003, 5e-5  # to compile


class Costs(NamedTuple):
    numpy_step: float
    native_saving: float  # per step: native loops have no call overhead, and pass over memory less
    native_compile: float  # beyond starting LLVM

    def native_gain(self, steps: int) -> float:
        return self.native_saving * steps - self.native_compile


def native_seconds(step: Instruction) -> float:
    """On one core. NumPy's products have two."""
    if step.kind in ("matmul", "tiles"):
        return step.out.size * step.inputs[0].shape[-1] * 2 * PER_MULTIPLY_ADD
    return step.out.size * PER_ENTRY / 2


@functools.lru_cache(32)
def costs(plan: Plan) -> Costs:
    loops = others = 0.0
    distinct = set()
    for step in plan.instructions:
        if step.kind == "matmul":
            others += step.out.size * step.inputs[0].shape[-1] * PER_MULTIPLY_ADD
            loops += PER_CALL
        elif step.kind == "call":
            others += 5 * PER_CALL + 5 * PER_ENTRY * max(x.size for x in (step.out, *step.inputs))
        else:
            views = [step.out, *step.reads()] if step.kind in ("map", "reduce") else [step.out]
            shape = collapsed(views)[step.out].shape
            loops += PER_CALL + step.out.size * (PER_ENTRY + PER_ROW / shape[-1])
            distinct.add((step.function, shape))
    count = len(plan.instructions)
    compiling = PER_DISTINCT_LOOP * len(distinct) + PER_INSTRUCTION * count
    return Costs(PER_CALL + loops + others, 0.9 * loops, compiling)


def repays_native_code(work: dict[Plan, int]) -> bool:
    """Whether the plans that gain by it, run this many times each, repay starting LLVM too."""
    gains = [costs(plan).native_gain(steps) for plan, steps in work.items()]
    return sum(gain for gain in gains if gain > 0) > TO_START_LLVM
