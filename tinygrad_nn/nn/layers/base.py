"""A layer is a function with weights, which it makes when it first sees the shape of its input."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import scope
from tinygrad_nn.nn import initializers, regularizers
from tinygrad_nn.nn.component import snake_case, whole_number
from tinygrad_nn.nn.layers.holder import Holder, Roles
from tinygrad_nn.nn.layers.inputs import Input, LayerShape, as_input, floatx, shape_of
from tinygrad_nn.nn.layers.names import next_name, reserve_name

is_training = ContextVar("is_training", default=False)

# While a saved model is being opened, this stands in for every initializer.
blank_weights: ContextVar[Callable[..., Any] | None] = ContextVar("blank_weights", default=None)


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

    dtype: str
    built_with: tuple[Any, ...] | None = None  # the arguments of `build`, once it has run
    declared_input: Input | None = None
    output_shape: Any = None
    takes_integers = True  # if not, they are turned into floats first
    _is_told_the_mode = False
    _is_boxed = True  # in pictures, even when it is the outermost layer

    def __init_subclass__(cls) -> None:
        if "build" in vars(cls):
            cls.build = _only_once(cls.build)  # type: ignore[method-assign]
        cls._is_told_the_mode = "training" in inspect.signature(cls.call).parameters
        super().__init_subclass__()

    def __new__(cls, *args: Any, **options: Any) -> Self:
        """The set-up is here so that a subclass need not call `super().__init__()`."""
        self = super().__new__(cls, *args, **options)
        self.dtype, self._roles = floatx(), Roles()
        self.name = options.get("name") or next_name(snake_case(cls.__name__))
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy skips `__new__`, and so uses up no name."""
        return object.__new__, (type(self),), vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        reserve_name(self.name)

    def __init__(
        self,
        *,
        name: str | None = None,
        trainable: bool = True,
        dtype: Any = None,
        input_shape: Any = None,
        input_dim: int | None = None,
    ) -> None:
        self.name, self._trainable = str(name or self.name), trainable
        self.dtype = floatx(dtype or self.dtype)
        if input_shape or input_dim:
            self.declared_input = Input(input_shape or input_dim)

    def build(self, input_shape: Any) -> None:
        """Make the weights. The first entry of `input_shape` is None, for the number of rows."""
        self._note_built((input_shape,))

    def call(self, x: Any) -> Any:
        """The layer's formula, on a batch of examples."""
        raise NotImplementedError(f"{type(self).__name__} needs a call(self, x) method.")

    def __call__(self, x: Any, *args: Any, training: bool | None = None, **options: Any) -> Any:
        x = as_input(x, self.dtype, self.takes_integers)
        if self.built_with is None:
            self.build(self._shape_to_build_for(x))
        if self._is_told_the_mode:
            options["training"] = is_training.get() if training is None else training
        outer = scope.get()  # None outside any layer
        is_boxed = outer is not None or self._is_boxed
        place = scope.set((outer or ()) + (self.name,) if is_boxed else ())
        mode = None if training is None else is_training.set(training)  # for nested layers too
        try:
            out = self.call(x, *args, **options) if args or options else self.call(x)
        finally:
            scope.reset(place)
            if mode:
                is_training.reset(mode)
        if self.output_shape is None:
            self.output_shape = shape_of(out)
        return out

    def _shape_to_build_for(self, x: Any) -> Any:
        return shape_of(x)

    def add_weight(
        self,
        shape: Any = (),
        initializer: Any = "glorot_uniform",
        trainable: bool = True,
        regularizer: Any = None,
        name: str | None = None,
    ) -> Tensor:
        """A new weight. Keep it in an attribute: `self.w = self.add_weight((3, 2), "zeros")`."""
        shape = tuple(whole_number("A weight's size", n) for n in np.atleast_1d(shape).tolist())
        value = (blank_weights.get() or initializers.get(initializer))(shape, dtype=self.dtype)
        weight = Tensor(value, trainable, name and f"{self.name}/{name}", self.dtype)
        if weight.shape != shape:
            raise ValueError(f"The initializer was asked for {shape}, but gave {weight.shape}.")
        self._roles.note(weight)
        if regularizer is not None:
            self._roles.regularizers[weight] = regularizers.get(regularizer)
            self._roles.may_be_penalised = True
        return weight

    def _note_built(self, arguments: tuple[Any, ...]) -> None:
        self.built_with = arguments
        for attribute, weight in self._members(Tensor):
            if weight.op is None:
                weight.name = weight.name or f"{self.name}/{attribute}"
                self._roles.note(weight)
        if not self._trainable:
            self.trainable = False

    def parameters(self) -> list[Tensor]:
        """The trainable weights, for an optimiser."""
        waiting = [x for x in self.walk() if not x.built and type(x).build is not Layer.build]
        if waiting and (not self.built or not self.weights):
            raise ValueError(
                f"{waiting[-1].name} has no weights yet: it does not know its input size. Start "
                "the model with Input(shape=...), or call it on some data first."
            )
        return self.trainable_weights

    def set_weights(self, arrays: Any) -> None:
        """The reverse of `get_weights`. If anything is wrong, nothing is changed."""
        weights, values = self.weights, [Tensor(x, requires_grad=False).value for x in arrays]
        expected, given = ([x.shape for x in group] for group in (weights, values))
        if given != expected:
            advice = "" if self.built else " It is not built: give it an Input, or call it first."
            raise ValueError(f"{self.name} has weights of shapes {expected}, not {given}.{advice}")
        for weight, value in zip(weights, values, strict=True):
            weight.data = value

    @property
    def built(self) -> bool:
        return self.built_with is not None

    @built.setter
    def built(self, built: bool) -> None:
        """Keras's layers end `build` with `self.built = True`. Here that is noted anyway."""

    @property
    def input_shape(self) -> Any:
        """The shape that it was built for, such as (None, 400), or None before then."""
        return LayerShape(self.built_with[0]) if self.built_with and self.built_with[0] else None

    @property
    def input(self) -> Input:
        return self._described(self.input_shape)

    @property
    def output(self) -> Input:
        return self._described(self.output_shape)

    def _described(self, shape: Any) -> Input:
        if shape is None:
            raise ValueError(f"{self.name} has not seen any input yet, so its shapes are unknown.")
        return Input(shape[1:])

    def check_input(self, x: Tensor, ndim: int | None = None) -> None:
        """For `call`: the number of axes, and the last one's length, must be as expected."""
        shape, last = x.shape, self.built_with and self.built_with[0][-1]
        if not shape or shape[-1] != last or (ndim and len(shape) != ndim):
            expected = f"{ndim} axes with {last} features" if ndim else f"{last} features"
            raise ValueError(f"{self.name} expects {expected} in the last axis, but got {shape}.")

    def get_config(self) -> dict[str, Any]:
        return {key: x for key, x in super().get_config().items() if key != "input_shape"}


def _only_once(build: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(build)
    def build_once(self: Layer, input_shape: Any, *more_shapes: Any) -> None:
        if not self.built:  # building again would throw away what has been learned
            build(self, input_shape, *more_shapes)
            self._note_built((input_shape, *more_shapes))

    return build_once
