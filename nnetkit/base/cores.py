"""How many cores this process may keep busy."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress


def usable_cores() -> int:
    """Those that it may run on, or fewer if a container or a queue has given it a quota."""
    affinity = getattr(os, "sched_getaffinity", None)  # macOS has none
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min([cores, *map(math.ceil, cgroup_quotas())])


def cgroup_quotas(
    memberships: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup"
) -> Iterator[float]:
    """In cores, the limit of each control group that holds this process and has one."""
    with suppress(OSError):
        for line in _text(memberships).splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:  # version 2
                root, files = mount, ["cpu.max"]
            elif "cpu" in controllers.split(","):
                root, files = f"{mount}/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            # A parent's limit binds too. In a container, the top one is the container's own.
            names = group.rstrip("/").split("/")
            for depth in range(len(names)):
                folder = os.path.join(root, *names[1 : depth + 1])
                with suppress(OSError):
                    quota, period = " ".join(_text(f"{folder}/{each}") for each in files).split()
                    if quota not in ("max", "-1"):
                        yield int(quota) / int(period)


def _text(path: str) -> str:
    with open(path, errors="surrogateescape") as file:
        return file.read()
