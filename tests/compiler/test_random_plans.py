"""Seeded random programs, on buffers next to forbidden pages: a stray read or write crashes.

The numbers are small and whole, so that every order of summing gives exactly NumPy's result.
"""

import ctypes
import mmap
import re
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.compiler.plans import record
from tinygrad_nn.compiler.engines.native import driver, engine, products
from tinygrad_nn.compiler.engines.native.ir import Processor
from tinygrad_nn.compiler.engines.numpy_engine import NumPyCode
from tinygrad_nn.dispatch import scatter_add, take

PROCESSORS = {
    "sse": Processor(16, 16),
    "neon": Processor(16, 32),
    "avx2": Processor(32, 16),
    "avx512": Processor(64, 32),
}
LENGTHS = [1, 2, 3, 5, 7, 8, 10, 15, 16, 17, 25, 33, 70]


def random_move(rng, x, source, labels):
    """One operation on `x`. `source` is a long vector from which other operands are cut."""

    def other(*shape):
        start, size = int(rng.integers(9)), int(np.prod(shape))
        cut = source[start : start + size]
        return cut.reshape(shape) if rng.integers(2) else cut.reshape(shape[::-1]).T

    n, axis = int(rng.choice(LENGTHS)), int(rng.integers(x.ndim))
    before, rows = (slice(None),) * axis, labels[:n] % (2 * len(x)) - len(x)
    stretched = [length if rng.integers(3) else 1 for length in x.shape]
    axes = tuple(a for a in range(x.ndim) if a == axis or rng.integers(2))
    wider = (*x.shape[:axis], x.shape[axis] + 2, *x.shape[axis + 1 :])
    moves = [
        lambda: x * other(*stretched) - 1,
        lambda: np.where(other(*x.shape) > 0, x, 0),
        lambda: np.transpose(x, rng.permutation(x.ndim).tolist()),
        lambda: x.T.reshape(-1, x.shape[0]),
        lambda: x[(*before, slice(None, None, int(rng.choice([-1, 2, -3]))))],
        lambda: x - x.max(axis=axes, keepdims=True) + x.min(axis=axis, keepdims=True),
        lambda: abs(x).sum(axis=axes, keepdims=True),
        lambda: x + (x > 0).sum(axis=axis, keepdims=True).astype(x.dtype),
        lambda: x @ other(x.shape[-1], n),
        lambda: np.maximum(x @ other(x.shape[-1], n) + other(n), 0),
        lambda: other(n, x.shape[-2]) @ x,
        lambda: x @ other(*x.shape[:-2], x.shape[-1], n),
        lambda: (x[None].mT @ other(2, *x.shape[:-1], n)).sum(axis=tuple(range(x.ndim - 1))),
        lambda: x * other(n, *[1] * x.ndim) if x.ndim < 4 else x.sum(axis=0),
        lambda: np.concatenate([x, x + 1], axis),
        lambda: take(x, rows),
        lambda: take(x[..., None], (rows[:, None], labels[:3] % x.shape[1])),
        lambda: x + scatter_add(other(n, *x.shape[1:]), rows, x.shape),
        lambda: other(*wider) + scatter_add(x, (*before, slice(1, -1)), wider),
        lambda: x + np.argmax(x, axis=axis, keepdims=True).astype(x.dtype),
        lambda: sliding_window_view(x, min(2, x.shape[axis]), axis).max(axis=-1),
        lambda: np.cumsum(x, axis),
    ]
    return moves[rng.integers(len(moves))]()


def random_step(seed):
    def step(state, batch):
        rng, (x,), (source, labels), seen = np.random.default_rng(seed), state, batch, []
        for _ in range(7):
            x = random_move(rng, x, source, labels)
            seen.append(x.ravel())
            while x.size > 2000:
                x = x[(slice(None),) * int(np.argmax(x.shape)) + (slice(None, None, 2),)]
            x = np.minimum(np.maximum(x, -9), 9) if rng.integers(2) or len(seen) % 2 else x
        return [state[0] * -1 + 1], np.concatenate(seen)

    rng, dtype = np.random.default_rng(seed), [np.float32, np.float64][seed % 2]
    state = [rng.integers(-3, 4, rng.choice(LENGTHS, 2)).astype(dtype)]
    return step, state, [rng.integers(-2, 3, 300_000).astype(dtype), rng.integers(0, 999, 70)]


