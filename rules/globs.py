"""Gitignore patterns. Compiling one costs far more than ruling it out, so only those that may match are compiled."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Globs:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [(_longest_plain_stretch(pattern), pattern) for pattern in patterns]

    def match(self, path: str) -> bool:
        likely = tuple(pattern for stretch, pattern in self._patterns if stretch in path)
        return bool(likely) and compiled(likely).match_file(path)


@lru_cache(1024)
def compiled(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns)


def _longest_plain_stretch(pattern: str) -> str:
    """Every path that the pattern matches holds it."""
    return max(re.split(r"[*?/\\]|\[.*\]", pattern.strip().removeprefix("!")), key=len)
