"""5,000 handwritten digits from MNIST. Credit and licence: digits.LICENSE.txt, beside this file."""

import os

import numpy as np


def digits(size: int = 20) -> tuple[np.ndarray, np.ndarray]:
    """Float32 images X and integer labels y: 500 of each digit 0..9, sorted by digit.

    `size=20` is the course's form: each row is a 20 x 20 image flattened column by column, so
    `row.reshape(20, 20).T` is upright. Paper is 0 and ink is 1, with a slight overshoot of both
    from the resizing. `size=28` gives the original upright images, from 0 to 1.

    >>> X, y = digits()
    >>> X.shape, y[::1000].tolist()
    ((5000, 400), [0, 2, 4, 6, 8])
    >>> digits(size=28)[0].shape
    (5000, 28, 28)
    """
    if size not in (20, 28):
        raise ValueError(f"size must be 20 (the course's form) or 28 (the original), not {size!r}.")
    with np.load(os.path.join(os.path.dirname(__file__), "digits.npz")) as file:
        pixels, labels = file["images"], file["labels"].astype(np.int64)
    if size == 28:
        return np.divide(pixels, 255, dtype=np.float32), labels
    shrink = _bicubic_weights(28, 20).astype(np.float32)
    resized = np.empty((len(pixels), 20, 20), np.float32)
    for images, out in zip(np.split(pixels, 100), np.split(resized, 100), strict=True):
        out[:] = (shrink @ np.divide(images, 255, dtype=np.float32) @ shrink.T).mT  # in the cache
    return resized.reshape(len(pixels), -1), labels


def _bicubic_weights(old: int, new: int) -> np.ndarray:
    """The (new, old) matrix that shrinks a line of pixels with an antialiased bicubic kernel."""
    scale = old / new
    centres = (np.arange(new) + 0.5) * scale - 0.5
    sources = np.arange(-old, 2 * old)  # the kernel reaches past both edges
    distance = np.abs(sources - centres[:, None]) / scale
    near = 1.5 * distance**3 - 2.5 * distance**2 + 1
    far = -0.5 * distance**3 + 2.5 * distance**2 - 4 * distance + 2
    kernel = np.select([distance <= 1, distance < 2], [near, far])
    weights = kernel @ np.eye(old)[sources.clip(0, old - 1)]  # edge pixels repeat
    return weights / weights.sum(axis=1, keepdims=True)
