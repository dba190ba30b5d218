"""Each way in which a replay could freeze something. The eager engine says what should happen."""

import threading

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.autograd.ops import OPS

X, Y = np.random.default_rng(0).normal(size=(2, 16, 3))


ENGINES = pytest.mark.parametrize("engine", ["numpy", "numba"])


def make(engine="auto", middle=None, **compile):
    tn.random.set_seed(0)
    first = nn.Dense(3, "tanh", kernel_regularizer=nn.L2(0.01))
    model = nn.Sequential([nn.Input((3,)), first, middle or nn.Dropout(0.1), nn.Dense(3)])
    model.compile(**{"optimizer": nn.Adam(0.05), "loss": "mse", "engine": engine} | compile)
    return model


def trained(model, **options):
    history = model.fit(X, Y, batch_size=4, epochs=2, verbose=0, **options)
    assert (history.engine, history.why_eager) == (model.engine.replace("auto", "numpy"), None)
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
    "a schedule of one's own": lambda m: setattr(m.optimizer, "lr", lambda step: 1 / (step + 1)),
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


@ENGINES
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_what_a_callback_changes_holds_from_the_next_step(change, engine):
    class Once(nn.Callback):
        done = False

        def on_train_batch_end(self, batch, logs):
            if batch == 1 and not self.done:
                self.done = True
                change(self.model)

    got, expected = (trained(make(engine), callbacks=[Once()]) for engine in (engine, "eager"))
    np.testing.assert_allclose(got, expected, atol=1e-5)
    assert abs(got - trained(make())).max() > 1e-3


@ENGINES
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_what_is_changed_between_calls_holds(change, engine, replays):
    results = []
    for chosen in (engine, "eager"):
        model = make(chosen)
        trained(model)
        model.predict(np.tile(X, (4, 1)), batch_size=1)
        change(model)
        results.append([*trained(model), *model.predict(np.tile(X, (4, 1)), batch_size=1).flat])
    np.testing.assert_allclose(*results, atol=1e-4)
    assert replays == {engine: 2 * (8 + 64)}


class MyDense(nn.Dense):
    pass


class MyAdam(nn.Adam):
    pass


class SignDescent(nn.optimizers.Optimizer):
    def update(self, w, g, lr):
        return (w - lr * np.sign(g),)


class Total(nn.Layer):
    def build(self, input_shape):
        self.total = self.add_weight((3,), lambda shape, dtype: np.random.rand(3) * 0, False)

    def call(self, x, training):
        if training:
            self.total.data += x.data.mean(axis=0)
        return x - self.total / 10


CUBE = tn.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)

NOT_OURS = {
    "layer": lambda: {"middle": Scale()},
    "subclass": lambda: {"middle": MyDense(3)},
    "nested layer": lambda: {"middle": nn.Sequential([Scale()])},
    "activation": lambda: {"middle": nn.Activation(lambda x: x * tn.random.uniform(x.shape))},
    "regularizer": lambda: {"middle": nn.Dense(3, kernel_regularizer=lambda w: w.sum())},
    "loss": lambda: {"loss": lambda y, out: (y - out) ** 2},
    "metric": lambda: {"metrics": [lambda y, out: abs(y - out)]},
    "optimizer": lambda: {"optimizer": MyAdam()},
    "schedule": lambda: {"optimizer": nn.SGD(lambda step: 0.01)},
    "update rule": lambda: {"optimizer": SignDescent(0.01)},
    "op": lambda: {"middle": nn.Activation(lambda x: CUBE(x))},
    "op as activation": lambda: {"middle": nn.Dense(3, CUBE)},
    "a metric that no step runs": lambda: {"metrics": [lambda y, out: print(end="") or out]},
    "running total": lambda: {"middle": Total()},
}


@ENGINES
@pytest.mark.parametrize("part", NOT_OURS.values(), ids=NOT_OURS)
def test_code_of_ones_own_is_replayed(part, engine):
    got, expected = (trained(make(chosen, **part())) for chosen in (engine, "eager"))
    np.testing.assert_allclose(got, expected, atol=1e-5)


def halved(function):
    return lambda *args, **options: function(*args, **options) / 2


PATCHES = {
    "rule": lambda patch: patch(OPS["tanh"], "rules", tuple(map(halved, OPS["tanh"].rules))),
    "forward": lambda patch: patch(OPS["tanh"], "forward", halved(np.tanh)),
    "function": lambda patch: patch(nn.layers.dropout, "drop", lambda x, rate: x / 2),
    "code": lambda patch: patch(nn.layers.dropout.drop, "__code__", (lambda x, rate: x).__code__),
    "new method": lambda patch: patch(nn.Dense, "__call__", halved(nn.Layer.__call__)),
}


@ENGINES
@pytest.mark.parametrize("patch", PATCHES.values(), ids=PATCHES)
def test_a_change_to_the_library_holds(patch, engine, monkeypatch):
    before = trained(make(engine))
    patch(monkeypatch.setattr)
    np.testing.assert_allclose(trained(make(engine)), trained(make("eager")), atol=1e-5)
    assert abs(trained(make(engine)) - before).max() > 1e-4
    monkeypatch.undo()
    np.testing.assert_array_equal(trained(make(engine)), before)


def by_optimizer(model, loss):
    loss.backward()
    model.optimizer.apply_gradients([(w.grad, w) for w in model.trainable_weights])


