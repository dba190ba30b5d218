"""Warnings that point at the user's own line, however deep in the package they arise."""

import inspect
import os
import warnings
from pathlib import Path

import numpy as np

LIBRARIES = (f"{Path(__file__).parents[1]}{os.sep}", f"{Path(np.__file__).parent}{os.sep}")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Python shows a warning once for each line, so blaming one of ours would hide the repeats."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
