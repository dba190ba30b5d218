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
from tinygrad_nn.data.reading import check_paired, named_columns, read
from tinygrad_nn.dispatch import DuckArray
from tinygrad_nn.nn.layers import Embedding, Layer
from tinygrad_nn.nn.layers.activation import not_held, tensors_behind
from tinygrad_nn.nn.losses import Crossentropy, Loss
from tinygrad_nn.nn.outputs import range_of
from tinygrad_nn.support.nested import Nest, leaves, map_leaves


def features(model: Layer, X: Any, rows: int | None = None) -> Dataset:
    """X alone. `rows` is how many examples there should be, where that is known."""
    graph, X = model.layer_graph, unnamed(model, X)
    if graph and len(given := graph.arranged(X)) > 1:
        parts = {
            name: _one_input(own, first, given[n], f"The input {name}", rows)
            for n, name in enumerate(graph.names(graph.inputs))
            for own, first in [graph.entrance(n)]
        }
    elif not graph and are_several(model, X, rows):
        parts = {key: plain(x, f"X[{key!r}]", model) for key, x in keyed(X).items()}
    else:
        return _one_input(model, model.first_layer, given[0] if graph else X, "X", rows)

    check_paired(*parts_of(X))
    if len(set(map(len, parts.values()))) > 1:
        shapes = {name: part.arrays[0].shape for name, part in parts.items()}
        raise ValueError(f"The inputs must have the same number of rows, but are {shapes}.")
    x = {name: part.nest for name, part in parts.items()}
    is_dict = isinstance(graph.inputs if graph else X, dict)
    return Dataset(x if is_dict else [*x.values()], [part.dtypes for part in parts.values()])


def unnamed(model: Any, X: Any) -> Any:
    """What is under the name of a Sequential's Input, if X is a dict of just that."""
    if isinstance(X, Mapping) and (name := model.input_name):
        if list(X) == [name]:
            return X[name]
        if not (model.columns or model.first_layer.columns):
            raise ValueError(f"{model.name} takes {name!r} {model.declared_input}, not {list(X)}.")
    return X


def _one_input(model: Layer, first: Layer, X: Any, name: str, rows: int | None) -> Dataset:
    dtype, shape = np.dtype(model.dtype), model.input_shape
    if isinstance(shape, list | dict):
        raise ValueError(f"{model.name} takes several inputs, of the shapes {shape}.")
    x = read(X, name, dtype, model.columns or first.columns)
    if isinstance(first, Embedding):
        first.check_tokens(x)
    if shape is None:
        x = x[:, None] if x.ndim == 1 and not isinstance(first, Embedding) else x
    elif x.shape[1:] + (1,) == shape[1:]:
        x = x[..., None]
    elif x.ndim == len(shape) - 1 and rows in (None, 1):
        x = x[None]  # a single example
    declared = model.declared_input
    if (shape and x.ndim != len(shape)) or (declared and not declared.allows(x.shape)):
        raise ValueError(f"{name} has shape {x.shape}, but the model takes {shape}.")
    keeps_integers = x.dtype.kind in "iu" and first.takes_integers
    return Dataset(x, np.int64 if keeps_integers else dtype)


def keyed(parts: Any) -> dict[Any, Any]:
    return parts if isinstance(parts, dict) else dict(enumerate(parts))


def plain(data: Any, name: str, model: Any) -> Dataset:
    """An array, or a nest of arrays, of which the model says nothing."""
    if isinstance(data, dict) or _is_list_of_arrays(data):
        nest = map_leaves(lambda x: read(x, name, np.dtype(model.dtype)), data)
    else:
        nest = read(data, name, np.dtype(model.dtype), model.part_columns.get(name))
    return Dataset(nest, [np.int64 if x.dtype.kind in "iu" else model.dtype for x in leaves(nest)])


def _is_list_of_arrays(data: Any) -> bool:
    return isinstance(data, list | tuple) and any(getattr(x, "ndim", 0) for x in leaves(data[:1]))


def parts_of(*data: Any) -> list[Any]:
    """The arrays and frames in these inputs and targets."""
    return [x for given in data for x in (leaves(given) if _is_list_of_arrays(given) else [given])]


def are_several(model: Layer, X: Any, rows: int | None = None) -> bool:
    """Whether X holds several inputs. A list of arrays may also be the rows of one."""
    if not isinstance(X, dict | list | tuple) or not X:
        return False
    if model.input_shape:
        return isinstance(model.input_shape, list | dict)
    if isinstance(X, dict):
        return not (model.columns or model.first_layer.columns)
    if not (model.first_layer.takes_integers and _is_list_of_arrays(X)):
        return False
    first, *others = (np.shape(x) for x in leaves(X))
    is_table = len(first) == 1 and rows in (None, len(X))
    return any(shape != first for shape in others) or (rows in (None, first[0]) and not is_table)


