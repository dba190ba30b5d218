from pathlib import Path

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from tinygrad_nn import datasets

GENERATORS = [datasets.moons, datasets.blobs, datasets.spirals, datasets.xor, datasets.coffee]


def test_digits_are_500_of_each_in_both_forms():
    (X, y), (images, labels) = datasets.digits(), datasets.digits(size=28)
    assert (X.shape, images.shape) == ((5000, 400), (5000, 28, 28))
    assert X.dtype == images.dtype == np.float32
    assert (images.min(), images.max()) == (0, 1)
    assert y.tolist() == labels.tolist() == np.repeat(range(10), 500).tolist()


def test_the_large_digits_are_upright():
    images, labels = datasets.digits(size=28)
    one, seven = images[labels == 1].mean(axis=0), images[labels == 7].mean(axis=0)
    assert one[:, 14].sum() > 2 * one[14].sum()  # a vertical stroke
    assert seven[:14].sum() > seven[14:].sum()  # with the bar on top


def test_the_small_digits_match_pillows_bicubic_resize_column_by_column():
    Image = pytest.importorskip("PIL.Image")
    small, large = datasets.digits()[0][::250], datasets.digits(size=28)[0][::250]
    for row, image in zip(small, large, strict=True):
        padded = Image.fromarray(np.pad(image, 7, mode="edge"))
        expected = np.asarray(padded.resize((30, 30), Image.Resampling.BICUBIC))[5:-5, 5:-5]
        np.testing.assert_allclose(row, expected.ravel(order="F"), atol=1e-6)


def test_the_digits_file_is_small_and_credited():
    folder = Path(datasets.__file__).parent
    assert (folder / "digits.npz").stat().st_size < 1_000_000
    assert "LeCun" in (folder / "digits.LICENSE.txt").read_text()


@pytest.mark.parametrize("generate", GENERATORS)
def test_generators_are_seeded(generate):
    X, y = generate(51, seed=1)
    assert (X.shape, y.shape, y.dtype.kind) == ((51, 2), (51,), "i")
    np.testing.assert_array_equal(X, generate(51, seed=1)[0])
    assert not np.array_equal(X, generate(51, seed=2)[0])


@pytest.mark.parametrize("generate", GENERATORS)
def test_another_seed_is_a_test_set_for_the_same_problem(generate):
    (X, y), (X_test, y_test) = generate(600, seed=1), generate(200, seed=2)
    scale = X.std(axis=0)
    assert KNeighborsClassifier().fit(X / scale, y).score(X_test / scale, y_test) > 0.93
    assert np.bincount(y).max() < 0.8 * len(y)


def test_noiseless_moons_lie_on_their_circles():
    X, y = datasets.moons(noise=0)
    centres = np.array([[0, 0], [1, 0.5]])[y]
    np.testing.assert_allclose(np.linalg.norm(X - centres, axis=1), 1)


def test_bad_sizes_are_refused():
    with pytest.raises(ValueError, match="20.*28.*32"):
        datasets.digits(32)
    with pytest.raises(ValueError, match="classes must"):
        datasets.blobs(10, classes=0)
    for generate in GENERATORS:
        with pytest.raises(ValueError, match="n must"):
            generate(2.5)
