"""Recognise the classic slips of hand-written backpropagation from the shape of the error."""

import numpy as np

from tinygrad_nn.checking.report import Row

TRANSPOSED = "it is transposed, or was unrolled in the other order (C against Fortran)."


def diagnose(row: Row, x: np.ndarray, claimed: np.ndarray) -> str:
    """A sentence on what is wrong with `claimed`, the gradient at `x`."""
    readings = [r for r in row.readings if r.entry is not None and np.isfinite(r.numeric)]
    entries = np.array([r.entry for r in readings], int)
    numeric = np.array([r.numeric for r in readings])
    wrong = np.array([not r.agrees for r in readings], bool)
    if not wrong.any():
        return f"{row.name} is wrong."

    at = entries[wrong]
    where = row.name
    if x.ndim == 1 and not wrong.all():
        where += f", between entries {at.min()} and {at.max()}"
    elif x.ndim == 2 and not wrong.all() and not (at % x.shape[1]).any():
        where += ", in its first column only"

    reordered = [claimed.T.ravel(), claimed.reshape(x.shape[::-1]).T.ravel()]
    shuffled = len(entries) == x.size > 2 and _match(np.sort(claimed, None), np.sort(numeric))
    if shuffled or any(_match(other[entries], numeric) for other in reordered):
        return f"{where}: {TRANSPOSED}"
    is_bias = (at % x.shape[1] == 0) if x.ndim == 2 else np.zeros(len(at), bool)
    return f"{where}: {_slip(claimed.ravel()[at], numeric[wrong], x.ravel()[at], is_bias)}"


def _slip(
    claimed: np.ndarray, numeric: np.ndarray, weights: np.ndarray, is_bias: np.ndarray
) -> str:
    """Explain wrong entries as a multiple of the right ones, or of the weights."""
    if not np.isfinite(claimed).all():
        return "it holds NaN or infinity."
    if not claimed.any():
        return "it is zero, but the cost does depend on these entries."
    factor, penalty = _ratio(claimed, numeric), _ratio(claimed - numeric, weights)
    if factor and np.isclose(factor, -1, rtol=1e-3):
        return "its sign is flipped."
    # Any one number is a multiple of any other, so a lone entry needs a round factor.
    if factor and (len(claimed) > 1 or _is_whole(factor) or _is_whole(1 / factor)):
        hint = "Is a 1/m missing?" if abs(factor) > 1 else "Is it divided by m twice, or a 2 lost?"
        return f"it is off by a constant factor, {factor:.4g} times the true gradient. {hint}"
    if penalty:
        guess = "" if len(claimed) > 1 else " (a guess, from one entry)"
        if penalty > 0:
            return (
                f"it has an extra {penalty:.4g} * the weight{guess}. Is a bias regularised in the "
                "gradient, but not in the cost?"
            )
        return f"it lacks {-penalty:.4g} * the weight{guess}. Is the penalty's gradient missing?"
    for penalised in (weights, np.where(is_bias, 0, weights)):
        terms = np.column_stack([numeric, penalised])
        fit = np.linalg.lstsq(terms, claimed)[0]
        if len(claimed) > 3 and _match(claimed, terms @ fit):
            return f"but for the penalty, it is off by a factor {fit[0]:.4g}. Is a 1/m missing?"
    return "it is wrong, in none of the classic ways."


def _ratio(a: np.ndarray, b: np.ndarray) -> float | None:
    """The number k for which a = k·b, if there is one."""
    k = (a @ b) / (b @ b)
    return k if _match(a, k * b) else None


def _match(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.linalg.norm(a - b) <= 1e-3 * np.linalg.norm(a))


def _is_whole(number: float) -> bool:
    return bool(np.isclose(number, np.round(number), rtol=1e-6, atol=0))
