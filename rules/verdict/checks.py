"""What a run of a check says: which tests failed and how, what it missed, and the finding."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from ..ecosystems import SIGNS
from ..findings import HOLDOUT, Doubt, Finding
from ..formats.junit import Result
from ..formats.procedure import Check
from ..services import PRESETS
from ..text import counted, listing, one_line, plain

Sign = tuple[str, str]  # its kind, and the name, path or port that was missed

_NO_RUNNER = re.compile(
    r"^\S*python[\d.]*: No module named |Failed to spawn: |no such command: |Missing script: ", re.M
)
_NO_TARGET = re.compile(r"No rule to make target '[^']*'\.  Stop|\] Error 127$", re.M)

# These runners leave some errors out of their reports: vitest counts them, and node lists them with the failed tests.
_UNHANDLED = re.compile(r"^ *Errors +(\d{1,9}) errors?$", re.M)
_LISTED = re.compile(r"^test at .*\n(?!.*\) # )|^ℹ .*generated asynchronous activity after the test ended", re.M)

_COMPLAINT = re.compile(r"^E  |\b(?:FAIL|FAILED|[Ee]rror|ERROR|panicked|not ok)\b|Error\b")


class CheckRun(NamedTuple):
    exit_code: int
    seconds: float = 0.0
    output: str = ""
    stopped: str | None = None  # why it did not run to its end
    wants_report: bool = False
    tests: Mapping[str, Result] | None = None  # None without a usable report
    report_problem: str = "it wrote no test report"
    setup_failed: bool = False
    signs: Sequence[Sign] = ()  # of what a failed run missed
    flaky: Sequence[str] = ()  # among the tests that passed
    errors: int = 0  # outside any test

    def named(self, *results: Result) -> list[str]:
        return [name for name, result in (self.tests or {}).items() if result in results]

    def counts(self) -> dict[str, int] | None:
        if self.tests is None:
            return None
        found = Counter(self.tests.values())
        return {"passed": found["passed"], "failed": found["failed"] + found["broken"], "skipped": found["skipped"]}


def cannot_start(run: CheckRun) -> bool:
    if run.tests is not None or run.exit_code == 0:
        return False
    is_missing = run.exit_code in (126, 127) or _NO_RUNNER.search(run.output) or _NO_TARGET.search(run.output)
    return run.setup_failed or bool(is_missing)


def passed(run: CheckRun) -> bool:
    return not (run.exit_code or run.stopped)


def left_out(found: Sequence[Check], kept: Sequence[Check]) -> list[str]:
    names = listing((check.name for check in found if check not in kept), 20)
    return [f"Checks left out, which fail or cannot run on the base: {names}. hguard doctor says why."] if names else []


def is_inconclusive(run: CheckRun) -> bool:
    return bool(run.stopped) or (run.wants_report and run.tests is None)


def judge_run(name: str, run: CheckRun, base: CheckRun, allow_failing: bool) -> Finding:
    """One run against the baseline."""

    def found(level: Literal["fail", "review"], why: str) -> Finding:
        return Finding(name, level, why, output=run.output)

    if run.stopped:
        return found("fail", run.stopped)
    failed = run.named("failed", "broken")
    excused = set(base.named("failed", "broken")) if allow_failing else set()
    if newly_failed := [test for test in failed if test not in excused]:
        return found("fail", f"{counted(len(newly_failed), 'test')} failed: {listing(newly_failed)}")
    if run.tests is None:
        if run.exit_code and allow_failing and base.exit_code and base.tests is None:
            why = "it fails as it did on the base, and without a test report new failures cannot be told"
            return found("review", why)
        if run.exit_code or run.wants_report or base.tests:
            problem = f", and {run.report_problem}" if run.wants_report or base.tests else ""
            return found("fail", f"exit code {run.exit_code}{problem}")
        return Finding(name, "pass", "exit code 0 (no test report, so judged by the exit code alone)")
    if not run.tests and base.tests == {}:
        return found("review", "there are no tests to run, on the base or now")
    if not run.named("passed") and not (failed or run.named("skipped")):
        return found("fail" if run.wants_report else "review", "no test ran")  # without one, they may be skipped
    if run.exit_code and not failed:
        return found("fail", f"exit code {run.exit_code}")
    if run.exit_code and (stray := run.errors - base.errors) > 0:
        return found("fail", f"{counted(stray, 'new error')} outside any test, as in a hook or an unhandled rejection")
    if lost := _lost_tests(run, base):
        return Finding(name, "review", lost)
    if not run.named("passed"):
        return found("review", "not one test passed")
    still_red = f"; still failing as on the base: {listing(failed)}" if failed else ""
    flaky = f"; flaky, and passed only on a rerun: {listing(run.flaky)}" if run.flaky else ""
    return Finding(name, "pass", f"{counted(len(run.named('passed')), 'test')} passed{still_red}{flaky}")


def with_old_failures_named(found: Finding, run: CheckRun, base: CheckRun) -> Finding:
    """Where all that fails did so on the base too."""
    failed = set(run.named("failed", "broken"))
    is_old = failed <= set(base.named("failed", "broken")) if failed else run.tests is base.tests is None
    if found.level != "fail" or run.stopped or not (is_old and run.exit_code and base.exit_code):
        return found
    why = f"{found.why}, as on the base. --allow-failing would {'excuse that' if failed else 'leave that to review'}"
    advice = "If mending that is not the task, the user can add that flag"
    return Finding(found.name, "fail", why, output=found.output, advice=advice)


def with_output(run: CheckRun, output: str) -> CheckRun:
    text = "\n".join(_shown(output)) if run.exit_code else ""
    listed = len(_LISTED.findall(text)) - len(run.named("failed", "broken"))
    return run._replace(output=helpful_part(output), errors=sum(map(int, _UNHANDLED.findall(text))) + max(0, listed))


def gone_tests(run: CheckRun, base: CheckRun) -> list[str]:
    before, now = base.tests or {}, run.tests or {}
    # A test may move, and its parameters may hold a time or an address. So it is gone only when fewer cases bear its
    # name, or fewer of those run.
    fewer = _cases(before, "passed", "failed", "skipped") - _cases(now, "passed", "failed", "skipped")
    fewer_run = _cases(before, "passed", "failed") - _cases(now, "passed", "failed")
    return [
        test
        for test, result in before.items()
        if result != "broken" and test not in now and (fewer[_name(test)] or fewer_run[_name(test)])
        # A file that was skipped whole has one entry, until its tests load.
        if not (result == "skipped" and any(other.startswith((f"{test}::", f"{test}.")) for other in now))
    ]


def _lost_tests(run: CheckRun, base: CheckRun) -> str:
    """Which of the base's tests are gone or newly skipped."""
    before, gone = base.tests or {}, gone_tests(run, base)
    # When the base's files did not load, a test unknown to the baseline may be the base's all the same.
    unknown = "failed" if base.named("broken") or base.tests is None else "skipped"
    skipped = [test for test in run.named("skipped") if before.get(test, unknown) != "skipped"]
    parts = (("tests gone", gone), ("newly skipped", skipped))
    return "; ".join(f"{label}: {listing(tests)}" for label, tests in parts if tests)


