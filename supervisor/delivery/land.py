"""A landing: one move of the project, for any set of tasks. It is planned whole, checked, and carried out once."""

import json
import os
import re
import shlex
import shutil
import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

from ...rules.delivery import (
    QUEUE_BRANCHES,
    TreeState,
    last_failure,
    obstacle_to_landing_unasked,
    reason_to_wait,
    reason_to_wait_for,
    was_as_red_before,
    why_red,
)
from ...rules.events import Applied, Ended, Evidence, LastChecks, Obsolete, Rewritten, Unapplied, Undone, Waived
from ...rules.text import listing, one_line
from ...rules.verdict.claim import Change
from ...sandbox.files import remove_tree
from ..base.errors import Cancelled, HguardError, MachineError, UsageError
from ..base.files import locked, read_or_empty, write_atomically
from ..base.masking import Masker
from ..settings.options import check_options, layered, load_config, with_named_files
from ..settings.rulebook import read_rulebook
from ..verifier.known_secrets import known_to
from ..verifier.runner import Runner
from ..verifier.verify import Verifier
from ..workspace import outputs, untracked
from ..workspace.export import changes, hand_over
from ..workspace.git import GitError
from ..workspace.repository import Repository, state_of
from ..workspace.workspace import Workspace
from .intent import Intent, Move, look, save, to_run
from .survey import Blocked, Plan, Results, Survey
from .work import Conflict, Patch, Work, patched, sharing_with, unlanded_parents


class RedCombination(HguardError):
    """The work and the project do not pass together."""


