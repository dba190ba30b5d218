import pickle
import tracemalloc
from copy import deepcopy

import numpy as np
import pytest
from scipy import stats
from sklearn import tree as peer

from tinygrad_nn import datasets
from tinygrad_nn.trees import DecisionTreeClassifier as Classifier
from tinygrad_nn.trees import DecisionTreeRegressor as Regressor

IMPURITY = {
    "entropy": lambda y: stats.entropy(np.bincount(y), base=2),
    "gini": lambda y: 1 - np.sum((np.bincount(y) / len(y)) ** 2),
    "squared_error": np.var,
}


def all_splits(name, column):
    values = np.unique(column)
    if name == "word":
        return [(f"word = {value}", column == value) for value in values]
    if name == "flag":
        return [("flag = 1", column == 1)]
    return [(f"{name} <= {t:g}", column <= t) for t in (values[:-1] + values[1:]) / 2]


def first_best(splits):
    return next(split for split in splits if split[1] > max(s[1] for s in splits) - 1e-9)


@pytest.mark.parametrize("criterion", IMPURITY)
@pytest.mark.parametrize("min_leaf", [1, 2, 5])
def test_every_node_matches_a_brute_force_search(criterion, min_leaf):
    rng, impurity, n = np.random.default_rng(min_leaf), IMPURITY[criterion], 70
    X = {
        "few": rng.integers(0, 4, n),
        "word": rng.choice(list("abcde"), n),
        "flag": rng.integers(0, 2, n),
        "many": rng.integers(-20, 20, n),
    }
    y = rng.integers(0, 4, n)
    kind = Regressor if criterion == "squared_error" else Classifier
    tree = kind(criterion=criterion, min_samples_leaf=min_leaf).fit(X, y)
    pending = [(tree.root, np.arange(n))]
    while pending:
        node, rows = pending.pop()
        here, best = y[rows], []
        assert (node.samples, node.impurity) == (len(rows), pytest.approx(impurity(here)))
        for name, column in X.items():
            splits = []
            for test, left in all_splits(name, column[rows]):
                if min(left.sum(), (~left).sum()) >= min_leaf:
                    after = sum(side.mean() * impurity(here[side]) for side in (left, ~left))
                    splits.append((test, impurity(here) - after, left))
            best += [first_best(splits)] if splits else []
        if node.is_leaf:
            assert node.stop_reason == ("pure" if np.ptp(here) == 0 else "no split possible")
            assert np.ptp(here) == 0 or not best
            assert (tree.apply(X)[rows] == node.index).all()
            continue
        expected = [(test, pytest.approx(gain, abs=1e-12)) for test, gain, _ in best]
        assert [(split.test, split.gain) for split in node.candidates] == expected
        test, _, left = first_best(best)
        assert node.test == test
        pending += [(node.left, rows[left]), (node.right, rows[~left])]


@pytest.mark.parametrize("criterion", IMPURITY)
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 4, "min_samples_split": 300},
        {"min_samples_leaf": 0.05},
        {"min_impurity_decrease": 0.01},
    ],
)
def test_large_trees_match_scikit_learn(criterion, limits):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 12)).astype(np.float32)
    y = X[:, 0] * X[:, 11] + X[:, 5] + rng.normal(size=4000)
    if criterion == "squared_error":
        kinds, method = (Regressor, peer.DecisionTreeRegressor), "predict"
    else:
        kinds, method = (Classifier, peer.DecisionTreeClassifier), "predict_proba"
        y = np.digitize(y, [-1, 1])
    ours, theirs = (kind(criterion=criterion, random_state=0, **limits).fit(X, y) for kind in kinds)
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (0, 1e-7),
        (1_700_000_000, 1_700_000_001),
        (1.0, np.nextafter(1, 2)),
        (np.nextafter(1, 0), 1.0),
        (1e308, 1.7e308),
        (-1.7e308, 1.7e308),
        (0, 5e-324),
        (5e-324, 1e-323),
    ],
)
def test_any_two_floats_are_split_and_the_printed_threshold_parts_them(a, b):
    tree = Classifier().fit([[a], [b]], [0, 1])
    assert tree.predict([[a], [b]]).tolist() == [0, 1]
    assert a <= float(tree.root.test.removeprefix("x0 <= ")) < b