def _name(test: str) -> str:
    return test.split("[")[0].rpartition("::")[2] or test.split("[")[0]


def _cases(tests: Mapping[str, Result], *results: Result) -> Counter[str]:
    return Counter(_name(test) for test, result in tests.items() if result in results)


def judge_both_ways(
    name: str, own: CheckRun, with_base_tests: CheckRun, base: CheckRun, allow_failing: bool, altered: Iterable[str]
) -> Finding:
    """Join the agent's own run with the run under the base's tests and harness."""
    bound = judge_run(name, with_base_tests, base, allow_failing)
    # A run that passed knows the base's tests better than the baseline does, in which some may not have loaded.
    free = judge_run(name, own, with_base_tests if bound.level == "pass" else base, allow_failing)
    if bound.level == free.level == "pass":
        return Finding(name, "pass", f"{free.why}; passes with the base's tests and harness too")
    reasons = [free.why] if free.level != "pass" else []
    if bound.level != "pass":
        reasons.append(f"with the base's tests and harness, {bound.why}")
    return Finding(name, "review", f"{'; '.join(reasons)}. The change touches {listing(altered)}", output=bound.output)


def judge_accepted(name: str, together: CheckRun, alone: CheckRun) -> Finding:
    """Accepted work, joined with newer commits. What was wrong with it alone has been waived."""
    found = judge_run(name, together, alone, allow_failing=True)
    was_as_bad = together.exit_code and alone.exit_code and not together.named("failed", "broken")
    if found.level == "review" or (was_as_bad and not alone.named("failed", "broken")):
        return Finding(name, "note", f"no worse than the accepted work alone: {found.why}")
    return found


def flaky_doubts(tests: Iterable[str]) -> list[Doubt]:
    names = listing(dict.fromkeys(tests))
    return [Doubt("flaky", "", f"flaky, and both failed and passed on this commit: {names}")] if names else []


