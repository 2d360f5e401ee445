"""The tools and the Python API give on a GPU what they give on the CPU."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnetkit
from tests.support.networks import IVECTOR_DIM, LAYERS, frames

LENGTHS = [70, 3, 131, 40, 40, 97]
FRAME_LEVEL = [name for name in LAYERS if name != "xvector"]


def assert_close(got, expected):
    assert len(got) == len(expected)
    for a, b in zip(got, expected):
        np.testing.assert_allclose(a, b, 1e-4, 1e-4)


@pytest.fixture
def features(tmp_path):
    with nnetkit.TableWriter(tmp_path / "in.ark") as writer:
        for number, length in enumerate(LENGTHS):
            writer.write(f"u{number}", frames(length, number))
    return "ark:in.ark"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("nnet-compute --frame-subsampling-factor=3 --gpu-batch-frames=60", "tdnnf"),
        ("nnet-compute --frames-per-chunk=9 --gpu-batch-frames=20 --num-threads=2", "lstm"),
        ("nnet-stream", "lstm"),
        (
            "nnet-xvector-compute --chunk-size=50 --min-chunk-size=9 --gpu-batch-frames=99",
            "xvector",
        ),
        ("nnet-run --profile=true", "tdnnf"),
    ],
)
def test_tools(cupy, tool, model_file, features, command, name):
    model, results = model_file(name), []
    if "nnet-run" in command:
        tool("nnet-compile", model, "program")
        model = "program"
    for choice in ("no", "yes"):
        log = tool(*command.split(), f"--use-gpu={choice}", model, features, "ark:out").stderr
        assert ("Using GPU" in log) == (choice == "yes")
        kind = "vector" if name == "xvector" else "matrix"
        results.append(dict(iter(nnetkit.TableReader("out", kind))))
    assert list(results[0]) == list(results[1])
    assert_close(*(list(each.values()) for each in results))


def both(path, **options):
    return nnetkit.load(path), nnetkit.load(path, device="cuda", **options)


@pytest.mark.parametrize("name", FRAME_LEVEL)
def test_each_kind_of_array_gives_its_own_kind(cupy, model_file, name):
    cpu, gpu = both(model_file(name), gpu_batch_frames=100)
    given, options = [frames(length) for length in (41, 0, 75)], {"frames_per_chunk": 12}
    if name == "ivector":
        options["ivectors"] = [frames(length, dim=IVECTOR_DIM) for length in (5, 1, 8)]
    expected = cpu(given, **options)
    assert_close(gpu(given, **options), expected)
    assert_close([each.get() for each in gpu(list(map(cupy.asarray, given)), **options)], expected)


def test_embeddings(cupy, model_file):
    cpu, gpu = both(model_file("xvector"), gpu_batch_frames=100)
    given = [frames(length) for length in LENGTHS]
    got = gpu.embed([cupy.asarray(given[0]), *given[1:]], chunk_size=110)
    assert_close([each.get() for each in got], cpu.embed(given, chunk_size=110))


@pytest.mark.parametrize("name", ["lstm", "ivector", "padded-cnn", "framewise"])
def test_streams_of_both_kinds_step_together_and_move_to_the_cpu(cupy, model_file, name):
    cpu, gpu = both(model_file(name))
    given, ivector = frames(61), np.ones(IVECTOR_DIM, np.float32)
    on_cpu, moved, of_numpy, of_cupy = (model.stream(6) for model in (cpu, cpu, gpu, gpu))
    if name == "ivector":
        on_cpu.set_ivector(ivector)
        of_numpy.set_ivector(cupy.asarray(ivector))
        of_cupy.set_ivector(ivector)
    expected = np.concatenate([on_cpu.feed(given), on_cpu.flush()])
    first = nnetkit.feed_streams({of_numpy: given[:35], of_cupy: cupy.asarray(given[:35])})
    moved.restore(of_cupy.save())
    rest = {of_numpy: given[35:], of_cupy: cupy.asarray(given[35:]), moved: given[35:]}
    last = nnetkit.feed_streams(rest, flush=rest)
    halves = [
        (first[of_numpy], last[of_numpy]),
        (first[of_cupy].get(), last[of_cupy].get()),
        (first[of_numpy], last[moved]),
    ]
    assert_close(list(map(np.concatenate, halves)), [expected] * 3)


def test_cupy_arrays_never_pass_through_the_host(cupy, machine, model_file):
    model, embedder = (nnetkit.load(model_file(n), device="cuda") for n in ("lstm", "xvector"))
    given, stream = cupy.asarray(frames(120)), model.stream(30)
    for _ in range(2):
        machine.counts.clear()
        model(given), embedder.embed(given), stream.feed(given), stream.flush()
    assert machine.counts["bytes to the host"] == machine.counts["bytes to the device"] == 0


def test_threads_and_new_weights(cupy, model_file):
    cpu, gpu = both(model_file("tdnnf"), gpu_batch_frames=50)
    bias = np.arange(5, dtype=np.float32)
    cpu.set_weights({"output.affine.bias": bias})
    gpu.set_weights({"output.affine.bias": cupy.asarray(bias)})
    given = [frames(length) for length in LENGTHS]
    with ThreadPoolExecutor(3) as pool:
        assert_close(list(pool.map(gpu, given)), cpu(given))


def test_calls_on_different_cuda_streams_do_not_race_for_the_arena(cupy, model_file):
    cpu, gpu = both(model_file("tdnnf"))
    given, outputs = [frames(40, seed) for seed in range(4)], []
    cupy.cuda.get_current_stream().synchronize()
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in given]
    for stream, each in zip(streams, given):
        with stream:
            outputs.append(gpu(cupy.asarray(each)))
    for stream in reversed(streams):
        stream.synchronize()
    assert_close([each.get() for each in outputs], cpu(given))


def test_a_model_on_another_gpu(cupy, machine, model_file):
    machine.devices = 2
    cupy.cuda.runtime.setDevice(0)
    cpu, given = nnetkit.load(model_file("lstm")), frames(30)
    gpu = nnetkit.load(model_file("lstm"), device="cuda:1")
    stream = gpu.stream(6)
    outputs = [gpu(cupy.asarray(given)), stream.feed(cupy.asarray(given)), stream.flush()]
    assert {each.device_number for each in outputs} == {1}
    assert_close([outputs[0].get()], [cpu(given)])
    assert cupy.cuda.runtime.getDevice() == 0


def test_a_model_on_another_gpu_makes_no_context_on_the_first(cupy, machine, model_file):
    machine.devices, machine.contexts = 2, frozenset()

    def work():
        model = nnetkit.load(model_file("lstm"), device="cuda:1")
        return model(frames(30)), model.stream(6).feed(frames(30))

    with ThreadPoolExecutor(1) as pool:  # a thread that has used no GPU
        whole, streamed = pool.submit(work).result()
    assert_close([streamed], [whole[: len(streamed)]])
    assert machine.contexts == {1}


def test_an_old_cupy_is_refused(cupy, machine, monkeypatch, model_file):
    monkeypatch.setattr(cupy, "__version__", "13.6.0")
    with pytest.raises(nnetkit.NnetkitError, match=r"13\.6\.0, and 14 is needed"):
        nnetkit.load(model_file("lstm"), device="cuda")


def test_mistakes_in_python(cupy, model_file):
    path = model_file("tdnnf")
    cpu, gpu = both(path)
    broken = frames(9)
    broken[4, 2] = np.inf
    for call, message in (
        (lambda: cpu(cupy.asarray(frames(9))), "load it with device='cuda'"),
        (lambda: gpu(cupy.asarray(broken)), "hold inf at row 4, column 2"),
        (lambda: nnetkit.load(path, device="gpu"), "use cpu, cuda or cuda:N"),
        (lambda: nnetkit.load(path, device="cuda:99"), "no CUDA device 99"),
        (lambda: nnetkit.load(path, device="cuda", precision="int8"), "no precision 'int8'"),
        (lambda: nnetkit.load(path, precision="tf32"), "tf32 needs a GPU"),
    ):
        with pytest.raises(nnetkit.NnetkitError, match=message):
            call()


@pytest.fixture
def words(model_file, features):
    return model_file("tdnnf"), features, "ark:out"


@pytest.mark.parametrize("lacking", ["cupy", "device"])
def test_without_a_gpu(request, monkeypatch, tool, error_of, words, lacking):
    if lacking == "cupy":
        monkeypatch.setitem(sys.modules, "cupy", None)
        reason = "CuPy is not installed; install it with pip install 'nnetkit[gpu]'"
    else:
        request.getfixturevalue("machine").devices = 0
        reason = "CuPy is installed, but there is no CUDA device (cudaErrorNoDevice)"
    for choice in ("yes", "wait"):
        line = error_of("nnet-compute", f"--use-gpu={choice}", *words)
        assert f"--use-gpu={choice}: {reason}" in line
    log = tool("nnet-compute", "--use-gpu=optional", "--precision=tf32", *words).stderr
    assert log.count(f"The CPU is used, since {reason}") == 1 and "Done 6" in log


def test_busy_gpus(machine, seats, monkeypatch, tool, error_of, words):
    machine.devices, machine.busy = 2, {0, 1}
    assert "no CUDA device is free" in error_of("nnet-compute", "--use-gpu=yes", *words)
    frees = iter([None, None, 1])
    monkeypatch.setattr("time.sleep", lambda _: machine.busy.discard(next(frees)))
    log = tool("nnet-compute", "--use-gpu=wait", *words).stderr
    assert log.count("trying again") == 1 and "Using GPU 1" in log


def test_a_gpu_that_others_have_filled(cupy, machine, monkeypatch, tool, error_of, words):
    from nnetkit.backends.cuda import blas

    def fail():
        raise cupy.cuda.runtime.CUDARuntimeError(2)

    blas.library.cache_clear()
    monkeypatch.setattr(cupy.cuda, "get_cublas_handle", fail)
    line = error_of("nnet-compute", "--use-gpu=yes", *words)
    assert "out of memory" in line and "what else uses it" in line and "install" not in line
    assert "The CPU is used" in tool("nnet-compute", "--use-gpu=optional", *words).stderr


def test_running_out_of_memory_names_the_option_that_helps(machine, tool, error_of, words):
    machine.largest_allocation = 100_000
    with nnetkit.TableWriter("in.ark") as writer:
        writer.write("long", frames(2000))
    line = error_of("nnet-compute", "--use-gpu=yes", "--gpu-batch-frames=2000", *words)
    assert "the GPU is out of memory" in line and "lower --gpu-batch-frames" in line
    tool("nnet-compute", "--use-gpu=yes", "--gpu-batch-frames=200", *words)


def test_the_cpu_path_does_not_import_cupy(shell, tmp_path, words):
    (tmp_path / "cupy.py").write_text("open('imported', 'w').close(); raise ImportError('broken')")
    arguments = " ".join(map(str, words))
    shell(f"PYTHONPATH=. nnet-compute {arguments}; test ! -e imported")
    log = shell(f"PYTHONPATH=. nnet-compute --use-gpu=yes {arguments}", code=1).stderr
    assert "CuPy cannot be loaded (broken)" in log
