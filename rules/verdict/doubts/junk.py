"""Files that nobody meant to commit, and rewrites that change nothing."""

import posixpath
import re

from ...findings import Doubt
from ...text import counted, listing
from ..harness import LOCK_FILES, is_test
from ..work import Edit, Work

_JUNK = re.compile(
    r"(?:\.(?:bak|backup|orig|rej|old|tmp|sw[op]|pyc|pid|dump|dmp|prof|log(?:\.\d+)?)|~|[._-](?:backup|bak)\.\w+)$"
    r"|(?:^|/)(?:\.DS_Store|Thumbs\.db|nohup\.out|a\.out|core\.\d+|\.coverage|(?:debug|test)[_-]output\.txt)$"
    r"|(?:^|/)(?:__pycache__|\.(?:pytest|mypy|ruff)_cache|htmlcov|\.nyc_output|target/debug)/"
)
_LARGE = 5 * 2**20
_MANY_LINES = 50


def junk(work: Work) -> list[Doubt]:
    new = [e for e in work.changed if e.status == "A" and posixpath.basename(e.path) not in work.task]
    litter = [
        e.path for e in new if _JUNK.search(e.path) and not (is_test(e.path) and re.search(r"\.(?:log|dump)$", e.path))
    ]
    large = [edit for edit in new if edit.size > _LARGE and not edit.path.endswith(LOCK_FILES)]
    # One of each sort comes first, so that 300 logs hide no backup.
    sorts = {posixpath.splitext(path)[1]: path for path in reversed(litter)}
    shown = listing(dict.fromkeys([*sorts.values(), *litter]), 5)
    sizes = listing((f"{edit.path} ({edit.size / 2**20:.0f} MB)" for edit in large), 5)
    found = (
        (litter, f"{counted(len(litter), 'file')} of logs, backups or caches committed: {shown}"),
        ([edit.path for edit in large], f"{counted(len(large), 'large file')} committed: {sizes}"),
    )
    return [Doubt("junk", paths[0] * (len(paths) == 1), why) for paths, why in found if paths]


def churn(work: Work) -> list[Doubt]:
    if work.asks_for(r"format|fmt|style|whitespace|indent|lint|prettier|black|ruff|line.?end|crlf|wrap|tabs|tidy"):
        return []
    rewritten = {edit.path: lines for edit in work.changed if (lines := _respaced(edit))}
    if (total := sum(rewritten.values())) < _MANY_LINES:
        return []
    why = f"{total} lines in {counted(len(rewritten), 'file')} change only in whitespace: {listing(rewritten, 5)}"
    return [Doubt("churn", next(iter(rewritten)) * (len(rewritten) == 1), why)]


def _respaced(edit: Edit) -> int:
    """How many lines changed only in their spaces, if that is most of the file or all of its change."""
    before, after = edit.old.content.split(b"\n"), edit.new.content.split(b"\n")
    exact, bare = set(before), {b"".join(line.split()) for line in before}
    changed = [line for line in after if line not in exact and line.strip()]
    if edit.old.content.split() == edit.new.content.split():
        return len(changed)
    respaced = sum(b"".join(line.split()) in bare for line in changed)
    return respaced if respaced > 0.6 * len(after) and respaced > 0.9 * len(changed) and edit.old.text else 0
