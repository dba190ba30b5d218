"""Run steps on rows of data: one by one in Python, or by replaying a recording."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.autograd import Tensor
from tinygrad_nn.compiler.engines.costs import costs, repays_native_code
from tinygrad_nn.compiler.engines.memory import State
from tinygrad_nn.compiler.engines.replay import Replay, has_native_engine
from tinygrad_nn.compiler.plan.recording import Plan, record
from tinygrad_nn.nn.training import steps
from tinygrad_nn.nn.training.data import Data, Rows
from tinygrad_nn.nn.training.fingerprint import Fingerprint, NotReplayable

if TYPE_CHECKING:
    from tinygrad_nn.nn.model import Model

ENGINES = ("auto", "eager", "numpy", "numba")
READS = {
    steps.train: {"optimizer", "loss", "metrics"},
    steps.test: {"loss", "metrics"},
    steps.predict: set(),
}

# One call replays at most this much, so that Ctrl-C answers at once and batches stay in the cache.
SECONDS_AT_ONCE, BYTES_AT_ONCE = 0.05, 2**19
EAGER_STEPS_AT_ONCE, EAGER_ROWS_AT_ONCE = 8, 512

_plans: dict[Any, Plan] = {}  # the latest recordings, shared by models with the same fingerprint
PLANS_KEPT = 32


class Job(NamedTuple):
    """Going `passes` times through `data`."""

    step: Callable[..., Any]
    data: Data
    batch_size: int
    passes: int = 1

    def batch_counts(self) -> dict[int, int]:
        """How many batches there are of each size. The last one may be short."""
        full, left_over = divmod(self.data.rows, self.batch_size)
        counts = {self.batch_size: full, left_over: 1}
        return {size: count for size, count in counts.items() if size and count}


class Runner(ABC):
    """What the loop needs of an engine."""

    engine: str

    @abstractmethod
    def run(self, job: Job, rows: Rows, size: int) -> np.ndarray:
        """Run at least one batch of `size` from the start of `rows`. Give each batch's result."""

    def results(self, job: Job, start: int = 0) -> Iterator[np.ndarray]:
        """Go through the rows in order, giving the results of a few batches at a time."""
        rows = range(start, job.data.rows)
        while rows:
            size = min(job.batch_size, len(rows))
            results = self.run(job, rows, size)
            rows = rows[size * len(results) :]
            yield results

    @abstractmethod
    def remember(self) -> None:
        """Note the weights and the optimiser's state, for `go_back`."""

    @abstractmethod
    def go_back(self) -> None: ...

    @abstractmethod
    def is_finite(self) -> bool: ...

    @abstractmethod
    def flush_denormals(self) -> None: ...

    @abstractmethod
    def publish(self) -> None:
        """Bring the model's Tensors up to date."""

    @abstractmethod
    def is_current(self) -> bool:
        """Take in what has been changed in the model. False if that needs a new runner."""


