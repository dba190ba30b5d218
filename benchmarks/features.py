"""Time each feature at a usual size and at ten times that: python benchmarks/features.py [words].

A growth near 10 means that time keeps pace with the job. Compiled code is warm, as in a second run.
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial

for pin in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # before NumPy loads
    os.environ.pop(pin, None)

import numpy as np  # noqa: E402
import workloads  # noqa: E402

import tinygrad_nn as tn  # noqa: E402
from tinygrad_nn import nn  # noqa: E402


class Terminal(io.StringIO):
    def isatty(self):
        return True


def network(engine="auto", sizes=(20, 32, 16, 4), metrics=(), **options):
    model = nn.MLP(sizes, **options)
    model.compile(
        "adam", nn.SparseCategoricalCrossentropy(from_logits=True), metrics=metrics, engine=engine
    )
    return model


def fitting(engine, rows, model=None, **options):
    X, y = workloads.classes([20, 4], rows)
    options = {"epochs": 10, "verbose": 0} | options

    def run():
        with contextlib.redirect_stdout(Terminal()):
            network(engine, **model or {}).fit(X, y, **options)

    return run


def judging(method, rows):
    X, y = workloads.classes([20, 4], rows)
    arguments = [X, y][: 1 if method == "predict" else 2]
    return partial(getattr(network(), method), *arguments)


def chain(length):
    y = x = tn.Tensor(0.5)
    for _ in range(length // 2):
        y = np.tanh(y) + x
    return y


def saving(width):
    model, path = network(sizes=(100, width, 4)), os.path.join(tempfile.mkdtemp(), "m.safetensors")
    return lambda: (model.save(path), nn.load_model(path))


def sweep(values):
    X, y = workloads.classes([20, 4], 1000)

    def make(strength):
        return network(kernel_regularizer=nn.L2(strength))

    strengths, parts = np.linspace(0, 0.01, values), [(X[:800], y[:800]), (X[800:], y[800:])]
    return lambda: tn.diagnose.validation_curve(make, strengths, *parts, epochs=20, verbose=0)


def tree(rows, predicts=False):
    X, y = workloads.tree_rows(rows, False)
    fit = partial(tn.trees.DecisionTreeClassifier().fit, X, y)
    return partial(fit().predict, X) if predicts else fit


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


FITS = {
    "plain": {},
    "sigmoid": {"model": {"activation": "sigmoid"}},
    "tanh": {"model": {"activation": "tanh"}},
    "L2": {"model": {"kernel_regularizer": "l2"}},
    "accuracy": {"model": {"metrics": ["accuracy"]}},
    "validation": {"validation_split": 0.2},
    "batch of 1": {"batch_size": 1, "epochs": 1},
    "full batch": {"batch_size": 10**9, "epochs": 100},
    "float64": {"model": {"dtype": "float64"}},
    "20 layers": {"model": {"sizes": (20, *[16] * 19, 4)}},
    "progress bar": {"verbose": 1},
    "early stopping": {"callbacks": [nn.EarlyStopping("loss", patience=10)]},
}

# A name, the usual size, and a function from a size to the work.
FEATURES = [
    (
        "start Python and import",
        1,
        lambda n: partial(subprocess.run, [sys.executable, "-c", "import tinygrad_nn"]),
    ),
    ("eager ops, nodes", 10_000, lambda n: lambda: chain(n).backward()),
    ("hessian, variables", 20, lambda n: partial(tn.hessian(rosenbrock), np.ones(n))),
    (
        "gradcheck, hidden units",
        25,
        lambda n: partial(network(sizes=(20, n, 4)).gradcheck, *workloads.classes([20, 4], 8)),
    ),
    (
        "trace, nodes",
        100,
        lambda n: partial(
            tn.trace, tn.grad(lambda x: sum(np.sin(x * k) for k in range(n // 3))), 1.0
        ),
    ),
    ("draw to SVG, nodes", 20, lambda n: lambda: tn.draw(chain(n)).svg()),
    ("explain to HTML, nodes", 20, lambda n: lambda: tn.explain(chain(n)).html()),
    ("validation curve, values", 3, sweep),
    ("tree fit, rows", 10_000, tree),
    ("tree predict, rows", 10_000, partial(tree, predicts=True)),
    ("save and load, hidden units", 100, saving),
    ("predict, rows", 1, partial(judging, "predict")),
    ("predict, rows", 100_000, partial(judging, "predict")),
    ("evaluate, rows", 1, partial(judging, "evaluate")),
    ("evaluate, rows", 100_000, partial(judging, "evaluate")),
    ("fit eager: plain, rows", 2000, partial(fitting, "eager")),
    *(
        (f"fit {engine}: {name}, rows", 2000, partial(fitting, engine, **options))
        for engine in ("numpy", "numba")
        for name, options in FITS.items()
    ),
]

if __name__ == "__main__":
    print(f"{'feature':36}{'size':>9}{'ms':>10}{'ms at 10x':>11}{'growth':>8}")
    for name, size, prepare in FEATURES:
        if any(word in name for word in sys.argv[1:] or [""]):
            usual, large = (
                1e3 * min(timeit.repeat(prepare(n), "import gc; gc.enable()", number=1, repeat=4))
                for n in (size, 10 * size)
            )
            print(f"{name:36}{size:9,}{usual:10.2f}{large:11.2f}{large / usual:8.1f}", flush=True)
