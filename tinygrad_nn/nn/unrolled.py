"""Weights laid end to end in one vector, and what an optimiser remembers in the same layout."""

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.dispatch import Array
from tinygrad_nn.support.rolling import roll

Group = tuple[Tensor, ...]  # weights of one dtype that are updated together


def roll_into(weights: Group, vector: Array) -> None:
    """Give each weight its part of `vector` as its value."""
    end = 0
    for weight in weights:
        start, end = end, end + weight.size
        weight.value = vector[start:end].reshape(weight.shape)


class Memory(dict[Group, list[Tensor]]):
    """For each group of weights, one vector for each thing that is remembered about them."""

    def groups(self, weights: tuple[Tensor, ...]) -> list[Group]:
        """`weights` sorted by dtype. Usually they are just the group of the last step."""
        if weights in self:
            return [weights]
        dtypes = dict.fromkeys(weight.precision for weight in weights)
        return [tuple(w for w in weights if w.precision == dtype) for dtype in dtypes]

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
        kinds = zip(*arrays, strict=True)
        self[group] = [Tensor.holding(np.concatenate(kind, axis=None)) for kind in kinds]

    def by_weight(self) -> dict[Tensor, list[Array]]:
        found: dict[Tensor, list[Array]] = {}
        for group, vectors in self.items():
            shapes = [weight.shape for weight in group]
            rolled = [roll(vector.value, shapes, "C") for vector in vectors]
            found |= {weight: [kind[i] for kind in rolled] for i, weight in enumerate(group)}
        return found
