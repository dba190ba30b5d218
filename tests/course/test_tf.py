"""A course notebook runs with only its imports changed."""

import importlib
import random
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import tinygrad_nn as tn
import tinygrad_nn.tf as tf
from tinygrad_nn import datasets, nn
from tinygrad_nn.tf import keras
from tinygrad_nn.tf.keras.activations import linear, relu, sigmoid
from tinygrad_nn.tf.keras.layers import Dense, InputLayer, Normalization
from tinygrad_nn.tf.keras.models import Sequential, load_model

HOMES = {
    nn.Model: "models",
    nn.Layer: "layers",
    nn.Loss: "losses",
    nn.Optimizer: "optimizers",
    nn.Callback: "callbacks",
    nn.History: "callbacks",
    nn.Input: "layers",
    nn.schedules.LearningRateSchedule: "optimizers.schedules",
    nn.metrics.Metric: "metrics",
    nn.initializers.Initializer: "initializers",
    nn.regularizers.Regularizer: "regularizers",
}


def test_every_class_of_nn_has_its_keras_place():
    classes = {name: x for name, x in vars(nn).items() if isinstance(x, type)}
    assert len(classes) > 50
    for name, cls in classes.items():
        home = next(home for base, home in HOMES.items() if issubclass(cls, base))
        home = "layers" if name == "Residual" else home
        assert getattr(importlib.import_module(f"tinygrad_nn.tf.keras.{home}"), name) is cls
    assert load_model is nn.load_model
    assert keras.Sequential is Sequential


def test_functions_and_other_spellings_have_their_places():
    assert keras.layers.concatenate is nn.concatenate
    assert keras.losses.MSE is keras.metrics.mean_squared_error is nn.losses.mse
    assert keras.metrics.MeanSquaredError is nn.metrics.MeanSquaredError
    assert keras.initializers.glorot_uniform is nn.GlorotUniform
    assert keras.utils.to_categorical is nn.to_categorical
    assert not hasattr(keras.losses, "unaided")


def test_deep_imports_and_lazy_names_work_in_a_new_process():
    script = """
import sys, tinygrad_nn as tn
assert "tinygrad_nn.diagnose" not in sys.modules
from tinygrad_nn.tf.keras.optimizers.schedules import CosineDecay
from tinygrad_nn.tf.keras.layers import *
import tinygrad_nn.tf.keras.backend as K
print(K.floatx(), Dense.__name__, tn.theta.cost.__name__, tn.diagnose.split.__name__)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["float32", "Dense", "cost", "split"]


def test_set_random_seed_seeds_numpy_and_python_too():
    keras.utils.set_random_seed(1)
    assert np.random.rand() == np.random.RandomState(1).rand()
    assert random.random() == random.Random(1).random()
    assert tn.random.generator().random() == np.random.default_rng(1).random()


@pytest.mark.parametrize(
    "start", [keras.Input(shape=(2,)), InputLayer((2,)), InputLayer(input_shape=(2,))]
)
def test_what_the_graders_look_at(start):
    penalty = keras.regularizers.l2(0.1)
    layers = [Dense(120, "relu", kernel_regularizer=penalty), Dense(40, "sigmoid"), Dense(6)]
    model = Sequential([start, *layers], name=None)
    model.compile(
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        optimizer=keras.optimizers.Adam(lr=0.01),
    )
    assert model.input.shape.as_list() == [None, 2]
    assert [x.output.shape.as_list() for x in model.layers] == [[None, 120], [None, 40], [None, 6]]
    assert [type(x) for x in model.layers] == [Dense] * 3
    assert [x.activation for x in model.layers] == [relu, sigmoid, linear]
    assert type(model.layers[0].kernel_regularizer) is keras.regularizers.l2
    assert model.layers[0].kernel_regularizer.l2 == 0.1
    assert model.loss.get_config()["from_logits"]
    assert np.isclose(model.optimizer.learning_rate.numpy(), 0.01)


def test_a_lab_from_start_to_end():
    tf.get_logger().setLevel("ERROR")
    tf.autograph.set_verbosity(0)
    tf.random.set_seed(1234)
    X, y = datasets.coffee()
    scale = Normalization(axis=-1)
    scale.adapt(X)
    tiled, labels = np.tile(scale(X), (5, 1)), np.tile(y[:, None], (5, 1))
    model = Sequential([Dense(8, input_dim=2, activation="sigmoid"), Dense(1, "sigmoid")])
    model.compile(loss=keras.losses.BinaryCrossentropy(), optimizer=keras.optimizers.Adam(0.05))
    model.fit(tiled, labels, epochs=20, verbose=0)
    before = model.predict(scale(X))
    model.build(input_shape=(None, 2))
    np.testing.assert_array_equal(model.predict(scale(X)), before)
    assert np.mean(np.where(before >= 0.5, 1, 0)[:, 0] == y) > 0.95


def test_layer_outputs_act_as_the_notebooks_expect():
    layer, x = Dense(2, "sigmoid"), np.array([[1], [2], [3]])
    layer(x)
    layer.set_weights([np.array([[2, -1]]), np.array([-4, 0])])
    expected = 1 / (1 + np.exp(-(x * [2, -1] + [-4, 0])))
    t = layer(x)
    assert np.allclose(t, expected)
    assert np.allclose(np.dot(t, [1, 1]), expected.sum(axis=1))
    assert (np.argmax(t), f"{np.max(t):0.2f}") == (4, "0.88")
    assert (t >= 0.5).numpy().tolist() == np.where(t >= 0.5, 1, 0).tolist()
    assert t[2, 0] >= 0.5
    assert np.allclose(Figure().subplots().plot(x, t)[0].get_xydata()[:, 1], expected[:, 0])

    by_hand = np.zeros(2)
    for unit, (w, b) in enumerate([(2, -4), (-1, 0)]):
        by_hand[unit] = sigmoid(np.dot([w], x[0]) + b)
    assert np.allclose(by_hand, expected[0])
    assert np.allclose(tf.math.sigmoid(np.matmul(x, [[2, -1]]) + [[-4, 0]]).numpy(), expected)
    assert np.allclose(tf.nn.softmax(np.log([[1, 3]])).numpy(), [[0.25, 0.75]])
