"""Whatever the tracer accepts is replayed on both engines, with NumPy's own results."""

import numpy as np
import pytest

from tests.compiler.plans import record
from tinygrad_nn import dispatch
from tinygrad_nn.compiler.engines.memory import State
from tinygrad_nn.compiler.engines.replay import Replay
from tinygrad_nn.dispatch import scatter_add, take

pytestmark = pytest.mark.parametrize("engine", ["numpy", "numba"])

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(4, 5)), np.array([4, 0, -1, 2])
UFUNCS = {f for f in vars(np).values() if isinstance(f, np.ufunc) and f.nout == 1}


def replayed(function, arrays, engine, examples=None):
    """Each of the function's results, as the new state of one step."""
    with np.errstate(all="ignore"):
        blanks = [np.zeros_like(x) for x in function(*examples or arrays)]
    state = State(blanks)
    plan = record(lambda _, batch: (function(*batch), 0.0), blanks, examples or arrays)
    replay = Replay(plan, engine, state, 1)
    for batch, array in zip(replay.batches, arrays, strict=True):
        batch[...] = array
    replay.run(1, None)
    return state.rolled(state.vectors)


def check(function, arrays, engine):
    with np.errstate(all="ignore"):
        expected = function(*arrays)
    for number, (got, wanted) in enumerate(
        zip(replayed(function, arrays, engine), expected, strict=True)
    ):
        if got.dtype.kind in "fc":
            tolerance = 20 * np.finfo(got.dtype).eps
            np.testing.assert_allclose(got, wanted, tolerance, 1e-14, err_msg=f"result {number}")
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=f"result {number}")


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c16"])
def test_every_ufunc(dtype, engine):
    a = np.array([0, 1, -1, 2, -7, 100, 3, 0, 5, -128, 1]).astype(dtype)
    b = np.array([0, 1, 2, 0, 3, 100, 3, 4, 1, 2, 7]).astype(dtype)
    if a.dtype.kind == "f":
        a[6:], b[7:] = [0.3, np.nan, -np.inf, np.inf, -0.0], [1, np.nan, np.inf, -2.5]

    def results(a, b):
        found = []
        for ufunc in sorted(UFUNCS, key=str):
            try:
                found.append(ufunc(*(a, b)[: ufunc.nin]))
            except (TypeError, ValueError):
                continue  # NumPy has no such loop
        return [*found, a.max(), b.min(), b.sum(), np.argmax(a), np.where(a, a, b)]

    check(results, [a, b], engine)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_every_cast(dtype, engine):
    x = np.array([0, 1, 2.75, 100, 127, 0.5, 9, 3, 64]).astype(dtype)
    x = x - x[3] if x.dtype.kind in "iu" else x
    check(lambda x: [x.astype(to) for to in "?bBhHiIlLfd"], [x], engine)


CALLS = {
    "vectors in products": lambda x, i: [
        x @ x[0],
        x[:, 0] @ x,
        x[0] @ x[1],
        x.reshape(2, 2, 5) @ x[0],
    ],
    "whole products": lambda x, i: [i @ i, i[:, None] @ i[None], (x > 0) @ (x > 0).T, i @ x],
    "einsum": lambda x, i: [np.einsum("ij,kj->ik", x, x), np.tensordot(x, x, (0, 0)) + 1],
    "in order": lambda x, i: [np.cumsum(x * 2, 1) + 1, np.sort(x, axis=0), np.argsort(x)],
    "solve": lambda x, i: [np.linalg.solve(x[:, :4] + 3 * np.eye(4), x[:, 4]), np.linalg.norm(x)],
    "argmax": lambda x, i: [x.argmax(0), x.argmax(), x.argmax(axis=1, keepdims=True), x.argmin(1)],
    "options": lambda x, i: [
        np.sum(x, 0),
        np.sum(x, 1, np.float32),
        np.max(x, initial=1.0),
        np.sum(x, where=x > 0),
        np.sum(x, axis=()),
        np.mean(x, 0),
        np.any(x > 1, axis=0),
        np.clip(x, 0, x[0]),
    ],
    "indices": lambda x, i: [
        x[np.arange(4), i],
        x[:, i],
        x[i[:, None] % 4, i],
        x.reshape(2, 2, 5)[i % 2 - 1, i[0] % 2],
        x[()],
        x.T[i],
        x.T[i[2]],
        x.T[i.astype(np.int8).reshape(2, 2)],
        x[[0, 0, -1]],
        x[np.int64(1)],
        x[np.array([True, False, True, True])],
        take(X.T > 0, i),
        np.take_along_axis(x, i[:, None], 1),
    ],
    "scatters": lambda x, i: [
        x + scatter_add(x[:, 0], (np.arange(4), i), (4, 5)),
        scatter_add(x, i, (5, 5)),
        scatter_add(x[0], np.s_[1:3], (4, 5)),
    ],
    "plain numbers": lambda x, i: [
        (x > 0) & True,
        i**2.0,
        i.astype(np.uint8) < 300,
        np.where(x[0, :2] > 0, [1, 2], 0),
        x * 1j,
        2**x,
    ],
    "empty": lambda x, i: [
        x[:0] * 2,
        x[:0].sum(axis=0),
        x[:, :0] @ x.T[:0],
        np.concatenate([x[:0], x]),
        x[i[:0]],
        x + scatter_add(x[:0], np.s_[:0], (4, 5)),
    ],
}


@pytest.mark.parametrize("name", CALLS)
def test_call(name, engine):
    check(CALLS[name], [X, LABELS], engine)


def test_an_empty_batch(engine):
    check(lambda x: [x.sum(axis=0), x + 1], [np.ones((0, 3))], engine)


@pytest.mark.parametrize("wrong", [5, -6, 2**62, -(2**63)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: [x.T[i]],
        lambda x, i: [x[np.arange(4), i]],
        lambda x, i: [scatter_add(x[0, :4], (i, np.arange(4)), (5, 4))],
        lambda x, i: [x[:, i]],
        lambda x, i: [scatter_add(x[:, :4], i, (5, 4))],
    ],
)
def test_an_index_out_of_range_is_an_error(function, wrong, engine):
    with pytest.raises(IndexError, match="out of bounds"):
        replayed(function, [X, np.array([0, 1, wrong, 2])], engine, examples=[X, LABELS])


@pytest.mark.parametrize("order", [[0], [-1], [0, -1, -1, 0, -1]])
def test_draws_are_those_of_eager_code(order, engine):
    def draws(x, generator):
        parts = [dispatch.DRAWS[kind](x[: n + 1], generator) for n, kind in enumerate(order)]
        dispatch.DRAWS[order[0]](x[0, 0], generator)  # a draw that is not used still counts
        return np.concatenate(parts)

    x, ours, theirs = np.zeros((5, 3)), np.random.default_rng(0), np.random.default_rng(0)
    plan = record(lambda _, batch: ([], draws(batch[0], None)), [], [x])
    replay = Replay(plan, engine, State([]), 3)
    for steps in (3, 1):
        expected = [draws(x, theirs) for _ in range(steps)]
        np.testing.assert_array_equal(replay.run(steps, ours), expected)
    assert ours.random() == theirs.random()
