"""Trees, networks and the course's helpers read data alike: as clean arrays, or not at all."""

import io
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tinygrad_nn import Tensor, diagnose, nn, theta, trees
from tinygrad_nn.data import classes
from tinygrad_nn.data.reading import read

FLOAT = np.dtype(float)
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(40, 3)).round(2), columns=list("abc"))
Y = (FRAME["a"] > 0).astype(int).rename("y")
TREE = trees.DecisionTreeRegressor().fit(FRAME, FRAME["a"])


def rows_named(names):
    """The first row of FRAME in each form that has names, with its columns called `names`."""
    frame = FRAME[:1].set_axis(list(names), axis=1).iloc[:, ::-1]
    row = frame.iloc[0]
    return [
        frame,
        row,
        row.to_dict(),
        frame.to_dict("list"),
        frame.to_dict("series"),
        frame.to_dict("records"),
        [row],
        frame.to_records(),
        frame.to_records()[0],
        namedtuple("Row", row.index)(*row),
        list(frame.itertuples()),
    ]


@pytest.mark.parametrize("row", rows_named("abc"))
def test_named_data_is_matched_by_name(row):
    assert_array_equal(read(row, "X", FLOAT, list("abc")), FRAME[:1])
    assert TREE.predict(row).tolist() == [FRAME["a"][0]]


@pytest.mark.parametrize("row", [*rows_named("Abc"), pd.Series([1, 2, 3], index=[7, 8, 9])])
def test_a_wrong_name_is_refused(row):
    for call in TREE.predict, TREE.apply, lambda X: read(X, "X", FLOAT, list("abc")):
        with pytest.raises(ValueError, match=r"lacks the columns \['a'"):
            call(row)


def test_a_series_for_one_column_is_matched_too():
    tree, labelled = trees.DecisionTreeClassifier().fit(FRAME[["a"]], Y), FRAME.rename(str)
    for column in FRAME["a"], labelled["a"], FRAME["a"].rename(None):
        assert_array_equal(tree.predict(column), Y)
    assert tree.predict(labelled.iloc[0]) == Y[0]
    for other in FRAME["b"], labelled["b"], pd.Series({"A": 1}):
        with pytest.raises(ValueError, match="lacks"):
            tree.predict(other)


def test_a_dict_is_never_read_by_position():
    tree = trees.DecisionTreeRegressor().fit([[0, 0], [1, 0]], [5, 7])
    assert tree.predict({"x1": 0, "x0": 1}) == 7
    for call in tree.predict, lambda X: read(X, "X", FLOAT):
        with pytest.raises(ValueError, match="lacks|dict"):
            call({"b": [0], "a": [1]})


@pytest.mark.parametrize(
    "call",
    [
        trees.DecisionTreeClassifier().fit,
        TREE.score,
        diagnose.split,
        diagnose.PolynomialRegression().fit,
        lambda X, y: trees.DecisionTreeClassifier().fit(X.to_dict("series"), y),
        lambda X, y: TREE.predict(X.to_dict("series") | {"a": y}),
        lambda X, y: trees.information_gain(y, X["a"] > 0),
        lambda X, y: diagnose.error(TREE, X, y),
        lambda X, y: diagnose.learning_curve(trees.DecisionTreeClassifier, (X, y), (FRAME, Y)),
        lambda X, y: theta.cost([np.ones((1, 4))], X, y),
    ],
)
def test_one_index_in_two_orders_is_refused(call):
    with pytest.raises(ValueError, match="same index in different orders"):
        call(FRAME.sample(frac=1, random_state=0), Y)


@pytest.mark.parametrize("rows", [3, 40])
@pytest.mark.parametrize("cell", ["?", "#DIV/0!", "3,738.95", "$4", "7%", "-", "2.5 kg", "−1"])
def test_a_stray_cell_in_a_csv_is_named(cell, rows):
    dirty = FRAME[:rows].astype(object)
    dirty.loc[2, "b"] = cell
    X = pd.read_csv(io.StringIO(dirty.to_csv(index=False)))
    fit = trees.DecisionTreeClassifier().fit
    for call in lambda X: fit(X, Y[:rows]), TREE.predict, nn.MLP([3, 1]).predict:
        with pytest.raises(ValueError) as caught:
            call(X)
        assert "'b'" in str(caught.value) and f"{cell!r} in row 2" in str(caught.value)


