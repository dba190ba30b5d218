"""Our numbers against those recorded from real Keras, and against finite differences."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.nn import cases
from tests.nn.cases import recorded
from tinygrad_nn import Tensor, nn
from tinygrad_nn.nn.component import BUILT_IN
from tinygrad_nn.support.nested import leaves


def assert_close(ours, theirs):
    assert len(ours) == len(theirs)
    for mine, expected in zip(ours, theirs, strict=True):
        assert np.shape(mine) == expected.shape
        np.testing.assert_allclose(mine, expected, rtol=1e-4, atol=1e-5)


def started(name, engine):
    model = cases.compiled(cases.FITS[name], nn, engine=engine)
    model.set_weights(recorded(name, "weights"))
    return model


@pytest.mark.parametrize("name", cases.FITS)
def test_five_epochs(name, engine):
    model = started(name, engine)
    history = cases.five_epochs(cases.FITS[name], nn, model, *recorded(name, "inputs"))
    assert history.engine == engine
    assert list(history.history) == [p + n for p in ("", "val_") for n in model.metrics_names]
    for figure, values in history.history.items():
        assert_close([values], recorded(name, figure))
    assert_close(model.get_weights(), recorded(name, "after"))


def test_evaluate_predict_and_a_second_fit(engine):
    name = "five epochs"
    model, (X, y) = started(name, engine), recorded(name, "inputs")
    first = cases.five_epochs(cases.FITS[name], nn, model, X, y)
    assert_close([model.evaluate(X, y, batch_size=7)], recorded(name, "evaluate"))
    assert_close([model.predict(X)], recorded(name, "predict"))
    second = cases.five_epochs(cases.FITS[name], nn, model, X, y)
    assert_close(model.get_weights(), recorded(name, "after_second_fit"))
    assert first.epoch == second.epoch == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("name", cases.OPTIMIZERS)
def test_own_loop(name):
    model, (X, y) = started(name, "eager"), recorded(name, "inputs")
    optimizer = type(model.optimizer)(params=model.parameters(), **model.optimizer.get_config())
    for _ in range(5):
        for batch in (slice(0, 8), slice(8, 16), slice(16, 22)):
            model.compute_loss(X[batch], y[batch]).backward()
            optimizer.step()
    assert_close(model.get_weights(), recorded(name, "after"))


def built_layer(name):
    case, inputs = cases.LAYERS[name], recorded(name, "inputs")
    layer = case.make(nn)
    layer(*case.arguments(inputs), **case.call)
    layer.set_weights(recorded(name, "weights"))
    return layer, inputs, case


@pytest.mark.parametrize("name", cases.LAYERS)
def test_layer_outputs_and_gradients(name):
    layer, inputs, case = built_layer(name)
    inputs = [Tensor(x) for x in inputs]
    outputs = leaves(layer(*case.arguments(inputs), **case.call))
    assert {out.dtype for out in outputs} == {np.dtype("float32")}
    assert_close([out.numpy() for out in outputs], recorded(name, "outputs"))
    assert_close(layer.get_weights(), recorded(name, "after"))

    upstream = recorded(name, "upstream")
    sum((out * g).sum() for out, g in zip(outputs, upstream, strict=True)).backward()
    assert_close([w.grad for w in layer.trainable_weights], recorded(name, "weight_grads"))
    if not isinstance(layer, nn.Embedding):
        assert_close([x.grad for x in inputs], recorded(name, "input_grads"))


def test_adapt():
    for name in ("normalization", "normalization of all"):
        layer = cases.LAYERS[name].make(nn)
        layer.adapt(recorded(name, "inputs")[0] * 3 + 1)
        assert_close(layer.get_weights(), recorded(name, "weights"))
        assert layer.trainable_weights == []


class Probe(nn.Model):
    """Holds a layer's inputs as weights, so that `gradcheck` reaches them too."""

    def __init__(self, layer, inputs, case):
        self.layer, self.arguments, self.options = layer, case.arguments, case.call
        self.inputs = [Tensor(x, not isinstance(layer, nn.Embedding)) for x in inputs]

    def call(self, x):
        outputs = leaves(self.layer(*self.arguments(self.inputs), **self.options))
        flat = np.concatenate([out.ravel() for out in outputs])
        return (flat * np.cos(np.arange(flat.size))).sum() + x


@pytest.mark.parametrize("name", cases.LAYERS)
def test_layer_passes_gradcheck(name):
    model = Probe(*built_layer(name))
    model.compile(loss="mse")
    assert model.gradcheck([[0.0]], [1.0], every_entry=False).ok


