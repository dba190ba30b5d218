"""A layer is a function with weights, which it makes when it first sees the shape of its input."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import recording, scope, setting
from tinygrad_nn.dispatch import Shape
from tinygrad_nn.nn import initializers, regularizers
from tinygrad_nn.nn.component import Choice, next_name, reserve_name, takes, whole_number
from tinygrad_nn.nn.layers.holder import Holder, added_losses
from tinygrad_nn.nn.layers.inputs import LayerShape, as_input, floatx, shape_from, shape_of
from tinygrad_nn.nn.layers.placeholders import (
    Input,
    is_training,
    only_shapes,
    placeholders_for,
    placeholders_in,
    wire,
)
from tinygrad_nn.support.nested import Nest

# While a saved model is being opened, this stands in for every initializer.
blank_weights: ContextVar[Callable[..., np.ndarray] | None] = ContextVar("blank", default=None)


class Layer(Holder):
    """Subclass this and write `call`. Tensors and layers that you keep as attributes are trained.

    >>> class Scale(Layer):
    ...     def build(self, input_shape):  # optional; runs once, before the first call
    ...         self.factor = self.add_weight(input_shape[-1:], "ones")
    ...     def call(self, x):  # add `training` to the arguments to be told the mode
    ...         return x * self.factor
    >>> Scale()([[1.0, 2.0]]).numpy()
    array([[1., 2.]], dtype=float32)
    """

    __slots__ = ("_wiring",)  # placeholders in and out; a slot, so that copies leave them behind

    dtype: str
    built_with: tuple[Nest, ...] | None = None  # the arguments of `build`, once it has run
    declared_input: LayerShape | None = None
    output_shape: Nest = None
    columns: list[str] | None = None  # of the data frames that it has learned from
    takes_integers = True  # if not, they are turned into floats first
    fewest_rows = 1  # that a batch needs in training
    is_model = False
    layer_graph: Any = None  # the wiring of a `Model(inputs, outputs)`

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
        self._note_built(input_shape)

    def call(self, x: Any) -> Any:
        """The layer's formula, on a batch of examples."""
        raise NotImplementedError(f"{type(self).__name__} needs a call(self, x) method.")

    def __call__(self, x: Nest, *args: Any, training: bool | None = None, **options: Any) -> Any:
        if (args or options or type(x) not in (Tensor, np.ndarray)) and placeholders_in(
            [x, args, options]
        ):
            return self._wire(
                x, args, options | ({} if training is None else {"training": training})
            )
        x = as_input(x, self.dtype, self.takes_integers)
        if self.built_with is None:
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
            self._regularizers[weight] = penalty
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

    # The rest is bookkeeping: names, building only once, and the shapes that Keras reports.

    def __new__(cls, *args: Any, **options: Any) -> Self:
        """The set-up is here so that a subclass need not call `super().__init__()`."""
        self = super().__new__(cls, *args, **options)
        self.dtype, self._learns, self._regularizers = floatx(), {}, {}
        self.name = options.get("name") or next_name(cls)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        reserve_name(self.name)
        self.rewire()

    def __init_subclass__(cls) -> None:
        if "build" in vars(cls):
            cls.build = _only_once(cls.build)  # type: ignore[method-assign]
        super().__init_subclass__()

    def _shape_to_build_for(self, x: Nest) -> Nest:
        return shape_of(x)

    def _build_once(self, build: Callable[..., None], *shapes: Nest) -> None:
        if not self.built:  # building again would throw away what has been learned
            with setting(recording, True):  # so that a weight that is no leaf can be noticed
                build(self, *shapes)
            self._note_built(*shapes)

    def _note_built(self, *shapes: Nest) -> None:
        for attribute, weight in self.own_weights().items():
            weight.name = weight.name or f"{self.name}/{attribute}"
            self._note(weight)
        self.built_with = shapes
        if not self._trainable:
            self.trainable = False

    @property
    def built(self) -> bool:
        return self.built_with is not None

    @built.setter
    def built(self, built: bool) -> None:
        """Keras's layers end `build` with `self.built = True`. Here that is noted anyway."""

    @property
    def awaits_input(self) -> bool:
        """Whether it has weights still to make."""
        return not self.built and type(self).build is not Layer.build

    @property
    def first_layer(self) -> "Layer":
        """The layer that the data goes into, as far as that is known."""
        return self

    @property
    def chain(self) -> "list[Layer] | None":
        """The inner layers in running order, if each simply feeds the next."""
        return None

    @property
    def input_shape(self) -> Nest:
        """The shape that it was built for, such as (None, 400), or None before then."""
        return shape_from(self.built_with[0]) if self.built_with and self.built_with[0] else None

    def _wire(self, x: Nest, args: tuple[Any, ...], options: dict[str, Any]) -> Nest:
        """A call on placeholders, as in `Dense(4)(Input((3,)))`."""
        if not self.built:
            self.build(self._shape_to_build_for(x))
        known, out = self.output_shape, wire(self, (x, *args), options, self.walk())
        self.output_shape = known or shape_of(out)
        self.note_wiring(x, out)
        return out

    def note_wiring(self, inputs: Nest, outputs: Nest) -> None:
        self._wiring: tuple[Nest, Nest] = getattr(self, "_wiring", (inputs, outputs))

    def rewire(self) -> None:
        """Give a copied or loaded model placeholders of its own."""

    input = property(lambda self: self._end(0, self.input_shape), doc="As of its first call.")
    output = property(lambda self: self._end(1, self.output_shape), doc="Likewise.")

    def _end(self, side: int, shape: Nest) -> Nest:
        if hasattr(self, "_wiring"):
            return self._wiring[side]
        if shape is None:
            raise ValueError(f"{self.name} has not seen any input yet, so its shapes are unknown.")
        return placeholders_for(shape, self.dtype, self.name)

    def get_config(self) -> dict[str, Any]:
        return {key: x for key, x in super().get_config().items() if key != "input_shape"}


def _only_once(build: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(build)
    def build_once(self: Layer, input_shape: Nest, *more_shapes: Nest) -> None:
        self._build_once(build, input_shape, *more_shapes)

    return build_once
