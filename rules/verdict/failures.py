"""What a run's output says: which tests failed and how, that none ran, or that its environment is broken."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from ..services import PRESETS
from .checks import CheckRun, Sign, cannot_start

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
