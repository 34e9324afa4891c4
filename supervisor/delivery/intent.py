"""The moment in which the user's folder changes. What is meant is on disk first, so any command can end it well.

The files change, then the branch, then the index. A landing counts once the branch has moved or, where none moves,
once the ledger has it. Cut off before that, it is undone; after that, it is finished.
"""

import json
import os
import shutil
import stat
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import NamedTuple

from ...rules.events import Applied, Unapplied, Undone
from ...rules.text import listing
from ...sandbox.files import remove_tree
from ..base.errors import HguardError, explained
from ..base.files import Busy, is_real_folder, locked, read_or_empty, write_atomically
from ..store.project import Journal, Project, TaskFolder, format_mark, project_folder, write_json
from ..workspace.git import Git
from ..workspace.repository import INTENT, repository_of

FOLDER, NOTHING = "folder", ""
_DRAFT = ".hguard-landing"


class Swap(NamedTuple):
    path: str
    old: str  # as `look` has them
    new: str
    is_only_copy: bool = False  # git could not give the old one back


def look(root: Path, path: str) -> str:
    """What is at this place, in a form to compare. Behind a link there is nothing."""
    file = root / path
    if not (os.path.lexists(file) and is_real_folder(file.parent)):
        return NOTHING
    mode = file.lstat().st_mode
    if stat.S_ISREG(mode):
        with file.open("rb") as content:
            return f"file {file_digest(content, 'sha256').hexdigest()}"
    return FOLDER if stat.S_ISDIR(mode) else f"link {os.readlink(file)}" if stat.S_ISLNK(mode) else "special"


def save(root: Path, swaps: Iterable[Swap], saved: Path) -> None:
    saved.mkdir(0o700)
    for swap in swaps:
        copy = saved / swap.path
        if swap.old:
            (copy if swap.old == FOLDER else copy.parent).mkdir(parents=True, exist_ok=True)
        if swap.old == FOLDER:
            copy.chmod((root / swap.path).stat().st_mode | 0o700)
        elif swap.old:
            shutil.copy2(root / swap.path, copy, follow_symlinks=False)
            if swap.is_only_copy and not copy.is_symlink():
                with copy.open("rb") as file:
                    os.fsync(file.fileno())


def exchange(root: Path, swaps: Sequence[Swap], source: Path) -> list[str]:
    """Put the new ones from `source` in place. Returns the paths left alone, where something else is now."""
    left = set()
    for path, old, new, _ in sorted(swaps, reverse=True):
        if old and (not new or FOLDER in (old, new)):
            if (now := look(root, path)) == old == FOLDER:
                with suppress(OSError):  # it stays if anything is in it
                    (root / path).rmdir()
            elif now == old:
                (root / path).unlink()
            elif now not in (new, NOTHING):
                left.add(path)
    for path, old, new, _ in sorted(swaps):
        if not new or (now := look(root, path)) == new != old:
            continue
        if now == FOLDER or now not in (old, NOTHING) or not is_real_folder((root / path).parent):
            left.add(path)
        else:
            _put(source / path, root / path, new)
    return sorted(left)


def _put(source: Path, target: Path, kind: str) -> None:
    if kind == FOLDER:
        target.mkdir(source.stat().st_mode & 0o777 if source.is_dir() else 0o777)
        return
    draft = target.with_name(_DRAFT)
    if not source.is_symlink():
        draft.touch(0o600, exist_ok=False)
    shutil.copy(source, draft, follow_symlinks=False)
    os.replace(draft, target)


def put_back(root: Path, swaps: Sequence[Swap], saved: Path) -> list[str]:
    """Undo an exchange, however far it got. Returns the paths that the user has written since, which stay."""
    for folder in {(root / swap.path).parent for swap in swaps}:
        if is_real_folder(folder) and os.path.lexists(folder / _DRAFT):
            (folder / _DRAFT).unlink()
    return exchange(root, [Swap(swap.path, swap.new, swap.old) for swap in swaps], saved)


def only_copies(folder: TaskFolder) -> list[Path]:
    """Files of the user's that would be lost with the task's folder."""
    lists = ((file, json.loads(file.read_bytes())) for file in sorted(folder.root.glob("replaced-*.json")))
    return [file.with_suffix("") / path for file, swaps in lists for path, _, _, is_only_copy in swaps if is_only_copy]


_PATIENCE = 30.0  # for a landing that is still alive
_OUR_LOCK = b"hguard is landing work here. If it was cut off, run: hguard status\n"


