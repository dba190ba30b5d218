"""Run steps by replaying a recording, on one of the compiler's engines."""

import functools
import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.compiler.engines.costs import costs, repays_native_code
from tinygrad_nn.compiler.engines.memory import State
from tinygrad_nn.compiler.engines.replay import Replay, has_native_engine
from tinygrad_nn.compiler.plan.recording import Plan
from tinygrad_nn.data.dataset import Dataset, Rows, batches
from tinygrad_nn.nn.compiled.guard import NotReplayable
from tinygrad_nn.nn.compiled.recording import Recording, Setup, UnevenSteps
from tinygrad_nn.nn.fit import Job, Runner, Snapshot, Step
from tinygrad_nn.nn.layers.recurrent import Recurrent
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.nested import Nest

ENGINES = ("auto", "eager", "numpy", "numba")

# One call replays at most this much, so that Ctrl-C answers at once and batches stay in the cache.
SECONDS_AT_ONCE, BYTES_AT_ONCE = 0.05, 2**21
STEPS_BETWEEN_FLUSHES = 1024
STEPS_TO_REPAY_RECORDING = 32  # recording a step takes about as long as this many eager ones
SECONDS_TO_PAUSE = 1e-3  # to hand the model to a callback, and check it afterwards
LARGE_STEP = 1e-3  # seconds; such steps use threads, and NumPy's would compete with ours


def runner_for(model: Learner, jobs: list[Job]) -> Runner:
    """The engine that `compile` named, or else the quickest one that is safe."""
    steps = sum(math.ceil(len(job.data) / job.batch_size) * job.passes for job in jobs)
    # Most steps are recorded in milliseconds, but a recurrent layer's grows with its sequences.
    is_long = any(isinstance(layer, Recurrent) for layer in model.walk())
    is_brief = model.engine == "auto" and is_long and steps < STEPS_TO_REPAY_RECORDING
    return Runner(model) if model.engine == "eager" or is_brief else CompiledRunner(model, jobs)


@dataclass
class Batches:
    """The batches of one size in one job. They are compiled when they first run."""

    recording: Recording
    engine: str
    state: State
    capacity: int

    @functools.cached_property
    def replay(self) -> Replay:
        return Replay(self.recording.plan, self.engine, self.state, self.capacity)


class CompiledRunner(Runner):
    """Keeps the model's Tensors in vectors of its own. What it cannot replay, it runs eagerly."""

    def __init__(self, model: Learner, jobs: list[Job]) -> None:
        self.model, self._jobs = model, jobs
        self._setup: Setup | None = None
        self._batches: dict[Hashable, Batches] = {}  # by data set and batch size
        self._has_news = self._prefers_eager = False
        self._steps = 0
        self.take_state()

    def take_state(self) -> None:
        if self._prefers_eager and not self._setup and self.model.engine == "auto":
            return
        try:
            self._take_state(shares_counts=self._setup.shares_counts if self._setup else True)
        except UnevenSteps:
            self._take_state(shares_counts=False)

    def _take_state(self, shares_counts: bool) -> None:
        model, old, self._setup = self.model, self._setup, None
        try:
            setup = Setup(model, self._jobs[0].step, shares_counts)
            if old and old.key == setup.key:
                self._state.load(setup.values())
            else:
                self._start(setup)
            self._setup = setup
        except NotReplayable as reason:
            self.engine = "eager"
            if model.engine not in ("auto", "eager"):
                raise ValueError(
                    f"engine={model.engine!r} cannot run this model: {reason}, so a recording of "
                    "it could go stale. Use engine='auto' or 'eager'."
                ) from None

    def _start(self, setup: Setup) -> None:
        self._state, self._steps = State(setup.values()), setup.steps_taken
        recordings, work = {}, Counter[Plan]()
        for job in self._jobs:
            count = len(job.data) // job.batch_size + 1
            for rows in batches(range(len(job.data)), job.batch_size, count, job.fewest_rows):
                size = _size_of(rows, job.batch_size)
                recording = setup.recording(job, size)
                recordings[id(job.data), size] = recording, len(rows) // size
                work[recording.plan] += len(rows) // size * job.passes
        engines = dict.fromkeys(work, self.model.engine)
        if self.model.engine not in ("numpy", "numba"):
            engines = _quickest_engines(work)
        self.engine = "numba" if "numba" in engines.values() else "numpy"
        self._batches = {
            key: Batches(r, engines[r.plan], self._state, min(count, _steps_at_once(r.plan)))
            for key, (r, count) in recordings.items()
        }

    def batches(self, job: Job, order: Rows, one_by_one: bool = False) -> list[Rows]:
        whole = self._batches.get((id(job.data), job.batch_size)) if self._setup else None
        if one_by_one and self._setup and self.model.engine == "auto":
            step = costs(next(iter(self._batches.values())).recording.plan)
            if step.eager_extra + step.native_saving < SECONDS_TO_PAUSE:
                self.give_state()
                self._setup, self.engine, self._prefers_eager = None, "eager", True
        at_once = whole.capacity if whole and not one_by_one else 1
        return batches(order, job.batch_size, at_once, job.fewest_rows)

    def run(self, step: Step, data: Dataset, rows: Rows) -> Nest:
        """The result of these batches, as if they were one."""
        if not self._setup:
            return super().run(step, data, rows)
        job = next(job for job in self._jobs if job.data is data)
        size = _size_of(rows, job.batch_size)
        alike, count = self._batches[id(data), size], len(rows) // size
        data.fill(alike.replay.batches, rows)
        trains = self._setup.trains and job is self._jobs[0]
        self._has_news = self._has_news or trains
        outputs = alike.replay.run(count, random.generator())
        self._steps += count * trains
        if trains and self._steps % STEPS_BETWEEN_FLUSHES < count:
            self._flush_denormals()
        return alike.recording.result(outputs)

    def _flush_denormals(self) -> None:
        """Decaying numbers get stuck just above zero, where many processors are very slow."""
        for vector in self._state.vectors:
            if vector.dtype.kind == "f":
                vector *= abs(vector) >= np.finfo(vector.dtype).tiny

    def snapshot(self) -> Snapshot:
        if not self._setup:
            return super().snapshot()
        setup, state, vectors = self._setup, self._state, [x.copy() for x in self._state.vectors]

        def restore() -> None:
            self.give_state()
            setup.set_values(state.rolled(vectors))
            self.take_state()

        return Snapshot(vectors, restore)

    def give_state(self) -> None:
        if self._setup and self._has_news:
            self._setup.set_values(self._state.rolled([x.copy() for x in self._state.vectors]))
        self._has_news = False


def _quickest_engines(work: dict[Plan, int]) -> dict[Plan, str]:
    """A plan that seldom runs, such as that of a short last batch, may not be worth compiling."""
    if not (repays_native_code(work) and has_native_engine()):
        return dict.fromkeys(work, "numpy")
    is_large = any(costs(plan).numpy_step > LARGE_STEP for plan in work)
    return {
        plan: "numba" if is_large or costs(plan).native_gain(steps) > 0 else "numpy"
        for plan, steps in work.items()
    }


def _size_of(rows: Rows, batch_size: int) -> int:
    """A piece is some whole batches, or else the one odd batch at the end."""
    return len(rows) if len(rows) % batch_size else batch_size


def _steps_at_once(plan: Plan) -> int:
    streamed = sum(
        view.size * view.dtype.itemsize for view in (*plan.batch, plan.draws, plan.output)
    )
    return math.ceil(min(SECONDS_AT_ONCE / costs(plan).numpy_step, BYTES_AT_ONCE / streamed))
