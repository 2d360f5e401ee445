"""Kaldi's recorded cases, through the tools in bin/."""

import re

import pytest

GROUPS = ["core", "models", "tables", "features", "zoo", "xconfig", "training", "chain"]


@pytest.mark.parametrize("group", GROUPS)
def test_every_case_passes(group, shared, shell):
    cases = shared / "kaldi-cases" / group
    count = len(list(cases.glob("*/case.json")))
    assert count
    report = shell(f"python '{shared}/tools/conformance' '{cases}'").stdout
    assert re.search(rf"\b{count}/{count} cases pass", report)