class Intent(NamedTuple):
    task: str
    how: str
    head: str | None
    branch: str | None
    moves_to: str | None
    saved: str  # the name of the folder, in the task's, with what is replaced
    swaps: list[Swap]
    landings_before: int = 0
    undoes: bool = False
    others: Sequence[str] = ()  # the tasks that land with it
    is_elsewhere: bool = False  # the branch is not checked out
    in_files: bool = True


def recover(project: Project) -> str | None:
    """For the start of a command. Returns what to tell the user; two looks at the disk if all is well."""
    if not format_mark(project.id).exists() and project_folder(project.id).is_dir():
        from .upgrade import upgrade_task_folders

        with explained():
            upgrade_task_folders(project)
    if not (project_folder(project.id) / INTENT).exists():
        return None
    repository = repository_of(project)
    with explained(), suppress(Busy), locked(repository.tree_lock, _PATIENCE) as lock:
        if stored := read_or_empty(repository.intent):
            intent = Intent(*json.loads(stored))
            intent = intent._replace(swaps=[Swap(*fields) for fields in intent.swaps])
            move, tasks = Move(project, intent, lock), listing([*intent.others, intent.task])
            if move.counts():
                move.finish()
                return f"The landing of {tasks} was cut off, and is now finished: {intent.how}."
            why = f"its {'undo' if intent.undoes else 'landing'} was cut off, and has been undone{move.undo()}"
            if intent.undoes:
                return f"{tasks} is still in place: {why}. To take it back: hguard undo {tasks}"
            Journal(project, intent.task).record(Unapplied(why))
            onto = project.task(intent.task).onto
            return f"{tasks} is not applied: {why}. To bring it in: hguard apply {(intent.in_files and onto) or tasks}"
    return None


def to_run(root: Path, swaps: Sequence[Swap]) -> list[str]:
    from ...rules.ecosystems.commands import commands_after  # slow to load, and `status` does without it
    from ..settings.rulebook import Folder

    written = [swap for swap in swaps if swap.new.startswith("file")]
    return commands_after(Folder(root), [one.path for one in written], [one.path for one in written if not one.old])


