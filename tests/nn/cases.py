"""What is compared with Keras. Each case is a function of a namespace `k`: ours, or Keras's.

scripts/record_keras.py runs them in Keras and stores the inputs and the results.
"""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ENGINES = ["eager", "numpy", "numba"]

FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORDING = FIXTURES / "keras.npz"
FORMAT_1 = FIXTURES / "model_format_1.safetensors"


@functools.cache
def recording():
    if not RECORDING.exists():
        return {}
    with np.load(RECORDING) as file:
        names, shapes, values = file["names"], file["shapes"], file["values"]
    found, start = {}, 0
    for name, text in zip(names.tolist(), shapes.tolist(), strict=True):
        shape = [int(n) for n in text.split()]
        size = int(np.prod(shape))
        found.setdefault(name, []).append(values[start : start + size].reshape(shape))
        start += size
    return found


def recorded(case, what):
    """The list of arrays that Keras gave."""
    return recording().get(f"{case}: {what}", [])


class LayerCase(NamedTuple):
    make: Any
    shapes: list  # of the inputs
    call: dict = {}
    takes_a_list: bool = False

    def arguments(self, inputs):
        return [list(inputs)] if self.takes_a_list else inputs


def merging(make, *shapes):
    return LayerCase(make, list(shapes), takes_a_list=True)


ROWS, SEQUENCES, IMAGES = [(5, 4)], [(2, 5, 3)], [(2, 6, 5, 2)]
TRAINING = {"training": True}
MASK = np.random.default_rng(0).random((2, 5, 5)) > 0.4
MASK[:, :, 0] = True
ACTIVATIONS = "linear relu leaky_relu elu sigmoid tanh softplus silu gelu softmax log_softmax"

