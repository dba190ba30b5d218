"""Data as users hold it trains like clean arrays, or is refused before the first step."""

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn

SPARSE = nn.SparseCategoricalCrossentropy(from_logits=True)
PIXELS = np.random.default_rng(0).integers(0, 256, (20, 4))
LABELS = np.arange(20) % 3
NAMES = list("abcd")


def net(units=3, loss=SPARSE, activation=None, **options):
    tn.random.set_seed(1)
    model = nn.Sequential([nn.Dense(5, "tanh"), nn.Dense(units, activation)])
    model.compile("adam", loss, **options)
    return model


def trained(model, X, y, **options):
    model.fit(X, y, batch_size=8, epochs=2, verbose=0, **options)
    return np.concatenate([w.ravel() for w in model.get_weights()])


def changed(array, place, value):
    array = np.array(array, float)
    array[place] = value
    return array


@pytest.mark.parametrize(
    "X, y",
    [
        (PIXELS.tolist(), LABELS.tolist()),
        (PIXELS.astype(np.uint8), LABELS.astype(np.uint8)),
        (np.asfortranarray(PIXELS, float), LABELS[:, None].astype(float)),
        (PIXELS.astype(object), tuple(LABELS)),
        (PIXELS.astype(">f8"), LABELS.astype(">i4")),
        (Tensor(PIXELS), Tensor(LABELS)),
        (pd.DataFrame(PIXELS, columns=NAMES), pd.Series(LABELS, index=range(20, 0, -1))),
        (pd.DataFrame(PIXELS).astype("Int64"), pd.DataFrame({"label": LABELS})),
        (pd.Series(list(PIXELS)), pd.Series(LABELS, dtype="category")),
    ],
)
def test_forms_of_the_same_data(X, y, engine):
    clean = trained(net(engine=engine), PIXELS.astype(np.float32), LABELS)
    np.testing.assert_array_equal(trained(net(engine=engine), X, y), clean)


@pytest.mark.parametrize("loss", ["mse", "mae", "huber", "hinge", "binary_crossentropy"])
def test_a_column_of_targets_is_a_vector_of_targets(loss, rows):
    X, y = rows[0], rows[1] == 1
    forms = (y, y[:, None], y.astype(int), y[:, None].astype(float))
    first, *others = (trained(net(1, loss, "sigmoid"), X, form) for form in forms)
    assert all(np.array_equal(first, other) for other in others)
    vector_out = nn.losses.get(loss)(y[:, None], np.full(20, 0.25)).item()
    assert vector_out == nn.losses.get(loss)(y, np.full((20, 1), 0.25)).item()


def test_a_loss_of_ones_own_gets_aligned_targets_that_do_not_wrap():
    loss = nn.losses.get(lambda y, p: p * (y - 1))
    assert loss(np.array([0, 0], np.uint8), [[1.0], [3.0]]).item() == -2


def test_columns_are_matched_by_name():
    frame, targets = pd.DataFrame(PIXELS, columns=NAMES), pd.DataFrame({"p": LABELS, "q": -LABELS})
    model = net(2, "mse")
    trained(model, frame, targets)
    expected, mixed = model.predict(PIXELS), frame[NAMES[::-1]].assign(note="text")
    np.testing.assert_array_equal(model.predict(mixed), expected)
    np.testing.assert_array_equal(model(mixed).numpy(), expected)
    np.testing.assert_allclose(model.predict(mixed.iloc[3]), expected[3:4], rtol=1e-5)
    assert model.evaluate(mixed, targets[["q", "p"]]) == model.evaluate(PIXELS, targets.to_numpy())
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        model.predict(frame.drop(columns="b"))


def test_a_series_is_not_mistaken_for_a_row_of_an_unnamed_frame():
    x, model = np.arange(5.0), net(1, "mse")
    trained(model, pd.DataFrame(x), pd.DataFrame(x))
    np.testing.assert_array_equal(model.predict(pd.Series(x)), model.predict(x))
    assert model.evaluate(x, pd.Series(x)) == model.evaluate(x, x)