class EagerRunner(Runner):
    """Works on the model's own Tensors, so the two can never be out of step."""

    engine = "eager"

    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, job: Job, rows: Rows, size: int) -> np.ndarray:
        count = min(len(rows) // size, EAGER_STEPS_AT_ONCE, math.ceil(EAGER_ROWS_AT_ONCE / size))
        arrays, results = job.data.batch(rows[: count * size]), []
        with np.errstate(all="ignore"):  # the loop looks at the result
            for start in range(0, count * size, size):
                x, *rest = [array[start : start + size] for array in arrays]
                results.append(job.step(self.model, _as_tensor(x, self.model), *rest))
                if job.step is steps.train and not math.isfinite(results[-1][0]):
                    break  # the loop takes it from here
        return np.stack(results)

    def _tensors(self) -> list[Tensor]:
        optimizer = self.model.optimizer
        return [*self.model.weights, optimizer.iterations, *sum(optimizer.memory.values(), [])]

    def remember(self) -> None:
        self._remembered = {tensor: tensor.value for tensor in self._tensors()}
        self._remembered_memory = self.model.optimizer, copy.copy(self.model.optimizer.memory)

    def go_back(self) -> None:
        optimizer, memory = self._remembered_memory
        optimizer.memory = memory
        for tensor, value in self._remembered.items():
            tensor.value = value

    def is_finite(self) -> bool:
        return all(np.isfinite(tensor.value).all() for tensor in self._tensors())

    def flush_denormals(self) -> None:
        for tensor in self._tensors():
            tensor.value = _flushed(tensor.value.copy())

    def publish(self) -> None:
        pass

    def is_current(self) -> bool:
        return True


class ReplayRunner(Runner):
    """Keeps the model's Tensors unrolled in vectors of its own, until `publish`."""

    def __init__(self, model: Model, jobs: list[Job]) -> None:
        self.model, self._reads = model, READS[jobs[0].step]
        self._fingerprint = Fingerprint(model, self._reads)
        self._state = State([tensor.value for tensor in self._fingerprint.tensors])
        self._remembered_vectors = [np.empty_like(vector) for vector in self._state.vectors]
        self._has_news = False

        plans = {
            (job.step, size): (self._plan(job, size), count, count * job.passes)
            for job in jobs
            for size, count in job.batch_counts().items()
        }
        work = {plan: total for plan, _, total in plans.values()}
        self.engine = model.engine
        if self.engine == "auto":
            self.engine = "numba" if repays_native_code(work) and has_native_engine() else "numpy"
        self._replays = {
            key: Replay(plan, self.engine, self._state, min(count, _steps_at_once(plan)))
            for key, (plan, count, _) in plans.items()
        }

    def _plan(self, job: Job, size: int) -> Plan:
        shapes = [(size, *array.shape[1:]) for array in job.data.arrays]
        key = self._fingerprint.key, job.step, *shapes, *job.data.dtypes
        tensors = self._fingerprint.tensors

        def step(state: list[Any], batch: list[Any]) -> tuple[list[Any], Any]:
            stand_ins = [Tensor(x, t.requires_grad) for t, x in zip(tensors, state, strict=True)]
            model = self.model.copy_with(dict(zip(tensors, stand_ins, strict=True)))
            output = job.step(model, _as_tensor(batch[0], model), *batch[1:])
            # Leaving a weight out regroups the optimiser's memory, outside the recorded state.
            trains = job.step is steps.train
            if trains and len(model.optimizer.memory) != len(self.model.optimizer.memory):
                raise NotReplayable("one of its trainable weights gets no gradient")
            return [tensor.value for tensor in stand_ins], output

        plan = _plans.pop(key, None)
        if plan is None:
            blanks = list(map(np.zeros, shapes, job.data.dtypes))
            plan = record(step, [tensor.value for tensor in tensors], blanks)
        _plans[key] = plan
        for oldest in list(_plans)[:-PLANS_KEPT]:
            _plans.pop(oldest, None)
        return plan

    def run(self, job: Job, rows: Rows, size: int) -> np.ndarray:
        replay = self._replays[job.step, size]
        count = min(len(rows) // size, replay.capacity)
        job.data.fill(replay.batches, rows[: count * size])
        self._has_news = self._has_news or job.step is steps.train
        return replay.run(count, random.generator())

    def remember(self) -> None:
        for saved, vector in zip(self._remembered_vectors, self._state.vectors, strict=True):
            saved[:] = vector

    def go_back(self) -> None:
        self._has_news = True
        for saved, vector in zip(self._remembered_vectors, self._state.vectors, strict=True):
            vector[:] = saved

    def is_finite(self) -> bool:
        return all(np.isfinite(vector).all() for vector in self._state.vectors)

    def flush_denormals(self) -> None:
        for vector in self._state.vectors:
            _flushed(vector)

    def publish(self) -> None:
        if self._has_news:
            values = self._state.rolled([vector.copy() for vector in self._state.vectors])
            for tensor, value in zip(self._fingerprint.tensors, values, strict=True):
                tensor.value = value[()]
        self._has_news = False

    def is_current(self) -> bool:
        try:
            latest = Fingerprint(self.model, self._reads)
        except NotReplayable:
            return False
        if latest.key == self._fingerprint.key:
            self._fingerprint = latest
            self._state.load([tensor.value for tensor in latest.tensors])
        return self._fingerprint is latest


def runner_for(model: Model, jobs: list[Job]) -> Runner:
    """The engine that `compile` named, or else the quickest one that is safe."""
    if model.engine == "eager":
        return EagerRunner(model)
    try:
        return ReplayRunner(model, jobs)
    except NotReplayable as reason:
        if model.engine == "auto":
            return EagerRunner(model)
        raise ValueError(
            f"engine={model.engine!r} cannot run this model: {reason}, so a recording of it could "
            "go stale. Use engine='auto' or 'eager'."
        ) from None


def _as_tensor(x: Any, model: Model) -> Tensor:
    return Tensor.holding(x, x.dtype if x.dtype.kind == "f" else np.dtype(model.dtype))


def _steps_at_once(plan: Plan) -> int:
    streamed = sum(
        view.size * view.dtype.itemsize for view in (*plan.batch, plan.draws, plan.output)
    )
    return math.ceil(min(SECONDS_AT_ONCE / costs(plan).numpy_step, BYTES_AT_ONCE / streamed))


def _flushed(values: np.ndarray) -> np.ndarray:
    """Decaying numbers get stuck just above zero, where many processors are very slow."""
    if values.dtype.kind == "f" and values.ndim:
        values *= abs(values) >= np.finfo(values.dtype).tiny
    return values
