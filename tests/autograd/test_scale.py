"""Work and memory grow no faster than the graph. Everything is counted, and nothing timed."""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor


@pytest.fixture(autouse=True)
def no_cycle_collector():
    gc.disable()
    yield
    gc.enable()


def chain(x, length):
    for _ in range(length):
        x = x + 1.0
    return x


def test_a_million_node_chain_is_differentiated_and_freed():
    before = sys.getallocatedblocks()
    x = Tensor(0.0)
    y = chain(x, 1_000_000)
    y.backward()
    assert (y.item(), x.grad) == (1_000_000, 1)
    assert sys.getallocatedblocks() - before < 12_000_000
    first = weakref.ref(x)
    del x, y
    assert first() is None and sys.getallocatedblocks() - before < 20_000


def cost(job, size):
    """The number of calls that `job(size)` makes, and its peak memory."""
    calls = 0

    def count(*event):
        nonlocal calls
        calls += 1

    tracemalloc.start()
    sys.setprofile(count)
    try:
        job(size)
        return np.array([calls, tracemalloc.get_traced_memory()[1]])
    finally:
        sys.setprofile(None)
        tracemalloc.stop()


def diamonds(size):
    x = Tensor(1.0)
    for _ in range(size):
        x = (x + x) / 2  # 2**size paths lead back
    x.backward()


@pytest.mark.parametrize(
    "job",
    [
        lambda size: chain(Tensor(0.0), size).backward(),
        diamonds,
        lambda size: np.stack(list(Tensor(np.ones(size)))).sum().backward(),
    ],
)
def test_cost_is_linear(job):
    assert np.all(cost(job, 2000) < 5 * cost(job, 500))


def test_a_long_training_loop_does_not_grow():
    w, X = Tensor(np.zeros(2)), np.array([[1.0, 0.0], [1.0, 1.0]])
    for step in range(10_000):
        loss = np.mean((tn.sigmoid(X @ w) - [0.25, 0.5]) ** 2)
        loss.backward()
        w.data -= w.grad
        if step == 1000:
            settled = sys.getallocatedblocks()
    assert sys.getallocatedblocks() - settled < 500
    np.testing.assert_allclose(w.data, [-np.log(3), np.log(3)], rtol=1e-6)