LAYERS = {
    "dense": LayerCase(lambda k: k.Dense(3, "tanh"), ROWS),
    "dense on sequences": LayerCase(lambda k: k.Dense(2, use_bias=False), SEQUENCES),
    **{
        f"activation {name}": LayerCase(lambda k, name=name: k.Activation(name), ROWS)
        for name in ACTIVATIONS.split()
    },
    "relu": LayerCase(lambda k: k.ReLU(), ROWS),
    "leaky relu": LayerCase(lambda k: k.LeakyReLU(), ROWS),
    "leaky relu slope": LayerCase(lambda k: k.LeakyReLU(0.05), ROWS),
    "softmax": LayerCase(lambda k: k.Softmax(), SEQUENCES),
    "dropout at rest": LayerCase(lambda k: k.Dropout(0.4), ROWS),
    "flatten": LayerCase(lambda k: k.Flatten(), IMAGES),
    "reshape": LayerCase(lambda k: k.Reshape((3, -1)), IMAGES),
    "embedding": LayerCase(lambda k: k.Embedding(4, 3), [(2, 5)]),
    "positions": LayerCase(lambda k: k.PositionEmbedding(7), SEQUENCES),
    "residual": LayerCase(lambda k: k.Residual([k.Dense(2, "tanh"), k.Dense(4)]), ROWS),
    "sequential": LayerCase(lambda k: k.Sequential([k.Dense(2, "tanh"), k.Dense(3)]), ROWS),
    "normalization": LayerCase(lambda k: k.Normalization(), ROWS),
    "normalization of all": LayerCase(lambda k: k.Normalization(axis=None), SEQUENCES),
    "layer norm": LayerCase(lambda k: k.LayerNormalization(), SEQUENCES),
    "layer norm axes": LayerCase(
        lambda k: k.LayerNormalization(axis=[1, 2], epsilon=0.1, center=False), IMAGES
    ),
    "batch norm at rest": LayerCase(lambda k: k.BatchNormalization(), ROWS),
    "batch norm": LayerCase(lambda k: k.BatchNormalization(), IMAGES, TRAINING),
    "batch norm axis": LayerCase(
        lambda k: k.BatchNormalization(axis=1, momentum=0.6, scale=False), SEQUENCES, TRAINING
    ),
    "batch norm frozen": LayerCase(lambda k: k.BatchNormalization(trainable=False), ROWS, TRAINING),
    "conv": LayerCase(lambda k: k.Conv2D(3, 3, activation="tanh"), IMAGES),
    "conv same": LayerCase(lambda k: k.Conv2D(2, (2, 3), padding="same"), IMAGES),
    "conv strides": LayerCase(lambda k: k.Conv2D(2, 3, (2, 1), use_bias=False), IMAGES),
    "conv strides same": LayerCase(lambda k: k.Conv2D(2, 3, 2, "same"), IMAGES),
    "conv tiles": LayerCase(lambda k: k.Conv2D(2, 2, 2), IMAGES),
    "conv skipping": LayerCase(lambda k: k.Conv2D(2, 1, 3, "same"), IMAGES),
    "max pool": LayerCase(lambda k: k.MaxPooling2D(2), IMAGES),
    "max pool same": LayerCase(lambda k: k.MaxPooling2D(2, padding="same"), IMAGES),
    "max pool overlapping": LayerCase(lambda k: k.MaxPooling2D(3, (2, 1), "same"), IMAGES),
    "average pool": LayerCase(lambda k: k.AveragePooling2D((3, 2)), IMAGES),
    "average pool same": LayerCase(lambda k: k.AveragePooling2D(3, 2, "same"), IMAGES),
    "global pool": LayerCase(lambda k: k.GlobalAveragePooling2D(keepdims=True), IMAGES),
    "global pool 1d": LayerCase(lambda k: k.GlobalAveragePooling1D(), SEQUENCES),
    "rnn": LayerCase(lambda k: k.SimpleRNN(2), SEQUENCES),
    "rnn sequences": LayerCase(lambda k: k.SimpleRNN(2, "elu", return_sequences=True), SEQUENCES),
    "lstm": LayerCase(lambda k: k.LSTM(2), SEQUENCES),
    "lstm states": LayerCase(
        lambda k: k.LSTM(2, "elu", "tanh", return_sequences=True, return_state=True), SEQUENCES
    ),
    "lstm started": LayerCase(
        lambda k: k.LSTM(2, use_bias=False),
        SEQUENCES,
        {"initial_state": [np.eye(2, dtype="float32"), np.full((2, 2), -0.5, "float32")]},
    ),
    "attention": LayerCase(lambda k: k.MultiHeadAttention(2, 3), SEQUENCES * 2),
    "attention across": LayerCase(
        lambda k: k.MultiHeadAttention(2, 3, value_dim=2, use_bias=False),
        [(2, 5, 3), (2, 4, 2), (2, 4, 6)],
        {"return_attention_scores": True},
    ),
    "attention causal": LayerCase(
        lambda k: k.MultiHeadAttention(2, 2, dropout=0.5), SEQUENCES * 2, {"use_causal_mask": True}
    ),
    "attention masked": LayerCase(
        lambda k: k.MultiHeadAttention(1, 2),
        SEQUENCES * 2,
        {"attention_mask": MASK, "use_causal_mask": True},
    ),
    "rescaling": LayerCase(lambda k: k.Rescaling(0.25, -1), ROWS),
    "rescaling channels": LayerCase(lambda k: k.Rescaling([2.0, 0.5], [0.0, 1.0]), IMAGES),
    "repeat": LayerCase(lambda k: k.RepeatVector(3), ROWS),
    "upsampling": LayerCase(lambda k: k.UpSampling2D((2, 3)), IMAGES),
    "zero padding": LayerCase(lambda k: k.ZeroPadding2D((1, 2)), IMAGES),
    "zero padding sides": LayerCase(lambda k: k.ZeroPadding2D(((0, 1), (2, 0))), IMAGES),
    "conv 1d": LayerCase(lambda k: k.Conv1D(2, 3, activation="tanh"), SEQUENCES),
    "conv 1d same": LayerCase(lambda k: k.Conv1D(2, 2, 2, "same"), SEQUENCES),
    "conv 1d causal": LayerCase(lambda k: k.Conv1D(2, 3, 2, "causal"), SEQUENCES),
    "transposed": LayerCase(lambda k: k.Conv2DTranspose(3, (3, 2), activation="tanh"), IMAGES),
    "transposed same": LayerCase(lambda k: k.Conv2DTranspose(1, (3, 4), 2, "same"), IMAGES),
    "transposed wide": LayerCase(lambda k: k.Conv2DTranspose(1, (5, 4), (2, 1), "same"), IMAGES),
    "transposed gaps": LayerCase(lambda k: k.Conv2DTranspose(1, (2, 3), (3, 2)), IMAGES),
    "transposed gaps same": LayerCase(
        lambda k: k.Conv2DTranspose(1, (1, 2), (3, 2), "same", use_bias=False), IMAGES
    ),
    "max pool 1d": LayerCase(lambda k: k.MaxPooling1D(), SEQUENCES),
    "max pool 1d same": LayerCase(lambda k: k.MaxPooling1D(4, 1, "same"), SEQUENCES),
    "average pool 1d": LayerCase(lambda k: k.AveragePooling1D(3, 2, "same"), SEQUENCES),
    "global max": LayerCase(lambda k: k.GlobalMaxPooling2D(), IMAGES),
    "global max 1d": LayerCase(lambda k: k.GlobalMaxPooling1D(keepdims=True), SEQUENCES),
    "gru": LayerCase(lambda k: k.GRU(2), SEQUENCES),
    "gru backwards": LayerCase(
        lambda k: k.GRU(2, "elu", "tanh", use_bias=False, return_sequences=True, go_backwards=True),
        SEQUENCES,
    ),
    "both ways": LayerCase(lambda k: k.Bidirectional(k.GRU(2, return_sequences=True)), SEQUENCES),
    **{
        f"both ways {mode}": LayerCase(
            lambda k, mode=mode: k.Bidirectional(k.SimpleRNN(2), mode), SEQUENCES
        )
        for mode in ("sum", "mul", "ave")
    },
    "both ways unlike": LayerCase(
        lambda k: k.Bidirectional(k.GRU(2), backward_layer=k.LSTM(3, go_backwards=True)), SEQUENCES
    ),
    "both ways started": LayerCase(
        lambda k: k.Bidirectional(k.LSTM(2, return_state=True)),
        SEQUENCES,
        {"initial_state": [np.eye(2, dtype="float32") * n for n in (1, -1, 0.5, 2)]},
    ),
    "lambda": LayerCase(lambda k: k.Lambda(k.activations.elu, arguments={"alpha": 0.5}), ROWS),
    "add": merging(lambda k: k.Add(), (5, 4), (5, 4), (5, 1)),
    "add to each time": merging(lambda k: k.Add(), (3, 3, 4), (3, 4)),
    "multiply": merging(lambda k: k.Multiply(), (2, 1, 3), (2, 5, 3), (2, 3)),
    "concatenate": merging(lambda k: k.Concatenate(), (5, 4), (5, 1), (5, 2)),
    "concatenate times": merging(lambda k: k.Concatenate(1), (2, 5, 3), (2, 1, 3)),
    "dot": merging(lambda k: k.Dot(1), (5, 4), (5, 4)),
    "dot cosine": merging(lambda k: k.Dot(-1, True), (2, 5, 3), (2, 3)),
    "dot of sequences": merging(lambda k: k.Dot(1), (2, 5, 1), (2, 5, 3)),
    "dot of two axes": merging(lambda k: k.Dot((2, 1)), (2, 4, 3, 2), (2, 3, 5)),
}

