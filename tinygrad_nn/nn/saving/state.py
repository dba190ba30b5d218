"""What a user's layer keeps beside its weights, such as an array of random numbers.

Plain data is saved. Anything else must come out the same when the layer is made again.
"""

import inspect
import io
import pickle
from types import FunctionType, ModuleType

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.nn.component import Component, is_built_in
from tinygrad_nn.nn.layers import Layer
from tinygrad_nn.nn.layers.placeholders import Placeholder
from tinygrad_nn.nn.optimizers import Optimizer
from tinygrad_nn.support.nested import leaves


def own_attributes(part: Component) -> dict[str, object]:
    """Those that the user's class added to what the library's classes declare."""
    bases = [base for base in type(part).__mro__ if base is Component or is_built_in(base)]
    declared = {key for base in bases for key in (*vars(base), *inspect.get_annotations(base))}
    return {key: x for key, x in vars(part).items() if key not in declared}


def plain_data(layer: Layer) -> dict[str, object]:
    def is_plain(x: object) -> bool:
        if type(x) is list or type(x) is tuple or type(x) is dict:
            return all(map(is_plain, x.items() if isinstance(x, dict) else x))
        if isinstance(x, Tensor):
            return not (x.requires_grad or x.is_weight)
        if type(x) is np.ndarray or isinstance(x, np.number | np.bool_):
            return x.dtype.kind in "biuf"
        if isinstance(x, np.random.Generator):
            return isinstance(x.bit_generator, np.random.PCG64)
        return x is None or type(x) in (str, int, float, bool)

    attributes = {} if is_built_in(type(layer)) else own_attributes(layer)
    return {key: x for key, x in attributes.items() if is_plain(x)}


def check_same_state(part: Component, rebuilt: Component) -> None:
    """Raise an error if `rebuilt` lacks something that `part` holds."""
    now, then = (
        x.get_config() if is_built_in(type(x)) else own_attributes(x) for x in (part, rebuilt)
    )
    for key in now.keys() - (plain_data(part) if isinstance(part, Layer) else ()):
        # Results that are kept to look at, and further optimisers, change no prediction.
        if any(
            isinstance(x, Optimizer) or (isinstance(x, Tensor) and x.op) for x in leaves(now[key])
        ):
            continue
        if _Contents.of(now[key]) != _Contents.of(then.get(key)):
            raise ValueError(
                f"{key} of {part!r} would come back different. Keep what is random, or changes, "
                "in a layer's attribute of its own, as a weight, an array or a number."
            )


class _Contents(pickle.Pickler):
    """An object as bytes to compare, without the layers and weights, which are saved anyway."""

    @classmethod
    def of(cls, x: object) -> bytes:
        pickler = cls(file := io.BytesIO())
        pickler.fast = True  # or else equal things would differ in which parts are one object
        pickler.dump(x)
        return file.getvalue()

    def persistent_id(self, x: object) -> object:
        if isinstance(x, FunctionType):
            return id(x.__code__), x.__defaults__, [c.cell_contents for c in x.__closure__ or ()]
        if isinstance(x, Tensor):
            return "saved" if x.requires_grad or x.is_weight else x.value.tobytes()
        if isinstance(x, type | ModuleType):
            return x.__name__
        return "saved" if isinstance(x, Layer | Placeholder) else None
