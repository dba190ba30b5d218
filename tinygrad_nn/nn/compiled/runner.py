"""Run steps by replaying a recording, on one of the compiler's engines."""

import functools
import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.compiler.effects import Effects, Mirror
from tinygrad_nn.compiler.engines.costs import costs, repays_native_code
from tinygrad_nn.compiler.engines.memory import State
from tinygrad_nn.compiler.engines.replay import Replay, has_native_engine
from tinygrad_nn.compiler.guard.watch import NotReplayable
from tinygrad_nn.compiler.plan.recording import Plan
from tinygrad_nn.compiler.rehearsal import LOCK, Patience, Unsettled
from tinygrad_nn.data.dataset import Dataset, Rows, batches
from tinygrad_nn.nn.compiled.recording import Recording, Setup, UnevenSteps
from tinygrad_nn.nn.layers.recurrent import Recurrent
from tinygrad_nn.nn.metrics import as_scores
from tinygrad_nn.nn.runner import Job, Runner, Snapshot, Step
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.nested import Nest, map_leaves

ENGINES = ("auto", "eager", "numpy", "numba")

# One call replays at most this much, so that Ctrl-C answers at once and batches stay in the cache.
SECONDS_AT_ONCE, BYTES_AT_ONCE = 0.05, 2**21
STEPS_BETWEEN_FLUSHES = 1024
STEPS_TO_REPAY_RECORDING = 32  # recording a step takes about as long as this many eager ones
STEPS_TO_SETTLE = 2  # eager ones, after which a step that changes more than Tensors always will
LARGE_STEP = 1e-3  # seconds; such steps use threads, and NumPy's would compete with ours


