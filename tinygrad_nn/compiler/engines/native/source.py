"""Write a kernel as Python loops over pointers. Only numbers and NumPy's names go into the text."""

import math
from typing import Any

import numpy as np

from tinygrad_nn.compiler.engines.native.exponentials import POLYNOMIALS
from tinygrad_nn.compiler.plan.fusion import MAX_VIEWS, Kernel
from tinygrad_nn.compiler.plan.lowering import Instruction
from tinygrad_nn.compiler.plan.views import View, collapsed
from tinygrad_nn.support import notation
from tinygrad_nn.support.notation import Formula

LONG = 2**16  # entries

# `a != a` lets a NaN through, as NumPy does.
SPELLED = {
    np.astype: "{0}",
    np.where: "where({0}, {1}, {2})",
    np.square: "{0} * {0}",
    np.maximum: "where(({0} > {1}) | ({0} != {0}), {0}, {1})",
    np.minimum: "where(({0} < {1}) | ({0} != {0}), {0}, {1})",
}

# Each has p0 and p1 as its inputs and the last pointer as its output, in rows of `width`.
BY_ROW = {
    "argmax": """\
for i in range({rows}):
    best, top = 0, p0[i * {width}]
    for j in range(1, {width}):
        x = p0[i * {width} + j]
        wins = (x > top) | ((x != x) & (top == top))
        best, top = where(wins, j, best), where(wins, x, top)
    p1[i] = best""",
    "transpose": """\
for i in range(0, {height}, 8):
    for j in range(0, {width}, 8):
        top, left = min(i, {height} - 8), min(j, {width} - 8)
        transpose_tile(p0, top * {stride} + left, {stride}, p1, left * {height} + top, {height})""",
    "gather": """\
for i in range({rows}):
    is_inside = (p1[i] >= 0) & (p1[i] < {height})
    start = where(is_inside, p1[i], 0) * {width}
    for j in range({width}):
        p2[i * {width} + j] = where(is_inside, p0[start + j], np.nan)""",
    "scatter": """\
for i in range({rows}):
    if 0 <= p1[i] < {height}:
        for j in range({width}):
            p2[p1[i] * {width} + j] += p0[i * {width} + j]""",
}


def kernel_source(kernel: Kernel) -> tuple[str, list[View]]:
    """The text of `kernel`, and the views whose first entries its pointers must point at."""
    step = kernel.instructions[0]
    if step.kind in BY_ROW:
        views = [*step.inputs, step.out]
        table = step.out if step.kind == "scatter" else step.inputs[0]
        (height, width), rows = table.shape, step.inputs[-1].shape[0]
        sizes = {"rows": rows, "width": width, "height": height, "stride": table.strides[0]}
        lines = BY_ROW[step.kind].format(**sizes).splitlines()
    else:
        views = kernel.stored_views()
        lines = _loops(kernel, views)
    dtypes = [view.dtype.name.replace("bool", "uint8") for view in views]  # as NumPy stores them
    dtypes += ["uint8"] * (MAX_VIEWS - len(views))
    parameters = ", ".join(f"p{number}" for number in range(MAX_VIEWS))
    body = "".join(f"    {line}\n" for line in lines)
    return f"POINTERS = {dtypes}\n\ndef kernel({parameters}):\n{body}", views


def _loops(kernel: Kernel, pointers: list[View]) -> list[str]:
    flat = collapsed(kernel.views())
    held: dict[View, str] = {}  # the variable that holds a view's current entry
    before, body = [], []

    def entry(view: View) -> str:
        terms = [f"i{axis} * {stride}" for axis, stride in enumerate(flat[view].strides) if stride]
        return f"p{pointers.index(view)}[{' + '.join(terms) or 0}]"

    def operand(x: Any) -> str:
        if not isinstance(x, View):
            return f"{_cast(x.dtype)}({notation.literal(x.item()).text})"
        return held.get(x) or (f"({entry(x)} != 0)" if x.dtype == bool else entry(x))

    for number, step in enumerate(kernel.instructions):
        operands = list(map(operand, step.inputs))
        if step.kind == "reduce":
            before += [
                f"for i in range({step.out.span()[1] - step.out.offset + 1}):",
                f"    p{pointers.index(step.out)}[i] = {_cast(step.out.dtype)}({_identity(step)})",
            ]
            operands.insert(0, entry(step.out))
        held[step.out] = f"v{number}"
        body.append(f"v{number} = {_cast(step.out.dtype)}({_formula(step, operands)})")
        if step.out in pointers:
            stored = f"np.uint8(v{number})" if step.out.dtype == bool else f"v{number}"
            body.append(f"{entry(step.out)} = {stored}")

    shape = flat[kernel.instructions[0].out].shape
    if len(shape) == 1 and shape[0] > LONG:
        moving = [number for number, view in enumerate(pointers) if flat[view].strides == (1,)]
        headers, depth = _long_loop(shape[0], moving), 2
    else:
        loops, depth = _nest(kernel, flat), len(shape)
        headers = [f"{'    ' * level}for {loop}:" for level, loop in enumerate(loops)]
    return [*before, *headers, *("    " * depth + line for line in body)]


def _long_loop(count: int, pointers: list[int]) -> list[str]:
    """Much of a long array was last used by BLAS on another core, so ask for it well ahead."""
    return [
        f"for start in range(0, {count}, 128):",
        "    for ahead in range(start + 512, start + 640, 16):",
        *(f"        prefetch(p{number}, ahead)" for number in pointers),
        f"    for i0 in range(start, min(start + 128, {count})):",
    ]


def _nest(kernel: Kernel, flat: dict[View, View]) -> list[str]:
    """The loops, outermost first, arranged so that LLVM puts the last axis into vectors."""
    shape = flat[kernel.instructions[0].out].shape
    loops = [f"i{axis} in range({n})" for axis, n in enumerate(shape)]
    only_copies = all(step.function is np.astype for step in kernel.instructions)
    # Left alone, it unrolls a short last loop, and then has to gather entries across the next one.
    if len(shape) > 1 and (8 if len(shape) > 2 else 9) <= shape[-1] <= 64 and not only_copies:
        loops[-1] = f"i{len(shape) - 1} in range(min(opaque({shape[-1]}), {shape[-1]}))"
    # A small window is reduced innermost, where it unrolls and its total stays in a register.
    strides = [flat[step.out].strides for step in kernel.instructions if step.kind == "reduce"]
    window = [axis for axis in range(len(shape)) if any(each[axis] == 0 for each in strides)]
    if math.prod(shape[axis] for axis in window) <= 9:
        return [loops[axis] for axis in sorted(range(len(shape)), key=window.__contains__)]
    return loops


def _formula(step: Instruction, operands: list[str]) -> str:
    name, dtype = step.function.__name__, step.out.dtype
    if step.kind == "reduce" and name == "add" and dtype.kind == "f":
        name = "accumulate"
    elif step.kind == "reduce" and name == "maximum" and dtype.kind == "f":
        name = "peak"
    elif f"{name}_{dtype}" in POLYNOMIALS:
        name = f"{name}_{dtype}"
    elif step.function in SPELLED:
        return SPELLED[step.function].format(*operands)
    else:
        return notation.call(name, list(map(Formula, operands))).text
    return f"{name}({', '.join(operands)})"


def _identity(step: Instruction) -> str:
    """Where a reduction starts from."""
    return {np.add: "0", np.maximum: "-np.inf", np.minimum: "np.inf"}[step.function]


def _cast(dtype: np.dtype) -> str:
    return "np.bool_" if dtype.kind == "b" else f"np.{dtype.name}"
