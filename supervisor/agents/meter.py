"""Counting tokens from a program's transcript, for those whose output tells them only at the end."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...sandbox.files import read_part_inside
from .base import Launch, Usage
from .fields import parse

Reading = tuple[str, Usage]
"""What has been spent in all under one key, such as a message's id. Transcripts repeat and revise their entries."""

# The agent writes its transcripts, so it must not be able to make them costly to read.
_PIECE, _MOST_PIECES, _MOST_KEYS, _MOST_FILES = 2 << 20, 64, 100_000, 200


class Meter:
    def __init__(self, launch: Launch, read_entry: Callable[[Mapping[str, Any]], Reading | None]) -> None:
        self._launch = launch
        self._read_entry = read_entry
        self._offsets: dict[Path, int] = {}
        self._seen: dict[int, Usage] = {}

    def follow(self, transcript: str) -> None:
        """`transcript` is a path as seen inside. One outside the private home is ignored."""
        path, home = Path(transcript), self._launch.home_inside
        is_inside = home in path.parents and ".." not in path.parts and transcript.isprintable()
        if is_inside and len(self._offsets) < _MOST_FILES:
            self._offsets.setdefault(path.relative_to(home), 0)

    def poll(self) -> list[Usage]:
        """What was spent since the last call."""
        spent = []
        for line in self._new_lines():
            if b"oken" in line and len(self._seen) < _MOST_KEYS and (reading := self._read_entry(parse(line))):
                spent += self.note(*reading)
        return spent

    def _new_lines(self) -> Iterator[bytes]:
        pieces_left = _MOST_PIECES
        for path in self._offsets:
            while pieces_left:
                data = read_part_inside(self._launch.home, path, self._offsets[path], _PIECE) or b""
                # An unfinished line waits for its end, unless it is too long ever to be read.
                end = data.rfind(b"\n") + 1 or (_PIECE if len(data) == _PIECE else 0)
                if not end:
                    break
                pieces_left -= 1
                self._offsets[path] += end
                yield from data[:end].splitlines()

    def note(self, key: str, total: Usage) -> list[Usage]:
        before = self._seen.get(hash(key), Usage(0))
        now = self._seen[hash(key)] = Usage(max(total.tokens, before.tokens), max(total.cost, before.cost))
        return [Usage(now.tokens - before.tokens, now.cost - before.cost)] if now != before else []
