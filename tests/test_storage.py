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
