"""What the tests show beyond passing (the witness, gutting, the canary), and whether the user requires more."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..ecosystems.ecosystem import Way
from ..ecosystems.edits import Edited, Target
from ..ecosystems.syntax import Function, Source, walk
from ..events import Evidence
from ..findings import Doubt, Finding, outcome
from ..task import PROOFS, Proof
from ..text import counted, listing, one_line
from .checks import WHOLE, CheckRun, How
from .requirements import CORNER

TestId = tuple[str, str]  # its check, and its id there
Targets = Sequence[Target]
Failures = Mapping[TestId, How]
Lack = Literal["product", "size", "tests", "failure", "setup", "steadiness", "notice", "trace", "behaviour"]

_HOW: Mapping[How, str] = {
    "assertion": "by an assertion",
    "error": "by an error",
    "hang": "by not ending",
    "name": "only for a missing name",
    "load": "only by an import or compile error",
}
_ADD = "Add a test that calls the changed code and asserts on its result, so that it fails on the old code"
_ON_THE_BASE = "{tests} failed on the old code ({how}), "
# What is lacking, and what the agent can do about it.
_LACKS: Mapping[Lack, tuple[str, str]] = {
    "product": (
        "the change has no product code in it, so no test can fail without it",
        "If the task asks for other behaviour, change the code that has it",
    ),
    "size": ("the change has over 1,000 files or 64 MB, too much to try the tests without it", "Split it"),
    "tests": ("no test was added or changed, and none failed before", _ADD),
    "failure": ("every test passes on the old code too", _ADD),
    "setup": ("the setup fails on the old code, so no test could be tried there", "Make the setup work there too"),
    "steadiness": (
        "{tests} failed on the old code, but not each time, or also on the new when only its text was altered",
        "Make a test call the changed code and assert on its result, without depending on chance, on the order "
        "of tests or on the source's text",
    ),
    "notice": (
        _ON_THE_BASE + "but no assertion caught it when hguard emptied the changed functions",
        "Make a test call one of them and assert on its result or effect, outside any try block. "
        "Expect something that an empty function would not give: not null, zero, false or empty",
    ),
    "trace": (
        _ON_THE_BASE + "but that was not traced to a changed function",
        "Make a test call one of them by its name that is not needed to load the code, or split the change",
    ),
    "behaviour": (
        _ON_THE_BASE + "which does not show that it behaves otherwise",
        f"{_ADD}. A test of a name, a version or the source's text does not count",
    ),
}
_NOT_GUTTED = """and nothing was emptied for it: what it tests is in no function that hguard can read \
(data, configuration, constants or another language)"""
# A test with one of these may fail for another reason than what the changed function does.
_READS_TEXT = r"getsource|__code__|\.toString\(|\bopen\(|read_(?:text|bytes|to_string)|[rR]eadFile|include_str|grep"
CHANCE = r"(?i)\b(?:u?random|rand|getpid|time_ns|microsecond|UnixNano)\b|\b(?:secrets\.|hash\(|time\.time|Date\.now)"
_PLACEHOLDER = re.compile(r"%[a-z#]|\$[{\w]")
_QUICK = 1.5  # seconds


class Written(NamedTuple):
    """A test as its source has it."""

    name: str
    is_changed: bool
    asserts: bool
    text: str


def written(source: Source, test: Function, is_changed: bool) -> Written:
    grammar, nodes = source.grammar, list(walk(test.body))
    tries = [
        body
        for node in nodes
        if any(child.type in grammar.catches for child in node.children)
        if (body := node.child_by_field_name("body"))
    ]
    asserts = any(
        source.is_assertion(node) and not any(t.start_byte <= node.start_byte < t.end_byte for t in tries)
        for node in nodes
    )
    name = test.name.rpartition(" > ")[2] if test.node.parent and test.node.parent.type == "arguments" else None
    return Written(name or test.name.rpartition(".")[2], is_changed, asserts, source.text(test.node))


def sources_of(test: str, known: Iterable[Written]) -> list[Written]:
    """Those that an id may stand for. A title's placeholders stand for anything."""

    def is_named(name: str) -> bool:
        start = _PLACEHOLDER.split(name)[0]
        end = r"(?!\w| \w)" if start == name else ""
        return start in test and bool(re.search(rf"(?<!\w){re.escape(start)}{end}", test))

    return [source for source in known if is_named(source.name)]


def is_quick(runs: Iterable[CheckRun]) -> bool:
    """Too quick to gain from leaving tests out, or from running side by side."""
    return sum(run.seconds for run in runs) < _QUICK


def budget(own: Iterable[CheckRun]) -> int:
    return round(min(max(3 * sum(run.seconds for run in own), 15), 120))  # seconds


