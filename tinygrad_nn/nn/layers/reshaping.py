"""Layers that only change the shape of each example."""

from typing import Any

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.nn.layers.base import Layer


class Reshape(Layer):
    """Gives each example the shape `target_shape`, in which one length may be -1.

    >>> Reshape((2, -1))(np.zeros((5, 6))).shape
    (5, 2, 3)
    """

    takes_integers = False

    def __init__(self, target_shape: Any, **options: Any) -> None:
        super().__init__(**options)
        self.target_shape = tuple(map(int, target_shape))

    def call(self, x: Tensor) -> Tensor:
        try:
            return x.reshape(len(x), *self.target_shape)
        except ValueError:
            shapes = f"examples of shape {x.shape[1:]} into {self.target_shape}"
            raise ValueError(f"{self.name} cannot turn {shapes}: the sizes differ.") from None


class Flatten(Reshape):
    """Makes each example a vector.

    >>> Flatten()(np.zeros((5, 28, 28))).shape
    (5, 784)
    """

    def __init__(self, **options: Any) -> None:
        super().__init__((-1,), **options)

    def get_config(self) -> dict[str, Any]:
        return {key: x for key, x in super().get_config().items() if key != "target_shape"}
