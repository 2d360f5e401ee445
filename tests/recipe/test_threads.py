import pytest

from nnetkit.base.threads import current_threads
from nnetkit.jobs.launch import threads_of_a_job
from nnetkit.recipe import driver
from nnetkit.recipe.checkpoints import Checkpoints
from tests.support.runs import result


def test_a_run_resumes_with_another_number_of_threads(task, train, monkeypatch):
    train("whole", "--train.epochs=2", "--num-threads=1")
    commit, counts = Checkpoints.commit, []

    def commit_and_stop_once(checkpoints, number, *position, **more):
        commit(checkpoints, number, *position, **more)
        counts.append(current_threads().count)
        if number == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "commit", commit_and_stop_once)
    monkeypatch.setattr(driver, "usable_cores", lambda: 3)
    train("broken", "--train.epochs=2", "--num-threads=2", code=130)
    assert "resuming" in train("broken", "--train.epochs=2")
    assert (counts[0], counts[-1]) == (2, 3)
    assert result(task / "broken") == result(task / "whole")
    assert "must be from 1" in train("other", "--num-threads=-1", code=1)


@pytest.mark.parametrize(
    ("cmd", "jobs", "threads"),
    [
        ("nnet-jobs", 2, 4),
        ("nnet-jobs", 9, 1),
        ("utils/run.pl --mem 2G", 3, 2),
        ("nnet-jobs --scheduler tls://head:8786", 2, 1),
        ("nnet-jobs --cluster=slurm --num-threads=6", 2, 6),
        ("queue.pl", 2, 1),
        ("queue.pl -pe smp 3", 2, 3),
        ("slurm.pl --num-threads 5", 2, 5),
    ],
)
def test_jobs_share_this_machine_and_take_only_what_they_reserve_elsewhere(cmd, jobs, threads):
    assert threads_of_a_job(cmd, jobs, 8) == threads