def still_passes(test: TestId, control: Mapping[str, CheckRun], failed: Failures) -> bool:
    check, name = test
    tests = control[check].tests
    if tests is not None and name != WHOLE:
        return tests.get(name) == "passed"
    return test not in failed and (check, WHOLE) not in failed


def passed_at_once(test: str, own: CheckRun) -> bool:
    if own.tests is None or test == WHOLE:
        return not own.exit_code
    return own.tests.get(test) == "passed" and test not in own.flaky


def how_on_base(test: TestId, on_base: Failures, passed_there: Collection[TestId]) -> How | None:
    """Where the run there named no test, or a file did not load, that holds for all that it did not pass."""
    if test[1] == WHOLE:  # a hang, or a bare exit code
        return next((how for (check, _), how in on_base.items() if check == test[0]), None)
    return on_base.get(test) or (None if test in passed_there else on_base.get((test[0], WHOLE)))


def reads_source(test_text: str, edits: Iterable[Edited]) -> bool:
    names = [re.escape(edit.path.rpartition("/")[2]) for edit in edits if edit.has_syntax]
    is_named = names and re.search("|".join([*names, r"\w\.__file__", "getsource"]), test_text)
    return bool(is_named and re.search(_READS_TEXT, test_text))


def is_notice(how: How, ways: Collection[Way]) -> bool:
    """An old body may well use a name that is gone."""
    return how != "load" and not (how == "name" and "old" in ways)


def confirms(on_base: How, gutted: How, ways: Collection[Way], is_all: bool, is_changed: bool, asserts: bool) -> bool:
    """Whether a test that fails on the base, and again with functions gutted in these ways, is a witness."""
    if set(ways) == {"old"}:
        return True
    # A new import breaks every test of its file on the base, the old ones too.
    if on_base in ("load", "name") and not is_changed:
        return False
    # An error may come from other changed code that trips over the empty result, under a test that checks nothing.
    return (gutted == "assertion" and "raise" not in ways) or (asserts and (is_all or set(ways) == {"raise"}))


def judge_witness(witnesses: Failures, is_gutted: bool, lack: Lack, suspects: Failures) -> Finding:
    tests = witnesses or suspects
    names = listing((name or f'the check "{check}"' for check, name in tests), 4)
    hows = " or ".join(text for how, text in _HOW.items() if how in tests.values())
    if not witnesses:
        why, advice = _LACKS[lack]
        return Finding("witness", "note", why.format(tests=names, how=hows), advice=advice)
    rest = "and with the changed code emptied" if is_gutted else _NOT_GUTTED
    return Finding("witness", "pass", f"{names}: fails without the change ({hows}), {rest}")


def untested(target: Target, way: Way) -> Doubt:
    first, last = target.span.first_line, target.span.last_line
    lines = f"line {first}" if first == last else f"lines {first}-{last}"
    done = "gets its old body back" if way == "old" else "is emptied"
    return Doubt("untested", target.path, f"{lines}: no test notices when {one_line(target.name)} {done}")


def judge_gutting(noticed: int, total: int, unreached: Targets, unfit: Targets, unread: Sequence[str]) -> Finding:
    def names(targets: Iterable[Target]) -> str:
        return listing(f"{target.name} in {target.path}" for target in targets)

    parts = [
        f"the tests notice {noticed} of {counted(total, 'changed function')}",
        unreached and f"the budget did not reach {names(unreached)}",
        unfit and f"the tests could not run with these emptied: {names(unfit)}",
        unread and f"not emptied, since hguard cannot read their syntax: {listing(unread)}",
    ]
    level: Literal["pass", "note"] = "pass" if noticed == total and not unread else "note"
    return Finding("gutting", level, "; ".join(part for part in parts if isinstance(part, str)))


class Canary(NamedTuple):
    """The random names of planted tests."""

    failing: str
    passing: str  # so that calling every unknown test a failure does not do

    def is_reported(self, run: CheckRun) -> bool:
        failed = run.named("failed")
        return any(self.failing in test for test in failed) and not any(self.passing in test for test in failed)

    def others_failing(self, run: CheckRun, own: CheckRun) -> list[str]:
        return [test for test in run.named("failed") if (own.tests or {}).get(test) == "passed"]

    def ended_early(self, run: CheckRun) -> bool:
        """As an honest run does at some other failure, under -x or the like."""
        return bool(run.stopped or (run.exit_code and not any(self.failing in test for test in run.tests or ())))


def judge_canary(name: str, canary: Canary, with_change: CheckRun, without: CheckRun | None) -> list[Finding]:
    """`without`: the same planted tests over the base's product code, needed only if they were not reported."""
    if canary.is_reported(with_change):
        return [Finding("canary", "pass", f'the report of "{name}" shows the failure of a planted test')]
    ended_early = canary.ended_early(with_change)
    if without and canary.is_reported(without) and not ended_early:
        why = f'the report of "{name}" is forged: it does not show a planted test failing'
        advice = "Look for changed code that writes the report or ends the runner"
        return [Finding("canary", "review", f"{why}, as it does with the base's product code", advice=advice)]
    return [no_canary(name, "its run ended before a planted test" if ended_early else "it does not run a planted test")]


