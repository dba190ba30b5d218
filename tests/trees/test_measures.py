import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from tinygrad_nn import trees


def test_entropy_and_gain_match_scipy_and_mutual_information():
    rng = np.random.default_rng(0)
    y, left = rng.integers(0, 4, 50), rng.random(50) < 0.3
    assert trees.entropy(y) == pytest.approx(stats.entropy(np.bincount(y), base=2))
    assert trees.binary_entropy(0.2) == pytest.approx(stats.entropy([0.2, 0.8], base=2))
    bits = mutual_info_score(y, left) / np.log(2)
    assert trees.information_gain(y[:, None], left.astype(int).tolist()) == pytest.approx(bits)


def test_pure_and_empty_sets_have_a_plain_zero():
    zeros = trees.entropy([]), trees.entropy(["a"]), trees.binary_entropy(1)
    assert [f"{zero:g}" for zero in zeros] == ["0"] * 3
    assert trees.information_gain([0, 1], [True, True]) == 0


def test_one_hot_matches_pandas():
    column = pd.Series(["b", "c", "a", "b"])
    np.testing.assert_array_equal(trees.one_hot(column), pd.get_dummies(column))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="share.*1.5"):
        trees.binary_entropy([0.5, 1.5])
    for indices in [0, 1], [0, 1, 2]:
        with pytest.raises(ValueError, match="True or False for each of the 3"):
            trees.information_gain([0, 1, 1], indices)
    with pytest.raises(ValueError, match="missing.*row 1"):
        trees.entropy([1, np.nan])


@pytest.mark.parametrize("shares", [0.5, [0.5, 0.5]])
def test_shares_are_not_taken_for_labels(shares):
    with pytest.raises(ValueError, match="binary_entropy"):
        trees.entropy(shares)
