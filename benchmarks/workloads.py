"""What is timed, beside whom, and the goal: the peer's time divided by ours."""

from typing import NamedTuple

import numpy as np


class Workload(NamedTuple):
    name: str
    task: str  # the function of this name in each contender's module
    settings: dict
    ours: list[str]
    peers: list[str]
    goals: dict[tuple[str, str], float]  # (ours, peer) -> ratio; the peer may be "fastest"
    whole_process: bool = False


def dense(sizes, batch, rows, epochs, is_small):
    goals = {("numpy", "pytorch"): 3 if is_small else 1.5, ("numba", "jax"): 2 if is_small else 1}
    return Workload(
        f"fit {'-'.join(map(str, sizes))}, batch {batch}",
        "fit_dense",
        {"sizes": sizes, "batch": batch, "rows": rows, "epochs": epochs},
        ["numpy", "numba"],
        ["pytorch", "jax", "keras", "scikit-learn", "pytorch, 1 thread" if is_small else "floor"],
        goals,
    )


def eager(name, task, settings, peers, goals):
    return Workload(name, task, settings, ["eager"], peers, {("eager", p): g for p, g in goals})


def eager_fit(sizes, batch, rows, epochs):
    settings = {"sizes": sizes, "batch": batch, "rows": rows, "epochs": epochs}
    name = f"eager fit {'-'.join(map(str, sizes))}, batch {batch}"
    return eager(name, "fit_dense", settings, PYTORCH, [])


def tree(rows, goal, levels=None):
    name = f"entropy tree, {rows:,} x 20" + (f", {levels} values a column" if levels else "")
    settings = {"rows": rows, "levels": levels}
    return eager(
        name, "fit_tree", settings, ["scikit-learn"], [("scikit-learn", goal)] if goal else []
    )


def sequence(name, task, goals):
    return Workload(name, task, {"batch": 32, "epochs": 2}, ["numpy", "numba"], ["pytorch"], goals)


PYTORCH = ["pytorch", "pytorch, 1 thread"]  # on small work, a second thread only slows it down
AUTOGRADS, EAGER_GOAL = [*PYTORCH, "autograd"], [("pytorch", 1.5)]
WORKLOADS = [
    Workload(
        "digits, whole process",
        "digits",
        {},
        ["auto"],
        ["scikit-learn", "jax", *PYTORCH, "keras"],
        {("auto", "fastest"): 4},
        whole_process=True,
    ),
    dense([2, 3, 2], 32, 4096, 40, True),
    dense([2, 120, 40, 6], 32, 4096, 40, True),
    dense([400, 25, 15, 10], 32, 4096, 40, True),
    dense([784, 256, 128, 10], 128, 8192, 20, False),
    dense([784, 1024, 1024, 10], 256, 8192, 5, False),
    eager("eager ops on one number", "chain", {"shape": []}, AUTOGRADS, EAGER_GOAL),
    eager("eager ops on 32 x 16", "chain", {"shape": [32, 16]}, AUTOGRADS, EAGER_GOAL),
    eager("eager step, 2-16-16-3", "own_loop", {"sizes": [2, 16, 16, 3]}, AUTOGRADS, EAGER_GOAL),
    eager(
        "eager step, 400-25-15-10", "own_loop", {"sizes": [400, 25, 15, 10]}, AUTOGRADS, EAGER_GOAL
    ),
    eager_fit([20, 32, 16, 4], 32, 4096, 10),
    eager_fit([784, 256, 128, 10], 128, 8192, 5),
    eager("micrograd's moons demo", "moons", {"steps": 3}, ["micrograd"], [("micrograd", 100)]),
    eager("gradcheck 400-25-10, every entry", "gradcheck", {"rows": 16}, PYTORCH, [("pytorch", 2)]),
    tree(100_000, 3),
    tree(1_000, 1),
    tree(100_000, None, levels=9),
    sequence("fit conv 8-16 on 28 x 28", "fit_conv", {("numba", "pytorch"): 1.5}),
    sequence("fit LSTM, 64 units x 32 steps", "fit_lstm", {}),
    sequence("fit transformer, 64 wide x 32 steps", "fit_transformer", {}),
]

VOCABULARY, WIDTH, LENGTH, HEADS = 40, 64, 32, 4


def classes(sizes, rows):
    """Rows labelled by a noisy random linear rule."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, sizes[0])).astype(np.float32)
    scores = X[:, :8] @ rng.normal(size=(min(8, sizes[0]), sizes[-1]))
    return X, (scores + rng.normal(size=scores.shape) / 2).argmax(axis=1)


def starting_weights(sizes, dtype=np.float32):
    """Glorot kernels and zero biases: [W1, b1, W2, b2, ...]."""
    rng, weights = np.random.default_rng(1), []
    for inputs, units in zip(sizes, sizes[1:], strict=False):
        limit = np.sqrt(6 / (inputs + units))
        weights += [rng.uniform(-limit, limit, (inputs, units)), np.zeros(units)]
    return [w.astype(dtype) for w in weights]


def tree_rows(rows, levels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 20))
    X = np.clip(np.round(X * levels / 4), -(levels // 2), levels // 2) if levels else X
    return X, (X[:, 0] * X[:, 1] + X[:, 2] + X.std() * rng.normal(size=rows) / 2 > 0).astype(int)


def tokens(rows=1024):
    """Sequences in which each token is the last plus 0 or 1; the targets are the next tokens."""
    rng = np.random.default_rng(0)
    steps = rng.integers(0, 2, (rows, LENGTH + 1))
    text = (steps.cumsum(axis=1) + rng.integers(0, VOCABULARY, (rows, 1))) % VOCABULARY
    return text[:, :-1].copy(), text[:, 1:].copy()


def half_moons():
    rng, angle = np.random.default_rng(0), np.linspace(0, np.pi, 50)
    arc = np.column_stack([np.cos(angle), np.sin(angle)])
    X = np.vstack([arc, [1, 0.5] - arc]) + rng.normal(0, 0.1, (100, 2))
    return X, np.repeat([-1.0, 1.0], 50)


def saved_digits(size):
    """The digits as plain files, which `run.py` writes so that peers need not import ours."""
    return np.load(f"digits{size}.npy"), np.load("labels.npy")
