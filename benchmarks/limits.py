"""Time and peak memory of jobs that could cost more than they need: python benchmarks/limits.py

Each runs in a process of its own. The time leaves out making the data; the memory includes it.
"""

import resource
import subprocess
import sys
import time

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn

RNG = np.random.default_rng(0)


def freeing():
    def run():
        for _ in range(2):
            arrays = [np.ones(2**20) for _ in range(100)]
            del arrays
        with open("/proc/self/statm") as file:
            return f"{int(file.read().split()[1]) * resource.getpagesize() / 2**20:.0f} MB stay"

    return run


def attention(use):
    x = RNG.normal(size=(256, 1000, 4)).astype(np.float32)
    model = nn.Sequential([nn.MultiHeadAttention(2, 4)])
    model.compile("adam", "mse")
    if use == "predict":
        return lambda: model.predict(x).shape
    held_out = (x, x) if use == "validate" else None
    return lambda: model.fit(x[:8], x[:8], 4, validation_data=held_out, verbose=0).engine


def long_lstm(engine):
    x, y = RNG.normal(size=(64, 1000, 4)), RNG.normal(size=64)
    model = nn.Sequential([nn.LSTM(32), nn.Dense(1)])
    model.compile("adam", "mse", engine=engine)
    return lambda: model.fit(x, y, verbose=0).engine


def wide_tree(library):
    X = RNG.normal(size=(50_000, 400))
    y = X[:, 0] * X[:, 1] + RNG.normal(size=len(X))
    if library == "ours":
        return lambda: f"{tn.trees.DecisionTreeRegressor().fit(X, y).get_n_leaves()} leaves"
    from sklearn.tree import DecisionTreeRegressor

    return lambda: f"{DecisionTreeRegressor().fit(X, y).get_n_leaves()} leaves"


JOBS = {
    "make and free 800 MB of arrays (Linux)": freeing,
    "attention, length 1,000: two training batches of 4": lambda: attention("train"),
    "the same, with 256 rows of validation": lambda: attention("validate"),
    "attention, length 1,000: predict 256 rows": lambda: attention("predict"),
    "LSTM, length 1,000: one epoch, auto": lambda: long_lstm("auto"),
    "LSTM, length 1,000: one epoch, eager": lambda: long_lstm("eager"),
    "regression tree, 50,000 x 400": lambda: wide_tree("ours"),
    "the same, scikit-learn": lambda: wide_tree("scikit-learn"),
}

if len(sys.argv) > 1:
    run = JOBS[sys.argv[1]]()
    start = time.perf_counter()
    note = run()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{sys.argv[1]:52}{seconds:7.2f} s{megabytes:7.0f} MB  {note}")
else:
    for name in JOBS:
        subprocess.run([sys.executable, __file__, name], check=True)
