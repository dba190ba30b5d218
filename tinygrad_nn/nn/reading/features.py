"""X as users give it: one input or several, by position or by name, with or without its rows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from tinygrad_nn.data.dataset import Dataset
from tinygrad_nn.data.reading import check_paired, column_names, named_columns, read
from tinygrad_nn.dispatch import DuckArray
from tinygrad_nn.nn.layers import Embedding, Layer
from tinygrad_nn.nn.layers.inputs import as_input
from tinygrad_nn.support.nested import Nest, leaves, map_leaves, with_leaves


def read_features(model: Layer, X: Any, rows: int | None = None) -> Dataset:
    """X alone. `rows` is how many examples there should be, where that is known."""
    graph, X = model.layer_graph, unnamed(model, X)
    if graph and len(given := graph.arranged(X)) > 1:
        parts = {
            name: _one_input(own, first, given[n], f"The input {name}", rows)
            for n, name in enumerate(graph.names(graph.inputs))
            for own, first in [graph.entrance(n)]
        }
    elif not graph and are_several(model, X, rows):
        parts = {key: plain(x, f"X[{key!r}]", model) for key, x in keyed(X).items()}
    else:
        return _one_input(model, model.first_layer, given[0] if graph else X, "X", rows)

    check_paired(*parts_of(X))
    if len(set(map(len, parts.values()))) > 1:
        shapes = {name: part.arrays[0].shape for name, part in parts.items()}
        raise ValueError(f"The inputs must have the same number of rows, but are {shapes}.")
    x = {name: part.nest for name, part in parts.items()}
    is_dict = isinstance(graph.inputs if graph else X, dict)
    return Dataset(x if is_dict else [*x.values()], [part.dtypes for part in parts.values()])


def unnamed(model: Any, X: Any) -> Any:
    """What is under the name of a Sequential's Input, if X is a dict of just that."""
    if isinstance(X, Mapping) and (name := model.input_name):
        if list(X) == [name]:
            return X[name]
        if not (model.columns or model.first_layer.columns):
            raise ValueError(f"{model.name} takes {name!r} {model.declared_input}, not {list(X)}.")
    return X


def _one_input(model: Layer, first: Layer, X: Any, name: str, rows: int | None) -> Dataset:
    dtype, shape = np.dtype(model.dtype), model.input_shape
    if isinstance(shape, list | dict):
        raise ValueError(f"{model.name} takes several inputs, of the shapes {shape}.")
    x = read(X, name, dtype, model.columns or first.columns)
    if isinstance(first, Embedding):
        first.check_tokens(x)
    if shape is None:
        x = x[:, None] if x.ndim == 1 and not isinstance(first, Embedding) else x
    elif x.shape[1:] + (1,) == shape[1:]:
        x = x[..., None]
    elif x.ndim == len(shape) - 1 and rows in (None, 1):
        x = x[None]  # a single example
    declared = model.declared_input
    if (shape and x.ndim != len(shape)) or (declared and not declared.allows(x.shape)):
        raise ValueError(f"{name} has shape {x.shape}, but the model takes {shape}.")
    keeps_integers = x.dtype.kind in "iu" and first.takes_integers
    return Dataset(x, np.int64 if keeps_integers else dtype)


def keyed(parts: Any) -> dict[Any, Any]:
    return parts if isinstance(parts, dict) else dict(enumerate(parts))


def plain(data: Any, name: str, model: Any) -> Dataset:
    """An array, or a nest of arrays, of which the model says nothing."""
    if isinstance(data, dict) or _is_list_of_arrays(data):
        nest = map_leaves(lambda x: read(x, name, np.dtype(model.dtype)), data)
    else:
        nest = read(data, name, np.dtype(model.dtype), model.part_columns.get(name))
    return Dataset(nest, [np.int64 if x.dtype.kind in "iu" else model.dtype for x in leaves(nest)])


def _is_list_of_arrays(data: Any) -> bool:
    return isinstance(data, list | tuple) and any(getattr(x, "ndim", 0) for x in leaves(data[:1]))


def parts_of(*data: Any) -> list[Any]:
    """The arrays and frames in these inputs and targets."""
    return [x for given in data for x in (leaves(given) if _is_list_of_arrays(given) else [given])]


