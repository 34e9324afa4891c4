"""What the change's paths and text give away."""

from ....rules.findings import Finding
from ....rules.verdict.content import judge_inline_tests, judge_patch
from ....rules.verdict.harness import judge_paths
from ....rules.verdict.same_tests import renamed_tests, with_all_assertions
from ....rules.verdict.work import Work
from ..case import Case

_MAX_PATCH = 8 * 1024 * 1024


def paths(case: Case) -> list[Finding]:
    claim = case.claim
    return judge_paths([*claim.changes, *claim.outputs], case.rulebook.procedure.protected, claim.base_links)


def inline_tests(case: Case, work: Work) -> list[Finding]:
    if not any(change.path.endswith(".rs") for change in case.claim.changes):
        return []
    whole_files = ("diff-tree", "-r", "-p", "--text", f"-U{_MAX_PATCH}", case.claim.base, case.commit, "--", "*.rs")
    rust = case.workspace.imports.with_patterns().head_of_output(_MAX_PATCH, *whole_files)
    return judge_inline_tests(rust.decode(errors="replace"), len(rust) < _MAX_PATCH, renamed_tests(work))


def patch(case: Case, work: Work) -> list[Finding]:
    text = case.workspace.imports.head_of_output(
        _MAX_PATCH, "diff-tree", "-r", "-p", "-U0", case.claim.base, case.commit
    )
    return judge_patch(text.decode(errors="replace"), with_all_assertions(work))
