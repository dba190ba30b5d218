"""Each way in which a replay could freeze something. The eager engine says what should happen."""

import threading

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.autograd.ops import OPS

X, Y = np.random.default_rng(0).normal(size=(2, 16, 3))


def make(engine="auto", middle=None, **compile):
    tn.random.set_seed(0)
    first = nn.Dense(3, "tanh", kernel_regularizer=nn.L2(0.01))
    model = nn.Sequential([nn.Input((3,)), first, middle or nn.Dropout(0.1), nn.Dense(3)])
    model.compile(**{"optimizer": nn.Adam(0.05), "loss": "mse", "engine": engine} | compile)
    return model


def trained(model, **options):
    history = model.fit(X, Y, batch_size=4, epochs=2, verbose=0, **options)
    return np.concatenate([history.history["loss"], *map(np.ravel, model.get_weights())])


class Scale(nn.Layer):
    factor = 2.0

    def call(self, x):
        return x * self.factor


def write_by_index(model):
    model.layers[0].kernel.data[0] = 0


CHANGES = {
    "learning rate": lambda m: setattr(m.optimizer, "learning_rate", 0.3),
    "learning rate, assigned": lambda m: m.optimizer.learning_rate.assign(0.3),
    "a schedule": lambda m: setattr(m.optimizer, "lr", nn.ExponentialDecay(0.1, 1, 0.5)),
    "a schedule of one's own": lambda m: setattr(m.optimizer, "lr", lambda step: 1 / step),
    "step count": lambda m: m.optimizer.memory_of(m.weights[0])[0].assign(1000),
    "beta": lambda m: setattr(m.optimizer, "beta_1", 0.1),
    "optimiser": lambda m: m.compile(nn.SGD(0.1), "mse", engine=m.engine),
    "loss": lambda m: setattr(m, "loss", nn.MeanAbsoluteError()),
    "weights": lambda m: m.set_weights([w / 2 for w in m.get_weights()]),
    "one row of a weight": write_by_index,
    "a new weight": lambda m: setattr(m.layers[0], "bias", tn.Tensor(np.ones(3, "f"))),
    "penalty": lambda m: setattr(m.layers[0].kernel_regularizer, "l2", 1.0),
    "no penalty": lambda m: setattr(m.layers[0], "kernel_regularizer", None),
    "dropout rate": lambda m: setattr(m.layers[1], "rate", 0.6),
    "freezing": lambda m: setattr(m.layers[0], "trainable", False),
    "freezing one weight": lambda m: setattr(m.layers[2].bias, "requires_grad", False),
    "activation": lambda m: setattr(m.layers[0], "activation", nn.activations.relu),
    "a method": lambda m: setattr(m.layers[1], "call", lambda x, training: -x),
    "one more layer": lambda m: m.add(nn.Activation("tanh")),
    "a layer of one's own": lambda m: m.add(Scale()),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_what_a_callback_changes_holds_from_the_next_step(change):
    class Once(nn.Callback):
        done = False

        def on_train_batch_end(self, batch, logs):
            if batch == 1 and not self.done:
                self.done = True
                change(self.model)

    got, expected = (trained(make(engine), callbacks=[Once()]) for engine in ("auto", "eager"))
    np.testing.assert_allclose(got, expected, atol=1e-5)
    assert abs(got - trained(make())).max() > 1e-3


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_what_is_changed_between_calls_holds(change):
    results = []
    for engine in ("auto", "eager"):
        model = make(engine)
        trained(model)
        model.predict(np.tile(X, (4, 1)), batch_size=1)
        change(model)
        results.append([*trained(model), *model.predict(np.tile(X, (4, 1)), batch_size=1).flat])
    np.testing.assert_allclose(*results, atol=1e-4)


class MyDense(nn.Dense):
    pass


class MyAdam(nn.Adam):
    pass


NOT_OURS = {
    "layer": lambda: {"middle": Scale()},
    "subclass": lambda: {"middle": MyDense(3)},
    "nested layer": lambda: {"middle": nn.Sequential([Scale()])},
    "activation": lambda: {"middle": nn.Activation(lambda x: x * np.random.rand())},
    "regularizer": lambda: {"middle": nn.Dense(3, kernel_regularizer=lambda w: w.sum())},
    "loss": lambda: {"loss": lambda y, out: (y - out) ** 2},
    "metric": lambda: {"metrics": [lambda y, out: abs(y - out)]},
    "optimizer": lambda: {"optimizer": MyAdam()},
    "schedule": lambda: {"optimizer": nn.SGD(lambda step: 0.01)},
}


@pytest.mark.parametrize("part", NOT_OURS.values(), ids=NOT_OURS)
def test_code_that_is_not_built_in_is_never_replayed(part):
    assert make(**part()).fit(X, Y, verbose=0).engine == "eager"
    for engine in ("numpy", "numba"):
        with pytest.raises(ValueError, match="not a built-in"):
            make(engine, **part()).fit(X, Y, verbose=0)


def test_a_patched_class_is_not_built_in(monkeypatch):
    assert make().fit(X, Y, verbose=0).engine == "numpy"
    monkeypatch.setattr(nn.Dropout, "call", lambda self, x, training: x)
    assert make().fit(X, Y, verbose=0).engine == "eager"


def halved(function):
    return lambda *args, **options: function(*args, **options) / 2


PATCHES = {
    "rule": lambda patch: patch(OPS["tanh"], "rules", tuple(map(halved, OPS["tanh"].rules))),
    "forward": lambda patch: patch(OPS["tanh"], "forward", halved(np.tanh)),
    "function": lambda patch: patch(nn.layers.dropout, "drop", lambda x, rate: x / 2),
    "code": lambda patch: patch(nn.layers.dropout.drop, "__code__", (lambda x, rate: x).__code__),
    "new method": lambda patch: patch(nn.Dense, "__call__", halved(nn.Layer.__call__)),
}


@pytest.mark.parametrize("patch", PATCHES.values(), ids=PATCHES)
def test_a_change_to_the_library_holds(patch, monkeypatch):
    before = trained(make())
    patch(monkeypatch.setattr)
    np.testing.assert_allclose(trained(make()), trained(make("eager")), atol=1e-5)
    assert abs(trained(make()) - before).max() > 1e-4
    monkeypatch.undo()
    assert make().fit(X, Y, verbose=0).engine != "eager"


@pytest.mark.parametrize("engine", ["numpy", "numba"])
def test_dropout_draws_anew_in_each_step(engine):
    model = make(engine, nn.Dropout(0.5), optimizer=nn.SGD(0.0))
    assert len(set(model.fit(X, Y, epochs=5, shuffle=False, verbose=0).history["loss"])) == 5


def test_results_are_never_the_programs_own_memory():
    model, many = make("numpy"), np.tile(X, (4, 1))
    trained(model)
    held = [model.predict(many, batch_size=1), *model.get_weights(), model.layers[0].kernel.data]
    copies = [array.copy() for array in held]
    trained(model)
    model.predict(many + 1, batch_size=1)
    for array, copy in zip(held, copies, strict=True):
        np.testing.assert_array_equal(array, copy)


def test_a_graph_from_before_fit_keeps_its_values():
    model = make("numpy")
    loss, kernel = (model.layers[0].kernel ** 2).sum(), model.get_weights()[0]
    trained(model)
    loss.backward()
    np.testing.assert_allclose(model.layers[0].kernel.grad, 2 * kernel)


def test_threads_that_share_a_recording_do_not_mix():
    models, results = [make("numpy", nn.ReLU(), optimizer=nn.SGD(n / 100)) for n in range(4)], {}
    twins = [make("eager", nn.ReLU(), optimizer=nn.SGD(n / 100)) for n in range(4)]

    def work(n):
        results[n] = trained(models[n], shuffle=False)

    threads = [threading.Thread(target=work, args=[n]) for n in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    for n, twin in enumerate(twins):
        np.testing.assert_allclose(results[n], trained(twin, shuffle=False), atol=1e-5)
