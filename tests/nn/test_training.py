"""The loop: divergence, interruption, seeding, callbacks and progress."""

import _thread
import io
import sys
import threading

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn


def net(engine="auto", optimizer="adam", **options):
    model = nn.Sequential([nn.Input((4,)), nn.Dense(6, "tanh"), nn.Dropout(0.3), nn.Dense(1)])
    model.compile(optimizer, "mse", engine=engine, **options)
    return model


def flat(model):
    return np.concatenate([w.ravel() for w in model.get_weights()])


def on(**methods):
    """A callback with these methods."""
    return type("Listener", (nn.Callback,), methods)()


def test_divergence_leaves_the_last_finite_epoch(engine, rows):
    def run(epochs):
        tn.random.set_seed(0)
        model = net(engine, nn.SGD(3.0, momentum=0.5))
        return model, model.fit(*rows, batch_size=8, epochs=epochs, verbose=0)

    with pytest.warns(RuntimeWarning, match=r"learning rate \(3\)") as caught:
        model, history = run(200)
    assert [warning.filename for warning in caught] == [__file__]
    assert history.diverged and np.isfinite(history.history["loss"]).all() and history.epoch
    shorter, _ = run(len(history.epoch))
    np.testing.assert_array_equal(flat(model), flat(shorter))
    assert model.optimizer.iterations.item() == 3 * len(history.epoch)


def test_ctrl_c_leaves_usable_weights(engine, rows):
    model = net(engine)
    before, timer = flat(model), threading.Timer(0.02, _thread.interrupt_main)
    arm = on(on_epoch_end=lambda self, epoch, logs: epoch == 1 and timer.start())
    with pytest.raises(KeyboardInterrupt):
        model.fit(*rows, batch_size=2, epochs=10**6, verbose=0, callbacks=arm)
    assert np.isfinite(flat(model)).all() and (flat(model) != before).all()
    assert model.history.epoch and not model.fit(*rows, verbose=0).diverged


def test_a_seed_repeats_weights_shuffling_and_dropout(engine, rows):
    def run(seed, *lengths):
        tn.random.set_seed(seed)
        model = net(engine)
        for epochs in lengths:
            model.fit(*rows, batch_size=8, epochs=epochs, verbose=0)
            model.predict(rows[0])
        return flat(model).tolist()

    assert run(1, 3) == run(1, 3) == run(1, 1, 2) != run(2, 3)


def test_shuffling_shows_each_row_once_in_a_new_order():
    seen = []

    class Spy(nn.Layer):
        def call(self, x, training):
            seen.extend(x.numpy().ravel() if training else [])
            return x

    model = nn.Sequential([Spy(), nn.Dense(1)])
    model.compile(loss="mse")
    model.fit(range(40), range(40), epochs=2, verbose=0)
    assert sorted(seen[:40]) == sorted(seen[40:]) == list(range(40)) != seen[:40] != seen[40:]


