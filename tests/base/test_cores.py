import os

import pytest

from nnetkit.base import cores

VERSION_1 = "5:memory:/job\n2:cpu,cpuacct:/queue/job\n1:cpuset:/\n"


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000"}, [1.5]),
        ("0::/\n", {"cpu.max": "max 100000"}, []),
        ("0::/a/b\n", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, [2]),
        ("0::/a\n", {"a/cpu.max": "200000 50000", "other/cpu.max": "1000 100000"}, [4]),
        (VERSION_1, version_1("cpu", "-1") | version_1("cpu/queue/job", "300000"), [3]),
        (VERSION_1, version_1("cpu", "50000"), [0.5]),  # a container sees its group as the top
        (None, {}, []),
    ],
)
def test_quotas_are_read_from_the_groups_of_the_process(tmp_path, memberships, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    if memberships:
        (tmp_path / "cgroup").write_text(memberships)
    assert list(cores.cgroup_quotas(str(tmp_path / "cgroup"), str(tmp_path))) == expected


@pytest.mark.parametrize(("quotas", "expected"), [([], 6), ([16], 6), ([4, 2.5], 3), ([0.1], 1)])
def test_the_tightest_limit_counts(monkeypatch, quotas, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setattr(cores, "cgroup_quotas", lambda: quotas)
    assert cores.usable_cores() == expected
