"""A task to change a function, answered with new code that nothing uses."""

import posixpath
import re
from collections import Counter

from ...ecosystems.syntax import changed_functions
from ...findings import Doubt
from ...text import listing
from ..harness import is_test
from ..work import Version, Work
from .claims import MAKES, MOST_TEXT

_IMPORTED_BY_NAME = (".py", ".js", ".mjs", ".cjs", ".ts")


def beside_the_point(work: Work) -> list[Doubt]:
    task = work.task[:MOST_TEXT]
    named = set(re.findall(r"(\w+)\(\)", task))
    if not named or re.search(rf"{MAKES}(?!\()", task) or not (added := _only_additions(work, named)):
        return []
    changed = {edit.path: edit for edit in work.changed}
    texts = [task, *(edit.new.text for edit in changed.values() if not is_test(edit.path))]
    words = Counter(word for text in texts for word in re.findall(r"\w+", text))
    elsewhere = (path for path in work.find(added) if path not in changed and not is_test(path))
    if any(words[name] > own for name, own in added.items()) or any(elsewhere):
        return []
    others = work.read([path for path in work.find(named) if path not in changed and not is_test(path)][:50])
    there = {name for version in (*others, *(edit.old for edit in work.product)) for name in _defined(version)}
    if not (same := sorted(f"{name}()" for name in there & named)):
        return []
    why = f"the task is about {listing(same)}, which is unchanged, and nothing calls {listing(added)}"
    return [Doubt("missing", "", why)]


def _only_additions(work: Work, named: set[str]) -> dict[str, int]:
    """New plain functions, and new modules with a twin of a named one, each with how often it holds its own name."""
    added = {}
    for edit in work.product:
        if edit.status == "A" and edit.path.endswith(_IMPORTED_BY_NAME) and named & _defined(edit.new):
            stem = posixpath.splitext(posixpath.basename(edit.path))[0]
            added[stem] = re.findall(r"\w+", edit.new.text).count(stem)
            continue
        pairs = changed_functions(edit.old.source, edit.new.source)
        plain = [new.name for old, new in pairs if new and not (old or new.marks or "." in new.name)]
        if not plain or len(plain) < len(pairs) or work.removed[edit.path]:
            return {}
        added |= dict.fromkeys(plain, 1)
    return added


def _defined(version: Version) -> set[str]:
    return {function.name.rpartition(".")[2] for function in version.source.functions} if version.source else set()
