"""What the page of `Watch` shows of a model at one moment, as data for watch.html."""

import base64
import math

import numpy as np

from tinygrad_nn import nn
from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.ops import neural
from tinygrad_nn.data.classes import decide
from tinygrad_nn.diagnose.errors import classifies
from tinygrad_nn.diagnose.health import BATCH, RESPONSIVE, Probe, examine, probing
from tinygrad_nn.support.nested import Nest, leaves, map_leaves
from tinygrad_nn.viz.numbers import evenly
from tinygrad_nn.viz.plots import axes_around, unflatten

View = dict[str, object]
Sample = tuple[Nest, ...]  # some rows of (X, y), and perhaps of sample weights

# These limits keep a frame small, whatever the size of the model and the data.
LAYERS, COLUMNS, NEURONS, OUTPUTS, FILTERS, MISTAKES = 40, 7, 8, 4, 32, 12
DOTS, GRID, PIXELS, BINS, LETTERS = 500, 60, 40, 24, 60


def layers(twin: nn.Model, data: Sample, changes: dict[Tensor, np.ndarray]) -> View:
    """Each layer's health, a histogram of its outputs, and |change| / |weights| of its weights."""
    x, y = map_leaves(lambda part: part[:BATCH], data[:2])
    probes, rows = examine(twin, x, y if hasattr(twin, "loss") else None), []
    for probe in evenly(probes, LAYERS):
        row = probe.health()._asdict() | {"name": probe.layer.name[:LETTERS]}
        if probe.latest is not None and np.isfinite(a := probe.latest.ravel()).all():
            a = a[:: len(a) // 20_000 | 1].astype(float)  # an odd step, to meet every unit
            low, high = a.min(), a.max()
            counts, _ = np.histogram((a - low) / (high - low or 1), BINS, (0, 1))
            row |= {"counts": counts.tolist(), "range": [low, high]}
        if changes and (weights := probe.layer.trainable_weights):
            size = math.hypot(*(np.linalg.norm(w.value.astype(float)) for w in weights))
            row["update"] = math.hypot(*(np.linalg.norm(changes[w]) for w in weights)) / (size or 1)
        rows.append(row)
    return {"layers": rows, "layerCount": len(probes), "probed": len(leaves(y)[0])}


def pictures(twin: nn.Model, data: Sample, held_out: Sample | None) -> tuple[View, View]:
    """Whichever pictures suit the data: one feature, two features, or images.

    The first view holds what is the same at every epoch, and the second the rest.
    """
    x, y = data[:2]
    parts = [layer for layer in twin.walk() if not layer.layers]
    has_tokens = any(isinstance(layer, nn.Embedding) for layer in parts)
    is_plain = isinstance(x, np.ndarray) and isinstance(y, np.ndarray)  # one input, one output
    if has_tokens or not is_plain or getattr(twin.predict(x[:1]), "ndim", 3) > 2:
        return {}, {}
    if x.shape[1:] in [(1,), (2,)] and (x.dtype.kind == "f" or not parts[0].takes_integers):
        return _over_a_grid(twin, x, y)
    is_square = x.ndim == 2 and x.shape[1] >= 64 and math.isqrt(x.shape[1]) ** 2 == x.shape[1]
    is_grey = x.ndim == 3 and isinstance(parts[0], nn.Reshape)  # or else a sequence
    if is_square or is_grey or x.shape[3:] in [(1,), (3,)]:
        task, mistakes = _mistakes(twin, *(a[:DOTS] for a in (held_out or data)[:2]))
        return {"task": task}, _filters(twin, x) | mistakes
    return {}, {}


def _read(
    twin: nn.Model, outputs: np.ndarray, x: np.ndarray, y: np.ndarray
) -> tuple[str, np.ndarray, np.ndarray]:
    """The task; then outputs and targets in like columns, as probabilities if it classifies."""
    outputs, y = outputs.reshape(len(outputs), -1), y.reshape(len(y), -1)
    if not classifies(twin, x[:2], outputs[:1], y[:1]):
        return "values", outputs, y
    answers, is_sparse = twin.answers_for(x[:2]), y.shape[1] < outputs.shape[1]
    one_class = is_sparse or answers.one_class
    if answers.are_logits:
        outputs = (neural.softmax if one_class else neural.sigmoid)(outputs)
    targets = y == np.arange(outputs.shape[1]) if is_sparse else y.clip(0)  # hinge's no is -1
    return "classes" if one_class else "yes or no", outputs, targets.astype(float)


def _over_a_grid(twin: nn.Model, x: np.ndarray, y: np.ndarray) -> tuple[View, View]:
    axes = axes_around(x, GRID if x.shape[1] == 2 else 3 * GRID)
    grid = np.stack(np.meshgrid(*axes), axis=-1)[::-1].reshape(-1, len(axes))  # the top row first
    with probing(twin) as probes:
        outputs = twin.predict(grid, batch_size=len(grid))
    task, scores, targets = _read(twin, outputs, x, y)
    fixed = {"task": task, "limits": axes[:, [0, -1]].tolist(), "dots": x[:DOTS].tolist()}
    if len(axes) == 1:
        fixed["targets"] = targets[:DOTS, :OUTPUTS].T.tolist()
        return fixed, {"fitted": scores[::-1, :OUTPUTS].T.tolist()}

    if task == "classes" and scores.shape[1] > 1:  # each point's class, and its lead over the next
        fixed["targets"], ranked = [decide(targets[:DOTS], True).tolist()], np.sort(scores)
        lead = (ranked[:, -1] - ranked[:, -2]).reshape(GRID, GRID)
        planes = [_tile(lead, GRID) | {"classes": decide(scores, True).tolist()}]
    else:  # from -1 for no, or a low target, to 1 for yes, or a high one
        low, high = np.percentile(targets, [2, 98], axis=0) if task == "values" else (0, 1)
        scores, targets = ((2 * a - low - high) / (high - low + 1e-30) for a in (scores, targets))
        fixed["targets"] = targets[:DOTS, :OUTPUTS].T.tolist()
        planes = [_tile(column.reshape(GRID, GRID), GRID) for column in scores.T[:OUTPUTS]]
    return fixed, {"planes": planes, "network": _network(twin, probes)}


def _network(twin: nn.Model, probes: list[Probe]) -> list[View]:
    """A column of maps for each layer, with the weights from the column before if that feeds it."""
    steps = twin.layer_graph.steps[1:] if twin.layer_graph else []
    is_in_line = twin.chain or steps and all(step.reads == [n] for n, step in enumerate(steps))
    is_chain = is_in_line and not any(layer.layers for layer in twin.layers)
    columns, width = [], 2
    shown = evenly(probes, COLUMNS)
    for probe in probes:
        if (a := probe.latest) is None or a.shape[:-1] != (GRID**2,) or probe not in shown:
            width = 0
            continue
        maps = a.T[:NEURONS].reshape(-1, GRID, GRID)[:, ::2, ::2]
        maps = 2 * maps - 1 if probe.activation == "sigmoid" else maps
        if probe.activation not in RESPONSIVE:  # no fixed range; the root shows small outputs too
            maps = np.sign(maps) * np.sqrt(abs(maps) / abs(maps).max(axis=(1, 2), keepdims=True))
        column = {"name": probe.layer.name[:LETTERS], "units": a.shape[1]}
        if is_chain and isinstance(probe.layer, nn.Dense) and len(probe.layer.kernel) == width:
            column["weights"] = probe.layer.kernel.value[:NEURONS, :NEURONS].tolist()
        columns.append(column | {"maps": list(map(_tile, maps))})
        width = a.shape[1]
    return columns


def _filters(twin: nn.Model, x: np.ndarray) -> View:
    for layer in twin.walk():
        if isinstance(layer, nn.Conv2D) and layer.kernel.shape[2] in (1, 3):
            filters = np.moveaxis(layer.kernel.value, -1, 0)[:FILTERS]
        elif isinstance(layer, nn.Dense) and len(layer.kernel) == x[0].size:
            filters = layer.kernel.value.T[:FILTERS].reshape(-1, *x.shape[1:])
        else:
            continue
        tiles = [_tile(image / abs(image).max()) for image in _images(filters)]
        return {"filters": tiles, "first": [layer.name[:LETTERS], layer.kernel.shape[-1]]}
    return {}


def _mistakes(twin: nn.Model, x: np.ndarray, y: np.ndarray) -> tuple[str, View]:
    """The task, and the wrong answers that are furthest from their targets."""
    task, scores, targets = _read(twin, twin.predict(x), x, y)
    gaps, rows = abs(scores - targets), np.arange(len(x))
    true = said = gaps.argmax(axis=1)  # the output that is furthest off
    harm, is_wrong = gaps.max(axis=1), gaps.max(axis=1) >= (0 if task == "values" else 0.5)
    if task == "classes":
        true, said = decide(targets, True), decide(scores, True)
        harm, is_wrong = -scores[rows, true], true != said
    worst = sorted(rows[is_wrong], key=lambda row: -harm[row])[:MISTAKES]
    found = []
    for i, image in zip(worst, _images(x[worst]), strict=True):
        labels = {"true": int(true[i]), "said": int(said[i])}
        figures = {"target": float(targets[i, true[i]]), "score": float(scores[i, said[i]])}
        found.append(_tile(2 * (image - image.min()) / np.ptp(image) - 1) | labels | figures)
    return task, {"mistakes": found, "wrong": [int(is_wrong.sum()), len(x)]}


def _images(rows: np.ndarray) -> np.ndarray:
    return unflatten(rows) if rows.ndim == 2 else rows


def _tile(image: np.ndarray, most: int = PIXELS) -> View:
    """Values from -1 to 1, at a byte each. Large images lose rows and columns."""
    step = math.ceil(max(image.shape) / most)
    small = np.round(np.nan_to_num(image[::step, ::step]).clip(-1, 1) * 127).astype(np.int8)
    return {"shape": small.shape, "bytes": base64.b64encode(small.tobytes()).decode()}
