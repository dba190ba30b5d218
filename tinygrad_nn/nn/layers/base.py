"""A layer is a function with weights, which it makes when it first sees the shape of its input."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import scope
from tinygrad_nn.dispatch import Shape
from tinygrad_nn.nn import initializers, regularizers
from tinygrad_nn.nn.component import Choice, takes, whole_number
from tinygrad_nn.nn.layers.building import Buildable
from tinygrad_nn.nn.layers.holder import added_losses
from tinygrad_nn.nn.layers.inputs import as_input, floatx, shape_of
from tinygrad_nn.nn.layers.placeholders import Input, is_training, only_shapes, placeholders_in
from tinygrad_nn.support.nested import Nest

# While a saved model is being opened, this stands in for every initializer.
blank_weights: ContextVar[Callable[..., np.ndarray] | None] = ContextVar("blank", default=None)


class Layer(Buildable):
    """Subclass this and write `call`. Tensors and layers that you keep as attributes are trained.

    >>> class Scale(Layer):
    ...     def build(self, input_shape):  # optional; runs once, before the first call
    ...         self.factor = self.add_weight(input_shape[-1:], "ones")
    ...     def call(self, x):  # add `training` to the arguments to be told the mode
    ...         return x * self.factor
    >>> Scale()([[1.0, 2.0]]).numpy()
    array([[1., 2.]], dtype=float32)
    """

    takes_integers = True  # if not, they are turned into floats first
    fewest_rows = 1  # that a batch needs in training
    is_model = False

    def __init__(
        self,
        *,
        name: str | None = None,
        trainable: bool = True,
        dtype: DTypeLike | None = None,
        input_shape: Shape | None = None,
        input_dim: int | None = None,
    ) -> None:
        self.name, self._trainable = str(name or self.name), trainable
        self.dtype = floatx(dtype or self.dtype)
        if input_shape or input_dim:
            self.declared_input = Input(input_shape or input_dim).shape

    def build(self, input_shape: Nest) -> None:
        """Make the weights. The first entry of `input_shape` is None, for the number of rows."""

    def call(self, x: Any) -> Any:
        """The layer's formula, on a batch of examples."""
        raise NotImplementedError(f"{type(self).__name__} needs a call(self, x) method.")

    def __call__(self, x: Nest, *args: Any, training: bool | None = None, **options: Any) -> Any:
        may_be_wiring = args or options or not isinstance(x, (Tensor, np.ndarray))
        if may_be_wiring and placeholders_in([x, args, options]):  # as in Dense(4)(Input((3,)))
            return self._wire(x, args, options, training)
        x = as_input(x, self.dtype, self.takes_integers)
        if not self.built:
            self.build(self._shape_to_build_for(x))

        # Inner layers inherit the mode. Pictures box each layer, apart from the whole model.
        outer_mode = is_training.get()
        if outer_mode is None and added_losses:  # a new forward pass
            self.forget_added_losses()
        training = bool(outer_mode if training is None else training)
        box = () if self.is_model and outer_mode is None else (self.name,)
        if takes(type(self).call, "training"):
            options["training"] = training
        mode, place = is_training.set(training), scope.set(scope.get() + box)
        try:
            out = self.call(x, *args, **options)
        finally:
            is_training.reset(mode)
            scope.reset(place)

        self.output_shape = self.output_shape or shape_of(out)
        return out

    def add_weight(
        self,
        shape: Shape | int = (),
        initializer: Choice = "glorot_uniform",
        dtype: DTypeLike | None = None,
        *,
        trainable: bool = True,
        regularizer: Choice | None = None,
        name: str | None = None,
    ) -> Tensor:
        """A new weight. Keep it in an attribute: `self.w = self.add_weight((3, 2), "zeros")`."""
        shape = tuple(whole_number("A weight's size", n) for n in np.atleast_1d(shape).tolist())
        dtype = floatx(self.dtype if dtype is None else dtype)
        value = (blank_weights.get() or initializers.get(initializer))(shape, dtype=dtype)
        weight = Tensor(value, trainable, name and f"{self.name}/{name}", dtype)
        if weight.shape != shape:
            raise ValueError(f"The initializer was asked for {shape}, but gave {weight.shape}.")
        self._note(weight)
        if penalty := regularizers.get(regularizer):
            self._regularizers = {**self._regularizers, weight: penalty}
        return weight

    def add_loss(self, loss: Tensor) -> None:
        """For `call`: add a term to this batch's loss, as in `self.add_loss(np.mean(x**2))`."""
        if is_training.get() is None or not isinstance(loss, Tensor):
            raise TypeError("Use add_loss inside a layer's `call`, on a Tensor computed there.")
        if not only_shapes.get():
            added_losses.setdefault(self, []).append(loss.sum() if loss.ndim else loss)

    def check_input(self, x: Tensor, ndim: int | None = None) -> None:
        """For `call`: the number of axes, and the last one's length, must be as expected."""
        shape, last = x.shape, self.built_with and self.built_with[0][-1]
        if not shape or shape[-1] != last or (ndim and len(shape) != ndim):
            expected = f"{ndim} axes with {last} features" if ndim else f"{last} features"
            raise ValueError(f"{self.name} expects {expected} in the last axis, but got {shape}.")

    @property
    def awaits_input(self) -> bool:
        """Whether it has weights still to make."""
        return not self.built and type(self).build is not Layer.build
