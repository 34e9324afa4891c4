"""The test script of package.json, under npm, pnpm, Yarn or Bun, and the members of their workspaces."""

import json
import posixpath
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Any

from ..base import Files
from ..manifests import UNREADABLE
from .part import Language, Part

LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
}
# What each installer leaves in node_modules.
STATE_FILES = {
    ".package-lock.json": "npm",
    ".modules.yaml": "pnpm",
    ".yarn-integrity": "yarn",
    ".yarn-state.yml": "yarn",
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
_NO_TEST = r"""(?:(?:echo\b(?:"[^"]*"|'[^']*'|[^&;|])*+|exit(?: \d)?|true|:)(?:&&|\|\||;|\s)*+)*"""
# What keeps a runner from ever ending, and what undoes that.
_WATCHING = {
    "jest": ("--watch|--watchAll", "--watch=false --watchAll=false"),
    "mocha": ("--watch|-w", "--watch=false"),
    "vitest": ("--watch|-w|watch|dev", "--run"),
}
_FOR_MEMBERS = r"(?<!\S)(?:-{1,2}ws|(?:--)?workspaces|-r|--recursive|--filter|turbo|lerna)(?![\w-])"


def tool_of(part: Part) -> str:
    for up in part.ups:
        if named := re.search(r'"packageManager"\s*:\s*"(npm|pnpm|yarn|bun)@', part.text(f"{up}package.json")):
            return named[1]
        tools = [tool for name, tool in {**LOCKS, "pnpm-workspace.yaml": "pnpm"}.items() if part.exists(up + name)]
        if tools:
            return chosen(tools, [name for name in STATE_FILES if part.exists(f"{up}node_modules/{name}")])
    return "npm"


def runner_of(part: Part) -> str:
    """Any of them can run a script, once the packages are there."""
    tool = tool_of(part)
    return tool if part.files.has_program(tool) or not part.exists("node_modules") else "npm"


def chosen(tools: list[str], in_modules: Collection[str]) -> str:
    """Of several lock files, one is often a leftover."""
    return next((tool for name, tool in STATE_FILES.items() if tool in tools and name in in_modules), tools[0])


def load(text: str) -> dict[str, Any]:
    try:
        return package if isinstance(package := json.loads(text), dict) else {}
    except UNREADABLE:
        return {}


def scripts_of(part: Part) -> dict[str, Any]:
    return scripts if isinstance(scripts := load(part.text("package.json")).get("scripts"), dict) else {}


def _script(part: Part) -> str:
    script = str(scripts_of(part).get("test") or "").strip()
    return "" if re.fullmatch(_NO_TEST, script) else script


def _command(part: Part) -> str | None:
    if not load(part.text("package.json")):
        return None
    scripts, script, tool = scripts_of(part), _script(part), tool_of(part)
    if not script:
        has_tests = tool == "bun" and any(part.glob("*.test.* src/**/*.test.* test*/**/*.test.*"))
        return f"bun test {_BUN_REPORTER}" if has_tests else None
    if _is_left_to_members(part, script):
        return None
    tool = runner_of(part)
    plain = f"{tool} {'run ' * (tool in ('pnpm', 'bun'))}test"  # their own `test` takes no flags, or is another thing
    passing = plain + " --" * (tool == "npm")
    for _ in range(4):
        last = script.split("&&")[-1].strip()
        inner = re.fullmatch(r"(npm run(?:-script)?|(?:pnpm|yarn)(?: run)?|bun run) +([\w:.-]+)", last)
        if not inner or inner[2] not in scripts or re.search("[;|]", script) or "--test" in script:
            break
        script, passing = str(scripts[inner[2]]), passing + " --" * inner[1].startswith("npm")
    # Mocha 6 refuses a second reporter. The others take the last.
    is_mocha_6 = re.search(r'"mocha"\s*:\s*"[\^~=]?6\b', part.text(*(f"{up}package.json" for up in part.ups)))
    if is_mocha_6 and re.search(r"--reporter|(?<!\S)-R", script + part.text("test/mocha.opts")):
        return plain
    return _with_report(script, plain, passing) or plain


def _with_report(script: str, plain: str, passing: str) -> str | None:
    last = re.sub(f"^{_WRAPPERS}", "", script.split("&&")[-1].strip()[:1000])
    runner = posixpath.basename(last.partition(" ")[0])
    if re.search("[;|>]| -- |--workspaces| -ws", script) or len(re.findall(r"--test(?![\w-])", script)) > 1:
        return None
    if runner in _WATCHING and re.search(rf" (?:{_WATCHING[runner][0]})(?!\S)", last):
        passing += f" {_WATCHING[runner][1]}"
    if runner in ("mocha", "_mocha") and not re.search(r"--reporter-option| -O", last):
        return f"{passing} --reporter xunit --reporter-options output={{junit}}"
    if re.search("reporter|--json|--outputFile", last):
        return None
    if re.match(r"node\b.* --test\b", last) and "NODE_OPTIONS" not in script:
        return f'NODE_OPTIONS="{_NODE_REPORTERS}" {plain}'
    if last.startswith("playwright test"):
        return f"PLAYWRIGHT_JUNIT_OUTPUT_NAME={{junit}} {passing} --reporter=list,junit"
    if runner == "vitest":
        return f"{passing} --reporter=default --reporter=junit --outputFile.junit={{junit}}"
    if runner in ("jest", "jest.js") or last.startswith("react-scripts test"):
        return f"{passing} --json --outputFile={{junit}}"
    return f"{passing} {_BUN_REPORTER}" if re.match(r"bun test\b", last) else None


def _is_left_to_members(part: Part, script: str) -> bool:
    """A script that only runs theirs gives no report, and passes when none has one."""
    only_delegates = re.fullmatch(r"(?:npm|pnpm|yarn|bun|npx|turbo|lerna) [^&;|]*(?<= )test(?: [^&;|]*)?", script)
    if not (only_delegates and re.search(_FOR_MEMBERS, script) and (members := members_of(part.files, part.folder))):
        return False
    words = set(script.split()) - {"run", "--if-present", "--parallel", "-A", "--all"}
    ways = ("npm -ws", "npm --workspaces", "pnpm -r", "pnpm --recursive", "yarn workspaces", "yarn workspaces foreach")
    is_plain = any(words == {"test", *way.split()} for way in ways)  # others may build first, or choose among them
    return is_plain or not any(_script(Part(part.files, member)) for member in members)


def members_of(files: Files, root: str) -> list[str]:
    """The folders of a workspace's members, from the project's root."""
    listed = load(files.text(posixpath.join(root, "package.json"))).get("workspaces")
    listed = listed.get("packages") if isinstance(listed, dict) else listed
    settings = re.sub(r"(?<!\S)#.*", "", files.text(posixpath.join(root, "pnpm-workspace.yaml")))
    if block := re.search(r"(?m)^packages:(.*(?:\n(?:[ \t-].*|\r?$))*)", settings):
        listed = ["".join(one) for one in re.findall(r""" "(.*?)" | '(.*?)' | ([\w.*@][^\s,\]]*)""", block[1], re.X)]
    found = set[str]()
    for pattern in map(str, listed if isinstance(listed, list) else ()):
        start, choices, end = re.split(r"\{(.*?)\}|$", pattern.removeprefix("!"), maxsplit=1)
        for folder in (posixpath.normpath(start + choice + end) for choice in (choices or "").split(",")):
            if pattern.startswith("!"):
                found = {one for one in found if not _matches(one, posixpath.join(root, folder))}
            elif not folder.startswith(("/", "..")):
                # Deep enough for any layout, and short of a walk through node_modules.
                depths = {re.sub(r"\*\*+", "/".join("*" * depth) or ".", folder) for depth in range(4)}
                paths = (path for one in depths for path in files.glob(f"{one}/package.json", root))
                found |= {posixpath.dirname(path) for path in paths if "node_modules" not in path}
    return sorted(found - {root})


def _matches(folder: str, pattern: str) -> bool:
    """Each name gets slashes of its own, so that `**` may stand for none."""
    wanted = "".join("*" if name == "**" else f"/{name}/" for name in pattern.split("/"))
    is_as_deep = "**" in pattern or folder.count("/") == pattern.count("/")
    return is_as_deep and fnmatchcase(f"/{folder.replace('/', '//')}/", wanted)


def _covers(part: Part, inner: Part) -> bool:
    """A package that is installed on its own is tested on its own, unless a script goes there."""
    return not inner.exists(*LOCKS) or part.way_to(inner) in _script(part) or inner.folder in _members(part)


def _members(part: Part) -> list[str]:
    return members_of(part.files, part.folder)


LANGUAGE = Language(
    "npm", "node", frozenset({"package.json"}), _command, covers=_covers, members=_members, locks=frozenset(LOCKS)
)
