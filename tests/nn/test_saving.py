"""Saved models resume exactly, and files are never trusted."""

import copy
import functools
import json
import pickle
import subprocess
import sys
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import tinygrad_nn as tn
from tests.nn import cases
from tests.nn.cases import FORMAT_1, recorded
from tinygrad_nn import Tensor, nn
from tinygrad_nn.nn.component import BUILT_IN
from tinygrad_nn.nn.saving.models import untrained_copy
from tinygrad_nn.support import storage
from tinygrad_nn.support.nested import leaves


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def reloaded(model, path, *custom):
    model.save(path)
    return nn.load_model(path, custom)


def assert_same_weights(one, other):
    for a, b in zip(one.get_weights(), other.get_weights(), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def demanding(engine):
    tn.random.set_seed(3)
    shared = nn.Dense(5, "tanh", kernel_regularizer=nn.L2(0.03))
    layers = [nn.Dense(5, trainable=False), shared, nn.BatchNormalization(), nn.Dropout(0.3)]
    model = nn.Sequential([*layers, nn.Residual([shared]), nn.Dense(3, "softmax")])
    optimizer = nn.AdamW(nn.CosineDecay(0.05, 12), clipnorm=1.0)
    metrics = ["accuracy", nn.Recall(0.3, class_id=2)]
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=metrics, engine=engine)
    return model


@pytest.mark.parametrize("how", ["file", "checkpoint", "deepcopy", "pickle"])
def test_resuming_equals_never_stopping(how, engine, rows, path):
    X, y = pd.DataFrame(rows[0], columns=list("abcd")), rows[1]
    whole = demanding(engine)
    expected = whole.fit(X, y, 7, epochs=4, verbose=0).history

    model = demanding(engine)
    model.fit(X, y, 7, epochs=2, verbose=0, callbacks=nn.ModelCheckpoint(path))
    if how == "pickle":
        content = pickle.dumps(model)
    elif how == "file":
        model.save(path)
    tn.random.set_seed(99)  # as in a new process
    if how == "deepcopy":
        resumed = copy.deepcopy(model)
    else:
        resumed = pickle.loads(content) if how == "pickle" else nn.load_model(path)

    history = resumed.fit(X.iloc[:, ::-1], y, 7, epochs=4, initial_epoch=2, verbose=0)
    assert history.history == {name: values[2:] for name, values in expected.items()}
    assert history.engine == engine and model.optimizer.iterations.item() == 6
    assert_same_weights(resumed, whole)


def test_joblib_workers(rows):
    class Halved(nn.Layer):  # local, as in a notebook, so that it travels by value
        def build(self, input_shape):
            self.shift = self.add_weight(input_shape[-1:], "zeros")

        def call(self, x, training):
            return x / 2 + self.shift * training

    def train(model):
        model.fit(*rows, 7, verbose=0)
        return model

    own = nn.Sequential([nn.Dense(1), Halved()])
    own.compile("adam", "mse")
    models = [train(demanding("numpy")), train(own)]
    with joblib.Parallel(2) as parallel:
        returned = parallel(map(joblib.delayed(train), models))
    for theirs, model in zip(returned, models, strict=True):
        assert_same_weights(theirs, train(model))


