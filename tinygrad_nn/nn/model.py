"""A model is a layer that can also be trained, judged and saved."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import recording, setting
from tinygrad_nn.checking import Report
from tinygrad_nn.data.classes import decide
from tinygrad_nn.data.dataset import Dataset
from tinygrad_nn.data.reading import column_names
from tinygrad_nn.dispatch import DuckArray
from tinygrad_nn.nn import examples, inference, losses, optimizers
from tinygrad_nn.nn import metrics as metrics_module
from tinygrad_nn.nn.callbacks import Callback, Callbacks, History
from tinygrad_nn.nn.checking import check_model
from tinygrad_nn.nn.classifier import Classifier
from tinygrad_nn.nn.compiled.runner import ENGINES, runner_for
from tinygrad_nn.nn.component import Choice, number, unless_set, whole_number
from tinygrad_nn.nn.fit import Job, described, figures, fit
from tinygrad_nn.nn.graph import Graph, graph_between
from tinygrad_nn.nn.heads import heads_for
from tinygrad_nn.nn.layers import Layer
from tinygrad_nn.nn.layers.inputs import as_input, shape_of
from tinygrad_nn.nn.layers.placeholders import placeholders_in
from tinygrad_nn.nn.outputs import Answers
from tinygrad_nn.nn.picture import describe_model, table_of_layers
from tinygrad_nn.nn.saving.models import load_weights, save_model, save_weights, untrained_copy
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.advice import OF_MODELS, missing, spellchecked
from tinygrad_nn.support.estimator import Estimator, r_squared
from tinygrad_nn.support.nested import Nest, leaves, map_leaves, with_leaves
from tinygrad_nn.support.progress import progress
from tinygrad_nn.support.storage import FilePath
from tinygrad_nn.support.text import did_you_mean, suggest
from tinygrad_nn.viz.diagram import Diagram

Data = Any  # an array, a list, a Tensor, a data frame or a series


class Model(Learner):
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
    input_name: str | None = None  # of a Sequential's Input
    part_columns: Mapping[str, list[str]] = {}  # of frames among several inputs or targets

    def __init__(self, inputs: Nest = None, outputs: Nest = None, **options: Any) -> None:
        super().__init__(**options)
        if isinstance(inputs, Graph):  # as `get_config` gives it
            self.layer_graph = inputs
            self.rewire()
        elif inputs is not None or outputs is not None:
            ends = [
                x[0] if isinstance(x, list | tuple) and len(x) == 1 else x
                for x in (inputs, outputs)
            ]
            self.layer_graph = graph_between(*ends)
            self.note_wiring(*ends)
        if self.layer_graph:
            self.dtype, self.output_shape = (
                self.layer_graph.entrance(0)[0].dtype,
                shape_of(self.output),
            )
            graph_inputs = leaves(self.input)
            shape = shape_of(self.input if graph_inputs[1:] else graph_inputs[0])
            self.declared_input = None if graph_inputs[1:] else shape
            self._note_built(shape)

    def call(self, x: Nest) -> Nest:
        return self.layer_graph.run(x) if self.layer_graph else super().call(x)

    has_call = property(lambda self: bool(self.layer_graph) or type(self).call is not Model.call)
    inputs = unless_set(lambda self: leaves(self.input) if self.built else None)
    outputs = unless_set(lambda self: leaves(self.output) if self.built else None)

    def rewire(self) -> None:
        if self.layer_graph:
            self._wiring = self.layer_graph.placeholders()

    @property
    def first_layer(self) -> Layer:
        is_sole = self.layer_graph and len(leaves(self.layer_graph.inputs)) == 1
        return self.layer_graph.entrance(0)[1] if is_sole else self

    def get_config(self) -> dict[str, Any]:
        """The graph takes the place of the placeholders that the model was made from."""
        config = super().get_config()
        kept = {k: x for k, x in config.items() if not (placeholders_in(x) or isinstance(x, Graph))}
        kept = {k: x for k, x in kept.items() if x is not None or k not in ("inputs", "outputs")}
        is_wired = self.layer_graph and len(kept) < len(config)
        return kept | ({"inputs": self.layer_graph, "outputs": None} if is_wired else {})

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
        self.weights_of_losses = loss_weights and map_leaves(
            partial(number, "A loss's weight"), loss_weights
        )
        self.output_metrics, self.metrics = chosen, list(filter(None, leaves(chosen)))
        self.engine, self.output_heads = engine, None
        if self.layer_graph or (self.chain and not isinstance(self.output_shape, list | dict)):
            # Its outputs are known, so mistakes can be found now.
            heads_for(
                self, map_leaves(lambda _: None, self.layer_graph and self.layer_graph.outputs)
            )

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
        with self._noting_columns(x, y):
            data = self.read_examples(x, y, sample_weight, class_weight)
            self.optimizer.check_is_for(self.weights)
            if type(self).train_step is Learner.train_step:  # one's own may train anything
                examples.check_weights_are_held(self, data)
            if y is not None and (heads := self.output_heads) and heads.names[1:]:
                self._note_parts({f"y for {k}": part for k, part in heads.split(y, "y").items()})
            held_out = None
            if validation_data is not None:
                held_out = self._read_validation(validation_data, y is not None)
            elif number("validation_split", validation_split, below=1):
                plain = data if class_weight is None else self.read_examples(x, y, sample_weight)
                cut = self._validation_cut(data, validation_split)
                data, held_out = data.part(slice(cut)), plain.part(slice(cut, None))

        fewest = max(layer.fewest_rows for layer in self.walk())
        jobs = [Job("train_step", data.for_many_epochs(), batch_size, len(numbers), fewest)]
        if held_out:
            size = inference.batch_size_for(self, examples.inputs_of(held_out), batch_size)
            jobs.append(Job("test_step", held_out, size, len(numbers)))
        listed = [callbacks] if isinstance(callbacks, Callback) else list(callbacks or [])
        with random.using(self._own_generator()), setting(recording, True):
            level = 1 if verbose == "auto" else int(verbose)
            return self._train(jobs, numbers, shuffle and batch_size < len(data), listed, level)

    def _train(
        self, jobs: list[Job], epochs: range, shuffle: bool, listed: list[Callback], verbose: int
    ) -> History:
        runner = runner_for(self, jobs)

        @contextmanager
        def paused() -> Iterator[None]:
            """Callbacks see the model as it is, and what they change holds from the next step."""
            runner.give_state()
            judges = self.loss, list(self.metrics)
            yield
            for job in jobs if judges != (self.loss, list(self.metrics)) else ():
                self.read_examples(
                    *examples.arguments_for(job.data)
                )  # do the targets suit the new ones?
            runner.take_state()
            history.engine, history.why_eager = runner.engine, runner.why_eager

        callbacks = Callbacks(listed, self, paused)
        for callback in listed:
            callback.see_data(*(job.data for job in jobs))
        history = self.history = callbacks.history
        history.engine, history.why_eager = runner.engine, runner.why_eager
        self.stop_training = False
        with progress(epochs.stop, "Epoch", verbose) as report:
            fit(runner, jobs[0], jobs[1] if jobs[1:] else None, epochs, shuffle, callbacks, report)
        self.forget_added_losses()  # a replay leaves none, so they may be from before
        if verbose and self.stop_training and history.epoch:
            latest = {name: values[-1] for name, values in history.history.items() if values}
            print(f"Stopped after epoch {history.epoch[-1] + 1}  {described(latest)}")
        return history

    def _validation_cut(self, data: Dataset, fraction: float) -> int:
        cut = int(len(data) * (1 - fraction))
        if not 0 < cut < len(data):
            raise ValueError(
                f"validation_split={fraction} of {len(data)} rows leaves a side empty."
            )
        if isinstance(data.nest, tuple) and self.loss and self.has_call:
            outputs = examples.first_output(self, examples.inputs_of(data))
            for head, y, output, _ in self._heads_of(outputs).paired(data.nest[1], outputs):
                examples.check_cut(cut, head.loss or losses.Loss(), y, output)
        return cut

    def _read_validation(self, parts: Any, has_y: bool) -> Dataset:
        if not has_y and not isinstance(parts, tuple):
            parts = (parts,)
        if not isinstance(parts, tuple | list) or len(parts) not in (1 + has_y, 2, 3):
            raise TypeError("validation_data is (X, y) or (X, y, sample_weight).")
        try:
            return self.read_examples(*parts)
        except ValueError as error:
            raise ValueError(f"In validation_data: {error}") from None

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
        inputs = examples.inputs_of(data)
        found = figures(*inference.start("test_step", self, data, inputs, batch_size))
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
        return inference.predictions(self, examples.features(self, x), batch_size)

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
        output = examples.first_output(self, examples.features(self, x))
        if not isinstance(output, Tensor):
            raise ValueError(
                f"{self.name} has several outputs. Use predict, or cut out a model with one."
            )
        loss = leaves(getattr(self, "loss", None))[0]
        return loss.answers(output) if loss else losses.unaided(output)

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

    def __call__(self, x: Nest, *args: Any, **options: Any) -> Any:
        if not isinstance(x, np.ndarray | DuckArray) and not placeholders_in(x):
            x = examples.unnamed(self, x)
            is_nest = self.layer_graph or examples.are_several(self, x)
            if any(examples.has_names(self, part) for part in (leaves(x) if is_nest else [x])):
                frame, x = x, examples.features(self, x).nest
                if options.get("training"):
                    self._note_columns(frame)
            if graph := self.layer_graph:
                parts = [as_input(part, self.dtype, True) for part in graph.arranged(x)]
                x = with_leaves(graph.inputs, parts)
            elif is_nest:
                x = map_leaves(lambda part: as_input(part, self.dtype, True), x)
        return super().__call__(x, *args, **options)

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

    def _note_columns(self, x: Data) -> None:
        """Remember the names in a frame of training data, to match later frames against."""
        ways_in, x = [(self, self.first_layer)], examples.unnamed(self, x)
        parts = self.layer_graph.arranged(x) if self.layer_graph else [x]
        if not self.layer_graph and examples.are_several(self, x):
            self._note_parts({f"X[{key!r}]": part for key, part in examples.keyed(x).items()})
        if parts[1:]:
            ways_in = [self.layer_graph.entrance(number) for number in range(len(parts))]
        for (keeper, first), part in zip(ways_in, parts, strict=True):
            keeper.columns = keeper.columns or first.columns or column_names(part)
            if unused := sorted(set(column_names(part) or []) - set(keeper.columns or [])):
                raise ValueError(
                    f"The model was made without {unused}. Drop them, or make a new one."
                )

    def _note_parts(self, parts: dict[str, Data]) -> None:
        if found := {key: names for key, x in parts.items() if (names := column_names(x))}:
            self.part_columns = found | dict(self.part_columns)

    @contextmanager
    def _noting_columns(self, x: Data, y: Data) -> Iterator[None]:
        """Note the frames' names, and forget them again if the data turns out to be refused."""
        before = {x: x.columns for x in [self, *self.layers]}
        others = self.target_columns, self.part_columns
        sole = leaves(y)[0] if isinstance(y, dict | list | tuple) and len(y) == 1 else y
        try:
            self._note_columns(x)
            self.target_columns = self.target_columns or column_names(sole)
            yield
        except Exception:
            self.target_columns, self.part_columns = others
            for layer, columns in before.items():
                layer.columns = columns
            raise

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
