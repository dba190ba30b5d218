"""Check a whole data set against a model before the first step, and put it in the steps' form."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor, no_grad
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.autograd.recipes import keeps_all
from tinygrad_nn.data.checks import refuse
from tinygrad_nn.data.classes import decide
from tinygrad_nn.data.dataset import Dataset
from tinygrad_nn.data.reading import named_columns, read
from tinygrad_nn.dispatch import DuckArray
from tinygrad_nn.nn.layers import Embedding, Layer
from tinygrad_nn.nn.losses import Crossentropy, Loss
from tinygrad_nn.nn.outputs import range_of
from tinygrad_nn.support.nested import Nest


def features(model: Layer, X: Any, rows: int | None = None) -> Dataset:
    """X alone. `rows` is how many examples there should be, where that is known."""
    dtype, first = np.dtype(model.dtype), model.first_layer
    x = read(X, "X", dtype, model.columns or first.columns)
    expected = model.input_shape[1:] if model.input_shape else None
    if isinstance(first, Embedding):
        first.check_tokens(x)
    if expected is None:
        x = x[:, None] if x.ndim == 1 and not isinstance(first, Embedding) else x
    elif x.shape[1:] + (1,) == expected:
        x = x[..., None]
    elif x.ndim == len(expected) and rows in (None, 1):
        x = x[None]  # a single example
    elif x.ndim != len(expected) + 1:
        raise ValueError(f"X has shape {x.shape}, but the model takes {model.input_shape}.")
    if model.declared_input and not _fits(x.shape, model.declared_input.shape):
        raise ValueError(f"X has shape {x.shape}, but the model takes {model.input_shape}.")
    keeps_integers = x.dtype.kind in "iu" and first.takes_integers
    return Dataset(x, np.int64 if keeps_integers else dtype)


def _fits(shape: tuple[int, ...], declared: tuple[int | None, ...]) -> bool:
    return all(wanted in (None, n) for n, wanted in zip(shape, declared, strict=True))


def has_names(model: Layer, x: Any) -> bool:
    """Whether `x` is a frame, or else names columns that the model knows, as a dict may."""
    known = model.columns or model.first_layer.columns
    return hasattr(x, "iloc") or bool(known and named_columns(x, "X", known))


def with_batch_axis(model: Layer, x: Any, y: Any) -> Nest:
    """A vector is one example, or one feature of many: the number of targets says which."""
    if isinstance(x, DuckArray | dict) or np.ndim(x) != 1:
        return x
    return features(model, x, np.size(y) if np.size(y) == len(x) else None).nest


def inputs_of(data: Dataset) -> Dataset:
    """The x of a data set of (x, y)."""
    return Dataset(data.nest[0], data.dtypes[:1])


def labelled(model: Layer, loss: Loss, X: Any, y: np.ndarray) -> tuple[Dataset, Tensor]:
    """X with its targets in the form that the loss takes; and the output for the first rows."""
    x = features(model, X, len(y))
    if len(x) != len(y):
        raise ValueError(f"X has {len(x)} rows, but y has {len(y)}. Each row is one example.")
    output = first_output(model, x)
    y = loss.prepare(y, (len(y), *output.shape[1:]), output.dtype)
    with no_grad():
        loss(y[: len(output)], output)  # does this kind of output suit this loss?
    is_known = range_of(output).is_probability
    if isinstance(loss, Crossentropy) and not (loss.from_logits or is_known) and _strays(model, x):
        raise ValueError(f"The model's output can leave [0, 1]. {loss.fix}")
    return Dataset((x.nest, y), [x.dtypes, y.dtype]), output


def weighted(
    data: Dataset, output: Tensor, loss: Loss, sample_weight: Any, class_weight: Any
) -> Dataset:
    """`data` with a weight for each row, if any are given."""
    if sample_weight is None and class_weight is None:
        return data
    x, y = data.nest
    by_class = 1 if class_weight is None else _by_class(loss, y, output, class_weight)
    weights = _checked_weights(sample_weight, y, by_class).astype(output.dtype)
    return Dataset((x, y, weights), [data.dtypes, weights.dtype])


def first_output(model: Layer, x: Dataset) -> Tensor:
    """The output for the first rows, with its whole recipe. Computing it builds the model."""
    rows = range(min(2, len(x)))
    with no_grad(), setting(keeps_all, True):
        output = model(x[rows], training=False)
    if not isinstance(output, Tensor) or output.shape[:1] != (len(rows),):
        raise TypeError(f"A model must return one Tensor with a row per example, not {output!r}.")
    return output


def entries_per_example(model: Layer, x: Dataset) -> int:
    """How large the model's largest array is for each row, such as attention's table of scores."""
    output = first_output(model, x)
    found, unvisited = {output}, [output]
    while unvisited:
        recipe = unvisited.pop().recipe
        for tensor in recipe.inputs if recipe else ():
            if isinstance(tensor, Tensor) and tensor not in found:
                found.add(tensor)
                unvisited.append(tensor)
    weights = {w.size for w in found if w.is_weight}  # and their reshapes: these do not grow
    sizes = [tensor.size for tensor in found if tensor.size not in weights or tensor.ndim > 2]
    return max([*sizes, output.size, len(output)]) // len(output)


@no_grad()
@np.errstate(all="ignore")
def _strays(model: Layer, x: Dataset) -> bool:
    """Whether other weights would take the output outside [0, 1]. One example of that is proof."""
    generator, twin = np.random.default_rng(0), model.copy_with({})
    for _ in range(8):
        for weight in twin.parameters():
            weight.data = generator.normal(0, 3, weight.shape)
        if np.any(abs(twin(x[range(min(2, len(x)))], training=False).value - 0.5) > 0.501):
            return True
    return False


def validation_cut(model: Layer, loss: Loss, data: Dataset, fraction: float) -> int:
    """Where Keras's `validation_split` cuts: it holds out the last rows, before any shuffling."""
    cut = int(len(data) * (1 - fraction))
    if not 0 < cut < len(data):
        raise ValueError(f"validation_split={fraction} of {len(data)} rows leaves a side empty.")
    output, y = first_output(model, inputs_of(data)), data.nest[1]
    has_classes = loss.is_classifier or np.isin(y, (0, 1)).all()
    if has_classes and len(lost := _classes_only_after(cut, _labels(loss, y, output), output)):
        raise ValueError(
            f"validation_split holds out the last rows, which leaves class {lost[0]:g} out of "
            "training. Shuffle X and y first, or pass validation_data."
        )
    return cut


