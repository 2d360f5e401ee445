"""nnet-compute, nnet-run, nnet-stream and nnet-xvector-compute."""

import re
import select
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nnetkit
from nnetkit.compiler.compile import compile_computation
from nnetkit.compiler.context import network_context
from nnetkit.compiler.requests import chunk_request
from nnetkit.computation.program import Program
from nnetkit.nnet.loading import load_model_to_run
from nnetkit.runtime import inference
from nnetkit.runtime.backends import make_backend
from nnetkit.runtime.batching import short_utterances
from nnetkit.runtime.program_runner import ProgramRunner
from tests.support.networks import IVECTOR_DIM, frames, one_pass, plainly, small_model

LENGTHS = [1, 2, 49, 50, 51, 52, 130, 7, 1700]
TABLES = ("ark:feats.ark", "ark:out.ark")


def write(name, values, kind="matrix"):
    with nnetkit.TableWriter(name, kind) as writer:
        for number, value in enumerate(values):
            writer.write(f"u{number}", value)


def read(name="out.ark", kind="matrix"):
    return [value for _, value in nnetkit.TableReader(name, kind)]


def assert_all_close(got, expected, tolerance=1e-4):
    for a, b in zip(got, expected, strict=True):
        assert_allclose(a, b, atol=tolerance, rtol=tolerance)


def chunk_by_chunk(nnet, features, size, step, extra):
    left, right = np.add(network_context(nnet), extra)
    chunks = []
    for start in range(0, len(features), size):
        outputs = range(start, min(start + size, len(features)), step)
        chunks.append(
            plainly(nnet, range(start - left, outputs[-1] + right + 1), outputs, features)
        )
    return np.concatenate(chunks)


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("name", ["tdnnf", "cnn", "attention", "framewise"])
def test_joined_utterances_do_not_disturb_each_other(tool, model_file, name, step):
    write("feats.ark", map(frames, LENGTHS))
    tool("nnet-compute", f"--frame-subsampling-factor={step}", model_file(name), *TABLES)
    assert_all_close(read(), [one_pass(small_model(name).nnet, frames(n), step) for n in LENGTHS])


@pytest.mark.parametrize("step", [1, 2, 3])
@pytest.mark.parametrize("name", ["tdnnf", "cnn", "attention", "ivector"])
def test_short_utterances_skip_their_padding(model_file, monkeypatch, name, step):
    monkeypatch.setattr(short_utterances, "_WORK_WORTH_COMPILING", 0)
    monkeypatch.setattr(inference, "FRAMES_PER_BATCH", 60)
    shapes, real = [], inference._plan
    monkeypatch.setattr(inference, "_plan", lambda *given: shapes.append(given[-1]) or real(*given))
    lengths = [1, 2, 14, 15, 100, 13, 14, 15, *[1] * 40, 9, 14]
    features = [frames(length, seed) for seed, length in enumerate(lengths)]
    ivectors = frames(len(lengths), dim=IVECTOR_DIM) if name == "ivector" else [None] * len(lengths)
    got = nnetkit.load(model_file(name))(features, ivectors=ivectors, frame_subsampling_factor=step)
    nnet = small_model(name).nnet
    assert_all_close(got, [one_pass(nnet, x, step, v) for x, v in zip(features, ivectors)])
    assert {shape.pads_itself for shape in shapes} == {False, True}


def test_large_weights_are_read_in_place(tool, tmp_path):
    config = "input name=input dim=8\nrelu-layer name=a dim=300\nrelu-layer name=b dim=300\n"
    (tmp_path / "net.xconfig").write_text(config + "output name=output")
    tool("nnet-init", "net.xconfig", "net.raw")
    write("feats.ark", [frames(9)])
    tool("nnet-compute", "net.raw", *TABLES)
    assert not load_model_to_run("net.raw").nnet.tensor("b.affine", "weights").flags.writeable
    assert_all_close(read(), [nnetkit.load("net.raw")(frames(9))], 0)


@pytest.mark.parametrize("name", ["lstm", "blstm", "padded-cnn", "windowed-stats"])
def test_batched_chunks_equal_chunks_run_alone(tool, model_file, name):
    lengths, nnet = [1, 12, 13, 40, 7, 25], small_model(name).nnet
    write("feats.ark", map(frames, lengths))
    options = "--frames-per-chunk=12 --extra-left-context=5 --extra-right-context=2"
    tool(
        "nnet-compute", *options.split(), "--frame-subsampling-factor=3", model_file(name), *TABLES
    )
    assert_all_close(read(), [chunk_by_chunk(nnet, frames(n), 12, 3, (5, 2)) for n in lengths])


@pytest.mark.parametrize("name", ["tdnnf", "lstm"])
def test_threads_give_the_same_bytes(tool, model_file, tmp_path, name):
    write("feats.ark", map(frames, LENGTHS * 4))
    tool("nnet-compute", model_file(name), *TABLES)
    tool("nnet-compute", "--num-threads=3", model_file(name), "ark:feats.ark", "ark:three.ark")
    assert (tmp_path / "three.ark").read_bytes() == (tmp_path / "out.ark").read_bytes()


