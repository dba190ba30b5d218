"""A whole data set: X with its targets and weights, and the rows held out for validation."""

from collections.abc import Mapping

import numpy as np

from tinygrad_nn.autograd import Tensor, no_grad
from tinygrad_nn.data.checks import refuse
from tinygrad_nn.data.classes import decide
from tinygrad_nn.data.dataset import Dataset
from tinygrad_nn.data.reading import Data, check_paired, read
from tinygrad_nn.nn.component import number
from tinygrad_nn.nn.losses import Crossentropy, Loss
from tinygrad_nn.nn.outputs import range_of
from tinygrad_nn.nn.reading import features, trials
from tinygrad_nn.nn.reading.heads import Head, Heads, has_heads, heads_for
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.nested import Nest, leaves

ByClass = Mapping[int, float] | None


def read_examples(
    model: Learner,
    x: Nest,
    y: Nest = None,
    sample_weight: Nest = None,
    class_weight: ByClass = None,
) -> Dataset:
    """x, (x, y) or (x, y, weights), checked against the model, its loss and its metrics."""
    inputs = features.read_features(model, x, features.rows_in(y))
    outputs = trials.first_output(model, inputs) if model.has_call else None
    if y is None:
        if _is_as_written(model, "train_step", "compute_loss") and leaves(
            [model.loss or [], [*model.metrics]]
        ):
            raise ValueError("The loss and metrics need targets: give y as well as X.")
        if sample_weight is not None or class_weight is not None:
            raise ValueError("sample_weight and class_weight need targets y.")
        return inputs
    check_paired(*features.parts_of(x, y, sample_weight))
    heads = heads_for(model, outputs)
    if has_heads(model, outputs) or isinstance(model.output_metrics, dict):
        model.output_heads, model.metrics = heads, heads.figures()
    else:
        model.answers = heads.judged[0].answers
    if class_weight is not None and heads.names[1:]:
        raise ValueError("class_weight is for one output. Give each output a sample_weight.")
    if outputs is not None and heads.judged:
        return _labelled(model, heads, inputs, outputs, y, sample_weight, class_weight)
    if class_weight is not None:
        raise ValueError("class_weight needs a loss in compile. Use sample_weight.")

    # No loss says what y should be like, so it goes to a step of the user's as it is.
    parts = [inputs, features.plain(y, "y", model)]
    if sample_weight is not None:
        parts.append(features.plain(sample_weight, "sample_weight", model))
    data = Dataset(tuple(part.nest for part in parts), [part.dtypes for part in parts])
    if len(rows := set(map(len, data.arrays))) > 1:
        raise ValueError(f"X and y must have the same number of rows, not {sorted(rows)}.")
    return data


def read_for_training(
    model: Learner,
    x: Nest,
    y: Nest,
    sample_weight: Nest,
    class_weight: ByClass,
    held_out: Nest,
    split: float,
) -> tuple[Dataset, Dataset | None]:
    """The rows to train on; and those to validate on, if they are given or are to be split off."""
    with features.noting_columns(model, x, y):
        data = read_examples(model, x, y, sample_weight, class_weight)
        model.optimizer.check_is_for(model.weights)
        if _is_as_written(model, "train_step"):  # one's own may train anything
            trials.check_weights_are_held(model, features.inputs_of(data))
            if (params := model.optimizer.params) and {*model.trainable_weights} - {*params}:
                raise ValueError(
                    "fit trains every weight that is not frozen, not only the optimizer's params. "
                    "Leave params out, and freeze the others with layer.trainable = False."
                )
        if y is not None and (heads := model.output_heads) and heads.names[1:]:
            parts = heads.split(y, "y").items()
            features.note_parts(model, {heads.name_of_targets(name): v for name, v in parts})
        if held_out is not None:
            return data, _read_validation(model, held_out, y is not None)
        if not number("validation_split", split, below=1):
            return data, None
        unweighted = data if class_weight is None else read_examples(model, x, y, sample_weight)
        cut = _validation_cut(model, data, split)
        return data.part(slice(cut)), unweighted.part(slice(cut, None))


def _is_as_written(model: Learner, *methods: str) -> bool:
    return all(getattr(type(model), name) is vars(Learner)[name] for name in methods)