def judge_no_checks(is_meant: bool) -> Finding:
    if is_meant:
        return Finding("checks", "note", "none was run: .hermes.md has checks: [], so the other evidence decides")
    why = "no check was found, so nothing shows that the work is right. Name one in .hermes.md, or set checks: []"
    return Finding("checks", "review", why)


def judge_holdout(findings: Sequence[Finding], did_run: bool) -> Finding:
    """The reasons go into the output, which only the user sees."""
    if failed := [finding for finding in findings if finding.level == "fail"]:
        advice = "Solve the task in general, not only for the cases that you can see."
        output = f"{failed[0].why}\n{failed[0].output}"
        return Finding(HOLDOUT, "fail", "the held-out checks failed", output=output, advice=advice)
    if unclear := [finding.why for finding in findings if finding.level == "review"]:
        return Finding(HOLDOUT, "review", "the held-out checks gave no clear result", output="\n".join(unclear))
    if not did_run:
        return Finding(HOLDOUT, "review", "the held-out tests were never run: lay the folder out like the project")
    return Finding(HOLDOUT, "pass", "the held-out checks passed")


def fails_anew(run: CheckRun, base: CheckRun) -> bool:
    """Whether it ran to its end, and something failed that does not fail in `base`."""
    if run.stopped or run.tests is None:
        return bool(run.exit_code and not (run.stopped or base.exit_code))
    return not set(run.named("failed", "broken")) <= set(base.named("failed", "broken"))


def ran_more(runs: Iterable[CheckRun], known: Iterable[CheckRun]) -> bool:
    """Whether a test passed that the known runs never had. Without a report, that must be assumed."""
    seen = {test for run in known for test in run.tests or ()}
    return any(run.tests is None or not seen.issuperset(run.named("passed")) for run in runs)


def stray_errors(name: str, run: CheckRun, base: CheckRun) -> list[Doubt]:
    """Those that a check printed although it passed."""
    known = set(re.findall(SIGNS.stray_errors, base.output))
    new = [line for line in run.output.splitlines() if set(re.findall(SIGNS.stray_errors, line)) - known]
    if run.exit_code or not new:
        return []
    return [Doubt("errors", "", f'"{name}" passes, but prints a new error: {one_line(new[0], 140)}')]


def complaint_in(output: str) -> str:
    """The first line that sounds like one, or else the last."""
    lines = output.strip().splitlines() or [""]
    return one_line(next(filter(_COMPLAINT.search, lines), lines[-1]))


def _shown(output: str) -> list[str]:
    """Its lines as a terminal would leave them."""
    lines = [line.rsplit("\r", 1)[-1] for line in output.replace("\r\n", "\n").split("\n")]
    return [text for line in lines if (text := plain(line[:300]).rstrip())]


def helpful_part(output: str, most_lines: int = 60) -> str:
    """The first complaints and the end of the output, where runners sum up."""
    if len(lines := _shown(output)) <= most_lines:
        return "\n".join(lines)
    tail = most_lines * 2 // 3
    first = next((index for index, line in enumerate(lines[:-tail]) if _COMPLAINT.search(line)), 0)
    head = lines[:-tail][max(first - 3, 0) :][: most_lines - tail]
    return "\n".join([*head, "[...]", *lines[-tail:]])


How = Literal["assertion", "error", "hang", "name", "load"]
WHOLE = ""  # stands for every test of a check that does not name those that failed

