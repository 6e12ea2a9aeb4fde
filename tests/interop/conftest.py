import platform

import pytest

from interop.image import build_image


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("the guests run this machine's programs, and are x86-64")
    return build_image(tmp_path_factory.mktemp("guest"))
