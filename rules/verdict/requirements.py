"""The checker's requirements: which are admitted, and what their hidden tests add up to."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from posixpath import normpath

from .. import events
from ..events import Body, PhaseEnded, Requirement, RequirementResult, RequirementState
from ..findings import Doubt, Finding
from ..text import counted, listing, one_line
from .checks import CheckRun, passed, ran_no_test
from .contract import is_test

MAX_REQUIREMENTS = 40
CORNER = "rare-corner"
HISTORY = (  # the events that its progress is read from
    *(events.PhaseBegan, PhaseEnded, Requirement, events.Withdrawn),
    *(events.Doubted, events.Disputed, events.Asked, events.Message),
)
_FOR_THE_USER: dict[RequirementState, str] = {
    "unconfirmed": "no test can show it, so it is yours to judge",
    "flaky": "its hidden test is flaky: it both passed and failed on the same commit",
    "harness": "it holds only with the change's own test set-up",
    "void": "with the checker's bindings its test no longer tells the base from the change, so it shows nothing",
}
# What runners print when they could not get as far as a test.
_NOT_LOADED = re.compile(
    r"ERROR collecting|^ERROR [^\s:]+\.py\b(?!::)|^ERROR: (?:file or directory )?not found|No module named pytest$"
    r"|Failed to import test module|^[^\w\n]*(?:Syntax|Indentation)Error\b|(?:: command|: \d+: \S+:) not found$"
    r"|\[(?:build|setup) failed\]|^error: could not compile|Test suite failed to run|Failed Suites",
    re.M,
)
# A plain script that ended at an import, with the name that it missed.
_NOT_IMPORTED = re.compile(
    r"^(?:ModuleNotFoundError: No module named|ImportError: cannot import name) '(?:\w+\.)*(\w+)'.*\s*\Z"
    r"|^Error.*: Cannot find (?:module|package) '(?:[^']*/)?([\w-]+)(?=(?s:.*)^Node\.js v)",
    re.M,
)


@dataclass
class Progress:
    """What the checker has done in a task so far."""

    requirements: dict[str, Requirement] = field(default_factory=dict)
    withdrawn: set[str] = field(default_factory=set)
    heard: int = 0  # how many texts of the user's it has written its tests for
    reviewed: str | None = None  # the commit that the bindings point at
    doubts: list[str] = field(default_factory=list)  # of that review
    appealed: set[str] = field(default_factory=set)
    questions: list[str] = field(default_factory=list)  # since the user last spoke

    def standing(self) -> dict[str, Requirement]:
        return {name: one for name, one in self.requirements.items() if name not in self.withdrawn}


def progress_of(history: Iterable[Body]) -> Progress:
    progress, doubts, disputed, is_in_a_phase = Progress(), list[str](), "", False
    for body in history:
        match body:
            case events.PhaseBegan():
                doubts, is_in_a_phase = [], True
            case Requirement():  # an edge that is raised is recorded a second time
                progress.requirements[body.id] = body
            case events.Withdrawn(name):
                progress.withdrawn.add(name)
            case events.Doubted(text):
                doubts.append(text)
            case events.Disputed(name):
                disputed = name
            case events.Asked(question) if is_in_a_phase and question not in progress.questions:
                progress.questions.append(question)
            case events.Message():
                progress.questions = []
            case PhaseEnded("specify", None, _, heard):
                progress.heard, progress.reviewed = heard, None
            case PhaseEnded("review", None, commit):
                progress.reviewed, progress.doubts = commit, doubts
            case PhaseEnded("appeal", None):
                progress.appealed.add(disputed)
        is_in_a_phase &= not isinstance(body, PhaseEnded)
    return progress


def stands_in(quote: str, texts: Iterable[str]) -> bool:
    """Word for word, whatever the case, the line breaks and the kind of quotation marks."""
    words = _comparable(quote).strip(" .…")
    return len(re.findall(r"\w", words)) >= 2 and any(words in _comparable(text) for text in texts)


def _comparable(text: str) -> str:
    return " ".join(re.sub("[\"'`‘’“”*]", "", unicodedata.normalize("NFKC", text).casefold()).split())


def named_files(task: str, paths: Iterable[str]) -> list[str]:
    """Those whose name stands in the task. The ones that it gives with their folder come first."""

    def stands(name: str) -> bool:
        return name in task and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", task, re.ASCII))

    return sorted((path for path in paths if stands(path.rpartition("/")[2])), key=lambda path: not stands(path))


def listed(one: Requirement, state: str = "") -> str:
    kind = " (--already)" if one.already else " (--keep)" if one.keep else " (--edge)" if one.edge else ""
    return f"{one.id} {state}".strip() + f"{kind}: {one.text}"


def missing_file(command: str, paths: Iterable[str]) -> str | None:
    """One that the command looks for among the hidden tests."""
    named = re.findall(r'\$\{?HGUARD_HIDDEN\}?"?/(\w[\w./-]*)', command)
    return next((name for name in named if not any(path.startswith(normpath(name)) for path in paths)), None)


def did_not_load(run: CheckRun, task: Iterable[str]) -> bool:
    """A test that fails so would fail whatever it asserted. A script may miss a name that the `task` asks for."""
    if missed := _NOT_IMPORTED.search(run.output):
        return not stands_in(missed[1] or missed[2], task)
    return bool(_NOT_LOADED.search(run.output) or ran_no_test(run.output))


def refusal_on_base(requirement: Requirement, run: CheckRun) -> str | None:
    """Why a test that went so on the base is worth nothing, if it is."""
    if run.stopped:
        return f"it gave no result on the base: {run.stopped}"
    if run.setup_failed:
        return "the project's setup fails on the base, so no test can run"
    if run.tests == {}:
        return "it ran no test"
    if requirement.keep and run.exit_code:
        flag = "--already" if requirement.already else "--keep"
        return f"it fails on the base, so it shows no existing behaviour. Mend the test, or leave {flag} out"
    if not (requirement.keep or run.exit_code):
        return "it passes on the base, so it cannot show that the task was done. Sharpen it, or add --keep or --already"
    return None


def state_of(requirement: Requirement, runs: Sequence[CheckRun], on_base: CheckRun | None) -> RequirementState:
    """`runs` are on the commit. `on_base` is with the final bindings, if there are any."""
    passes = [passed(run) for run in runs]
    if not runs:
        return "unconfirmed"
    if any(passes) != all(passes):
        return "flaky"
    # A guard whose bindings use the new names cannot run on the base, and was seen to pass there without them.
    if on_base and not requirement.keep and refusal_on_base(requirement, on_base):
        return "void"
    return "confirmed" if all(passes) else "failed"


def judge_requirements(results: Sequence[RequirementResult]) -> tuple[list[Finding], list[Doubt]]:
    """A finding says a requirement's text and quote, and nothing of its test: the maker will read it."""
    findings, doubts = [], []
    for result in results:
        said = f'{one_line(result.text, 500)} (the task says: "{one_line(result.quote, 300)}")'
        if is_corner(result) and result.state not in ("confirmed", "withdrawn"):
            doubts.append(Doubt(CORNER, "", f"{result.id} is {result.state}: {said}"))
        elif result.state == "failed":
            broken = "this held before the change, and no longer does" if result.keep else "this does not hold"
            findings.append(Finding(result.id, "fail", f"{broken}: {said}"))
        elif why := _FOR_THE_USER.get(result.state):
            findings.append(Finding(result.id, "review", f"{said}: {why}"))
    if findings:
        return findings, doubts
    # What the base does already is enough only where the checker never found more to be done.
    telling = [result for result in results if _is_new(result)] or [result for result in results if result.already]
    if not any(result.state == "confirmed" for result in telling):
        why = "the checker has no requirement that fails without the change, so nothing shows that the task was done"
        return [Finding("checker", "review", why)], doubts
    return [Finding("checker", "pass", tally(results))], doubts


