"""The one file format for saved models and trees.

A file is a safetensors file. Its metadata entry "tinygrad_nn" holds the JSON object
`{"format": 2, "checksum": ..., "kind": "model" or "tree", "description": {...}}`. Format 1 had no
checksum. Reading a file runs no code.
"""

import errno
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = 2
METADATA_KEY = "tinygrad_nn"
LOADERS = {"model": "nn.load_model", "tree": "trees.load_tree"}

FilePath = str | os.PathLike[str]


class UnreadableFileError(ValueError):
    """A file is cut, damaged, foreign, too new or of the wrong kind. The message names it."""


def write(
    path: FilePath, kind: str, description: Mapping[str, object], arrays: dict[str, np.ndarray]
) -> None:
    """Save `arrays` and a JSON-ready `description`. A failed or killed save keeps the old file."""
    from safetensors.numpy import save

    header = {"format": FORMAT, "checksum": "", "kind": kind, "description": description}
    # safetensors copies raw memory, so it would scramble a transposed or sliced array.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header["checksum"] = _checksum(json.dumps(header, default=_plain_number), contiguous)
    content = save(contiguous, {METADATA_KEY: json.dumps(header, default=_plain_number)})
    try:
        _replace(Path(path).resolve(), content)  # resolved, so that a symbolic link stays a link
    except OSError as error:  # it would name the draft, which the user has never heard of
        raise OSError(error.errno, f"Cannot save: {error.strerror or error}", str(path)) from None


def read(path: FilePath, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The description and the arrays of a file that `write` saved as this `kind`."""
    from safetensors import SafetensorError, safe_open

    with open(path, "rb"), reading(path):  # `open` gives Python's usual error for a bad path
        try:
            with safe_open(path, framework="np") as file:
                text, names = (file.metadata() or {}).get(METADATA_KEY), file.keys()
                if text is None:
                    raise ValueError("it is a safetensors file that tinygrad_nn did not save.")
                arrays = {name: file.get_tensor(name) for name in names}
                return _description(text, arrays, kind), arrays
        except SafetensorError as error:
            raise ValueError(f"it is cut short, or is not a safetensors file ({error})") from error


@contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Turn whatever a malformed description causes in this block into an error naming `path`.

    >>> with reading("m.safetensors"):
    ...     raise ValueError("it has no layers")  # doctest: +IGNORE_EXCEPTION_DETAIL
    Traceback (most recent call last):
    UnreadableFileError: Cannot load m.safetensors: it has no layers
    """
    try:
        yield
    except UnreadableFileError:
        raise
    except ValueError as error:
        raise UnreadableFileError(f"Cannot load {path}: {error}") from error
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise UnreadableFileError(f"Cannot load {path}: it is damaged ({cause})") from error


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    """SHA-256 of the header's text with an empty checksum, then of the arrays, sorted by name."""
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
    return digest.hexdigest()


def _description(text: str, arrays: dict[str, np.ndarray], kind: str) -> dict[str, Any]:
    header = json.loads(text)
    if header["format"] not in range(1, FORMAT + 1):
        raise ValueError(
            f"it has format {header['format']!r}, and this version reads formats up to {FORMAT}. "
            "It is damaged, or needs a newer tinygrad_nn."
        )
    # The number alone is not trusted: damage could turn a 2 into a 1.
    if header["format"] != 1 or header.keys() != {"format", "kind", "description"}:
        claimed = header["checksum"]
        if claimed != _checksum(text.replace(claimed, "", 1), arrays):
            raise ValueError("it is damaged: its contents do not match its checksum.")
    if header["kind"] != kind:
        found = header["kind"]
        raise ValueError(f"it holds a {found}, not a {kind}. Use {LOADERS[found]}.")
    if not isinstance(header["description"], dict):
        raise TypeError("the description is not a JSON object")
    return header["description"]


def _plain_number(value: object) -> object:
    """JSON's fallback: settings such as `units=np.int64(3)` are saved as Python's numbers."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"Cannot save {value!r}: a file holds only numbers, text, lists and dicts.")


def _replace(target: Path, content: bytes) -> None:
    """Write beside `target`, wait for the disk, then rename: the one step that is atomic."""
    if not target.parent.is_dir():
        raise OSError(errno.ENOENT, f"there is no folder {target.parent}")
    if target.exists():
        if not target.is_file():
            raise OSError(errno.EISDIR if target.is_dir() else errno.EINVAL, "it is not a file")
        # A rename ignores the file's own permissions. Root may write anything, but is refused too.
        if not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
            raise OSError(errno.EACCES, "the file is read-only")
    draft = target.with_name(f".saving-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)  # a private file stays private
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # the new name is durable once its folder is; Windows has no such call
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
