import numpy as np
import pytest
from scipy import sparse

from sdre_id import SdreIdError, checks, storage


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


@pytest.mark.parametrize(
    "value",
    [(1, 2), [[1], [2]], np.float32([[1, 2]]), [1 + 1e-17j, 2], sparse.csr_array([[1, 2]])],
)
def test_vectors_as_users_type_them(value):
    assert checks.vector("x", value, 2).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1, [2, 3]], "equal length"),
        ([1, 2j], "imaginary"),
        ([1, None], "nan at index 1"),
        (np.ma.masked_equal([1, 2], 2), "nan at index 1"),
    ],
)
def test_what_is_not_a_vector_is_named(value, message):
    with pytest.raises(SdreIdError, match=message):
        checks.vector("x", value)
