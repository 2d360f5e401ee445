from types import SimpleNamespace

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


@pytest.mark.parametrize(
    ("kind", "wrong"),
    [
        ("matrix", [[1, 2], [3]]),
        ("int-vector", [0.5]),
        ("int", 2.5),
        ("float", "a"),
        ("token", 3),
        ("tokens", "word"),
        ("tokens", [1, 2]),
        ("posterior", [1, 2]),
        ("posterior", [[(1.5, 0.5)]]),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_and_does_no_harm(tmp_path, kind, wrong):
    with nnetkit.TableWriter(tmp_path / "a.ark", kind) as writer:
        with pytest.raises(nnetkit.NnetkitError, match=f"key 'a': a {kind} table takes"):
            writer["a"] = wrong
        writer["b"] = VALUES[kind]
    assert [key for key, _ in nnetkit.TableReader(tmp_path / "a.ark", kind)] == ["b"]
    with pytest.raises(nnetkit.NnetkitError, match="closed"):
        writer["c"] = VALUES[kind]


def test_half_an_entry_never_reaches_a_file(tmp_path):
    writer = nnetkit.TableWriter(tmp_path / "a.ark", "tokens")
    with pytest.raises(nnetkit.NnetkitError, match="white space"):
        writer["a"] = ["two words"]
    for call in (lambda: writer.write("b", ["word"]), writer.close):
        with pytest.raises(nnetkit.NnetkitError, match="discarded"):
            call()
    assert not list(tmp_path.iterdir())


def test_audio_is_written_as_it_is_read(tmp_path):
    with nnetkit.TableWriter(tmp_path / "a.ark", "wave") as writer:
        writer["a"] = SimpleNamespace(samples=[[1, -2]], rate=8000)
        with pytest.raises(nnetkit.NnetkitError, match="samples and"):
            writer["b"] = np.zeros(2)
    wave = nnetkit.TableReader(tmp_path / "a.ark", "wave")["a"]
    assert (wave.samples.tolist(), wave.rate) == ([[1, -2]], 8000)


def test_a_writer_that_is_never_closed_says_so(tmp_path, capsys):
    nnetkit.TableWriter(tmp_path / "a.ark", "int").write("a", 1)
    assert "a.ark is not complete" in capsys.readouterr().err
