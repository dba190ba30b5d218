"""A model is a layer that can also be trained, judged and saved."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import recording, setting
from tinygrad_nn.checking import Report
from tinygrad_nn.data.classes import decide
from tinygrad_nn.nn import inference, losses, optimizers
from tinygrad_nn.nn import metrics as metrics_module
from tinygrad_nn.nn.callbacks import Callback, Callbacks, History
from tinygrad_nn.nn.checking import check_model
from tinygrad_nn.nn.classifier import Classifier
from tinygrad_nn.nn.compiled.runner import ENGINES, runner_for
from tinygrad_nn.nn.component import Choice, number, whole_number
from tinygrad_nn.nn.fit import described, figures, fit
from tinygrad_nn.nn.layers import Layer
from tinygrad_nn.nn.outputs import Answers, unaided
from tinygrad_nn.nn.picture import describe_model, table_of_layers
from tinygrad_nn.nn.reading import examples, features, trials
from tinygrad_nn.nn.reading.heads import heads_for
from tinygrad_nn.nn.runner import Job
from tinygrad_nn.nn.saving.models import load_weights, save_model, save_weights, untrained_copy
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.nn.wired import Wired
from tinygrad_nn.support.advice import OF_MODELS, missing, spellchecked
from tinygrad_nn.support.estimator import Estimator, r_squared
from tinygrad_nn.support.nested import Nest, leaves, map_leaves
from tinygrad_nn.support.storage import FilePath
from tinygrad_nn.support.text import did_you_mean, suggest
from tinygrad_nn.viz.diagram import Diagram

Data = Any  # an array, a list, a Tensor, a data frame or a series


class Model(Wired):
    """Call layers on an `Input` and name the two ends; or subclass this and write `call`.

    >>> a, b = nn.Input((4,)), nn.Input((3,))
    >>> joined = np.concatenate([nn.Dense(8, "relu")(a), b], axis=1)
    >>> Model([a, b], nn.Dense(1)(joined)).predict([np.ones((5, 4)), np.ones((5, 3))]).shape
    (5, 1)

    >>> class Line(Model):
    ...     def __init__(self):
    ...         self.dense = nn.Dense(1)
    ...     def call(self, x):
    ...         return self.dense(x)
    >>> model = Line()
    >>> model.compile(loss="mse", optimizer=nn.SGD(0.1))
    >>> history = model.fit([0, 1, 2], [1, 3, 5], epochs=200, verbose=0)
    >>> round(model.predict([10]).item(), 2)
    21.0
    """

    history: History | None = None

    @spellchecked
    def compile(
        self,
        optimizer: Choice = "rmsprop",
        loss: Choice | Nest = None,
        loss_weights: Nest = None,
        metrics: Choice | Nest = None,
        *,
        engine: str = "auto",
    ) -> None:
        """Choose how to learn. `engine` is "auto", "eager", "numpy" or "numba".

        For several outputs, `loss`, `loss_weights` and `metrics` are lists, or dicts by name.

        >>> nn.MLP([2, 3]).compile(nn.Adam(0.01), "mse", metrics=["mae"])
        """
        if engine not in ENGINES:
            raise ValueError(f"Unknown engine {engine!r}. {suggest(str(engine), ENGINES)}")
        if any(isinstance(x, str) or callable(x) for x in leaves(loss_weights)):
            raise TypeError("The third argument is loss_weights. Write metrics=[...].")
        chosen = map_leaves(lambda x: x and metrics_module.get(x), metrics or [])
        self.optimizer, self.loss = optimizers.get(optimizer), map_leaves(_loss_or_none, loss)
        checked = partial(number, "A loss's weight")
        self.weights_of_losses = loss_weights and map_leaves(checked, loss_weights)
        self.output_metrics, self.metrics = chosen, list(filter(None, leaves(chosen)))
        self.engine, self.output_heads, self.answers = engine, None, None
        if self.layer_graph or (self.chain and not isinstance(self.output_shape, list | dict)):
            outputs = self.layer_graph and self.layer_graph.outputs
            heads_for(self, map_leaves(lambda _: None, outputs))  # finds mistakes now, not in fit

    @spellchecked
    def fit(
        self,
        x: Data,
        y: Data = None,
        batch_size: int | None = 32,
        epochs: int = 1,
        verbose: int | str = 1,
        callbacks: Iterable[Callback] | Callback | None = None,
        validation_split: float = 0.0,
        validation_data: tuple[Data, ...] | None = None,
        shuffle: bool = True,
        class_weight: dict[int, float] | None = None,
        sample_weight: Data = None,
        initial_epoch: int = 0,
    ) -> History:
        """Train on the rows of `x` and `y`, continuing from the present weights.

        It runs the epochs from `initial_epoch` up to `epochs`. Each takes one step per batch.

        >>> model = nn.MLP([1, 1]); model.set_weights([[[2.0]], [0.0]])  # ŷ = 2x
        >>> model.compile(nn.SGD(0.125), "mse")
        >>> model.fit([1], [4], epochs=3, verbose=0).history
        {'loss': [4.0, 1.0, 0.25]}
        """
        batch_size = whole_number("batch_size", 32 if batch_size is None else batch_size)
        first = whole_number("initial_epoch", initial_epoch, least=0)
        numbers = range(first, whole_number("epochs, which counts from the start,", epochs, first))
        data, held_out = examples.read_for_training(
            self, x, y, sample_weight, class_weight, validation_data, validation_split
        )
        fewest = max(layer.fewest_rows for layer in self.walk())
        jobs = [Job("train_step", data.for_many_epochs(), batch_size, len(numbers), fewest)]
        if held_out:
            size = inference.batch_size_for(self, features.inputs_of(held_out), batch_size)
            jobs.append(Job("test_step", held_out, size, len(numbers)))

        level = 1 if verbose == "auto" else int(verbose)
        with random.using(self._own_generator()), setting(recording, True):
            runner = runner_for(self, jobs)
            listeners = Callbacks(callbacks, self, [job.data for job in jobs], runner.paused)
            self.history, self.stop_training = runner.history, False
            fit(runner, numbers, shuffle and batch_size < len(data), listeners, level)
        return runner.history

    read_examples = examples.read_examples

    @spellchecked
    def evaluate(
        self,
        x: Data,
        y: Data = None,
        batch_size: int | None = None,
        verbose: int | str = 0,
        sample_weight: Data = None,
        *,
        return_dict: bool = False,
    ) -> Any:
        """The loss, penalties included; or with metrics, the list of the loss and the metrics.

        >>> model = nn.MLP([1, 1]); model.set_weights([[[2.0]], [0.0]])  # ŷ = 2x
        >>> model.compile(loss="mse", metrics=["mae"])
        >>> model.evaluate([1, 2], [2, 8])
        [8.0, 2.0]
        """
        data = self.read_examples(x, y, sample_weight)
        runner = inference.start("test_step", self, data, batch_size)
        found = figures(runner, runner.jobs[0])
        if verbose:
            print(described(found))
        if return_dict:
            return found
        return list(found.values()) if len(found) > 1 else next(iter(found.values()))

    @spellchecked
    def predict(self, x: Data, batch_size: int | None = None, verbose: int | str = 0) -> Nest:
        """The outputs, one row per example: an array, or a list or dict of them.

        >>> model = nn.MLP([1, 1]); model.set_weights([[[2.0]], [0.0]])  # ŷ = 2x
        >>> model.predict([[1], [3]]).tolist()
        [[2.0], [6.0]]
        """
        inference.check_needs_no_gradient(x)
        return inference.predictions(self, features.read_features(self, x), batch_size)

    def predict_classes(self, x: Data) -> np.ndarray:
        """The likeliest class of each row; for yes/no outputs, 1 or 0 for each.

        >>> model = nn.MLP([1, 2]); model.set_weights([[[-1, 1]], [0, 0]])
        >>> model.predict_classes([[-5], [5]])
        array([0, 1])
        """
        answers, outputs = self.answers_for(x), self.predict(x)
        classes = decide(outputs, answers.one_class, answers.cut).astype(np.int64)
        return classes[:, 0] if classes.shape[1:] == (1,) else classes

    def answers_for(self, x: Data) -> Answers:
        """How the outputs for such data are read as classes: by what made them, and by the loss."""
        output = trials.first_output(self, features.read_features(self, x))
        if not isinstance(output, Tensor):
            raise ValueError(
                f"{self.name} has several outputs. Use predict, or cut out a model with one."
            )
        loss = leaves(getattr(self, "loss", None))[0]
        return loss.answers(output) if loss else unaided(output)

    def gradcheck(self, x: Data, y: Data = None, **options: Any) -> Report:
        """`tn.gradcheck` of the loss in every trainable weight, on a float64 copy of the model.

        >>> model = nn.MLP([2, 3, 1], "tanh"); model.compile(loss="mse")
        >>> model.gradcheck([[0.5, -1.0]], [2.0]).ok
        True
        """
        return check_model(self, x, y, **options)

    def save(self, path: FilePath) -> None:
        """Write the layers, the weights and the state of training to one file. See `load_model`."""
        save_model(self, path)

    def save_weights(self, path: FilePath) -> None:
        """Write the weights alone. See `load_weights`."""
        save_weights(self, path)

    def load_weights(self, path: FilePath) -> None:
        """Take the weights from a file of `save_weights` or `save`, for the same layers."""
        load_weights(self, path)

    def describe(self, **options: Any) -> Diagram:
        """The boxes and arrows that `tn.draw(model)` shows."""
        return describe_model(self, **options)

    def summary(self) -> None:
        """Print each layer with its output shape and its number of weights."""
        trainable = sum(weight.size for weight in self.trainable_weights)
        print(f'Model: "{self.name}"')
        print(table_of_layers(self))
        print(f"Total params: {self.count_params():,}")
        print(f"Trainable params: {trainable:,}")
        print(f"Non-trainable params: {self.count_params() - trainable:,}")

    def get_layer(self, name: str | None = None, index: int | None = None) -> Layer:
        """The layer of this name, at any depth, or the one at this position.

        >>> nn.Sequential([nn.Dense(3, name="hidden")]).get_layer("hidden").units
        3
        """
        if index is not None:
            return self.layers[index]
        named = {layer.name: layer for layer in [*self.walk(), *self.layers]}
        if name not in named:
            raise ValueError(f"There is no layer {name!r}. {suggest(str(name), named)}")
        return named[name]

    @property
    def metrics_names(self) -> list[str]:
        """The name of each figure that `evaluate` gives."""
        return ["loss", *(metric.name for metric in self.metrics)]

    # What scikit-learn asks for, in a Pipeline or in cross_val_score.

    def score(self, x: Data, y: Data) -> float:
        """The accuracy, if the loss is a classifier's; or else R².

        >>> model = nn.MLP([1, 1]); model.set_weights([[[2.0]], [0.0]])  # ŷ = 2x
        >>> model.compile(loss="mse")
        >>> model.score([0, 1], [0, 4])
        0.5
        """
        answers, y = self.answers_for(x), self.read_examples(x, y).nest[1]
        outputs = self.predict(x)
        if self._estimator_type == "regressor":
            return r_squared(y.reshape(outputs.shape).astype(float), outputs)
        accuracy = metrics_module.Accuracy()
        return accuracy.figure([accuracy.score(y, Tensor.holding(outputs), answers)], answers)

    @property
    def _estimator_type(self) -> str:
        loss, *others = leaves(getattr(self, "loss", None))
        return "classifier" if loss and loss.is_classifier and not others else "regressor"

    __sklearn_tags__ = Estimator.__sklearn_tags__

    def __sklearn_clone__(self) -> Learner | Classifier:
        fresh = untrained_copy(self)
        return Classifier(fresh) if self._estimator_type == "classifier" else fresh

    def __sklearn_is_fitted__(self) -> bool:
        return self.built

    def _own_generator(self) -> np.random.Generator:
        """The model's random stream. It starts from the shared one, and anew after `set_seed`."""
        shared = random.generator()
        if self.generator is None or self.generator_origin is not shared:
            self.generator = np.random.default_rng(shared.integers(2**63))
            self.generator_origin = shared
        return self.generator

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy continues the original's random stream."""
        super().__setstate__(state | {"generator_origin": random.generator()})

    def __getattr__(self, name: str) -> Any:
        if name in ("loss", "optimizer"):
            raise NotCompiledError(f"The model has no {name} yet. Call model.compile(loss=...).")
        if name == "classes_":  # scikit-learn's scorers ask for it, and then call `predict`
            raise missing(self.name, name, "For scorers, fit sklearn.base.clone(model) instead.")
        if hasattr(type(self), name):  # a property that itself met a missing attribute
            return object.__getattribute__(self, name)
        advice = "" if name.startswith("_") else did_you_mean(name, dir(self))
        raise missing(type(self).__name__, name, OF_MODELS.get(name, advice))


def _loss_or_none(loss: Choice | None) -> losses.Loss | None:
    return None if loss is None else losses.get(loss)


class NotCompiledError(AttributeError, ValueError):
    """Training or judging was asked of a model before `compile`."""
