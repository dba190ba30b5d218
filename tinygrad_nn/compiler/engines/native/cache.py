"""Compile a kernel's text, and keep the machine code in the user's cache folder for next time."""

import functools
import hashlib
import shutil
import sys
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.compiler import Compiler
from numba.misc.appdirs import user_cache_dir

from tinygrad_nn.compiler.engines.native import exponentials, intrinsics


class NoAliasCompiler(Compiler):
    """Promises that what one pointer writes no other touches, which frees loops to use vectors."""

    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


@functools.cache
def compiled(source: str) -> Any:
    """The function `kernel` in `source`, as native code. It lives as long as the process."""
    try:
        return _compile_in(Path(user_cache_dir("tinygrad_nn")) / _key(source), source)
    except Exception:  # a cache that is read-only, or that another process is just mending
        return _compile(source, None)


def _compile_in(folder: Path, source: str) -> Any:
    """Damaged machine code could do anything, so only a folder that matches its seal is used."""
    seal, path = folder / "seal", folder / "kernel.py"
    sealed = seal.read_bytes() if seal.is_file() else None
    if sealed != _checksum(folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        path.write_text(source)
    function = _compile(source, path)
    if not function.cache_hits:
        seal.write_bytes(_checksum(folder))
    return function


def _compile(source: str, path: Path | None) -> Any:
    """Numba files its cache beside `path`. What runs is the text in memory, never that file."""
    namespace = vars(intrinsics) | vars(exponentials) | exponentials.POLYNOMIALS
    exec(compile(source, path or "<kernel>", "exec"), namespace)
    namespace["kernel"].__qualname__ = f"k{_key(source)}"  # the linker tells them apart by name
    pointers = [numba.types.CPointer(numba.from_dtype(np.dtype(x))) for x in namespace["POINTERS"]]
    return numba.cfunc(
        numba.types.void(*pointers),
        cache=path is not None,
        pipeline_class=NoAliasCompiler,
        error_model="numpy",
        fastmath={"contract"},  # more than this could turn a NaN into a plausible number
    )(namespace["kernel"])


def _key(source: str) -> str:
    return hashlib.sha256((_versions() + source).encode()).hexdigest()[:32]


def _checksum(folder: Path) -> bytes:
    files = sorted(path for path in folder.rglob("kernel.*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


@functools.cache
def _versions() -> str:
    ours = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return repr([sys.version, np.__version__, numba.__version__, *ours])
