"""Turn LLVM IR into machine code for this processor, with llvmlite."""

import functools
import threading
from collections.abc import Callable
from typing import TypeVar

from tinygrad_nn.compiler.engines.native.ir import Processor

T = TypeVar("T")

OLDEST_LLVM = 15  # that of llvmlite 0.44
_lock = threading.RLock()


def uninterrupted(work: Callable[[], T]) -> T:
    """Ctrl-C reaches only the main thread. So in another, LLVM is never left half set up."""
    results: list[T] = []
    errors: list[Exception] = []

    def run() -> None:
        with _lock:
            try:
                results.append(work())
            except Exception as error:
                errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    if errors:
        raise errors[0]
    return results[0]


class Machine:
    """This computer. What it compiles stays in memory for as long as the process lives."""

    def __init__(self) -> None:
        import llvmlite.binding as llvm

        self._llvm = llvm
        triple = llvm.get_process_triple()
        is_arm = triple.startswith(("aarch64", "arm64"))
        if llvm.llvm_version_info[0] < OLDEST_LLVM or not (is_arm or triple.startswith("x86_64")):
            raise RuntimeError("it needs llvmlite 0.44 or later, on x86-64 or ARM64")
        llvm.check_jit_execution()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = {} if is_arm else llvm.get_host_cpu_features()  # every ARM64 has NEON
        self.processor = Processor(
            vector_bytes=64 if features.get("avx512f") else 32 if features.get("avx") else 16,
            registers=32 if is_arm or features.get("avx512f") else 16,
        )
        flags = ",".join("-+"[is_on] + name for name, is_on in features.items())
        target = llvm.Target.from_triple(triple).create_target_machine(
            "" if is_arm else llvm.get_host_cpu_name(), flags, opt=1, jit=True
        )
        self._context = llvm.create_context()  # our own, since Numba may be using the global one
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", self._context), target)

    def compile(self, source: str, names: list[str]) -> list[int]:
        """The addresses of these functions. No pass optimises them: they run as written."""
        module = self._llvm.parse_assembly(source, self._context)
        module.verify()  # this raises, where the code generator would abort the process
        self._engine.add_module(module)
        self._engine.finalize_object()
        addresses = list(map(self._engine.get_function_address, names))
        self._engine.remove_module(module)
        return addresses


host = functools.cache(Machine)