def _classes_only_after(cut: int, labels: np.ndarray, output: Tensor) -> Any:
    if labels.ndim == 1:
        return np.setdiff1d(labels[cut:], labels[:cut])
    if output.ndim == 2:  # a yes or no for each class
        return np.flatnonzero((labels[cut:] > 0).any(0) & ~(labels[:cut] > 0).any(0))
    return []  # in sequences, a rare token is no sign of sorted rows


def _labels(loss: Loss, y: np.ndarray, output: Tensor) -> np.ndarray:
    if y.ndim == output.ndim and y.shape[-1] > 1 and loss.answers(output).one_class:
        return decide(y, one_class=True)
    labels = np.round(y).astype(np.int64)
    return labels[..., 0] if y.ndim > 1 and y.shape[-1] == 1 else labels


def _by_class(loss: Loss, y: np.ndarray, output: Tensor, class_weight: Any) -> np.ndarray:
    if not isinstance(class_weight, Mapping):
        raise TypeError(f"class_weight is a dict such as {{0: 1, 1: 5}}, not {class_weight!r}.")
    if not loss.is_classifier:
        refuse(y != np.round(y), y, "y", "class_weight needs classes. Use sample_weight.")
    labels = _labels(loss, y, output)
    known = np.unique(labels).tolist()
    if unknown := [label for label in class_weight if label not in known]:
        raise ValueError(f"class_weight names {unknown}, but in y the classes are {known}.")
    weights = np.ones(labels.shape)
    for label, weight in class_weight.items():
        weights[labels == label] = weight
    return weights


def _checked_weights(sample_weight: Any, y: np.ndarray, by_class: Any) -> np.ndarray:
    weights = np.ones(len(y))
    if sample_weight is not None:
        weights = read(sample_weight, "sample_weight", np.dtype(np.float64))
    weights = weights[:, 0] if weights.shape[1:] == (1,) else weights
    if weights.shape != y.shape[: weights.ndim]:
        raise ValueError(f"sample_weight has shape {weights.shape}, but y has {y.shape}.")
    weights = (weights.T * np.transpose(by_class)).T  # transposed, so that rows line up
    is_fine = np.isfinite(weights) & (weights >= 0)
    refuse(~is_fine, weights, "The weight", "weights must be finite, and cannot be negative.")
    return weights