def runner_for(model: Learner, jobs: list[Job]) -> Runner:
    """The engine that `compile` named, or else the quickest one that is safe."""
    steps = sum(math.ceil(len(job.data) / job.batch_size) * job.passes for job in jobs)
    # Most steps are recorded in milliseconds, but a recurrent layer's grows with its sequences.
    is_long = any(isinstance(layer, Recurrent) for layer in model.walk())
    is_brief = model.engine == "auto" and is_long and steps < STEPS_TO_REPAY_RECORDING
    runner = (Runner if model.engine == "eager" or is_brief else CompiledRunner)(model, jobs)
    if is_brief:
        runner.history.why_eager = (
            "So few steps of a recurrent layer would not repay recording one."
        )
    return runner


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
        super().__init__(model, jobs)
        self._patience = Patience()
        self._setup: Setup | None = None
        self._batches: dict[Hashable, Batches] = {}  # by data set and batch size
        self._news: dict[Effects, None] = {}  # of replays, for the model's Tensors
        self._steps, self._tries = 0, STEPS_TO_SETTLE
        self._is_unsettled = False
        self.take_state()

    def take_state(self) -> None:
        if self._setup and self._setup.holds():
            return self._mirror.take()
        old, self._setup, self._is_unsettled = self._setup, None, False
        self.history.engine = "eager"
        is_named = self.model.engine not in ("auto", "eager")
        if self._patience.left <= 0 and not is_named:
            if old:
                self.history.why_eager = old.guard.keeps_changing("A callback")
            return None
        try:
            with LOCK:
                try:
                    self._prepare(old, shares_counts=old.shares_counts if old else True)
                except UnevenSteps:
                    self._prepare(old, shares_counts=False)
        except NotReplayable as reason:
            self.history.why_eager = str(reason)
            self._is_unsettled = isinstance(reason, Unsettled) and self._tries > 0
            if is_named and not self._is_unsettled:
                raise ValueError(
                    f"engine={self.model.engine!r} cannot run this model. {reason} Or use "
                    "engine='auto', which runs it eagerly."
                ) from None

    def _prepare(self, old: Setup | None, shares_counts: bool) -> None:
        self._patience.spend(Patience.TO_GUARD)
        setup = Setup(self.model, self.jobs[0].step, shares_counts)
        if old and old.key == setup.key:
            self._mirror.reflect(setup.tensors)
        else:
            self._start(setup)
        self._mirror.take()
        self._setup, self.history.why_eager = setup, None
        self.history.engine = min(x.engine for x in self._batches.values())  # numba, if any is

    def _start(self, setup: Setup) -> None:
        recordings, work = {}, Counter[Plan]()
        for job in self.jobs:
            count = len(job.data) // job.batch_size + 1
            for rows in batches(range(len(job.data)), job.batch_size, count, job.fewest_rows):
                size = _size_of(rows, job.batch_size)
                recording = setup.recording(job, size, self._patience)
                recordings[id(job.data), size] = recording, len(rows) // size
                work[recording.plan] += len(rows) // size * job.passes
        engines = dict.fromkeys(work, self.model.engine)
        if self.model.engine not in ("numpy", "numba"):
            engines = _quickest_engines(work)
        self._mirror = Mirror(setup.tensors, setup.cells, [])
        self._state = self._mirror.state
        self._steps = int(self.model.optimizer.iterations.item()) if setup.trains else 0
        self._batches = {
            key: Batches(r, engines[r.plan], self._state, min(count, _steps_at_once(r.plan)))
            for key, (r, count) in recordings.items()
        }

    def batches(self, job: Job, order: Rows, one_by_one: bool = False) -> list[Rows]:
        whole = self._batches.get((id(job.data), job.batch_size)) if self._setup else None
        at_once = whole.capacity if whole and not one_by_one else 1
        return batches(order, job.batch_size, at_once, job.fewest_rows)

    def run(self, step: Step, data: Dataset, rows: Rows) -> Nest:
        """The result of these batches, as if they were one."""
        job = self.jobs[data is not self.jobs[0].data]
        size = _size_of(rows, job.batch_size)
        if self._setup and self._setup.afterwards:  # these are unguarded, and may use the model
            self.take_state()
        if self._setup and (result := self._replayed(job, rows, size)) is not None:
            if self._setup.afterwards or not self._setup.trains:  # no one will ask
                self.give_state()
            return result
        self.give_state()
        results = [Runner.run(self, step, data, part) for part in batches(rows, size)]
        self._patience.earn(len(results), by_replay=False)
        if self._setup or self._is_unsettled:  # a step may have built a layer, or made gradients
            self._tries -= 1
            self.take_state()
        if results[1:] and job.step != "predict_step":
            results = [as_scores(result, size) for result in results]
        return map_leaves(_joined, *results) if results[1:] else results[0]

    def _replayed(self, job: Job, rows: Rows, size: int) -> Nest | None:
        """None, with nothing changed, if a check of values fails: the step itself must say why."""
        alike, count = self._batches[id(job.data), size], len(rows) // size
        if count > alike.capacity:  # the rows were cut for an earlier recording
            return None
        recording, generator = alike.recording, random.generator()
        job.data.fill(alike.replay.batches, rows)
        self._news[recording.effects] = self._news.pop(recording.effects, None)
        if recording.has_doubt:
            before, stream = self.snapshot(), generator.bit_generator.state
        try:
            outputs = alike.replay.run(count, generator)
        except IndexError:
            if not recording.has_doubt:
                raise
            outputs = np.ones((1, 1))
        if recording.has_doubt and outputs[:, -1].any():
            before.restore()
            generator.bit_generator.state = stream
            return None
        self._patience.earn(count, by_replay=True)
        if job.step == "train_step":
            self._steps += count
            if self._steps % STEPS_BETWEEN_FLUSHES < count:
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
        mirror, vectors = self._mirror, [x.copy() for x in self._state.vectors]
        tensors = mirror.tensors

        def restore() -> None:
            self.give_state()
            for (field, numbers), value in zip(
                mirror.cells, mirror.state.rolled(vectors), strict=True
            ):
                for number in numbers if field == "_value" else ():
                    tensors[number].value = value[()]
            self.take_state()

        if not self._setup.guard.has_own_code or Snapshot(vectors, restore).is_finite():
            return Snapshot(vectors, restore)
        values = mirror.state.rolled(vectors)  # a constant of one's own, such as a mask, may be ∞
        changed = {n for alike in self._batches.values() for n in alike.recording.effects.changed}
        return Snapshot([values[n] for n in changed if mirror.cells[n][0] == "_value"], restore)

    def give_state(self) -> None:
        for effects in self._news:
            self._mirror.give(effects)
        self._news.clear()


def _quickest_engines(work: dict[Plan, int]) -> dict[Plan, str]:
    """A plan that seldom runs, such as that of a short last batch, may not be worth compiling."""
    if not (repays_native_code(work) and has_native_engine()):
        return dict.fromkeys(work, "numpy")
    is_large = any(costs(plan).numpy_step > LARGE_STEP for plan in work)
    return {
        plan: "numba" if is_large or costs(plan).native_gain(steps) > 0 else "numpy"
        for plan, steps in work.items()
    }


def _joined(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts) if np.ndim(parts[0]) else np.sum(parts)


def _size_of(rows: Rows, batch_size: int) -> int:
    """A piece is some whole batches, or else the one odd batch at the end."""
    return len(rows) if len(rows) % batch_size else batch_size


def _steps_at_once(plan: Plan) -> int:
    streamed = sum(
        view.size * view.dtype.itemsize for view in (*plan.batch, plan.draws, plan.output)
    )
    return math.ceil(min(SECONDS_AT_ONCE / costs(plan).numpy_step, BYTES_AT_ONCE / streamed))
