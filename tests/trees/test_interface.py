import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tinygrad_nn import datasets
from tinygrad_nn.trees import DecisionTreeClassifier as Classifier
from tinygrad_nn.trees import DecisionTreeRegressor as Regressor

ROWS = [["pointy", 3.0], ["pointy", 12.0], ["floppy", 2.0], ["floppy", 4.0]]
FRAME = pd.DataFrame(ROWS, columns=["ears", "kg"])
LABELS = ["cat", "dog", "dog", "dog"]


@pytest.mark.parametrize(
    "X",
    [
        ROWS,
        np.array(ROWS),
        np.array(ROWS, dtype=object),
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.astype({"ears": "category"}),
        FRAME.to_dict("list"),
        [[ears, Decimal(kg)] for ears, kg in ROWS],
    ],
)
@pytest.mark.parametrize("y", [LABELS, np.array(LABELS)[:, None], pd.DataFrame(LABELS)])
def test_every_form_of_data_gives_the_same_tree(X, y):
    tree = Classifier().fit(X, y)
    assert tree.predict(X).tolist() == LABELS
    assert tree.predict([["pointy", 7.4], ["pointy", 7.6]]).tolist() == ["cat", "dog"]


def test_columns_are_matched_by_name():
    tree = Classifier().fit(FRAME, LABELS)
    shuffled = FRAME.assign(extra=None)[["kg", "extra", "ears"]]
    assert tree.feature_names_in_.tolist() == ["ears", "kg"]
    assert tree.predict(shuffled).tolist() == LABELS
    for row in shuffled.iloc[0], ROWS[0], {"kg": 3, "ears": "pointy"}:
        assert tree.predict(row).tolist() == ["cat"]
    assert tree.predict_proba(FRAME[:0]).shape == (0, 2)


def test_an_unseen_category_takes_the_no_branch():
    tree = Classifier().fit(["b", "c"], [True, False])
    assert tree.root.test == "x0 = b"
    np.testing.assert_array_equal(tree.predict(["a", "b", "z"]), [False, True, False], strict=True)


def test_a_tree_prints_its_rules_and_a_node_its_working():
    tree = Classifier().fit(FRAME, LABELS)
    rules = [line.partition("  #")[0] for line in str(tree).splitlines()]
    assert rules == [
        "if ears = floppy:",
        "    predict dog",
        "else:",
        "    if kg <= 7.5:",
        "        predict cat",
        "    else:",
        "        predict dog",
    ]
    assert tree.root.counts == {"cat": 1, "dog": 3}
    gain = 2 - 0.75 * np.log2(3) - 0.5
    words = " ".join(str(tree.root).split())
    assert f"ears = floppy {gain:.4f} chosen kg <= 3.5 {gain:.4f}" in words
    assert "(pure): predict dog" in str(tree.root.left)
    assert "predict 2.5" in str(Regressor(max_depth=0).fit([1, 2], [2, 3]))


@pytest.mark.parametrize(
    "column",
    [
        [1, np.nan],
        [1, None],
        [1, np.inf],
        ["a", None],
        ["a", np.nan],
        pd.array([1, None], dtype="Int64"),
        pd.array(["a", None], dtype="string"),
        pd.Categorical(["a", None]),
    ],
)
def test_a_missing_value_names_its_column_and_row(column):
    X = pd.DataFrame({"fine": [1, 2], "holey": column})
    for call in lambda: Classifier().fit(X, [0, 1]), lambda: Classifier().fit(X[:1], [0]).apply(X):
        with pytest.raises(ValueError, match="'holey' has a missing.*row 1"):
            call()


@pytest.mark.parametrize(
    ("tree", "X", "y", "message"),
    [
        (Classifier(), [1, 2], [0], "2 rows and y has 1"),
        (Classifier(), np.zeros((0, 2)), [], "0 rows"),
        (Classifier(), np.zeros((2, 0)), [0, 1], "one or more columns"),
        (Classifier(), np.zeros((2, 2, 2)), [0, 1], "shape"),
        (Classifier(), [[1, 2], [3]], [0, 1], "one number or string"),
        (Classifier(), [1, "?"], [0, 1], r"mixes numbers with text, such as '\?' in row 1"),
        (Classifier(), np.array(["a", np.nan]), [0, 1], "missing"),
        (Classifier(), {"day": pd.date_range("2020", periods=2)}, [0, 1], "'day' holds datetime"),
        (Classifier(), FRAME[["kg", "kg"]], LABELS, "each column once"),
        (Classifier(), [1, 2], np.eye(2), "one value per row"),
        (Classifier(), [1, 2], [1, 0.5], "row 1.*Regressor"),
        (Classifier(), range(1001), range(1001), "limit is 1000"),
        (Regressor(), [1, 2], ["a", "b"], "Classifier"),
        (Regressor(), [1, 2], [0, 1e200], "Scale it down"),
        (Classifier(criterion="entorpy"), [1], [1], "Did you mean 'entropy'"),
        (Classifier(max_depth=2.5), [1], [1], "max_depth must be a whole number"),
        (Classifier(min_samples_leaf=0), [1], [1], "min_samples_leaf must"),
        (Classifier(min_gain=np.nan), [1], [1], "min_gain must"),
    ],
)
def test_fit_names_what_is_wrong(tree, X, y, message):
    with pytest.raises(ValueError, match=message):
        tree.fit(X, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: tree.predict(FRAME[["kg"]]), r"lacks the columns \['ears'\]"),
        (lambda tree: tree.predict([["pointy"]]), "1 features.*on 2"),
        (lambda tree: tree.predict([[1, 2]]), "'ears' held text"),
        (lambda tree: tree.predict([["pointy", "heavy"]]), "'kg' held numbers"),
        (lambda tree: tree.score(FRAME, [0, 1, 1, 1]), "fit saw"),
        (lambda tree: tree.set_params(max_dept=2), "Did you mean 'max_depth'"),
        (lambda tree: Classifier().predict(FRAME), "call fit"),
    ],
)
def test_later_calls_name_what_is_wrong(call, message):
    with pytest.raises(ValueError, match=message):
        call(Classifier().fit(FRAME, LABELS))


def test_scikit_learns_tools_take_the_trees():
    X, y = datasets.xor(200)
    search = GridSearchCV(Classifier(), {"max_depth": [1, None]}, scoring="roc_auc").fit(X, y)
    assert search.best_params_ == {"max_depth": None}
    assert cross_val_score(make_pipeline(StandardScaler(), Regressor()), X, X[:, 0]).min() > 0.99
    assert is_classifier(Classifier()) and is_regressor(Regressor())


def test_trees_need_neither_scikit_learn_nor_pandas():
    script = (
        "import sys; sys.modules.update(sklearn=None, pandas=None); from tinygrad_nn import trees;"
        "assert trees.DecisionTreeClassifier().fit([1, 2], [0, 1]).score([1, 2], [0, 1]) == 1"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
