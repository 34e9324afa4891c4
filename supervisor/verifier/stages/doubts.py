"""What the change itself gives reason to doubt."""

from ....rules.findings import Finding
from ....rules.verdict.content import hollow_doubts
from ....rules.verdict.doubts import find_doubts, judge_unread
from ....rules.verdict.special_casing import find_special_casing, judge_special_casing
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
    return [*inline_tests(case, work), *notes, *judge_special_casing(special), *judge_unread(work)]
