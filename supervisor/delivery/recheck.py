"""Checking a task's work after its session, and running the checks that a queue has left for last."""

import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from ...rules.delivery import was_as_red_before, why_red
from ...rules.events import Evidence, LastChecks, Obsolete
from ...rules.formats.procedure import Check
from ...rules.text import listing
from ...rules.verdict.claim import Change
from ..base.errors import UsageError
from ..base.masking import Masker
from ..settings.options import check_options, layered, load_config, with_named_files
from ..settings.rulebook import read_rulebook
from ..verifier.known_secrets import known_to
from ..verifier.runner import Runner
from ..verifier.verify import Verifier
from ..workspace.workspace import Workspace
from .work import Conflict, Work, patched


def verifier_of(
    work: Work, wants: Callable[[Check], bool], with_holdout: bool = True, cancel: threading.Event | None = None
) -> Verifier:
    """With the options that the task ran with, so that its baselines and installs hold too."""
    journal, root = work.journal, work.project.root
    options = layered(load_config().options, work.options)
    options = options if with_holdout else options._replace(holdout=None)
    try:
        check_options(options, root)
    except UsageError as error:
        raise UsageError(f"The work cannot be checked as its task was. {error} To go without: --force") from None
    checking = Workspace(work.workspace.repository, work.workspace.folder, with_named_files(options, root))
    checking.ignored = checking.repository.state().ignored
    checking.checks_get_untracked = False
    usual, lent = journal.mask, Masker(known_to(checking))
    journal.mask = lambda text: lent.text(usual(text))
    rulebook = read_rulebook(root)
    rulebook = rulebook._replace(checks=tuple(filter(wants, rulebook.checks)))
    return Verifier(journal, Runner(checking, rulebook, journal, cancel or threading.Event()))


def run_last_checks(
    works: Sequence[Work], start: str, end: str, results: Sequence[Change], cancel: threading.Event | None
) -> LastChecks | None:
    """`end` is `start` with the work. What is found is in each task's record. Returns it if they fail."""
    lead, names = works[-1], [*dict.fromkeys(name for work in works for name in work.postponed)]
    tree = lead.workspace.imports.tree(end)
    if not names or all(any(one.tree == tree and not one.failure for one in w.journal.all(LastChecks)) for w in works):
        return None
    lead.journal.note(f"Running what was left for last: {listing(names)}")
    verifier = verifier_of(lead, lambda check: check.name in names, with_holdout=False, cancel=cancel)
    evidence, culprit = _traced(works, start, end, cache(lambda old, new: verifier.recheck(old, new, None, results)))
    found = LastChecks(names, [work.id for work in works], tree)
    if evidence.outcome != "verified":
        output = next((finding.output for finding in evidence.findings if finding.output), "")
        failure, is_old = lead.journal.mask(why_red(evidence)), was_as_red_before(evidence)
        found = LastChecks(names, found.tasks, tree, failure, culprit, is_old, output)
    with lead.journal.transaction():
        for work in works:
            work.journal.record(found)
    return found if found.failure else None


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
    if evidence.outcome == "needs-review" and (work.task.verdict == "accepted" or work.journal.last(Obsolete)):
        return _traced(works[first:], commits[first], end, judge)
    return evidence, work.id
