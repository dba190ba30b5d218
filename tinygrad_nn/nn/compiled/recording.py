"""Record a model's step as a plan: from its Tensors and a batch, to new values and a result."""

from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.compiler.effects import Cell, Effects, gradient_states
from tinygrad_nn.compiler.guard.guard import Guard
from tinygrad_nn.compiler.guard.trusted import LIBRARY
from tinygrad_nn.compiler.guard.watch import NotReplayable
from tinygrad_nn.compiler.plan.recording import Plan, plan_of
from tinygrad_nn.compiler.plan.side_by_side import SideBySide
from tinygrad_nn.compiler.rehearsal import LEFTOVERS, Patience, Rehearsal, Unsettled, remembered
from tinygrad_nn.compiler.trace.tracer import Item, Tracer
from tinygrad_nn.dispatch import Array
from tinygrad_nn.nn.layers import Embedding
from tinygrad_nn.nn.layers.holder import added_losses
from tinygrad_nn.nn.losses import FunctionLoss
from tinygrad_nn.nn.metrics import Mean, as_scores
from tinygrad_nn.nn.runner import Job
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.nested import Nest, leaves, map_leaves, with_leaves

LOOPS = {"figure", "predict", "predict_classes", "compile"}  # which call steps, not the reverse
UNREAD_BY = {  # the attributes of a model that each step leaves alone
    "train_step": LOOPS | {"predict_step"},
    "test_step": LOOPS | {"predict_step", "train_step", "optimizer"},
    "predict_step": LOOPS | {"train_step", "test_step", "optimizer", "loss", "metrics", "answers"},
}
UNREAD_BY["predict_step"] |= {"output_heads", "output_metrics"}
LEFTOVERS.append(added_losses)


class UnevenSteps(NotReplayable):
    """Weights that had taken equally many steps no longer do: one of them gets no gradient."""


class Recording(NamedTuple):
    """A plan puts out one vector. `form` is the step's result, with blank arrays for its parts."""

    plan: Plan
    form: Nest
    effects: Effects
    has_doubt: bool  # whether the vector ends with that of `Rehearsal.doubt`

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


class Setup:
    """A model's Tensors in the order of a plan's state, and a key that says which plans fit them.

    Weights that have taken equally many steps form a group. They lie side by side, as does each
    thing remembered about them, and they share one step count. So a group is updated as one vector.
    """

    def __init__(self, model: Learner, step: str, shares_counts: bool) -> None:
        self.model, self.shares_counts = model, shares_counts
        self.trains = step == "train_step"

        groups: dict[Hashable, list[list[Tensor]]] = defaultdict(list)
        for weight in model.trainable_weights if self.trains else ():
            steps, *memory = model.optimizer.memory_of(weight)
            key = (weight.dtype, steps.item()) if shares_counts else weight
            groups[key].append([steps, weight, *memory])
        slots: list[list[Tensor]] = []  # the Tensors that have each value of the state
        self._vectors: list[slice] = []
        for group in groups.values():
            counts, *kinds = zip(*group, strict=True)
            slots.append(list(counts))
            for kind in kinds:
                self._vectors.append(slice(len(slots), len(slots) + len(kind)))
                slots += [[tensor] for tensor in kind]
        self._counts = [slot for slot in slots if len(slot) > 1]

        # A function that is a metric gets the whole set afterwards, and is no part of a step.
        metrics = [getattr(figure, "metric", figure) for figure in model.metrics]
        means = [metric.of for metric in metrics if type(metric) is Mean]
        losses = leaves(vars(model).get("loss"))
        self.afterwards = [x for x in means if isinstance(x, FunctionLoss) and x not in losses]
        self.guard = guard = Guard(model, UNREAD_BY[step], self.afterwards)
        if guard.refusal:
            raise NotReplayable(guard.refusal)
        self.tensors, placed = list(dict.fromkeys(guard.tensors + leaves(slots))), {*leaves(slots)}
        slots += [[tensor] for tensor in self.tensors if tensor not in placed]
        numbers = {tensor: number for number, tensor in enumerate(self.tensors)}
        self.cells: list[Cell] = [
            ("_value", tuple(map(numbers.__getitem__, slot))) for slot in slots
        ]
        self._states = self._gradient_states()
        self.cells += [("_grad", (n,)) for n, state in enumerate(self._states) if state is not None]
        self.key = guard.key, tuple(self.cells), self._states, LIBRARY.modes()

    def _gradient_states(self) -> tuple[Hashable, ...]:
        states = gradient_states(self.tensors)
        return states if self.guard.has_own_code else ()

    def holds(self) -> bool:
        """Whether a new Setup would be the same as this one."""
        return (
            self.guard.watch.holds()
            and self.guard.library.holds()
            and self._gradient_states() == self._states
            and all(x._value == slot[0]._value for slot in self._counts for x in slot)
        )

    def recording(self, job: Job, size: int, patience: Patience) -> Recording:
        """The recording of the job's step, for batches of `size` rows."""
        shapes = [(size, *array.shape[1:]) for array in job.data.arrays]
        key = self.key, job.step, repr(with_leaves(job.data.nest, shapes)), *job.data.dtypes
        return remembered(key, partial(self._record, job, shapes), patience)

    def _record(self, job: Job, shapes: list[tuple[int, ...]]) -> Recording:
        model, trial = self.model, Rehearsal(self.guard, self.tensors, self.cells)
        batch = [trial.recorder.input(x) for x in map(np.zeros, shapes, job.data.dtypes)]
        with trial.running():
            result = getattr(model, job.step)(with_leaves(job.data.nest, batch))
            result = map_leaves(lambda x: x.tracer if isinstance(x, Item) else x, result)
            result = result if job.step == "predict_step" else as_scores(result, len(batch[0]))
            parts = [x.ravel() for x in leaves(result) if isinstance(x, Tracer | np.ndarray)]
            # With built-ins alone, the labels and a first layer's tokens have been checked.
            later = {*model.walk()} - {model.first_layer}
            has_tokens = any(isinstance(layer, Embedding) for layer in later)
            has_doubt = bool(trial.recorder.doubts) and (self.guard.has_own_code or has_tokens)
            parts += [np.reshape(trial.doubt(), 1)] if has_doubt else []

            new_state, effects = trial.finish()
            if any(len({trial.recorder.node_of(x.value) for x in c}) > 1 for c in self._counts):
                raise UnevenSteps
            if len(trial.cells) > len(self.cells) or (self._states and not effects.is_steady):
                raise Unsettled(
                    f"{job.step} treats .grad differently from one step to the next. Update every "
                    "weight that backward() reaches, or call zero_grad()."
                )
            side_by_side = SideBySide(trial.recorder)
            for vector in self._vectors if job.step == "train_step" else ():
                new_state[vector] = side_by_side(new_state[vector])
            widest = np.result_type(*[part.dtype for part in parts])
            output = np.concatenate([part.astype(widest) for part in parts])
            plan = plan_of(trial.recorder, trial.inputs, batch, new_state, output)
        return Recording(plan, map_leaves(_blank, result), effects, has_doubt)


def _blank(x: Array) -> Array:
    is_array = isinstance(x, Tracer | np.ndarray)
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if is_array else x
