"""Merging a list, such as a changelog or a file of tasks, in which edits on neighbouring lines do not clash."""

from difflib import SequenceMatcher


def merge_lines(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """None where both sides change the same line. What both add at one place is kept once, ours first."""
    lines = base.splitlines(keepends=True)
    own = _edits(lines, ours)
    added = {start: set(new) for start, end, new in own if start == end}
    others = (
        (start, end, tuple(line for line in new if start < end or line not in added.get(start, ())))
        for start, end, new in _edits(lines, theirs)
    )
    edits = sorted(dict.fromkeys([*own, *others]), key=lambda edit: edit[:2])
    merged, done = [], 0
    for start, end, new in edits:
        if start < done:
            return None
        merged += [*lines[done:start], *new]
        done = end
    merged += lines[done:]
    return b"".join(line if line.endswith(b"\n") else line + b"\n" for line in merged[:-1]) + b"".join(merged[-1:])


def _edits(lines: list[bytes], text: bytes) -> list[tuple[int, int, tuple[bytes, ...]]]:
    new = text.splitlines(keepends=True)
    old_words, new_words = ([line.rstrip(b"\r\n") for line in side] for side in (lines, new))
    changes = SequenceMatcher(None, old_words, new_words).get_opcodes()
    return [(start, end, tuple(new[first:last])) for kind, start, end, first, last in changes if kind != "equal"]