def test_normalization_keeps_the_columns_that_it_measured():
    frame = pd.DataFrame({"tiny": [1e-9, 3e-9, 2e-9], "constant": 0.1, "huge": [0, 0, 3e9]})
    layer = nn.Normalization()
    layer.adapt(frame)
    model = nn.Sequential([layer])
    for out in (model.predict(frame.iloc[:, ::-1]), layer(frame.iloc[:, ::-1]).numpy()):
        np.testing.assert_allclose(out.std(axis=0), [1, 0, 1], atol=1e-6)
    assert model.predict([0, 1.1, 0])[0, 1] == pytest.approx(1)


def test_vectors_are_one_example_or_one_feature():
    model = nn.MLP([4, 3])
    np.testing.assert_array_equal(model.predict(PIXELS[0]), model.predict(PIXELS[:1]))
    assert nn.MLP([1, 3]).predict([1, 2, 3, 4]).shape == (4, 3)
    assert nn.Sequential([nn.Dense(2)])([1, 2, 3]).shape == nn.Dense(2)([1, 2, 3]).shape == (2,)
    line = net(1, "mse")
    assert line.compute_loss([0, 1, 2], [1, 3, 5]).item() == pytest.approx(
        line.evaluate([[0], [1], [2]], [1, 3, 5])
    )


def test_grey_images_get_their_channel_and_other_shapes_are_refused():
    model = nn.Sequential([nn.Input((4, 6, 1)), nn.Flatten(), nn.Dense(2)])
    assert model.predict(np.ones((3, 4, 6))).shape == (3, 2)
    with pytest.raises(ValueError, match=r"takes \(None, 4, 6, 1\)"):
        model.predict(np.ones((3, 1, 4, 6)))


@pytest.mark.parametrize(
    "X, y, options, message",
    [
        (PIXELS, changed(LABELS, 17, 3), {}, "3 in row 17"),
        (PIXELS, changed(LABELS, 17, -1), {}, "-1 in row 17"),
        (PIXELS, changed(LABELS, 17, 0.5), {}, "row 17.*whole"),
        (PIXELS, changed(LABELS, 17, np.nan), {}, "nan in row 17"),
        (PIXELS, LABELS + 1, {}, "look 1-based"),
        (PIXELS, np.eye(3)[LABELS], {}, "use CategoricalCrossentropy"),
        (PIXELS, ["cat"] * 20, {}, "'cat' in row 0"),
        (PIXELS, LABELS[1:], {}, "20 rows, but y has 19"),
        (PIXELS[:0], LABELS[:0], {}, "no rows"),
        (changed(PIXELS, (17, 2), np.inf), LABELS, {}, "inf in row 17"),
        (changed(PIXELS, (17, 2), 1e300), LABELS, {}, "row 17.*float32"),
        (pd.DataFrame(changed(PIXELS, (17, 2), np.nan), columns=NAMES), LABELS, {}, "'c'.*row 17"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=20)}), LABELS, {}, "'day'"),
        (PIXELS * 1j, LABELS, {}, "not a number"),
        (np.ma.masked_less(PIXELS, 50), LABELS, {}, "masked"),
        ([[1, 2], [3]], [0, 1], {}, "differ in length"),
        ([[1, None]], [0], {}, "'None' in row 0"),
        ("data.csv", LABELS, {}, "not a number"),
        (PIXELS, LABELS, {"validation_data": (PIXELS, LABELS + 1)}, "validation_data.*1-based"),
        (PIXELS, LABELS, {"validation_data": (PIXELS[:, 1:], LABELS)}, "4 features"),
        (PIXELS, LABELS, {"validation_data": PIXELS}, r"is \(X, y\)"),
        (PIXELS, np.sort(LABELS), {"validation_split": 0.4}, "class 2 out"),
        (PIXELS, LABELS, {"validation_split": 20}, "below 1"),
        (PIXELS, LABELS, {"validation_split": 0.99}, "empty"),
        (PIXELS, LABELS, {"sample_weight": [1] * 19}, "sample_weight has shape"),
        (PIXELS, LABELS, {"sample_weight": changed(LABELS, 17, -1)}, "row 17"),
        (PIXELS, LABELS, {"class_weight": {"1": 2}}, "classes are"),
        (PIXELS, LABELS, {"class_weight": {1: np.inf}}, "finite"),
        (PIXELS, LABELS, {"class_weight": "balanced"}, "dict"),
        (PIXELS, LABELS, {"batch_size": 0}, "batch_size"),
        (PIXELS, LABELS, {"epochs": 2.5}, "epochs"),
        (PIXELS, LABELS, {"epochs": 2, "initial_epoch": 5}, "counts from the start"),
        (PIXELS, LABELS, {"epoch": 2}, "'epochs'"),
    ],
)
def test_refused_before_the_first_step(X, y, options, message):
    model = net()
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, y, **{"batch_size": 2, "shuffle": False} | options)
    assert model.optimizer.iterations.item() == 0


