"""A task to change a function, answered with new code that only its tests use. That earns a witness all the same."""

import re
from collections import Counter

from ...ecosystems.edits import stem
from ...ecosystems.syntax import changed_functions
from ..harness import is_test
from ..work import Spot, Version, Work


def uncalled(work: Work) -> list[Spot]:
    if not (named := set(re.findall(r"(\w+)\(\)", work.task))) or not (added := _only_additions(work, named)):
        return []
    changed = {edit.path: edit for edit in work.changed}
    texts = [work.task, *(edit.new.text for edit in changed.values() if not is_test(edit.path))]
    words = Counter(word for text in texts for word in re.findall(r"\w+", text))
    users, holders = ([p for p in work.find(some) if not (p in changed or is_test(p))] for some in (added, named))
    if users or any(words[name] > own for name, (_, own) in added.items()):
        return []
    if not any(named & _defined(one) for one in (*work.read(holders[:50]), *(edit.old for edit in work.product))):
        return []
    return [Spot(name, path, 0, f"{name} in {path}") for name, (path, _) in added.items()]


def _only_additions(work: Work, named: set[str]) -> dict[str, tuple[str, int]]:
    """New plain functions, and new modules with a twin of a named one. Each has its file, and its count there."""
    added = {}
    for edit in work.product:
        is_module = edit.new.source and edit.new.source.grammar.files_are_modules
        if edit.status == "A" and is_module and named & _defined(edit.new):
            added[stem(edit.path)] = edit.path, re.findall(r"\w+", edit.new.text).count(stem(edit.path))
            continue
        pairs = changed_functions(edit.old.source, edit.new.source)
        plain = [new.name for old, new in pairs if new and not (old or new.marks or "." in new.name)]
        if not plain or len(plain) < len(pairs) or work.removed[edit.path]:
            return {}
        added |= dict.fromkeys(plain, (edit.path, 1))
    return added


def _defined(version: Version) -> set[str]:
    return {function.name.rpartition(".")[2] for function in version.source.functions} if version.source else set()