@pytest.mark.parametrize(("offset", "scale"), [(1e15, 1), (0, 1e-200), (0, 1e140)])
def test_regression_ignores_the_offset_and_scale_of_y(offset, scale):
    y = offset + scale * np.array([0, 1, 0, 8, 9, 8])
    assert Regressor(max_depth=1).fit(range(6), y).root.test == "x0 <= 2.5"
    np.testing.assert_array_equal(Regressor().fit(range(6), y).predict(range(6)), y)


def test_equal_gains_take_the_first_feature_then_the_lowest_threshold():
    x = np.arange(4)
    assert Classifier().fit({"b": -x, "a": x}, [0, 1, 1, 0]).root.test == "b <= -2.5"


def test_xor_is_learned_and_ones_go_left():
    X, y = datasets.xor(4, noise=0)
    tree = Classifier().fit(X, y)
    assert (tree.score(X, y), tree.root.test, tree.root.gain) == (1, "x0 = 1", 0)
    assert tree.apply([1, 1]) == tree.root.left.left.index


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"max_depth": 0}, "maximum depth"),
        ({"min_impurity_split": 0.82}, "pure enough"),
        ({"min_samples_split": 5}, "too few examples"),
        ({"min_gain": 0.82}, "gain too small"),
        ({"min_gain": stats.entropy([1, 3], base=2)}, None),
        ({"min_impurity_split": 0.81, "min_samples_split": 4, "max_depth": 1}, None),
    ],
)
def test_each_stopping_rule_gives_its_reason(limits, reason):
    tree = Classifier(**limits).fit([1, 2, 3, 4], [0, 0, 0, 1])  # H(1/4) = 0.811
    assert tree.root.stop_reason == reason
    assert tree.feature_importances_.tolist() == [0 if reason else 1]


def test_a_tree_deeper_than_the_recursion_limit_predicts_prints_and_copies():
    X, y = np.arange(1100), np.arange(1100) % 2
    tree = pickle.loads(pickle.dumps(deepcopy(Classifier().fit(X, y))))
    assert (tree.get_depth(), tree.score(X, y)) == (1099, 1)
    assert tree.rules(max_depth=None).count("predict") == 1100
    assert "shows more" in str(tree)


def test_many_classes_are_kept_apart():
    X = np.arange(600)
    assert Classifier().fit(X, X // 2).score(X, X // 2) == 1


def test_a_column_of_distinct_strings_takes_memory_in_step_with_its_rows():
    n = 10_000
    X, y = {"id": [f"user {row}" for row in range(n)]}, np.arange(n) % 2
    tracemalloc.start()
    Classifier(max_depth=3).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * n  # one-hot coding would take n bytes a row at the least


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_printed_rule_is_the_rule(dtype):
    rng = np.random.default_rng(0)
    pairs = [(7.8, 8.1), (0.1, 0.2), (1, 1 + 2**-23), (1 + 2**-23, 1 + 2**-22)]
    for pair in np.array([*pairs, *np.sort(rng.normal(size=(30, 2)))], dtype):
        tree = Classifier().fit(pair, [0, 1])
        printed = float(tree.root.test.removeprefix("x0 <= "))
        x = np.array([*pair, printed, np.nextafter(dtype(printed), dtype(99))], dtype)
        assert tree.predict(x).tolist() == (x > printed).tolist() == [0, 1, 0, 1]
    assert Classifier().fit([7.8, 8.1], [0, 1]).root.test == "x0 <= 7.95"


@pytest.mark.parametrize("criterion", IMPURITY)
@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_yes_no_columns_match_scikit_learn(criterion, dtype):
    rng = np.random.default_rng(0)
    X = rng.random((9000, 11)) < np.linspace(0.2, 0.99, 11)
    y = X @ rng.normal(size=11) + rng.normal(size=9000)
    kinds = Regressor, peer.DecisionTreeRegressor
    if criterion != "squared_error":
        kinds, y = (Classifier, peer.DecisionTreeClassifier), np.digitize(y, [-1, 0, 1])
    X = np.asfortranarray(X, dtype)
    ours, theirs = (kind(criterion=criterion, min_samples_leaf=100).fit(X, y) for kind in kinds)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)


def test_a_full_regression_tree_takes_a_few_times_its_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 200))
    tracemalloc.start()
    Regressor().fit(X, X[:, 0] + rng.normal(size=5000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X.nbytes
