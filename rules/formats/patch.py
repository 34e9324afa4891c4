"""A patch, as git writes it."""

import re
from typing import NamedTuple


class FilePatch(NamedTuple):
    path: str
    old_path: str  # another only after a rename or a copy
    lines: list[str]  # of its hunks, each with its sign: "+", "-" or a space


def parse_patch(patch: str) -> list[FilePatch]:
    files = []
    for section in f"\n{patch}".split("\ndiff --git ")[1:]:
        header, _, hunks = section.partition("\n@@")
        names = header.partition("\n")[0]
        # A name may hold " b/". But the two are the same, unless later lines give each by itself.
        path = _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")
        moved = {end: _unquoted(name) for end, name in re.findall(r"\n(?:rename|copy) (from|to) (.*)", header)}
        lines = [line for line in hunks.split("\n")[1:] if line.startswith(("+", "-", " "))]
        files.append(FilePatch(moved.get("to", path), moved.get("from", path), lines))
    return files


def _unquoted(name: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return escape[0].decode("unicode_escape").encode("latin-1")

    if not name.startswith('"'):
        return name
    raw = name[1:-1].encode(errors="surrogateescape")
    return re.sub(rb'\\(?:[0-3][0-7]{2}|[abtnvfr"\\])', byte, raw).decode(errors="surrogateescape")
