"""What a model accepts has its effect, or is refused."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import Tensor, Value, nn, tf

X, Y = np.random.default_rng(0).normal(size=(2, 33, 1))


def line(model=None, **compile):
    model = model or nn.MLP([1, 1])
    model.build((None, 1))
    model.set_weights([[[1.0]], [0.0]])
    model.compile(**{"optimizer": nn.SGD(0.1), "loss": "mse"} | compile)
    return model


def test_steps_of_ones_own_are_used():
    class Counting(nn.Sequential):
        def train_step(self, data):
            return super().train_step(data) | {"rows": len(data[0])}

        def test_step(self, data):
            return {"loss": data[1].mean()}

    model = line(Counting([nn.Dense(1)]))
    history = model.fit(X, Y, validation_data=(X, Y), verbose=0).history
    assert history["rows"] == [(32 * 32 + 1) / 33]
    assert_allclose([history["val_loss"][0], model.evaluate(X, Y)], Y.mean(), rtol=1e-5)


@pytest.mark.parametrize("how", ["append", "extend", "__iadd__"])
def test_a_term_cannot_be_put_into_losses(how):
    with pytest.raises(TypeError, match="add_loss"):
        getattr(line().losses, how)([Tensor(1.0)])


def test_compute_loss_is_told_the_mode():
    modes = []

    class Noting(nn.Sequential):
        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            modes.append(training)
            return super().compute_loss(x, y, y_pred, sample_weight)

    line(Noting([nn.Dense(1)])).fit(X[:2], Y[:2], validation_data=(X, Y), verbose=0)
    assert modes[0] is True and modes[-1] is False


def test_one_weight_can_be_frozen(engine):
    model = line(engine=engine)
    model.layers[0].kernel.trainable = False
    assert model.fit([1], [3], verbose=0).engine == engine
    assert_allclose([w.item() for w in model.weights], [1, 0.4])


def test_a_label_is_a_name():
    a, b = Value(2.0, label="a"), Value(3.0)
    b.label = "b"
    assert "a * b" in str(tn.draw(a * b))


def test_a_metric_keeps_the_name_that_it_was_given():
    model = line(loss=nn.BinaryCrossentropy(from_logits=True), metrics=["Recall"])
    assert list(model.fit(X, Y > 0, verbose=0).history) == ["loss", "Recall"]


def test_a_weight_for_a_class_that_never_occurs_is_refused():
    model = nn.MLP([1, 3])
    model.compile(loss=nn.SparseCategoricalCrossentropy(from_logits=True))
    with pytest.raises(ValueError, match=r"names \[2\]"):
        model.fit(X, Y > 0, class_weight={2: 5})


def test_full_like_honours_its_dtype():
    assert np.full_like(Tensor([1.0]), 2.5, dtype=int).tolist() == [2]


@pytest.mark.parametrize("event", ["on_epoch_end", "on_train_batch_end"])
def test_a_callback_cannot_switch_to_a_loss_that_the_targets_do_not_fit(event, engine):
    def switch(self, *details):
        self.model.compile("sgd", nn.BinaryCrossentropy(from_logits=True), engine=engine)

    callback = type("Switch", (nn.Callback,), {event: switch})()
    with pytest.raises(ValueError, match=r"within \[0, 1\]"):
        line(engine=engine).fit(X, Y, epochs=2, verbose=0, callbacks=[callback])


@pytest.mark.parametrize(
    "use",
    [
        lambda model: model(X, training=True),
        lambda model: [model(X), model(X)],
        lambda model: model.compute_loss(X, Y),
        lambda model: model.predict(X),
        lambda model: model.predict(np.tile(X, (3, 1)), batch_size=1),
        lambda model: model.evaluate(X, Y),
    ],
)
@pytest.mark.parametrize("start", [[], [nn.Input((1,))]])
def test_a_normalization_that_was_never_adapted_is_refused(start, use):
    model = nn.Sequential([*start, nn.Normalization(), nn.Dense(1)])
    model.compile(loss="mse")
    with pytest.raises(ValueError, match=r"adapt\(X\)"):
        use(model)


def test_batch_normalisation_never_trains_on_one_row(engine):
    model = nn.Sequential([nn.BatchNormalization(momentum=0.0)])
    model.compile(nn.SGD(0.0), "mse", engine=engine)
    with pytest.raises(ValueError, match="batch_size of 2"):
        model.fit(X, Y, batch_size=1)
    assert model.fit(X, Y, batch_size=16, shuffle=False, verbose=0).engine == engine
    assert_allclose(model.layers[0].moving_variance.item(), X[16:].var(), rtol=1e-5)


def test_a_metric_that_is_no_mean_sees_the_whole_set():
    def r2(y, out):
        return 1 - ((y - out) ** 2).sum() / ((y - y.mean()) ** 2).sum()

    model, y = line(optimizer=nn.SGD(0.0), metrics=[r2]), X + Y / 10
    history = model.fit(X, y, validation_data=(X, y), verbose=0).history
    found = [*history["r2"], *history["val_r2"], model.evaluate(X, y, batch_size=4)[1]]
    assert_allclose(found, r2(y, X), rtol=1e-5)


def test_a_position_with_nothing_to_attend_to_gives_zero():
    layer, x = nn.MultiHeadAttention(1, 3, use_causal_mask=True), X[:4].reshape(1, 4, 1)
    mask = np.broadcast_to([0, 0, 1, 1], (1, 4, 4))
    out, shares = layer(x, attention_mask=mask, return_attention_scores=True)
    assert not out.numpy()[0, :2].any() and shares.tolist()[0][0][2] == [0, 0, 1, 0]


@pytest.mark.parametrize("use", ["fit", "evaluate", "compute_loss", "gradcheck"])
def test_rows_in_another_order_are_refused(use):
    frame, y = pd.DataFrame({"x": X[:, 0]}), pd.Series(Y[:, 0])
    with pytest.raises(ValueError, match="different orders"):
        getattr(line(), use)(frame[::-1], y)


@pytest.mark.parametrize("use", ["predict", "predict_classes", "__call__"])
@pytest.mark.parametrize("form", [pd.Series, dict, lambda row: [row]])
def test_named_data_is_matched_by_name(form, use):
    model = nn.MLP([2, 1])
    model.compile(nn.SGD(0.0), "mse")
    model.fit(pd.DataFrame({"a": [1.0], "b": [2.0]}), [0], verbose=0)
    model.set_weights([[[1], [0]], [0]])
    assert getattr(model, use)(form({"b": 0.0, "a": 1.0})).tolist() in ([[1]], [1])
    with pytest.raises(ValueError, match="lacks the columns"):
        getattr(model, use)(form({"b": 0.0, "A": 1.0}))


@pytest.mark.parametrize("index", [Tensor(np.array([1, 2]), False), tf.constant([1, 2])])
def test_a_tensor_of_whole_numbers_is_an_index(index):
    C = Tensor(np.eye(3))
    assert C[index].tolist() == C[:, index].T.tolist() == np.eye(3)[1:].tolist()
    assert np.take(C, index, axis=0).tolist() == np.eye(3)[1:].tolist()
    with pytest.raises(IndexError, match="whole numbers"):
        C[index / 2]


def test_a_tensor_is_formatted_as_its_array():
    assert f"{tf.nn.softmax([0.0, 0.0])}" == "[0.5 0.5]"


def test_attention_outside_training_needs_no_more_than_a_training_batch():
    x = np.zeros((40, 1000, 4), np.float32)
    model = nn.Sequential([nn.MultiHeadAttention(1, 4)])
    model.compile(loss="mse")
    tracemalloc.start()
    try:
        model.predict(x), model.evaluate(x[:30], x[:30])
        assert tracemalloc.get_traced_memory()[1] < 8 * 4 * 1000 * 1000 * 4  # of batches of 4
    finally:
        tracemalloc.stop()


def test_two_recurrent_layers_in_a_row_name_the_fix():
    with pytest.raises(ValueError, match="return_sequences"):
        nn.Sequential([nn.Input((5, 2)), nn.LSTM(3), nn.LSTM(3)])


def test_a_weight_with_two_gradients_is_refused():
    w = Tensor(1.0)
    with pytest.raises(ValueError, match="listed twice"):
        nn.SGD().apply_gradients([(1.0, w), (2.0, w)])
    assert w.item() == 1
