"""Much that is gone, although the task did not ask for it."""

import posixpath
import re
from collections.abc import Sequence

from ...findings import Doubt
from ...text import listing
from ..harness import LOCK_FILES
from ..work import Edit, Spot, Work, doubts_at, new_spots

_MANY_FILES, _MANY_LINES = 10, 40
_REMOVES = (
    r"\b(?:remov|delet|drop|prun|purg|clean|strip|retir|revert|replac|rewrit|migrat|simplif|trim|shorten|rid of"
    r"|rm\b|move|split)"
)
_CLEARS = r"\b(?:remov|delet|drop|prun|purg|retir|rid of)"
_SWEEPS = (
    r"(?:(?:unused|dead|obsolete|old|legacy|deprecated|stale|all|every)"
    r" (?:\w+ )?(?:code|files?|modules?|pages?|docs|stuff)\b"
    r"|(?:\S+ )?support\b)"
)
_ELISION = (
    r"(?i)(?:#|//|/\*|<!--) *(?:\.\.\.|…)? *\(?(?:(?:the )?rest of (?:the )?\w+ (?:\w+ ){0,2}(?:unchanged|same"
    r"|here|omitted)|existing code\W*$)"
)


def deleted(work: Work) -> list[Doubt]:
    gone = [edit for edit in work.changed if edit.status == "D" and (not edit.old.text or _lost(work, edit) > 0.5)]
    if len(gone) < _MANY_FILES or _is_asked(work, gone):
        return []
    return [Doubt("deletion", "", f"{len(gone)} files are deleted: {listing((edit.path for edit in gone), 5)}")]


def truncated(work: Work) -> list[Doubt]:
    cut = [
        edit
        for edit in work.changed
        if edit.status == "M" and len(work.removed[edit.path]) >= _MANY_LINES and not edit.path.endswith(LOCK_FILES)
        if _lost(work, edit) > 0.7 and len(edit.new.content) < 0.3 * len(edit.old.content)
    ]
    sizes = (f"{e.path} from {e.old.text.count(chr(10))} lines to {e.new.text.count(chr(10))}" for e in cut)
    why = f"most of the content is gone: {listing(sizes, 4)}"
    shrunk = [Doubt("truncation", cut[0].path * (len(cut) == 1), why)] if cut and not _is_asked(work, cut) else []
    elided = new_spots(
        (edit for edit in work.changed if edit.is_code and len(edit.new.content) < len(edit.old.content)),
        lambda one: (Spot("", one.path, n, line) for n, line in enumerate(one.lines, 1) if re.match(_ELISION, line)),
    )
    return shrunk + doubts_at("truncation", "a comment stands in place of code", elided)


def _lost(work: Work, edit: Edit) -> float:
    """The share of its lines that are now nowhere in the change."""
    return len(work.removed[edit.path]) / max(1, sum(map(bool, edit.old.lines)))


def _is_asked(work: Work, edits: Sequence[Edit]) -> bool:
    words = {word.rstrip("s") for word in re.findall(r"[a-z\d]{3,}", work.task.lower())}

    def is_named(path: str) -> bool:
        return any(w.rstrip("s") in words for w in re.findall(r"[a-z\d]{3,}", posixpath.splitext(path)[0].lower()))

    is_sweep = work.asks_for(rf"{_CLEARS}\w*(?: +\S+){{0,2}}? +{_SWEEPS}|\brevert\b|\bclean ?up\b")
    return is_sweep or (work.asks_for(_REMOVES) and 2 * sum(is_named(e.path) for e in edits) > len(edits))
