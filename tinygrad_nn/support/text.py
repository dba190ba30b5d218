"""Text for people: spelling suggestions and aligned tables."""

import re
from collections.abc import Callable, Iterable, Sequence
from os.path import commonprefix

import numpy as np

# Other libraries' words for our keywords and choices. Each is offered only where ours is valid.
OUR_WORD = {
    "dim": "axis", "keepdim": "keepdims", "eps": "epsilon", "p": "rate", "bias": "use_bias",
    "out_features": "units", "hidden_size": "units", "out_channels": "filters", "acc": "accuracy",
    "val_acc": "val_accuracy", "nb_epoch": "epochs", "num_embeddings": "input_dim",
    "embedding_dim": "output_dim", "nonlin": "activation",
}  # fmt: skip


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence with the right spelling of `word`, or else with all the choices.

    >>> suggest("rleu", ["relu", "tanh"])
    "Did you mean 'relu'?"
    """
    known = sorted(set(choices))
    if OUR_WORD.get(word) in known:
        return f"Here it is called {OUR_WORD[word]!r}."
    return did_you_mean(word, known) or f"The choices are: {', '.join(known)}."


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence with the choice that `word` is a typo of, or "" if there is none."""
    meant = [repr(choice) for choice in sorted(set(choices)) if _is_typo(word, choice)]
    return f"Did you mean {' or '.join(meant)}?" if meant else ""


def _is_typo(word: str, choice: str) -> bool:
    """Whether they differ by one slip of the fingers.

    A new first letter (PReLU), number (Conv3D) or letter in a short word (selu) makes another name.
    """
    a, b = word.lower(), choice.lower()
    same = len(commonprefix([a, b]))
    x, y = a[same:], b[same:]
    if x[:2] == y[:2][::-1] and x[2:] == y[2:]:  # two letters swapped, or only the case
        return True
    if not same or a[1:] == b or re.findall(r"\d|_$", a) != re.findall(r"\d|_$", b):
        return False
    if max(len(a), len(b)) < 5:
        return a[same - 1] + x == y or x == a[same - 1] + y  # a letter doubled, or not
    return x[1:] in (y, y[1:]) or x == y[1:]  # one letter added, changed or left out


def numpy_name(function: Callable[..., object]) -> str:
    """A function as its user wrote it: np.linalg.matmul, np.add.reduce, or SciPy's expit."""
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{numpy_name(owner)}.{function.__name__}"
    if vars(np).get(function.__name__) is function:
        return f"np.{function.__name__}"
    module = re.sub(r"^numpy\b", "np", getattr(function, "__module__", ""))
    return f"{module}.{function.__name__}".lstrip(".")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Left-aligned columns under a ruled header."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