# The loss, the kind of its targets, and the kind of its predictions.
LOSSES = {
    "mse": (lambda k: k.MeanSquaredError(), "numbers", "numbers"),
    "mae": (lambda k: k.MeanAbsoluteError(), "numbers", "numbers"),
    "huber": (lambda k: k.Huber(delta=0.7), "numbers", "numbers"),
    "hinge": (lambda k: k.Hinge(), "bits", "numbers"),
    "hinge of signs": (lambda k: k.Hinge(), "signs", "numbers"),
    "binary": (lambda k: k.BinaryCrossentropy(), "bits", "shares"),
    "binary logits": (lambda k: k.BinaryCrossentropy(from_logits=True), "shares", "numbers"),
    "categorical": (lambda k: k.CategoricalCrossentropy(), "one-hot", "shares"),
    "categorical logits": (lambda k: k.CategoricalCrossentropy(True), "shares", "numbers"),
    "sparse": (lambda k: k.SparseCategoricalCrossentropy(), "labels", "shares"),
    "sparse logits": (lambda k: k.SparseCategoricalCrossentropy(True), "labels", "numbers"),
    "mse summed": (lambda k: k.MeanSquaredError(reduction="sum"), "numbers", "numbers"),
    "sparse summed": (
        lambda k: k.SparseCategoricalCrossentropy(reduction="sum"),
        "labels",
        "shares",
    ),
}

LOSSES_BY_ROW = {
    "mse rows": (lambda k: k.losses.mean_squared_error, "numbers", "numbers"),
    "mae rows": (lambda k: k.losses.mean_absolute_error, "numbers", "numbers"),
    "huber rows": (lambda k: lambda y, p: k.losses.huber(y, p, 0.3), "numbers", "numbers"),
    "hinge rows": (lambda k: k.losses.hinge, "bits", "numbers"),
    "binary rows": (
        lambda k: functools.partial(k.losses.binary_crossentropy, from_logits=True),
        "bits",
        "numbers",
    ),
    "categorical rows": (lambda k: k.losses.categorical_crossentropy, "one-hot", "shares"),
    "sparse rows": (lambda k: k.losses.sparse_categorical_crossentropy, "labels", "shares"),
}