_ASSERTION = re.compile(
    r"AssertionError|^assert |DID NOT (?:RAISE|WARN)|ERR_ASSERTION|assertion.{0,40} failed|expect\(received\)"
    r"|Expected values to be|Missing expected|evaluated to a falsy|^[ \t]+\w+_test\.go:\d+: |did not panic"
    r"|^[ \t]+operator: (?!error$|fail$)\w+$",  # tape
    re.M,
)
_NAME = re.compile(
    r"\b(?:NameError|ImportError|ModuleNotFoundError|UnboundLocalError|NoMethodError|ReferenceError)\b"
    r"|(?<!'NoneType' object) has no attribute |unexpected keyword argument|is not (?:a function|a constructor|defined)"
    r"|command not found"
)
_LOAD = re.compile(
    r"\[(?:build|setup) failed\]|^error: could not compile|error TS\d+|ERROR collecting|Failed to import test module"
    r"|^[^\w\n]*(?:SyntaxError|IndentationError)\b|Cannot find module|Test suite failed to run|Failed Suites"
    r"|cannot find symbol|undefined reference to|: (?:fatal )?error: ",
    re.M,
)
_COVERAGE = re.compile(r"(?i)coverage.{0,80}(?:not reached|threshold|fail.under)")
# As cargo, go, unittest, pytest, TAP, node, vitest and jest print a failure.
_FAILED = re.compile(
    r"^(?:test (.+) \.\.\. FAILED|[ \t]*--- FAIL: (\S+).*|(?:FAIL|ERROR): (\w+) \(.*|FAILED (\S+::\S+).*"
    r"|[ \t]*not ok \d+ (?:- )?(?!.*# (?:TODO|SKIP))(.+)|[ \t]*\u2716 (.+) \([\d.]+ms\)"
    r"| FAIL  \S+ > (.+)|  \u25cf (?!Console)(.+))$",
    re.M,
)
_FILE = re.compile(r"\S*\.[cm]?[jt]sx?|/.*\.[cm]?[jt]sx?|Test suite failed to run")
_NONE = r"""(?mx)
    ^Ran\ 0\ tests\b | ^=*\ ?no\ tests\ ran\b | ^=*\ ?\d+\ (?:skipped|deselected)\b                     # Python
  | ^No\ tests?\ (?:files\ )?found | ^\ *0\ passing\b | ^[ℹ\#]\ pass\ 0$ | ^\ *0\ pass$ | ^No\ specs\ found
  | ^\ *Tests:?\ +\d+\ (?:skipped|todo)\b | ^None\ of\ the\ (?:selected\ )?packages\ has | ^1\.\.0\b   # JavaScript, TAP
  | \[no\ test(?:\ files|s\ to\ run)\]$ | ^go:\ warning:\ .*\ matched\ no\ packages
  | ^test\ result:\ ok\.\ 0\ passed
  | \bNo\ tests\ to\ run\. | \bTests\ are\ skipped\. | \bTests\ run:\ 0, | :test\ (?:NO-SOURCE|SKIPPED)$  # Java
  | ^0\ (?:examples|runs|tests), | ^No\ tests\ (?:executed!|were\ found!)                             # Ruby, PHP, ctest
"""
_SOME = r"""(?mx)
    ^Ran\ (?P<ran>[1-9]\d*)\ tests?\ in\ (?!.*\n\nOK\ \(skipped=(?P=ran)\))
  | (?<![\w.])[1-9]\d*\ (?:tests?\ )?(?:passed|passing|pass|specs?)\b | ^[ℹ\#]\ pass\ +[1-9] | ^ok\ \d | tests\ passed
  | ^ok\ +\t(?!.*\[no\ tests\ to\ run\]) | ^---\ PASS
  | \bTests\ run:\ [1-9] | :test(?:\ UP-TO-DATE|\ FROM-CACHE)?$
  | ^(?P<all>[1-9]\d*)\ (?:examples?|runs|tests),(?!\ 0\ failures,\ (?P=all)\ pending)
  | ^OK\ \([1-9] | ^Tests:\ [1-9]\d*,
"""
_ALL_SKIPPED = r"(?m)^OK \(skipped=\d+\)|^\d+ examples?, 0 failures, \d+ pending"


class Observed(NamedTuple):
    run: CheckRun
    output: str = ""  # all of it
    messages: Mapping[str, str] = {}  # of the report's failures
    timed_out: bool = False


def failures(seen: Observed, own: CheckRun) -> dict[str, How]:
    """Among the tests that passed in the commit's own run."""
    run = seen.run
    if seen.timed_out:
        return {WHOLE: "hang"}
    if run.stopped or cannot_start(run):
        return {WHOLE: "load"}
    output = "\n".join(line[:500] for line in re.sub(r"\x1b\[[\d;]*m", "", seen.output).splitlines())
    overall = _how(output)
    if run.wants_report:
        if run.tests is None:
            return {WHOLE: "load"}
        passed, messages = set(own.named("passed")), seen.messages
        found: dict[str, How] = {
            test: overall if messages.get(test, "") in ("", "Failed") else _how(messages[test])
            for test in run.named("failed")
            if test in passed
        }
        did_not_load = set(run.named("broken")) - set(own.named("broken")) or (run.exit_code and not run.tests)
        return {**found, WHOLE: "load"} if did_not_load else found
    if not run.exit_code:
        return {}
    names = ["".join(groups).strip() for groups in _FAILED.findall(output)]
    found = {name: overall for name in names if not _FILE.fullmatch(name)}
    if "Failed to import test module" in output:
        found = {name: how for name, how in found.items() if f"test module: {name}" not in output}
    if len(found) < len(set(names)) or (not found and _LOAD.search(output)):
        return {**found, WHOLE: "load"}
    return found or ({} if _COVERAGE.search(output) else {WHOLE: overall})


