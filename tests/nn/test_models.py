"""Models of any shape: branches, shared layers, several inputs and outputs, steps of one's own."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tests.nn import branching
from tinygrad_nn import nn, tf
from tinygrad_nn.support import storage

A, B = np.random.default_rng(0).normal(size=(2, 12, 3)).astype("float32")
B, Y = B[:, :2], A[:, :1] * 2


def branched(form="lists", **compile):
    model = branching.model(form, tf.keras, nn, np.tanh, **compile)
    model.set_weights(branching.recorded(form, "start").values())
    return model


def reloaded(model, folder, *custom):
    model.save(folder / "model")
    return nn.load_model(folder / "model", custom)


def pair():
    return nn.Input(3, name="a"), nn.Input(shape=(2), name="b")


def joined(**compile):
    a, b = pair()
    model = nn.Model([a, b], nn.Dense(1, name="out")(np.concatenate([a, b], axis=1)))
    model.compile(**{"loss": "mse"} | compile)
    return model


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("form", branching.FORMS)
def test_training_gives_what_keras_gives(form, saved, engine, tmp_path):
    model, expected = branched(form, engine=engine), branching.recorded(form, "end")
    model = reloaded(model, tmp_path) if saved else model
    found = branching.train(model, form)
    assert found.keys() == expected.keys() and model.history.engine == engine
    for name in expected:
        assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-5, err_msg=name)


def test_the_format_2_file_resumes_as_keras_does():
    """It holds the model after the first of the three epochs. Never remake it."""
    model, (x, y, weights) = nn.load_model(branching.FORMAT_2), branching.data("lists")
    expected = branching.recorded("lists", "end")
    model.fit(x, y, batch_size=8, epochs=2, sample_weight=weights, shuffle=False, verbose=0)
    for number, weight in enumerate(model.get_weights()):
        assert_allclose(weight, expected[f"weight {number}"], atol=1e-5)
    assert_allclose(model.evaluate(x, y), expected["evaluate"], rtol=1e-4)


@pytest.mark.parametrize("form", branching.FORMS)
def test_gradcheck(form):
    assert branched(form).gradcheck(*branching.data(form)[:2]).ok


def test_a_loop_of_ones_own_has_the_same_loss():
    model, (x, y, _) = branched(), branching.data("lists")
    assert_allclose(model.compute_loss(x, y).item(), model.evaluate(x, y)[0], rtol=1e-6)
    assert model.trainable_variables == model.variables == model.weights


CUBE = tn.Op("cube", lambda x: x**3, lambda g, out, x: 3 * g * x**2)
FORMULAS = {
    "operators": lambda x: (2 - x) * x / (1 + x**2) + (x > 0),
    "constants": lambda x: tf.constant([1.0, 2.0, 3.0]) * x + np.ones(3) @ np.eye(3),
    "index": lambda x: x[:, ::-1][..., None][:, 1:, 0],
    "methods": lambda x: x.reshape(-1, 3, 1).sum(axis=2).astype(np.float64).clip(-1, 1),
    "lists": lambda x: np.stack(np.split(x, 3, axis=1)[::2], axis=1),
    "einsum": lambda x: np.einsum("ij,ik->ijk", x, x),
    "argmax": lambda x: x * np.argmax(x, axis=1, keepdims=True),
    "activations": lambda x: tf.nn.softmax(tn.relu(x) + nn.activations.gelu(x) * tn.sigmoid(x)),
    "tf": lambda x: tf.linalg.l2_normalize(tf.concat([x, tf.square(x)], axis=1), axis=1),
    "more tf": lambda x: tf.reduce_sum(tf.reshape(tf.cast(x, tf.float64), (-1, 3, 1)), axis=1),
    "own op": CUBE,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_functions_work_on_placeholders(name, tmp_path):
    x = nn.Input(3)
    model, expected = nn.Model(x, FORMULAS[name](x)), FORMULAS[name](tf.constant(A)).numpy()
    assert model.output.shape == (None, *expected.shape[1:])
    model.save(tmp_path / "model")
    for each in model, nn.load_model(tmp_path / "model", {"cube": CUBE}):
        assert_allclose(each.predict(A), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["np.save", "np.load", "print", "np.frompyfunc"])
def test_a_file_can_name_only_listed_functions(name, tmp_path):
    x, path = nn.Input(3), tmp_path / "model"
    nn.Model(x, np.exp(x), name="m").save(path)
    description, arrays = storage.read(path, "model")
    description["layers"]["m"]["config"]["inputs"]["graph"][1][1][0] = name
    storage.write(path, "model", description, arrays)
    with pytest.raises(storage.UnreadableFileError, match=name):
        nn.load_model(path)


def test_any_length_stays_any_length():
    x = nn.Input((None, None, 1))
    small = nn.MaxPooling2D()(nn.Conv2D(2, 3, padding="same")(x))
    model = nn.Model(x, nn.Concatenate()([nn.UpSampling2D()(small), x]))
    assert model.output_shape == (None, None, None, 3)
    assert model.predict(np.ones((2, 6, 10, 1))).shape == (2, 6, 10, 3)


@pytest.mark.parametrize("how", ["made", "grown", "loaded", "copied", "pickled"])
@pytest.mark.parametrize("is_chain", [True, False])
def test_a_model_is_cut_from_another(is_chain, how, tmp_path):
    layers, x = [nn.Dense(4, "tanh", name="first"), nn.Dense(2, name="second")], nn.Input(3)
    if not is_chain:
        whole = nn.Model(x, layers[1](layers[0](x)))
    elif how == "grown":
        whole = nn.Sequential([x])
        whole.add(layers[0]), whole.add(layers[1])
    else:
        (whole := nn.Sequential(layers)).predict(A)
    whole = reloaded(whole, tmp_path) if how == "loaded" else whole
    whole = copy.deepcopy(whole) if how == "copied" else whole
    whole = pickle.loads(pickle.dumps(whole)) if how == "pickled" else whole

    middle, (kernel, bias, *_) = whole.get_layer("first").output, whole.get_weights()
    front, back = nn.Model(whole.inputs, [middle, whole.output]), nn.Model(middle, whole.output)
    hidden, out = front.predict(A)
    assert_allclose(hidden, np.tanh(A @ kernel + bias), atol=1e-6)
    assert_array_equal([back.predict(hidden), out], [whole.predict(A)] * 2)
    assert front.weights == whole.weights and len(front.layer_graph.steps) == 3


def test_models_inside_models(tmp_path, engine):
    tower, (a, b) = nn.Sequential([nn.Dense(3, "tanh"), nn.Dropout(0.5)]), pair()
    inner = joined()
    model = nn.Model([a, b], inner([tower(tower(a)), b]) + inner([a, b]))
    model.compile("adam", "mse", engine=engine)
    expected = inner.predict([tower.predict(tower.predict(A)), B]) + inner.predict([A, B])
    assert_allclose(model.predict([A, B]), expected, atol=1e-6)
    assert model.count_params() == 12 + 6 and tower.layers[0].output.shape.as_list() == [None, 3]
    model.fit([A, B], Y, verbose=0)
    twin = reloaded(model, tmp_path)
    assert twin.fit([A, B], Y, verbose=0).history == model.fit([A, B], Y, verbose=0).history


def test_further_arguments_and_results_of_a_layer():
    attention, x, z = nn.MultiHeadAttention(1, 2), nn.Input((4, 3)), nn.Input((3, 2))
    out, scores = attention(x, value=z, return_attention_scores=True)
    model = nn.Model([x, z], [nn.Dropout(0.5)(out, training=True), scores])
    inputs = [A.reshape(3, 4, 3), B[:9].reshape(3, 3, 2)]
    dropped, found = model.predict(inputs)
    assert_allclose(found, attention(*inputs, return_attention_scores=True)[1].numpy())
    assert (dropped == 0).any()


def test_a_deep_model_needs_no_recursion(tmp_path):
    start = x = nn.Input(3)
    for _ in range(1200):
        x += 1
    model = copy.deepcopy(reloaded(nn.Model(start, x), tmp_path))
    assert model.predict([[0, 1, 2]]).tolist() == [[1200, 1201, 1202]]


def test_frames_are_matched_by_name_in_each_input():
    model, frame = joined(), pd.DataFrame(A, columns=list("xyz"))
    model.fit({"a": frame, "b": B}, {"out": Y}, verbose=0, validation_split=0.25)
    assert_array_equal(model.predict([frame[list("zyx")], B]), model.predict([A, B]))
    assert_array_equal(model([frame[list("zyx")], B]).numpy(), model.predict([A, B]))
    with pytest.raises(ValueError, match="different orders"):
        model.fit([frame, pd.DataFrame(B)[::-1]], Y)


def test_frames_are_matched_by_name_in_subclasses_and_targets(tmp_path):
    class Mirror(nn.Model):
        def __init__(self):
            self.dense = nn.Dense(3)

        def call(self, x):
            return {"l": self.dense(x["a"]), "r": x["b"]}

    frame = pd.DataFrame(A, columns=list("xyz"))
    model, other, turned = Mirror(), Mirror(), frame[list("zyx")]
    model.compile(loss="mse"), other.compile(loss="mse")
    model.fit({"a": frame, "b": B}, {"l": frame, "r": B}, verbose=0)
    other.predict({"a": A, "b": B})
    model.save_weights(tmp_path / "weights")
    other.load_weights(tmp_path / "weights")
    expected = model.evaluate({"a": A, "b": B}, {"l": A, "r": B})
    for each in model, other, reloaded(model, tmp_path, Mirror):
        assert each.evaluate({"a": turned, "b": B}, {"l": turned, "r": B}) == expected
        x = {"a": tn.Tensor(A), "b": tn.Tensor(B)}
        assert each.compute_loss(x, {"l": turned, "r": B}).item() == pytest.approx(expected[0])


def test_a_sequential_takes_dicts_by_the_names_of_its_ends(tmp_path):
    model = nn.Sequential([nn.Input(3, name="a"), nn.Dense(3, name="out")])
    with pytest.raises(ValueError, match=r"'a' \(None, 3\), not \['b'\]"):
        model.predict({"b": A})
    model.compile(loss={"out": "mse"})
    frame = pd.DataFrame(A, columns=list("xyz"))
    model.fit({"a": frame}, {"out": frame}, verbose=0)
    turned, loaded = frame[list("zyx")], reloaded(model, tmp_path)
    assert loaded.evaluate({"a": turned}, {"out": turned}) == model.evaluate(A, A)
    assert_array_equal(model({"a": A}).numpy(), model.predict(A))


@pytest.mark.parametrize("where", ["lambda", "call"])
@pytest.mark.parametrize("what", ["variable", "layer", "new layer"])
def test_weights_that_nothing_holds_are_refused(what, where):
    v, dense = tf.Variable(1.0), nn.Dense(3)
    use = {"variable": lambda x: x * v, "layer": dense, "new layer": lambda x: nn.Dense(3)(x)}[what]

    class Own(nn.Layer):
        def call(self, x):
            return use(x)

    model = nn.Sequential([nn.Dense(3), Own() if where == "call" else nn.Lambda(lambda x: use(x))])
    model.compile(loss="mse")
    with pytest.raises(ValueError, match="does not hold it"):
        model.fit(A, A)
    if what == "layer":
        dense.trainable = False
        assert model.fit(A, A, verbose=0).epoch == [0]


@pytest.mark.parametrize("use", ["predict", "__call__", "fit", "compute_loss"])
@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([B, A], r"input a .*\(12, 2\).*\(None, 3\)|input a .*\(None, 3\).*\(12, 2\)"),
        ([A], r"'b': \(None, 2\).*list of 1"),
        (A, r"'b': \(None, 2\).*\(12, 3\)"),
        ({"a": A, "c": B}, r"'b': \(None, 2\).*'c'"),
        ([A, B[:1]], r"same number of rows.*'b': \(1, 2\)"),
    ],
)
def test_wrong_inputs_are_named(x, message, use):
    with pytest.raises(ValueError, match=message):
        getattr(joined(), use)(x, *[Y] * (use in ("fit", "compute_loss")))


@pytest.mark.parametrize(
    ("wiring", "message"),
    [
        (lambda a, b: nn.Model(a, nn.Dense(1, name="d")(b)), r"d needs <b \(None, 2\)>"),
        (lambda a, b: nn.Model([a, b], a * 2), r"No output depends on .*<b \(None, 2\)>"),
        (lambda a, b: nn.Model([a, a], a * 2), "twice"),
        (lambda a, b: nn.Model(a, nn.Dense(1)), "outputs are an Input, or"),
        (lambda a, b: nn.Add(name="j")([a, b]), r"j cannot take <a \(None, 3\)>, <b \(None, 2\)>"),
        (lambda a, b: list(map(nn.Dense(1, name="d"), (a, b))), r"d cannot take <b \(None, 2\)>"),
        (lambda a, b: nn.Model(a, nn.ReLU(name="a")(a)), "Two layers are named 'a'"),
        (lambda a, b: nn.Model(a, a * tn.Tensor(2.0)), "multiply uses a Tensor"),
        (lambda a, b: nn.Lambda(tn.Tensor(2.0).__mul__, name="f")(a), "f uses a Tensor"),
        (lambda a, b: a.reshape(len(a), 3), "Lambda"),
    ],
)
def test_bad_wiring_is_named(wiring, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wiring(*pair())


@pytest.mark.parametrize(
    ("compile", "targets", "message"),
    [
        ({"loss": ["mse"]}, lambda y: y, r"loss must be .*\['price', 'kind'\]"),
        ({"loss": {"cost": "mse"}}, lambda y: y, r"loss names \['cost'\]"),
        ({"loss": "mse", "metrics": ["mae"]}, lambda y: y, "metrics must be"),
        (None, lambda y: y[0], "y must be a list or dict"),
        (None, lambda y: y[::-1], "Output kind"),
        (None, lambda y: {"price": y[0]}, r"lacks .*\['kind'\]"),
        (None, lambda y: [y[0], y[1][:5]], "21 rows, but y for kind has 5"),
        (None, lambda y: None, "need targets"),
    ],
)
def test_what_does_not_match_the_outputs_is_named(compile, targets, message):
    model, (x, y, _) = branched(), branching.data("lists")
    with pytest.raises(ValueError, match=message):
        if compile:
            model.compile(**compile)
        model.fit(x, targets(y))


def test_an_output_may_have_no_loss():
    model, (x, (price, _), _) = branched(), branching.data("lists")
    model.compile(loss={"price": "mse"})
    assert_allclose(
        model.evaluate(x, {"price": price}), [np.mean((model.predict(x)[0] - price) ** 2)] * 2, 1e-5
    )


class Both(nn.Model):
    def __init__(self):
        self.left, self.right = nn.Dense(1), nn.Dense(1)

    def call(self, x):
        if isinstance(x, dict):
            return {"l": self.left(x["a"]), "r": self.right(x["b"])}
        return self.left(x[0]), self.right(x[1])


@pytest.mark.parametrize(
    ("x", "y", "names"),
    [
        ([A, B], [Y, -Y], ["output_1", "output_2"]),
        ((A, A), (Y, -Y), ["output_1", "output_2"]),
        ({"b": B, "a": A}, {"r": -Y, "l": Y}, ["l", "r"]),
    ],
)
def test_a_subclass_takes_and_returns_nests(x, y, names, tmp_path):
    model = Both()
    model.compile(nn.SGD(0.1, 0.7), "mse")
    history = model.fit(x, y, epochs=60, verbose=0).history
    assert list(history) == ["loss", *(f"{name}_loss" for name in names)]
    first = 0 if names[0] != "l" else "l"
    assert_allclose(reloaded(model, tmp_path, Both).predict(x)[first], Y, atol=0.02)
    assert_allclose(model(x)[first].numpy(), Y, atol=0.02)


class Small(nn.Layer):
    def call(self, x):
        self.add_loss(np.mean(x**2))
        return x


def test_add_loss_alone_trains_without_targets(engine):
    x, small = nn.Input(1), Small()
    model = nn.Model(x, small(small(nn.Dense(1, use_bias=False, kernel_initializer="ones")(x))))
    model.compile(nn.SGD(0.125), engine=engine)  # the loss is 2w², so each step halves w
    history = model.fit([1.0], epochs=3, verbose=0, validation_data=[1.0]).history
    assert history == {"loss": [2, 0.5, 0.125], "val_loss": [0.5, 0.125, 0.03125]}
    assert model.gradcheck([1.0]).ok
    model([[8.0]]), model([[8.0]])
    assert [term.item() for term in model.losses] == [1, 1]


def test_inputs_outside_a_list_are_refused():
    with pytest.raises(ValueError, match="batch_size must be a whole number"):
        joined().fit(A, B, Y)


def test_no_loss_at_all_is_refused():
    with pytest.raises(ValueError, match="no loss"):
        joined(loss=None).fit([A, B], Y)
    with pytest.raises(TypeError, match="inside a layer"):
        joined().add_loss(pair()[0])


class Taped(nn.Model):
    def train_step(self, data):
        x, y = data
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            loss = self.compute_loss(y=y, y_pred=self(x, training=True))
        weights = self.trainable_variables
        self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return {"loss": loss, "slope": tf.reduce_sum(tape.gradient(loss, x))}


def test_a_train_step_with_a_tape(tmp_path, engine):
    x = nn.Input(1)
    model = Taped(x, nn.Dense(1, use_bias=False, kernel_initializer="ones")(x))
    model.compile(nn.SGD(0.25), "mse", engine=engine)
    history = reloaded(model, tmp_path, Taped).fit([1.0], [3.0], epochs=2, verbose=0).history
    assert history == {"loss": [4, 1], "slope": [-4, -4]}


def test_a_train_step_needs_no_call_loss_or_targets():
    class Centre(nn.Model):
        def __init__(self):
            super().__init__()
            self.centre = tf.Variable(np.zeros(3, "float32"))

        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.reduce_sum((data - self.centre) ** 2, axis=1))
            self.optimizer.apply_gradients([(tape.gradient(loss, self.centre), self.centre)])
            return {"spread": loss}

    model = Centre()
    model.compile(nn.SGD(0.5))
    assert list(model.fit(A, verbose=0).history) == ["spread"]
    assert_allclose(model.centre.numpy(), A.mean(0), atol=1e-6)


def test_the_summary_and_the_picture_show_the_wiring(capsys):
    model = branched()
    model.summary()
    lines = capsys.readouterr().out.splitlines()
    first, second = (line.split() for line in lines if line.startswith("shared"))
    assert (first[-2:], second[-2:]) == (["25", "a"], ["shared", "before"])
    diagram = model.describe()
    arrows = {(diagram.boxes[x.tail].title, diagram.boxes[x.head].title) for x in diagram.arrows}
    assert {("a", "shared"), ("before", "shared"), ("shared", "multiply")} <= arrows
    assert len(diagram.arrows) == 15
