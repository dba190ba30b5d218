import base64
import html
import re

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import datasets, diagnose, nn

pandas = pytest.importorskip("pandas")
LOGITS = nn.SparseCategoricalCrossentropy(from_logits=True)
PLANE = np.random.default_rng(0).normal(size=(60, 2))
QUADRANT = 2 * (PLANE[:, 0] > 0) + (PLANE[:, 1] > 0)


@pytest.fixture(autouse=True)
def seeded():
    tn.random.set_seed(0)


def watched(model, loss, X, y, epochs=3, rate=0.1, split=0.0, **options):
    model.compile(nn.SGD(rate), loss, engine="eager")
    watch = diagnose.Watch(X, y, **options)
    model.fit(X, y, epochs=epochs, validation_split=split, callbacks=[watch], verbose=0)
    return watch


def epochs_of(watch):
    return [frame["epoch"] for frame in watch.frames]


def values(tile):
    return np.frombuffer(base64.b64decode(tile["bytes"]), np.int8).reshape(tile["shape"]) / 127


class Noise(nn.Layer):
    def call(self, x):
        return x + np.random.normal(0, 0.01, x.shape)


@pytest.mark.parametrize("engine", ["auto", "eager", "numpy", "numba"])
def test_watching_changes_no_result(engine):
    if engine == "numba":
        pytest.importorskip("llvmlite")

    def run(callbacks):
        tn.random.set_seed(1)
        np.random.seed(1)
        middle = [nn.BatchNormalization(), nn.Dropout(0.3), *[Noise()] * (engine == "eager")]
        model = nn.Sequential([nn.Dense(5, "relu"), *middle, nn.Dense(4)])
        model.compile(nn.Adam(0.05), LOGITS, metrics=["accuracy"], engine=engine)
        history = model.fit(
            PLANE, QUADRANT, 16, 12, verbose=0, validation_split=0.2, callbacks=callbacks
        )
        for watch in callbacks:
            watch.html()
        assert all(weight.grad is None for weight in model.weights)
        draws = model.generator.random(), tn.random.generator().random(), np.random.random()
        names_used = int(nn.Dense(1).name.split("_")[1]) - int(model.layers[-1].name.split("_")[1])
        weights = [weight.tolist() for weight in model.get_weights()]
        return weights, history.history, history.engine, draws, names_used

    assert run([diagnose.Watch(PLANE, QUADRANT)]) == run([])


def test_a_loop_of_your_own_keeps_its_gradients_and_gets_the_numbers_of_calculus():
    model = nn.MLP([1, 1], use_bias=False)
    model.set_weights([[[1.0]]])
    (w,) = model.weights
    model.compile(loss=lambda y, out: (out - y) ** 2 + 0 * w.sum())  # it reaches past any copy
    watch = diagnose.Watch([1], [3], validation_data=([2], [0]))
    for _ in range(40):
        model.compute_loss([[1]], [3]).backward()
        grad = w.grad.item()
        w.data -= 0.025 * w.grad
        watch.record(model)
        assert w.grad.item() == grad
    model.set_weights([[[99.0]]])  # too late to be seen

    assert epochs_of(watch)[0] == 1 and epochs_of(watch)[-1] == 40
    for frame in watch.frames[1:]:
        before, now = (3 - 2 * 0.95 ** (frame["epoch"] - back) for back in (1, 0))
        (layer,) = frame["layers"]
        found = [layer["gradient"], layer["update"], *frame["figures"].values()]
        expected = [2 * (3 - now), (now - before) / now, (3 - now) ** 2, (2 * now) ** 2]
        assert found == pytest.approx(expected, rel=1e-3)


def test_the_verdict_is_on_the_rows_that_fit_held_out():
    model = nn.MLP([1, 1])
    model.set_weights([[[1]], [0]])
    watch = watched(model, "mse", [1, 2, 3, 4], [2, 3, 7, 8], rate=0, split=0.5)
    assert "is 0.5 on 2 examples. J_cv is 8 on 2.\nHigh variance." in watch.diagnosis
    assert "give validation_data" in watched(model, "mse", [1], [1]).diagnosis


def test_the_words_give_reasons_for_doubt():
    model = nn.MLP([1, 1], output_activation="sigmoid")
    model.set_weights([[[1]], [0]])
    cv = [1, 2, 3, -1], [1, 1, 0, 0]
    few = watched(model, "binary_crossentropy", [1, -1], [1, 0], 20, 1, validation_data=cv)
    assert "could be chance" in few.diagnosis and "sign of overfitting" in few.diagnosis
    many = tuple(np.tile(part, 100) for part in cv)
    sure = watched(model, "binary_crossentropy", [1, -1], [1, 0], rate=0, validation_data=many)
    assert sure.diagnosis.endswith("larger lambda.") and "loss" not in sure.diagnosis
    wrong = watched(model, "binary_crossentropy", [1, -1], [1, 1], rate=0, validation_data=cv)
    assert "(if not, pass baseline=): High bias." in wrong.diagnosis
    assert "still falling" in watched(nn.MLP([1, 1]), "mse", [1], [9], 10, 0.02).diagnosis


