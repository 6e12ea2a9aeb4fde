"""The demo verifies its transfers, compares load balancers, shares a machine, and leaves nothing behind."""
import re
import signal
from pathlib import Path

import pytest

from harness import ROOT


@pytest.fixture
def scratch(lab):
    lab.environment["TMPDIR"] = str(lab.folder / "tmp")
    (lab.folder / "tmp").mkdir()
    return lab.folder / "tmp"


def test_two_demos_at_once(lab, scratch):
    demos = [lab.start(ROOT / "scripts/demo.sh") for _ in range(2)]

    for demo in demos:
        assert demo.wait() == 0
        clean, lossy = re.findall(r"Verified all 524,288,000 bytes .* Gb/s \(([\d,]+) frames lost", demo.stdout)
        assert clean == "0" and lossy != "0"
        times = {name: float(time) for name, time in re.findall(r"^(\w+) +ring +1 ok +([\d.]+)", demo.stdout, re.M)}
        assert list(times) == ["ecmp", "random", "themis"]
        assert times["themis"] < min(times["ecmp"], times["random"])
    assert list(scratch.iterdir()) == []


def test_interrupted_demo_cleans_up(lab, scratch):
    demo = lab.start(ROOT / "scripts/demo.sh")
    demo.wait_for_output("polling")
    children = Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split()

    assert demo.stop(signal.SIGINT) == 130

    assert children and not any(Path("/proc", child).exists() for child in children)
    assert list(scratch.iterdir()) == []