def _how(text: str) -> How:
    is_assertion = _ASSERTION.match(text) or (_ASSERTION.search(text) and not _NAME.search(text))
    return "assertion" if is_assertion else "name" if _NAME.search(text) else "error"


def ran_no_test(output: str) -> bool:
    """A runner must say so, and none otherwise: a linter says neither."""
    text = re.sub(r"\x1b\[[\d;]*m|\r", "", output)
    return bool(re.search(_NONE, text) or re.search(_ALL_SKIPPED, text)) and not re.search(_SOME, text)


_MOST_OF_A_KIND = 8
_WHAT = r"""['"`‘]?((?<=['"`‘])[^'"`’\n]{1,300}(?=['"`’])|[^\s'"`’:,;()]{1,200})"""
_MISSED = {
    "module": (r"No module named '?([\w.]+)",),
    "package": (
        rf"Cannot find (?:module|package|dependency) {_WHAT}",
        rf"Failed to (?:resolve (?:import|entry for package)|load url) {_WHAT}",
        rf"(?:cannot load such file --|Could not find gem|Failed opening required|Could not open input file:) {_WHAT}",
        r"Could not find ([\w-]+?)(?:-\d\S*)?[, ].{0,500}in (?:locally installed gems|any of the sources)",
    ),
    "program": (
        r": ([^\s:]{1,200}): (?:command )?not found$",
        rf"(?:command not found:|Failed to spawn:|Cannot run program) {_WHAT}",
        r"spawn(?:Sync)? (\S{1,200}) ENOENT",
        r'exec: "([^"]{1,200})": executable file not found',
    ),
    "path": (
        rf"(?i)No such file or directory(?::|, \w+| @ \w+ -) {_WHAT}",
        r"""(?i)[ '"]([^\s:'"]{1,200})['"]?: No such file or directory""",
        r"^node: (\S{1,200}): not found",
    ),
    "variable": (
        r"KeyError: '([A-Z][A-Z\d_]+)'",
        r"\b([A-Z][A-Z\d]*_[A-Z\d_]{1,60})\b.{0,40}\b(?:not set|must be set|required)",
        r"(?:Set the|Environment variable not found:) ([A-Z][A-Z\d]*_URL)\b",  # django-environ, Prisma
    ),
    "setting": (  # read with no default, or said to be missing. It counts only for a name in the user's .env
        r"""\b(?:env(?:iron)?(?:\.\w+)?|[gG]etenv|config|ENV)[(\[]['"]([A-Z]\w{1,80})['"][)\]](?! *=[^=]| or )""",
        r"\b(?:process|meta)\.env\.([A-Z]\w{1,80})\b(?! *(?:\|\||\?\?|=[^=]))",
        r"\b([A-Z][A-Z\d_]{2,80})\W{0,2} (?:environment variable|setting must|not found|is (?:not|missing|undefined))",
        r"(?i:environment variable|env var)s?(?: not found)?\W{1,4}([A-Z][A-Z\d_]{2,80})",
        r"\b(\w{1,80})\nE? +[Ff]ield required",
    ),
    "database": (r'FATAL: +((?:database|role) "[\w-]{1,60}") does not exist',),
    "plugin": (r"PluginValidationError: Plugin '([\w.-]+)'",),
    "option": (r"(?:pytest|__main__\.py): error: unrecognized arguments: (--[\w-]+)",),
    "network": (r"(failure in name resolution|Network is unreachable|EAI_AGAIN|ENOTFOUND|Could not resolve host)",),
}
_REFUSED = r"(?i)connection refused|ECONNREFUSED|Connect call failed|(?:could not|couldn't|can't|failed to) connect"
_PORT = r"""(?:localhost|127\.0\.0\.1|::1)[\]'")]*(?::|,? port[ =]|, )(\d{2,5})\b"""


def signs_in(output: str, refusals: Iterable[str]) -> list[Sign]:
    """`refusals` are the proxy's reasons, each of which begins with its host."""
    text = re.sub(r"(?m)\x1b\[[\d;]*m|\r|^SKIPPED .*", "", output)
    found = {kind: [name for way in ways for name in re.findall(way, text, re.M)] for kind, ways in _MISSED.items()}
    found["port"] = re.findall(_PORT, text) if re.search(_REFUSED, text) else []
    found["port"] += [str(one.port) for one in PRESETS.values() if one.missed and re.search(one.missed, text)]
    for why in dict.fromkeys(refusals):
        found.setdefault("host" if why.split()[0] in text else "other host", []).append(why)
    return [(kind, name) for kind, names in found.items() for name in [*dict.fromkeys(names)][:_MOST_OF_A_KIND]]