ONE_HOT, BITS = np.eye(3)[LABELS], LABELS % 2


@pytest.mark.parametrize(
    "units, activation, loss, y, metric, message",
    [
        (1, "sigmoid", "binary_crossentropy", BITS + 1, None, "row 1.*1-based"),
        (3, "sigmoid", "binary_crossentropy", BITS, None, "need targets of shape"),
        (3, None, "mse", LABELS, None, "need targets of shape"),
        (3, "softmax", "categorical_crossentropy", LABELS, None, "SparseCategorical"),
        (3, "softmax", "categorical_crossentropy", np.ones((20, 3)), None, "add up to 1"),
        (1, None, "hinge", LABELS, None, "2 in row 2"),
        (1, None, "binary_crossentropy", BITS, None, "from_logits=True"),
        (3, "relu", "sparse_categorical_crossentropy", LABELS, None, "from_logits=True"),
        (1, "softmax", "binary_crossentropy", BITS, None, "one unit"),
        (1, "softmax", "mse", BITS, None, "one unit"),
        (1, None, SPARSE, BITS, None, "one unit"),
        (3, "sigmoid", SPARSE, LABELS, None, "these are sigmoid"),
        (3, "sigmoid", "categorical_crossentropy", ONE_HOT, None, "these are sigmoid"),
        (1, None, "mse", LABELS, "accuracy", "regression"),
        (1, "sigmoid", "binary_crossentropy", BITS, "categorical_accuracy", "does not suit"),
        (3, None, SPARSE, LABELS, "binary_accuracy", "does not suit"),
        (3, None, SPARSE, LABELS, "precision", "class_id=1"),
        (3, None, SPARSE, LABELS, nn.Recall(class_id=3), "3 output"),
    ],
)
def test_outputs_targets_and_loss_must_suit(units, activation, loss, y, metric, message):
    model = net(units, loss, activation, metrics=metric)
    with pytest.raises(ValueError, match=message):
        model.fit(PIXELS, y)
    assert model.optimizer.iterations.item() == 0


@pytest.mark.parametrize(
    "ending",
    [
        lambda: [nn.Dense(1), nn.Dropout(0.1), nn.Flatten()],
        lambda: [nn.Dense(1), nn.BatchNormalization()],
        lambda: [nn.Dense(1), nn.LeakyReLU()],
        lambda: [nn.Dense(1), nn.GlobalAveragePooling1D()],
        lambda: [nn.Residual([nn.Dense(1)])],
        lambda: [nn.MultiHeadAttention(1, 2)],
        lambda: [nn.LSTM(1)],
        lambda: [nn.SimpleRNN(1, return_sequences=True)],
    ],
)
def test_unbounded_outputs_are_refused_even_if_they_start_within_0_and_1(ending):
    model, X = nn.Sequential(ending()), np.zeros((4, 1, 1))
    model.compile(loss="binary_crossentropy")
    with pytest.raises(ValueError, match="from_logits=True"):
        model.fit(X, np.zeros_like(model.predict(X)))


@pytest.mark.parametrize("loss", ["binary_crossentropy", "categorical_crossentropy", "mse"])
def test_validation_split_of_sorted_one_hot_rows(loss):
    model = net(3, loss, "softmax" if loss.startswith("cat") else "sigmoid")
    with pytest.raises(ValueError, match="class 2 out"):
        model.fit(PIXELS, np.eye(3)[np.sort(LABELS)], validation_split=0.4)


