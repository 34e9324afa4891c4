import gc
import signal
from contextlib import closing
from zlib import crc32

import pytest

from support.forking import Forker
from support.scratch import Scratch
from support.users import USERS

# A shell's background job ignores Ctrl-C, and so would every program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(50_000)  # collecting the tests makes many objects, and no garbage


def pytest_addoption(parser):
    parser.addoption("--installed", action="store_true", help="start the installed hguard anew for every command")


def pytest_collection_modifyitems(config, items):
    """So that no core idles, workers get a mix of tests that wait and tests that compute, with no long one last."""

    def place(item):
        share = 0 if item.get_closest_marker("long") else 0.85 if item.get_closest_marker("slow") else 1
        return share * crc32(item.nodeid.encode())

    if hasattr(config, "workerinput"):
        items.sort(key=place)


@pytest.fixture(scope="session")
def forker():
    with closing(Forker()) as made:
        yield made


@pytest.fixture(autouse=True)
def _forking(request, forker):
    is_installed = request.config.getoption("installed") or request.node.get_closest_marker("installed")
    Scratch.forker = None if is_installed else forker


@pytest.fixture
def scratch():
    """An empty home and project, and the installed hguard."""
    with Scratch() as made:
        yield made


@pytest.fixture
def calc(scratch):
    """A git project whose one failing test `support.scratch.FIX` mends."""
    return scratch.with_calculator()


@pytest.fixture
def notes(scratch):
    """A git project with `checks: []`, for tests that need no test runner."""
    return scratch.with_notes()


@pytest.fixture(params=USERS)
def each_user(request):
    """A scratch as root, and another as an ordinary user."""
    with Scratch(request.param) as made:
        yield made