def test_a_second_fit_goes_on_and_another_model_is_refused():
    model = nn.MLP([1, 1])
    model.compile(loss="mse")
    watch = diagnose.Watch([1], [2])
    with pytest.raises(ValueError, match="Nothing is recorded"):
        watch.html()
    model.fit([1], [2], epochs=12, initial_epoch=10, callbacks=[watch], verbose=0)
    model.fit([1], [2], epochs=2, callbacks=[watch], verbose=0)
    assert epochs_of(watch) == [10, 11, 12, 13, 14]
    with pytest.raises(ValueError, match="one for each model"):
        watch.record(nn.MLP([1, 1]))
    with pytest.raises(ValueError, match="2 rows"):
        diagnose.Watch([[1], [2]], [1, 2, 3]).record(model)


def test_maps_lie_as_the_plane_does():
    model = nn.MLP([2, 3, 4])
    model.layers[0].set_weights([[[1, 0, 0], [0, 1, 0]], [0, 0, -1]])
    model.layers[1].set_weights([[[0, 0, 1, 1], [0, 1, 0, 1], [0] * 4], [0.3, 0.2, 0.2, 0]])
    frame = watched(model, LOGITS, PLANE, QUADRANT, rate=0).frames[-1]
    corners = np.reshape(frame["planes"][0]["classes"], (60, 60))[::59, ::59]
    assert corners.tolist() == [[1, 3], [0, 2]]
    right, top, dead = (values(tile)[::29, ::29] > 0 for tile in frame["network"][0]["maps"])
    assert right.tolist() == [[0, 1], [0, 1]] and top.tolist() == [[1, 1], [0, 0]]
    assert not dead.any()


def test_the_worst_mistakes_come_first():
    model = nn.MLP([64, 2])
    model.set_weights([np.eye(64, 2, 1), [0, 0]])  # the first pixel speaks for class 1
    X = np.outer([1, 3, -2, 5], np.eye(64)[0])
    frame = watched(model, LOGITS, X, [0, 0, 1, 1], rate=0).frames[-1]
    found = [(m["true"], m["said"], m["score"]) for m in frame["mistakes"]]
    sure = [pytest.approx(1 / (1 + np.exp(-z))) for z in (3, 2, 1)]
    assert found == list(zip([0, 1, 0], [1, 0, 1], sure, strict=True))
    assert values(frame["filters"][1]).tolist() == np.eye(64)[0].reshape(8, 8).tolist()


@pytest.mark.parametrize("shape", [(2,), (40, 40, 3)])
def test_the_page_stays_small(shape):
    X = np.random.default_rng(0).normal(size=(14, *shape))
    layers = [nn.Dense(32, "tanh", name=f"{i}" + "权" * 9999) for i in range(5)]
    model = nn.Sequential([nn.Input(shape), nn.Flatten(), *layers, nn.Dense(4)])
    watch = watched(model, "mse", X, np.ones((14, 4)), epochs=1)
    for _ in range(7):
        model.fit(X, np.ones((14, 4)), epochs=9, callbacks=[watch], verbose=0)
    assert len(watch._repr_html_().encode()) < 5e6
    assert len(watch.frames) <= 60 and epochs_of(watch)[0] == 0 and epochs_of(watch)[-1] == 64


def blown_up():
    with pytest.warns(RuntimeWarning, match="NaN or inf"):
        return watched(nn.MLP([2, 1]), "mse", PLANE, QUADRANT, epochs=99, rate=50)


def by_hand():
    """Not compiled, and NaN at the end."""
    model, watch = nn.MLP([2, 3, 4]), diagnose.Watch(PLANE, QUADRANT)
    for factor in (1, 1e30, np.nan):
        for weight in model.weights:
            weight.data *= factor
        watch.record(model)
    return watch


def digits(*layers, shape=(400,)):
    X, y = (part[::50] for part in datasets.digits())
    return watched(nn.Sequential([*layers, nn.Dense(10)]), LOGITS, X.reshape(-1, *shape), y)


def tokens():
    model = nn.Sequential([nn.Embedding(4, 3), nn.LSTM(3), nn.Dense(4)])
    return watched(model, LOGITS, np.column_stack([QUADRANT] * 2), QUADRANT)


def dead():
    model = nn.MLP([2, 4, 1], bias_initializer=nn.initializers.Constant(-9))
    return watched(model, "mse", PLANE, QUADRANT)


def wired(outputs):
    a, b = nn.Input((2,)), nn.Input((1,))
    joined = np.concatenate([nn.Dense(3, "relu", name="tower")(a), b], axis=1)
    model = nn.Model([a, b], [nn.Dense(1, name=name)(joined) for name in outputs])
    y = [PLANE[:, 1]] * 2 if outputs[1:] else PLANE[:, 1]
    return watched(model, "mse", [PLANE, PLANE[:, :1]], y, split=0.2)


