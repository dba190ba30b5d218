"""Run tests/nn/cases.py in real Keras, and store the results, so that the tests need no Keras.

    KERAS_BACKEND=jax python -m scripts.record_keras

Only cases that the file lacks are run. To run them all again, delete the file first.
"""

import json
import zlib
from types import SimpleNamespace

import jax
import keras
import numpy as np

from tests.nn import cases, signatures
from tinygrad_nn import tf

results = [(name, x) for name, arrays in cases.recording().items() for x in arrays]


class PositionEmbedding(keras.Layer):
    def __init__(self, length):
        super().__init__()
        self.length = length

    def build(self, shape):
        self.embeddings = self.add_weight(shape=(self.length, shape[-1]))

    def call(self, x):
        return x + self.embeddings[: x.shape[1]]


class Around(keras.Layer):
    """Keras has no class for `function(inner layer, x)`."""

    def __init__(self, inner, function):
        super().__init__()
        self.inner, self.function = inner, function

    def build(self, shape):
        self.call(keras.ops.zeros((1, *shape[1:])))

    def call(self, x):
        return self.function(self.inner, x)


def causal_attention(*sizes):
    attention = keras.layers.MultiHeadAttention(*sizes)
    return Around(attention, lambda layer, x: layer(x, x, use_causal_mask=True))


def keras_names():
    modules = [keras.metrics, keras.losses, keras.optimizers, keras.optimizers.schedules]
    modules += [keras.regularizers, keras.callbacks, keras.layers]
    k = SimpleNamespace(**{name: x for module in modules for name, x in vars(module).items()})
    k.Sequential, k.PositionEmbedding = keras.Sequential, PositionEmbedding
    k.Residual = lambda layers: Around(keras.Sequential(layers), lambda inner, x: x + inner(x))
    k.CausalAttention, k.activations = causal_attention, keras.activations
    k.losses, k.metrics = keras.losses, keras.metrics
    return k


def keep(case, **groups):
    for what, arrays in groups.items():
        results.extend((f"{case}: {what}", np.asarray(x, "float32")) for x in arrays)


def draw(kind, rows, rng):
    labels, bits = rng.permutation(rows) % 3, rng.integers(0, 2, (rows, 3))
    kinds = {
        "numbers": rng.normal(size=(rows, 3)),
        "shares": rng.dirichlet([3, 3, 3], rows),
        "labels": labels,
        "one-hot": np.eye(3)[labels],
        "bits": bits,
        "bit": bits[:, :1],
        "signs": 2 * bits - 1,
    }
    return kinds[kind].astype("float32")


def weights_of(layer):
    """All but the count that Keras's Normalization keeps and never reads."""
    return [w for w in layer.weights if w.name != "count"]


def scramble(weights, rng):
    for w in weights:
        is_variance = "variance" in w.name
        w.assign(rng.uniform(0.5, 2, w.shape) if is_variance else rng.normal(0, 0.6, w.shape))


def record_layer(name, case, k, rng):
    layer = case.make(k)
    inputs = [rng.normal(size=shape).astype("float32") for shape in case.shapes]
    if isinstance(layer, k.Embedding):
        inputs = [rng.integers(0, layer.input_dim, case.shapes[0]).astype("float32")]
    options = jax.tree.map(lambda x: x if np.isscalar(x) else jax.numpy.asarray(x), case.call)
    shapes = [x.shape for x in jax.tree.leaves(layer(*case.arguments(inputs), **options))]
    if isinstance(layer, k.Normalization):
        layer.adapt(inputs[0] * 3 + 1)
    else:
        scramble(layer.weights, rng)
    upstream = [rng.normal(size=shape).astype("float32") for shape in shapes]
    keep(name, inputs=inputs, weights=weights_of(layer), upstream=upstream)
    fixed = [w.value for w in layer.non_trainable_variables]

    def total(inputs, weights):
        outputs, _ = layer.stateless_call(weights, fixed, *case.arguments(inputs), **options)
        return sum((x * g).sum() for x, g in zip(jax.tree.leaves(outputs), upstream, strict=True))

    of_inputs, of_weights = jax.grad(total, (0, 1))(
        inputs, [w.value for w in layer.trainable_variables]
    )
    keep(name, input_grads=of_inputs, weight_grads=of_weights)
    keep(
        name,
        outputs=jax.tree.leaves(layer(*case.arguments(inputs), **options)),
        after=weights_of(layer),
    )


