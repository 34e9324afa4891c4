"""What the tests show beyond passing."""

from .new_tests import new_tests

STAGES = (new_tests,)
