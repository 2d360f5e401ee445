"""The public objects under threads, fork and pickle."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nnetkit
from nnetkit.base.forks import ForkSafeLock
from tests.support.networks import frames

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
COUNT = 120
TABLES = ["scp:a.scp", "ark:a.ark", "ark,s:a.ark", "ark:cat a.ark |", "scp:cat a.scp |"]


def matrix(number):
    return np.full((50 + number % 7, 40), number, np.float32)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with nnetkit.TableWriter("ark,scp:a.ark,a.scp") as writer:
        for number in range(COUNT):
            writer[f"{number:03}"] = matrix(number)


def in_children(work, count=3):
    """Runs `work(number)` in forked processes, all at once."""
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=work, args=[n], daemon=True) for n in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * count


def numbers_of(entries):
    return [int(key) for key, value in entries if np.array_equal(value, matrix(int(key)))]


@pytest.mark.parametrize("name", TABLES)
def test_every_key_gets_its_own_value(name):
    def look_up(seed):
        for number in np.random.default_rng(seed).integers(COUNT, size=600):
            assert np.array_equal(reader[f"{number:03}"], matrix(number))
        assert numbers_of(reader) == list(range(COUNT))

    with nnetkit.TableReader(name, allow_commands=True) as reader:
        in_children(look_up)  # before the parent has read anything
        assert "001" in reader
        in_children(look_up)
        with ThreadPoolExecutor(4) as pool:
            threads = pool.map(look_up, range(4))
            in_children(look_up)  # most likely in the middle of a thread's look-up
            list(threads)
        reader = pickle.loads(pickle.dumps(reader))
        look_up(0)


@pytest.mark.parametrize("name", TABLES)
def test_children_do_not_disturb_a_pass(name):
    def go_on(_):
        if name.endswith("|"):
            with pytest.raises(nnetkit.NnetkitError, match="belongs to the parent"):
                next(entries)
        else:
            assert numbers_of(entries) == list(range(1, COUNT))

    entries = iter(nnetkit.TableReader(name, allow_commands=True))
    next(entries)
    in_children(go_on)
    with ThreadPoolExecutor(4) as pool:
        shares = pool.map(numbers_of, [entries] * 4)
    assert sorted(n for share in shares for n in share) == list(range(1, COUNT))


def test_a_value_can_be_changed_freely():
    with nnetkit.TableWriter("text", "tokens") as writer:
        writer["a"] = ["one"]
    reader = nnetkit.TableReader("text", "tokens")
    reader["a"].append("two")
    assert reader["a"] == ["one"]


def run(code, **options):
    command = [sys.executable, "-c", "import nnetkit, os, sys\n" + code]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def test_standard_input_is_read_once():
    code = "r = nnetkit.TableReader('ark:-', 'int'); print(list(r)); list(r)"
    done = run(code, input="a 1\n")
    assert done.stdout == "[('a', 1)]\n" and "can be read only once" in done.stderr


@pytest.mark.parametrize("target", ["b.ark", "| cat > b.ark"])
def test_a_child_neither_repeats_nor_holds_up_its_parents_output(target):
    done = run(f"""
wait, go = os.pipe()
with nnetkit.TableWriter('ark,t,nf:{target}', 'int', allow_commands=True) as writer:
    writer['a'] = 1
    if not os.fork():
        sys.exit()  # leaves the block
    os.wait()
    if not os.fork():
        os.close(go)
        os.read(wait, 1)  # outlives the block
        writer['c'] = 3
    writer['b'] = 2
""")
    assert done.returncode == 0 and "only the process that opened" in done.stderr
    assert list(nnetkit.TableReader("b.ark", "int")) == [("a", 1), ("b", 2)]


def test_threads_share_a_writer():
    with nnetkit.TableWriter("ark,scp:b.ark,b.scp") as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: writer.write(str(number), matrix(number)), range(900)))
        with pytest.raises(nnetkit.NnetkitError, match="only the process"):
            pickle.dumps(writer)
    assert sorted(numbers_of(nnetkit.TableReader("b.scp"))) == list(range(900))


def test_a_lock_that_another_thread_holds_is_free_in_a_child():
    def take(_):
        with lock:
            assert lock.was_held_at_fork

    lock = ForkSafeLock()
    holder = threading.Thread(target=lock.__enter__)
    holder.start()
    holder.join()
    in_children(take, 1)


def test_a_model_arrives_in_a_spawned_worker_with_its_present_weights(model_file):
    model = nnetkit.load(model_file("tdnnf"))
    model(frames(30))
    model.set_weights({name: values + 0.01 for name, values in model.get_weights().items()})
    os.remove(model_file("tdnnf"))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_array_equal(pool.apply(model, [frames(30)]), model(frames(30)))


def test_a_forked_child_uses_its_parents_model(model_file):
    model = nnetkit.load(model_file("lstm"))
    expected = model(frames(30))
    in_children(lambda _: assert_array_equal(model(frames(30)), expected))


def test_a_pickled_stream_goes_on_where_it_was(model_file, tmp_path):
    (tmp_path / "fbank.conf").write_text(f"--num-mel-bins={frames(1).shape[1]}\n")
    stream = nnetkit.load(model_file("lstm")).stream(7, fbank_config="fbank.conf")
    samples = np.random.default_rng(0).integers(-999, 999, 9000)
    stream.feed(samples[:4321])
    copy = pickle.loads(pickle.dumps(stream))
    assert_array_equal(copy.feed(samples[4321:]), stream.feed(samples[4321:]))
    assert_array_equal(copy.flush(), stream.flush())
