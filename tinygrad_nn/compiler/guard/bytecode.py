"""What a Python function could read, from its bytecode. Every branch counts, taken or not."""

import dis
import functools
from types import CodeType
from typing import NamedTuple

ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
STORES = ("STORE_ATTR", "DELETE_ATTR")
CARRY = "Return the value, or keep it in a Tensor and update its .data."
REFUSED = {
    "STORE_GLOBAL": f"assigns to a global. {CARRY}",
    "DELETE_GLOBAL": f"deletes a global. {CARRY}",
    "IMPORT_NAME": "imports a module. Import it at the top of the file.",
    "LOAD_BUILD_CLASS": "defines a class. Define it outside the step.",
    "MATCH_CLASS": "matches a class. Use `if`.",
}
OPEN_DUNDERS = ("__init__", "__call__", "__name__")  # the others lead behind the guard's back


class Use(NamedTuple):
    kind: str  # "global", "cell", "attribute", "store" or "refused"
    names: list[str]  # for `np.linalg.norm`, all three; for a refusal, the reason
    line: int


@functools.lru_cache(1024)
def uses(code: CodeType, filename: str, cells: tuple[str, ...]) -> list[Use]:
    """`cells` are the variables that outlive a call. Equal code may come from another file."""
    found, chain, line = [], None, code.co_firstlineno
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
        op, name = step.opname, step.argval
        line = (step.positions and step.positions.lineno) or line
        if op in ATTRIBUTES and chain:
            chain.append(name)
        else:
            chain = None
        reason = REFUSED.get(op)
        if op in ("LOAD_GLOBAL", "LOAD_NAME") or (op == "LOAD_DEREF" and name in cells):
            found.append(Use("cell" if op == "LOAD_DEREF" else "global", chain := [name], line))
        elif op in ("STORE_DEREF", "DELETE_DEREF") and name in cells:
            reason = f"assigns to the nonlocal {name}. {CARRY}"
        elif op in ATTRIBUTES + STORES:
            found.append(Use("store" if op in STORES else "attribute", [name], line))
            if name.startswith("__") and name not in OPEN_DUNDERS:
                reason = f"uses {name}. Name the attribute that you need."
        elif op.startswith("FORMAT_"):
            found.append(Use("attribute", ["__repr__"], line))
        elif op == "PUSH_EXC_INFO" and following.opname != "WITH_EXCEPT_START":
            line = (following.positions and following.positions.lineno) or line
            reason = "handles an exception. Put the `try` around the step."
        if reason:
            found.append(Use("refused", [reason], line))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            found += uses(inner, filename, tuple(x for x in inner.co_freevars if x in cells))
    return found
