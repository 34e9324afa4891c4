"""The test script of package.json, under npm, pnpm, Yarn or Bun, and the members of their workspaces."""

import json
import posixpath
import re
from collections.abc import Iterable
from typing import Any

from ..manifests import UNREADABLE
from .part import Language, Part

_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "pnpm-workspace.yaml": "pnpm",
}
_NODE_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit --test-reporter-destination={junit}"
)
_BUN_REPORTER = "--reporter=junit --reporter-outfile={junit}"
# What may stand before the runner and hands it the arguments: variables, launchers and measures of coverage.
_WRAPPERS = (
    r"""(?:(?:\w+=(?:"[^"]*"|'[^']*'|[^\s"']*)|cross-env|env|npx|bunx|(?:pnpm|yarn)(?: exec)?"""
    r"|node(?: +--\S+)*(?= \S*jest)|(?:c8|nyc)(?: +-\S+(?: +(?:\d+|text\S*|lcov\S*|html))?)*) +)*"
)
_NO_TEST = r"""(?:(?:echo\b[^&;|]*+|exit \d|true|:)(?:&&|;|\s)*+)*"""


def tool_of(part: Part) -> str:
    for up in dict.fromkeys(("", part.up)):
        if named := re.search(r'"packageManager"\s*:\s*"(npm|pnpm|yarn|bun)@', part.text(f"{up}package.json")):
            return named[1]
        if tools := [tool for lock, tool in _LOCKS.items() if part.exists(up + lock)]:
            return tools[0]
    return "npm"


def _package(part: Part) -> dict[str, Any]:
    try:
        return dict(json.loads(part.text("package.json")))
    except UNREADABLE:
        return {}


def _command(part: Part) -> str | None:
    if not (package := _package(part)):
        return None
    scripts = package["scripts"] if isinstance(package.get("scripts"), dict) else {}
    script, tool = str(scripts.get("test") or "").strip(), tool_of(part)
    if re.fullmatch(_NO_TEST, script):
        has_tests = tool == "bun" and any(part.glob("*.test.* src/**/*.test.* test*/**/*.test.*"))
        return f"bun test {_BUN_REPORTER}" if has_tests else None
    if _only_delegates(script) and [*_members(part)]:
        return None
    # Any of them can run a script, once the packages are there.
    if not part.files.has_program(tool) and part.exists("node_modules"):
        tool = "npm"
    plain = f"{tool} {'run ' * (tool in ('pnpm', 'bun'))}test"  # their own `test` takes no flags, or is another thing
    passing = plain + " --" * (tool == "npm")
    for _ in range(4):
        last = script.split("&&")[-1].strip()
        inner = re.fullmatch(r"(npm run(?:-script)?|(?:pnpm|yarn)(?: run)?|bun run) +([\w:.-]+)", last)
        if not inner or inner[2] not in scripts or re.search("[;|]", script) or "--test" in script:
            break
        script, passing = str(scripts[inner[2]]), passing + " --" * inner[1].startswith("npm")
    # Mocha 6 refuses a second reporter. The others take the last.
    is_mocha_6 = re.search(r'"mocha"\s*:\s*"[\^~=]?6\b', part.text("package.json", f"{part.up}package.json"))
    if is_mocha_6 and re.search(r"--reporter|(?<!\S)-R", script + part.text("test/mocha.opts")):
        return plain
    return _with_report(script, plain, passing) or plain


def _with_report(script: str, plain: str, passing: str) -> str | None:
    last = re.sub(f"^{_WRAPPERS}", "", script.split("&&")[-1].strip()[:1000])
    runner = posixpath.basename(last.partition(" ")[0])
    if re.search("[;|>]| -- |--workspaces| -ws", script) or len(re.findall(r"--test(?![\w-])", script)) > 1:
        return None
    if runner in ("mocha", "_mocha") and not re.search(r"--reporter-option| -O", last):
        return f"{passing} --reporter xunit --reporter-options output={{junit}}"
    if re.search("reporter|--json|--outputFile", last):
        return None
    if re.match(r"node\b.* --test\b", last) and "NODE_OPTIONS" not in script:
        return f'NODE_OPTIONS="{_NODE_REPORTERS}" {plain}'
    if runner == "vitest":
        return f"{passing} --reporter=default --reporter=junit --outputFile.junit={{junit}}"
    if runner in ("jest", "jest.js") or last.startswith("react-scripts test"):
        return f"{passing} --json --outputFile={{junit}}"
    return f"{passing} {_BUN_REPORTER}" if re.match(r"bun test\b", last) else None


def _only_delegates(script: str) -> bool:
    """Such a script passes when no member has a test, and gives no report."""
    words = set(script.split()) - {"run", "--if-present", "--parallel", "-A", "--all"}
    ways = ("npm -ws", "npm --workspaces", "pnpm -r", "pnpm --recursive", "yarn workspaces", "yarn workspaces foreach")
    return any(words == {"test", *way.split()} for way in ways)


def _members(part: Part) -> Iterable[str]:
    listed = _package(part).get("workspaces")
    listed = listed.get("packages") if isinstance(listed, dict) else listed
    block = re.search(r"(?m)^packages:(.*(?:\n(?:[ \t#-].*|\r?$))*)", part.text("pnpm-workspace.yaml"))
    if block:
        listed = re.findall(r"!?[\w.*@][^\s,'\"\]]*", re.sub("#.*", "", block[1]))
    found = set[str]()
    for pattern in map(str, listed if isinstance(listed, list) else ()):
        folder = posixpath.normpath(pattern.removeprefix("!"))
        if folder.startswith(("/", "..")) or folder == ".":
            continue
        # Deep enough for any layout, and short of a walk through node_modules.
        depths = dict.fromkeys(folder.replace("**", "/".join("*" * depth)) for depth in (1, 2, 3))
        paths = (path for one in depths for path in part.files.glob(f"{one}/package.json", part.folder))
        matched = {posixpath.dirname(path) for path in paths if "node_modules" not in path}
        found = found - matched if pattern.startswith("!") else found | matched
    return found


LANGUAGE = Language("npm", "node", frozenset({"package.json"}), _command, members=_members)
