"""Run a plan many times, on one of the two engines."""

import functools

import numpy as np

from tinygrad_nn.compiler.engines.memory import State, aligned
from tinygrad_nn.compiler.engines.native.engine import NativeCode, start
from tinygrad_nn.compiler.engines.numpy_engine import NumPyCode
from tinygrad_nn.compiler.plan.recording import Plan


def has_native_engine() -> bool:
    """Whether it can be used. llvmlite may be installed and yet too old, or barred from running."""
    try:
        start()
    except ImportError:
        return False
    return True


@functools.lru_cache(32)
def code_for(plan: Plan, engine: str) -> NumPyCode:
    return NumPyCode(plan) if engine == "numpy" else NativeCode(plan)


class Replay:
    """A compiled plan with memory of its own, and room for the batches of `capacity` steps.

    Fill `batches` from the top, one batch after another, then `run` that many steps.
    """

    def __init__(self, plan: Plan, engine: str, state: State, capacity: int) -> None:
        views = [*plan.batch, plan.draws, plan.output]
        rows = [aligned(capacity * v.size, v.dtype).reshape(capacity, v.size) for v in views]
        self.batches = [
            x.reshape(capacity * (v.shape[0] if v.shape else 1), *v.shape[1:])
            for x, v in zip(rows, plan.batch, strict=False)
        ]
        self._draws, self._outputs = rows[-2], rows[-1].reshape(capacity, *plan.output.shape)
        fixed = plan.constants | dict(zip(plan.state, state.vectors, strict=True))
        streams = {view.buffer: block for view, block in zip(views, rows, strict=True)}
        self._run = code_for(plan, engine).bind(fixed, streams)
        self._drawn, self.capacity = plan.drawn, capacity

    def run(self, steps: int, generator: np.random.Generator) -> np.ndarray:
        """The output of each step, in memory that the next run overwrites."""
        if not 0 < steps <= self.capacity:
            raise ValueError(f"There is room for 1 to {self.capacity} steps, not {steps}.")
        # Eager code draws step after step. If there is only one kind, that is one long draw.
        for rows in range(steps) if len(self._drawn) > 1 else [slice(steps)]:
            for draw, places in self._drawn:
                self._draws[rows, places] = draw(self._draws[rows, places], generator)
        self._run(steps)
        return self._outputs[:steps]
