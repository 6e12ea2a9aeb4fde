"""Fixtures for the tests that run the real programs."""
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "system", "interop", "pci")

from harness.lab import Lab  # noqa: E402  (imported late so that its assertions explain themselves)


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def test_data():
    folder = os.environ.get("SPINDRIFT_TEST_DATA")
    if not folder:
        pytest.skip("SPINDRIFT_TEST_DATA is not set")
    return Path(folder).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root, to make network namespaces")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows every command of a failed test, with what it printed."""
    report = (yield).get_result()
    for name, fixture in getattr(item, "funcargs", {}).items():
        if report.failed and report.when != "teardown" and isinstance(fixture, Lab):
            report.sections.append((f"processes of {name}", fixture.transcript()))
