"""Validation and learning curves: right, repeatable, and the same wherever they run."""

import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import Ridge

import tinygrad_nn as tn
from tinygrad_nn import datasets, diagnose, nn, trees
from tinygrad_nn.diagnose import PolynomialRegression

MOONS = datasets.moons(60, 0.3), datasets.moons(200, 0.3, seed=1)
X = np.linspace(-1, 1, 40)
LINE = (X, 3 * X + 1), (X[::3] + 0.01, 3 * X[::3] + 1.03)


def cubic(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, rows)
    return x, rng.normal(x**3 - 2 * x, 0.3)


def line_network(rate=0.1):
    model = nn.MLP([1, 1])
    model.compile(nn.SGD(rate), "mse")
    return model


def seeded_runs(**options):
    def make_model(width):
        if not width:
            return ExtraTreesClassifier(2)
        model = nn.Sequential([nn.Dense(width, "relu"), nn.Dropout(0.2), nn.Dense(1, "sigmoid")])
        model.compile(nn.Adam(0.05), "binary_crossentropy")
        return model

    tn.random.set_seed(7)
    options |= {"repeats": 2, "metric": "squared", "verbose": 0}
    curves = [
        diagnose.validation_curve(make_model, [2, 8], *MOONS, epochs=5, **options),
        diagnose.learning_curve(lambda: make_model(0), *MOONS, [20, 60], **options),
    ]
    return np.array([(curve.train_runs, curve.cv_runs) for curve in curves])


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_parallel_equals_serial(backend):
    nn.set_floatx("float64")
    try:
        serial = seeded_runs()
        with joblib.parallel_config(backend):
            assert_array_equal(seeded_runs(n_jobs=2), serial)
    finally:
        nn.set_floatx("float32")
    assert len(np.unique(serial[0])) == serial[0].size  # each repeat has a seed of its own


def test_a_dask_cluster_equals_serial():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        with joblib.parallel_config("dask"):
            assert_array_equal(seeded_runs(n_jobs=-1), seeded_runs())
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] > 0


def test_a_curve_chooses_the_degree(capsys):
    (x, y), (x_cv, y_cv) = train, cv = cubic(20, 0), cubic(200, 1)
    curve = diagnose.validation_curve(PolynomialRegression, [1, 3, 12], train, cv)
    fits = [np.polyfit(x, y, degree) for degree in (1, 3, 12)]
    assert_allclose(curve.cv, [np.mean((np.polyval(p, x_cv) - y_cv) ** 2) / 2 for p in fits], 1e-5)
    assert curve.best == 3
    assert "Fit 3/3" in capsys.readouterr().out


def test_learning_curves_say_whether_more_data_helps():
    train, cv = cubic(300, 0), cubic(300, 1)
    biased = diagnose.learning_curve(PolynomialRegression, train, cv, baseline=0.045)
    assert biased.sizes == [30, 75, 150, 225, 300]
    assert biased.verdict().high_bias and not biased.more_data_helps
    assert diagnose.learning_curve(trees.DecisionTreeClassifier, *MOONS).more_data_helps


def test_a_polynomials_learning_curve_scales_the_features_once():
    (x, y), (x_cv, y_cv) = train, cv = cubic(12, 0), cubic(20, 1)
    curve = diagnose.learning_curve(
        lambda: PolynomialRegression(8, 0.01), train, cv, [2, 3, 12], in_order=True
    )
    powers, powers_cv = (v[:, None] ** np.arange(1, 9) for v in (x, x_cv))
    scale = powers.std(axis=0, ddof=1)
    fits = [Ridge(0.01).fit(powers[:m] / scale, y[:m]) for m in curve.sizes]
    assert_allclose(
        curve.cv, [np.mean((f.predict(powers_cv / scale) - y_cv) ** 2) / 2 for f in fits]
    )


def test_sorted_frames_are_sampled_at_random():
    y = pd.Series(["cat"] * 50 + ["dog"] * 50, index=range(100, 0, -1))
    examples = pd.DataFrame({"sound": y.map({"cat": "miaow", "dog": "woof"})}), y
    arguments = trees.DecisionTreeClassifier, examples, examples, [20]
    assert diagnose.learning_curve(*arguments).cv == 0
    assert diagnose.learning_curve(*arguments, in_order=True).cv == 0.5


def test_a_network_is_trained_properly_unless_told_otherwise():
    curve = diagnose.learning_curve(line_network, *LINE, sizes=[40])
    assert curve.cv[0] < 1e-8
    assert "epochs" in str(curve)
    assert diagnose.learning_curve(line_network, *LINE, sizes=[40], epochs=1).cv[0] > 0.1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_diverged_fit_neither_wins_nor_spoils_the_rest():
    rates = iter([1e20, 1e20, 1e20, 0.1, 0.001, 0.001])
    curve = diagnose.validation_curve(
        lambda _: line_network(next(rates)), ["never", "once", "slow"], *LINE, repeats=2, epochs=50
    )
    assert curve.diverged.tolist() == [2, 1, 0]
    assert np.isnan(curve.cv[0]) and curve.cv[1] < curve.cv[2]
    assert curve.best == "slow"
    assert curve.plot(ax=Figure().subplots()).get_ylabel() == "squared error / 2"
    hopeless = diagnose.validation_curve(line_network, [1e20], *LINE)
    with pytest.raises(ValueError, match="Every fit diverged"):
        _ = hopeless.best


def test_the_spread_is_drawn_at_its_own_size():
    curve = diagnose.learning_curve(
        PolynomialRegression, cubic(40, 0), cubic(9, 1), [40, 5], repeats=4
    )
    assert_allclose(curve.train_std, curve.train_runs.std(axis=1))
    x, y = curve.plot(ax=Figure().subplots()).collections[0].get_paths()[0].vertices.T
    assert y[x == 5].max() == pytest.approx(curve.train[1] + curve.train_std[1])


def test_mistakes_are_named():
    model = line_network()
    with pytest.raises(TypeError, match="not a model itself"):
        diagnose.learning_curve(model, *LINE)
    with pytest.raises(TypeError, match="new, unfitted"):
        diagnose.learning_curve(lambda: model, *LINE, epochs=1)
    with pytest.raises(TypeError, match="Did you mean 'epochs'"):
        diagnose.learning_curve(line_network, *LINE, epoch=1)
    with pytest.raises(ValueError, match="up to the 40 rows"):
        diagnose.learning_curve(line_network, *LINE, sizes=[41])
    with pytest.raises(TypeError, match=r"pair \(X, y\)"):
        diagnose.learning_curve(line_network, X, X)
