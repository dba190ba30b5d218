"""Run a plan many times, on one of the two engines."""

import functools
import importlib
from typing import Any

import numpy as np

from tinygrad_nn.compiler.engines.memory import State, aligned
from tinygrad_nn.compiler.engines.numpy_engine import NumPyCode
from tinygrad_nn.compiler.plan.recording import Plan
from tinygrad_nn.support.extras import require


def has_native_engine() -> bool:
    """Whether it can be used. Numba may be installed and yet refuse a newer NumPy."""
    try:
        _native_emitter()
    except ImportError:
        return False
    return True


def _native_emitter() -> Any:
    require("numba", "fast")
    require("scipy", "fast")
    return importlib.import_module("tinygrad_nn.compiler.engines.native.emitter")


@functools.lru_cache(32)
def code_for(plan: Plan, engine: str) -> Any:
    """Compile `plan`. The result holds no memory, so any number of runs can share it."""
    return NumPyCode(plan) if engine == "numpy" else _native_emitter().NativeCode(plan)


class Replay:
    """A compiled plan with memory of its own, and room for the batches of `capacity` steps.

    Fill `batches` from the top, one batch after another, then `run` that many steps.
    """

    def __init__(self, plan: Plan, engine: str, state: State, capacity: int) -> None:
        views = [*plan.batch, plan.draws, plan.output]
        rows = [aligned(capacity * v.size, v.dtype).reshape(capacity, v.size) for v in views]
        self.batches = [x.reshape(-1, *v.shape[1:]) for x, v in zip(rows, plan.batch, strict=False)]
        self._draws, self._outputs = rows[-2], rows[-1].reshape(capacity, *plan.output.shape)
        fixed = plan.constants | dict(zip(plan.state, state.vectors, strict=True))
        streams = {view.buffer: block for view, block in zip(views, rows, strict=True)}
        self._run = code_for(plan, engine).bind(fixed, streams)
        self.capacity = capacity

    def run(self, steps: int, generator: np.random.Generator) -> np.ndarray:
        """The output of each step, in memory that the next run overwrites."""
        if self._draws.size:
            generator.random(dtype=np.float32, out=self._draws[:steps])
        self._run(steps)
        return self._outputs[:steps]