@pytest.mark.parametrize("spelling", ["{}.5", "{},5", "${}", "{}", "{}kg", "2020-01-{:02}"])
def test_a_whole_column_of_numbers_as_text_is_refused(spelling):
    with pytest.raises(ValueError, match="'n' looks like numbers"):
        trees.DecisionTreeClassifier().fit({"n": [spelling.format(n) for n in range(40)]}, Y)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1, 2, 30]).astype(str),
        pd.Series(range(10_000, 10_040)).astype(str),
        pd.Series(["1st", "2nd", "3rd"]),
        pd.Series(["0-9", "10-19", "20+"]),
        pd.Series(["1", "2", "3+"], dtype="category"),
        pd.Series([1, 2, 30], dtype="category"),
        pd.Series([0.5, 2, 30], dtype="category"),
    ],
)
def test_categories_that_are_spelled_with_digits(column):
    y = np.arange(len(column)) == 1
    for X, name in (column.to_frame("c"), "c"), (column, "x0"):
        tree = trees.DecisionTreeClassifier().fit(X, y)
        assert tree.root.test == f"{name} = {column[1]}"
        assert_array_equal(tree.predict(column.tolist()), y)


def test_spaces_around_a_category_do_not_count():
    tree = trees.DecisionTreeClassifier().fit([" oval", "oval ", " pointy"], [1, 1, 0])
    assert (tree.root.test, tree.node_count) == ("x0 = oval", 3)
    assert tree.predict(["oval", "  oval", "pointy"]).tolist() == [1, 1, 0]


def test_a_network_refuses_categories_among_its_features():
    with pytest.raises(ValueError, match="'b' holds categories"):
        read(FRAME.assign(b=pd.Categorical(np.arange(40) % 3)), "X", FLOAT)


MASKED = np.ma.masked_less(FRAME.to_numpy(), -1)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (FRAME, np.ma.masked_equal(Y, 0), "[yY] has masked"),
        (MASKED, Y, "X has masked"),
        (list(MASKED), Y, "X has masked"),
        (sparse.csr_matrix(FRAME), Y, "sparse.*toarray"),
        (sparse.csr_array(FRAME), Y, "sparse.*toarray"),
    ],
)
def test_hidden_values_and_sparse_tables_are_refused(X, y, message):
    for call in (
        trees.DecisionTreeClassifier().fit,
        TREE.score,
        diagnose.PolynomialRegression().fit,
        lambda X, y: diagnose.error(TREE, X, y),
        lambda X, y: theta.cost([np.ones((1, 4))], X, y),
    ):
        with pytest.raises(ValueError, match=message):
            call(X, y)


def test_a_matrix_is_data_but_no_operand():
    matrix, tensor = sparse.csr_matrix(FRAME).todense(), Tensor(np.eye(3))
    assert_array_equal(TREE.predict(matrix), FRAME["a"])
    for product in lambda: matrix[:3] * tensor, lambda: tensor * matrix[:3]:
        with pytest.raises(TypeError, match="np.matrix"):
            product()


@pytest.mark.parametrize("y", [[[0, 17, 255]], [[0, 1, 2]], [[-0.5], [0.5]], [[0], [255]]])
def test_pixels_as_binary_targets_are_told_their_range(y):
    with pytest.raises(ValueError, match=f"from {np.min(y)} to {np.max(y)}") as caught:
        nn.BinaryCrossentropy()(y, np.full(np.shape(y), 0.5))
    assert "1-based" not in str(caught.value)


def test_yes_is_strictly_above_the_cut():
    true = np.array([0, 1, 1])
    assert classes.predicted_labels([0.5, 0.51, 0.2], true).tolist() == [0, 1, 0]
    assert classes.predicted_labels([0.0, 0.1, -2.5], true).tolist() == [0, 1, 0]
