"""Import an optional package when it is first needed."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Return `module`, or raise one line that says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs {package}: run `pip install {package}`, "
            f'or `pip install ".[{extra}]"` in the tinygrad_nn folder.'
        ) from error