def record_loss(name, case, k, rng):
    make, targets, predictions = case
    y, p, weights = draw(targets, 6, rng), draw(predictions, 6, rng), rng.random(6, "float32")
    keep(name, inputs=[y, p, weights])
    for what, given in (("plain", None), ("weighted", weights)):
        keep(name, **{what: jax.value_and_grad(make(k), 1)(y, p, given)})


def record_rows(name, case, k, rng):
    function, targets, predictions = case
    y, p = draw(targets, 6, rng), draw(predictions, 6, rng)
    keep(name, inputs=[y, p], outputs=[function(k)(y, p), function(k)(y[0], p[0])])


def record_fit(name, case, k, rng):
    X, y = rng.normal(size=(31, *case.shape)).astype("float32"), draw(case.targets, 31, rng)
    model = cases.compiled(case, k)
    scramble(model.weights, rng)
    keep(name, inputs=[X, y], weights=model.get_weights())
    history = cases.five_epochs(case, k, model, X, y).history
    keep(name, **{figure: [values] for figure, values in history.items()})
    keep(name, after=model.get_weights())
    if name == "five epochs":
        keep(name, evaluate=[model.evaluate(X, y, verbose=0)], predict=[model(X)])
        cases.five_epochs(case, k, model, X, y)
        keep(name, after_second_fit=model.get_weights())


def record_resuming(name, _, k, rng):
    """The state that the format-1 file holds, and how Keras goes on from it."""
    X, y = rng.integers(0, 7, (12, 16)), draw("labels", 12, rng)
    model = cases.every_layer(k, dropout=0.0)
    scramble([w for w in weights_of(model) if w.name not in ("mean", "variance")], rng)
    model.fit(X, y, batch_size=4, shuffle=False, verbose=0)
    keep(name, inputs=[X, y], weights=weights_of(model), predict=[model(X)])
    keep(name, means=model.optimizer._momentums, mean_squares=model.optimizer._velocities)
    history = model.fit(X, y, batch_size=4, shuffle=False, verbose=0).history
    keep(name, after=weights_of(model), loss=[history["loss"]])


def record_signatures():
    """Those that we share, and a model's. The other names are kept, so a test notices a new one."""
    theirs, ours = signatures.public(keras), signatures.public(tf.keras)
    wanted = [path for path in theirs if path in ours or path.startswith(("Model.", "Sequential."))]
    found = {path: "; ".join(signatures.described(theirs[path])) for path in wanted}
    # On JAX alone, train_step and its relatives take a state before the data.
    found = {path: text.replace("state; data", "data") for path, text in found.items()}
    others = " ".join(path for path in theirs if path not in found and not path.endswith(".call"))
    recording = {"keras": keras.__version__, "signatures": found, "others": others}
    signatures.RECORDING.write_text(json.dumps(recording, indent=0) + "\n")


def main():
    record_signatures()
    k = keras_names()
    for record, group in [
        (record_resuming, {"format 1": None}),
        (record_layer, cases.LAYERS),
        (record_loss, cases.LOSSES),
        (record_rows, cases.LOSSES_BY_ROW),
        (record_fit, cases.FITS),
    ]:
        for name, case in group.items():
            if not cases.recorded(name, "inputs"):
                print(name, flush=True)
                record(name, case, k, np.random.default_rng(zlib.crc32(name.encode())))
    np.savez_compressed(  # as one vector, since a thousand small entries would be mostly headers
        cases.RECORDING,
        keras_version=keras.__version__,
        names=[name for name, _ in results],
        shapes=[" ".join(map(str, x.shape)) for _, x in results],
        values=np.concatenate([x.ravel() for _, x in results]),
    )


if __name__ == "__main__":
    main()
