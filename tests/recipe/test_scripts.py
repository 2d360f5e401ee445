"""The recipes take the names of folders as text, and never run them."""

import pytest

from tests.support.processes import ROOT
from tests.support.tones import write_task


@pytest.mark.parametrize(
    "line",
    [
        "quickstart/run.sh --stage 2 --dir '|touch ran;'",
        "digits/run.sh --stage 1 --config 'touch ran |'",
        "digits/finetune.sh --finetune-config 'touch ran |'",
        "translate/run.sh --corpus '|touch ran;'",
    ],
)
def test_a_name_that_the_tools_would_take_for_a_pipe_is_refused(shell, tmp_path, line):
    assert "cannot contain '|'" in shell(f"'{ROOT}'/recipes/{line}", 1).stderr
    assert not (tmp_path / "ran").exists()


def test_kaldis_runners_get_no_log_name_that_their_shell_would_run(error_of, tmp_path):
    write_task(tmp_path, count=2)
    line = error_of("nnet-train-recipe", "--cmd=run.pl", "task.yaml", "data", "$(touch ran)")
    assert "run.pl would hand" in line and "to a shell" in line
