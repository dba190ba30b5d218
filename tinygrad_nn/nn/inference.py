"""`predict` and `evaluate`: one pass over the data, with one batch of activations at a time."""

import inspect
import traceback
from weakref import WeakKeyDictionary

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import recording
from tinygrad_nn.autograd.protocols import is_tracked
from tinygrad_nn.autograd.walk import topological_order
from tinygrad_nn.data.dataset import Dataset
from tinygrad_nn.nn.compiled.runner import STEPS_TO_REPAY_RECORDING, runner_for
from tinygrad_nn.nn.component import whole_number
from tinygrad_nn.nn.layers import Layer
from tinygrad_nn.nn.losses import Loss
from tinygrad_nn.nn.reading import features, trials
from tinygrad_nn.nn.runner import Job, Runner
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.nested import Nest, leaves, map_leaves, paths

# Entries in a batch's largest array: enough to hide Python's overhead; and the most to allow.
ENOUGH_ENTRIES, MOST_ENTRIES = 2**18, 2**22

# Measuring a model's largest array takes a trial run, so it is kept, with the shapes and layers.
_widest: WeakKeyDictionary[Learner, tuple[object, int]] = WeakKeyDictionary()


def batch_size_for(model: Learner, x: Dataset, usual: int = 32) -> int:
    """Outside training it is as large as pays, since only a summed loss depends on it."""
    is_summed = any(loss and loss.reduction == "sum" for loss in leaves(vars(model).get("loss")))
    if is_summed or not model.has_call:
        return usual
    key = [part.shape[1:] for part in x.arrays], [id(layer) for layer in model.walk()]
    if _widest.get(model, (None,))[0] != key:
        _widest[model] = key, trials.entries_per_example(model, x)
    widest = _widest[model][1]
    least = 256 if widest <= 4096 else min(32, MOST_ENTRIES // widest)
    return max(least, ENOUGH_ENTRIES // widest, 1)


def start(step: str, model: Learner, data: Dataset, size: int | None) -> Runner:
    """The runner for one pass. A few batches are not worth recording."""
    x = features.inputs_of(data)
    if size is None:
        is_tiny = len(x) <= 32 and sum(part.size for part in x.arrays) <= 4096
        size = 32 if is_tiny else batch_size_for(model, x)
    job = Job(step, data, whole_number("batch_size", size))
    if len(data) // job.batch_size < STEPS_TO_REPAY_RECORDING:
        return Runner(model, [job])
    if model.has_call:
        trials.first_output(model, x)  # builds the model, and lets its layers check real values
    return runner_for(model, [job])


def predictions(model: Learner, x: Dataset, batch_size: int | None) -> Nest:
    runner = start("predict_step", model, x, batch_size)
    outputs = None
    for rows in runner.batches(runner.jobs[0], range(len(x))):
        batch = runner.run(model.predict_step, x, rows)
        parts = leaves(batch)
        if any(np.shape(part)[:1] != (len(rows),) for part in parts):
            raise TypeError("A model must return a Tensor with a row per example.")
        if len(rows) == len(x):
            return map_leaves(np.array, batch)
        if outputs is None:
            outputs = map_leaves(lambda y: np.empty((len(x), *y.shape[1:]), y.dtype), batch)
        for output, part in zip(leaves(outputs), parts, strict=True):
            output[rows[0] : rows[-1] + 1] = part
    return outputs


def check_needs_no_gradient(x: object) -> None:
    """`predict` gives plain arrays, which is surely not meant inside a layer or a loss."""
    tracked = [part for _, part in paths(x, Tensor) if is_tracked(part) and part.op]
    if any(node.is_weight for part in tracked for node in topological_order(part)):
        callers = {frame.f_code for frame, _ in traceback.walk_stack(inspect.currentframe())}
        if recording.get() is not True or callers & {
            Layer.__call__.__code__,
            Loss.__call__.__code__,
        }:
            raise TypeError(
                "predict gives plain arrays, so the gradient would stop there. Write model(x); or "
                "if no gradient should flow, model.predict(x.numpy())."
            )
