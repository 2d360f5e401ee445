from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnetkit
from nnetkit.export.graph import OnnxGraph
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import StoredModel
from tests.support.networks import (
    IVECTOR_DIM,
    LAYERS,
    frames,
    nnet_from_config,
    one_pass,
    small_model,
)

onnx = pytest.importorskip("onnx", reason="needs the extra 'export'")
onnxruntime = pytest.importorskip("onnxruntime", reason="needs ONNX Runtime")
from nnetkit.export.exporting import export_onnx  # noqa: E402
from nnetkit.export.verify import largest_error, run_stream  # noqa: E402

IVECTOR = frames(1, dim=IVECTOR_DIM)
FROZEN = """input-node name=input dim=8
component name=c type=TanhComponent dim=8
component-node name=a component=c input=Sum(Offset(input, 1), IfDefined(Offset(a, -1)))
output-node name=output input=a
"""
FROZEN_2 = """input-node name=input dim=8
output-node name=output input=Sum(input, IfDefined(Offset(input, 3)))
"""


def session_of(tool, model, *options):
    tool("nnet-export", "--check=false", *options, model, "out.onnx")
    onnx.checker.check_model("out.onnx", full_check=True)
    assert {node.domain for node in onnx.load("out.onnx").graph.node} == {""}
    return onnxruntime.InferenceSession("out.onnx")


def expected(name, length, step):
    ivector = IVECTOR[0] if name == "ivector" else None
    return one_pass(small_model(name).nnet, frames(length), step, ivector)


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("name", [name for name in LAYERS if name != "xvector"])
def test_onnx_runtime_gives_our_output(tool, model_file, name, step):
    session = session_of(tool, model_file(name), f"--frame-subsampling-factor={step}")
    more = {"ivector": IVECTOR} if name == "ivector" else {}
    for length in (1, 50, 301):
        (got,) = session.run(["output"], {"input": frames(length), **more})
        assert_allclose(got, expected(name, length, step), atol=1e-4)


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize(
    "name", ["tdnnf", "ivector", "lstm", "gru", "late-recurrence", "cnn", "attention", "framewise"]
)
def test_the_streaming_export_runs_from_its_records(tool, model_file, name, step):
    session = session_of(
        tool, model_file(name), "--streaming", f"--frame-subsampling-factor={step}"
    )
    more = {"ivector": IVECTOR} if name == "ivector" else {}
    for length, size in ((1, 1), (50, 1), (50, 7), (301, 20)):
        got = run_stream(session, np.split(frames(length), range(size, length, size)), more)
        assert_allclose(got, expected(name, length, step), atol=1e-4)


def test_the_frozen_stream_of_version_1_has_todays_layout(tool):
    old = onnxruntime.InferenceSession(str(Path(__file__).with_name("data") / "stream-v1.onnx"))
    Path("frozen.config").write_text(FROZEN)
    tool("nnet-init", "frozen.config", "frozen.raw")
    new = session_of(tool, "frozen.raw", "--streaming", "--frame-subsampling-factor=2")
    metadata = [each.get_modelmeta().custom_metadata_map for each in (old, new)]
    assert metadata[0].keys() == metadata[1].keys() and metadata[1]["nnetkit_format"] == "1"
    pieces = np.split(frames(9), [2, 7])
    assert_allclose(run_stream(old, pieces, {}), run_stream(new, pieces, {}), atol=1e-6)


@pytest.mark.parametrize("step", [1, 2, 3])
@pytest.mark.parametrize("name", ["padded-cnn", "windowed-stats", "lstm"])
def test_a_stream_that_is_told_of_the_end_gives_the_right_last_frames(tool, model_file, name, step):
    options = "--streaming", "--end-input", f"--frame-subsampling-factor={step}"
    session = session_of(tool, model_file(name), *options)
    for length in (1, 2, 3, 4, 48, 49, 50):
        for size in (1, 7):
            got = run_stream(session, np.split(frames(length), range(size, length, size)), {})
            assert_allclose(got, expected(name, length, step), atol=1e-4)


def test_optional_lookahead_is_refused_without_the_end_input(error_of, model_file, tmp_path):
    line = error_of("nnet-export", "--streaming", model_file("padded-cnn"), "out.onnx")
    assert "node 'a.conv' looks ahead" in line and "--end-input" in line
    assert not (tmp_path / "out.onnx").exists()


