"""Traps for the passes, as bare NumPy steps. NumPy itself gives the expected values."""

import cProfile
import pstats

import numpy as np
import pytest

from tests.compiler.plans import record
from tinygrad_nn.compiler.engines.memory import State
from tinygrad_nn.compiler.engines.replay import Replay
from tinygrad_nn.dispatch import scatter_add

ENGINES = ["numpy", "numba"]


def piles(a, b, x):
    shared = scatter_add(x[:2], np.s_[1:3], (4, 4))
    total = shared + scatter_add(a[:2], np.s_[2:4], (4, 4))
    return total + scatter_add(b[0], 0, (4, 4)), total + shared, total


def joined(a, b, x):
    once = a + x
    return np.concatenate([once, once])[2:6], np.concatenate([b, once], 1)[:, 3:7], once


TRAPS = {
    "swap": lambda a, b, x: (b, a, x),
    "old value read after the new is made": lambda a, b, x: (a + 1, b + a, a * x),
    "transposed in place": lambda a, b, x: (a.T + x, b[::-1] * 2, x),
    "a product over its own input": lambda a, b, x: (a @ a, b @ a.T, x),
    "a row broadcast over itself": lambda a, b, x: (a - a[0], b / b.sum(axis=1, keepdims=True), x),
    "one value for two": lambda a, b, x: (a + x, a + x, a + x),
    "a view as the new state": lambda a, b, x: ((a + x).T, np.broadcast_to(x[0], (4, 4)), b),
    "scatters that are used twice": piles,
    "parts that are used twice": joined,
    "a reduction read in its own loop": lambda a, b, x: (
        a - a.max(axis=0),
        b - b.sum(),
        x.min(axis=1),
    ),
    "many inputs in one loop": lambda a, b, x: (
        a,
        b,
        sum(v[i] * v[:, i] for v in (a, b, x) for i in range(4)),
    ),
    "a masked infinity": lambda a, b, x: (
        np.where(x > 0, np.log(x), 0),
        b,
        np.where(x > 9, x / 0, 0),
    ),
    "one number that starts at zero": lambda a, b, x: (a, b, np.where(x > 0, x, (x * x).sum())),
    "thin products": lambda a, b, x: (a[:, :1] @ x[:1], b[:, ::2] @ x[::2], x[:1] @ a[:, 1:2]),
}


def replayed(step, state, batches, engine):
    memory = State(state)
    replay = Replay(record(step, state, [batches[0]]), engine, memory, len(batches))
    replay.batches[0][:] = np.concatenate(batches)
    return replay.run(len(batches), None), memory.rolled(memory.vectors)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("trap", TRAPS.values(), ids=TRAPS)
def test_trap(trap, engine):
    def step(state, batch):
        *new, output = trap(*state, *batch)
        return new, output

    a, b, *batches = np.random.default_rng(0).normal(size=(5, 4, 4))
    outputs, state = replayed(step, [a, b], batches, engine)
    for x, output in zip(batches, outputs, strict=True):
        with np.errstate(all="ignore"):
            a, b, expected = trap(a, b, x)
        np.testing.assert_allclose(output, expected, atol=1e-12)
    np.testing.assert_allclose(state, [a, b], atol=1e-12)


@pytest.mark.parametrize("engine", ENGINES)
def test_large_arrays_take_other_routes_to_the_same_values(engine):
    def formula(x):
        tall, windows = x.reshape(-1, 40), x.reshape(-1, 2, 5, 2, 8)
        thin = [tall @ tall[:27].T, tall.T @ tall[:, :33], x.ravel() * 2 + 1]
        narrow = [windows.max(axis=(1, 3)), windows.sum(axis=(1, 3)), x.reshape(-1, 4).min(axis=1)]
        return np.concatenate(thin + narrow, axis=None)

    x = np.random.default_rng(0).normal(size=(1, 80_160))
    (got,), _ = replayed(lambda state, batch: ([], formula(*batch)), [], [x], engine)
    np.testing.assert_allclose(got, formula(x), atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", [np.exp, np.expm1, np.tanh, np.log, np.log1p])
def test_native_functions_are_as_accurate_as_numpy(function, dtype):
    info = np.finfo(dtype)
    sizes = np.geomspace(1e-20, np.log(info.max) * 0.9999, 4000)
    x = np.array([*sizes, *-sizes, 0, 1e3, -1e3, 1e30, -1e30, np.inf, -np.inf, np.nan, -1], dtype)
    (got,), _ = replayed(lambda state, batch: ([], function(batch[0])), [], [x], "numba")
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(got, function(x), rtol=4 * info.eps, atol=2 * info.tiny)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_work_of_planning_is_linear_in_the_length(engine):
    def step(state, batch):
        (w,), (x,) = state, batch
        h, total = w, scatter_add(w, 0, x.shape)
        for t in range(len(x)):
            h = np.tanh(h @ w + x[t])
            total = total + scatter_add(h, t, x.shape)
        return [h], total

    def calls(length):
        with cProfile.Profile() as profile:
            replayed(step, [np.eye(3)], [np.ones((length, 3, 3))], engine)
        return pstats.Stats(profile).total_calls

    calls(3)  # start the engine
    assert calls(400) < 4.2 * calls(100)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_long_float32_sum_keeps_its_digits(engine):
    x = np.full(3_000_000, 0.1, np.float32)
    (got,), _ = replayed(lambda state, batch: ([], batch[0].sum()), [], [x], engine)
    assert got == pytest.approx(300_000, rel=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_nan_is_never_dropped(engine):
    def step(state, batch):
        (x,) = batch
        parts = [np.maximum(x, 0)[:, 1], np.minimum(0, x)[:, 1], x.max(axis=1), (x * 0).sum(axis=1)]
        parts.append(((x[:, :1] * 0) @ x)[:, 1])
        return [], np.concatenate(parts)

    (got,), _ = replayed(step, [], [np.array([[1, np.nan, 2]])], engine)
    assert np.isnan(got).all()
