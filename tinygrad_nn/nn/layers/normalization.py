"""Layers that compute (x − mean) / deviation. They differ in what the mean is taken over."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import recording
from tinygrad_nn.autograd.ops.reductions import Axis
from tinygrad_nn.compiler.trace.program import TraceError
from tinygrad_nn.data.checks import is_any
from tinygrad_nn.data.reading import Data, column_names, read
from tinygrad_nn.dispatch import Array, DuckArray, Shape
from tinygrad_nn.nn.component import number
from tinygrad_nn.nn.layers.base import Layer, blank_weights
from tinygrad_nn.nn.layers.inputs import shape_of
from tinygrad_nn.nn.layers.placeholders import is_training, only_shapes


class PerFeature(Layer):
    """A layer with one number per feature, where the features lie along `axis`."""

    takes_integers = False
    axis: Axis

    def axes(self, ndim: int) -> Shape:
        return () if self.axis is None else tuple(sorted(normalize_axis_tuple(self.axis, ndim)))

    def other_axes(self, ndim: int) -> Shape:
        return tuple(axis for axis in range(ndim) if axis not in self.axes(ndim))

    def per_feature(self, shape: Shape, initializer: str, trainable: bool = True) -> Tensor:
        return self.add_weight(
            tuple(shape[a] for a in self.axes(len(shape))), initializer, trainable=trainable
        )

    def lined_up(self, weight: Tensor, x: Tensor) -> Tensor:
        axes = self.axes(x.ndim)
        if weight.shape != tuple(x.shape[a] for a in axes):
            raise ValueError(f"{self.name} expects {weight.shape} features, but got {x.shape}.")
        if axes == tuple(range(x.ndim - len(axes), x.ndim)):
            return weight
        return weight.reshape([n if a in axes else 1 for a, n in enumerate(x.shape)])


class Normalization(PerFeature):
    """(x − mean) / √variance, with the mean and variance of the data given to `adapt`.

    >>> layer = Normalization()
    >>> layer.adapt([[100.0], [300.0]])
    >>> layer([[100.0], [200.0]]).numpy().ravel()
    array([-1.,  0.], dtype=float32)
    """

    def __init__(self, axis: Axis = -1, **options: Any) -> None:
        super().__init__(**options)
        self.axis = axis

    def build(self, input_shape: Shape) -> None:
        self.mean = self.per_feature(input_shape, "zeros", trainable=False)
        self.variance = self.per_feature(input_shape, "ones", trainable=False)
        self._is_adapted = blank_weights.get() is not None  # a saved layer brings its own figures

    def adapt(self, data: Data) -> None:
        """Measure `data`: the training set, and never the sets that are held out."""
        x = read(data, "The data", np.dtype(np.float64), self.columns).astype(float, copy=False)
        x = x.reshape(-1, 1) if x.ndim == 1 else x
        self.build(shape_of(x))
        axes = self.other_axes(x.ndim)
        mean, variance = x.mean(axes), x.var(axes)
        varies = np.ptp(x, axes) > 16 * np.spacing(abs(mean))  # by more than rounding alone
        blurred = varies & (abs(x.astype(self.dtype) - x).max(axes) > 0.05 * np.sqrt(variance))
        if blurred.any():
            raise ValueError(
                f"Feature {blurred.argmax()} varies too little for {self.dtype} to tell its values "
                "apart. Subtract its smallest value first, or use set_floatx('float64')."
            )
        self.set_weights([mean, variance * varies])
        self.columns, self._is_adapted = self.columns or column_names(data), True

    def __call__(self, x: Any, *args: Any, **options: Any) -> Any:
        if hasattr(x, "iloc") or isinstance(x, dict):
            x = read(x, "X", np.dtype(self.dtype), self.columns)
        # A first plain call may be there just to make the weights, for `set_weights`.
        is_in_use = (
            self.built or options.get("training") or is_training.get() or not recording.get()
        )
        out = super().__call__(x, *args, **options)
        if is_in_use and not only_shapes.get():
            self.check_adapted()
        return out

    def check_adapted(self) -> None:
        """Refuse the starting weights, unless they are what `adapt` measured."""
        mean, variance = self.mean.value, self.variance.value
        if not self._is_adapted and is_any(abs(mean).sum() + abs(variance - 1).sum() == 0):
            raise ValueError(f"{self.name} would scale nothing. Call its adapt(X) first.")

    def call(self, x: Tensor) -> Tensor:
        x = x.reshape(-1, 1) if x.ndim == 1 and self.mean.shape == (1,) else x
        deviation = np.sqrt(self.lined_up(self.variance, x))
        # A feature that never varied is only shifted. Dividing by almost 0 would blow it up.
        return (x - self.lined_up(self.mean, x)) / np.where(deviation > 0, deviation, 1)


class Rescaling(Layer):
    """x · scale + offset, where each is a fixed number, or one for each feature.

    >>> Rescaling(1 / 255)([[0, 255]]).tolist()
    [[0.0, 1.0]]
    """

    takes_integers = False

    def __init__(self, scale: ArrayLike, offset: ArrayLike = 0.0, **options: Any) -> None:
        super().__init__(**options)
        self.scale, self.offset = (np.asarray(x, float).tolist() for x in (scale, offset))

    def call(self, x: Tensor) -> Tensor:
        scale, offset = np.asarray(self.scale, x.dtype), np.asarray(self.offset, x.dtype)
        if wrong := {scale.shape, offset.shape} - {(), (1,), x.shape[-1:]}:
            raise ValueError(f"{self.name} expects {wrong.pop()} features, but got {x.shape}.")
        return x * scale + offset


class Rescaled(PerFeature):
    """Normalises, then applies a learned scale `gamma` and shift `beta`."""

    def __init__(
        self,
        axis: Axis = -1,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.axis, self.epsilon = axis, number("epsilon", epsilon)
        self.center, self.scale = center, scale

    def build(self, input_shape: Shape) -> None:
        self.gamma = self.per_feature(input_shape, "ones") if self.scale else None
        self.beta = self.per_feature(input_shape, "zeros") if self.center else None

    def rescaled(self, centred: Tensor, variance: Tensor) -> Tensor:
        out = centred * (1 / np.sqrt(variance + self.epsilon))
        out = out if self.gamma is None else out * self.lined_up(self.gamma, out)
        return out if self.beta is None else out + self.lined_up(self.beta, out)


class LayerNormalization(Rescaled):
    """gamma · (x − mean) / √(variance + epsilon) + beta, over the features of each example.

    >>> LayerNormalization(epsilon=0)([[1.0, 3.0]]).numpy()
    array([[-1.,  1.]], dtype=float32)
    """

    def call(self, x: Tensor) -> Tensor:
        _, centred, variance = _moments(x, self.axes(x.ndim))
        return self.rescaled(centred, variance)


class BatchNormalization(Rescaled):
    """gamma · (x − mean) / √(variance + epsilon) + beta, over the batch, for each feature.

    Outside training, and when frozen, it uses running means of the batches that it has seen.

    >>> BatchNormalization(epsilon=0)([[1.0], [3.0]], training=True).numpy().ravel()
    array([-1.,  1.], dtype=float32)
    """

    def __init__(self, axis: Axis = -1, momentum: float = 0.99, **options: Any) -> None:
        super().__init__(axis, **options)
        self.momentum = number("momentum", momentum, below=1)

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.moving_mean = self.per_feature(input_shape, "zeros", trainable=False)
        self.moving_variance = self.per_feature(input_shape, "ones", trainable=False)

    @property
    def fewest_rows(self) -> int:  # type: ignore[override]
        """Images and sequences bring many values to each feature, but a plain row brings one."""
        shape = self.input_shape or ()
        return 2 if shape and all(shape[a] == 1 for a in self.other_axes(len(shape))[1:]) else 1

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if not (training and self.trainable):
            centred = x - self.lined_up(self.moving_mean, x)
            return self.rescaled(centred, self.lined_up(self.moving_variance, x))
        if x.size == self.moving_mean.size:
            raise ValueError(
                f"{self.name} cannot train on one row at a time: a row is its own mean, so nothing "
                "would pass. Use a batch_size of 2 or more, or LayerNormalization."
            )
        mean, centred, variance = _moments(x, self.other_axes(x.ndim))
        out = self.rescaled(centred, variance)
        self._follow(self.moving_mean, mean.value)
        self._follow(self.moving_variance, variance.value)
        return out

    def _follow(self, running: Tensor, latest: Array) -> None:
        if isinstance(latest, DuckArray) and not isinstance(running.value, DuckArray):
            raise TraceError("Running means cannot be exported. Trace with training=False.")
        latest = latest.reshape(running.shape)
        running.value = running.value * self.momentum + latest * (1 - self.momentum)


def _moments(x: Tensor, axes: Shape) -> tuple[Any, Any, Any]:
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    return mean, centred, np.square(centred).mean(axes, keepdims=True)
