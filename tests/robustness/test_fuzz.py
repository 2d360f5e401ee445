"""A quick seeded round of fuzz.py. NNETKIT_FUZZ_ROUNDS makes it longer."""

import pytest

from tests.robustness.fuzz import ROUNDS, outcomes
from tests.robustness.samples import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_is_refused_or_runs(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seen = set()
    for number, outcome in outcomes(kind, range(ROUNDS)):
        if isinstance(outcome, BaseException):
            raise AssertionError(f"input {number} of {kind}") from outcome
        seen.add(outcome)
    assert seen == {"ran", "refused"}
