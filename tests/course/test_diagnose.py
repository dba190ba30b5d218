"""Splits, errors, λ, polynomials, the verdict and layer health."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from tinygrad_nn import diagnose, nn, trees


def identity(units, loss=None, activation=None):
    model = nn.MLP([units, units], output_activation=activation)
    model.set_weights([np.eye(units), np.zeros(units)])
    model.layers[0].kernel_regularizer = nn.L2(100.0)
    if loss:
        model.compile(loss=loss)
    return model


class Echo:
    def predict(self, X):
        return X


@pytest.mark.parametrize("hold", [np.array, list, lambda x: pd.Series(x, index=x[::-1])])
def test_split_shuffles_and_keeps_rows_together(hold):
    rows = np.arange(50)
    sets = diagnose.split(hold(rows), hold(rows + 100))
    assert [len(y) for _, y in sets] == [30, 10, 10]
    X, y = (np.concatenate(parts) for parts in zip(*sets, strict=True))
    assert sorted(X) == list(rows) != list(X)
    assert list(y - X) == [100] * 50
    assert type(sets.cv[0]) is type(hold(rows))


SCORES = [[2, -1], [-1, 2], [0.3, 0.2], [-2, -1]]
LOGITS = nn.BinaryCrossentropy(from_logits=True)


@pytest.mark.parametrize(
    ("model", "X", "y", "expected"),
    [
        (identity(1, "mse"), [1, 2], [[1], [6]], 4),
        (identity(2, "mse"), [[1, 2]], [[2, 5]], 5),
        (identity(1, LOGITS), [0.2, -0.2, 3, 3], pd.Series([1, 0, 1, 0]), 0.25),
        (identity(1, "hinge"), [0.2, -0.2, 3, 3], [1, -1, 1, -1], 0.25),
        (identity(1, None, "sigmoid"), [0.2, -0.2, 3, 3], [True, False, True, False], 0.25),
        (identity(2, "sparse_categorical_crossentropy", "softmax"), SCORES, [0, 1, 0, 0], 0.25),
        (identity(2, "categorical_crossentropy", "softmax"), SCORES, np.eye(2)[[0, 1, 0, 0]], 0.25),
        (identity(2, None, "sigmoid"), SCORES, np.eye(2)[[0, 1, 0, 0]], 0.25),
        (identity(2, LOGITS), SCORES, [[1, 0], [0, 1], [1, 1], [0, 1]], 0.125),
        (Echo(), ["cat", "dog"], pd.DataFrame({"kind": ["cat", "cat"]}), 0.5),
        (Echo(), [1.5, 2.5], [[1], [2]], 0.125),
        (Echo(), [1.0, 2.0], [1, 5], 0.5),
        (Echo(), [100, 200], [110, 190], 50),
        (identity(2), [2, -1], [1], 1),
        (trees.DecisionTreeRegressor().fit([[0], [1]], [0, 4]), [[0], [1]], [0, 0], 4),
        (trees.DecisionTreeClassifier().fit([[0], [1]], [0, 4]), [[0], [1]], [0, 0], 0.5),
        (LogisticRegression().fit([[0], [1]], [0, 4]), [[0], [1]], [0, 0], 0.5),
    ],
)
def test_error_suits_the_model_and_has_no_penalty(model, X, y, expected):
    assert diagnose.error(model, X, y) == pytest.approx(expected)


def test_the_metric_can_be_chosen():
    assert diagnose.error(Echo(), [1, 2], [1, 6], "squared") == 4
    assert diagnose.error(Echo(), [0.2, 0.7], [0, 0], "misclassification") == 0.5


def test_polynomials_match_scikit_learn():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.integers(0, 255, (30, 2), np.uint8), columns=["a", "b"]), rng.random(30)
    peer = PolynomialFeatures(3, include_bias=False).set_output(transform="pandas")
    features = peer.fit_transform(X.astype(float))
    pd.testing.assert_frame_equal(diagnose.polynomial_features(X, 3), features)
    scaled = (features - features.mean()) / features.std(ddof=1)
    model = diagnose.PolynomialRegression(3, lam=2.0).fit(X, y)
    assert_allclose(model.predict(X[["b", "a"]]), Ridge(2.0).fit(scaled, y).predict(scaled))


def test_converted_lambda_has_the_lectures_minimum():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(20, 3)), rng.normal(size=(20, 2))
    penalty, peer = diagnose.l2_from_lambda(5.0, 20, "mse", outputs=2), Ridge(5.0).fit(X, Y)
    model = nn.MLP([3, 2], kernel_regularizer=penalty, dtype="float64")
    model.set_weights([peer.coef_.T, peer.intercept_])
    model.compile(loss="mse")
    model.compute_loss(X, Y).backward()
    assert_allclose(model.layers[0].kernel.grad, 0, atol=1e-12)
    assert diagnose.lambda_ladder()[-1] == 10.24


@pytest.mark.parametrize("unit", [0.01, 1])
@pytest.mark.parametrize(
    ("train", "cv", "expected", "words"),
    [
        (10.8, 14.8, (False, True), "more data"),
        (15.0, 15.5, (True, False), "bigger network"),
        (15.0, 19.7, (True, True), "bias and high variance"),
        (10.8, 11.0, (False, False), "Neither"),
    ],
)
def test_the_four_verdicts(train, cv, expected, words, unit):
    verdict = diagnose.bias_variance(train * unit, cv * unit, 10.6 * unit)
    assert (verdict.high_bias, verdict.high_variance) == expected
    assert words in verdict.advice


def test_thresholds_are_stated_and_adjustable():
    verdict = diagnose.bias_variance(0.108, 0.148, 0.106, variance_threshold=0.05)
    assert not verdict.high_variance
    assert "high above 0.05" in str(verdict)
    assert diagnose.bias_variance(1e-4, 5e-4, 1e-4, metric="squared").high_variance


def test_layer_health_counts_over_all_batches_and_leaves_the_model_alone():
    model = nn.Sequential([nn.Input((1,)), nn.Dense(4, "relu"), nn.Dense(2, "tanh"), nn.Dense(1)])
    model.layers[0].set_weights([[[1, 1, -1, -1]], [0, -0.95, 0, 0.05]])
    model.layers[1].set_weights([np.full((4, 2), 0.1), [0, 9]])
    model.compile(loss="mse")
    X, y = np.linspace(0, 1, 600)[:, None], np.ones(600)
    health = diagnose.layer_health(model, X, y)
    assert [(row.dead, row.saturated) for row in health] == [
        (0.25, None),
        (None, 0.5),
        (None, None),
    ]
    assert "25%" in str(health)
    assert all(weight.grad is None for weight in model.weights)
    model.compute_loss(X, y).backward()
    for row, layer in zip(health, model.layers, strict=True):
        grad = np.append(layer.kernel.grad, layer.bias.grad)
        assert row.gradient == pytest.approx(np.sqrt(np.mean(grad**2)), rel=1e-4)
    assert diagnose.layer_health(model, X)[0].gradient is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: diagnose.split([1, 2, 3], [1, 2]), "3 rows, and y has 2"),
        (lambda: diagnose.split([1, 2], [1, 2]), "leave a set empty"),
        (lambda: diagnose.error(identity(2), SCORES, [1, 2, 1, 2]), "1-based"),
        (lambda: diagnose.error(identity(1, LOGITS), [1, 2], [1, 2]), "1-based"),
        (lambda: diagnose.error(Echo(), [0, 1], ["a", "b"]), "model predicts 0"),
        (lambda: diagnose.error(Echo(), [0, 1], [0, np.nan]), "row 1"),
        (lambda: diagnose.error(Echo(), [0], [0], "square"), "Did you mean 'squared'"),
        (lambda: diagnose.bias_variance(np.nan, 0.1, 0.1), "train_error"),
        (lambda: diagnose.bias_variance(0.108, 0.148, 10.6), "no rate"),
        (lambda: diagnose.polynomial_features(np.ones((2, 400)), 5), "lower degree"),
        (lambda: diagnose.l2_from_lambda(1, 10, "mae"), "squared error or cross-entropy"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
@pytest.mark.parametrize(("miss", "expected"), [(1, (False, True)), (10, (False, False))])
def test_the_verdict_on_a_regression_does_not_depend_on_its_units(unit, miss, expected):
    model = identity(1, "mse")
    train, cv = (diagnose.error(model, [0.0], [size * unit]) for size in (miss, 10))
    verdict = diagnose.bias_variance(train, cv)
    assert (verdict.high_bias, verdict.high_variance) == expected


@pytest.mark.parametrize("errors", [(22.4, 29.4), (4.90, 3.82)])
def test_a_squared_error_without_a_baseline_gets_no_verdict_on_bias(errors):
    verdict = diagnose.bias_variance(*errors)
    assert not (verdict.high_bias or verdict.high_variance)
    assert "baseline=" in verdict.advice and "more data" not in str(verdict).lower()


def test_more_data_is_advised_only_where_it_helps():
    for train, cv in np.random.default_rng(0).uniform(0, 0.5, (100, 2)):
        for baseline in None, 0, 0.1:
            for metric in "squared", "misclassification":
                verdict = diagnose.bias_variance(train, cv, baseline, metric=metric)
                assert ("more data" in verdict.advice) == verdict.more_data_helps
                assert str(verdict).isascii()


@pytest.mark.parametrize("form", [np.array, np.eye(3).__getitem__, np.array(list("abc")).take])
def test_a_stratified_split_shares_out_each_class(form):
    y = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [80, 15, 5]))
    for stratify in True, form(y):
        sets = diagnose.split(np.arange(100), form(y), stratify=stratify)
        counts = [np.bincount(y[rows]).tolist() for rows, _ in sets]
        assert counts == [[48, 9, 3], [16, 3, 1], [16, 3, 1]]
        assert len({*np.concatenate([rows for rows, _ in sets])}) == 100
        assert (np.diff(y[sets.train[0]]) < 0).any()  # not sorted by class
    with pytest.raises(ValueError, match="needs classes"):
        diagnose.split(y, y / 4, stratify=True)


def test_scikit_learns_tools_take_polynomial_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 2))
    y = X[:, 0] * X[:, 1] + rng.normal(size=50) / 5
    ours = make_pipeline(StandardScaler(), diagnose.PolynomialRegression(2))
    theirs = make_pipeline(PolynomialFeatures(2), LinearRegression())
    assert_allclose(cross_val_score(ours, X, y), cross_val_score(theirs, X, y))
    search = GridSearchCV(diagnose.PolynomialRegression(), {"degree": [1, 2, 6]}).fit(X, y[:, None])
    assert search.best_params_ == {"degree": 2}


@pytest.mark.parametrize("kind", [diagnose.PolynomialRegression, trees.DecisionTreeClassifier])
def test_an_unfitted_model_raises_scikit_learns_error(kind):
    with pytest.raises(NotFittedError, match="call fit"):
        kind().predict([[1]])


def test_a_dict_of_columns_is_split_by_rows():
    X, y = {"n": list(range(10)), "kind": list("ab" * 5)}, list(range(10))
    for part, labels in diagnose.split(X, y):
        assert part == {"n": labels, "kind": ["ab"[n % 2] for n in labels]}
    with pytest.raises(ValueError, match="one length"):
        diagnose.split(X | {"short": [1]}, y)
