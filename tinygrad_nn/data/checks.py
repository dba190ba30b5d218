"""Check that targets suit a loss, and say which row is wrong if they do not."""

from typing import Any

import numpy as np

from tinygrad_nn.dispatch import Array, DuckArray, Shape, every_value

MAX_CLASSES = 100


def is_alignable(shape: Shape, wanted: Shape) -> bool:
    """(m,) and (m, 1) mean the same thing."""
    return shape == wanted or shape == (*wanted, 1) or (*shape, 1) == wanted


def aligned(y: Array, wanted: Shape, outputs: Shape, advice: str = "") -> Array:
    if not is_alignable(y.shape, wanted):
        raise ValueError(
            f"The targets have shape {y.shape}, but outputs of shape {outputs} need targets of "
            f"shape {wanted}. {advice or 'Does the last layer have the right number of units?'}"
        )
    return y if y.shape == wanted else y.reshape(wanted)


def numbers_in(y: Any) -> np.ndarray | None:
    """The values to check, or None for stand-ins that have no way to be checked."""
    y = every_value(y)
    if isinstance(y, DuckArray) and y.doubts is None:
        return None
    return y if y.ndim else y.reshape(1)


def is_any(bad: Array) -> bool:
    """A recording cannot know. It notes the doubt, and a replay that meets it runs eagerly."""
    if isinstance(bad, DuckArray):
        if bad.doubts is not None:
            bad.doubts.append(bad)
        return False
    return bool(bad.any() if bad.ndim else bad)


def refuse(bad: np.ndarray, values: np.ndarray, name: str, rule: str) -> None:
    """Raise an error that names the first row where `bad` is true, if there is one."""
    if is_any(bad):
        where = np.unravel_index(bad.argmax(), bad.shape)
        raise ValueError(f"{name} holds {values[where]:g} in row {where[0]}, but {rule}")


def check_probabilities(y: Any, name: str, advice: str) -> None:
    values = numbers_in(y)
    if values is None:
        return
    low, high = values.min(), values.max()
    if is_any((low < 0) | (high > 1)):
        if name == "y" and not _are_labels(values):
            advice = f"It runs from {low:g} to {high:g}: scale it to that range, or use 'mse'."
        refuse((values < 0) | (values > 1), values, name, f"must be within [0, 1]. {advice}")


def _are_labels(y: np.ndarray) -> bool:
    """Could these be class labels, one to a row or two in all, and not quantities like pixels?"""
    count = len(np.unique(y))
    is_few = count <= (MAX_CLASSES if y.size == len(y) else 2) and np.ptp(y * 1.0) < MAX_CLASSES
    return bool(is_few and (y == np.round(y)).all())


def check_labels(y: Any, classes: int) -> None:
    values = numbers_in(y)
    if values is None:
        return
    if values.dtype.kind == "f":
        refuse(values != np.floor(values), values, "y", "class labels must be whole numbers.")
    low, high = values.min(), values.max()
    if is_any((low < 0) | (high >= classes)):
        if low >= 1 and high == classes:
            advice = "These look 1-based: pass y - 1."
        else:
            advice = "The last layer needs one unit per class."
        rule = f"{classes} output unit(s) mean labels from 0 to {classes - 1}. {advice}"
        refuse((values < 0) | (values >= classes), values, "y", rule)


def check_distributions(y: Any) -> None:
    check_probabilities(y, "y", "For class labels, use SparseCategoricalCrossentropy.")
    values = numbers_in(y)
    if values is not None:
        sums = values.sum(axis=-1, keepdims=values.ndim == 1)
        low, high = sums.min(), sums.max()
        if is_any((low < 0.98) | (high > 1.02)):
            rule = "each row must add up to 1. For several labels per row, use BinaryCrossentropy."
            refuse(abs(sums - 1) > 0.02, sums, "The sum of y", rule)


def check_among(y: Any, allowed: tuple[int, ...], rule: str) -> None:
    values = numbers_in(y)
    if values is not None:
        refuse(np.equal(sum(values == x for x in allowed), 0), values, "y", rule)
