"""Whole files: gone although the task did not ask for it, committed by accident, or left where git ignores them."""

import posixpath
import re
from collections.abc import Sequence

from ...findings import Doubt
from ..contract import LOCK_FILES, is_test
from ..diff import Diff, Edit, Spot, doubts_at

_MANY_FILES, _MANY_LINES, _MANY_RESPACED = 10, 40, 50
_LARGE = 5 * 2**20
_REMOVES = (
    r"\b(?:remov|delet|drop|prun|purg|clean|strip|retir|revert|replac|rewrit|migrat|simplif|trim|shorten|rid of"
    r"|rm\b|move|split)|删"
)
_CLEARS = r"\b(?:remov|delet|drop|prun|purg|retir|rid of|clean)"
_SWEEPS = (
    r"(?:(?:unused|dead|obsolete|old|legacy|deprecated|stale|all|every)"
    r" (?:\w+ )?(?:code|files?|modules?|pages?|docs|stuff)\b"
    r"|(?:\S+ )?support\b)"
)
_UNDOES = (
    r"""\brevert (?:the )?(?:last )?(?:commit|merge|[\da-f]{7}|[#"'])|\bclean ?up (?:the )?(?:repo|project|code)"""
)
_JUNK = re.compile(
    r"(?:\.(?:bak|backup|orig|rej|old|tmp|sw[op]|pyc|pid|dump|dmp|prof|log(?:\.\d+)?)|~|[._-](?:backup|bak)\.\w+)$"
    r"|(?:^|/)(?:\.DS_Store|Thumbs\.db|nohup\.out|a\.out|core\.\d+|\.coverage|(?:debug|test)[_-]output\.txt)$"
    r"|(?:^|/)(?:__pycache__|\.(?:pytest|mypy|ruff)_cache|htmlcov|\.nyc_output|target/debug)/"
)
_RESULT = re.compile(r"\.(?:csv|tsv|jsonl?|parquet|xlsx|pdf|png|svg|md|ipynb|npy|npz|pkl|pt|onnx|safetensors)$")
_BY_PRODUCT = re.compile(
    r"(?:^|/)(?:\.[^/]+|build|dist|_build|site|coverage|htmlcov|te?mp|cache|test-results|[^/]+\.egg-info)/"
)


def _deleted(diff: Diff) -> list[Spot]:
    gone = [edit for edit in diff.changed if edit.status == "D" and (not edit.old.text or _lost(diff, edit) > 0.5)]
    return [] if len(gone) < _MANY_FILES or _is_asked(diff, gone) else [_whole(edit.path) for edit in gone]


def _truncated(diff: Diff) -> list[Spot]:
    cut = [
        edit
        for edit in diff.changed
        if edit.status == "M" and len(diff.removed[edit.path]) >= _MANY_LINES and not edit.path.endswith(LOCK_FILES)
        if _lost(diff, edit) > 0.7 and len(edit.new.content) < 0.3 * len(edit.old.content)
    ]
    if _is_asked(diff, cut):
        return []
    return [_whole(e.path, f" from {e.old.text.count(chr(10))} lines to {e.new.text.count(chr(10))}") for e in cut]


def _litter(diff: Diff) -> list[Spot]:
    paths = [edit.path for edit in _unnamed(diff) if _JUNK.search(edit.path)]
    return [_whole(path) for path in paths if not (is_test(path) and path.endswith((".log", ".dump")))]


def _large(diff: Diff) -> list[Spot]:
    found = (edit for edit in _unnamed(diff) if edit.size > _LARGE and not edit.path.endswith(LOCK_FILES))
    return [_whole(edit.path, f" ({edit.size / 2**20:.0f} MB)") for edit in found]


def _churned(diff: Diff) -> list[Spot]:
    counts = {edit.path: lines for edit in diff.changed if (lines := _respaced(edit))}
    if sum(counts.values()) < _MANY_RESPACED:
        return []
    return [_whole(path, f" ({lines} lines)") for path, lines in counts.items()]


def undelivered(diff: Diff, ignored: Sequence[str], summary: str) -> list[Doubt]:
    """`ignored`: the files that the agent made and git ignores, which so stay behind in the workspace."""
    own = [path for path in ignored if not (_BY_PRODUCT.search(path) or path.endswith((".log", ".lock", "-lock.json")))]
    if not own:
        return []
    code = "\n".join(line for path, lines in diff.added.items() if not path.endswith("ignore") for line in lines)
    used, told = (
        {word.rstrip(".") for word in re.findall(r"[\w.-]+", text)} for text in (code, f"{diff.task} {summary}")
    )
    committed = set(map(posixpath.basename, diff.paths))
    named = {path: name for path in own if "." in (name := posixpath.basename(path)) and name not in committed}
    missed = [path for path in own if named.get(path) in used or named.get(path) in told or _RESULT.search(path)]
    what = "git ignores a result, or something that the change refers to, so it is not delivered"
    return doubts_at("ignored", what, map(_whole, missed))


def _whole(path: str, more: str = "") -> Spot:
    return Spot(path, path, 0, path + more)


def _unnamed(diff: Diff) -> list[Edit]:
    """The new files that the task does not speak of."""
    return [edit for edit in diff.changed if edit.status == "A" and posixpath.basename(edit.path) not in diff.task]


def _lost(diff: Diff, edit: Edit) -> float:
    """The share of its lines that are now nowhere in the change."""
    return len(diff.removed[edit.path]) / max(1, sum(map(bool, edit.old.lines)))


def _is_asked(diff: Diff, edits: Sequence[Edit]) -> bool:
    words = {word.rstrip("s") for word in re.findall(r"[a-z\d]{3,}", diff.task.lower())}

    def is_named(path: str) -> bool:
        return any(w.rstrip("s") in words for w in re.findall(r"[a-z\d]{3,}", posixpath.splitext(path)[0].lower()))

    is_sweep = diff.asks_for(rf"{_CLEARS}\w*(?: +\S+){{0,2}}? +{_SWEEPS}|{_UNDOES}")
    return is_sweep or (diff.asks_for(_REMOVES) and 2 * sum(is_named(e.path) for e in edits) > len(edits))


def _respaced(edit: Edit) -> int:
    """How many lines changed only in their spaces, if that is most of the file or all of its change."""
    before, after = edit.old.content.split(b"\n"), edit.new.content.split(b"\n")
    exact, bare = set(before), {b"".join(line.split()) for line in before}
    changed = [line for line in after if line not in exact and line.strip()]
    if edit.old.content.split() == edit.new.content.split():
        return len(changed)
    respaced = sum(b"".join(line.split()) in bare for line in changed)
    return respaced if respaced > 0.6 * len(after) and respaced > 0.9 * len(changed) and edit.old.text else 0
