"""Inputs that would otherwise give a plausible but wrong figure."""

import numpy as np
import pandas as pd
import pytest

from tinygrad_nn import diagnose, nn


def line(slope=1.0, **compile):
    model = nn.MLP([1, 1])
    model.set_weights([[[slope]], [0.0]])
    if compile:
        model.compile(**compile)
    return model


def test_accuracy_of_several_labels_needs_its_own_name_under_a_squared_error():
    model, y = nn.MLP([2, 2], output_activation="sigmoid"), np.array([[0, 1], [1, 1], [0, 0]])
    model.set_weights([np.eye(2) * 20, [-10, -10]])
    model.compile(loss="mse", metrics=["accuracy"])
    with pytest.raises(ValueError, match="row 1.*binary_accuracy"):
        model.evaluate(y, y)
    model.compile(loss="mse", metrics=["binary_accuracy"])
    assert model.evaluate(y, y)[1] == 1


def test_logits_are_not_taken_for_probabilities():
    with pytest.raises(ValueError, match="tn.sigmoid"):
        nn.Accuracy()([1, 1, 0], [0.3, 2.0, -4.0])
    model = line(20, loss=nn.BinaryCrossentropy(from_logits=True))
    with pytest.raises(ValueError, match="Logits have no squared error"):
        diagnose.error(model, [[1], [-1]], [1, 0], "squared")
    assert diagnose.error(line(), [[0.2], [0.3], [-1]], [1, 1, 0], "misclassification") == 0


def test_a_scheduled_rate_cannot_be_assigned_into():
    with pytest.raises(TypeError, match="schedule"):
        nn.Adam(nn.ExponentialDecay(0.1, 10, 0.5)).learning_rate.assign(1e-5)


def test_a_scheduler_with_star_arguments_gets_the_rate():
    model = line(optimizer=nn.SGD(0.5), loss="mse")
    halve = nn.LearningRateScheduler(lambda *arguments: arguments[-1] / 2)
    model.fit([0.0], [0.0], epochs=3, verbose=0, callbacks=[halve])
    assert model.optimizer.learning_rate.item() == 0.5 / 8


def test_a_refused_fit_leaves_no_column_names_behind():
    model = line(loss="mse")
    with pytest.raises(ValueError, match="validation_split"):
        model.fit(pd.DataFrame({"wrong": [1, 2]}), [1, 2], validation_split=2)
    model.fit(pd.DataFrame({"right": [1, 2]}), [1, 2], verbose=0)
    assert model.columns == ["right"]


@pytest.mark.parametrize("weight", [-1, np.nan])
def test_bad_weights_are_refused_in_a_loop_of_ones_own(weight):
    with pytest.raises(ValueError, match="row 1"):
        line(loss="mse").compute_loss([[1], [2]], [0, 0], sample_weight=[1, weight])


def test_a_constant_feature_predicts_the_mean():
    fitted = diagnose.PolynomialRegression(2).fit([0.1] * 3, [1.1, 2.3, 4.7])
    assert fitted.predict([0.1, 5]) == pytest.approx([2.7, 2.7])
