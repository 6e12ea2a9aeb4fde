"""Fixtures for the tests of what is installed, and of pages."""
import pytest

from harness import BUILD
from harness.browser import Chromium, Firefox
from harness.lab import Lab


@pytest.fixture(scope="module")
def shelf():
    """A folder that the tests of one file share, and that any user can read."""
    with Lab() as lab:
        lab.folder.chmod(0o755)
        yield lab


@pytest.fixture(scope="module")
def installed(shelf):
    """A prefix with what `./dev install` would put there. Nothing is compiled."""
    tree = shelf.folder / "from meson"
    shelf.run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tree)
    return next(tree.rglob("bin/spindrift")).parents[1]


@pytest.fixture(scope="module", params=[Chromium, Firefox])
def browser(request):
    with Lab() as lab:
        browser = request.param(lab)
        yield browser
        browser.close()
