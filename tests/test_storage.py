import os
from pathlib import Path

import numpy as np
import pytest

from sdre_id import SdreIdError, storage


def test_nested_content_comes_back(tmp_path):
    content = {"a": np.arange(3.0), "b": [{"c": np.eye(2), "d": None}, np.float32(2)], "e": np.inf}
    storage.save(tmp_path / "file", "thing", 1, content)
    np.testing.assert_equal(storage.load(tmp_path / "file", "thing", 2), content)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    storage.save(tmp_path / "file", "thing", 1, {"a": 1})
    with pytest.raises(ValueError, match="allow_pickle"):
        storage.save(tmp_path / "file", "thing", 1, {"a": np.array([None])})
    assert storage.load(tmp_path / "file", "thing", 1) == {"a": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "Can't read"),
        (lambda path: path.write_text("1,2,3"), "not a saved thing"),
        (lambda path: np.savez(path, a=1), "not a saved thing"),
        (lambda path: np.savez(path, header=np.array([{}])), "allow_pickle"),
        (lambda path: storage.save(path, "other", 1, {}), "holds a sdre_id.other"),
        (lambda path: storage.save(path, "thing", 2, {}), "Upgrade"),
    ],
)
def test_other_files_are_refused(write, message, tmp_path):
    write(tmp_path / "file.npz")
    with pytest.raises(SdreIdError, match=message):
        storage.load(tmp_path / "file.npz", "thing", 1)


def test_any_damaged_byte_is_harmless_or_reported(tmp_path):
    path, content = tmp_path / "file", {"a": np.arange(900.0)}
    storage.save(path, "thing", 1, content)
    whole, refused = path.read_bytes(), 0
    start = whole.index(content["a"].tobytes())
    for i in [*range(start), *range(start + content["a"].nbytes, len(whole))]:
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 9]) + whole[i + 1 :])
        try:
            np.testing.assert_equal(storage.load(path, "thing", 1), content)
        except SdreIdError as error:
            refused += "damaged" in str(error)
    assert refused > start / 2


def test_a_file_keeps_its_rights_and_a_new_one_gets_the_usual_ones(tmp_path):
    (usual := tmp_path / "usual").touch()
    storage.save(path := tmp_path / "file", "thing", 1, {})
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    mode = path.stat().st_mode
    storage.save(path, "thing", 1, {"a": 1})
    assert path.stat().st_mode == mode
    path.chmod(0o444)
    for refused in path, tmp_path:
        with pytest.raises(SdreIdError, match="read-only or is no regular file"):
            storage.save(refused, "thing", 1, {"a": 2})
    assert storage.load(path, "thing", 1) == {"a": 1}


@pytest.mark.parametrize("refusals", [2, 100])
def test_a_save_waits_for_a_reader_as_on_windows(refusals, tmp_path, monkeypatch):
    storage.save(path := tmp_path / "file", "thing", 1, {"a": 1})
    waits = []

    def replace(scratch, target):
        if len(waits) < refusals:
            raise PermissionError(13, "Access is denied")
        os.replace(scratch, target)

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(storage.time, "sleep", waits.append)
    if refusals == 2:
        storage.save(path, "thing", 1, {"a": 2})
    else:
        with pytest.raises(SdreIdError, match="no other program has open"):
            storage.save(path, "thing", 1, {"a": 2})
    assert storage.load(path, "thing", 1) == {"a": 2 if refusals == 2 else 1}
    assert list(tmp_path.iterdir()) == [path]
