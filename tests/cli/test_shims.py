import os
import subprocess


def test_a_shim_runs_with_nothing_of_ours_on_the_path(tool, model_file, tmp_path):
    tool("shims", "my shims")
    tool("shims", "--all", "my shims")
    (tmp_path / "numpy.py").write_text("raise SystemExit('a file of the recipe was imported')")
    environment = {"PATH": f"{tmp_path}/my shims:/usr/bin:/bin"}
    info = subprocess.check_output(["nnet3-info", model_file("tdnnf")], env=environment, text=True)
    assert "left-context: 5" in info
    assert {"nnet3-compute", "copy-feats"} <= set(os.listdir("my shims"))


def test_kaldis_own_programs_are_not_overwritten(error_of, tmp_path):
    (tmp_path / "nnet3-train").write_bytes(b"\x7fELF")
    assert "nnet3-train exists" in error_of("shims", ".")
    assert os.listdir() == ["nnet3-train"]
