"""The native engine as a part of a process: its choice by `auto`, its threads, and how it stops."""

import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.compiler.engines.native import driver, engine

X, Y = np.random.default_rng(0).normal(size=(2, 64, 2))

PRELUDE = """
import os, signal, sys
import numpy as np
import tinygrad_nn as tn
from tinygrad_nn import nn

def fit(engine, width=3, rows=64, epochs=1000):
    tn.random.set_seed(0)
    model = nn.MLP([2, width, width, 2])
    model.compile("sgd", "mse", engine=engine)
    return model.fit(np.ones((rows, 2)), np.ones((rows, 2)), rows // 8, epochs, verbose=0)
"""


def output(script):
    return subprocess.check_output([sys.executable, "-c", PRELUDE + script], text=True, timeout=60)


def make(engine, rate=0.01, penalty=0.0):
    model = nn.MLP([2, 3, 2], kernel_regularizer=nn.L2(penalty))
    model.compile(nn.SGD(rate), "mse", engine=engine)
    return model


def test_a_sweep_compiles_once():
    make("numba").fit(X, Y, verbose=0)
    before = len(engine._addresses)
    for rate, penalty in [(0.1, 0.01), (1e-3, 0.5), (0.2, 1.0)]:
        assert make("numba", rate, penalty).fit(X, Y, verbose=0).engine == "numba"
    assert len(engine._addresses) == before


class StopAtOnce(nn.Callback):
    def on_epoch_end(self, epoch, logs):
        self.model.stop_training = True


def test_auto_counts_the_planned_work():
    def chosen(epochs):
        return make("auto").fit(X, Y, epochs=epochs, verbose=0, callbacks=[StopAtOnce()]).engine

    assert [chosen(100), chosen(10**6), chosen(100)] == ["numpy", "numba", "numpy"]


def test_a_course_run_is_native_and_its_short_last_batch_is_not_compiled(monkeypatch):
    x, y = tn.datasets.digits()
    compiled, source_of = [], engine.source_of
    monkeypatch.setattr(engine, "_addresses", {})
    monkeypatch.setattr(engine, "source_of", lambda *a: compiled.append(a) or source_of(*a))
    losses = {}
    for name in ("auto", "numpy"):
        tn.random.set_seed(0)
        model = nn.MLP([400, 25, 15, 10])
        model.compile("adam", nn.SparseCategoricalCrossentropy(from_logits=True), engine=name)
        history = model.fit(x, y, epochs=40, verbose=0, callbacks=[StopAtOnce()])
        losses[history.engine] = history.history["loss"]
    assert len(compiled) == 1
    np.testing.assert_allclose(losses["numba"], losses["numpy"], rtol=1e-3)


def test_auto_replays_for_a_callback_on_each_batch():
    class Listener(nn.Callback):
        def on_train_batch_end(self, batch, logs):
            pass

    histories = []
    for name in ("eager", "auto"):
        tn.random.set_seed(0)
        histories.append(make(name).fit(X, Y, epochs=2, verbose=0, callbacks=[Listener()]))
    assert [history.engine for history in histories] == ["eager", "numpy"]
    np.testing.assert_allclose(*(history.history["loss"] for history in histories), rtol=1e-5)


def test_auto_is_eager_where_a_replay_would_be_slower():
    model = nn.Sequential([nn.SimpleRNN(2)])
    model.compile("sgd", "mse")
    engines = [model.fit(X[..., None], Y, epochs=n, verbose=0).engine for n in (1, 20)]
    assert engines == ["eager", "numpy"]


@pytest.mark.parametrize(
    ("damage", "advice"),
    [
        ("sys.modules['llvmlite'] = None", "[fast]"),
        ("import llvmlite.binding as b; b.llvm_version_info = (14, 0, 6)", "0.44 or later"),
        ("import llvmlite.binding as b; del b.create_mcjit_compiler", "cannot use this llvmlite"),
        ("import llvmlite.binding as b; b.check_jit_execution = lambda: open('')", "cannot use"),
    ],
)
def test_an_unusable_llvmlite_is_passed_over_unless_it_is_named(damage, advice):
    script = f"""
{damage}
print(fit("auto", epochs=1200).engine)
try:
    fit("numba")
except ImportError as error:
    print(error)
"""
    chosen, message = output(script).splitlines()
    assert chosen == "numpy"
    assert advice in message


def test_the_numbers_do_not_depend_on_the_threads(monkeypatch):
    x, y = np.random.default_rng(0).normal(size=(2, 1000, 201))
    weights = []
    for threads in (1, 2, 5):
        monkeypatch.setattr(driver, "thread_count", lambda threads=threads: threads)
        tn.random.set_seed(0)
        model = nn.MLP([201, 333, 201], "tanh")
        model.compile("adam", "mse", engine="numba")
        model.fit(x, y, batch_size=250, epochs=2, verbose=0)
        weights.append(np.concatenate(model.get_weights(), axis=None))
    np.testing.assert_array_equal(weights[1:], [weights[0]] * 2)
    for part in range(1, 5):  # there were helpers, and they end by themselves
        driver._helpers._threads[part].join(30)
        assert not driver._helpers._threads[part].is_alive()


@pytest.mark.parametrize(
    ("setting", "cores", "threads"),
    [("1", 4, 1), ("3,2", 4, 3), ("9", 2, 2), ("", 4, 4), ("many", 64, 8), ("0", 4, 1)],
)
def test_threads_follow_the_environment_and_the_affinity(setting, cores, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    assert driver.thread_count() == threads


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_trains_and_compiles():
    script = """
loss = fit("numba", 300, 1024, 2).history["loss"]
if os.fork() == 0:
    print(fit("numba", 300, 1024, 2).history["loss"] == loss, fit("numba", 5).engine, flush=True)
    os._exit(0)
os.wait()
"""
    assert output(script).split() == ["True", "numba"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends itself a signal")
@pytest.mark.parametrize("moment", ["<module>", "create_mcjit_compiler", "finalize_object"])
def test_ctrl_c_while_the_engine_starts_does_not_spoil_the_next_fit(moment):
    script = f"""
import threading
def interrupt(frame, event, _):
    if frame.f_code.co_name == {moment!r} and "binding" in frame.f_code.co_filename:
        sys.setprofile(None), threading.setprofile(None)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.setprofile(interrupt), threading.setprofile(interrupt)
try:
    fit("numba")
except KeyboardInterrupt:
    print("stopped")
print(np.allclose(*(fit(engine, epochs=3).history["loss"] for engine in ("numba", "numpy"))))
"""
    assert output(script).split() == ["stopped", "True"]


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
