"""Telling a broken environment from broken code, by what a failed check printed."""

import re
from collections.abc import Iterable

Sign = tuple[str, str]  # its kind, and the name, path or port that was missed
_MOST_OF_A_KIND = 8
_NAME = r"""['"`‘]?((?<=['"`‘])[^'"`’\n]{1,300}(?=['"`’])|[^\s'"`’:,;()]{1,200})"""
_MISSED = {
    "module": (r"No module named '?([\w.]+)",),
    "package": (
        rf"Cannot find (?:module|package|dependency) {_NAME}",
        rf"Failed to (?:resolve (?:import|entry for package)|load url) {_NAME}",
        rf"(?:cannot load such file --|Could not find gem|Failed opening required|Could not open input file:) {_NAME}",
        r"Could not find ([\w-]+?)(?:-\d\S*)?[, ].{0,500}in (?:locally installed gems|any of the sources)",
    ),
    "program": (
        r": ([^\s:]{1,200}): (?:command )?not found$",
        rf"(?:command not found:|Failed to spawn:|Cannot run program) {_NAME}",
        r"spawn(?:Sync)? (\S{1,200}) ENOENT",
        r'exec: "([^"]{1,200})": executable file not found',
    ),
    "path": (
        rf"(?i)No such file or directory(?::|, \w+| @ \w+ -) {_NAME}",
        r"""(?i)[ '"]([^\s:'"]{1,200})['"]?: No such file or directory""",
        r"^node: (\S{1,200}): not found",
    ),
    "variable": (
        r"KeyError: '([A-Z][A-Z\d_]+)'",
        r"\b([A-Z][A-Z\d]*_[A-Z\d_]{1,60})\b.{0,40}\b(?:not set|must be set|required)",
    ),
    "setting": (  # read with no default, or said to be missing. It counts only for a name in the user's .env
        r"""\b(?:env(?:iron)?(?:\.\w+)?|[gG]etenv|config|ENV)[(\[]['"]([A-Z]\w{1,80})['"][)\]](?! *=[^=]| or )""",
        r"\b(?:process|meta)\.env\.([A-Z]\w{1,80})\b(?! *(?:\|\||\?\?|=[^=]))",
        r"\b([A-Z][A-Z\d_]{2,80})\W{0,2} (?:environment variable|setting must|not found|is (?:not|missing|undefined))",
        r"(?i:environment variable|env var)s?(?: not found)?\W{1,4}([A-Z][A-Z\d_]{2,80})",
        r"\b(\w{1,80})\nE? +[Ff]ield required",
    ),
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
    for why in dict.fromkeys(refusals):
        found.setdefault("host" if why.split()[0] in text else "other host", []).append(why)
    return [(kind, name) for kind, names in found.items() for name in [*dict.fromkeys(names)][:_MOST_OF_A_KIND]]
