"""The three engines take the same steps, for every built-in. The eager one is checked elsewhere."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.nn.component import BUILT_IN

RNG = np.random.default_rng(0)
ROWS = 8
VECTORS, SEQUENCES, IMAGES = (RNG.normal(size=(ROWS, *s)) for s in [(5,), (3, 4), (7, 6, 2)])
TOKENS, LONG_TOKENS = RNG.integers(0, 6, (ROWS, 3)), RNG.integers(0, 6, (ROWS, 19))
NUMBERS, LABELS = RNG.normal(size=(ROWS, 3)), RNG.integers(0, 3, ROWS)
YES_NO = RNG.integers(0, 2, (ROWS, 3))


def adapted():
    layer = nn.Normalization()
    layer.adapt(np.random.default_rng(0).normal(1, 2, (9, 5)))
    return layer


def with_a_skip():
    x = nn.Input(5)
    return [nn.Model(x, np.concatenate([x, nn.Dense(2, "tanh")(x) * 2], axis=1))]


def case(layers=list, x=VECTORS, y=NUMBERS, last=None, fit=None, dtype="float32", **compile):
    return layers, x, y, last, fit or {}, dtype, compile


CASES = {
    "functional": case(with_a_skip),
    **{name: case(last=name) for name in nn.activations.BY_NAME},
    "float64": case(
        lambda: [nn.Dense(4, "tanh"), nn.Dense(4, "elu")], last="softmax", dtype="float64"
    ),
    "activation layers": case(
        lambda: [nn.Dense(5), nn.LeakyReLU(), nn.Activation("tanh"), nn.ReLU(), nn.Softmax()]
    ),
    "penalties": case(
        lambda: [
            nn.Dense(
                5,
                kernel_regularizer=nn.L2(0.1),
                bias_regularizer=nn.L1(0.1),
                bias_initializer="ones",
            )
        ]
    ),
    "frozen": case(lambda: [nn.Dense(5, trainable=False), nn.Dense(5, use_bias=False)]),
    "shared": case(lambda: [nn.Dense(5)] * 2),
    "dropout": case(lambda: [nn.Dropout(0.2), nn.Dense(5), nn.Dropout(0.5)]),
    "normalisers": case(
        lambda: [
            adapted(),
            nn.Dense(5, "tanh"),
            nn.BatchNormalization(momentum=0.5),
            nn.LayerNormalization(),
        ]
    ),
    "residual": case(lambda: [nn.Residual([nn.Dense(5)]), nn.Reshape((5, 1)), nn.Flatten()]),
    "convolution": case(
        lambda: [
            nn.Conv2D(3, 2),
            nn.Conv2D(2, (3, 2), strides=(2, 1), padding="same"),
            nn.GlobalAveragePooling2D(),
        ],
        IMAGES,
    ),
    "tiled pooling": case(
        lambda: [
            nn.Conv2D(3, 1, activation="relu"),
            nn.MaxPooling2D(),
            nn.AveragePooling2D(),
            nn.Flatten(),
        ],
        IMAGES,
    ),
    "overlapping pooling": case(
        lambda: [
            nn.Conv2D(3, 1),
            nn.MaxPooling2D(3, 2, "same"),
            nn.AveragePooling2D(2, 1, "same"),
            nn.Flatten(),
        ],
        IMAGES,
    ),
    "simple rnn": case(lambda: [nn.Embedding(6, 4), nn.SimpleRNN(3)], LONG_TOKENS),
    "lstm": case(
        lambda: [nn.LSTM(3, return_sequences=True), nn.GlobalAveragePooling1D()], SEQUENCES
    ),
    "attention": case(
        lambda: [
            nn.Embedding(6, 4),
            nn.PositionEmbedding(5),
            nn.MultiHeadAttention(2, 3, dropout=0.2, use_causal_mask=True),
            nn.Flatten(),
        ],
        TOKENS,
    ),
    **{  # with its state, a recurrent layer gives a list to merge
        merge.__name__: case(lambda m=merge: [nn.LSTM(2, return_state=True), m()], SEQUENCES)
        for merge in (nn.Add, nn.Multiply, nn.Concatenate)
    },
    "dot": case(lambda: [nn.SimpleRNN(2, return_state=True), nn.Dot(1)], SEQUENCES),
    "cosines": case(
        lambda: [nn.SimpleRNN(2, return_sequences=True, return_state=True), nn.Dot(-1, True)],
        SEQUENCES,
    ),
    "along sequences": case(
        lambda: [
            nn.Conv1D(3, 2, padding="causal"),
            nn.MaxPooling1D(2, 1, "same"),
            nn.AveragePooling1D(2, 1),
            nn.GlobalMaxPooling1D(),
        ],
        SEQUENCES,
    ),
    "enlarging": case(
        lambda: [
            nn.Rescaling([0.5, 2], 1),
            nn.Conv2DTranspose(2, 3, 2, "same"),
            nn.UpSampling2D((1, 2)),
            nn.ZeroPadding2D(),
            nn.GlobalMaxPooling2D(),
        ],
        IMAGES,
    ),
    "both ways": case(lambda: [nn.Dense(2), nn.RepeatVector(3), nn.Bidirectional(nn.GRU(2))]),
    "lambda": case(lambda: [nn.Dense(4), nn.Lambda(nn.activations.elu, arguments={"alpha": 2})]),
    "one row at a time": case(lambda: [nn.Dense(1)], fit={"batch_size": 1}),
    "short last batch": case(fit={"batch_size": 3, "validation_data": (VECTORS, NUMBERS)}),
    "absolute": case(
        loss="mae", metrics=[nn.metrics.MeanSquaredError, nn.metrics.MeanAbsoluteError]
    ),
    "huber": case(loss=nn.Huber(0.5), fit={"sample_weight": np.arange(ROWS)}),
    "hinge": case(y=YES_NO, loss="hinge", metrics=["accuracy", nn.metrics.Hinge]),
    "binary": case(
        y=YES_NO,
        last="sigmoid",
        loss="binary_crossentropy",
        metrics=["accuracy", "precision", "recall"],
    ),
    "binary metrics": case(
        y=YES_NO,
        loss=nn.BinaryCrossentropy(from_logits=True, reduction="sum"),
        metrics=[
            nn.BinaryAccuracy(threshold=0.3),
            nn.AUC(),
            nn.F1Score("macro"),
            nn.metrics.BinaryCrossentropy(from_logits=True),
        ],
        fit={"batch_size": 3},
    ),
    "binary, clipped": case(y=YES_NO, last="softmax", loss="binary_crossentropy"),
    "categorical": case(
        y=np.eye(3)[LABELS],
        last="softmax",
        loss="categorical_crossentropy",
        metrics=["accuracy", nn.metrics.CategoricalCrossentropy],
    ),
    "sparse": case(
        y=LABELS,
        loss=nn.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[
            "accuracy",
            nn.Recall(class_id=1),
            nn.SparseCategoricalAccuracy(),
            nn.AUC(),
            nn.F1Score("weighted"),
            nn.metrics.SparseCategoricalCrossentropy(from_logits=True),
        ],
        fit={"class_weight": {0: 3}},
    ),
    "momentum": case(optimizer=lambda: nn.SGD(0.1, momentum=0.9, clipnorm=0.1)),
    "nesterov": case(optimizer=lambda: nn.SGD(0.1, 0.9, nesterov=True, clipvalue=0.1)),
    "rmsprop": case(optimizer=lambda: nn.RMSprop(nn.ExponentialDecay(0.1, 2, 0.5, True))),
    "adam": case(
        optimizer=lambda: nn.Adam(nn.CosineDecay(0.01, 2, 0.1, 0.1, 1), global_clipnorm=0.1)
    ),
    "adamw": case(optimizer=lambda: nn.AdamW(nn.PiecewiseConstantDecay([1], [0.1, 0.01]), 0.1)),
}


def build(name, engine):
    layers, x, y, last, fit, dtype, compile = CASES[name]
    tn.random.set_seed(1)
    nn.set_floatx(dtype)
    try:
        model = nn.Sequential([nn.Input(x.shape[1:]), *layers(), nn.Dense(3, last)])
    finally:
        nn.set_floatx("float32")
    optimizer = compile.get("optimizer", lambda: nn.SGD(0.1))()
    model.compile(**{"loss": "mse"} | compile | {"optimizer": optimizer, "engine": engine})
    return model


def three_epochs(name, engine):
    """The figures and the weights after each epoch, which is a single step unless a case says."""
    (_, x, y, _, fit, *_), model, seen = CASES[name], build(name, engine), []
    for _ in range(3):
        history = model.fit(x, y, verbose=0, **fit)
        assert history.engine == engine
        seen += [*history.history.values(), *model.get_weights()]
    return seen


@pytest.mark.parametrize("name", CASES)
def test_each_step_matches_the_eager_engine(name):
    expected = three_epochs(name, "eager")
    tolerance = 1e-12 if name == "float64" else 2e-5
    for engine in ("numpy", "numba"):
        for got, wanted in zip(three_epochs(name, engine), expected, strict=True):
            np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=engine)


def test_every_built_in_has_a_case():
    used = set()
    for name in CASES:
        model = build(name, "eager")
        parts = [*model.walk(), model.loss, model.optimizer, model.optimizer._rate, *model.metrics]
        parts += [part for layer in model.walk() for part in vars(layer).values()]
        used |= {base for part in parts for base in type(part).__mro__}
    never_in_a_step = nn.initializers.Initializer, nn.losses.FunctionLoss
    assert [
        c for c in BUILT_IN.values() if c not in used and not issubclass(c, never_in_a_step)
    ] == []


@pytest.mark.parametrize("engine", ["numpy", "numba"])
@pytest.mark.parametrize("name", ["sparse", "normalisers", "attention"])
def test_predict_and_evaluate_match(name, engine, replays):
    x, y = (np.concatenate([part] * 17)[:-1] for part in CASES[name][1:3])
    eager, compiled = build(name, "eager"), build(name, engine)
    np.testing.assert_allclose(compiled.predict(x, batch_size=4), eager.predict(x), 1e-5, 1e-6)
    np.testing.assert_allclose(compiled.evaluate(x, y, batch_size=4), eager.evaluate(x, y), 1e-5)
    assert replays == {engine: 2 * 34}


@pytest.mark.parametrize("engine", ["numpy", "numba"])
def test_a_network_large_enough_to_run_in_blocks(engine):
    x, y = RNG.normal(size=(300, 257)), RNG.normal(size=(300, 2))
    weights = []
    for chosen in ("eager", engine):
        tn.random.set_seed(0)
        model = nn.MLP([257, 301, 2], "tanh", dtype="float64")
        model.compile("adam", "mse", engine=chosen)
        assert model.fit(x, y, batch_size=300, epochs=2, verbose=0).engine == chosen
        weights.append(np.concatenate([w.ravel() for w in model.get_weights()]))
    np.testing.assert_allclose(*weights, atol=1e-10)
