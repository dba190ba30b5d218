import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import trees


def facts(box):
    return {row.label: row.text for row in box.rows}


def test_nodes_show_the_lectures_numbers():
    ears = {"ears": ["pointy"] * 5 + ["floppy"] * 5}
    animals = ["cat"] * 4 + ["dog"] + ["cat"] + ["dog"] * 4
    tree = trees.DecisionTreeClassifier().fit(ears, animals)
    picture = tn.draw(tree)
    root, yes, no = picture.diagram.boxes
    entropy = -0.2 * np.log2(0.2) - 0.8 * np.log2(0.8)
    expected = {"entropy": "1", "gain": f"{1 - entropy:.4g}", "examples": "10"}
    assert root.title == tree.root.test
    assert facts(root) == expected | {"cat": "5", "dog": "5"}
    assert facts(yes)["entropy"] == facts(no)["entropy"] == f"{entropy:.4g}"
    assert yes.title == f"predict {tree.root.left.prediction}"
    assert [(arrow.head, arrow.label) for arrow in picture.diagram.arrows] == [
        (1, "yes"),
        (2, "no"),
    ]
    assert str(picture) == tree.rules()


def test_a_regression_tree_shows_variance_and_means():
    tree = trees.DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [10, 12, 30, 34])
    _, low, high = tn.draw(tree).diagram.boxes
    assert (low.title, high.title) == ("predict 11", "predict 32")
    assert facts(high) == {"variance": "4", "examples": "2"}


def test_a_deep_tree_is_cut_with_a_note():
    x = np.arange(1024)
    tree = trees.DecisionTreeRegressor().fit(x[:, None], x)
    shallow, whole = tn.draw(tree, max_depth=2).diagram, tn.draw(tree, max_depth=None).diagram
    assert len(shallow.boxes) == 7 and "max_depth=2" in shallow.caption
    assert len(whole.boxes) == 511 and "511 nodes" in whole.caption


def test_labels_appear_as_typed_and_many_are_summed(svg_texts, awkward_names):
    tree = trees.DecisionTreeClassifier().fit({"a<b": range(15)}, awkward_names)
    texts = svg_texts(tn.draw(tree))
    assert {f"predict {name}" for name in awkward_names} <= set(texts)
    assert tree.root.test in texts and "5 others" in texts