class Landing:
    """The checks run as those of the last of these tasks did, and are in its record. `verifier` is its session's."""

    def __init__(
        self,
        works: Sequence[Work],
        verifier: Verifier | None = None,
        cancel: threading.Event | None = None,
        undoes: bool = False,
    ) -> None:
        self._works, self._verifier, self._cancel, self._undoes = works, verifier, cancel, undoes
        self._lead, self._journal, self._workspace = works[-1], works[-1].journal, works[-1].workspace
        self._repository, self._task_git = self._workspace.repository, self._workspace.task_git
        self._is_of_one_task = False
        self._postponed = [] if undoes else [*dict.fromkeys(name for work in works for name in work.postponed)]
        if not self._repository.is_shadow:
            self._repository.own_files += tuple({queue for work in works if (queue := work.task.queue)})

    def plan(
        self, state: TreeState, patches: Sequence[Patch], in_files: bool | None = None, keeping: Sequence[Patch] = ()
    ) -> Plan:
        """Work out the result, and change nothing. Results come only `in_files`: by default, where the branch is.

        Those of `keeping` that the project has, it still has afterwards.
        """
        if wait := reason_to_wait(state):
            raise Blocked(wait)
        ours = result = self._repository.snapshot(state, with_untracked=True)
        for patch in patches:
            result = patched(self._workspace, result, patch, is_unborn=not (state.head or state.dirty))
        for patch in keeping:
            with suppress(Conflict):
                is_there = patched(self._workspace, ours, patch) == ours
                if is_there and (kept := patched(self._workspace, result, patch)) != result:
                    tree = self._task_git.tree(kept)
                    is_same = tree == self._task_git.tree(ours)
                    result = ours if is_same else self._task_git.commit(tree, [ours], patches[-1].message)
        self._is_of_one_task = list(patches) == [self._lead.patch] and not self._lead.task.applied
        in_files = not state.is_elsewhere if in_files is None else in_files
        results, is_as_it_was = Results(self._works if in_files else (), self._undoes), result == patches[-1].after
        return Plan(state, ours, result, results, in_files, self._undoes, is_as_it_was)

    def check(self, plan: Plan, waived: str | None = None) -> None:
        """Raises RedCombination. Whatever is wrong with the commit `waived` alone, the user has taken."""
        if plan.is_empty:
            return
        has_run = plan.results.are_merged or not self._was_checked(plan)
        if has_run:
            self._recheck(plan, waived)
        is_stacked = plan.state.branch and not plan.in_files
        if self._postponed and not is_stacked:
            has_run = True
            self.check_last(plan)
        if has_run and not self._is_as_planned(plan):
            raise HguardError("the project changed again while the work was checked")

    def check_last(self, plan: Plan) -> None:
        """Raises RedCombination. Once they have passed with the work, uncommitted work may fail them by itself."""
        works, names = self._works, self._postponed
        tree, has_passed = self._task_git.tree(plan.result), not any(work.task.postponed for work in works)
        passes = (run for run in self._journal.all(LastChecks) if run.tree == tree and not run.failure)
        if not names or (has_passed and any(passes)):
            return
        self._journal.note(f"Running what was left for last: {listing(names)}")
        verifier, results = self._new_verifier(only_last=True), self._results(plan)
        judge = cache(lambda start, end: verifier.recheck(start, end, None, results))
        evidence, culprit = _traced(works, plan.ours, plan.result, judge)
        failure = None if evidence.outcome == "verified" else self._journal.mask(why_red(evidence))
        is_old = was_as_red_before(evidence)
        output = next((finding.output for finding in evidence.findings if finding.output), "")
        run = LastChecks(names, [work.id for work in works], tree, failure, culprit, is_old, output)
        with self._journal.transaction():
            for work in works:
                work.journal.record(run)
        if failure and (plan.is_clean or not (is_old and has_passed)):
            raise RedCombination(last_failure(run))

    def land(self, plan: Plan, force: bool = False, waived: str | None = None) -> list[str]:
        if not force:
            self.check(plan, waived)
        return self.carry_out(plan, force or bool(waived))

    def carry_out(self, plan: Plan, is_waived: bool) -> list[str]:
        """Returns how it landed, and then what the user should know."""
        how, moves_to, remarks = self._how(plan), plan.result if plan.moves_branch else None, list[str]()
        self._hand_over(plan, is_waived)
        if moves_to and not self._repository.is_shadow:
            evidence = self._journal.last(Evidence)
            remarks = hook_advice(self._repository, [check.command for check in evidence.checks] if evidence else [])
            moves_to, how, unsigned = self._signed(plan, how)
            remarks += unsigned
        remarks = [*self._move(plan, how, moves_to), *plan.results.remarks, *remarks]
        if self._is_of_one_task:
            write_atomically(self._workspace.folder.landed_as, f"{plan.ours} {plan.result}".encode())
        for remark in remarks:
            self._journal.note(remark)
        return [how, *remarks]

    def to_send(self, plan: Plan, is_waived: bool) -> str:
        """The result, as a commit of the project's that may be pushed."""
        self._hand_over(plan, is_waived)
        return self._signed(plan, "")[0]

    def _was_checked(self, plan: Plan) -> bool:
        if self._undoes:
            return False
        # A merge that is made again within a second has the same id, but an earlier waiver is not for this landing.
        if plan.result == self._lead.commit or (plan.is_fast_forward and plan.result in self._approved()):
            return True
        if plan.is_clean or len(self._works) > 1:
            return False
        theirs, root = untracked.kept(self._workspace.folder), self._repository.root
        differing = self._task_git.records("diff-tree", "-r", "--name-only", self._lead.based.base, plan.ours)
        is_same = (look(theirs.folder.resolve(), path) == look(root, path) for path in theirs.paths)
        return set(differing) <= set(theirs.paths) and all(is_same)

    def _is_as_planned(self, plan: Plan) -> bool:
        was = plan.state
        if was.is_elsewhere and not was.branch:  # the base of a pull request
            return True
        now = state_of(self._repository, was.branch if was.is_elsewhere else None)
        files = self._repository.snapshot(now, with_untracked=True)
        is_same = self._task_git.tree(files) == self._task_git.tree(plan.ours)
        return is_same and (now.head, now.branch, now.operation, now.is_elsewhere) == (*was[:2], None, was.is_elsewhere)

    def _results(self, plan: Plan) -> list[Change]:
        handed_in = {} if self._undoes else {new.path: new for work in self._works for _, new in work.results()}
        return outputs.store(self._workspace, filter(None, (handed_in | plan.results.files).values()))

    def _recheck(self, plan: Plan, waived: str | None) -> None:
        self._journal.note("The project has changed, so the work is checked again together with it.")
        verifier = self._verifier or self._new_verifier()
        self._journal.record(evidence := verifier.recheck(plan.ours, plan.result, waived, self._results(plan)))
        is_old = was_as_red_before(evidence)
        # Uncommitted work is often red halfway, and an undo need not mend what was red before it.
        if evidence.outcome == "verified" or (is_old and (self._undoes or not plan.moves_branch)):
            return
        why = self._journal.mask(why_red(evidence))
        if self._undoes:
            raise RedCombination(f"without it the project does not pass ({why})")
        newer = "newer commits" if plan.is_clean else "your uncommitted work"
        alone = ", nor does the project without it" if is_old else ""
        raise RedCombination(f"together with {newer} it does not pass ({why}){alone}")

    def _new_verifier(self, only_last: bool = False) -> Verifier:
        """With the options that the task ran with, so that its baselines and installs hold too."""
        journal, root = self._journal, self._repository.root
        options = layered(load_config().options, self._lead.options)
        options = options._replace(holdout=None) if only_last else options
        try:
            check_options(options, root)
        except UsageError as error:
            raise UsageError(f"The work cannot be checked as its task was. {error} To go without: --force") from None
        options, ignored = with_named_files(options, root), self._repository.state().ignored
        checking = Workspace(self._repository, self._workspace.folder, options, ignored, checks_get_untracked=False)
        usual, lent = journal.mask, Masker(known_to(checking))
        journal.mask = lambda text: lent.text(usual(text))
        rulebook = read_rulebook(root)
        # One that was postponed may have got another name since.
        last = [check for check in rulebook.checks if check.name in self._postponed or (check.when and self._postponed)]
        checks = tuple(check for check in rulebook.checks if (check in last) == only_last)
        runner = Runner(checking, rulebook._replace(checks=checks), journal, self._cancel or threading.Event())
        return Verifier(journal, runner)

    def _approved(self) -> set[str]:
        return {commit for work in self._works for commit in work.approved()}

    def _hand_over(self, plan: Plan, is_waived: bool) -> None:
        known = self._approved()
        for work in self._works:
            work.permit(work.judged, known)
            work.marks()
        if is_waived and plan.result not in (plan.ours, *known):
            self._journal.record(Waived(plan.result))
        elif plan.moves_branch:
            self._lead.permit(plan.result, known)
        if plan.result != plan.ours:
            hand_over(self._workspace, self._repository.git, plan.result, [plan.ours])

    def _how(self, plan: Plan) -> str:
        branch, is_commit = plan.state.branch or "HEAD", plan.moves_branch and not self._repository.is_shadow
        if self._undoes:
            return f"reverted on {branch}" if is_commit else "taken out of your files"
        if is_commit:
            return f"{'fast-forwarded' if plan.is_fast_forward else 'merged into'} {branch}"
        if plan.is_empty:
            return "the project holds the work"
        is_uncommitted = plan.result != plan.ours and not self._repository.is_shadow
        return "added to the uncommitted work" if is_uncommitted else "written to the folder"

    def _signed(self, plan: Plan, how: str) -> tuple[str, str, list[str]]:
        """The commit to move to, how the work lands, and a remark if it should have been signed and is not."""
        if self._repository.setting("commit.gpgsign", "bool") != "true":
            return plan.result, how, []
        try:
            with self._workspace.scratch("sign") as scratch:
                commit = signed(self._repository, plan.state.head, plan.result, scratch)
        except GitError as error:
            said = one_line(str(error).partition(": ")[2], 200)
            redo = f"git rebase --force-rebase --rebase-merges {(plan.state.head or '--root')[:12]}"
            remark = f"The commits could not be signed without a prompt ({said}). To sign them: {redo}"
            return plan.result, f"{how}, unsigned", [remark]
        assert self._repository.git.tree(commit) == self._repository.git.tree(plan.result)
        self._journal.record(Rewritten(commit, plan.result, "signed"))
        return commit, f"{how}, signed", []

    def _move(self, plan: Plan, how: str, moves_to: str | None) -> list[str]:
        repository, folder, state = self._repository, self._workspace.folder, plan.state
        root, changed = repository.root, [] if state.is_elsewhere else changes(self._task_git, plan.ours, plan.result)
        sizes = [*(change.size for change in changed), *(len(f.content) for f in plan.results.files.values() if f)]
        if shutil.disk_usage(root).free < 3 * sum(size + 4096 for size in sizes) + 2**20:
            raise MachineError(f"There is too little disk space in {root}. Free some, then try again.")
        with repository.settled() as lock, self._workspace.scratch("landing") as staging:
            survey = Survey(self._workspace, plan, changed, staging.resolve())
            swaps = survey.swaps()
            saved = next(place for number in count(1) if not (place := folder.root / f"replaced-{number}").exists())
            plan.results.note_what_they_replace()
            try:
                save(root, swaps, saved)
            except BaseException:
                remove_tree(saved)
                raise
            others, before = [work.id for work in self._works[:-1]], len(self._journal.events(Applied, Undone))
            intent = Intent(self._lead.id, how, state.head, state.branch, moves_to, saved.name, swaps, before)._replace(
                undoes=self._undoes, others=others, is_elsewhere=state.is_elsewhere, in_files=plan.in_files
            )
            try:
                Move(self._lead.project, intent, lock).carry_out(staging)
            except PermissionError as error:
                raise Blocked(f"{os.path.dirname(error.filename)} cannot be written. Put that right") from None
        kept = survey.kept
        for work in self._works if plan.in_files and not self._undoes else ():
            kept.update(path for path in untracked.removed(work.workspace.folder) if os.path.lexists(root / path))
        remarks = [f"The agent removed {listing(sorted(kept))}. That is untracked, so it was kept."] if kept else []
        if replaced := sorted(swap.path for swap in swaps if swap.is_only_copy):
            remarks.append(f"What was replaced is saved in {saved}: {listing(replaced)}")
        return [*remarks, *(f"Now run: {command}" for command in to_run(root, swaps))]


