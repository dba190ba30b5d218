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
    first_run: bool = False  # time the first run in a new process, compiling included


def dense(sizes, batch, rows, epochs, native_goal):
    is_small = batch == 32
    return Workload(
        f"fit {'-'.join(map(str, sizes))}, batch {batch}",
        "fit_dense",
        {"sizes": sizes, "batch": batch, "rows": rows, "epochs": epochs},
        ["numpy", "numba"],
        ["pytorch", "jax", "keras", "scikit-learn", "pytorch, 1 thread" if is_small else "floor"],
        {("numpy", "pytorch"): 4 if is_small else 1.3, ("numba", "jax"): native_goal},
    )


def first_fit(sizes):
    name = f"first fit {'-'.join(map(str, sizes))}"
    settings = {"sizes": sizes, "batch": 32, "rows": 4096, "epochs": 40}
    return Workload(
        name, "fit_dense", settings, ["auto"], ["jax"], {("auto", "jax"): 4}, False, True
    )


def eager(name, task, settings, peers, goals):
    return Workload(name, task, settings, ["eager"], peers, {("eager", p): g for p, g in goals})


def eager_step(sizes, penalties=False):
    name = f"eager step, {'-'.join(map(str, sizes))}" + ", by compute_loss" * penalties
    return eager(name, "own_loop", {"sizes": sizes, "penalties": penalties}, AUTOGRADS, EAGER_GOAL)


def eager_fit(sizes, batch, rows, epochs):
    settings = {"sizes": sizes, "batch": batch, "rows": rows, "epochs": epochs}
    name = f"eager fit {'-'.join(map(str, sizes))}, batch {batch}"
    return eager(name, "fit_dense", settings, PYTORCH, [])


def tree(rows, goal, yes_no=False, task="fit"):
    name = f"tree {task}, {rows:,} x 20" + (", yes/no" if yes_no else "")
    settings = {"rows": rows, "yes_no": yes_no}
    return eager(name, f"{task}_tree", settings, ["scikit-learn"], [("scikit-learn", goal)])


def predict(rows):
    name, settings = f"predict, {rows:,} x 400", {"sizes": [400, 25, 15, 10], "rows": rows}
    return Workload(name, "predict", settings, ["auto"], PYTORCH, {("auto", "pytorch"): 1})


def sequence(name, task, goal):
    settings, goals = {"batch": 32, "epochs": 2}, {("numba", "pytorch"): goal}
    return Workload(name, task, settings, ["numpy", "numba"], ["pytorch"], goals)


PYTORCH = ["pytorch", "pytorch, 1 thread"]  # on small work, a second thread only slows it down
AUTOGRADS, EAGER_GOAL = [*PYTORCH, "autograd"], [("pytorch", 1)]
WORKLOADS = [
    Workload(
        "digits, whole process",
        "digits",
        {},
        ["auto"],
        ["scikit-learn", "jax", *PYTORCH, "keras"],
        {("auto", "fastest"): 6},
        whole_process=True,
    ),
    first_fit([2, 3, 2]),
    first_fit([400, 25, 15, 10]),
    dense([2, 3, 2], 32, 4096, 40, 4),
    dense([2, 120, 40, 6], 32, 4096, 40, 3),
    dense([400, 25, 15, 10], 32, 4096, 40, 4),
    dense([784, 256, 128, 10], 128, 8192, 10, 1.5),
    dense([784, 1024, 1024, 10], 256, 8192, 3, 1.2),
    eager("eager ops on one number", "chain", {"shape": []}, AUTOGRADS, EAGER_GOAL),
    eager("eager ops on 32 x 16", "chain", {"shape": [32, 16]}, AUTOGRADS, EAGER_GOAL),
    eager_step([2, 16, 16, 3]),
    eager_step([400, 25, 15, 10]),
    eager_step([2, 16, 16, 3], penalties=True),
    eager_step([400, 25, 15, 10], penalties=True),
    eager_fit([20, 32, 16, 4], 32, 4096, 10),
    eager_fit([784, 256, 128, 10], 128, 8192, 5),
    eager("micrograd's moons demo", "moons", {"steps": 3}, ["micrograd"], [("micrograd", 100)]),
    eager("gradcheck 400-25-10, every entry", "gradcheck", {"rows": 16}, PYTORCH, [("pytorch", 2)]),
    predict(1),
    predict(1_000),
    tree(100_000, 5),
    tree(1_000, 5),
    tree(100_000, 2, yes_no=True),
    tree(100_000, 1, task="predict"),
    sequence("fit conv 8-16 on 28 x 28", "fit_conv", 4),
    sequence("fit LSTM, 64 units x 32 steps", "fit_lstm", 2),
    sequence("fit transformer, 64 wide x 32 steps", "fit_transformer", 3),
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


def tree_rows(rows, yes_no):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 20))
    y = (X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=rows) / 2 > 0).astype(int)
    return (X > 0).astype(float) if yes_no else X, y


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
