import os
from contextlib import ExitStack
from unittest.mock import patch

import pytest

from support.parts import Parts


@pytest.fixture
def new_task(scratch):
    """Makes the `Parts` of a task, given its options. Meanwhile this process has the scratch's environment."""
    with patch.dict(os.environ, scratch.env, clear=True), ExitStack() as stack:

        def make(**options):
            parts = Parts(scratch, **options)
            stack.enter_context(parts.stack)
            return parts

        yield make


@pytest.fixture
def parts(new_task):
    return new_task()
