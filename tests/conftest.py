import signal

import pytest

from support.scratch import Scratch
from support.users import USERS

# A shell's background job ignores Ctrl-C, and so would every program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
