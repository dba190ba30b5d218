"""Keras on its JAX back end. The model is kept between runs, so that it compiles only once."""

import os

import workloads

os.environ["KERAS_BACKEND"] = "jax"
import keras


def _fitting(sizes, X, y, batch, epochs):
    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(units, "relu") for units in sizes[1:-1]]
    model = keras.Sequential([keras.Input(sizes[:1]), *hidden, keras.layers.Dense(sizes[-1])])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(loss=loss, optimizer="adam")
    model.optimizer.build(model.trainable_weights)
    start = [(variable, variable.numpy()) for variable in model.weights + model.optimizer.variables]

    def run():
        for variable, value in start:
            variable.assign(value)
        return model.fit(X, y, batch, epochs, verbose=0).history["loss"][-1]

    return run


def digits():
    return _fitting([400, 25, 15, 10], *workloads.saved_digits(20), 32, 40)


def fit_dense(sizes, batch, rows, epochs):
    return _fitting(sizes, *workloads.classes(sizes, rows), batch, epochs)
