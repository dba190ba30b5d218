import json
import os
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from tinygrad_nn.support import storage

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "saved.safetensors"
    storage.write(path, "model", {"age": "old"}, {"w": np.arange(6.0)})
    return path


def test_arrays_of_every_layout_survive(path):
    grid = np.arange(12, dtype=np.float32).reshape(3, 4)
    arrays = {
        "transposed": grid.T,
        "strided": grid[::-1, ::2],
        "broadcast": np.broadcast_to(1.5, (2, 3)),
        "0-d": np.array(7),
        "scalar": np.float32(2),
        "empty": np.zeros((0, 3)),
        "flags": grid > 4,
    }
    storage.write(str(path), "tree", {"name": "权重", "units": np.int64(3)}, arrays)
    description, loaded = storage.read(path, "tree")
    storage.write(path, "tree", {}, {})  # what was loaded does not depend on the file
    assert description == {"name": "权重", "units": 3}
    assert loaded.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)
        assert loaded[name].flags.writeable


def test_a_failed_save_keeps_the_old_file_and_leaves_nothing(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    with pytest.raises(TypeError, match="Cannot save"):
        storage.write(path, "model", {"activation": len}, {})
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        storage.write(path, "model", {"age": "new"}, {})
    assert storage.read(path, "model")[0] == {"age": "old"}
    assert list(path.parent.iterdir()) == [path]


def test_a_killed_save_keeps_the_old_file(path):
    script = (
        "import os, sys; from tinygrad_nn.support import storage;"
        "os.fsync = lambda descriptor: os._exit(9);"
        "storage.write(sys.argv[1], 'model', {'age': 'new'}, {})"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert storage.read(path, "model")[0] == {"age": "old"}


@posix_only
def test_permissions_and_links_behave_as_for_an_ordinary_write(path):
    ordinary = path.with_name("ordinary")
    ordinary.write_text("")
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    storage.write(link, "model", {"age": "new"}, {})
    assert path.stat().st_mode & 0o777 == 0o600
    assert storage.read(path, "model")[0] == {"age": "new"}


def test_a_file_cut_anywhere_is_named(path):
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="saved.safetensors.*cut short"):
            storage.read(path, "model")


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (None, "did not save"),
        (json.dumps({"format": 3}), "newer"),
        (json.dumps({"format": 1, "kind": "tree", "description": {}}), "trees.load_tree"),
        (json.dumps({"format": 1, "kind": "model", "description": []}), "damaged"),
        ("[]", "damaged"),
        ("{", "Expecting"),
        pytest.param("[" * 100_000, "", id="deep"),
    ],
)
def test_other_files_are_named(path, header, message):
    save_file({"w": np.ones(1)}, path, header and {"tinygrad_nn": header})
    with pytest.raises(ValueError, match=f"saved.safetensors.*{message}"):
        storage.read(path, "model")


def test_every_flipped_bit_is_refused(path):
    storage.write(path, "model", {"é": 1e-7}, {"a": np.ones(2, "f4"), "b": np.arange(1)})
    content = path.read_bytes()
    for bit in range(8 * len(content)):
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        with pytest.raises(storage.UnreadableFileError, match="saved.safetensors"):
            storage.read(path, "model")


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2].ljust(len(content), b"\0"),
        lambda content: content.replace(b": 2,", b": 1,"),
        lambda content: content.replace(b": 2,", b": 1,").replace(b"checksum", b"checksun"),
    ],
)
def test_lost_data_or_a_lost_checksum_is_refused(path, damage):
    storage.write(path, "model", {}, {"w": np.ones(1000)})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match="damaged.*checksum"):
        storage.read(path, "model")


def test_a_read_only_file_is_kept(path):
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only.*saved.safetensors"):
        storage.write(path, "model", {"age": "new"}, {})
    assert storage.read(path, "model")[0] == {"age": "old"}


def test_a_failed_save_names_the_users_path(tmp_path):
    for path in tmp_path, tmp_path / ("long" * 100):
        with pytest.raises(OSError) as caught:
            storage.write(path, "model", {}, {})
        assert caught.value.filename == str(path)
    assert not list(tmp_path.iterdir())


def test_missing_paths_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        storage.read(tmp_path / "absent", "model")
    with pytest.raises(FileNotFoundError, match="no folder.*absent"):
        storage.write(tmp_path / "absent" / "m", "model", {}, {})


@pytest.mark.parametrize("fault", [KeyError, IndexError, TypeError, ValueError, RecursionError])
def test_reading_names_the_file_once(fault):
    with pytest.raises(ValueError, match="why") as caught:  # noqa: SIM117
        with storage.reading("m.file"), storage.reading("m.file"):
            raise fault("why")
    assert str(caught.value).count("m.file") == 1
