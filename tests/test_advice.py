"""A wrong name is answered with what to write, and never with a name that means something else."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import scipy.special

import tinygrad_nn as tn
from tinygrad_nn import nn, tf
from tinygrad_nn.support import advice
from tinygrad_nn.support.text import did_you_mean, suggest

TABLES = (
    advice.OF_TENSORS,
    advice.OF_MODELS,
    advice.OF_MODULES,
    advice.OF_METRICS,
    advice.OF_TAPES,
)


@pytest.fixture
def names(tmp_path):
    model = nn.MLP([2, 1])
    model.compile(loss="mse")
    X, y, t = np.eye(2), np.ones(2), tn.Tensor(np.eye(2))
    data = {"X": X, "y": y, "t": t, "shape": (3, 2, 2), "path": tmp_path / "model.safetensors"}
    return data | {"model": model, "np": np, "tn": tn, "nn": nn, "tf": tf, "scipy": scipy}


def test_all_the_code_in_the_advice_runs(names):
    texts = dict.fromkeys(text for table in TABLES for text in table.values())
    pieces = [code for text in texts for code in re.findall("`(.*?)`", text)]
    assert len(pieces) > 50
    for code in pieces:
        exec(code, names)


def test_each_name_in_a_table_is_missing_and_gets_its_advice(names):
    owners = names["t"], names["model"], nn, nn.AUC(), tf.GradientTape()
    for owner, table in zip(owners, TABLES, strict=True):
        for name, text in table.items():
            assert not hasattr(owner, name), name
            with pytest.raises(AttributeError, match=re.escape(text)):
                getattr(owner, name)


@pytest.mark.parametrize(
    ("line", "error", "text"),
    [
        ("t.view(4)", AttributeError, "t.reshape"),
        ("t._prev", AttributeError, "t.inputs"),
        ("t.max(0).values", AttributeError, "the values themselves"),
        ("model.eval()", AttributeError, "training=True"),
        ("model.sumary()", AttributeError, "Did you mean 'summary'"),
        ("nn.Linear", AttributeError, "nn.Dense"),
        ("tn.cross_entropy", AttributeError, "SparseCategoricalCrossentropy"),
        ("tn.exp", AttributeError, "Use np.exp"),
        ("tn.Dense", AttributeError, "are in tn.nn"),
        ("tf.cumsum", AttributeError, "Use np.cumsum"),
        ("tf.keras.optimizera", AttributeError, "Did you mean 'optimizers'"),
        ("tf.keras.layers.Conv3D", AttributeError, "only part of TensorFlow"),
        ("tf.data.Dataset", AttributeError, "pipelines are left out"),
        ("tf.image.resize", AttributeError, "Image loading"),
        ("tf.keras.utils.load_img", AttributeError, "Image loading"),
        ("tf.keras.applications.VGG19", AttributeError, "Pretrained models are left out"),
        ("from tinygrad_nn import randn", ImportError, "normal"),
        ("from tinygrad_nn.nn import Module", ImportError, "nn.Model"),
        ("from tinygrad_nn.tf import data", ImportError, "pipelines are left out"),
        ("from tinygrad_nn.tf.keras.layers import Dens", ImportError, "Did you mean 'Dense'"),
        ("from tinygrad_nn.tf.keras.datasets import mnist", ImportError, "tn.datasets"),
        ("from tinygrad_nn.tf.keras.applications import VGG19", ImportError, "Pretrained"),
        ("from tinygrad_nn.tf.keras.preprocessing.image import X", ImportError, "Image loading"),
        ("t.sum(dim=0)", TypeError, "called 'axis'"),
        ("t.max(0, keepdim=True)", TypeError, "called 'keepdims'"),
        ("t.softmax(dim=1)", TypeError, "called 'axis'"),
        ("tn.logsumexp(t, dim=1)", TypeError, "called 'axis'"),
        ("tf.nn.softmax(t, dim=1)", TypeError, "called 'axis'"),
        ("nn.Dense(2, bias=False)", TypeError, "called 'use_bias'"),
        ("nn.Adam(eps=1e-8)", TypeError, "called 'epsilon'"),
        ("nn.Dense(2, dim=3)", TypeError, "The choices are"),
        ("model.fit(X, y, epoch=3)", TypeError, "Did you mean 'epochs'"),
        ("np.vstack([t, t], dtype=float)", TypeError, "^np.vstack on a Tensor has no .*'dtype'"),
        ("np.sum(t, where=X > 0)", TypeError, "^np.sum on a Tensor"),
        ("np.diff(t, 1, 0, 0)", TypeError, "^np.diff on a Tensor takes only a, n, axis"),
        ("np.linalg.tensorinv(t, 1)", TypeError, "^np.linalg.tensorinv has no derivative"),
        ("np.add.reduceat(t, [0])", TypeError, "^np.add.reduceat has no derivative"),
        ("scipy.special.j0(t)", TypeError, "^(scipy.special.)?j0 has no derivative"),
    ],
)
def test_a_wrong_name_is_explained(line, error, text, names):
    with pytest.raises(error, match=text):
        exec(line, names)


@pytest.mark.parametrize("typo", ["Desne", "dense", "Dens", "Densse", "Dence", "eDnse"])
def test_one_slip_is_a_typo(typo):
    assert did_you_mean(typo, ["Dense", "Dropout", "Dense"]) == "Did you mean 'Dense'?"


@pytest.mark.parametrize(
    "pair",
    [
        "SparseCategoricalAccuracy SparseCategoricalCrossentropy",
        "RootMeanSquaredError MeanSquaredError",
        "save_weights set_weights",
        "Dot Dropout",
        "linalg logging",
        "Conv3D Conv2D",
        "PReLU ReLU",
        "Nadam Adam",
        "selu silu",
        "msle mse",
        "relu6 relu",
        "RReLU ReLU",
        "relu_ relu",
        "val_loss loss",
        "reduce_min reduce_max",
    ],
)
def test_another_name_is_not(pair):
    word, choice = pair.split()
    assert suggest(word, [choice, choice]) == f"The choices are: {choice}."


def test_python_adds_no_guess_and_importing_adds_no_hook():
    script = """
import sys, numpy
before = list(sys.meta_path), list(sys.path_hooks)
import tinygrad_nn.tf as tf
assert before == (sys.meta_path, sys.path_hooks)
tf.keras.layers.Conv3D
"""
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert errors.endswith("docs/course.md lists what there is.\n")


def test_advice_is_in_nobodys_way(names):
    names["t"]._op = "mine"
    assert names["t"]._op == "mine"
    assert getattr(tf.keras.layers, "Conv3D", None) is None
    assert pickle.loads(pickle.dumps(scipy.special.j0)) is scipy.special.j0  # asks every module
