"""A change for the pure rules, from the files before and after it."""

import re

from hguard.rules.verdict.diff import Diff, Edit, Version


def work_of(before, changed, **facts):
    """In `changed`, None deletes a file."""
    after = {path: text for path, text in {**before, **changed}.items() if text is not None}

    def version(path, side):
        return Version(path, side.get(path, "").encode())

    def read(paths):
        return [version(path, after) for path in paths if path in after]

    def find(words):
        return [path for path, text in after.items() if set(words) & set(re.findall(r"\w+", text))]

    edits = [
        Edit(path, status, version(path, before), version(path, after), len(text or ""))
        for path, text in changed.items()
        for status in ["D" if text is None else "M" if path in before else "A"]
    ]
    return Diff(edits, paths=after, read=read, find=find, **facts)