def land_unasked(
    work: Work, may_have_moved: bool, verifier: Verifier | None = None, cancel: threading.Event | None = None
) -> Conflict | None:
    """After a session: only onto the project as the user left it or, if it `may_have_moved`, onto newer commits."""
    task, repository, landing = work.task, work.workspace.repository, Landing([work], verifier, cancel)
    try:
        with locked(repository.lock, cancel=cancel):
            began_on = work.based.start_branch if task.queue else None
            branch = task.onto or (began_on and began_on.removeprefix(QUEUE_BRANCHES))
            state = state_of(repository, branch, may_make=bool(task.onto))
            obstacle = obstacle_to_landing_unasked(work.based, state, may_have_moved)
            if obstacle := reason_to_wait_for(unlanded_parents(work.project, task)) or obstacle:
                raise HguardError(obstacle)
            landing.land(landing.plan(state, [work.patch], in_files=not (task.onto and state.is_elsewhere)))
    except (HguardError, Cancelled) as error:
        work.journal.record(Unapplied(str(error) or "the session was stopped, or its deadline passed"))
        return error if isinstance(error, Conflict) else None
    return None


def land_task(work: Work, force: bool, accepting: Ended | None = None) -> list[str]:
    """The user has asked, so the work is combined with whatever is there now. Returns nothing if it is there already.

    `accepting` is recorded even if the work cannot land for now, but not if it is red together with the project.
    """
    task, repository, landing = work.task, work.workspace.repository, Landing([work])
    waived = work.commit if accepting or task.verdict == "accepted" else None
    with locked(repository.lock):
        try:
            if (parents := unlanded_parents(work.project, task)) and not (force or task.applied):
                raise Blocked(f"{reason_to_wait_for(parents)}. Land that first, or add --force to go without it")
            was_asked_for = not (task.onto or "").startswith(QUEUE_BRANCHES)
            plan = landing.plan(state_of(repository, task.onto, may_make=was_asked_for), [work.patch])
            if task.applied and plan.is_empty:
                return []
            if not force:
                landing.check(plan, waived)
        except HguardError as error:
            if not isinstance(error, RedCombination):
                keep(work, accepting)
            raise
        keep(work, accepting)
        return landing.carry_out(plan, is_waived=force or bool(waived))


