"""An argument means what it means in Keras, in the same position, or is refused."""

import ast
import json
import pickle

import numpy as np
import pytest

from tests.nn import signatures
from tinygrad_nn import nn
from tinygrad_nn.tf import keras

THEIRS = json.loads(signatures.RECORDING.read_text())
OURS = signatures.public(keras)
SHARED = [path for path in OURS if path in THEIRS["signatures"]]

SYNONYMS = {
    "x": {"inputs", "sequences", "data"},
    "path": {"filepath"},
    "dtype": {"value"},  # of set_floatx
    "arrays": {"weights"},
    "pairs": {"grads_and_vars"},
}

# Each refuses the values that Keras takes there, as a test below shows.
OTHER_POSITIONS = {"CosineDecay", "Mean"}

OTHER_DEFAULTS = {
    "Huber(name)": "'huber', the name that it is asked for by",
    "Mean(name)": "the name of the function that it averages",
    "Precision(thresholds)": "0.5, which Keras's None stands for",
    "Recall(thresholds)": "likewise",
    "add_weight(initializer)": "'glorot_uniform', likewise",
    "add_weight(shape)": "(), likewise",
    "fit(batch_size)": "32, likewise",
    "fit(verbose)": "1, which Keras's 'auto' stands for",
    "evaluate(verbose)": "0: it is over too soon to need a progress bar",
    "predict(verbose)": "likewise",
}


def split(described):
    """The names that have a position, and each default."""
    parts = [text.partition("=") for text in described if text]
    defaults = {name.lstrip("*"): value for name, _, value in parts if value}
    return [name for name, _, _ in parts if name[0] != "*"], defaults


def meaning(name, default):
    value = ast.literal_eval(default)
    if name == "training":
        return bool(value)
    return value[0] if isinstance(value, tuple) and len(set(value)) == 1 else value


def both(path):
    return split(signatures.described(OURS[path])), split(THEIRS["signatures"][path].split("; "))


def test_every_shared_name_is_recorded():
    assert len(SHARED) > 200
    assert [path for path in OURS if path in THEIRS["others"].split()] == []


def test_positions():
    differing = {}
    for path in SHARED:
        (ours, _), (theirs, _) = both(path)
        if any(a != b and b not in SYNONYMS.get(a, ()) for a, b in zip(ours, theirs, strict=False)):
            differing[path.split(".")[-1]] = ours, theirs
    assert differing.keys() == OTHER_POSITIONS, str(differing)


def test_defaults():
    differing = {}
    for path in SHARED:
        (_, ours), (_, theirs) = both(path)
        for name in ours.keys() & theirs.keys():
            mine = ours[name]
            if (
                name == "name"
                and path.startswith(("losses.", "metrics."))
                and theirs[name] != "None"
            ):
                mine = repr(OURS[path](*[np.subtract] * (path == "metrics.Mean")).name)
            if meaning(name, mine) != meaning(name, theirs[name]):
                differing[f"{path.split('.')[-1]}({name})"] = mine, theirs[name]
    assert differing.keys() == OTHER_DEFAULTS.keys(), str(differing)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.CosineDecay(0.1, 10, 0.0, "cosine"),
        lambda: nn.CosineDecay(0.1, 10, 0.0, None, 1),
        lambda: nn.CosineDecay(0.1, 10, 0.0, None, 0.3, 4),
        lambda: nn.metrics.Mean("mae"),
        lambda: nn.metrics.Mean(name="loss"),
        lambda: nn.EarlyStopping("loss", 0, 0, 0, "auto", 0.5),
        lambda: nn.BinaryCrossentropy(False, 0.1),
        lambda: nn.losses.binary_crossentropy([1], [0.5], False, 0.1),
        lambda: nn.BatchNormalization()([[1.0], [2.0]], True),
        lambda: nn.LSTM(1)(np.ones((1, 2, 1)), None, [[True, False]]),
        lambda: nn.MultiHeadAttention(1, 1)(*[np.ones((1, 2, 1))] * 3, [[True, False]]),
    ],
)
def test_a_position_that_is_not_ours_is_refused(make):
    with pytest.raises((TypeError, ValueError), match="argument|must be|warmup|Mean takes"):
        make()


def test_orthogonal_takes_the_gain_first():
    q = nn.Orthogonal(2)((3, 3))
    np.testing.assert_allclose(q.T @ q, 4 * np.eye(3), atol=1e-5)


def test_a_loss_under_metrics_is_a_metric_and_takes_its_name_first(tmp_path):
    model = nn.MLP([1, 1], output_activation="sigmoid", kernel_initializer="zeros")
    metrics = [keras.metrics.BinaryCrossentropy("bce"), keras.metrics.MeanSquaredError]
    model.compile(loss="mae", metrics=metrics)
    model.save(tmp_path / "model")
    expected = {"loss": 0.5, "bce": pytest.approx(np.log(2)), "mean_squared_error": 0.25}
    for copy in (model, nn.load_model(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.evaluate([1.0], [1], return_dict=True) == expected
        assert isinstance(copy.metrics[0], keras.metrics.BinaryCrossentropy)