def is_corner(result: RequirementResult) -> bool:
    """A guard that fails is a regression, however rare."""
    return result.edge and not result.keep


def _is_new(result: RequirementResult) -> bool:
    return not (result.keep or result.edge)


def judge_needless(results: Sequence[RequirementResult], changed: Iterable[str]) -> Finding | None:
    """Where the base does all that the task asks, nothing speaks for a change to the product."""
    product = [path for path in changed if not is_test(path)]
    if not product or any(map(_is_new, results)) or not any(result.already for result in results):
        return None
    why = "the checker finds that the base does all that the task asks, so nothing shows the need to change"
    advice = "If it is right, run: git reset --hard hguard-base && hguard done --already"
    return Finding("checker", "fail", f"{why} {listing(product)}", advice=advice)


def judge_obsolete(tests: Sequence[str]) -> list[Finding]:
    why = f"the task overrules these old tests, which may be changed or removed: {listing(tests, 40)}"
    return [Finding("obsolete", "note", why)] if tests else []


def refusal_of_obsolete(name: str, known: Iterable[str] | None) -> str | None:
    """`known` are the base's tests, if every check reports them."""
    meant = sorted({test.split("[")[0] for test in known or () if is_named(test, [name])})
    if len(meant) > 1:
        return f"that names {len(meant)} tests. Give one of them in full: {listing(meant)}"
    return "the project's checks run no test of that name" if known is not None and not meant else None


def tally(results: Sequence[RequirementResult]) -> str:
    standing = [result.state for result in results if result.state != "withdrawn"]
    return f"{standing.count('confirmed')} of {counted(len(standing), 'requirement')} confirmed"


def is_named(test: str, names: Iterable[str]) -> bool:
    """Runners spell one test as tests/test_a.py::test_b or as tests.test_a::test_b, and people as test_b."""

    def parts(text: str) -> list[str]:
        return re.findall(r"[^\s/.:>#]+", re.sub(r"\.(?:py|[cm]?[jt]sx?|go|rs)\b(?=[:\s]|$)", "", text))

    spellings = parts(test), parts(test.split("[")[0])
    return any((wanted := parts(name)) and wanted in [own[-len(wanted) :] for own in spellings] for name in names)