def test_the_frozen_stream_of_version_2_has_todays_layout(tool):
    old = onnxruntime.InferenceSession(str(Path(__file__).with_name("data") / "stream-v2.onnx"))
    Path("frozen.config").write_text(FROZEN_2)
    tool("nnet-init", "frozen.config", "frozen.raw")
    options = "--streaming", "--end-input", "--frame-subsampling-factor=2"
    new = session_of(tool, "frozen.raw", *options)
    assert [each.name for each in old.get_inputs()] == [each.name for each in new.get_inputs()]
    wanted = one_pass(nnet_from_config(FROZEN_2), frames(10), 2)
    for session in (old, new):
        assert session.get_modelmeta().custom_metadata_map["nnetkit_format"] == "2"
        assert_allclose(run_stream(session, np.split(frames(10), [2, 7]), {}), wanted, atol=1e-6)


def test_the_xvector_export_pads_as_the_tool_does(tool, model_file):
    session, model = session_of(tool, model_file("xvector")), nnetkit.load("xvector.raw")
    for length in (1, 50, 301):
        (got,) = session.run(None, {"input": frames(length)})
        assert_allclose(got, [model.embed(frames(length))], atol=1e-4)


@pytest.mark.parametrize(
    "descriptor",
    [
        "Append(Round(Offset(input, 1), 3), Const(2, 3))",
        "Switch(input, Scale(-1, Offset(input, 2)), Offset(input, -1))",
        "Sum(input, Failover(Offset(input, -4), IfDefined(Offset(input, 3))))",
        "Sum(input, ReplaceIndex(input, t, 0))",
    ],
)
def test_every_descriptor_function_is_exported(descriptor):
    nnet = nnet_from_config(
        f"input-node name=input dim=8\noutput-node name=output input={descriptor}"
    )
    session = onnxruntime.InferenceSession(export_onnx(nnet, 2, False, 0, False))
    for length in (1, 12):
        (got,) = session.run(None, {"input": frames(length)})
        assert_allclose(got, one_pass(nnet, frames(length), 2), atol=1e-6)


def test_every_component_of_kaldis_cases_is_exported(shared):
    paths = sorted(shared.glob("kaldi-cases/zoo/*/model.raw"))
    assert paths
    for path in paths:
        assert export_onnx(load_model(str(path)).nnet, 1, False, 0, check=True)


def test_the_self_check_notices_a_wrong_graph():
    data = export_onnx(small_model("tdnnf").nnet, 1, False, 0, False)
    assert largest_error(data, lambda given, _: one_pass(small_model("tdnnf").nnet, given)) < 1e-5
    with pytest.raises(nnetkit.NnetkitError, match="differs"):
        largest_error(data, lambda given, _: one_pass(small_model("lstm").nnet, given))


def test_what_cannot_be_exported_is_named_and_leaves_no_file(error_of, model_file, tmp_path):
    assert "node 'back." in error_of("nnet-export", "--streaming", model_file("blstm"), "out.onnx")
    config = """input-node name=input dim=2
        component name=c type=NoOpComponent dim=2
        component-node name=a component=c input=Sum(input, IfDefined(Round(Offset(a, -1), 2)))
        output-node name=output input=a"""
    save_model(StoredModel(nnet_from_config(config)), "odd.raw", True)
    assert "cannot export node 'a'" in error_of("nnet-export", "odd.raw", "out.onnx")
    assert not (tmp_path / "out.onnx").exists()


def test_equal_constants_are_stored_once():
    graph = OnnxGraph()
    assert graph.constant([1]) == graph.constant([1]) != graph.constant(1)


@pytest.mark.parametrize("name", ["w.npz", "w.safetensors"])
def test_weights_go_out_and_come_back(tool, error_of, model_file, tmp_path, name):
    tool("nnet-export", model_file("lstm"), name)
    tool("nnet-copy", "--scale=0", "lstm.raw", "zero.raw")
    tool("nnet-copy", f"--set-weights={name}", "zero.raw", "back.raw")
    assert_array_equal(*(nnetkit.load(each)(frames(9)) for each in ("lstm.raw", "back.raw")))
    assert f"{name}: the" in error_of("nnet-copy", f"--set-weights={name}", model_file("gru"), "x")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    assert "cannot be read" in error_of("nnet-copy", f"--set-weights={name}", "zero.raw", "x")
