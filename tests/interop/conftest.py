import platform

import pytest

from harness.lab import Lab
from interop.guest import Guests
from interop.image import build_image


@pytest.fixture(scope="package")
def guest_lab():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="package")
def guests(guest_lab):
    if platform.machine() != "x86_64":
        pytest.skip("the guests run this machine's programs, and are x86-64")
    return Guests(guest_lab, build_image(guest_lab.folder))