def are_several(model: Layer, X: Any, rows: int | None = None) -> bool:
    """Whether X holds several inputs. A list of arrays may also be the rows of one."""
    if not isinstance(X, dict | list | tuple) or not X:
        return False
    if model.input_shape:
        return isinstance(model.input_shape, list | dict)
    if isinstance(X, dict):
        return not (model.columns or model.first_layer.columns)
    if not (model.first_layer.takes_integers and _is_list_of_arrays(X)):
        return False
    first, *others = (np.shape(x) for x in leaves(X))
    is_table = len(first) == 1 and rows in (None, len(X))
    return any(shape != first for shape in others) or (rows in (None, first[0]) and not is_table)


def rows_in(y: Any) -> int | None:
    """How many examples these targets seem to be for, before they are read."""
    several = isinstance(y, dict) or (_is_list_of_arrays(y) and len(y) < len(leaves(y)[0]))
    first: Any = next(iter(y.values() if isinstance(y, dict) else y), None) if several else y
    return len(first) if isinstance(first, list | tuple) or np.ndim(first) else None


def as_batch(model: Layer, x: Any, training: bool | None) -> Nest:
    """What a direct call was given, with named columns in order and each input a Tensor."""
    graph, x = model.layer_graph, unnamed(model, x)
    is_nest = graph or are_several(model, x)
    if any(_has_names(model, part) for part in (leaves(x) if is_nest else [x])):
        frame, x = x, read_features(model, x).nest
        if training:
            _note_columns(model, frame)
    if graph:
        return with_leaves(
            graph.inputs, [as_input(p, model.dtype, True) for p in graph.arranged(x)]
        )
    return map_leaves(lambda part: as_input(part, model.dtype, True), x) if is_nest else x


def _has_names(model: Layer, x: Any) -> bool:
    """Whether `x` is a frame, or else names columns that the model knows, as a dict may."""
    known = model.columns or model.first_layer.columns
    return hasattr(x, "iloc") or bool(known and named_columns(x, "X", known))


def with_batch_axis(model: Layer, x: Any, y: Any) -> Nest:
    """A vector is one example, or one feature of many: the number of targets says which."""
    if isinstance(x, DuckArray) or model.layer_graph or are_several(model, x) or np.ndim(x) != 1:
        return x
    return read_features(model, x, np.size(y) if np.size(y) == len(x) else None).nest


def inputs_of(data: Dataset) -> Dataset:
    """The x of a data set of (x, y), or of x alone."""
    if not isinstance(data.nest, tuple):
        return data
    return Dataset(data.nest[0], data.dtypes[: len(leaves(data.nest[0]))])


def arguments_for(data: Dataset) -> tuple[Nest, ...]:
    """(x,), (x, y) or (x, y, sample_weight)."""
    return data.nest if isinstance(data.nest, tuple) else (data.nest,)


@contextmanager
def noting_columns(model: Any, x: Any, y: Any) -> Iterator[None]:
    """Note the frames' names, and forget them again if the data turns out to be refused."""
    before = {layer: layer.columns for layer in [model, *model.layers]}
    others = model.target_columns, model.part_columns
    sole = leaves(y)[0] if isinstance(y, dict | list | tuple) and len(y) == 1 else y
    try:
        _note_columns(model, x)
        model.target_columns = model.target_columns or column_names(sole)
        yield
    except Exception:
        model.target_columns, model.part_columns = others
        for layer, columns in before.items():
            layer.columns = columns
        raise


def _note_columns(model: Layer, x: Any) -> None:
    """Remember the names in a frame of training data, to match later frames against."""
    graph, x, ways_in = model.layer_graph, unnamed(model, x), [(model, model.first_layer)]
    parts = graph.arranged(x) if graph else [x]
    if not graph and are_several(model, x):
        note_parts(model, {f"X[{key!r}]": part for key, part in keyed(x).items()})
    if parts[1:]:
        ways_in = [graph.entrance(number) for number in range(len(parts))]
    for (keeper, first), part in zip(ways_in, parts, strict=True):
        keeper.columns = keeper.columns or first.columns or column_names(part)
        if unused := sorted(set(column_names(part) or []) - set(keeper.columns or [])):
            raise ValueError(f"The model was made without {unused}. Drop them, or make a new one.")


def note_parts(model: Any, parts: dict[str, Any]) -> None:
    if found := {key: names for key, x in parts.items() if (names := column_names(x))}:
        model.part_columns = found | dict(model.part_columns)
