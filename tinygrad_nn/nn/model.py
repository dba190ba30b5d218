"""A model is a layer that can also be trained, judged and saved."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.autograd import Tensor
from tinygrad_nn.data.reading import column_names, read
from tinygrad_nn.dispatch import DuckArray
from tinygrad_nn.nn import losses, optimizers
from tinygrad_nn.nn import metrics as metrics_module
from tinygrad_nn.nn.callbacks import Callback, History
from tinygrad_nn.nn.component import number, spellchecked, whole_number
from tinygrad_nn.nn.layers import Layer, Normalization
from tinygrad_nn.nn.training import data, inference, steps
from tinygrad_nn.nn.training.loop import Training, described
from tinygrad_nn.nn.training.runners import ENGINES, Job
from tinygrad_nn.support.nested import leaves
from tinygrad_nn.support.storage import FilePath
from tinygrad_nn.support.text import suggest, table


class Model(Layer):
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

    loss: losses.Loss
    optimizer: optimizers.Optimizer
    metrics: Any = ()
    engine = "auto"
    history: History | None = None
    stop_training = False
    _is_boxed = False
    columns: list[str] | None = None  # of the data frames that it was trained on
    target_columns: list[str] | None = None
    # Shuffling and dropout have a stream of their own, saved so that training can resume.
    generator: np.random.Generator | None = None
    generator_origin: np.random.Generator | None = None

    @spellchecked
    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        metrics: Any = None,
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
            raise ValueError(f"Two of {names} share a name. Tell them apart with name=.")
        self.optimizer, self.loss = optimizers.get(optimizer), losses.get(loss)
        self.metrics, self.engine = chosen, engine

    @spellchecked
    def fit(
        self,
        x: Any,
        y: Any,
        batch_size: int | None = 32,
        epochs: int = 1,
        verbose: Any = 1,
        callbacks: Iterable[Callback] | Callback | None = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: dict[int, float] | None = None,
        sample_weight: Any = None,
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
        train = data.labelled(self, x, y, sample_weight, class_weight)
        self.optimizer.check_is_for(self.weights)
        for layer in self.walk():
            if isinstance(layer, Normalization):
                layer.check_adapted()
        with self._noting_columns(x, y):
            held_out = None
            if validation_data is not None:
                held_out = data.for_validation(self, validation_data)
            elif number("validation_split", validation_split, below=1):
                plain = train if class_weight is None else data.labelled(self, x, y, sample_weight)
                cut = data.validation_cut(self, train, validation_split)
                train, held_out = train.part(slice(cut)), plain.part(slice(cut, None))

        job = Job(steps.train, train.for_many_epochs(), batch_size, len(numbers))
        check = held_out and inference.job(steps.test, self, held_out)._replace(passes=job.passes)
        listed = [callbacks] if isinstance(callbacks, Callback) else list(callbacks or [])
        with random.using(self._own_generator()):
            training = Training(self, job, check, listed)
            return training.run(numbers, shuffle, 1 if verbose == "auto" else int(verbose))

    @spellchecked
    def evaluate(
        self,
        x: Any,
        y: Any,
        batch_size: int | None = None,
        verbose: Any = 0,
        sample_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        """The loss, penalties included; or with metrics, the list of the loss and the metrics.

        >>> model = nn.MLP([1, 1]); model.set_weights([[[2.0]], [0.0]])  # ŷ = 2x
        >>> model.compile(loss="mse", metrics=["mae"])
        >>> model.evaluate([1, 2], [2, 8])
        [8.0, 2.0]
        """
        test = data.labelled(self, x, y, sample_weight)
        figures = inference.figures(self, test, batch_size)
        if verbose:
            print(described(figures))
        if return_dict:
            return figures
        return list(figures.values()) if self.metrics else figures["loss"]

    @spellchecked
    def predict(self, x: Any, batch_size: int | None = None, verbose: Any = 0) -> np.ndarray:
        """The last layer's outputs, one row per example.

        >>> model = nn.MLP([1, 1]); model.set_weights([[[2.0]], [0.0]])  # ŷ = 2x
        >>> model.predict([[1], [3]]).tolist()
        [[2.0], [6.0]]
        """
        return inference.predictions(self, data.features(self, x), batch_size)

    def predict_classes(self, x: Any) -> np.ndarray:
        """The likeliest class of each row; for yes/no outputs, 1 or 0 for each.

        >>> model = nn.MLP([1, 2]); model.set_weights([[[-1, 1]], [0, 0]])
        >>> model.predict_classes([[-5], [5]])
        array([0, 1])
        """
        rows = data.features(self, x)
        outputs = Tensor.holding(inference.predictions(self, rows, None))
        outputs.activation = data.first_output(self, rows).activation
        if hasattr(self, "loss"):
            loss = self.loss
        elif outputs.activation == "sigmoid":
            loss = losses.BinaryCrossentropy()
        else:
            loss = losses.SparseCategoricalCrossentropy(from_logits=True)
        classes = metrics_module.decide(outputs, loss).astype(np.int64)
        return classes[:, 0] if classes.shape[1:] == (1,) else classes

    def compute_loss(
        self, x: Any, y: Any, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        """The loss plus the penalties, ready for `backward()` in a loop of your own.

        >>> model = nn.MLP([1, 1]); model.set_weights([[[2.0]], [0.0]])  # ŷ = 2x
        >>> model.compile(loss="mse")
        >>> model.compute_loss([[1]], [5]).backward()
        >>> model.layers[0].kernel.grad.item()  # 2 · (ŷ − y) · x
        -6.0
        """
        if y_pred is None:
            if not isinstance(x, DuckArray) and np.ndim(x) == 1:  # one example, or one feature?
                x = data.features(self, x, np.size(y) if np.size(y) == len(x) else None).arrays[0]
            y_pred = self(x, training=training)
        if not isinstance(y, (np.ndarray, DuckArray)):
            y = read(y, "y", y_pred.dtype, self.target_columns)
        return sum(self.losses, self.loss(y, y_pred, sample_weight))

    def gradcheck(self, x: Any, y: Any, **options: Any) -> Any:
        """`tn.gradcheck` of the loss in every trainable weight, on a float64 copy of the model.

        >>> model = nn.MLP([2, 3, 1], "tanh"); model.compile(loss="mse")
        >>> model.gradcheck([[0.5, -1.0]], [2.0]).ok
        True
        """
        from tinygrad_nn.nn.checking import check_model

        return check_model(self, x, y, **options)

    def save(self, path: FilePath) -> None:
        """Write the layers, the weights and the state of training to one file. See `load_model`."""
        from tinygrad_nn.nn.saving import save_model

        save_model(self, path)

    def describe(self, **options: Any) -> Any:
        """The boxes and arrows that `tn.draw(model)` shows."""
        from tinygrad_nn.nn.picture import describe_model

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

    def __call__(self, x: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(x, (np.ndarray, DuckArray)) and (
            hasattr(x, "columns") or hasattr(x, "to_frame")
        ):
            frame, x = x, data.features(self, x).arrays[0]
            if options.get("training"):
                self._note_columns(frame)
        return super().__call__(x, *args, **options)

    @property
    def metrics_names(self) -> list[str]:
        """The name of each figure that `evaluate` gives."""
        return ["loss", *(metric.name for metric in self.metrics)]

    @property
    def first_layer(self) -> Layer:
        """The layer that the data goes into, as far as that is known."""
        return self

    def copy_with(self, replacements: dict[Tensor, Any]) -> Self:
        """A deep copy that holds other Tensors in place of these, and has no history."""
        memo = {id(old): new for old, new in replacements.items()}
        return copy.deepcopy(self, memo | {id(self.history): None})

    def _note_columns(self, x: Any) -> None:
        """Remember the names in a frame of training data, to match later frames against."""
        self.columns = self.columns or getattr(self.first_layer, "columns", None) or column_names(x)
        if unused := sorted(set(column_names(x) or []) - set(self.columns or [])):
            raise ValueError(f"The model was made without {unused}. Drop them, or make a new one.")

    @contextmanager
    def _noting_columns(self, x: Any, y: Any) -> Iterator[None]:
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
        known = [known for known in dir(self) if not known.startswith("_")]
        advice = "" if name.startswith("_") else suggest(name, known)
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}. {advice}")


class NotCompiledError(AttributeError, ValueError):
    """Training or judging was asked of a model before `compile`."""