def _labelled(
    model: Learner,
    heads: Heads,
    x: Dataset,
    outputs: Nest,
    y: Nest,
    weights: Nest,
    by_class: ByClass,
) -> Dataset:
    is_alone, targets, row_weights = not heads.names[1:], {}, {}
    for head, given, output, own_weights in heads.paired(y, outputs, weights):
        name, part = heads.name_of_targets(head.name), heads.read(model, head, given)
        if len(part) != len(x):
            raise ValueError(
                f"X has {len(x)} rows, but {name} has {len(part)}. Each row is one example."
            )
        try:
            part = targets[head.name] = _targets(model, x, heads, head, part, output)
        except ValueError as error:
            raise error if is_alone else ValueError(f"Output {head.name}: {error}") from None
        if weights is not None or by_class is not None:
            factors = (
                1 if by_class is None else _by_class(head.loss or Loss(), part, output, by_class)
            )
            row_weights[head.name] = _checked_weights(own_weights, part, factors).astype(
                output.dtype
            )

    def as_given(parts: dict[str, np.ndarray]) -> Nest:
        if is_alone:
            return parts[heads.names[0]]
        is_by_name = isinstance(y, Mapping) or len(parts) < len(heads.names)
        return parts if is_by_name else [*parts.values()]

    rest = [as_given(parts) for parts in (targets, row_weights) if parts]
    return Dataset((x.nest, *rest), [x.dtypes, [part.dtype for part in leaves(rest)]])


def _targets(
    model: Learner, x: Dataset, heads: Heads, head: Head, y: np.ndarray, output: Tensor
) -> np.ndarray:
    """`y` in the form that the head's loss takes. Its `output` is for the first rows."""
    loss = head.loss or Loss()
    y = loss.prepare(y, (len(y), *output.shape[1:]), output.dtype)
    if head.loss:
        with no_grad():
            loss(y[: len(output)], output)  # does this kind of output suit this loss?
    if (
        isinstance(loss, Crossentropy)
        and not (loss.from_logits or range_of(output).is_probability)
        and trials.strays(model, x, heads.names.index(head.name))
    ):
        raise ValueError(f"The model's output can leave [0, 1]. {loss.fix}")
    for metric in head.metrics:
        metric.check(y, output, loss, head.answers)
    return y


def _read_validation(model: Learner, parts: Nest, has_y: bool) -> Dataset:
    if not has_y and not isinstance(parts, tuple):
        parts = (parts,)
    if not isinstance(parts, tuple | list) or len(parts) not in (1 + has_y, 2, 3):
        raise TypeError("validation_data is (X, y) or (X, y, sample_weight).")
    try:
        return read_examples(model, *parts)
    except ValueError as error:
        raise ValueError(f"In validation_data: {error}") from None


def _validation_cut(model: Learner, data: Dataset, fraction: float) -> int:
    """Keras's `validation_split` holds out the last rows, before any shuffling."""
    cut = int(len(data) * (1 - fraction))
    if not 0 < cut < len(data):
        raise ValueError(f"validation_split={fraction} of {len(data)} rows leaves a side empty.")
    if not (isinstance(data.nest, tuple) and model.loss and model.has_call):
        return cut
    outputs = trials.first_output(model, features.inputs_of(data))
    for head, y, output, _ in heads_for(model, outputs).paired(data.nest[1], outputs):
        loss = head.loss or Loss()
        has_classes = loss.is_classifier or np.isin(y, (0, 1)).all()
        if has_classes and len(lost := _classes_only_after(cut, _labels(loss, y, output), output)):
            raise ValueError(
                f"validation_split holds out the last rows, which leaves class {lost[0]:g} out of "
                "training. Shuffle X and y first, or pass validation_data."
            )
    return cut


def _classes_only_after(cut: int, labels: np.ndarray, output: Tensor) -> np.ndarray | list[int]:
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


def _by_class(loss: Loss, y: np.ndarray, output: Tensor, class_weight: ByClass) -> np.ndarray:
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


def _checked_weights(
    sample_weight: Data | None, y: np.ndarray, by_class: np.ndarray | int
) -> np.ndarray:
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
