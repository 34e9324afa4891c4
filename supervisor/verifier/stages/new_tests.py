"""Whether the new tests pass without the change too."""

from ....rules.verdict import checks as rules
from ....rules.verdict.findings import Finding, outcome
from ....rules.verdict.harness import is_test
from ..case import Case
from ..setup import Needs


def new_tests(case: Case) -> list[Finding]:
    new = {name: tests for name, run in case.runs.items() if (tests := rules.new_tests(run, case.baseline[name]))}
    if not (new and outcome(case.findings) == "verified" and any(map(is_test, case.contract.altered))):
        return []
    checks = [check for check in case.rulebook.checks if check.name in new]
    needs = Needs(new_requirements=case.contract.needs().new_requirements)
    on_base = case.run(case.contract.base_with_new_tests(), "new-tests", checks, needs)
    return [note for name, run in on_base.items() for note in rules.judge_new_tests(new[name], run)]
