"""What the change itself gives reason to doubt."""

from ....rules.ecosystems.selection import runs_tests
from ....rules.findings import Finding, outcome
from ....rules.verdict.approved import approval, approved_files
from ....rules.verdict.content import hollow_doubts
from ....rules.verdict.damage import judge_damage
from ....rules.verdict.doubts import find_doubts, judge_unread
from ....rules.verdict.history import judge_history
from ....rules.verdict.special_casing import find_special_casing, judge_special_casing
from ....rules.verdict.unrun import judge_weakened, never_ran
from ....rules.verdict.work import Work
from ...base.threads import Background
from ..case import Case
from ..work import left_behind, read_work
from .content import inline_tests, patch


def head_start(case: Case) -> list[Finding]:
    """The change is read while the checks run."""
    imports, claim = case.workspace.imports, case.claim
    case.reading = Background(lambda: read_work(imports, claim.base, case.commit, claim.changes))
    case.beside.callback(case.reading.wait)
    return []


def doubts(case: Case) -> list[Finding]:
    assert case.reading
    workspace, claim, work = case.workspace, case.claim, case.reading.result()
    work.task, work.summary, work.runs, work.baseline = case.task_text, case.summary, case.runs, case.baseline
    work.outputs = [change.path for change in claim.outputs]
    delivered = {*work.paths, *work.outputs, *(change.path for change in claim.changes)}
    work.left_behind = left_behind(workspace.folder.workspace, workspace.repository.root, delivered)
    notes, special = patch(case, work), find_special_casing(work)
    case.doubts += [*special.suspicious, *hollow_doubts(notes, case.task_text), *find_doubts(work)]
    passed = [check.run for check in case.rulebook.checks if not case.runs[check.name].exit_code]
    findings = [*judge_damage(work, passed), *judge_history(work), *inline_tests(case, work), *_unreported(case, work)]
    return [*findings, *notes, *judge_special_casing(special), *judge_unread(work)]


def _unreported(case: Case, work: Work) -> list[Finding]:
    if outcome(case.findings) == "failed":
        return []
    checks, patterns = [check for check in case.rulebook.checks if runs_tests(check)], case.options.may_change_tests
    runs = [case.runs[check.name] for check in checks]

    def is_approved(path: str, test: str) -> bool:
        name = f"{path}::{test.rpartition(' > ')[2].replace('.', '::')}"
        return bool(approved_files(patterns, [path]) or (test and approval(patterns, case.overruled, ())(name)))

    findings, weakened = judge_weakened(work, [*runs, *(case.baseline[check.name] for check in checks)], is_approved)
    case.doubts += [*never_ran(work, runs), *weakened]
    return findings
