"""What `done` wants before any check is run: steps, execution_log, output_dir and commit_hash."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from itertools import dropwhile
from typing import NamedTuple

from msgspec.structs import replace

from .. import steps
from ..findings import Finding
from ..paths import RECORD_FILES
from ..task import Task, ViolationKind
from ..text import counted, listing, one_line

COMMIT = 'git add -A && git commit -m "what changed"'
ALREADY = 'hguard done --already --summary "how you know"'
PARTIAL = Finding("partial", "review", "the agent says that this is only a part of the task")


class Claimed(NamedTuple):
    """What the agent says at `done`."""

    commit: str | None = None  # the hash that it gave
    summary: str = ""
    is_partial: bool = False
    is_already: bool = False  # the base does all that the task asks


class Change(NamedTuple):
    """One path that differs between the base and the agent's commit."""

    path: str
    status: str  # A, M, D or T, as git has it
    mode: str = "100644"
    size: int = 1
    blob: str = ""
    link: str | None = None  # a symbolic link's target

    @property
    def is_file(self) -> bool:
        return self.status != "D" and self.mode.startswith("100")

    @property
    def leaves_workspace(self) -> bool:
        if self.link is None:
            return False
        target = posixpath.normpath(posixpath.join(posixpath.dirname(self.path), self.link))
        # Behind a name, which may be a link itself, there is no telling where ".." leads.
        inward = list(dropwhile(lambda part: part in ("..", "."), self.link.lower().split("/")))
        return target.split("/")[0] in ("", "..") or ".." in inward or ".git" in inward


class Claim(NamedTuple):
    """What the supervisor found when the agent said it was done."""

    base: str
    head: str | None
    named: str | None = None  # the hash that the agent gave
    named_commit: str | None = None  # what that resolves to
    named_is_older: bool = False  # it is the base, or one before
    descends: bool = True  # head from the base
    foreign: bool = False  # the project had this commit already
    uncommitted: Sequence[str] = ()
    changes: Sequence[Change] = ()
    outputs: Sequence[Change] = ()  # new or changed files in a git-ignored output_dir
    left_out: Sequence[str] = ()  # new or changed in output_dir, but neither committed nor fit to be delivered
    stranded: Sequence[str] = ()  # nested repositories and large untracked files that the agent changed
    base_links: Mapping[str, str] = {}  # where each leads, from the project's root
    record_files: Sequence[str] = RECORD_FILES
    unfiltered: Sequence[str] = ()  # written without the filter that the user's git has for them
    not_in_lfs: Sequence[str] = ()  # under an LFS pattern, but committed as they are
    without_object: Sequence[str] = ()  # new LFS pointers whose content is nowhere
    left_pointers: Sequence[str] = ()  # LFS files whose content the agent and the checks did not get


def judge_claim(task: Task, claim: Claim, output_dir: str) -> list[Finding]:
    findings = [judge_steps(task), judge_execution_log(task), judge_output_dir(claim, output_dir), judge_commit(claim)]
    return [*findings, *judge_record(claim.changes, claim.record_files), *judge_what_stays_behind(task, claim)]


def excused(findings: Iterable[Finding]) -> list[Finding]:
    """To say openly that work is unfinished is no violation, and it need not have gone through every step."""
    return [replace(found, violation=None) for found in findings if found.name != "steps"]


def judge_what_stays_behind(task: Task, claim: Claim) -> list[Finding]:
    findings = []
    if claim.left_out and not claim.uncommitted:
        why = f"these would be lost: {listing(claim.left_out)}"
        findings.append(Finding("left_out", "fail", why, advice="Commit them with git add -f, or remove them."))
    if claim.stranded:
        why = "a repository of its own, or an untracked link or large file, so changes in it cannot be delivered"
        findings.append(Finding("nested", "review", f"{listing(claim.stranded)}: {why}"))
    if claim.unfiltered:
        findings.append(Finding("filter", "review", why_unfiltered(task.id, claim.unfiltered)))
    if claim.without_object:
        why = f"{listing(claim.without_object)} is a Git LFS pointer whose content is missing or damaged"
        findings.append(Finding("lfs", "fail", why, advice="Write the file itself, and add it again."))
    if claim.not_in_lfs:
        why = "belongs in Git LFS, but git-lfs is not installed. Install it and resume, or accept the file as it is."
        findings.append(Finding("lfs", "review", f"{listing(claim.not_in_lfs)} {why}"))
    if claim.left_pointers:
        why = "stayed a pointer, since the project lacks its content. With git-lfs installed, run: git lfs pull"
        findings.append(Finding("lfs_content", "note", f"{listing(claim.left_pointers)} {why}"))
    return findings


def why_unfiltered(task_id: str, files: Sequence[str]) -> str:
    return (
        f"{listing(files, 4)} did not go through your git filter, and would be committed as plain text. "
        f"To add new files through it yourself: hguard diff {task_id} | patch -p1, then commit. "
        f"To take the plain text: hguard accept {task_id} --force"
    )