def rows_in(y: Any) -> int | None:
    """How many examples these targets seem to be for, before they are read."""
    several = isinstance(y, dict) or (_is_list_of_arrays(y) and len(y) < len(leaves(y)[0]))
    first: Any = next(iter(y.values() if isinstance(y, dict) else y), None) if several else y
    return len(first) if isinstance(first, list | tuple) or np.ndim(first) else None


def has_names(model: Layer, x: Any) -> bool:
    """Whether `x` is a frame, or else names columns that the model knows, as a dict may."""
    known = model.columns or model.first_layer.columns
    return hasattr(x, "iloc") or bool(known and named_columns(x, "X", known))


def with_batch_axis(model: Layer, x: Any, y: Any) -> Nest:
    """A vector is one example, or one feature of many: the number of targets says which."""
    if isinstance(x, DuckArray) or model.layer_graph or are_several(model, x) or np.ndim(x) != 1:
        return x
    return features(model, x, np.size(y) if np.size(y) == len(x) else None).nest


def inputs_of(data: Dataset) -> Dataset:
    """The x of a data set of (x, y), or of x alone."""
    x = arguments_for(data)[0]
    return Dataset(x, data.dtypes[: len(leaves(x))])


def arguments_for(data: Dataset) -> tuple[Nest, ...]:
    """(x,), (x, y) or (x, y, sample_weight)."""
    return data.nest if isinstance(data.nest, tuple) else (data.nest,)


def targets(
    model: Layer, x: Dataset, place: int, loss: Loss, y: np.ndarray, output: Tensor
) -> np.ndarray:
    """`y` in the form that the loss takes. `output`, at this `place`, is for the first rows."""
    y = loss.prepare(y, (len(y), *output.shape[1:]), output.dtype)
    with no_grad():
        loss(y[: len(output)], output)  # does this kind of output suit this loss?
    is_known = range_of(output).is_probability
    if (
        isinstance(loss, Crossentropy)
        and not (loss.from_logits or is_known)
        and _strays(model, x, place)
    ):
        raise ValueError(f"The model's output can leave [0, 1]. {loss.fix}")
    return y


def row_weights(
    loss: Loss, y: np.ndarray, output: Tensor, sample_weight: Any, class_weight: Any
) -> np.ndarray:
    by_class = 1 if class_weight is None else _by_class(loss, y, output, class_weight)
    return _checked_weights(sample_weight, y, by_class).astype(output.dtype)


def first_output(model: Layer, x: Dataset) -> Nest:
    """The output for the first rows, with its whole recipe. Computing it builds the model."""
    rows = range(min(2, len(x)))
    with no_grad(), setting(keeps_all, True):
        output = model(x[rows], training=False)
    if any(not isinstance(y, Tensor) or y.shape[:1] != (len(rows),) for y in leaves(output)):
        raise TypeError(f"A model must return Tensors with a row per example, not {output!r}.")
    return output


def check_weights_are_held(model: Layer, data: Dataset) -> None:
    """A layer that is made in `call`, or a global Variable, would never be trained."""
    for x in tensors_behind(first_output(model, inputs_of(data))) - set(model.weights):
        is_variable = x.requires_grad is not True  # a plain Tensor may be meant as a constant
        if x.trainable and not (x.op or x.recipe) and (x.is_weight or is_variable):
            raise not_held(model.name, x)


def entries_per_example(model: Layer, x: Dataset) -> int:
    """How large the model's largest array is for each row, such as attention's table of scores."""
    outputs = leaves(first_output(model, x))
    found, output = tensors_behind(outputs), outputs[0]
    weights = {w.size for w in found if w.is_weight}  # and their reshapes: these do not grow
    sizes = [tensor.size for tensor in found if tensor.size not in weights or tensor.ndim > 2]
    return max([*sizes, output.size, len(output)]) // len(output)


@no_grad()
@np.errstate(all="ignore")
def _strays(model: Layer, x: Dataset, place: int) -> bool:
    """Whether other weights would take the output outside [0, 1]. One example of that is proof."""
    generator, twin = np.random.default_rng(0), model.copy_with({})
    for _ in range(8):
        for weight in twin.parameters():
            weight.data = generator.normal(0, 3, weight.shape)
        output = leaves(twin(x[range(min(2, len(x)))], training=False))[place]
        if np.any(abs(output.value - 0.5) > 0.501):
            return True
    return False


def check_cut(cut: int, loss: Loss, y: np.ndarray, output: Tensor) -> None:
    """Keras's `validation_split` holds out the last rows, before any shuffling."""
    has_classes = loss.is_classifier or np.isin(y, (0, 1)).all()
    if has_classes and len(lost := _classes_only_after(cut, _labels(loss, y, output), output)):
        raise ValueError(
            f"validation_split holds out the last rows, which leaves class {lost[0]:g} out of "
            "training. Shuffle X and y first, or pass validation_data."
        )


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
