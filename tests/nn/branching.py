"""A model with two inputs, two outputs and a shared layer, written once for Keras and for us."""

from pathlib import Path

import numpy as np

RECORDING = Path(__file__).parents[1] / "fixtures" / "keras_models.npz"
FORMAT_2 = RECORDING.with_name("model_format_2.safetensors")
FORMS = ("lists", "dicts")


def data(form):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 21, 4)).astype("float32")
    price, kind = (a * b).sum(1, keepdims=True), np.arange(21) % 3
    weights = rng.uniform(0.5, 2, (2, 21)).astype("float32")
    if form == "lists":
        return [a, b], [price, kind], list(weights)
    return {"b": b, "a": a}, {"kind": kind, "price": price}, None


def model(form, keras, layers, tanh, **compile):
    a, b = keras.Input((4,), name="a"), keras.Input((4,), name="b")
    shared = layers.Dense(5, activation="tanh", name="shared")
    left, right = shared(a), shared(layers.Dense(4, name="before")(b))
    joined = layers.Concatenate()([left * right, tanh(left - 1), a])
    hidden = layers.Dense(5, activation="relu", name="hidden")(joined)
    price = layers.Dense(1, name="price")(layers.Add()([hidden, right]))
    kind = layers.Dense(3, activation="softmax", name="kind")(joined)
    choices = {
        "loss": ["mse", "sparse_categorical_crossentropy"],
        "loss_weights": [0.25, 2.0],
        "metrics": [["mae"], ["accuracy"]],
    }
    if form == "lists":
        made = keras.Model([a, b], [price, kind])
    else:
        made = keras.Model({"a": a, "b": b}, {"price": price, "kind": kind})
        choices = {k: {"price": x[0], "kind": x[1]} for k, x in choices.items()}
    made.compile(optimizer=keras.optimizers.Adam(0.02), **choices, **compile)
    return made


def train(made, form):
    """Three epochs, and every figure that they give, by name."""
    x, y, weights = data(form)
    options = {"sample_weight": weights, "validation_data": (x, y), "shuffle": False, "verbose": 0}
    found = dict(made.fit(x, y, batch_size=8, epochs=3, **options).history)
    found |= {
        f"evaluate {k}": x for k, x in made.evaluate(x, y, verbose=0, return_dict=True).items()
    }
    found["evaluate"] = made.evaluate(x, y, verbose=0)
    outputs = made.predict(x, verbose=0)
    found |= {f"predict {key}": outputs[key] for key in (outputs if form == "dicts" else (0, 1))}
    return found | {f"weight {n}": w for n, w in enumerate(made.get_weights())}


def recorded(form, stage):
    with np.load(RECORDING) as file:
        start = f"{form}/{stage}/"
        return {key.removeprefix(start): file[key] for key in file if key.startswith(start)}
