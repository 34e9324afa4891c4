"""How much was shown, and whether that is as much as the user requires."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ..events import Evidence
from ..findings import Doubt, Finding, outcome
from ..task import PROOFS, Proof
from .checks import CheckRun
from .requirements import CORNER

ROUNDS = 2  # how often work that falls short goes back to the agent, in one session
_HARMLESS_DOUBTS = ("untested", "flaky", CORNER)
_NO_WITNESS = "no test fails without the change and passes with it. Add one that does"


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
        why = next((found.why for found in findings if found.name == "witness" and found.level != "pass"), _NO_WITNESS)
        why = why.removeprefix("none: ")
        short.append(Finding("proof", "fail", f"nothing shows that the task was done: {why}"))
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
