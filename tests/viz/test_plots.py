from types import SimpleNamespace

import numpy as np
import pytest

from tinygrad_nn import Tensor, nn, plots, trees
from tinygrad_nn.viz import colors

pandas = pytest.importorskip("pandas")
figure = pytest.importorskip("matplotlib.figure")
to_hex = pytest.importorskip("matplotlib.colors").to_hex


@pytest.fixture
def ax():
    return figure.Figure().subplots()


def lines(ax):
    return {line.get_label(): np.array(line.get_data()).tolist() for line in ax.lines}


def ticks(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


def test_history_plots_training_and_validation(ax):
    fitted = SimpleNamespace(history={"loss": [3, 2], "val_loss": [4, 5], "accuracy": [0, 1]})
    assert plots.history(fitted, ax=ax) is ax
    assert lines(ax) == {"training": [[1, 2], [3, 2]], "validation": [[1, 2], [4, 5]]}
    with pytest.raises(ValueError, match="Did you mean 'accuracy'"):
        plots.history(fitted, "acuracy")


def test_a_resumed_history_keeps_its_epoch_numbers(ax):
    plots.history(SimpleNamespace(history={"loss": [3, 2]}, epoch=[10, 11]), ax=ax)
    assert lines(ax) == {"training": [[11, 12], [3, 2]]}


@pytest.mark.parametrize("predicted", [[-2.5, 1.5, 0.3], [0, 1, 1], [-1, 1, 1]])
def test_labels_of_plus_and_minus_one_meet_yes_and_no(predicted, ax):
    plots.confusion_matrix([-1, 1, -1], predicted, ax=ax)
    assert ticks(ax) == ["-1", "1"]
    assert ax.images[0].get_array().tolist() == [[1, 1], [0, 1]]


def test_a_learning_curve_keeps_its_sizes_and_shows_the_baseline(ax):
    plots.curves([30, 10, 20], [3, 1, 2], [4, 6, 5], baseline=2.5, ax=ax)
    assert lines(ax)["cross-validation"] == [[10, 20, 30], [6, 5, 4]]
    assert lines(ax)["baseline"][1] == [2.5, 2.5]


@pytest.mark.parametrize(("x", "places"), [([3, 1, 2], [1, 2, 3]), ([100, 0, 1], [0, 1, 2])])
def test_the_spread_is_shaded_around_its_own_point(ax, x, places):
    plots.curves(x, [3, 1, 2], [4, 6, 5], spread=([1, 2, 0.5], [0, 1, 3]), ax=ax)
    bands = [[(0, 3), (1.5, 2.5), (2, 4)], [(5, 7), (2, 8), (4, 4)]]
    for shade, band in zip(ax.collections, bands, strict=True):
        corners = {(place, y) for place, ends in zip(places, band, strict=True) for y in ends}
        assert set(map(tuple, shade.get_paths()[0].vertices)) == corners
    with pytest.raises(ValueError, match="two rows of 3"):
        plots.curves(x, [3, 1, 2], [4, 6, 5], spread=[1, 2, 3], ax=ax)


def test_the_lambda_ladder_is_spaced_evenly(ax):
    ladder = [0] + [0.01 * 2**power for power in range(11)]
    plots.curves(ladder, range(12), range(12), "λ", best=0.04, ax=ax)
    assert ticks(ax)[:4] == ["0", "0.01", "0.02", "0.04"]
    assert lines(ax)["best: 0.04"][0] == [3, 3]


def test_curves_take_values_that_are_not_numbers(ax):
    plots.curves(["$a$", (25, 15), None, np.tanh], range(4), range(4), best=(25, 15), ax=ax)
    assert ticks(ax) == [r"\$a\$", "(25, 15)", "None", "tanh"]
    assert lines(ax)["best: (25, 15)"][0] == [1, 1]


@pytest.mark.parametrize(
    "output",
    [
        lambda z: (z > 0).astype(int),
        lambda z: z > 0,
        lambda z: z[:, None],
        lambda z: 1 / (1 + np.exp(-z[:, None])),
        lambda z: Tensor(np.column_stack([-z, z])),
    ],
    ids=["labels", "booleans", "logit", "probability", "columns"],
)
def test_decision_regions_read_every_kind_of_output(output, ax):
    model = SimpleNamespace(predict=lambda X: output(X[:, 0] - 1))
    plots.decision_regions(model, [[0, 0], [4, 1]], [[0], [1]], resolution=100, ax=ax)
    left, right, _, _ = ax.images[0].get_extent()
    shades = np.array([to_hex(pixel) for pixel in ax.images[0].get_array()[50]])
    in_class_1 = shades == colors.tint(colors.of_class(1), 0.25)
    assert np.array_equal(in_class_1, np.linspace(left, right, 100) > 1)


def test_a_network_is_asked_for_its_classes(ax):
    model = nn.MLP([2, 1])
    model.set_weights([[[0], [0]], [0.25]])  # yes as a logit, but no as a probability
    model.compile(loss=nn.BinaryCrossentropy(from_logits=True))
    plots.decision_regions(model, [[0, 0], [1, 0]], [0, 1], ax=ax)
    assert to_hex(ax.images[0].get_array()[0, 0]) == colors.tint(colors.of_class(1), 0.25)


def test_one_index_in_two_orders_is_refused(ax):
    X, y = pandas.DataFrame({"a": [0, 1, 2], "b": [3, 4, 5]}), pandas.Series([0, 0, 1])
    with pytest.raises(ValueError, match="different orders"):
        plots.confusion_matrix(y, y[::-1], ax=ax)
    with pytest.raises(ValueError, match="different orders"):
        plots.decision_regions(trees.DecisionTreeClassifier().fit(X, y), X, y[::-1], ax=ax)


def test_decision_regions_of_a_tree_fitted_on_a_frame(ax):
    X = pandas.DataFrame({"kg": [3, 4, 20, 30], "cm": [20, 25, 50, 60]})
    y = pandas.Series(["cat", "cat", "dog", "dog"])
    plots.decision_regions(trees.DecisionTreeClassifier().fit(X, y), X, y, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("kg", "cm")
    assert [text.get_text() for text in ax.get_legend().texts] == ["cat", "dog"]
    assert ax.collections[1].get_offsets().tolist() == [[20, 50], [30, 60]]


def test_the_confusion_matrix_matches_scikit_learn(ax):
    metrics = pytest.importorskip("sklearn.metrics")
    generator = np.random.default_rng(0)
    y, scores = generator.integers(0, 4, 200), generator.normal(size=(200, 5))
    plots.confusion_matrix(y[:, None], scores, ax=ax)
    assert np.array_equal(ax.images[0].get_array(), metrics.confusion_matrix(y, scores.argmax(1)))


@pytest.mark.parametrize("side, order", [(20, "F"), (28, "C")])
def test_images_are_upright(side, order, ax):
    image = np.arange(side * side).reshape(side, side)
    plots.images([image.ravel(order)] * 2, ax=ax)
    assert np.array_equal(ax.images[0].get_array()[1:, side + 1 : -1], image)


def test_a_layer_gives_an_image_for_each_unit(ax):
    kernel = np.array([[1.0, 5], [-2, 6], [3, -7], [4, 8]])
    plots.images(SimpleNamespace(kernel=Tensor(kernel)), ["a", "b"], ax=ax)
    assert ax.images[0].get_array()[1:, 3:5].tolist() == [[5, 6], [-7, 8]]
    assert ax.images[0].get_clim() == (-8, 8)
    assert [text.get_text() for text in ax.texts] == ["a", "b"]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: plots.curves([1, 2], [1], [1, 2]), "2, 1 and 2 entries"),
        (lambda: plots.decision_regions(None, np.ones((2, 3)), [0, 1]), "two features"),
        (lambda: plots.confusion_matrix([0, 1], [0]), "2 rows"),
        (lambda: plots.confusion_matrix(["a", "b"], [0, 1]), "both as names"),
        (lambda: plots.confusion_matrix([0, 1], [0, np.nan]), "NaN"),
        (lambda: plots.confusion_matrix([0.2, 3.7], [0, 1]), "not a class"),
        (lambda: plots.confusion_matrix([1, 2], [0.1, 0.9]), "must be 0 and 1"),
        (lambda: plots.confusion_matrix([[1, 1], [0, 0]], np.eye(2)), "not one-hot"),
        (lambda: plots.images(np.ones((3, 10))), "shape="),
        (lambda: plots.images(np.ones((5000, 4))), "a selection"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
