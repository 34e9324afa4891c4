"""`hguard verify`: a verdict on commits that anyone made. It keeps a ledger of its own, and lands nothing."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from ...rules import events
from ...rules.findings import reasons
from ...rules.paths import CACHES
from ...rules.text import listing, one_line
from ...rules.verdict.proof import for_review
from ...sandbox.files import link_inside, remove_tree
from ..alerts.courier import Alarm, Courier
from ..alerts.settings import Alerting
from ..base.errors import Cancelled, UsageError, explained
from ..session.checker import Checker
from ..session.console import Console, View
from ..session.loop import Loop
from ..session.role import Session
from ..session.settings import verify_settings
from ..settings.options import Options
from ..settings.rulebook import Rulebook, read_rulebook
from ..store.ledger import Ledger
from ..store.project import Journal, Project, TaskFolder, marked_id, project_folder
from ..verifier.known_secrets import known_to
from ..verifier.runner import Runner
from ..verifier.verify import Verifier, conclude
from ..workspace.checkout import check_out, dependencies
from ..workspace.git import Git, GitError
from ..workspace.repository import repository_of
from ..workspace.workspace import Workspace

TASK = "T-001"
_MAIN_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


@contextmanager
def verified(root: Path, revision: str, base: str | None, text: str, given: Options, view: View) -> Iterator[Project]:
    """While this lasts, the project's one task holds the verdict."""
    scratch_id = f"verify-{os.urandom(4).hex()}"
    with ExitStack() as stack, explained():
        stack.callback(remove_tree, project_folder(scratch_id))
        ledger = stack.enter_context(closing(Ledger(project_folder(scratch_id) / "ledger.db")))
        project = Project(ledger, scratch_id, root)
        if (repository := repository_of(project)).is_shadow:
            raise UsageError(f"{root} is not a git repository, so it has no commits to verify.")
        head = _commit(repository.git, revision)
        trusted, fork = _base(repository.git, head, base)
        with closing(view):
            _judge(project, _rulebook(project, trusted, head), fork, head, text, given, view)
        yield project


def _judge(project: Project, rulebook: Rulebook, base: str, head: str, text: str, given: Options, view: View) -> None:
    settings = verify_settings(project, rulebook, text, given)
    repository, folder = repository_of(project), project.folder(TASK)
    if (known := marked_id(project.root)) and project_folder(known).is_dir():  # so that `hguard clean` finds them
        folder.environments = TaskFolder(known, TASK).environments
    messages = repository.git("log", "--format=%B", "--max-count=200", f"{base}..{head}").strip()
    journal, state = Journal(project, TASK, settings.masker.text), repository.state()
    workspace = Workspace(repository, folder, settings.options, state.ignored, settings.backend)
    settings.masker.add(known_to(workspace))
    journal.record(events.Created(one_line(journal.mask((text or messages).partition("\n")[0]), 120), text))
    journal.record(events.Based(base))
    journal.record(events.Started(os.getpid(), "", settings.backend.name, terms=settings.terms))
    loop = Loop(journal, folder.lock, settings.options.deadline, project.ledger.newest_event_id())
    loop.viewers.append(view.event)
    runner = Runner(workspace, rulebook, journal, loop.stopping)
    console = Console(loop, folder, View(), settings.masker)
    verifier, alarm = Verifier(journal, runner), Alarm(project, journal, Courier(project.ledger, Alerting()))
    view.open(project.id, "", console, journal.mask)  # the user has no such task
    ended = None
    with loop.running(), suppress(Cancelled):
        if state.head == head and (left_out := [path for path in state.dirty if path != ".hermes.md"]):
            journal.note(f"Only commits are verified. These changes are not committed: {listing(left_out)}")
        for warning in loop.meanwhile(lambda: verifier.prepare(base)):
            journal.note(warning)
        session = Session(journal, alarm, loop, console, journal.task)
        checker = Checker(settings, session, runner, base, verifier.baseline) if settings.has_checker else None
        with checker.specifying() if checker else nullcontext():
            if checker:
                loop.meanwhile(checker.specify)
            staged = loop.meanwhile(lambda: verifier.verify_commit(base, head, messages))
            evidence = loop.meanwhile(lambda: conclude(staged, checker.check(staged) if checker else None))
        journal.record(evidence := for_review(evidence) if evidence.falls_short else evidence)  # nobody can mend it
        ended = {
            "verified": events.Ended("completed", "verified", None, head),
            "needs-review": events.Ended("needs-review", "needs-review", reasons(evidence.findings, "review"), head),
            "failed": events.Ended("incomplete", None, reasons(evidence.findings, "fail")),
        }[evidence.outcome]
    journal.record(ended or events.Ended("incomplete", reason=loop.ending and loop.ending.reason))


def _commit(git: Git, revision: str) -> str:
    try:
        return git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        raise UsageError(f'"{one_line(revision, 80)}" names no commit here. Fetch it first, or see: git log') from None


def _base(git: Git, head: str, named: str | None) -> tuple[str, str]:
    """The commit whose settings hold, and the one at which the work left it."""
    is_shallow = git("rev-parse", "--is-shallow-repository") == "true"
    why, fetch = "has no parent", "This clone is shallow: run git fetch --unshallow, or check out with fetch-depth: 0"
    for name in [named] if named else [*_MAIN_BRANCHES, f"{head}^"]:
        if not (named or git.succeeds("rev-parse", "--verify", f"{name}^{{commit}}")):
            continue
        trusted, shown = _commit(git, name), one_line(name, 80)
        # Going on to the parent would pass off the last commit as the whole of the work.
        if not git.succeeds("merge-base", trusted, head):
            why = f'has no history in common with "{shown}"'
            break
        if (fork := git("merge-base", trusted, head)) != head:
            return trusted, fork
        why = f'has no commit that "{shown}" lacks' if named else why
    raise UsageError(f"{head[:12]} {why}. {fetch if is_shallow else 'Name an older commit with --base'}.")


def _rulebook(project: Project, base: str, head: str) -> Rulebook:
    """As the base has it, since the commits under judgement must not choose their own checks."""
    repository = repository_of(project)
    workspace, git = Workspace(repository, project.folder(TASK), Options(), repository.state().ignored), repository.git
    with workspace.scratch("settings") as scratch:
        check_out(workspace, base, checkout := scratch / "base")
        for path in set(dependencies(workspace)) - set(CACHES):
            link_inside(checkout, path, project.root / path)
        own = project.root / ".hermes.md"
        is_tracked = any(git("ls-tree", commit, "--", own.name) for commit in (base, head)) or git("ls-files", own.name)
        if own.is_file() and not is_tracked:
            (checkout / own.name).write_bytes(own.read_bytes())
        return read_rulebook(checkout)
