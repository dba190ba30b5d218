"""`predict` and `evaluate`: one pass over the data, with one batch of activations at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinygrad_nn.nn.component import whole_number
from tinygrad_nn.nn.training import steps
from tinygrad_nn.nn.training.data import Data, first_output
from tinygrad_nn.nn.training.runners import EagerRunner, Job, runner_for

if TYPE_CHECKING:
    from tinygrad_nn.nn.model import Model

ENTRIES_PER_BATCH = 2**17  # in the widest layer: enough to hide Python's overhead, and cache-sized
BATCHES_TO_REPAY_RECORDING = 32


def job(step: Callable[..., Any], model: Model, data: Data, batch_size: int | None = None) -> Job:
    """Outside training, results do not depend on the batch size, so by default it is large."""
    if batch_size is not None or data.rows <= 32:
        return Job(step, data, whole_number("batch_size", 32 if batch_size is None else batch_size))
    if not model.built:
        first_output(model, data)
    shapes = [data.arrays[0].shape, *(layer.output_shape for layer in model.walk())]
    widest = max(
        math.prod(n or 1 for n in shape[1:]) for shape in shapes if isinstance(shape, tuple)
    )
    return Job(step, data, max(32 if widest > 4096 else 256, ENTRIES_PER_BATCH // widest))


def results(model: Model, job: Job) -> Iterator[np.ndarray]:
    """The results of all batches, a few at a time. What is not worth recording runs eagerly."""
    batches = job.data.rows // job.batch_size
    recorded = batches * job.batch_size if batches >= BATCHES_TO_REPAY_RECORDING else 0
    if recorded:
        full = job._replace(data=job.data.part(slice(recorded)))
        yield from runner_for(model, [full]).results(full)
    yield from EagerRunner(model).results(job, start=recorded)


def predictions(model: Model, data: Data, batch_size: int | None) -> np.ndarray:
    outputs, done = None, 0
    for batches in results(model, job(steps.predict, model, data, batch_size)):
        rows = batches.reshape(-1, *batches.shape[2:])
        if outputs is None:
            outputs = np.empty((data.rows, *rows.shape[1:]), rows.dtype)
        outputs[done : done + len(rows)] = rows
        done += len(rows)
    if outputs is None or done != data.rows:
        raise TypeError("A model must return one Tensor with a row per example.")
    return outputs


def figures(model: Model, data: Data, batch_size: int | None) -> dict[str, float]:
    return steps.figures(
        model, steps.total(results(model, job(steps.test, model, data, batch_size)))
    )
