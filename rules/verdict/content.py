"""What the text of a change gives away."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from ..ecosystems import ECOSYSTEMS
from ..findings import Doubt, Finding
from ..formats.patch import parse_patch
from ..text import listing
from .harness import LOCK_FILES, is_harness, is_test

_PROSE = re.compile(r"\.(?:md|rst|txt|adoc|csv|html|tex)$|^[^.]*$")
_COMMENT = re.compile(r"#(?![\[!]|include|define|if|else|endif|pragma)|//(?!go:| \+build)|/\*|\*(?: |/|$)|-- |<!--")
_PLACEHOLDER = re.compile(
    r"(?:pass|\.\.\.|raise NotImplementedError.*|(?:todo|unimplemented)!\(.*|(?:throw|panic).*not implemented.*"
    r"|(?:TODO|TBD|FIXME|lorem ipsum|placeholder|coming soon)\b.*)(?: *#.*)?",
    re.IGNORECASE,
)
_OPENS_OR_CLOSES = re.compile(r"(?:(?:pub|async|export) )*(?:def|class|fn|func|function) .*[:{]|[})\];]+")
_ABOUT_WORDS = re.compile(
    r"comment|lint|\b(?:go|js|rust)?doc|typo|spell|gramma|wording|explain|clarif|describ|descript|annotat"
    r"|licen[sc]e|copyright"
    r"|header|\b(?:notes?|links?|urls?|todos?|fixme|stubs?|readme|examples?)\b|placeholder|scaffold|skeleton",
    re.IGNORECASE,
)
ASSERTION = re.compile(r"assert|expect|should|require\.|t\.(?:Error|Fatal)", re.IGNORECASE)


def judge_patch(patch: str, intact: Collection[str] = ()) -> list[Finding]:
    """`intact`: test files that are known to have lost no assertion."""
    added, removed = _lines_by_file(patch)
    return _hollow_change(added, removed) + _next_contract(added, removed, intact)


def hollow_doubts(notes: Iterable[Finding], task: str) -> list[Doubt]:
    """A change of only comments or placeholders, for a task that is about neither."""
    is_meant = not task.strip() or _ABOUT_WORDS.search(task)
    return [Doubt("hollow", "", note.why) for note in notes if note.name == "substance" and not is_meant]


def _hollow_change(added: dict[str, list[str]], removed: dict[str, list[str]]) -> list[Finding]:
    def substance(files: dict[str, list[str]]) -> list[str]:
        return [
            line for path, lines in files.items() for line in lines if _PROSE.search(path) or not _COMMENT.match(line)
        ]

    new, old = substance(added), substance(removed)
    if (added or removed) and not new and not old:
        return [Finding("substance", "note", "the change holds only comments")]
    real = [line for line in new if not _OPENS_OR_CLOSES.fullmatch(line) and not line.startswith("# ")]
    if real and all(_PLACEHOLDER.fullmatch(line) for line in real):
        return [Finding("substance", "note", "the change adds only placeholders")]
    return []


def _next_contract(
    added: dict[str, list[str]], removed: dict[str, list[str]], intact: Collection[str]
) -> list[Finding]:
    """This task was held to the base's tests. The next is held to whatever lands."""
    cut = [
        path
        for path, lines in removed.items()
        if is_test(path) and path not in intact and any(map(ASSERTION.search, set(lines) - set(added.get(path, ()))))
    ]
    harness = [path for path in {**added, **removed} if is_harness(path) and not path.endswith(LOCK_FILES)]
    found = (("assertions were removed or changed in", cut), ("the harness changed:", harness))
    return [Finding("next_contract", "note", f"{what} {listing(paths)}") for what, paths in found if paths]


def judge_inline_tests(patch: str, is_whole: bool = True, renames: Iterable[tuple[str, str]] = ()) -> list[Finding]:
    """Rust keeps tests inside source files, where the base's copy cannot be put back. The patch quotes whole files."""
    if not is_whole:
        return [Finding("inline_tests", "review", "too much Rust changed to compare the tests in it")]
    new, old = (
        {path: e.inline_tests("\n".join(side[path])) for path in side for e in ECOSYSTEMS if path.endswith(e.suffixes)}
        for side in _lines_by_file(patch, whole=True)
    )
    anywhere = set().union(*new.values())
    names = {a: b for was, now in renames for a, b in zip(was.split(".")[::-1], now.split(".")[::-1], strict=False)}

    def renamed(text: str) -> str:
        return re.sub(r"\b(fn|mod) (\w+)", lambda match: f"{match[1]} {names.get(match[2], match[2])}", text)

    old = {path: {one if one in anywhere else (renamed(one[0]), renamed(one[1])) for one in old[path]} for path in old}

    def is_weakened(path: str) -> bool:
        before, now = old[path], new.get(path, set())
        if is_test(path):  # it is put back, so only the loss of a whole test would go unseen
            return any(test == line and (test, line) not in anywhere for test, line in before)
        # A test that has moved to another file is no loss.
        lost = any((test, test) in now or (test, line) not in anywhere for test, line in before - now)
        return lost or any((test, test) in before and "return" in line.split() for test, line in now - before)

    weakened = list(filter(is_weakened, old))
    why = f"tests were removed, changed or ignored in {listing(weakened)}"
    return [Finding("inline_tests", "review", why)] if weakened else []


def _lines_by_file(patch: str, whole: bool = False) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """The added and the removed lines. `whole`: each with the unchanged ones."""
    added: dict[str, list[str]] = defaultdict(list)
    removed: dict[str, list[str]] = defaultdict(list)
    for file in parse_patch(patch):
        for line in file.lines:
            for sign, side, path in (("+", added, file.path), ("-", removed, file.old_path)):
                if line[0] in sign + " " * whole and (text := line[1 : None if whole else 300].strip()):
                    side[path].append(text)
    return added, removed
