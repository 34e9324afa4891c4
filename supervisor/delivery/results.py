"""What a landing does about results, which go into the user's folder and into no branch."""

import os
from collections.abc import Sequence
from contextlib import suppress

from ...rules.delivery import NO_COPY
from ...rules.text import listing
from ..base.errors import HguardError
from ..workspace import outputs, untracked
from ..workspace.git import GitError
from ..workspace.untracked import File, file_at
from ..workspace.versions import stored_marks, version_on_disk
from .merge import Conflict
from .work import Work


class Blocked(HguardError):
    """It can land once the user has done what the message says. A merge by hand is no remedy."""


class Results:
    """Those of these tasks, one after the other. Nothing changes yet."""

    def __init__(self, works: Sequence[Work], undoes: bool) -> None:
        self.files: dict[str, File | None] = {}  # what each path is to hold
        self.seen: dict[str, File | None] = {}  # and what it held when this was worked out
        self.remarks: list[str] = []
        self.are_merged = False  # with what the user has written, so that no check has seen them
        self._replaced: list[tuple[Work, list[File]]] = []
        for work in works:
            if undoes:
                self._undo(work)
            elif work.workspace.folder.results.exists():
                self._add(work)

    def note_what_they_replace(self) -> None:
        """For an undo and a diff, where that is no longer what the agent saw."""
        for work, files in self._replaced:
            workspace = work.workspace
            outputs.set_results(workspace, outputs.store(workspace, files), outputs.handed_in(workspace))
            work.marks(anew=True)

    def _add(self, work: Work) -> None:
        root, edits = work.project.root, set(untracked.kept(work.workspace.folder).paths)
        replaced, in_the_way, is_as_seen = [], [], True
        for before, after in work.results():
            path, new = after.path, after
            now = self.files.get(path) or self.seen.setdefault(path, file_at(root, path))
            if now is None and os.path.lexists(root / path):
                in_the_way.append(path)
            elif now and now.content not in (after.content, before and before.content):
                if path in edits and before and (merged := _merged(work, before, now, after)):
                    new, self.are_merged = merged, True
                elif path not in edits and (path in self.files or _is_a_result(work, path)):
                    self.remarks.append(f"{path} of {work.id} takes the place of an earlier task's.")
                else:
                    in_the_way.append(path)
            if path not in edits and now not in (before, after):
                before, is_as_seen = now, False
            replaced += [before] if before else []
            if new != now:
                self.files[path] = new
        if in_the_way:
            raise Blocked(NO_COPY.format(listing(in_the_way)))
        if not is_as_seen:
            self._replaced.append((work, replaced))

    def _undo(self, work: Work) -> None:
        edits, changed = set(untracked.kept(work.workspace.folder).paths), []
        for before, after in work.results():
            now = self.seen[after.path] = file_at(work.project.root, after.path)
            if now is None or now == before:
                continue
            if now.content == after.content:
                self.files[after.path] = before
            elif after.path not in edits or not before:
                changed.append(after.path)
            elif merged := _merged(work, after, now, before):
                self.files[after.path] = merged
            else:
                raise Conflict([after.path])
        cleaned = (one for one in work.marks().results if one.path not in self.seen)
        if stay := [one.path for one in cleaned if version_on_disk(work.workspace.repository, one.path) == one.after]:
            raise Blocked(f"{listing(stay)} replaced what hguard clean has since removed. Move that away first")
        if changed:
            self.remarks.append(f"{listing(changed)} has changed since, so that stays.")


def _merged(work: Work, base: File, ours: File, theirs: File) -> File | None:
    with work.workspace.scratch("merge") as scratch, suppress(GitError):
        names = [str(scratch / name) for name in ("ours", "base", "theirs")]
        for name, file in zip(names, (ours, base, theirs), strict=True):
            (scratch / name).write_bytes(file.content)
        mode = ours.mode if theirs.mode == base.mode else theirs.mode
        return File(ours.path, work.workspace.imports.raw("merge-file", "-p", *names), mode)
    return None


def _is_a_result(work: Work, path: str) -> bool:
    """What lies there is another task's, and not the user's."""
    project, version = work.project, version_on_disk(work.workspace.repository, path)
    every = (stored_marks(project.folder(task)) for task in project.ledger.task_ids(project.id, ["completed"]))
    return any((one.path, one.after) == (path, version) for marks in every if marks for one in marks.results)