@pytest.mark.parametrize("name", [n for n, case in cases.LAYERS.items() if len(case.shapes) == 1])
def test_layer_trains_alike_on_every_engine(name):
    if "initial_state" in cases.LAYERS[name].call or name == "lstm states":
        layer, x = nn.LSTM(2, return_sequences=True), recorded(name, "inputs")[0]
    else:
        layer, (x,), _ = built_layer(name)
    model = nn.Sequential([nn.Input(x.shape[1:]), layer, nn.Flatten(), nn.Dense(1)])
    start, results = model.get_weights(), []
    for engine in cases.ENGINES:
        tn.random.set_seed(0)
        model.set_weights(start)
        model.compile(nn.SGD(0.01), "mse", engine=engine)
        model.fit(x, np.arange(len(x)), epochs=2, verbose=0)
        results.append(model.get_weights())
        assert_close(results[-1], results[0])


@pytest.mark.parametrize("name", cases.LOSSES)
def test_loss(name):
    loss, (y, predicted, weights) = cases.LOSSES[name][0](nn), recorded(name, "inputs")
    for what, given in (("plain", None), ("weighted", weights), ("weighted", weights[:, None])):
        p = Tensor(predicted)
        value = loss(y, p, given)
        value.backward()
        assert_close([value.item(), p.grad], recorded(name, what))
    assert tn.gradcheck(lambda p: loss(y, p, weights), predicted).ok


@pytest.mark.parametrize("name", cases.LOSSES_BY_ROW)
def test_a_loss_function_gives_a_value_per_row(name):
    function, (y, p) = cases.LOSSES_BY_ROW[name][0](nn), recorded(name, "inputs")
    assert_close([function(y, p).numpy(), function(y[0], p[0]).numpy()], recorded(name, "outputs"))


def concrete(base):
    """The classes under `base` that have a formula of their own."""
    found = {x for x in BUILT_IN.values() if issubclass(x, base) and x.call is not base.call}
    found = {x for x in found if x.__module__.startswith("tinygrad_nn.nn.")}
    return {x for x in found if x in vars(nn).values()}


def test_every_built_in_has_a_case():
    assert concrete(nn.Layer) - {nn.Model} == {
        type(case.make(nn)) for case in cases.LAYERS.values()
    }
    assert concrete(nn.Loss) == {type(make(nn)) for make, *_ in cases.LOSSES.values()}
    assert set(cases.ACTIVATIONS.split()) == set(nn.activations.BY_NAME)
    optimizers = {type(nn.optimizers.get(make(nn))) for make in cases.OPTIMIZERS.values()}
    assert optimizers == {x for x in BUILT_IN.values() if nn.Optimizer in x.__mro__[1:]}


def test_defaults(rows):
    model = nn.Sequential([nn.Dense(300)])
    assert model.get_weights() == []
    model.compile(loss="mse")
    assert type(model.optimizer) is nn.RMSprop
    assert nn.L2().l2 == nn.L1().l1 == 0.01

    model.build((None, 100))
    kernel, bias = model.get_weights()
    assert (kernel.shape, bias.shape, kernel.dtype) == ((100, 300), (300,), np.float32)
    assert abs(kernel).max() == pytest.approx(np.sqrt(6 / 400), rel=1e-3) and not bias.any()
    kernel[:] = 0
    assert model.get_weights()[0].any()

    model.fit(np.zeros((65, 100)), np.zeros((65, 300)), verbose=0)
    assert model.optimizer.iterations.item() == 3  # one epoch, in batches of 32


def test_plain_probabilities_are_clipped():
    clipped = pytest.approx(-np.log(1e-7))
    assert nn.BinaryCrossentropy()([1], [0.0]).item() == clipped
    assert nn.CategoricalCrossentropy()([[1, 0]], [[0.0, 1.0]]).item() == clipped
    assert nn.SparseCategoricalCrossentropy()([0], [[0.0, 1.0]]).item() == clipped


@pytest.mark.parametrize(
    "name, variance",
    [
        ("glorot_uniform", 2 / (180 + 360)),
        ("glorot_normal", 2 / (180 + 360)),
        ("he_uniform", 2 / 180),
        ("he_normal", 2 / 180),
        ("uniform", 0.1**2 / 12),
        ("normal", 0.05**2),
        ("orthogonal", 1 / 180),
    ],
)
def test_initializer_variance(name, variance):
    assert nn.initializers.get(name)((3, 3, 20, 40)).var() == pytest.approx(variance, rel=0.05)


def test_lstm_starts_out_remembering():
    layer = nn.LSTM(2)
    layer.build((None, 5, 3))
    assert layer.get_weights()[2].tolist() == [0, 0, 1, 1, 0, 0, 0, 0]