@pytest.mark.parametrize("options", ["", "--num-sequences=3", "--num-sequences=3 --training"])
@pytest.mark.parametrize("name", ["tdnnf", "lstm"])
def test_the_piped_tools_equal_nnet_compute(tool, shell, model_file, name, options):
    write("feats.ark", map(frames, LENGTHS))
    chain, model = "--frame-subsampling-factor=3", model_file(name)
    shell(
        f"nnet-compile {chain} {options} {model} - | nnet-optimize - - |"
        "nnet-run - ark:feats.ark ark:piped.ark"
    )
    tool("nnet-compute", chain, model, *TABLES)
    assert_all_close(read("piped.ark"), read())


@pytest.mark.parametrize("options", [[], ["--num-sequences=3", "--training"]])
@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("name", ["blstm", "padded-cnn", "windowed-stats"])
def test_a_program_that_looks_ahead_sees_where_the_utterance_ends(
    tool, model_file, name, step, options
):
    lengths, nnet = [1, 12, 13, 40, 7, 25, 13], small_model(name).nnet
    write("feats.ark", map(frames, lengths))
    sizes = "--num-frames=12", f"--frame-subsampling-factor={step}", "--extra-right-context=1"
    tool("nnet-compile", *sizes, *options, model_file(name), "program")
    tool("nnet-run", "--profile", "program", *TABLES)
    assert_all_close(read(), [chunk_by_chunk(nnet, frames(n), 12, step, (0, 1)) for n in lengths])


def test_a_training_program_runs_without_its_dropout(tool, tmp_path):
    layer = "relu-batchnorm-dropout-layer name=a dim=16 dropout-proportion=0.5"
    (tmp_path / "net.xconfig").write_text(f"input name=input dim=8\n{layer}\noutput name=output")
    write("feats.ark", map(frames, [30, 70]))
    tool("nnet-init", "net.xconfig", "net.raw")
    tool("nnet-compile", "--training", "net.raw", "program")
    tool("nnet-run", "program", *TABLES)
    assert_all_close(read(), nnetkit.load("net.raw")([frames(30), frames(70)]))


def test_a_program_whose_chunk_breaks_the_networks_period_is_refused():
    model = small_model("windowed-stats")
    request = chunk_request(model.nnet, 10)
    program = Program(model, request, compile_computation(model.nnet, request), 1)
    with pytest.raises(nnetkit.NnetkitError, match="modulo 3, but the program's chunk has 10"):
        ProgramRunner(program, make_backend(model.nnet))


@pytest.mark.parametrize(("size", "step"), [(1, 1), (6, 3)])
@pytest.mark.parametrize(
    "name",
    ["tdnnf", "lstm", "gru", "cnn", "late-recurrence", "framewise", "padded-cnn", "windowed-stats"],
)
def test_a_looped_program_equals_one_pass(tool, model_file, name, size, step):
    write("feats.ark", map(frames, [1, 8, 61]))
    expected = [one_pass(small_model(name).nnet, frames(n), step) for n in [1, 8, 61]]
    sizes = f"--num-frames={size}", f"--frame-subsampling-factor={step}"
    tool("nnet-compile", "--looped", *sizes, model_file(name), "plain")
    tool("nnet-optimize", "--check", "--binary=false", "plain", "optimized")
    for program in ("plain", "optimized"):
        tool("nnet-run", program, *TABLES)
        assert_all_close(read(), expected)


