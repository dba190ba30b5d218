"""Write a program as a short NumPy function, for people to read and run."""

import builtins
import keyword
import re
import sys
import unicodedata
from collections import Counter

import numpy as np

from tinygrad_nn import dispatch
from tinygrad_nn.compiler.trace.program import Node, Part, needed
from tinygrad_nn.support import notation
from tinygrad_nn.support.nested import Nest, leaves, map_leaves
from tinygrad_nn.support.notation import Formula, literal

LONGEST_INLINE = 48  # characters; a longer expression gets a line of its own

SCATTER_ADD = '''def scatter_add(values, index, shape):
    """Zeros, with values added at index."""
    total = np.zeros(shape, values.dtype)
    np.add.at(total, index, values)
    return total
'''


class Printer:
    """Prints `def name(*arguments): ... return result`, where the nests hold Nodes.

    A value gets a line if it has a name in `wishes` or is used twice; the rest is written inline.
    """

    def __init__(
        self,
        nodes: list[Node],
        name: str,
        arguments: list[tuple[str, Nest]],
        result: Nest,
        wishes: dict[Node, str],
    ) -> None:
        nodes = needed(nodes, leaves(result))
        self.constants: dict[str, np.ndarray] = {}
        self._imports = "import numpy as np"
        self._taken = {"np", "special", "scatter_add"}
        self._counters: Counter[str] = Counter()
        self._formulas: dict[Node, Formula] = {}
        self._lines: list[str] = []
        self._uses = Counter([*(x for node in nodes for x in node.operands), *leaves(result)])
        self._scatters = any(node.function is dispatch.scatter_add for node in nodes)

        parameters = [self._free_name(wish) for wish, _ in arguments]
        self.name = self._free_name(f"{name}_" if hasattr(builtins, name) else name)
        for parameter, (_, nest) in zip(parameters, arguments, strict=True):
            self._unpack(Formula(parameter), nest, wishes)
        for node in nodes:
            if node not in self._formulas:
                self._write(node, wishes.get(node))
        returned = literal(self._written(result)).text
        returned = returned[1:-1] if isinstance(result, tuple) and result else returned
        body = "".join(f"    {line}\n" for line in [*self._lines, f"return {returned}"])
        self._definition = f"def {self.name}({', '.join(parameters)}):\n{body}"

    def source(self, with_constants: bool = True) -> str:
        constants = self.constants.items() if with_constants else []
        header = "".join(f"\n{name} = {literal(value).text}" for name, value in constants)
        helpers = [SCATTER_ADD] if self._scatters else []
        top = f"{self._imports}\n{header}".rstrip() + "\n"
        return "\n\n".join([top, *helpers, self._definition])

    def _unpack(self, path: Formula, nest: Nest, wishes: dict[Node, str]) -> None:
        if isinstance(nest, Node):
            is_parameter = path.text.isidentifier()
            named = not is_parameter and self._uses[nest]
            self._formulas[nest] = self._assign(wishes[nest], path) if named else path
        else:
            for key in nest if isinstance(nest, dict) else range(len(nest)):
                self._unpack(Formula(f"{path.text}[{literal(key).text}]"), nest[key], wishes)

    def _write(self, node: Node, wish: str | None) -> None:
        if node.constant is not None and node.shape:
            formula = Formula(self._free_name(wish or "c", numbered=not wish))
            self.constants[formula.text] = node.constant
        elif node.constant is not None:
            formula = literal(node.constant)
        else:
            formula = self._call(node)
            is_cheap = re.fullmatch(r"\w+\.T", formula.text)
            is_shared = self._uses[node] > 1 and not is_cheap
            if wish or is_shared or len(formula.text) > LONGEST_INLINE:
                formula = self._assign(wish, formula)
        self._formulas[node] = formula

    def _call(self, node: Node) -> Formula:
        function = node.function
        args, options = self._written(node.args), self._written(node.options)
        if function is dispatch.take:
            return notation.call("getitem", args)
        if function is dispatch.scatter_add:
            values, index, shape = args
            index = Formula(f"np.s_[{notation.subscript(index)}]")
            return notation.call("scatter_add", [values, index, shape], prefix="")
        if isinstance(function, Part):
            whole = notation.call(function.function.__name__, args, options, "np.linalg.")
            return notation.call("getitem", [whole, function.position])
        if isinstance(function, np.ufunc) and not hasattr(np, function.__name__):
            name = function.__name__.lstrip("_")  # `zeta` wraps `_zeta`
            if hasattr(sys.modules.get("scipy.special"), name):
                self._imports = "import numpy as np\nfrom scipy import special"
                return notation.call(name, args, options, "special.")
        prefix = "np." if isinstance(function, np.ufunc) else f"np{function.__module__[5:]}."
        return notation.call(function.__name__, args, options, prefix)

    def _written(self, nest: Nest) -> Nest:
        return map_leaves(lambda x: self._formulas[x] if isinstance(x, Node) else x, nest)

    def _assign(self, wish: str | None, formula: Formula) -> Formula:
        name = self._free_name(wish or "t", numbered=not wish)
        self._lines.append(f"{name} = {formula.text}")
        return Formula(name)

    def _free_name(self, wish: str, numbered: bool = False) -> str:
        """An unused identifier like `wish`, which may be any text at all."""
        letters = unicodedata.normalize("NFKC", wish)  # as Python itself reads identifiers
        stem = "".join(c if f"_{c}".isidentifier() else "_" for c in letters)
        stem = stem if stem.isidentifier() and not keyword.iskeyword(stem) else f"_{stem}"
        name = None if numbered else stem
        while name is None or name in self._taken:
            self._counters[stem] += 1
            name = f"{stem}{'' if numbered else '_'}{self._counters[stem]}"
        self._taken.add(name)
        return name
