"""What a recording from Keras cannot show: the errors, and how a layer's output is read."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import tinygrad_nn as tn
from tinygrad_nn import nn


@pytest.mark.parametrize(
    "layer, shapes",
    [
        (nn.Add(), [(2, 3), (2, 4)]),
        (nn.Add(), [(2, 3), (1, 3)]),
        (nn.Multiply(), [(2, 5, 3), (2, 5)]),
        (nn.Concatenate(), [(2, 5, 3), (2, 4, 3)]),
        (nn.Concatenate(2), [(2, 3), (2, 3)]),
        (nn.Dot(1), [(2, 3), (2, 1)]),
        (nn.Dot(0), [(2, 2), (2, 2)]),
        (nn.Dot(1), [(2, 3), (2, 3), (2, 3)]),
        (nn.Rescaling([1, 2]), [(2, 1)]),
        (nn.RepeatVector(2), [(2, 5, 3)]),
        (nn.Conv1D(1, 2), [(2, 5)]),
        (nn.Conv1D(1, 6), [(2, 5, 3)]),
        (nn.Conv2DTranspose(1, 2), [(2, 5, 3)]),
        (nn.UpSampling2D(), [(2, 5, 3)]),
        (nn.ZeroPadding2D(), [(2, 5, 3)]),
        (nn.MaxPooling1D(), [(2, 5, 5, 3)]),
        (nn.MaxPooling2D(6), [(2, 5, 7, 3)]),
        (nn.AveragePooling1D(), [(2, 5)]),
        (nn.GlobalMaxPooling2D(), [(2, 5, 3)]),
        (nn.GRU(2), [(2, 5)]),
        (nn.Bidirectional(nn.GRU(2)), [(2, 5)]),
    ],
)
def test_a_wrong_shape_is_named_with_its_layer(layer, shapes):
    inputs = [np.ones(shape) for shape in shapes]
    with pytest.raises(ValueError, match=getattr(layer, "forward_layer", layer).name) as refusal:
        layer(inputs if len(inputs) > 1 else inputs[0])
    assert all(str(shape)[2:] in str(refusal.value) for shape in shapes)


@pytest.mark.parametrize(
    "use, fix",
    [
        (lambda: nn.Add()(np.ones((2, 3)), np.ones((2, 3))), "one list"),
        (lambda: nn.Concatenate()(np.ones((2, 3))), "one list"),
        (lambda: nn.Lambda("x / 2"), "takes a function"),
        (lambda: nn.Conv1D(1, (3, 3)), "tuple of 1"),
        (lambda: nn.Conv2D(1, 3, padding="causal"), "padding must be"),
        (lambda: nn.ZeroPadding2D(-1), "at least 0"),
        (lambda: nn.Bidirectional(nn.Dense(1)), "like LSTM"),
        (lambda: nn.Bidirectional(nn.GRU(1), backward_layer=nn.GRU(1)), "go_backwards"),
    ],
)
def test_a_wrong_call_names_the_fix(use, fix):
    with pytest.raises((TypeError, ValueError), match=fix):
        use()


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize(
    "after",
    [
        lambda: [nn.UpSampling2D()],
        lambda: [nn.ZeroPadding2D(), nn.GlobalMaxPooling2D()],
        lambda: [nn.MaxPooling2D(2)],
        lambda: [nn.MaxPooling2D(2, 1, "same")],
        lambda: [nn.AveragePooling2D(2, 1, "same")],
        lambda: [nn.Reshape((9, 1)), nn.MaxPooling1D(2, padding="same"), nn.AveragePooling1D()],
        lambda: [nn.Flatten(), nn.RepeatVector(2), nn.GlobalMaxPooling1D()],
        lambda: [nn.Rescaling(0.8, 0.1)],
        lambda: [nn.Lambda(lambda p: nn.concatenate([p, nn.Multiply()([p, p])]))],
    ],
)
def test_a_probability_stays_one(after, from_logits):
    z = np.random.default_rng(0).normal(size=(4, 3, 3, 1))
    first = nn.Conv2D(1, 1, activation="sigmoid", kernel_initializer="ones")
    model, p = nn.Sequential([first, *after()]), nn.Sequential(after())(expit(z)).numpy()
    model.compile(nn.SGD(0.0), nn.BinaryCrossentropy(from_logits), metrics=["accuracy"])
    expected, y = [-np.log(p).mean(), (p > 0.5).mean()], np.ones(p.shape)
    assert_allclose(model.evaluate(z, y), expected, rtol=1e-5)
    assert_allclose(np.ravel([*model.fit(z, y, verbose=0).history.values()]), expected, rtol=1e-5)


def test_pixels_are_merged_and_rescaled_without_wrapping_around():
    pixels = np.full((1, 2), 200, np.uint8)
    assert nn.Add()([pixels, pixels]).tolist() == [[400, 400]]
    assert nn.Rescaling(2, -500)(pixels).tolist() == [[-100, -100]]


def test_a_lambda_is_told_the_mode_if_it_asks():
    model = nn.Sequential([nn.Lambda(lambda x, training=False: x + training)])
    assert [model([[1.0]], training=mode).item() for mode in (False, True)] == [1, 2]


def test_a_lambda_is_loaded_with_its_function(tmp_path):
    def halve(x):
        return x / 2

    nn.Sequential([nn.Input((1,)), nn.Lambda(halve)]).save(tmp_path / "model")
    with pytest.raises(ValueError, match="custom_objects"):
        nn.load_model(tmp_path / "model")
    assert nn.load_model(tmp_path / "model", [halve]).predict([[3.0]]).item() == 1.5


def test_the_two_directions_start_from_weights_of_their_own():
    layer = nn.Bidirectional(nn.GRU(2, dtype="float64"), trainable=False)
    assert layer(np.ones((1, 3, 2))).dtype == np.float64 and not layer.trainable_weights
    assert (layer.forward_layer.kernel != layer.backward_layer.kernel).all()


def test_the_cosine_of_zeros_has_a_finite_gradient():
    cosine, slope = tn.value_and_grad(lambda a: nn.Dot(1, True)([a, a + 1]).sum())(np.zeros((1, 2)))
    assert cosine == 0 and np.isfinite(slope).all()


def test_to_categorical():
    labels = np.array([[2, 0], [1, 1]])
    assert np.array_equal(nn.to_categorical(labels, 4), np.eye(4)[labels])
    assert np.array_equal(nn.to_categorical(labels[:, :1] * 1.0), np.eye(3)[[2, 1]])
    assert nn.to_categorical(1, 3).tolist() == [0, 1, 0]
    assert nn.to_categorical([1], 3).tolist() == [[0, 1, 0]]
    for wrong in (-1, 3, 0.5):
        with pytest.raises(ValueError, match="in row 1"):
            nn.to_categorical([0, wrong], 3)


def test_a_transposed_convolution_is_named_as_in_keras():
    assert nn.Conv2DTranspose(1, 1).name.startswith("conv2d_transpose")


@pytest.mark.parametrize("kind", [nn.Conv2D, nn.Conv2DTranspose])
def test_a_convolution_has_second_derivatives_and_runs_under_vmap(kind):
    layer = kind(2, 3, 2, "same", activation="tanh", dtype="float64", trainable=False)
    images = np.random.default_rng(0).normal(size=(2, 1, 3, 3, 1))
    layer.build(images.shape[1:])
    slope = tn.grad(lambda x: layer(x).sum())
    assert tn.gradcheck(lambda x: (slope(x) ** 2).sum(), images[0]).ok
    assert_allclose(tn.vmap(slope)(images), [slope(x) for x in images])