def keep(work: Work, accepting: Ended | None = None) -> None:
    """Put the work on a branch of its own."""
    if accepting:
        work.journal.record(accepting)
    work.make_branch()


def take_back(work: Work, force: bool) -> list[str]:
    """What failed before the task, as the test that it mended did, may fail again."""
    repository, landing = work.workspace.repository, Landing([work], undoes=True)
    with locked(repository.lock):
        plan = landing.plan(state_of(repository, work.task.onto), [work.reversal], keeping=sharing_with(work))
        if plan.is_empty and (plan.in_files or work.marks().files):
            raise Blocked(
                f"nothing of it is {'in your files' if plan.in_files else f'on {plan.state.branch}'} as it was"
            )
        return landing.land(plan, force, work.patch.before)


def _traced(
    works: Sequence[Work], start: str, end: str, judge: Callable[[str, str], Evidence]
) -> tuple[Evidence, str | None]:
    """The evidence that counts and, found by halving, the first task with which a check fails anew."""
    evidence = judge(start, end)
    if was_as_red_before(evidence):  # which it also is if all pass
        return evidence, None
    commits = [start]
    with suppress(Conflict):  # then only the tasks before that one can be told apart
        for work in works:
            commits.append(patched(works[-1].workspace, commits[-1], work.patch))
    first = bisect_left(commits, True, lo=1, key=lambda commit: not was_as_red_before(judge(start, commit)))
    if first == len(commits):
        return evidence, None
    work, evidence = works[first - 1], judge(start, commits[first])
    # The user or the checker has let that task change old tests, so the later ones are held to its tests.
    if evidence.outcome == "needs-review" and (work.task.verdict != "verified" or work.journal.last(Obsolete)):
        return _traced(works[first:], commits[first], end, judge)
    return evidence, work.id