def by_hand(model, loss):
    model.zero_grad()
    loss.backward()
    for w in model.trainable_weights:
        w.data -= 0.1 * w.grad


@ENGINES
@pytest.mark.parametrize("update", [by_optimizer, by_hand])
def test_a_train_step_of_ones_own_is_replayed(update, engine):
    class Own(nn.Sequential):
        def train_step(self, data):
            loss = self.compute_loss(*data)
            update(self, loss)
            return {"loss": loss.item()}

    results = []
    for chosen in (engine, "eager"):
        model = Own(make().layers)
        model.compile(nn.Adam(0.05), "mse", engine=chosen)
        results.append([*trained(model), *np.concatenate([w.grad.ravel() for w in model.weights])])
    np.testing.assert_allclose(*results, atol=1e-5)


@ENGINES
def test_a_bad_token_for_a_later_embedding_gives_the_eager_error(engine):
    tokens, weights = np.arange(16)[:, None] % 4, []
    for chosen in (engine, "eager"):
        tn.random.set_seed(0)
        model = nn.Sequential([nn.Input((1,)), nn.Flatten(), nn.Embedding(4, 3), nn.Flatten()])
        model.compile("adam", "mse", engine=chosen)
        assert model.fit(tokens, Y, batch_size=4, verbose=0).engine == chosen
        for bad in (-1, 4, 0.5):
            spoiled = np.where(np.arange(16)[:, None] == 9, bad, tokens)
            with pytest.raises(ValueError, match=f"holds {bad} in row 1, but .* from 0 to 3"):
                model.fit(spoiled, Y, batch_size=4, shuffle=False, verbose=0)
        weights.append(model.get_weights()[0])
    np.testing.assert_allclose(*weights, atol=1e-6)


def test_a_named_engine_refuses_what_it_cannot_replay():
    noisy = nn.Activation(lambda x: x * np.random.rand())
    with pytest.raises(ValueError, match=r"stale.py:\d+ uses np.random.rand.*tn.random.normal"):
        make("numpy", noisy).fit(X, Y, verbose=0)


@ENGINES
def test_dropout_draws_anew_in_each_step(engine):
    model = make(engine, nn.Dropout(0.5), optimizer=nn.SGD(0.0))
    assert len(set(model.fit(X, Y, epochs=5, shuffle=False, verbose=0).history["loss"])) == 5


@ENGINES
def test_results_are_never_the_programs_own_memory(engine):
    model, many = make(engine), np.tile(X, (4, 1))
    trained(model)
    held = [model.predict(many, batch_size=1), *model.get_weights(), model.layers[0].kernel.data]
    copies = [array.copy() for array in held]
    trained(model)
    model.predict(many + 1, batch_size=1)
    for array, copy in zip(held, copies, strict=True):
        np.testing.assert_array_equal(array, copy)


@ENGINES
def test_a_graph_from_before_fit_keeps_its_values(engine):
    model = make(engine)
    loss, kernel = (model.layers[0].kernel ** 2).sum(), model.get_weights()[0]
    trained(model)
    loss.backward()
    np.testing.assert_allclose(model.layers[0].kernel.grad, 2 * kernel)


@ENGINES
def test_threads_that_share_a_recording_do_not_mix(engine):
    models, results = [make(engine, nn.ReLU(), optimizer=nn.SGD(n / 100)) for n in range(4)], {}
    twins = [make("eager", nn.ReLU(), optimizer=nn.SGD(n / 100)) for n in range(4)]

    def work(n):
        results[n] = trained(models[n], shuffle=False)

    threads = [threading.Thread(target=work, args=[n]) for n in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    for n, twin in enumerate(twins):
        np.testing.assert_allclose(results[n], trained(twin, shuffle=False), atol=1e-5)


def test_models_that_differ_in_a_metrics_name_share_no_recording():
    for name in "ab":
        history = make(metrics=[nn.metrics.Mean(nn.MeanAbsoluteError(), name=name)]).fit(
            X, Y, verbose=0
        )
        assert list(history.history) == ["loss", name] and history.engine == "numpy"


@ENGINES
def test_a_model_of_several_inputs_and_outputs_is_replayed(engine):
    def noisy_metric(y, out):
        return abs(y - out).mean() + 0 * np.random.rand()

    results = []
    for chosen in (engine, "eager"):
        tn.random.set_seed(0)
        a, b = nn.Input((3,)), nn.Input((3,))
        h = np.concatenate([Scale()(a), b], axis=1)
        model = nn.Model([a, b], {"p": nn.Dense(3)(h), "q": nn.Dense(3)(h)})
        model.compile("adam", "mse", metrics={"p": [noisy_metric]}, engine=chosen)
        history = model.fit([X, Y], {"p": Y, "q": X}, batch_size=4, epochs=2, verbose=0)
        assert history.engine == chosen
        results.append(list(history.history.values()))
    np.testing.assert_allclose(*results, 1e-5)


@ENGINES
def test_a_function_metric_sees_the_model_and_what_it_changes_holds(engine):
    def run(chosen):
        def meddle(y, out):
            model.layers[1].factor /= 2
            return model.layers[0].kernel.sum().item()

        model = make(chosen, Scale(), metrics=[meddle])
        return [*trained(model), *model.history.history["meddle"]]

    np.testing.assert_allclose(run(engine), run("eager"), atol=1e-5)