class Move:
    """`lock` is the tree's. Each git holds it too, so whoever has it knows that no git of an earlier move lives."""

    def __init__(self, project: Project, intent: Intent, lock: int) -> None:
        repository = self._repository = repository_of(project)
        self._project, self._journal, self._intent = project, Journal(project, intent.task), intent
        self._git = repository.git._replace(holding=[lock])
        self._saved = project.folder(intent.task).root / intent.saved
        self._moves_head = bool(intent.moves_to) and not intent.is_elsewhere
        self._index, self._index_lock = repository.git_dir / "index", repository.git_dir / "index.lock"
        self._next_index = repository.git_dir / "hguard-index"
        self._moving = repository.intent.with_suffix(".moving")  # made just before git is to move the branch
        self._ref = f"refs/heads/{intent.branch}" if intent.branch else "HEAD"

    def carry_out(self, staging: Path) -> None:
        intent = self._intent
        self._moving.unlink(missing_ok=True)
        write_atomically(self._repository.intent, json.dumps(intent).encode(), 0o600, durable=True)
        os.fsync(folder := os.open(self._repository.intent.parent, os.O_RDONLY))
        os.close(folder)
        try:
            if intent.moves_to and self._moves_head:
                self._lock_index()
                if not self._is_checked_out(intent.head):
                    raise HguardError("the project changed again while the work was checked")
                self._prepare_index(intent.moves_to)  # so that it fails, if at all, before anything has changed
            if written := exchange(self._repository.root, intent.swaps, staging):
                raise HguardError(f"{listing(written)} changed just as the work was landing, so it did not land.")
            if intent.moves_to:
                self._moving.touch()
                ref = "HEAD" if self._moves_head else self._ref
                self._git("update-ref", "-m", f"hguard: {intent.task}", ref, intent.moves_to, intent.head or "")
            else:
                self._record()
        except BaseException:
            self.finish() if self.counts() else self.undo()
            raise
        self.finish()

    def counts(self) -> bool:
        moves_to = self._intent.moves_to
        return self._is_recorded() or bool(moves_to and self._git.is_ancestor(moves_to, self._ref))

    def finish(self) -> None:
        intent = self._intent
        self._free_refs()
        if intent.moves_to and self._moves_head and self._is_checked_out(intent.moves_to):
            self._lock_index()
            self._prepare_index(intent.moves_to).succeeds("update-index", "-q", "--refresh")
            os.replace(self._next_index, self._index)
            if intent.head:
                write_atomically(self._index.with_name("ORIG_HEAD"), f"{intent.head}\n".encode())
        self._unlock_index()
        self._note_swaps()
        self._record()
        self._repository.intent.unlink()

    def undo(self) -> str:
        """Returns the rest of a sentence, on what the user has written meanwhile."""
        self._free_refs()
        head, swaps = self._intent.head, self._intent.swaps
        if head and not self._intent.is_elsewhere and self._git.succeeds("rev-parse", "--verify", "HEAD"):
            committed_since = set(self._git.records("diff-tree", "-r", "--name-only", head, "HEAD"))
            swaps = [swap for swap in swaps if swap.path not in committed_since]
        left = put_back(self._repository.root, swaps, self._saved)
        self._unlock_index()
        if not (is_whole := not left and swaps == self._intent.swaps):
            self._note_swaps()
        self._repository.intent.unlink()
        if is_whole:
            remove_tree(self._saved)
            return ""
        names = listing(left) or "what you committed"
        return f", but for {names}, which you have changed since (the older files are in {self._saved})"

    def _note_swaps(self) -> None:
        write_json(self._saved.with_suffix(".json"), self._intent.swaps, 0o600, durable=True)

    def _is_recorded(self) -> bool:
        return len(self._journal.events(Applied, Undone)) > self._intent.landings_before

    def _record(self) -> None:
        intent = self._intent
        if self._is_recorded():
            return
        facts = intent.how, intent.moves_to, intent.branch, intent.in_files
        event = Undone(*facts) if intent.undoes else Applied(*facts, to_run(self._repository.root, intent.swaps))
        with self._journal.transaction():
            for task in (*intent.others, intent.task):
                Journal(self._project, task).record(event)

    def _is_checked_out(self, commit: str | None) -> bool:
        if not commit:  # a branch without a commit has no name that rev-parse would give
            is_unborn = not self._git("rev-parse", "--revs-only", "HEAD")
            return is_unborn and self._git("branch", "--show-current") == self._intent.branch
        return self._git("rev-parse", "--revs-only", "HEAD", "--symbolic-full-name", "HEAD") == f"{commit}\n{self._ref}"

    def _prepare_index(self, commit: str) -> Git:
        """A copy takes the change, so that no git of ours ever holds the lock on the real one."""
        self._remove_next_index()
        with suppress(FileNotFoundError):
            shutil.copy2(self._index, self._next_index)
        git = self._git.with_env({"GIT_INDEX_FILE": str(self._next_index)})
        git("read-tree", "-m", "-i", self._intent.head or git("mktree"), commit)
        return git

    def _lock_index(self) -> None:
        """As git does it, but with words in the lock that show whose it is."""
        if read_or_empty(self._index_lock) == _OUR_LOCK:
            return
        try:
            with self._index_lock.open("xb", buffering=0) as lock:
                try:
                    lock.write(_OUR_LOCK)
                except OSError:
                    self._index_lock.unlink()
                    raise
        except FileExistsError:
            raise HguardError(
                f"Another git holds {self._index_lock}. Let it end, or remove that file if none is running."
            ) from None

    def _unlock_index(self) -> None:
        self._remove_next_index()
        if read_or_empty(self._index_lock) == _OUR_LOCK:
            self._index_lock.unlink()

    def _remove_next_index(self) -> None:
        for file in (self._next_index, self._next_index.with_suffix(".lock")):
            file.unlink(missing_ok=True)

    def _free_refs(self) -> None:
        """Git writes the new commit into the branch's lock, and leaves that of HEAD empty.

        An empty one is ours if it was made as our git ran, while our lock on the index has kept the user's git out.
        """
        for lock in (self._repository.git_dir / "HEAD.lock", self._repository.common / f"{self._ref}.lock"):
            with suppress(FileNotFoundError, NotADirectoryError):
                made, content, began = lock.stat().st_mtime, lock.read_text().strip(), self._moving.stat().st_mtime
                is_kept_out = read_or_empty(self._index_lock) == _OUR_LOCK or (
                    not self._moves_head and lock.stem != "HEAD"
                )
                if not content and 0 <= made - began < 5 and is_kept_out:
                    time.sleep(0.5)  # a living git lets go of a ref far sooner
                    if lock.stat().st_mtime == made:
                        lock.unlink()
                elif content == self._intent.moves_to:
                    lock.unlink()