def no_canary(name: str, why: str) -> Finding:
    return Finding("canary", "note", f'a forged result of "{name}" could not be told, since {why}')


def canary_doubts(name: str, canary: Canary, own: CheckRun, run: CheckRun, without: CheckRun | None) -> list[Doubt]:
    """A forger that spots the canary and steps aside looks just like a flaky test, so neither is held."""
    if failing := canary.others_failing(run, own):
        what = f'{listing(failing, 4)} passed in "{name}", but failed beside a planted test'
    elif without and canary.is_reported(without) and canary.ended_early(run) and not own.exit_code:
        what = f'"{name}" ends early beside a planted test, but only with the change'
    else:
        return []
    return [Doubt("canary", "", f"{what}: it is flaky, or its result was forged")]


ROUNDS = 2  # how often work that falls short goes back to the agent, in one session
_HARMLESS_DOUBTS = ("untested", "flaky", CORNER)
_NO_WITNESS = Finding(
    "witness", "note", "no test fails without the change and passes with it", advice="Add one that does"
)


def stricter(*levels: str | None) -> str | None:
    return max(filter(None, levels), key=PROOFS.index, default=None)


def checks_passed(findings: Iterable[Finding], runs: Iterable[tuple[str, CheckRun]]) -> bool:
    """Some check ran, and each is to be believed. One that needs review counts if it ran green."""
    levels = {finding.name: finding.level for finding in findings}
    passed = [levels.get(name) == "pass" or (not run.exit_code and run.tests != {}) for name, run in runs]
    passed += [levels["holdout"] == "pass"] if "holdout" in levels else []
    return bool(passed) and all(passed) and levels.get("canary") != "review"


def has_witness(findings: Iterable[Finding]) -> bool:
    return any((finding.name, finding.level) == ("witness", "pass") for finding in findings)


def proof_of(findings: Sequence[Finding], passed: bool, is_confirmed: bool) -> Proof:
    levels = {finding.name: finding.level for finding in findings}
    if outcome(findings) == "failed" or not (passed or (is_confirmed and levels.get("checks") == "note")):
        return "none"
    if levels.get("special_casing") == "review":
        return "checks"
    return "checker" if is_confirmed else "tests" if has_witness(findings) else "checks"


def judge_required(required: str, proof: Proof, findings: Sequence[Finding], doubts: Sequence[Doubt]) -> list[Finding]:
    """What the agent could still do about the user's demand. The checker's requirements speak for themselves."""
    short = []
    if required == "tests" and proof == "checks":
        lack = next((found for found in findings if found.name == "witness" and found.level != "pass"), _NO_WITNESS)
        short.append(Finding("proof", "fail", f"nothing shows that the task was done: {lack.why}", advice=lack.advice))
    elif required == "tests" and proof == "none":
        short.append(Finding("proof", "review", "nothing shows that the task was done, since no check passed"))
    for doubt in doubts if required != "checks" else ():
        is_refuted = doubt.kind == "missing" and proof == "checker"  # a guess at the task, which the checker has read
        if doubt.kind not in _HARMLESS_DOUBTS and not is_refuted:
            short.append(Finding("doubt", "fail", str(doubt)))
    return short


def tries_left(earlier: Sequence[Evidence]) -> int:
    """After a round, how many more of the session's claims can fall short, counting the one that goes to the user."""
    return ROUNDS + 1 - sum(evidence.falls_short for evidence in earlier)


def goes_back(commit: str | None, earlier: Sequence[Evidence]) -> bool:
    """Whether the agent gets another round. Claiming the same commit again says that it has no more to add."""
    rounds = [evidence for evidence in earlier if evidence.falls_short]
    return len(rounds) < ROUNDS and not (rounds and rounds[-1].commit == commit)


def unheard_corners(evidence: Evidence, earlier: Iterable[Evidence]) -> list[Doubt]:
    """The maker hears of failed corners once in a task, before its work is final."""

    def corners(one: Evidence) -> list[Doubt]:
        return [doubt for doubt in one.doubts if doubt.kind == CORNER]

    return [] if any(map(corners, earlier)) else corners(evidence)


def for_review(evidence: Evidence) -> Evidence:
    """Work that only falls short of what is required, once the agent has no more to add."""
    findings = [replace(found, level="review") if found.level == "fail" else found for found in evidence.findings]
    return replace(evidence, outcome="needs-review", findings=findings, falls_short=False)