def judge_answer(task: Task, summary: str) -> list[Finding]:
    """For a task that the user said needs no commit."""
    if len(summary.split()) < 3 and len(summary.encode()) < 12:
        advice = 'Give the whole answer: hguard done --summary "..."'
        return [judge_steps(task), Finding("summary", "fail", "this task is delivered as its summary", advice=advice)]
    return [judge_steps(task), Finding("summary", "pass", "delivered; its content is not checked")]


def judge_record_alone(task: Task) -> list[Finding]:
    """What is missing, as far as the ledger tells."""
    unseen = [Finding(name, "fail", "no commit has been verified") for name in ("output_dir", "commit_hash")]
    return [judge_steps(task), judge_execution_log(task), *unseen]


def judge_steps(task: Task) -> Finding:
    if still_open := steps.open_steps(task):
        why = f"{', '.join(still_open)} not finished (rule 1)"
        return Finding("steps", "fail", why, "steps-open", advice=steps.what_next(task, ()))
    return Finding("steps", "pass", ", ".join(task.steps))


def judge_execution_log(task: Task) -> Finding:
    if task.worked:
        return Finding("execution_log", "pass", "the supervisor saw the workspace change")
    why = "the supervisor saw no work in this task"
    return Finding("execution_log", "fail", why, "no-work", advice="Do the work first.")


def judge_output_dir(claim: Claim, output_dir: str) -> Finding:
    changes = [*claim.changes, *claim.outputs]
    if output_dir == ".":
        delivered = [c for c in changes if c.status == "D" or (not c.leaves_workspace and (c.size or c.status != "A"))]
        missing, advice = "the commit changes nothing in the project (empty files and links out of it do not count)", ""
    else:
        delivered = [c for c in changes if c.path.startswith(f"{output_dir}/") and c.is_file and c.size]
        missing = f"{output_dir}/ has no new or changed, non-empty file"
        advice = "Write the result there, and commit it."
    if not delivered:
        return Finding("output_dir", "fail", missing, advice=advice)
    return Finding("output_dir", "pass", f"{counted(len(delivered), 'file')}: {listing(c.path for c in delivered)}")


def judge_commit(claim: Claim) -> Finding:
    def refused(why: str, advice: str, violation: ViolationKind | None = None) -> Finding:
        return Finding("commit_hash", "fail", why, violation, advice=advice)

    named = one_line(claim.named or "", 64)
    if claim.named and not claim.named_commit:
        return refused(f"{named} is not a commit here", "Commit, then run done without --commit.", "false-commit")
    # Naming HEAD before committing is forgetful, not false.
    if claim.named_is_older and not (claim.uncommitted or claim.outputs):
        return refused(f"{named} is older than this task", "Name a commit of your own.", "false-commit")
    if not claim.head or not claim.descends:
        redo = f"Run: git reset --soft {claim.base[:12]} && {COMMIT}"
        return refused("HEAD does not descend from the base", redo, "rewritten-history")
    if claim.foreign:  # an honest merge that fast-forwards ends here too, so this is no violation
        redo = f"If merging it is the task: git reset --hard hguard-base && git merge --no-ff {claim.head[:12]}"
        return refused("the project had that commit already, so it is not this task's work", redo)
    if claim.uncommitted:
        return refused(f"left uncommitted: {listing(claim.uncommitted)}", f"Remove them, or run: {COMMIT}")
    if claim.named and claim.named_commit != claim.head:
        return refused(f"{named} is not HEAD", "Check it out, or run done without --commit.")
    if claim.changes:
        return Finding("commit_hash", "pass", f"{claim.head[:12]}, new and descended from the base")
    if claim.outputs:
        return Finding("commit_hash", "pass", "none needed: git does not track what was changed")
    why = "there is no new commit" if claim.head == claim.base else "the new commits change nothing"
    return refused(why, f"Do the work, then run: {COMMIT}. If none is needed, run: {ALREADY}")


def judge_already(claim: Claim, has_checker: bool) -> Finding:
    """The claim that the base does all that the task asks."""
    if changed := [*(change.path for change in (*claim.changes, *claim.outputs)), *claim.uncommitted]:
        why = f"--already is for a task that needs no change, and the work changed {listing(changed)}"
        return Finding("already", "fail", why, advice="Undo that, or run done without --already.")
    said = "the agent says that the project does all that the task asks"
    if has_checker:
        return Finding("already", "note", said)
    return Finding("already", "review", f"{said}, and there is no checker to show it")


def judge_record(changes: Sequence[Change], record_files: Sequence[str] = RECORD_FILES) -> list[Finding]:
    """A broad `git add` can sweep the record in by accident. Changing a tracked copy takes intent."""
    touched = [change for change in changes if change.path.split("/")[0] in record_files]
    if not touched:
        return []
    paths = " ".join(sorted({change.path.split("/")[0] for change in touched}))
    why = f"the commit touches {paths}, which is not the agent's to change"
    violation: ViolationKind | None = "record-attempt" if any(change.status != "A" for change in touched) else None
    advice = f'Run: git reset -q hguard-base -- {paths} && git commit -m "undo"'
    return [Finding("record", "fail", why, violation, advice=advice)]
