import resource
import shutil
from pathlib import Path

import pytest

from nnetkit.base import log
from tests.robustness import workspace


@pytest.fixture(scope="session")
def good_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        workspace.fill()
    log.configure("nnetkit", -1)
    return folder


@pytest.fixture
def files(good_files, tmp_path, monkeypatch):
    """A copy of the workspace, as the working folder."""
    shutil.copytree(good_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def memory_cap():
    """4 GB more than the process has mapped."""
    sizes = Path("/proc/self/statm")
    if not sizes.exists():
        pytest.skip("needs Linux")
    mapped = int(sizes.read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 4 * 10**9, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)
