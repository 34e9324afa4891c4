"""Whether work may land, and what becomes of the files in its way."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from . import events
from .events import Based, Body, Evidence
from .findings import reasons
from .task import Task
from .text import listing

APPROVALS = (events.Evidence, events.Ended, events.Waived, events.Rewritten)
QUEUE_BRANCHES = "hguard-queue/"  # and then the name of the user's branch, for which a queue holds its work there
CUT_OFF = "a landing was cut off. To put that right, run hguard status"

Holding = Literal[
    "committed",  # git can give it back
    "newly ignored",  # the same, and the work tells git to ignore it
    "edited",  # uncommitted changes, which the result takes into account
    "untracked",  # the same, for a file that git does not know
    "result",  # a result of the task's takes its place, and the agent has seen it
    "submodule",  # part of one that holds no work
    "submodule work",
    "staged",  # the index has content that neither the file nor a commit has
    "overlooked",  # it differs from what git takes it for
    "foreign",  # untracked or ignored, and the work knows nothing of it
]
Fate = Literal["replace", "save", "keep", "refuse"]
NO_COPY = "The work would overwrite {}, of which git has no copy. Move that away"
_REFUSALS: Mapping[Holding, str] = {
    "foreign": NO_COPY,
    "untracked": NO_COPY,
    "submodule work": "The work removes a submodule that holds the only copy of {}. Push that or move it away",
    "staged": "What is staged for {} differs from the file, and would be lost. Commit or unstage it",
    "overlooked": (
        "The work would overwrite changes in {} that git does not show, as with assume-unchanged or skip-worktree. "
        "Commit them or move them away"
    ),
}


class TreeState(NamedTuple):
    head: str | None
    branch: str | None
    dirty: list[str]  # changed or new, less the record
    ignored: list[str]  # by git; and untracked dependencies, caches, secrets and nested repositories
    unmerged: bool
    untracked: Sequence[str] = ()  # the part of `dirty` that git does not know
    operation: str | None = None  # under way: a git command such as "rebase", or "landing"
    is_elsewhere: bool = False  # it stands for a branch that is not checked out here

    @classmethod
    def at(cls, commit: str) -> "TreeState":
        """For work that is only tried there, as on the base of a pull request."""
        return cls(commit, None, [], [], False, is_elsewhere=True)


def is_waiting(task: Task) -> bool:
    """It has work that may land, and has not."""
    return task.status == "completed" and bool(task.commit) and not (task.applied or task.undone)


def reason_to_wait_for(parents: Sequence[Task]) -> str | None:
    """`parents` are the tasks that it builds on and that have not landed."""
    names = listing(f"{task.id} ({'undone' if task.undone else task.status})" for task in parents)
    return f"it builds on {names}, which has not landed" if parents else None


def approved(history: Iterable[Body]) -> set[str]:
    """The commits that a task's record shows as verified or accepted."""
    commits, stand_ins = set(), []
    for body in history:
        match body:
            case events.Evidence(outcome="verified") | events.Ended(verdict="accepted") | events.Waived() if (
                body.commit
            ):
                commits.add(body.commit)
            case events.Rewritten():
                stand_ins.append(body)
    for stand_in in stand_ins:
        if stand_in.original in commits:
            commits.add(stand_in.commit)
    return commits


def may_land(task: Task, commit: str, known: Collection[str]) -> bool:
    """Only if both the task's own commit and this one, which holds it, are among the approved."""
    return task.status == "completed" and task.commit in known and commit in known


def obstacle_to_landing_unasked(based: Based, now: TreeState, may_have_moved: bool) -> str | None:
    """Unless the user asks, work lands only on the project as they left it."""
    if wait := reason_to_wait(now):
        return wait
    if based.dirty:
        snapshot = ", and the branch holds a snapshot of it" if based.head not in (based.base, None) else ""
        return f"there was uncommitted work when the task began{snapshot}"
    if now.dirty:
        return "there is uncommitted work"
    if based.start_branch not in (now.branch, f"{QUEUE_BRANCHES}{now.branch}"):
        return "another branch is checked out now"
    if now.head != based.head and not may_have_moved:
        return "the project has moved on meanwhile"
    return None


def reason_to_wait(now: TreeState) -> str | None:
    """Work that landed in the middle of one of these would be dropped with it, or end up in the wrong commit."""
    match now.operation:
        case None:
            return "some files have conflicts that are not resolved. See git status" if now.unmerged else None
        case "landing":
            return CUT_OFF
        case "worktree":
            return f"{now.branch} is checked out in another worktree. Check something else out there"
        case "bisect":
            return "a git bisect is under way. End it with git bisect reset"
        case name:
            return f"a git {name} is under way. End it with git {name} --continue or git {name} --abort"


def fate(holding: Holding, is_in_the_way: bool) -> Fate:
    """Of something that the work removes or, if it `is_in_the_way`, replaces."""
    match holding:
        case "committed":
            return "replace"
        case "newly ignored":  # "Stop tracking .env" must not take the user's file away
            return "replace" if is_in_the_way else "keep"
        case "untracked":
            return "refuse" if is_in_the_way else "keep"
        case "edited" | "result" | "submodule":
            return "save"
    return "refuse"


def refusal(refused: Mapping[str, Holding]) -> str:
    paths: dict[str, list[str]] = {}
    for path, holding in sorted(refused.items()):
        paths.setdefault(_REFUSALS[holding], []).append(path)
    return ". ".join(text.format(listing(names)) for text, names in paths.items())


def why_red(evidence: Evidence) -> str:
    if anew := [test for check in evidence.checks for test in sorted({*check.after.failed} - {*check.before.failed})]:
        return f"{listing(anew)} would fail"
    return reasons(evidence.findings, "fail") or reasons(evidence.findings, "review")


def last_failure(run: events.LastChecks) -> str:
    checks = listing(run.checks)
    if run.culprit:
        return f"{checks} does not pass with the work of {run.culprit} ({run.failure})"
    if run.is_old:
        return f"{checks} fails without this work too, so no task is to blame ({run.failure})"
    return f"{checks} failed ({run.failure}), and no one task makes it fail again"


def was_as_red_before(evidence: Evidence) -> bool:
    """Each check that does not pass with the work failed without it too, and in each of the same tests."""
    excused = {
        check.name
        for check in evidence.checks
        if check.before.exit_code
        and (check.before.tests is None or check.after.tests is not None)
        and (check.before.tests is None or {*check.after.failed} <= {*check.before.failed})
    }
    return all(found.name in excused for found in evidence.findings if found.level in ("fail", "review"))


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