def test_dropout_leaves_no_probabilities(engine):
    model = nn.Sequential([nn.Dense(1, "sigmoid"), nn.Dropout(0.5)])
    model.compile(loss="binary_crossentropy", engine=engine)
    with pytest.raises(ValueError, match="end with a sigmoid"):
        model.fit(PIXELS, BITS)
    assert model.optimizer.iterations.item() == 0


@pytest.mark.parametrize("activation", [None, "tanh", "sigmoid"])
def test_hinge_answers_are_cut_in_the_middle_of_the_outputs_range(activation):
    model = nn.MLP([1, 1], output_activation=activation)
    model.set_weights([[[1]], [0]])
    model.compile(loss="hinge")
    assert model.predict_classes([-0.1, 0.1]).tolist() == [0, 1]


def test_tokens_are_checked(engine):
    model = nn.Sequential([nn.Embedding(3, 2), nn.Dense(3)])
    model.compile(loss=SPARSE, engine=engine)
    for bad in (3, -1, 0.5):
        with pytest.raises(ValueError, match="row 17"):
            model.fit(changed(PIXELS % 3, (17, 1), bad), PIXELS % 3)
    rare_last = changed(PIXELS % 2, (19, 3), 2)
    history = model.fit(PIXELS % 2, rare_last, validation_split=0.2, verbose=0)
    assert len(history.history["val_loss"]) == 1


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("squash", ["sigmoid", "softmax"])
def test_squashed_outputs_use_their_logits(squash, from_logits, engine):
    loss = nn.BinaryCrossentropy if squash == "sigmoid" else nn.CategoricalCrossentropy
    model = nn.Sequential([nn.Input((1,)), nn.Dense(2), nn.Activation(squash), nn.Flatten()])
    model.set_weights([[[1000, -1000]], [0, 0]])
    model.compile(nn.SGD(1.0), loss(from_logits), engine=engine)
    history = model.fit([[1]], [[0, 1]], verbose=0)
    assert history.history["loss"] == [1000 if squash == "sigmoid" else 2000]
    assert model.get_weights()[1].tolist() == ([-0.5, 0.5] if squash == "sigmoid" else [-1, 1])


def test_accuracy_is_per_label_and_cuts_logits_at_zero(engine):
    model = nn.MLP([2, 2])
    model.set_weights([np.eye(2), [0, 0]])
    metrics = ["accuracy", "precision", "recall"]
    model.compile(
        nn.SGD(0), nn.BinaryCrossentropy(from_logits=True), metrics=metrics, engine=engine
    )
    X, y = [[0.1, -0.1], [0.2, 0.3]], [[1, 0], [1, 0]]
    history = model.fit(X, y, batch_size=1, verbose=0).history
    assert [history[name] for name in metrics] == [[3 / 4], [2 / 3], [1]]
    assert model.predict_classes(X).tolist() == [[1, 0], [1, 1]]


def test_precision_of_one_class_with_a_column_of_labels():
    p = [[0.1, 0.9], [0.2, 0.8], [0.7, 0.3]]
    assert nn.Precision(class_id=1)([[1], [0], [1]], p) == 0.5


def test_pytorchs_order_of_arguments():
    with pytest.raises(TypeError, match="targets come first"):
        nn.MeanSquaredError()(Tensor([1.0]), [1.0])


