import numpy as np
import pytest

import nnetkit

VALUES = {
    "matrix": np.eye(2, dtype=np.float32),
    "vector": np.ones(3),
    "int-vector": [1, 2],
    "int": 3,
    "float": 0.5,
    "token": "speaker",
    "tokens": ["one", "two"],
    "posterior": [[(1, 0.5), (2, 0.5)]],
}


@pytest.mark.parametrize("kind", VALUES)
def test_each_kind_is_read_in_order_and_by_key(tmp_path, kind):
    with nnetkit.TableWriter(tmp_path / "a.ark", kind) as writer:
        writer["b"] = writer["a"] = VALUES[kind]
    with nnetkit.TableReader(tmp_path / "a.ark", kind) as reader:
        assert [key for key, _ in reader] == [key for key, _ in reader] == ["b", "a"]
        np.testing.assert_array_equal(reader["a"], VALUES[kind])
        assert "c" not in reader
        with pytest.raises(KeyError):
            reader["c"]


def test_an_exception_leaves_no_file(tmp_path):
    with (
        pytest.raises(nnetkit.NnetkitError, match=r"key 'b'.*shape \(3,\)"),
        nnetkit.TableWriter(tmp_path / "a.ark") as writer,
    ):
        writer.write("a", np.eye(2))
        writer.write("b", np.ones(3))
    assert not list(tmp_path.iterdir())


def test_script_commands_run_only_when_allowed(tmp_path):
    (tmp_path / "a.scp").write_text("a echo '[ 1 2 ]' |\n")
    with pytest.raises(nnetkit.NnetkitError, match="command"):
        list(nnetkit.TableReader(tmp_path / "a.scp"))
    assert nnetkit.TableReader(tmp_path / "a.scp", allow_commands=True)["a"].tolist() == [[1, 2]]
