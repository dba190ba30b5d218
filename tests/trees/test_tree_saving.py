from pathlib import Path

import numpy as np
import pytest

from tinygrad_nn import trees
from tinygrad_nn.support import storage

# Saved from DecisionTreeClassifier(max_depth=5).fit(X, LABELS). They must open in every version.
FIXTURES = [Path(__file__).parents[1] / "fixtures" / f"tree_format_{n}.safetensors" for n in (1, 2)]
X = {
    "ears": ["pointy", "pointy", "pointy", "floppy", "floppy", "pointy"],
    "kg": [3, 4, 12, 3, 4, 3],
    "purrs": [1, 1, 1, 1, 1, 0],
}
LABELS = ["cat", "cat", "lynx", "dog", "dog", "fox"]


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_every_format_loads(fixture):
    tree = trees.load_tree(fixture)
    assert (tree.predict(X).tolist(), tree.max_depth) == (LABELS, 5)
    fresh = trees.DecisionTreeClassifier(max_depth=5).fit(X, LABELS)
    for index in range(fresh.node_count):
        assert str(tree.node(index)) == str(fresh.node(index))


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (trees.DecisionTreeClassifier, LABELS),
        (trees.DecisionTreeClassifier, [True, False] * 3),
        (trees.DecisionTreeClassifier, [7, -1, 3] * 2),
        (trees.DecisionTreeRegressor, np.sqrt(range(6))),
    ],
)
def test_a_loaded_tree_equals_the_saved_one(tmp_path, kind, y):
    tree = kind(max_depth=np.int64(2)).fit(X, y)
    tree.save(tmp_path / "tree")
    loaded = trees.load_tree(tmp_path / "tree")
    assert (type(loaded), loaded.get_params()) == (kind, tree.get_params())
    assert (str(loaded), str(loaded.root)) == (str(tree), str(tree.root))
    reordered = dict(reversed(X.items()))
    np.testing.assert_array_equal(loaded.predict(reordered), tree.predict(X), strict=True)


def damaged_copies(fixture):
    description, arrays = storage.read(fixture, "tree")
    for name, array in arrays.items():
        yield description, {key: arrays[key] for key in arrays if key != name}
        for other in array[:-1], array[::-1], array.astype(bool), array.astype(float), array * 0:
            yield description, arrays | {name: other}
        for value in -1, 10**9, np.nan:
            for row in 0, 2, -1:
                changed = array.astype(np.result_type(array, value))
                changed[row] = value
                yield description, arrays | {name: changed}
    for name in description:
        for value in None, [], 3, "abcd", [{}], [[1], [2], [3], [4]], {"a": 1}:
            yield description | {name: value}, arrays


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_a_malformed_file_is_refused_by_name_or_is_a_working_tree(fixture, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)  # for speed
    path = tmp_path / "damaged.safetensors"
    for description, arrays in damaged_copies(fixture):
        storage.write(path, "tree", description, arrays)
        try:
            tree = trees.load_tree(path)
        except ValueError as error:
            assert "damaged.safetensors" in str(error)
            continue
        np.testing.assert_allclose(tree.predict_proba(X).sum(axis=1), 1)
        assert str(tree).count("predict") == tree.get_n_leaves()
        assert all(str(tree.node(index)) for index in range(tree.node_count))