def guarded(size, dtype, at_end):
    """An array that touches a page which may be neither read nor written."""
    nbytes, page = size * np.dtype(dtype).itemsize, mmap.PAGESIZE
    room = -(-nbytes // page) * page
    block = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        address = ctypes.c_void_p(block.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    array = block[page + (room - nbytes) * at_end :][:nbytes]
    array[:] = 0x7F
    return array.view(dtype)


def run_guarded(code, state, batch, at_end):
    plan = code.plan
    buffers = {view.buffer for kernel in code.kernels for view in kernel.stored_views()}
    given = plan.constants | dict(zip(plan.state, state, strict=True))
    given |= {view.buffer: x for view, x in zip(plan.batch, batch, strict=True)}
    memory = {b: guarded(b.size, b.dtype, at_end) for b in {*buffers, *given}}
    for buffer, value in given.items():
        memory[buffer][:] = value.ravel()
    streams = {v.buffer: memory.pop(v.buffer)[None] for v in (*plan.batch, plan.output)}
    code.bind(memory, streams)(1)
    return memory[plan.state[0]], streams[plan.output.buffer][0]


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", PROCESSORS)
def test_native_code_stays_inside_its_buffers(name, threads, monkeypatch, seeds=range(12)):
    if threads > 1:  # and let small arrays take the routes of large ones
        monkeypatch.setattr(driver, "thread_count", lambda: threads)
        monkeypatch.setattr(engine, "HANDOVER", 1e-12)
        monkeypatch.setattr(engine, "_addresses", {})
        monkeypatch.setattr(products, "NEAREST_CACHE", 0)
        monkeypatch.setattr(products, "NEXT_CACHE", 0)
    for seed in seeds:
        step, state, batch = random_step(
            seed + 10_000 * (list(PROCESSORS).index(name) + 4 * threads)
        )
        (new_state,), output = step(state, batch)
        plan = record(step, state, batch)
        for code in (NumPyCode(plan), engine.NativeCode(plan, PROCESSORS[name])):
            for at_end in (True, False):
                got_state, got_output = run_guarded(code, state, batch, at_end)
                np.testing.assert_array_equal(got_output, output, err_msg=f"seed {seed}")
                np.testing.assert_array_equal(got_state, new_state.ravel())


def every_formula(state, batch):
    x = batch[0]
    unary = [np.exp, np.expm1, np.tanh, np.log, np.log1p, np.sqrt, np.sign, np.isinf, np.cos]
    results = [f(y) for y in (x, x[:, :3].astype(np.float64), x[0, 0]) for f in unary]
    return [], np.concatenate([*results, (x @ x.T).argmax(1), x.astype(np.int64)], axis=None)


@pytest.mark.parametrize(
    ("triple", "cpu", "name"),
    [
        ("aarch64-unknown-linux-gnu", "", "neon"),
        ("arm64-apple-darwin", "", "neon"),
        ("aarch64-pc-windows-msvc-elf", "", "neon"),
        ("x86_64-pc-windows-msvc-elf", "haswell", "avx2"),
        ("x86_64-pc-windows-msvc-elf", "skylake-avx512", "avx512"),
        ("x86_64-apple-darwin", "x86-64", "sse"),
    ],
)
def test_kernels_compile_for_other_computers_and_call_nothing_by_name(triple, cpu, name):
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    plans = [record(*random_step(seed)) for seed in range(8)]
    plans.append(record(every_formula, [], [np.ones((5, 21), np.float32)]))
    kernels = [k for plan in plans for k in engine.kernels_of(plan, PROCESSORS[name])]
    ours = {f"k{n}": k for n, k in enumerate(kernels) if engine.is_native(k.instructions[0])}
    assert {kernel.kind for kernel in ours.values()} == set(engine.WRITERS)
    module = llvm.parse_assembly(driver.SOURCE + engine.source_of(ours, PROCESSORS[name]))
    module.triple = triple
    target = llvm.Target.from_triple(triple).create_target_machine(cpu, opt=1, jit=True)
    assert target.emit_object(module.clone())
    # A name that the JIT cannot find, such as __chkstk or memcpy, would abort the process.
    assembly = re.sub(r"(?m)(^\s*\.\w+\s|#\s|//|;).*", "", target.emit_assembly(module))
    names = r"\b_\w+|\b(?:mem(?:cpy|set|move)|(?:fma|sqrt|fabs|floor|exp|log|cos)f?$)"
    assert {n.strip("_") for n in re.findall(names, assembly, re.MULTILINE)} <= {
        *ours,
        *re.findall(r"define \w+ @(\w+)", driver.SOURCE),
        "GLOBAL_OFFSET_TABLE",
    }
