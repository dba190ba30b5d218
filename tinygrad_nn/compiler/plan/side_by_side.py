"""Turn one formula, applied to each of several arrays, into one formula on them laid end to end.

An optimiser updates each weight by itself. As one long vector, they all take one call or one loop.
"""

import functools
import math

import numpy as np

from tinygrad_nn.compiler.trace.program import Node, is_elementwise
from tinygrad_nn.compiler.trace.tracer import Recorder, Tracer

DEEPEST = 40  # calls; an update is shorter, and a long sum of gradients gains nothing


class SideBySide:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self._known = recorder, dict[tuple[Node, ...], Node]()

    def __call__(self, results: list[Tracer]) -> list[Tracer]:
        """The same values, as parts of one vector. They must have one dtype."""
        if len(results) == 1:
            return results
        vector = Tracer(self.recorder, self._joined(tuple(x.node for x in results), DEEPEST))
        ends = np.cumsum([x.size for x in results]).tolist()
        pairs = zip(results, ends, strict=True)
        return [vector[end - x.size : end].reshape(x.shape) for x, end in pairs]

    def _joined(self, nodes: tuple[Node, ...], depth: int) -> Node:
        if nodes not in self._known:
            call = self.recorder.call
            if depth and _are_one_formula(nodes):
                join = functools.partial(self._joined, depth=depth - 1)
                columns = zip(*(node.args for node in nodes), strict=True)
                args = [column[0] if _is_one_number(column) else join(column) for column in columns]
                self._known[nodes] = call(nodes[0].function, *args)
            else:
                flat = tuple(call(np.reshape, node, (math.prod(node.shape),)) for node in nodes)
                self._known[nodes] = call(np.concatenate, flat, 0)
        return self._known[nodes]


def _are_one_formula(nodes: tuple[Node, ...]) -> bool:
    """Whether they are the same entrywise call, of one number or of arrays of their own shapes."""
    forms = {(node.function, len(node.args), len(node.options)) for node in nodes}
    if len(forms) > 1 or nodes[0].options or not is_elementwise(nodes[0].function):
        return False
    shapes, columns = [node.shape for node in nodes], zip(*(n.args for n in nodes), strict=True)
    arrays = [column for column in columns if not _is_one_number(column)]
    return bool(arrays) and all(
        [isinstance(x, Node) and x.shape for x in column] == shapes
        and len({x.dtype for x in column}) == 1
        for column in arrays
    )


def _is_one_number(column: tuple[object, ...]) -> bool:
    """Whether each call was given the same single number, or the same setting, such as a dtype."""
    first = column[0]
    if isinstance(first, Node):
        return not first.shape and all(x is first for x in column)
    return all(type(x) is type(first) and x == first for x in column)
