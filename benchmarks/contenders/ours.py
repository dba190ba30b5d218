"""Each task prepares its data, and gives a function that does the timed work and returns a loss."""

import numpy as np
import workloads
from workloads import HEADS, LENGTH, VOCABULARY, WIDTH

import tinygrad_nn as tn
from tinygrad_nn import nn


def _compiled(model, engine="auto"):
    loss = nn.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(loss=loss, optimizer="adam", engine=engine)
    return model


def _fitting(make_model, X, y, batch, epochs, engine):
    def run():
        tn.random.set_seed(0)
        history = _compiled(make_model(), engine).fit(X, y, batch, epochs, verbose=0)
        return history.history["loss"][-1]

    return run


def digits(engine):
    return _fitting(lambda: nn.MLP([400, 25, 15, 10]), *tn.datasets.digits(), 32, 40, engine)


def fit_dense(engine, sizes, batch, rows, epochs):
    return _fitting(lambda: nn.MLP(sizes), *workloads.classes(sizes, rows), batch, epochs, engine)


def fit_conv(engine, batch, epochs):
    def make():
        first = [nn.Conv2D(8, 3, activation="relu"), nn.MaxPooling2D(2)]
        second = [nn.Conv2D(16, 3, activation="relu"), nn.MaxPooling2D(2)]
        return nn.Sequential([*first, *second, nn.Flatten(), nn.Dense(10)])

    X, y = workloads.saved_digits(28)
    return _fitting(make, X[..., None], y, batch, epochs, engine)


def fit_lstm(engine, batch, epochs):
    def make():
        lstm = nn.LSTM(WIDTH, return_sequences=True)
        return nn.Sequential([nn.Embedding(VOCABULARY, WIDTH), lstm, nn.Dense(VOCABULARY)])

    return _fitting(make, *workloads.tokens(), batch, epochs, engine)


def fit_transformer(engine, batch, epochs):
    def make():
        attention = nn.MultiHeadAttention(HEADS, WIDTH // HEADS, use_causal_mask=True)
        return nn.Sequential(
            [
                nn.Embedding(VOCABULARY, WIDTH),
                nn.PositionEmbedding(LENGTH),
                nn.Residual([nn.LayerNormalization(), attention]),
                nn.Residual(
                    [nn.LayerNormalization(), nn.Dense(4 * WIDTH, "relu"), nn.Dense(WIDTH)]
                ),
                nn.Dense(VOCABULARY),
            ]
        )

    return _fitting(make, *workloads.tokens(), batch, epochs, engine)


def chain(engine, shape):
    def run():
        for _ in range(100):
            a, b = (tn.Tensor(np.full(shape, x, np.float32)) for x in (0.1, 0.9))
            y = a
            for _ in range(30):
                y = (y * b + a).tanh()
            y.sum().backward()
        return a.grad.mean()

    return run


def own_loop(engine, sizes, penalties):
    """With `penalties`, each step also searches the layers for them, which the peers do not."""
    X, y = workloads.classes(sizes, 32)

    def run():
        model = _compiled(nn.MLP(sizes))
        model.set_weights(workloads.starting_weights(sizes))
        optimizer = nn.Adam(params=model.parameters())
        for _ in range(500):
            loss = model.compute_loss(X, y) if penalties else model.loss(y, model(X, training=True))
            loss.backward()
            optimizer.step()
        return loss.item()

    return run


def moons(engine, steps):
    X, y = workloads.half_moons()

    def run():
        weights = [tn.Tensor(w) for w in workloads.starting_weights([2, 16, 16, 1], float)]
        W1, b1, W2, b2, W3, b3 = weights
        for step in range(steps):
            scores = (((X @ W1 + b1).relu() @ W2 + b2).relu() @ W3 + b3).ravel()
            loss = (1 - y * scores).relu().mean() + 1e-4 * sum((w * w).sum() for w in weights)
            loss.backward()
            for w in weights:
                w.data -= (1 - 0.9 * step / steps) * w.grad
        return loss.item()

    return run


def gradcheck(engine, rows):
    X, y = workloads.classes([400, 10], rows)
    model = _compiled(nn.MLP([400, 25, 10], "sigmoid"))
    model.set_weights(workloads.starting_weights([400, 25, 10]))
    return lambda: model.gradcheck(X, y, every_entry=True).ok


def fit_tree(engine, rows, yes_no):
    X, y = workloads.tree_rows(rows, yes_no)
    return lambda: tn.trees.DecisionTreeClassifier().fit(X, y).get_n_leaves()


def predict_tree(engine, rows, yes_no):
    X, y = workloads.tree_rows(rows, yes_no)
    tree = tn.trees.DecisionTreeClassifier().fit(X, y)
    return lambda: [tree.predict(X) for _ in range(5)][-1].mean()


def predict(engine, sizes, rows):
    X, model = workloads.classes(sizes, rows)[0], nn.MLP(sizes)
    model.set_weights(workloads.starting_weights(sizes))
    return lambda: [model.predict(X) for _ in range(300)][-1].std()
