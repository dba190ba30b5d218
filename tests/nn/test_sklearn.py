"""A compiled model among scikit-learn's tools."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.metrics import accuracy_score, get_scorer, log_loss
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tinygrad_nn import nn

X, NOISE = np.random.default_rng(0).normal(size=(2, 30, 2))
Y = X @ [2, -1] + NOISE[:, 0]


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_each_fold_gives_what_least_squares_gives(scoring):
    model = nn.Sequential([nn.Dense(1)], name="net")
    model.compile(nn.SGD(0.3), "mse")
    ours, theirs = (make_pipeline(StandardScaler(), x) for x in (model, LinearRegression()))
    options = {"sequential__epochs": 60, "sequential__verbose": 0}
    found = cross_val_score(ours, X * 50, Y, cv=3, scoring=scoring, params=options)
    np.testing.assert_allclose(found, cross_val_score(theirs, X, Y, cv=3, scoring=scoring), 1e-4)
    assert not model.built
    ours.fit(X, Y, **options)
    np.testing.assert_allclose(ours.predict(X)[:, 0], theirs.fit(X, Y).predict(X), atol=1e-4)


@pytest.mark.parametrize(
    ("units", "loss"), [(1, nn.BinaryCrossentropy), (2, nn.SparseCategoricalCrossentropy)]
)
def test_a_classifier_is_scored_by_accuracy_on_stratified_folds(units, loss):
    x = X[np.argsort(X[:, 0])] + np.repeat([[-1], [1]], 15, axis=0)
    y, model = np.arange(30) // 15, nn.MLP([2, units])
    model.compile(nn.Adam(0.1), loss(from_logits=True))
    assert model.score(x, y) == pytest.approx(accuracy_score(y, model.predict_classes(x)))
    assert cross_val_score(model, x, y, cv=2, params={"epochs": 50, "verbose": 0}).min() > 0.7


@pytest.mark.parametrize(
    ("units", "activation", "loss", "is_one_hot"),
    [
        (1, "sigmoid", nn.BinaryCrossentropy(), False),
        (1, None, nn.BinaryCrossentropy(from_logits=True), False),
        (2, None, nn.SparseCategoricalCrossentropy(from_logits=True), False),
        (2, "softmax", nn.CategoricalCrossentropy(), True),
        (2, None, nn.BinaryCrossentropy(from_logits=True), True),
    ],
)
def test_scorers_get_classes_and_probabilities(units, activation, loss, is_one_hot):
    y = np.eye(2, dtype=int)[(Y > 0) * 1] if is_one_hot else (Y > 0) * 1
    model = nn.MLP([2, units], output_activation=activation)
    model.compile(nn.Adam(0.1), loss)
    options = {"epochs": 30, "verbose": 0}
    assert cross_val_score(model, X, y, cv=2, scoring="accuracy", params=options).min() > 0.6
    fitted = clone(clone(model)).fit(X, y, **options)
    truth, p = np.ravel(y) if is_one_hot else y, fitted.predict_proba(X)
    found = log_loss(truth, p.ravel() if is_one_hot else p)
    assert found == pytest.approx(fitted.model.evaluate(X, y), 1e-4)
    with pytest.raises(AttributeError, match="clone"):
        get_scorer("accuracy")(model, X, y)


def test_a_clone_forgets_all_that_was_trained():
    scaler, x = nn.Normalization(), nn.Input(2)
    scaler.adapt(X)
    frozen, norm, last = nn.Dense(3, trainable=False), nn.BatchNormalization(), nn.Dense(1)
    doubled = nn.Lambda(lambda x: x * 2)(nn.Lambda(lambda x: x + 1)(x))
    model = nn.Model(x, last(norm(frozen(scaler(doubled)))))
    model.compile("adam", "mse")
    model.fit(X, Y, verbose=0)

    fresh = clone(model)
    pairs = zip(model.get_weights(), fresh.get_weights(), strict=True)
    assert [np.array_equal(*pair) for pair in pairs] == [True] * 4 + [False] * 6
    assert not fresh.get_layer(norm.name).moving_mean.numpy().any()
    assert fresh.optimizer.iterations.item() == 0 and not fresh.optimizer.memory
    assert len(fresh.trainable_weights) == 4
    assert not np.array_equal(fresh.get_weights()[-2], clone(model).get_weights()[-2])
