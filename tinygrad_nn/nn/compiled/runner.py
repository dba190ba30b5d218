"""Run steps by replaying a recording, on one of the compiler's engines."""

import math
from collections import Counter
from collections.abc import Hashable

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
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.nested import Nest

ENGINES = ("auto", "eager", "numpy", "numba")

# One call replays at most this much, so that Ctrl-C answers at once and batches stay in the cache.
SECONDS_AT_ONCE, BYTES_AT_ONCE = 0.05, 2**19
STEPS_BETWEEN_FLUSHES = 1024


def runner_for(model: Learner, jobs: list[Job]) -> Runner:
    """The engine that `compile` named, or else the quickest one that is safe."""
    return Runner(model) if model.engine == "eager" else CompiledRunner(model, jobs)


class CompiledRunner(Runner):
    """Keeps the model's Tensors in vectors of its own. What it cannot replay, it runs eagerly."""

    def __init__(self, model: Learner, jobs: list[Job]) -> None:
        self.model, self._jobs = model, jobs
        self._setup: Setup | None = None
        self._replays: dict[Hashable, tuple[Replay, Recording]] = {}  # by data set and batch size
        self._has_news = False
        self._steps = 0
        self.take_state()

    def take_state(self) -> None:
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
        self.engine = self.model.engine
        if self.engine not in ("numpy", "numba"):
            self.engine = "numba" if repays_native_code(work) and has_native_engine() else "numpy"
        self._replays = {
            key: (Replay(r.plan, self.engine, self._state, min(count, _steps_at_once(r.plan))), r)
            for key, (r, count) in recordings.items()
        }

    def batches(self, job: Job, order: Rows, one_by_one: bool = False) -> list[Rows]:
        whole = self._replays.get((id(job.data), job.batch_size))
        at_once = whole[0].capacity if whole and self._setup and not one_by_one else 1
        return batches(order, job.batch_size, at_once, job.fewest_rows)

    def run(self, step: Step, data: Dataset, rows: Rows) -> Nest:
        """The result of these batches, as if they were one."""
        if not self._setup:
            return super().run(step, data, rows)
        job = next(job for job in self._jobs if job.data is data)
        size = _size_of(rows, job.batch_size)
        (replay, recording), count = self._replays[id(data), size], len(rows) // size
        data.fill(replay.batches, rows)
        trains = self._setup.trains and job is self._jobs[0]
        self._has_news = self._has_news or trains
        outputs = replay.run(count, random.generator())
        self._steps += count * trains
        if trains and self._steps % STEPS_BETWEEN_FLUSHES < count:
            self._flush_denormals()
        return recording.result(outputs)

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


def _size_of(rows: Rows, batch_size: int) -> int:
    """A piece is some whole batches, or else the one odd batch at the end."""
    return len(rows) if len(rows) % batch_size else batch_size


def _steps_at_once(plan: Plan) -> int:
    streamed = sum(
        view.size * view.dtype.itemsize for view in (*plan.batch, plan.draws, plan.output)
    )
    return math.ceil(min(SECONDS_AT_ONCE / costs(plan).numpy_step, BYTES_AT_ONCE / streamed))
