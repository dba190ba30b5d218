"""Record a model's step as a plan: from its Tensors and a batch, to new values and a result."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.compiler.plan.recording import Plan, record
from tinygrad_nn.compiler.plan.side_by_side import SideBySide
from tinygrad_nn.compiler.trace.tracer import Tracer
from tinygrad_nn.dispatch import Array, value_of
from tinygrad_nn.nn.compiled.guard import Guard
from tinygrad_nn.nn.fit import Job
from tinygrad_nn.nn.metrics import as_scores
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.nested import Nest, leaves, map_leaves, with_leaves

UNREAD_BY = {  # the attributes of a model that each step leaves alone
    "train_step": set(),
    "test_step": {"optimizer"},
    "predict_step": {"optimizer", "loss", "metrics", "answers"},
}
RECORDINGS_KEPT = 32


class UnevenSteps(Exception):
    """Weights that had taken equally many steps no longer do: one of them gets no gradient."""


class Recording(NamedTuple):
    """A plan puts out one vector. `form` is the step's result, with blank arrays for its parts."""

    plan: Plan
    form: Nest

    def result(self, outputs: np.ndarray) -> Nest:
        """The result of several steps as that of one: single numbers add up, and rows pile up."""
        end = 0

        def part(blank: np.ndarray) -> Array:
            nonlocal end
            if not isinstance(blank, np.ndarray):  # a constant, such as the number of rows
                return blank * len(outputs)
            columns, end = outputs[:, end : end + blank.size], end + blank.size
            if not blank.ndim:
                return np.add.reduce(columns, None, np.float64)
            return columns.astype(blank.dtype).reshape(-1, *blank.shape[1:])

        return map_leaves(part, self.form)


_recordings: dict[Hashable, Recording] = {}  # the latest, shared by models with the same setup


class Setup:
    """A model's Tensors in the order of a plan's state, and a key that says which plans fit them.

    Weights that have taken equally many steps form a group. They lie side by side, as does each
    thing remembered about them, and they share one step count. So a group is updated as one vector.
    """

    def __init__(self, model: Learner, step: str, shares_counts: bool) -> None:
        self.model, self.shares_counts = model, shares_counts
        self.trains = step == "train_step"
        self.steps_taken = int(model.optimizer.iterations.item()) if self.trains else 0

        groups: dict[Hashable, list[list[Tensor]]] = defaultdict(list)
        for weight in model.trainable_weights if self.trains else ():
            steps, *memory = model.optimizer.memory_of(weight)
            key = (weight.dtype, steps.item()) if shares_counts else weight
            groups[key].append([steps, weight, *memory])
        self.slots: list[list[Tensor]] = []  # the Tensors that have each value of the state
        self._vectors: list[slice] = []
        for group in groups.values():
            counts, *kinds = zip(*group, strict=True)
            self.slots.append(list(counts))
            for kind in kinds:
                self._vectors.append(slice(len(self.slots), len(self.slots) + len(kind)))
                self.slots += [[tensor] for tensor in kind]

        guard, placed = Guard(model, UNREAD_BY[step]), set(leaves(self.slots))
        self.slots += [[tensor] for tensor in guard.tensors if tensor not in placed]
        numbers = {tensor: number for number, tensor in enumerate(guard.tensors)}
        self.key = guard.key, tuple(tuple(numbers[x] for x in slot) for slot in self.slots)

    def values(self) -> list[np.ndarray]:
        return [slot[0].value for slot in self.slots]

    def set_values(self, values: list[np.ndarray]) -> None:
        for slot, value in zip(self.slots, values, strict=True):
            for tensor in slot:
                tensor.value = value[()]

    def recording(self, job: Job, size: int) -> Recording:
        """The recording of the job's step, for batches of `size` rows."""
        shapes = [(size, *array.shape[1:]) for array in job.data.arrays]
        key = self.key, job.step, *shapes, *job.data.dtypes
        recording = _recordings.pop(key, None)
        _recordings[key] = recording = recording or self._record(job, shapes)
        for oldest in list(_recordings)[:-RECORDINGS_KEPT]:
            _recordings.pop(oldest, None)
        return recording

    def _record(self, job: Job, shapes: list[tuple[int, ...]]) -> Recording:
        name, forms = job.step, []

        def step(state: list[Any], batch: list[Any]) -> tuple[list[Array], Array]:
            stand_ins = {
                tensor: Tensor(value, tensor.requires_grad, dtype=tensor.dtype)
                for slot, value in zip(self.slots, state, strict=True)
                for tensor in slot
            }
            twin = self.model.copy_with(stand_ins)
            result = getattr(twin, name)(with_leaves(job.data.nest, batch))
            result = result if name == "predict_step" else as_scores(result, len(batch[0]))
            forms.append(map_leaves(_blank, result))
            parts = [x.ravel() for x in leaves(result) if isinstance(x, Tracer | np.ndarray)]

            if any(len({value_of(stand_ins[x]).node for x in slot}) > 1 for slot in self.slots):
                raise UnevenSteps
            new_state = [value_of(stand_ins[slot[0]]) for slot in self.slots]
            side_by_side = SideBySide(batch[0].recorder)
            for vector in self._vectors if name == "train_step" else ():
                new_state[vector] = side_by_side(new_state[vector])
            widest = np.result_type(*[part.dtype for part in parts])
            return new_state, np.concatenate([part.astype(widest) for part in parts])

        plan = record(step, self.values(), list(map(np.zeros, shapes, job.data.dtypes)))
        return Recording(plan, forms[0])


def _blank(x: Array) -> Array:
    is_array = isinstance(x, Tracer | np.ndarray)
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if is_array else x
