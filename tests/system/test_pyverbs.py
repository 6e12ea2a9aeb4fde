"""rdma-core's own test suite, on an RNIC whose tap gives the CM's tests the interface that they look for."""
import gzip
import os
import re
from pathlib import Path

import pytest

from harness import RNIC, SPINDRIFT
from harness.namespace import Namespace

SUITE = "usr/share/doc/rdma-core/tests"
FOR_OTHER_HARDWARE = ("test_mlx5", "test_efa", "test_cuda")


def unpack_suite(lab):
    source = Path("/") / SUITE
    # Slim images tell dpkg to leave out /usr/share/doc.
    if not (source / "run_tests.py").exists():
        lab.run("apt-get", "download", "python3-pyverbs")
        lab.run("dpkg-deb", "--extract", next(lab.folder.glob("python3-pyverbs_*.deb")), "package")
        source = lab.folder / "package" / SUITE
    folder = lab.folder / "tests"
    folder.mkdir()
    for file in source.glob("*.py*"):
        if not file.name.startswith(FOR_OTHER_HARDWARE) and file.is_file():
            text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            (folder / file.name.removesuffix(".gz")).write_bytes(text)
    return folder


@pytest.mark.root
def test_the_generic_suite_has_no_failure_and_at_least_105_passes(lab):
    suite = unpack_suite(lab)
    namespace = Namespace(lab)
    rnic = lab.daemon([*namespace.enter, RNIC], "host0", {
        "port.eth0.device": "net_null0,no-rx=1", "port.eth0.address": "198.18.0.10/24", "port.eth0.tap": "rnic0",
    }).wait_until_polling()
    # Newer suites first ask for the kernel's own RDMA devices, which fails on a kernel that is built without RDMA.
    lab.write("rdma", "#!/bin/sh\necho []\n").chmod(0o755)

    report = lab.run(*namespace.enter, "env", f"PATH={lab.folder}:{os.environ['PATH']}", SPINDRIFT, "exec",
                     "--rnic", "host0", "--", "/usr/bin/python3", "-W", "ignore", suite / "run_tests.py", "-v").stderr

    ran, skipped = map(int, re.search(r"^Ran (\d+) tests.*\n\nOK \(skipped=(\d+)\)$", report, re.MULTILINE).groups())
    print(f"{ran - skipped} of {ran} passed")
    assert ran - skipped >= 105
    assert len(re.findall(r"^test_rdmacm_.* ok$", report, re.MULTILINE)) == 9, "all of the CM's"
    rnic.shut_down()
