"""The same cases on builds outside the extension: for ARM under QEMU, and with sanitizers."""

import os
import shutil

import pytest

from nnetkit.backends.cpu.builds import available_builds
from tests.support import primitive_cases as cases
from tests.support.native_driver import build_driver, driver_results

CACHES = [cases.SMALL_CACHE, 262_144]


@pytest.fixture(scope="module")
def arm_driver(tmp_path_factory):
    compiler = "aarch64-linux-gnu-gcc"
    if not (shutil.which(compiler) and shutil.which("qemu-aarch64")):
        pytest.skip("needs Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross")
    return build_driver(tmp_path_factory.mktemp("arm"), compiler, "-O2", "-static")


@pytest.fixture(scope="module")
def sanitized_driver(tmp_path_factory):
    compiler = os.environ.get("NNETKIT_SANITIZE")
    if not compiler:
        pytest.skip("slow: set NNETKIT_SANITIZE to a C compiler")
    flags = ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    return build_driver(tmp_path_factory.mktemp("sanitized"), compiler, *flags)


@pytest.mark.parametrize("make", cases.MAKERS, ids=lambda make: make.__name__)
def test_neon(arm_driver, make):
    case = cases.many_uses(make)
    command = ["qemu-aarch64", "-cpu", "cortex-a53", arm_driver, "neon", CACHES[1]]
    case.assert_near_reference(driver_results(case, command))


@pytest.mark.parametrize(
    ("cpu", "build", "make"),
    [
        ("cortex-a53", "neon", cases.large_products),
        ("cortex-a53", "neon-int8", cases.exact_in_eight_bits),
        ("max", "neon-dot", cases.exact_in_eight_bits),
    ],
)
def test_neon_products(arm_driver, cpu, build, make):
    case = make()
    command = ["qemu-aarch64", "-cpu", cpu, arm_driver, build, cases.SMALL_CACHE]
    case.assert_near_reference(driver_results(case, command))


@pytest.mark.parametrize("build", available_builds(), ids=lambda build: build.name)
def test_with_sanitizers(sanitized_driver, build, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    chosen = [cases.exact_in_eight_bits()]
    if build.precision == "fp32":
        chosen = [cases.large_products(), *map(cases.many_uses, cases.MAKERS)]
    for case in chosen:
        for cache in CACHES:
            case.assert_near_reference(driver_results(case, [sanitized_driver, build.name, cache]))