class FitCase(NamedTuple):
    """Five epochs on 22 rows in batches of 8, with 9 more rows for validation."""

    optimizer: Any = lambda k: k.Adam(0.02)
    loss: Any = lambda k: k.SparseCategoricalCrossentropy(from_logits=True)
    metrics: Any = lambda k: ["accuracy"]
    layers: Any = lambda k: [k.Dense(5, "relu", kernel_regularizer=k.L2(0.01)), k.Dense(3)]
    targets: str = "labels"
    shape: tuple = (4,)
    options: Any = lambda k: {}


def _ending(activation, units=3):
    return lambda k: [k.Dense(5, "tanh", bias_regularizer=k.L1(0.02)), k.Dense(units, activation)]


def _partly_frozen(k):
    frozen = [
        k.Dense(4, kernel_regularizer=k.L2(0.1), trainable=False),
        k.BatchNormalization(trainable=False),
    ]
    return [*frozen, k.Dense(4, "tanh"), k.BatchNormalization(momentum=0.8), k.Dense(3)]


def _convolutional(k):
    return [
        k.Conv2D(2, 3, 1, "same", activation="tanh"),
        k.MaxPooling2D(2),
        k.Flatten(),
        k.Dense(3),
    ]


def _recurrent(k):
    lstm = k.LSTM(3, return_sequences=True, recurrent_regularizer=k.L2(0.05))
    return [lstm, k.SimpleRNN(3), k.Dense(3)]


OPTIMIZERS = {
    "default optimizer": lambda k: "rmsprop",
    "rmsprop": lambda k: k.RMSprop(0.01, rho=0.7, epsilon=1e-3),
    "sgd": lambda k: "sgd",
    "momentum": lambda k: k.SGD(0.1, momentum=0.8),
    "nesterov": lambda k: k.SGD(0.1, momentum=0.8, nesterov=True, weight_decay=0.1),
    "adam by name": lambda k: "adam",
    "adam options": lambda k: k.Adam(0.02, beta_1=0.6, beta_2=0.9, epsilon=1e-2),
    "adamw": lambda k: k.AdamW(0.05),
    "adamw decay": lambda k: k.AdamW(0.02, weight_decay=0.5),
    "clipvalue": lambda k: k.SGD(0.3, clipvalue=0.05),
    "clipnorm": lambda k: k.SGD(0.3, clipnorm=0.2),
    "global clipnorm": lambda k: k.SGD(0.3, global_clipnorm=0.4),
    "exponential": lambda k: k.SGD(k.ExponentialDecay(0.3, 4, 0.5)),
    "staircase": lambda k: k.AdamW(k.ExponentialDecay(0.05, 4, 0.5, staircase=True), 0.3),
    "cosine": lambda k: k.SGD(k.CosineDecay(0.3, 10, alpha=0.1)),
    "warm-up": lambda k: k.SGD(k.CosineDecay(0.01, 8, warmup_target=0.3, warmup_steps=4)),
    "piecewise": lambda k: k.SGD(k.PiecewiseConstantDecay([3, 8], [0.3, 0.1, 0.02])),
}

