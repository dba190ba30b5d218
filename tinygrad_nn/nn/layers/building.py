"""A layer's bookkeeping: its name, building it only once, and the shapes that Keras reports."""

import functools
from collections.abc import Callable
from typing import Any, Self

from tinygrad_nn.autograd.modes import recording, setting
from tinygrad_nn.nn.component import next_name, reserve_name
from tinygrad_nn.nn.layers.holder import Holder
from tinygrad_nn.nn.layers.inputs import LayerShape, floatx, shape_from, shape_of
from tinygrad_nn.nn.layers.placeholders import placeholders_for, wire
from tinygrad_nn.support.nested import Nest


class Buildable(Holder):
    __slots__ = ("_wiring",)  # placeholders in and out; a slot, so that copies leave them behind
    __call__: Callable[..., Nest]
    build: Callable[..., None]

    dtype: str
    built_with: tuple[Nest, ...] | None = None  # the arguments of `build`, once it has run
    declared_input: LayerShape | None = None
    output_shape: Nest = None
    columns: list[str] | None = None  # of the data frames that it has learned from
    layer_graph: Any = None  # the wiring of a `Model(inputs, outputs)`

    def __new__(cls, *args: Any, **options: Any) -> Self:
        """The set-up is here so that a subclass need not call `super().__init__()`."""
        self = super().__new__(cls, *args, **options)
        self.dtype, self.name, self._learns = floatx(), options.get("name") or next_name(cls), {}
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        reserve_name(self.name)
        self.rewire()

    def __init_subclass__(cls) -> None:
        if build := vars(cls).get("build"):
            cls.build = _only_once(build)
        super().__init_subclass__()

    def get_config(self) -> dict[str, Any]:
        return {key: x for key, x in super().get_config().items() if key != "input_shape"}

    @property
    def built(self) -> bool:
        return self.built_with is not None

    @built.setter
    def built(self, built: bool) -> None:
        """Keras's layers end `build` with `self.built = True`. Here that is noted anyway."""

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

    def _shape_to_build_for(self, x: Nest) -> Nest:
        return shape_of(x)

    @property
    def input_shape(self) -> Nest:
        """The shape that it was built for, such as (None, 400), or None before then."""
        return shape_from(self.built_with[0]) if self.built_with and self.built_with[0] else None

    def _wire(self, x: Nest, args: Nest, options: dict[str, Any], training: bool | None) -> Nest:
        """A call on placeholders, which is only noted."""
        if not self.built:
            self.build(self._shape_to_build_for(x))
        options |= {} if training is None else {"training": training}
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

    @property
    def first_layer(self) -> Any:
        """The layer that the data goes into, as far as that is known."""
        return self

    @property
    def chain(self) -> list[Any] | None:
        """The inner layers in running order, if each simply feeds the next."""
        return None


def _only_once(build: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(build)
    def build_once(self: Buildable, input_shape: Nest, *more_shapes: Nest) -> None:
        self._build_once(build, input_shape, *more_shapes)  # names no global, so that it pickles

    return build_once
