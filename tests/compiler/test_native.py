"""The Numba engine's cache, its choice by `auto`, and how it stops."""

import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from tinygrad_nn import nn
from tinygrad_nn.compiler.engines.native.cache import compiled
from tinygrad_nn.nn.training import runners

X, Y = np.random.default_rng(0).normal(size=(2, 64, 2))

DOUBLE = """
import numpy as np
from tinygrad_nn.compiler.engines.native.cache import compiled
kernel = compiled('POINTERS = ["float64"]\\ndef kernel(p):\\n    p[0] *= 2\\n')
x = np.array([21.0])
kernel.ctypes(x.ctypes.data_as(kernel.ctypes.argtypes[0]))
print(x[0], kernel.cache_hits)
"""


def start(script, cache):
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    return subprocess.Popen(
        [sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, text=True
    )


def output(process):
    return process.communicate(timeout=100)[0].split()


def make(engine, rate=0.01, penalty=0.0):
    model = nn.MLP([2, 3, 2], kernel_regularizer=nn.L2(penalty))
    model.compile(nn.SGD(rate), "mse", engine=engine)
    return model


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache with XDG_CACHE_HOME")
def test_the_cache_survives_a_race_and_damage(tmp_path):
    racers = [start(DOUBLE, tmp_path) for _ in range(2)]
    assert [output(racer)[0] for racer in racers] == ["42.0", "42.0"]
    (code,) = tmp_path.rglob("*.nbc")
    content = code.read_bytes()
    code.write_bytes(content[:300] + bytes(600) + content[900:])  # still a valid pickle
    assert output(start(DOUBLE, tmp_path)) == ["42.0", "0"]
    assert output(start(DOUBLE, tmp_path)) == ["42.0", "1"]


def test_a_cache_that_cannot_be_written_is_no_obstacle(tmp_path):
    (tmp_path / "file").touch()
    assert output(start(DOUBLE, tmp_path / "file")) == ["42.0", "0"]


def test_a_sweep_compiles_once():
    make("numba").fit(X, Y, verbose=0)
    before = compiled.cache_info()
    for rate, penalty in [(0.1, 0.01), (1e-3, 0.5), (0.2, 1.0)]:
        assert make("numba", rate, penalty).fit(X, Y, verbose=0).engine == "numba"
    assert compiled.cache_info() == before


class StopAtOnce(nn.Callback):
    def on_epoch_end(self, epoch, logs):
        self.model.stop_training = True


def test_auto_counts_the_planned_work(monkeypatch):
    def engine(epochs):
        return make("auto").fit(X, Y, epochs=epochs, verbose=0, callbacks=[StopAtOnce()]).engine

    assert [engine(10), engine(10**6), engine(10)] == ["numpy", "numba", "numpy"]
    monkeypatch.setitem(sys.modules, "numba", None)
    assert engine(10**6) == "numpy"


def test_naming_numba_without_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.setattr(runners, "_plans", {})
    with pytest.raises(ImportError, match=r"\[fast\]"):
        make("numba").fit(X, Y, verbose=0)


def test_a_nan_surfaces():
    model = make("numba", rate=1e6)
    with pytest.warns(RuntimeWarning, match="NaN or inf"):
        assert model.fit(X, Y, epochs=50, verbose=0).diverged
    assert all(np.isfinite(w).all() for w in model.get_weights())


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_ctrl_c_stops_a_long_run():
    model = make("numba")
    before = model.fit(X, Y, verbose=0).history["loss"][0]
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, Y, epochs=10**9, verbose=0)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert model.evaluate(X, Y) < before


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
def test_memory_is_a_batch_of_activations_and_one_copy_at_most(dtype):
    x, y = np.ones((100_000, 50), dtype), np.ones(100_000, "float32")
    model = nn.MLP([50, 200, 1])
    model.compile(nn.SGD(0.0), "mse", engine="numpy")
    as_float32, activations = x.size * 4, len(x) * 200 * 4
    assert peak_bytes(lambda: (model.predict(x), model.evaluate(x, y))) < activations / 10
    copies = 1.3 if dtype == "float64" else 0.3
    assert peak_bytes(lambda: model.fit(x, y, batch_size=256, verbose=0)) < copies * as_float32
