"""Weights laid end to end in one vector, and what an optimiser remembers in the same layout."""

from collections.abc import Sequence

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.dispatch import Array

Group = tuple[Tensor, ...]  # weights of one dtype that are updated together


def by_dtype(weights: list[Tensor]) -> list[Group]:
    groups: dict[np.dtype, list[Tensor]] = {}
    for weight in weights:
        groups.setdefault(weight.precision, []).append(weight)
    return list(map(tuple, groups.values()))


def unroll(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays, axis=None)


def roll(vector: Array, weights: Group) -> list[Array]:
    """`vector` cut into the shapes of `weights`."""
    arrays, end = [], 0
    for weight in weights:
        start, end = end, end + weight.size
        arrays.append(vector[start:end].reshape(weight.shape))
    return arrays


class Memory(dict[Group, list[Tensor]]):
    """For each group of weights, one vector for each thing that is remembered about them."""

    def of(self, group: Group, kinds: int) -> list[Tensor]:
        """The vectors for `group`. They start from zeros, and survive freezing and thawing."""
        if group not in self:
            known, members = self.by_weight(), set(group)
            for overlapping in [key for key in self if not members.isdisjoint(key)]:
                del self[overlapping]
                for weight in [w for w in overlapping if w not in members]:
                    self.put((weight,), [known[weight]])
            self.put(group, [known.get(w) or [np.zeros_like(w.value)] * kinds for w in group])
        return self[group]

    def put(self, group: Group, arrays: list[list[Array]]) -> None:
        """Keep `arrays[i]`, one array of each kind, for the weight `group[i]`."""
        self[group] = [Tensor.holding(unroll(kind)) for kind in zip(*arrays, strict=True)]

    def by_weight(self) -> dict[Tensor, list[Array]]:
        found: dict[Tensor, list[Array]] = {}
        for group, vectors in self.items():
            rolled = [roll(vector.value, group) for vector in vectors]
            found |= {weight: [kind[i] for kind in rolled] for i, weight in enumerate(group)}
        return found