def test_wired_models_have_a_gradient_in_each_layer_and_weights_between_neurons():
    layers = wired(["price", "size"]).frames[-1]["layers"]
    assert [row["name"] for row in layers if row["gradient"] > 0] == ["tower", "price", "size"]
    x = nn.Input((2,))
    model = nn.Model(x, nn.Dense(1)(nn.Dense(3, "relu")(x)))
    network = watched(model, "mse", PLANE, QUADRANT).frames[-1]["network"]
    assert [column["weights"] for column in network] == [w.tolist() for w in model.weights[::2]]


KINDS = {
    "two inputs": (lambda: wired(["price"]), ["tower", "validation", "J_cv"]),
    "two outputs": (lambda: wired(["price", "size"]), ["size_loss", "a single output"]),
    "classes": (
        lambda: watched(nn.MLP([2, 20, 4]), LOGITS, PLANE, QUADRANT, split=0.2),
        ["Decision regions", "each neuron", "8 of 20", "validation", "J_cv"],
    ),
    "labels": (
        lambda: watched(nn.MLP([2, 2], "relu", "sigmoid"), "binary_crossentropy", PLANE, PLANE > 0),
        ["Decision regions", "output 2", "yes"],
    ),
    "curve": (lambda: watched(nn.MLP([1, 4, 1]), "mse", *PLANE.T), ["The fitted curve"]),
    "rows": (digits, ["The weights of", "each of 10 units", "The worst mistakes", "said"]),
    "filters": (
        lambda: digits(nn.Conv2D(3, 5), nn.Flatten(), shape=(20, 20, 1)),
        ["each of 3 units", "The worst mistakes"],
    ),
    "tokens": (tokens, ["embedding", "lstm"]),
    "dead": (dead, ["Predictions", "100% of the ReLUs are dead"]),
    "deep": (
        lambda: watched(nn.MLP([2, *[3] * 10, 4], "sigmoid"), LOGITS, PLANE, QUADRANT),
        ["The gradient vanishes", "7 of 11 layers"],
    ),
    "diverged": (blown_up, ["diverged"]),
    "by hand": (by_hand, ["diverged", "The weights are NaN", "Misclassification rate"]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_page_fits_and_slides(kind, tab, tmp_path):
    make, expected = KINDS[kind]
    watch = make()
    tab.on("console", lambda message: expected.append(f"no complaint, not {message.text}"))
    tab.goto(watch.save(tmp_path / "training.html").as_uri())
    for width in (390, 1024, 1280):
        tab.set_viewport_size({"width": width, "height": 720})
        for position in (0, 1, len(watch.frames) - 1):
            tab.fill("#slider", str(position))
            assert tab.text_content("#epoch").startswith(f"Epoch {epochs_of(watch)[position]} of")
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
        text = tab.text_content("main")
        assert [words for words in expected if words not in text] == []
        assert "undefined" not in text and ("vanishes" in text) == (kind == "deep")


def test_play_runs_to_the_end_in_either_theme(tab):
    tab.set_content(KINDS["curve"][0]().html())
    last = tab.inner_html("#left")
    tab.click("#play")
    tab.wait_for_selector("#play:text-is('Pause')", timeout=2000)
    tab.wait_for_selector("#play:text-is('Play')", timeout=5000)
    assert tab.text_content("#epoch") == "Epoch 3 of 3" and tab.inner_html("#left") == last
    tab.press("#slider", "Home")
    assert tab.inner_html("#left") != last
    tab.emulate_media(color_scheme="dark")
    background = tab.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 50


def test_names_stay_text(tab):
    names = ["</script>", "<b>b</b>", "{{data}}", "<!--", "&amp;权"]
    X = pandas.DataFrame(PLANE, columns=names[:2])
    model = nn.Sequential([nn.Dense(1, "sigmoid", name=names[2])])
    watch = watched(model, "binary_crossentropy", X, X[names[0]] > 0, class_names=names[3:])
    tab.set_content(watch._repr_html_())
    text = tab.frame_locator("iframe").locator("main").text_content()
    assert [name for name in names if name not in text] == []


NOTEBOOK = """
import time
from tinygrad_nn import diagnose, nn

class Slow(nn.Callback):
    def on_epoch_end(self, epoch, logs):
        time.sleep(1.1 * (epoch == 1))

model, watch = nn.MLP([1, 1]), diagnose.Watch([1, 2], [2, 4])
model.compile(loss="mse")
history = model.fit([1, 2], [2, 4], epochs=4, callbacks=[Slow(), watch])
"""


def test_a_notebook_has_one_page_that_is_redrawn_during_fit():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    shown = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *where):
            if page := message["content"].get("data", {}).get("text/html"):
                epochs = re.findall(r'"epoch": (\d+)', html.unescape(page))
                shown.append((message["msg_type"], int(epochs[-1])))
            return super().process_message(message, *where)

    cells = [nbformat.v4.new_code_cell(source) for source in (NOTEBOOK, "watch")]
    Client(nbformat.v4.new_notebook(cells=cells), timeout=60).execute()
    assert shown[0] in [("display_data", 1), ("display_data", 2)]
    assert shown[-2:] == [("update_display_data", 4), ("execute_result", 4)]
    assert sum(output.output_type == "display_data" for output in cells[0].outputs) == 1