FITS = {
    "five epochs": FitCase(),
    **{name: FitCase(optimizer) for name, optimizer in OPTIMIZERS.items()},
    "softmax output": FitCase(
        loss=lambda k: "categorical_crossentropy",
        metrics=lambda k: ["accuracy", k.Precision(0.3, class_id=1, name="precision")],
        layers=_ending("softmax"),
        targets="one-hot",
    ),
    "yes or no": FitCase(
        loss=lambda k: "binary_crossentropy",
        metrics=lambda k: ["accuracy", k.Precision(name="precision"), k.Recall(0.4, name="recall")],
        layers=_ending("sigmoid", 1),
        targets="bit",
        options=lambda k: {"class_weight": {0: 0.5, 1: 3.0}},
    ),
    "multi-label": FitCase(
        loss=lambda k: "binary_crossentropy",
        metrics=lambda k: ["binary_accuracy", k.Recall(name="recall")],
        layers=_ending("sigmoid"),
        targets="bits",
    ),
    "one against all": FitCase(
        loss=lambda k: "binary_crossentropy",
        metrics=lambda k: ["categorical_accuracy"],
        layers=_ending("sigmoid"),
        targets="one-hot",
    ),
    "regression": FitCase(
        loss=lambda k: k.Huber(0.5),
        metrics=lambda k: ["mae", "mse"],
        layers=_ending(None),
        targets="numbers",
        options=lambda k: {"sample_weight": np.linspace(0, 3, 22)},
    ),
    "class metrics": FitCase(
        loss=lambda k: k.losses.categorical_crossentropy,
        metrics=lambda k: [
            k.CategoricalAccuracy(),
            k.metrics.CategoricalCrossentropy("entropy"),
            *(k.F1Score(average, name=average) for average in ("macro", "micro", "weighted")),
        ],
        layers=_ending("softmax"),
        targets="one-hot",
    ),
    "label metrics": FitCase(
        loss=lambda k: k.BinaryCrossentropy(name="entropy"),
        metrics=lambda k: [
            k.BinaryAccuracy(threshold=0.4),
            k.F1Score("macro", 0.6),
            k.metrics.MeanSquaredError("brier"),
            k.metrics.MeanAbsoluteError(),
            k.metrics.BinaryCrossentropy(),
        ],
        layers=_ending("sigmoid"),
        targets="bits",
    ),
    "summed loss": FitCase(loss=lambda k: k.SparseCategoricalCrossentropy(True, reduction="sum")),
    "sparse metrics": FitCase(
        metrics=lambda k: [
            k.SparseCategoricalAccuracy(),
            k.metrics.SparseCategoricalCrossentropy(from_logits=True),
        ]
    ),
    "hinge fit": FitCase(loss=lambda k: "hinge", metrics=lambda k: [], targets="signs"),
    "class weights": FitCase(options=lambda k: {"class_weight": {0: 2.0, 1: 1.0, 2: 0.3}}),
    "sample weights": FitCase(options=lambda k: {"sample_weight": np.linspace(0, 3, 22)}),
    "validation split": FitCase(
        options=lambda k: {"validation_data": None, "validation_split": 0.2}
    ),
    "rate by epoch": FitCase(
        options=lambda k: {"callbacks": [k.LearningRateScheduler(lambda epoch, lr: lr * 0.5)]}
    ),
    "early stopping": FitCase(
        options=lambda k: {
            "callbacks": [k.EarlyStopping("loss", 10.0, patience=2, restore_best_weights=True)]
        }
    ),
    "partly frozen": FitCase(lambda k: k.SGD(0.1), layers=_partly_frozen),
    "convolutional": FitCase(layers=_convolutional, shape=(4, 4, 1)),
    "recurrent": FitCase(layers=_recurrent, shape=(3, 2)),
}


def compiled(case, k, **options):
    model = k.Sequential([k.Input(case.shape), *case.layers(k)])
    model.compile(case.optimizer(k), case.loss(k), metrics=case.metrics(k), **options)
    return model


def five_epochs(case, k, model, X, y):
    options = {"validation_data": (X[22:], y[22:])} | case.options(k)
    return model.fit(X[:22], y[:22], batch_size=8, epochs=5, shuffle=False, verbose=0, **options)


def every_layer(k, dropout, **options):
    """The model in the format-1 file. It reads 16 tokens below 7, and picks one of 3 classes."""
    normalization = k.Normalization()
    normalization.adapt(np.array([[0.0, 1.0], [0.5, -1.0], [0.2, 0.3]], "float32"))
    layers = [
        k.Input((16,)),
        k.Embedding(7, 4),
        k.PositionEmbedding(16),
        k.Residual([k.LayerNormalization(), k.CausalAttention(2, 2)]),
        k.LSTM(3, return_sequences=True),
        k.SimpleRNN(2, return_sequences=True),
        k.Reshape((4, 4, 2)),
        k.Conv2D(4, 2, padding="same", kernel_regularizer=k.L2(0.02)),
        k.BatchNormalization(momentum=0.5),
        k.LeakyReLU(0.1),
        k.MaxPooling2D(2, 1),
        k.AveragePooling2D(2, 1),
        k.GlobalAveragePooling2D(),
        k.Reshape((2, 2)),
        k.GlobalAveragePooling1D(keepdims=True),
        k.Flatten(),
        normalization,
        k.Dense(6, trainable=False),
        k.ReLU(),
        k.Dropout(dropout),
        k.Dense(3, kernel_regularizer=k.L1(0.01)),
        k.Activation("tanh"),
        k.Softmax(),
    ]
    model = k.Sequential(layers)
    optimizer = k.Adam(k.ExponentialDecay(0.02, 4, 0.5), epsilon=1e-3, global_clipnorm=1.0)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return model