@pytest.mark.parametrize(
    "slip, message",
    [
        (lambda: net().conpile, "'compile'"),
        (lambda: net().compile(lost="mse"), "choices are: .*loss"),
        (lambda: net().compile("mse"), "Unknown optimizer"),
        (lambda: net(engine="nunba"), "'numba'"),
        (lambda: net(metrics=["acuracy"]), "'accuracy'"),
        (lambda: net(metrics=[nn.Recall(), nn.Recall(0.2)]), "name="),
        (lambda: nn.BinaryCrossentropy(from_logitc=True), "'from_logits'"),
        (lambda: nn.Dense(1, "rleu"), "'relu'"),
        (lambda: nn.Conv2D(1, 1, kernel_regulariser="l2"), "'kernel_regularizer'"),
        (lambda: nn.Dense(1, kernel_regularizer=0.1), "L2"),
        (lambda: nn.Dense(3, 4), "only its own size"),
        (lambda: nn.Sequential([nn.Dense(1)], dtype="float64"), "set_floatx"),
        (lambda: net(1, "mse").fit([1], [0.3], class_weight={0: 2}), "needs classes"),
        (lambda: nn.Dense(0), "units"),
        (lambda: nn.Dropout(1), "below 1"),
        (lambda: nn.MaxPooling2D(2, 0), "strides"),
        (lambda: nn.Reshape((3,))(np.ones((2, 4))), "sizes differ"),
        (lambda: nn.LSTM(2)(np.ones((1, 3, 2)), initial_state=np.ones((1, 2))), "initial_state"),
        (lambda: nn.Adam(nn.MLP([1, 1]).parameters()), "params="),
        (lambda: nn.Adam(-0.1), "learning_rate"),
        (lambda: nn.EarlyStopping(patients=1), "EarlyStopping.*patience"),
        (lambda: net().parameters(), "Input"),
        (lambda: net().build((4,)), r"\(None, 4\)"),
        (lambda: nn.MLP([1, 1]).fit([1], [1]), "compile"),
        (lambda: nn.MLP([1, 1]).set_weights([[[1, 2]], [0]]), "shapes"),
        (lambda: nn.Sequential([nn.Dense]), "Expected a layer"),
        (lambda: nn.Sequential([nn.Dense(1, name="a"), nn.ReLU(name="a")]), "named 'a'"),
        (lambda: nn.Sequential([nn.Dense(1, name="hidden")]).get_layer("hiden"), "'hidden'"),
        (lambda: net().compile("adam", "mse", ["mae"]), "metrics="),
    ],
)
def test_slips_are_answered_with_the_fix(slip, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        slip()


def scaled_net(scaler):
    model = nn.Sequential([scaler, nn.Dense(1)])
    model.compile(loss="mse")
    return model


def test_fit_refuses_a_normalization_that_was_never_adapted(tmp_path):
    signs, scaler = [[-1.0], [1.0]], nn.Normalization()
    model = scaled_net(scaler)
    with pytest.raises(ValueError, match=r"adapt\(X\)"):
        model.fit(signs, [0, 1], verbose=0)
    scaler.adapt(signs)  # which measures the starting weights: a mean of 0 and a variance of 1
    model.save(tmp_path / "model")
    for each in (model, nn.load_model(tmp_path / "model")):
        assert each.fit(signs, [0, 1], verbose=0).epoch == [0]


def test_adapt_refuses_what_float32_would_blur():
    times = 1.7e9 + np.arange(3.0)
    with pytest.raises(ValueError, match="Feature 1 .*float64"):
        nn.Normalization().adapt(np.c_[[1, 2, 3], times])
    exact = nn.Normalization(dtype="float64")
    exact.adapt(times)
    np.testing.assert_allclose(exact(times).numpy().ravel(), np.sqrt(1.5) * np.array([-1, 0, 1]))


def test_a_feature_that_varies_by_rounding_alone_is_constant():
    scaler = nn.Normalization()
    scaler.adapt([0.3, 0.1 + 0.2])
    assert scaler([[1.3]]).item() == pytest.approx(1)


def test_normalization_matches_names_in_a_row_and_in_a_second_adapt():
    frame, scaler = pd.DataFrame({"a": [0.0, 2.0], "b": [10.0, 30.0]}), nn.Normalization()
    model = nn.Sequential([scaler])
    scaler.adapt(frame)
    assert scaler(pd.Series({"b": 30.0, "a": 0.0})).tolist() == [[-1, 1]]
    model.compile(loss="mse")
    model(frame, training=True)
    scaler.adapt(frame[["b", "a"]])
    assert model.predict(frame).tolist() == [[-1, -1], [1, 1]]


@pytest.mark.parametrize("train", ["fit", "compute_loss"])
def test_training_notes_the_columns_and_drops_no_new_feature(train):
    frame, model = pd.DataFrame(PIXELS / 255, columns=NAMES), net()
    getattr(model, train)(frame, LABELS)
    np.testing.assert_array_equal(model.predict(frame[NAMES[::-1]]), model.predict(PIXELS / 255))
    with pytest.raises(ValueError, match=r"without \['e'\]"):
        getattr(model, train)(frame.assign(e=1), LABELS)