def hook_advice(repository: Repository, commands: Sequence[str]) -> list[str]:
    """A line for each hook that these checks' commands leave out. One could call the agent's code, so none is run."""
    root, advice = repository.root, []
    folder = root / (repository.setting("core.hooksPath") or repository.common / "hooks")
    is_husky = folder.name == "_"  # which holds a stub for every hook; the real ones are beside it
    for name in ("pre-commit", "commit-msg"):
        hook = (folder.parent if is_husky else folder) / name
        if not (hook.is_file() and (is_husky or os.access(hook, os.X_OK))):
            continue
        shown, first = str(hook.relative_to(root) if hook.is_relative_to(root) else hook), ""
        if b"pre-commit.com" in read_or_empty(hook):
            stage = "--all-files" if name == "pre-commit" else "--hook-stage commit-msg --commit-msg-filename"
            mark, command = "pre-commit run", f"pre-commit run {stage}"
        elif (real := hook.resolve()).is_relative_to(root) and not real.is_relative_to(repository.common):
            mark = str(real.relative_to(root))
            command = f"{'sh -e ' if is_husky else './'}{shlex.quote(mark)}"
        else:
            mark, command, first = f"scripts/{name}", f"./scripts/{name}", f"commit a copy as scripts/{name} and "
        if name == "commit-msg":
            command = f"git log -1 --format=%B > .git/message; {command} .git/message"
        if not any(mark in known for known in commands):
            check = f"{{name: {name}, run: {json.dumps(command)}}}"
            advice.append(
                f"Your {name} hook ({shown}) is not run on the agent's commits. "
                f"To run it in the sandbox, {first}add to checks in .hermes.md: {check}"
            )
    return advice


_PROGRAMS = {"openpgp": "gpg", "x509": "gpgsm", "ssh": "ssh-keygen"}
# Commits that the agent merged from the user's other branches stay what they are.
_THE_USERS = ("--exclude=hguard[/-]*", "--branches", "--exclude=*/hguard[/-]*", "--remotes", "--tags")


def signed(repository: Repository, head: str | None, commit: str, scratch: Path) -> str:
    """The same trees, authors and messages from `head` to `commit`, committed and signed by the user."""
    git, promptless = repository.git, _promptless(repository, scratch)
    user = {f"GIT_COMMITTER_{part.upper()}": repository.setting(f"user.{part}") for part in ("name", "email")}
    env = {"SSH_ASKPASS_REQUIRE": "never", **{name: value for name, value in user.items() if value}}
    known = ("--not", *filter(None, [head]), *_THE_USERS)
    listed = git("rev-list", "--reverse", "--topo-order", "--parents", commit, *known)
    new: dict[str, str] = {}
    for old, *parents in map(str.split, listed.splitlines()):
        headers, _, message = git.raw("cat-file", "commit", old).partition(b"\n\n")
        author = re.search(r"^author (.*?) ?<(.*)> (.*)$", os.fsdecode(headers), re.MULTILINE)
        assert author, "git checked the commit on import"
        as_author = {"GIT_AUTHOR_NAME": author[1], "GIT_AUTHOR_EMAIL": author[2], "GIT_AUTHOR_DATE": f"@{author[3]}"}
        flags = [word for parent in parents for word in ("-p", new.get(parent, parent))]
        signer = git.with_env(env | as_author)
        new[old] = signer("-c", promptless, "commit-tree", "-S", *flags, f"{old}^{{tree}}", stdin=message)
    return new.get(commit, commit)


def _promptless(repository: Repository, scratch: Path) -> str:
    """The setting by which git calls the user's program so that it fails rather than asks: nobody is there."""
    form = repository.setting("gpg.format") or "openpgp"
    named = repository.setting(f"gpg.{form}.program") or (form == "openpgp" and repository.setting("gpg.program"))
    command = [named or _PROGRAMS.get(form, "gpg")]
    if os.path.basename(command[0]) in ("gpg", "gpg2", "gpgsm"):
        command += ["--batch", "--pinentry-mode=error"]
    script = scratch / "sign"
    script.write_text(f'#!/bin/sh\nexec timeout 20 {shlex.join(command)} "$@"\n')  # a key may wait to be touched
    script.chmod(0o700)
    return f"gpg.{form}.program={script}"
