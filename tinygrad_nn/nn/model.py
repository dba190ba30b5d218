"""A model is a layer that can also be trained, judged and saved."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tinygrad_nn import random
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
from tinygrad_nn.nn.compiled.runner import ENGINES, runner_for
from tinygrad_nn.nn.component import Choice, number, whole_number
from tinygrad_nn.nn.fit import Job, described, figures, fit
from tinygrad_nn.nn.layers import Layer
from tinygrad_nn.nn.outputs import Answers
from tinygrad_nn.nn.picture import describe_model
from tinygrad_nn.nn.saving.models import save_model
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.advice import OF_MODELS, missing, spellchecked
from tinygrad_nn.support.nested import Nest, leaves
from tinygrad_nn.support.progress import progress
from tinygrad_nn.support.storage import FilePath
from tinygrad_nn.support.text import did_you_mean, suggest, table
from tinygrad_nn.viz.diagram import Diagram

Data = Any  # an array, a list, a Tensor, a data frame or a series


class Model(Learner):
    """Use `Sequential`, or subclass this and write `call`.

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
        loss: Choice | None = None,
        *,
        metrics: Choice | list[Choice] | None = None,
        engine: str = "auto",
    ) -> None:
        """Choose how to learn. `engine` is "auto", "eager", "numpy" or "numba".

        >>> nn.MLP([2, 3]).compile(nn.Adam(0.01), "mse", metrics=["mae"])
        """
        if engine not in ENGINES:
            raise ValueError(f"Unknown engine {engine!r}. {suggest(str(engine), ENGINES)}")
        chosen = [metrics_module.get(metric) for metric in leaves(metrics or [])]
        names = ["loss", *(metric.name for metric in chosen)]
        if len(set(names)) < len(names):
            raise ValueError(
                f"Two of {names} share a name. Tell them apart with name=, as in "
                "nn.Recall(name='a') or nn.metrics.Mean(loss, name='b')."
            )
        self.optimizer, self.loss = optimizers.get(optimizer), losses.get(loss)
        self.metrics, self.engine = chosen, engine

    @spellchecked
    def fit(
        self,
        x: Data,
        y: Data,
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
            held_out = None
            if validation_data is not None:
                held_out = self._read_validation(validation_data)
            elif number("validation_split", validation_split, below=1):
                plain = data if class_weight is None else self.read_examples(x, y, sample_weight)
                cut = examples.validation_cut(self, self.loss, data, validation_split)
                data, held_out = data.part(slice(cut)), plain.part(slice(cut, None))

        fewest = max(layer.fewest_rows for layer in self.walk())
        jobs = [Job("train_step", data.for_many_epochs(), batch_size, len(numbers), fewest)]
        if held_out:
            size = inference.batch_size_for(self, examples.inputs_of(held_out))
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
                self.read_examples(*job.data.nest)  # do the targets suit the new ones?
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
        if verbose and self.stop_training and history.epoch:
            latest = {name: values[-1] for name, values in history.history.items() if values}
            print(f"Stopped after epoch {history.epoch[-1] + 1}  {described(latest)}")
        return history

    def _read_validation(self, parts: Any) -> Dataset:
        if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
            raise TypeError("validation_data is (X, y) or (X, y, sample_weight).")
        try:
            return self.read_examples(*parts)
        except ValueError as error:
            raise ValueError(f"In validation_data: {error}") from None

    @spellchecked
    def evaluate(
        self,
        x: Data,
        y: Data,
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
    def predict(self, x: Data, batch_size: int | None = None, verbose: int | str = 0) -> np.ndarray:
        """The last layer's outputs, one row per example.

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
        return self.loss.answers(output) if hasattr(self, "loss") else losses.unaided(output)

    def gradcheck(self, x: Data, y: Data, **options: Any) -> Report:
        """`tn.gradcheck` of the loss in every trainable weight, on a float64 copy of the model.

        >>> model = nn.MLP([2, 3, 1], "tanh"); model.compile(loss="mse")
        >>> model.gradcheck([[0.5, -1.0]], [2.0]).ok
        True
        """
        return check_model(self, x, y, **options)

    def save(self, path: FilePath) -> None:
        """Write the layers, the weights and the state of training to one file. See `load_model`."""
        save_model(self, path)

    def describe(self, **options: Any) -> Diagram:
        """The boxes and arrows that `tn.draw(model)` shows."""
        return describe_model(self, **options)

    def summary(self) -> None:
        """Print each layer with its output shape and its number of weights."""
        rows = []
        for layer in self.layers:
            count = f"{layer.count_params():,}" if layer.built else "not built"
            rows.append(
                (f"{layer.name} ({type(layer).__name__})", layer.output_shape or "?", count)
            )
        trainable = sum(weight.size for weight in self.trainable_weights)
        print(f'Model: "{self.name}"')
        print(table(["Layer (type)", "Output Shape", "Param #"], rows))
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
        if not isinstance(x, np.ndarray | DuckArray) and examples.has_names(self, x):
            frame, x = x, examples.features(self, x).nest
            if options.get("training"):
                self._note_columns(frame)
        return super().__call__(x, *args, **options)

    @property
    def metrics_names(self) -> list[str]:
        """The name of each figure that `evaluate` gives."""
        return ["loss", *(metric.name for metric in self.metrics)]

    def _note_columns(self, x: Data) -> None:
        """Remember the names in a frame of training data, to match later frames against."""
        self.columns = self.columns or self.first_layer.columns or column_names(x)
        if unused := sorted(set(column_names(x) or []) - set(self.columns or [])):
            raise ValueError(f"The model was made without {unused}. Drop them, or make a new one.")

    @contextmanager
    def _noting_columns(self, x: Data, y: Data) -> Iterator[None]:
        """Note the frames' names, and forget them again if the data turns out to be refused."""
        before = self.columns, self.target_columns
        try:
            self._note_columns(x)
            self.target_columns = self.target_columns or column_names(y)
            yield
        except Exception:
            self.columns, self.target_columns = before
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
        if hasattr(type(self), name):  # a property that itself met a missing attribute
            return object.__getattribute__(self, name)
        advice = "" if name.startswith("_") else did_you_mean(name, dir(self))
        raise missing(type(self).__name__, name, OF_MODELS.get(name, advice))


class NotCompiledError(AttributeError, ValueError):
    """Training or judging was asked of a model before `compile`."""