@pytest.mark.parametrize("name", cases.LAYERS)
def test_each_layer_keeps_its_settings(name, path):
    case, inputs = cases.LAYERS[name], recorded(name, "inputs")
    layer = case.make(nn)
    layer(*case.arguments(inputs), **case.call)
    layer.set_weights(recorded(name, "weights"))
    (loaded,) = reloaded(nn.Sequential([layer]), path).layers
    assert (loaded.name, loaded.output_shape) == (layer.name, layer.output_shape)
    outputs = leaves(loaded(*case.arguments(inputs), **case.call))
    for out, expected in zip(outputs, recorded(name, "outputs"), strict=True):
        np.testing.assert_allclose(out.numpy(), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", cases.FITS)
def test_each_way_to_train_keeps_its_settings(name, path):
    model = cases.compiled(cases.FITS[name], nn, engine="eager")
    model.set_weights(recorded(name, "weights"))
    model = reloaded(model, path)
    history = cases.five_epochs(cases.FITS[name], nn, model, *recorded(name, "inputs")).history
    for figure, values in history.items():
        np.testing.assert_allclose(values, *recorded(name, figure), rtol=1e-4)


def test_odd_but_honest_models(path, rows):
    assert reloaded(nn.Sequential([nn.Dense(np.int64(2))]), path).predict(rows[0]).shape == (20, 2)
    wide = nn.MLP([4, 2], dtype="float64", kernel_initializer=nn.Constant(np.ones((4, 2)) / 3))
    assert_same_weights(reloaded(wide, path), wide)

    twins = [nn.Sequential([nn.Dense(4, name="权重/a")], name=name) for name in "xy"]
    model = nn.Sequential([nn.Input((4,)), *twins])
    model.trainable = False
    twins[1].trainable = True
    twins[1].layers[0].bias.requires_grad = False
    loaded = reloaded(model, path)
    assert_same_weights(loaded, model)
    assert [w.requires_grad for w in loaded.weights] == [False, False, True, False]
    loaded.trainable = True
    assert len(loaded.trainable_weights) == 4


def test_new_layers_do_not_take_the_names_of_loaded_ones(path):
    upcoming = f"dense_{int(nn.MLP([1, 1, 1]).layers[1].name.split('_')[1]) + 3}"
    model = reloaded(nn.Sequential([nn.Dense(1, name=upcoming)]), path)
    for _ in range(3):
        model.add(nn.Dense(1))
    assert len({layer.name for layer in model.layers}) == 4


# The format-1 file holds the weights and Adam's state after three steps of Keras. Never remake it.


def test_format_1_predicts_and_resumes_as_keras_does(engine):
    model, (X, y) = nn.load_model(FORMAT_1), recorded("format 1", "inputs")
    np.testing.assert_allclose(model.predict(X), *recorded("format 1", "predict"), atol=1e-5)
    assert model.generator.random() == np.random.default_rng(2027).random()

    dropout = model.get_layer("dropout")
    assert dropout.rate == 0.25
    dropout.rate, model.engine = 0.0, engine  # Keras's random draws are not ours
    history = model.fit(X, y, batch_size=4, shuffle=False, verbose=0).history
    np.testing.assert_allclose(history["loss"], *recorded("format 1", "loss"), rtol=1e-4)
    for ours, theirs in zip(model.get_weights(), recorded("format 1", "after"), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_format_1_holds_many_layers_in_plain_json():
    with safe_open(FORMAT_1, "np") as file:
        layers = json.loads(file.metadata()["tinygrad_nn"])["description"]["layers"]
    every = {type(case.make(nn)).__name__ for case in cases.LAYERS.values()}
    held = {entry["class"] for entry in layers.values()}
    assert held <= every and len(held) == 23
    assert layers["conv2d"]["config"]["kernel_size"] == [2, 2]


def edited(path, edit):
    description, arrays = storage.read(FORMAT_1, "model")
    edit(description)
    storage.write(path, "model", description, arrays)
    return path


def test_later_versions_may_add_arguments_and_rename_attributes(path):
    def as_if_older(description):
        del description["layers"]["lstm"]["config"]["unit_forget_bias"]
        description["layers"]["lstm"]["weights"][0]["name"] = "old_name"

    assert_same_weights(nn.load_model(edited(path, as_if_older)), nn.load_model(FORMAT_1))


def test_a_model_compiled_for_numba_opens_without_it(path, monkeypatch):
    model, X = nn.MLP([2, 1]), np.ones((64, 2))
    model.compile(loss="mse")
    model.engine = "numba"
    model.save(path)
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    loaded, (kernel, bias) = nn.load_model(path), model.get_weights()
    np.testing.assert_allclose(loaded.predict(X, batch_size=1), X @ kernel + bias, rtol=1e-5)
    assert loaded.fit(X, X[:, 0], verbose=0).engine == "numpy"


KILLED_HALF_WAY = """
import os, resource, signal, sys
from tinygrad_nn import nn
model = nn.MLP([100, 100])
model.save(sys.argv[1] + ".whole")
half = os.path.getsize(sys.argv[1] + ".whole") // 2
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (half, half))  # the system kills it at this byte
model.save(sys.argv[1])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX file size limits")
def test_a_save_killed_half_way_keeps_the_old_file(path):
    old = nn.MLP([2, 3])
    old.save(path)
    assert subprocess.run([sys.executable, "-c", KILLED_HALF_WAY, path]).returncode < 0
    assert_same_weights(nn.load_model(path), old)


def refusal(path):
    with pytest.raises(storage.UnreadableFileError, match=path.name) as caught:
        nn.load_model(path)
    return str(caught.value)


def test_cut_foreign_and_newer_files(path):
    whole = FORMAT_1.read_bytes()
    for content in (b"", whole[:5], whole[:900], whole[:-1], pickle.dumps({"weights": [1.0]})):
        path.write_bytes(content)
        assert "cut short" in refusal(path)
    save_file({"w": np.ones(1)}, path)
    assert "did not save" in refusal(path)
    save_file({}, path, {"tinygrad_nn": '{"format": 2}'})
    assert "newer" in refusal(path)
    assert "load_tree" in refusal(cases.FIXTURES / "tree_format_1.safetensors")


def configured(layer, **settings):
    return lambda description: description["layers"][layer]["config"].update(settings)


def noted(layer, **notes):
    return lambda description: description["layers"][layer].update(notes)


@pytest.mark.parametrize(
    "edit",
    [
        configured("dense", units=10**8),
        configured("lstm", units=10**4),
        configured("embedding", input_dim=10**8),
        configured("conv2d", kernel_size=[10**4, 10**4]),
        configured("multi_head_attention", num_heads=10**7),
        configured("position_embedding", sequence_length=10**8),
        noted("batch_normalization", input_shapes=[[None, 10**8]]),
    ],
)
def test_a_greedy_file_is_refused_before_it_gets_memory(edit, path):
    edited(path, edit)
    tracemalloc.start()
    try:
        assert "more weights than it holds" in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "edit",
    [
        configured("residual", layers=[{"layer": "residual"}]),
        configured("residual", layers=[{"layer": "absent"}]),
        configured("dense", units=5),
        configured("dense", activation={"eval": "1"}),
        noted("dense", weights=[]),
        noted("dense", dtype="object"),
        noted("dense", input_shapes=None),
        noted("dense", **{"class": "Adam", "config": {}}),
        lambda description: description.update(model="dense"),
        lambda description: description["layers"]["lstm"]["weights"][0]["optimizer"].pop(),
        lambda description: description["training"].update(optimizer={"function": "relu"}),
        lambda description: description["random"].update(state="-0x1"),
    ],
)
def test_a_damaged_description_is_refused(edit, path):
    assert refusal(edited(path, edit)).startswith("Cannot load")


@pytest.mark.parametrize("name", ["planted", "planted.run", "print", "load_model", "Tensor"])
@pytest.mark.parametrize("kind", ["class", "function", "text"])
def test_nothing_that_a_file_names_is_imported_or_called(kind, name, path, monkeypatch, capsys):
    (path.parent / "planted.py").write_text("print('imported')\ndef run(): print('called')")
    monkeypatch.syspath_prepend(path.parent)
    setting = name if kind == "text" else {kind: name, "config": {}}
    assert name in refusal(edited(path, configured("dense", activation=setting)))
    assert "planted" not in sys.modules and not capsys.readouterr().out


def swish(x):
    return x * tn.sigmoid(x)


def quartic(y_true, y_pred):
    return (y_pred - y_true) ** 4


class Dense(nn.Layer):  # named like a built-in, on purpose
    def __init__(self, sizes, options):
        self.sizes, self.options = sizes, options

    def build(self, input_shape):
        self.inner = nn.MLP([input_shape[-1], *self.sizes], **self.options)
        self.gain = Tensor(1.0)

    def call(self, x):
        return self.inner(x) * self.gain


class Head(nn.Sequential):
    def __init__(self, units):
        super().__init__([nn.Dropout(0.1), nn.Dense(units)])


class Net(nn.Model):
    order = ("left", "right")

    def __init__(self, body):
        self.body = body
        for side in self.order:
            setattr(self, side, Head(1))

    def call(self, x):
        return self.left(self.body(x)) - 2 * self.right(self.body(x))


def test_classes_of_ones_own_are_passed_in(path, rows, monkeypatch):
    model = Net(Dense((3, 2), {"activation": swish}))
    model.compile("adam", quartic, metrics=[quartic])
    model.fit(*rows, 7, verbose=0)
    model.save(path)
    assert "custom_objects={'Net'" in refusal(path)
    with pytest.raises(ValueError, match="'Dense', which is not built in"):
        nn.load_model(path, Net)
    assert not hasattr(nn.load_model(path, [Net, Dense, swish], compile=False), "loss")

    loaded = nn.load_model(path, {"Net": Net, "Dense": Dense, "swish": swish, "quartic": quartic})
    assert loaded.body.sizes == (3, 2) and BUILT_IN["Dense"] is nn.Dense
    monkeypatch.setattr(Net, "order", ("right", "left"))  # the user has since tidied the class
    tidied = nn.load_model(path, [Net, Dense, swish, quartic])
    np.testing.assert_array_equal(tidied.predict(rows[0]), model.predict(rows[0]))
    assert loaded.fit(*rows, 7, verbose=0).history == model.fit(*rows, 7, verbose=0).history


def test_what_could_not_be_loaded_is_not_saved(path):
    grown, tied, swapped, attached = Head(2), *(nn.MLP([2, 2, 2]) for _ in range(3))
    swapped.layers[0].kernel = Tensor(np.ones((2, 3)))
    attached.extra = nn.Dense(1)
    grown.add(nn.Dense(1))
    tied.layers[1].kernel = tied.layers[0].kernel
    path.write_text("the old file")
    for model in (grown, tied, swapped, attached):
        with pytest.raises(ValueError, match="Cannot save"):
            model.save(path)
    assert path.read_text() == "the old file"


class Cooled(nn.Model):
    def __init__(self, temperature=1.0):
        self.temperature, self.leak = temperature, nn.LeakyReLU(0.5)

    def call(self, x):
        return self.leak(x) / self.temperature


def test_a_setting_changed_since_init_is_never_lost(tmp_path):
    path, model = tmp_path / "model", Cooled()
    model.temperature = 0.25
    model.save(path)
    assert nn.load_model(path, [Cooled]).predict([[-1.0]]).item() == -2

    model.leak.negative_slope = 0.1
    with pytest.raises(ValueError, match="negative_slope"):
        model.save(path)


class Projection(nn.Layer):
    """x @ B, where B is made from whatever `kept` holds."""

    def build(self, input_shape):
        self.kept = self.draw(np.random.default_rng())

    def call(self, x):
        return x @ self.matrix(self.kept)


def projection(draw, matrix):
    cls = type("Own", (Projection,), {"draw": staticmethod(draw), "matrix": staticmethod(matrix)})
    return nn.Sequential([nn.Input((4,)), cls()]), cls


KEPT = {
    "array": (lambda rng: rng.normal(size=(4, 2)), lambda B: B),
    "list": (lambda rng: list(rng.normal(size=(4, 2))), np.stack),
    "dict": (lambda rng: {3: (rng.normal(size=(4, 2)), "x")}, lambda kept: kept[3][0]),
    "tensor": (lambda rng: Tensor(rng.normal(size=(4, 2)), False), lambda B: B.numpy()),
    "number": (lambda rng: rng.random(), lambda n: n * np.eye(4)),
    "order": (lambda rng: rng.permutation(4), lambda order: np.eye(4)[order]),
    "generator": (lambda rng: rng, lambda rng: rng.normal(size=(4, 2))),
}


@pytest.mark.parametrize("kind", KEPT)
def test_plain_data_in_a_layer_is_saved(kind, path, rows):
    model, cls = projection(*KEPT[kind])
    loaded = reloaded(model, path, cls)
    np.testing.assert_array_equal(loaded(rows[0]).numpy(), model(rows[0]).numpy())


@pytest.mark.parametrize(
    "hide",
    [lambda B: lambda: B, lambda B: functools.partial(np.copy, B), lambda B: B.copy],
)
def test_other_state_must_come_back_the_same(hide, path):
    model, cls = projection(lambda rng: hide(np.eye(4)), lambda get: get())
    assert reloaded(model, path, cls).predict(np.eye(4)).tolist() == np.eye(4).tolist()
    model, cls = projection(lambda rng: hide(rng.normal(size=(4, 2))), lambda get: get())
    with pytest.raises(ValueError, match="kept of .* would come back different"):
        model.save(path)


@pytest.mark.parametrize("how", ["save", "save_weights"])
def test_weights_load_into_the_same_layers(how, path, rows):
    old, new = (projection(*KEPT["list"])[0] for _ in range(2))
    old.add(nn.Dense(3)), new.add(nn.Dense(3))
    getattr(old, how)(path)
    new.load_weights(path)
    np.testing.assert_array_equal(new.predict(rows[0]), old.predict(rows[0]))

    nn.MLP([2, 3]).save_weights(path)
    assert "only weights" in refusal(path)
    with pytest.raises(ValueError, match=r"\(2, 4\), \(4,\)\], not \[\(2, 3\)"):
        nn.MLP([2, 4]).load_weights(path)


def scaled(x, k):
    return x * k


def test_a_function_with_no_name_is_found_in_a_list(path):
    triple = functools.partial(scaled, k=3)
    model = nn.Sequential([nn.Input((1,)), nn.Lambda(triple)])
    assert reloaded(model, path, triple).predict([[2.0]]).item() == 6


class Scaled(nn.Layer):
    def __init__(self, k):
        self.k = k

    def call(self, x):
        return x * self.k


@pytest.mark.parametrize("make", [Scaled, lambda k: nn.Lambda(scaled, arguments={"k": k})])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_weight_that_came_as_an_argument_is_saved(make, frozen, path):
    model = nn.Sequential([nn.Input((1,)), make(Tensor(1.0))])
    model.compile(nn.SGD(0.25), "mse")
    model.fit([[1.0]], [[5.0]], verbose=0)  # each step halves the distance to 5
    model.trainable = not frozen
    loaded = reloaded(model, path, scaled, Scaled)
    assert (loaded.predict([[1.0]]).item(), loaded.weights[0].trainable) == (3, not frozen)
    loaded.trainable = True
    loaded.fit([[1.0]], [[5.0]], verbose=0)
    assert [w.item() for w in loaded.weights] == [4]

    shared = Tensor(1.0)
    with pytest.raises(ValueError, match="was shared"):
        nn.Sequential([nn.Input((1,)), make(shared), make(shared)]).save(path)
    with pytest.raises(TypeError, match="setting"):  # it would start from what has been learned
        untrained_copy(model)


def test_results_and_further_optimisers_do_not_stop_a_save(path, rows):
    class Looked(nn.Model):
        def __init__(self):
            self.dense = nn.Dense(1)

        def call(self, x):
            self.seen = [self.dense(x)]
            return self.seen[0]

    model = Looked()
    expected, model.other = model(rows[0]).numpy(), nn.Adam()
    np.testing.assert_array_equal(reloaded(model, path, Looked).predict(rows[0]), expected)
