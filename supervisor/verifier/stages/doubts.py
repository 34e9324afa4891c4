"""What the change itself gives reason to doubt."""

from .content import inline_tests, patch

STAGES = (inline_tests, patch)