def test_dropout_keeps_the_mean_and_rests_outside_training():
    ones, layer = np.ones((200, 100)), nn.Dropout(0.25)
    out = nn.Sequential([layer])(ones, training=True).numpy()
    assert (out == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert out.mean() == pytest.approx(1, abs=0.02)
    assert (layer(ones).numpy() == 1).all()


def test_gradcheck_holds_dropout_fixed_and_changes_nothing(rows):
    model = nn.Sequential(
        [nn.Input((2, 2)), nn.MultiHeadAttention(1, 2, dropout=0.3), nn.BatchNormalization()]
        + [nn.Dropout(0.5), nn.Flatten(), nn.Dense(1, kernel_regularizer="l2")]
    )
    model.compile(loss="mse")
    before = flat(model)
    assert model.gradcheck(rows[0].reshape(-1, 2, 2), rows[1]).ok
    assert (flat(model) == before).all() and all(w.grad is None for w in model.weights)


def test_own_loop_needs_fresh_gradients(rows):
    model = net()
    optimizer = nn.Adam(lr=0.1, params=model.parameters())
    assert optimizer.learning_rate.numpy() == 0.1
    model.compute_loss(*rows).backward()
    optimizer.step()
    with pytest.raises(ValueError, match="fresh gradients"):
        optimizer.step()


def test_an_optimizer_serves_one_model(rows):
    optimizer = nn.Adam()
    first, second = net(optimizer=optimizer), net(optimizer=optimizer)
    first.fit(*rows, verbose=0)
    with pytest.raises(ValueError, match="another model"):
        second.fit(*rows, verbose=0)


def test_events_come_in_order(engine, rows):
    events = []

    def noting(name):
        return lambda self, *details: events.append((name, *details[:-1]))

    names = ["train_begin", "epoch_begin", "train_batch_begin", "batch_end"]
    names += ["epoch_end", "train_end"]
    listener = on(**{f"on_{name}": noting(name) for name in names})
    net(engine).fit(*rows, 16, epochs=4, initial_epoch=3, verbose=0, callbacks=[listener])
    batches = [(name, batch) for batch in (0, 1) for name in names[2:4]]
    assert events == [
        ("train_begin",),
        ("epoch_begin", 3),
        *batches,
        ("epoch_end", 3),
        ("train_end",),
    ]


def test_listening_changes_nothing(engine, rows):
    def run(*callbacks):
        tn.random.set_seed(0)
        model = net(engine)
        model.fit(*rows, 4, epochs=2, verbose=0, callbacks=callbacks)
        return flat(model).tolist()

    assert run() == run(on(on_train_batch_end=lambda self, *_: self.model.evaluate(*rows)))


def halt(model):
    model.optimizer.learning_rate *= 0


def freeze(model):
    model.layers[0].trainable = False


@pytest.mark.parametrize("change", [halt, freeze, lambda m: setattr(m, "stop_training", True)])
def test_a_change_holds_from_the_next_step(change, engine, rows):
    model, kernels = net(engine), []

    def after_batch(self, batch, logs):
        if batch == 1 and not kernels:
            kernels.append(model.get_weights()[0])
            change(model)

    model.fit(*rows, 4, epochs=2, verbose=0, callbacks=on(on_train_batch_end=after_batch))
    np.testing.assert_array_equal(model.get_weights()[0], kernels[0])


@pytest.mark.parametrize(
    "options, best, last",
    [({"mode": "min"}, 1, 3), ({"mode": "max"}, 0, 2), ({"mode": "min", "min_delta": 2}, 0, 2)],
)
def test_early_stopping_and_checkpoints(options, best, last, engine, rows, tmp_path):
    model, weights = net(engine), []

    def score(self, epoch, logs):
        logs["score"] = [5, 4, 4, 4.5, 1, 9][epoch]
        weights.append(flat(model))

    stop = nn.EarlyStopping("score", patience=2, restore_best_weights=True, **options)
    path = tmp_path / "new" / "{epoch}.safetensors"
    keep = nn.ModelCheckpoint(path, "score", save_best_only=True, mode=options["mode"])
    history = model.fit(*rows, epochs=6, verbose=0, callbacks=[on(on_epoch_end=score), stop, keep])
    assert history.epoch[-1] == stop.stopped_epoch == last and "score" in history.history
    np.testing.assert_array_equal(flat(model), weights[best])
    saved = sorted(path.parent.iterdir())
    assert [file.stem for file in saved] == (["1", "2"] if options["mode"] == "min" else ["1"])
    np.testing.assert_array_equal(flat(nn.load_model(saved[best])), weights[best])


@pytest.mark.parametrize(
    "callback, message",
    [
        (nn.EarlyStopping(), "validation_data"),
        (nn.EarlyStopping("los"), "'loss'"),
        (nn.EarlyStopping, "instance"),
        (nn.ModelCheckpoint("{val_loss}"), "can name only"),
        (on(on_epoch_ends=lambda *_: None), "'on_epoch_end'"),
    ],
)
def test_callbacks_that_could_not_work(callback, message, rows):
    with pytest.raises((ValueError, TypeError), match=message):
        net().fit(*rows, verbose=0, callbacks=[callback])


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def printed(screen, monkeypatch, rows, **options):
    monkeypatch.setattr(sys, "stdout", screen)
    net(metrics=["mae"]).fit(*rows, **options)
    return screen.getvalue()


@pytest.mark.parametrize("screen", [Terminal, Notebook])
def test_a_thousand_epochs_are_one_bar(screen, monkeypatch, rows):
    text = printed(screen(), monkeypatch, rows, epochs=1000)
    assert text.count("\n") == 1 and text.count("\r") < 500
    assert all(word in text.split("\r")[-1] for word in ("1000/1000", "loss: ", "mae: "))


def test_a_thousand_epochs_are_a_few_lines_when_piped(monkeypatch, rows):
    text = printed(io.StringIO(), monkeypatch, rows, epochs=1000, batch_size=16)
    assert "\r" not in text and len(text.splitlines()) == 11
    assert text.splitlines()[-1].startswith("Epoch 1000/1000  loss: ")


@pytest.mark.parametrize("verbose, lines", [(0, 0), (False, 0), (2, 30)])
def test_verbose(verbose, lines, monkeypatch, rows):
    text = printed(Terminal(), monkeypatch, rows, epochs=30, verbose=verbose)
    assert len(text.splitlines()) == lines


def test_a_run_that_stops_early_says_where(monkeypatch, rows):
    stop = nn.EarlyStopping("loss", min_delta=100, patience=6)
    text = printed(io.StringIO(), monkeypatch, rows, epochs=1000, callbacks=stop)
    assert text.splitlines()[-1].startswith("Stopped after epoch 7  loss: ")


def test_no_step_follows_one_whose_loss_is_not_finite():
    seen = []

    def loss(y_true, y_pred):
        seen.append(np.isfinite(y_pred.numpy()).all() and abs(y_pred.numpy()).max() < 1e19)
        return np.square(y_pred - y_true)

    model = nn.MLP([1, 1], kernel_initializer="ones")
    model.compile(nn.SGD(1e6), loss)
    with pytest.warns(RuntimeWarning, match="Training stopped"):
        model.fit(np.ones(64), np.zeros(64), batch_size=1, verbose=0)
    assert all(seen[:-1]) and not seen[-1]  # the square of 1e19 and more overflows float32


def test_a_penalty_may_keep_its_axes():
    model = nn.MLP([1, 1], kernel_initializer="ones", kernel_regularizer=lambda w: w.T @ w)
    model.compile("sgd", "mse")
    assert model.fit([1], [3], verbose=0).history["loss"] == [(1 - 3) ** 2 + 1]