@pytest.mark.parametrize("size", [6, 30, 3000])
def test_each_chunk_takes_the_online_ivector_of_its_middle(model_file, size):
    lengths, nnet = [1, 31, 64, 100, 29] * 3, small_model("ivector").nnet
    ivectors = [frames(-(-length // 10), seed, IVECTOR_DIM) for seed, length in enumerate(lengths)]
    options = {"ivectors": ivectors, "frames_per_chunk": size, "frame_subsampling_factor": 3}
    got = nnetkit.load(model_file("ivector"))(list(map(frames, lengths)), **options)
    for output, length, rows in zip(got, lengths, ivectors, strict=True):
        for start in range(0, length, size):
            times = range(start, min(start + size, length), 3)
            ivector = rows[(times[0] + times[-1]) // 2 // 10]
            expected = plainly(
                nnet, range(start - 4, times[-1] + 5), times, frames(length), ivector
            )
            assert_allclose(output[start // 3 :][: len(times)], expected, atol=1e-4)


def test_nnet_stream_takes_ivectors(tool, model_file):
    ivectors = frames(2, dim=IVECTOR_DIM)
    write("feats.ark", map(frames, [5, 44]))
    write("ivectors.ark", ivectors, "vector")
    options = "--frames-per-chunk=7", "--frame-subsampling-factor=3", "--ivectors=ark:ivectors.ark"
    tool("nnet-stream", *options, model_file("ivector"), *TABLES)
    nnet = small_model("ivector").nnet
    assert_all_close(read(), [one_pass(nnet, frames(n), 3, v) for n, v in zip([5, 44], ivectors)])


def test_xvectors_average_their_chunks_and_name_short_utterances(tool, model_file):
    nnet = small_model("xvector").nnet
    write("feats.ark", map(frames, [3000, 20, 2030]))
    options = "--chunk-size=2000", "--min-chunk-size=25", "--pad-input=false"
    log = tool("nnet-xvector-compute", *options, model_file("xvector"), *TABLES).stderr

    def averaged(features):
        parts = np.split(features, [2000])
        vectors = [plainly(nnet, range(len(part)), range(1), part)[0] for part in parts]
        return np.average(vectors, axis=0, weights=list(map(len, parts)))

    assert_all_close(read(kind="vector"), [averaged(frames(3000)), averaged(frames(2030))])
    assert "'u1' is skipped: 20 frames" in log
    assert "Done 2 utterances, failed for 1" in log


def test_the_profile_has_a_rate_for_each_layer(tool, model_file):
    write("feats.ark", [frames(100)])
    tool("nnet-compile", model_file("tdnnf"), "program")
    lines = tool("nnet-run", "--profile", "program", *TABLES).stderr.splitlines()
    rates = {line.split()[0]: line.split()[-1] for line in lines}
    for name in ("a.affine", "c.linear", "total"):
        assert re.fullmatch(r"\d+\.\d", rates[name])  # not the dash of a layer that was not timed


@pytest.mark.parametrize(("precision", "limit"), [("bf16", 0.02), ("int8", 0.05)])
def test_lower_precision_stays_close(tool, model_file, precision, limit):
    write("feats.ark", [frames(100)])
    tool("nnet-compute", f"--precision={precision}", model_file("tdnnf"), *TABLES)
    expected = one_pass(small_model("tdnnf").nnet, frames(100))
    assert np.linalg.norm(read()[0] - expected) < limit * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("name", "features", "options", "message"),
    [
        ("tdnnf", frames(9, dim=7), "", "feats.ark: utterance 'u0': the features have dimension 7"),
        ("tdnnf", frames(9) * np.inf, "", "'u0': the features hold"),
        ("tdnnf", frames(0), "", "no utterance was done"),
        ("tdnnf", frames(9), "--frames-per-chunk=0", "bad value in '--frames-per-chunk=0'"),
        ("tdnnf", frames(9), "--use-priors", "tdnnf.raw: --use-priors needs an acoustic model"),
        (
            "tdnnf",
            frames(9),
            "--online-ivectors=ark:i.ark --online-ivector-period=10",
            "takes none",
        ),
        ("ivector", frames(9), "", "i-vectors of dimension 3, but none are given"),
        ("ivector", frames(9), "--online-ivectors=ark:i.ark", "needs --online-ivector-period"),
        (
            "ivector",
            frames(300),
            "--online-ivectors=ark:i.ark --online-ivector-period=10",
            "'u0': its 2 online i-vectors cover 20 frames, but it has 300",
        ),
    ],
)
def test_bad_input_is_named(error_of, model_file, tmp_path, name, features, options, message):
    write("feats.ark", [features])
    write("i.ark", [frames(2, dim=IVECTOR_DIM)])
    assert message in error_of("nnet-compute", *options.split(), model_file(name), *TABLES)
    assert not (tmp_path / "out.ark").exists()


def test_output_is_not_held_back_while_the_input_pauses(model_file):
    command = [
        sys.executable,
        "-m",
        "nnetkit",
        "nnet-compute",
        model_file("tdnnf"),
        "ark:-",
        "ark,t:-",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"first [\n 1 2 3 4 5 6 7 8 ]\n")
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 60)[0]
        assert process.stdout.readline().startswith(b"first")
        process.stdin.close()
        process.stdout.read()
    assert process.returncode == 0


def test_the_digits_model_gives_kaldis_numbers_from_audio(shared, shell, tmp_path):
    model = shared / "digits-model"
    expected = dict(iter(nnetkit.TableReader(model / "nnet3-compute-10.ark")))
    recordings = shared / "corpora/fsdd/recordings"
    (tmp_path / "wav.scp").write_text("".join(f"{k} {recordings}/{k}.wav\n" for k in expected))
    shell(
        f"nnet-compile --frame-subsampling-factor=3 {model}/final.mdl - | nnet-optimize - program;"
        f"compute-mfcc-feats --config={model}/mfcc.conf scp:wav.scp ark:- |"
        "nnet-run program ark:- ark:out.ark"
    )
    for got, wanted in zip(read(tmp_path / "out.ark"), expected.values(), strict=True):
        assert_allclose(got, wanted, atol=1e-3, rtol=0)


def test_a_network_without_pooling_gives_no_xvectors(error_of, model_file):
    write("feats.ark", [frames(200)])
    line = error_of("nnet-xvector-compute", model_file("tdnnf"), *TABLES)
    assert f"{model_file('tdnnf')}: the network does not pool over time" in line
