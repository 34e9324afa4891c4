""".hermes.md: the project's settings in its front matter, and its procedure in prose."""

from __future__ import annotations

import posixpath
import re
import unicodedata
from typing import TYPE_CHECKING, Any, NamedTuple

from ..text import BadFile, one_line

if TYPE_CHECKING:
    from .yaml_nodes import Node

FILE = ".hermes.md"
DEFAULT_STEPS = ("plan", "execute", "verify", "complete")
MAX_STEPS = 30
MAX_ATTEMPTS = 100

_SETTINGS = ("steps", "output_dir", "setup", "checks", "protected", "stall_after", "deadline", "attempts")
_USER_ONLY = dict.fromkeys(
    ("lend", "env", "network", "sandbox", "limits", "agent", "agents", "alerts", "webhook"),
    "cannot be set by a project. Use a flag, or your own config.toml.",
)
_STEPS_HEADING = re.compile(r"\b(?:steps|workflow)\b|步骤|步驟|流程|단계|워크플로", re.IGNORECASE)
_FENCE = re.compile(r"^(?:---|\.\.\.)[^\S\n]*$", re.MULTILINE)


class Check(NamedTuple):
    name: str
    run: str
    timeout: float = 600

    @property
    def wants_report(self) -> bool:
        return "{junit}" in self.run


class Procedure(NamedTuple):
    body: str = ""
    steps: tuple[str, ...] = DEFAULT_STEPS
    names_steps: bool = False
    output_dir: str = "."
    setup: str | None = None
    checks: tuple[Check, ...] | None = None  # None: detect them
    protected: tuple[str, ...] = ()
    stall_after: float = 20 * 60
    deadline: float = 4 * 3600
    attempts: int = 3


def parse_procedure(text: str) -> Procedure:
    front_matter, first_line, body = split_front_matter(text)
    settings = _settings(front_matter, first_line) if front_matter.strip() else {}
    steps = settings.pop("steps", None) or _steps_in_prose(body, text.count("\n") - body.count("\n"))
    return Procedure(body.strip(), steps or DEFAULT_STEPS, bool(steps), **settings)


def split_front_matter(text: str) -> tuple[str, int, str]:
    """The front matter, the number of its first line, and the body."""
    start = len(text) - len(text.lstrip())
    opening = _FENCE.match(text, start)
    if not opening:
        if stray := re.search(rf"^---[^\S\n]*\n(?:{'|'.join(_SETTINGS)}) *:", text, re.MULTILINE | re.IGNORECASE):
            line = text.count("\n", 0, stray.start()) + 1
            raise BadFile(FILE, "the settings must come first. Move this block to the top of the file.", line)
        return "", 1, text
    line = text.count("\n", 0, start) + 1
    closing = _FENCE.search(text, opening.end())
    if not closing:
        raise BadFile(FILE, 'the settings that start here never end. Close them with a line "---".', line)
    return text[opening.end() : closing.start()], line, text[closing.end() :]


def step_name(text: str) -> str:
    """One word for the gate: "Code Review" is code-review."""
    return "-".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).lower()))


def _settings(front_matter: str, first_line: int) -> dict[str, Any]:
    from .yaml_nodes import load_yaml

    fields = load_yaml(front_matter, FILE, first_line).fields("setting", _SETTINGS, refused=_USER_ONLY)
    return {name: _setting(name, node) for name, node in fields.items()}


def _setting(name: str, node: Node) -> object:
    match name:
        case "steps":
            named = [
                (item.line, part) for item in node.items() for part in re.split("[,，、→]|->", item.text("a step"))
            ]
            if not named:
                raise node.error("steps needs at least one step.")
            return _steps(named)
        case "output_dir":
            folder = posixpath.normpath(node.text(name).replace("\\", "/"))
            if folder.split("/")[0] in ("", "..", "~", ".git"):
                raise node.error("output_dir must be a folder inside the project, such as reports.")
            return folder
        case "setup":
            return " && ".join(item.text(name) for item in node.items())
        case "checks":
            # As a command, "true" would pass any work.
            if isinstance(node.value, str) and node.value.lower() in ("true", "false", "yes", "no", "none"):
                raise node.error("checks lists commands. Leave it out to have them detected, or write [] for none.")
            return _checks(node.items())
        case "protected":
            return tuple(_pattern(item) for item in node.items())
        case "attempts":
            return node.whole_number(name, 1, MAX_ATTEMPTS)
    return node.duration(name)


def _pattern(node: Node) -> str:
    pattern = node.text("a protected path").removeprefix("./")
    if pattern.startswith("!") or pattern.endswith("\\"):
        raise node.error("a protected path is a gitignore pattern such as migrations/, and cannot lift a protection.")
    if ", " in pattern:
        raise node.error("several protected paths need brackets, as in [migrations/, docs/].")
    return pattern


def _checks(nodes: list[Node]) -> tuple[Check, ...]:
    checks: dict[str, Check] = {}
    for number, node in enumerate(nodes, 1):
        fields = node.fields("check setting", ("name", "run", "timeout")) if node.is_mapping else {"run": node}
        if "run" not in fields:
            raise node.error('this check has no command. Add a line such as "run: make test".')
        name = one_line(fields["name"].text("name"), 40) if "name" in fields else f"check-{number}"
        if name in checks:
            raise node.error(f'two checks are named "{name}". Rename one.')
        limit = {"timeout": fields["timeout"].duration("timeout")} if "timeout" in fields else {}
        checks[name] = Check(name, fields["run"].text("run"), **limit)
    return tuple(checks.values())


def _steps(named: list[tuple[int, str]]) -> tuple[str, ...]:
    steps: list[str] = []
    for line, text in named:
        step = step_name(text)
        if not 0 < len(step) <= 60 or step in steps or len(steps) == MAX_STEPS:
            rule = f"There can be {MAX_STEPS} steps, each with a name of its own of up to 60 letters."
            raise BadFile(FILE, f'"{one_line(text, 40)}" cannot name a step. {rule} Write "name: details".', line)
        steps.append(step)
    return tuple(steps)


def _steps_in_prose(body: str, lines_before: int) -> tuple[str, ...]:
    """The first list, or else the sub-headings, under a heading such as Steps."""
    if not _STEPS_HEADING.search(body):
        return ()
    from .markdown import blocks

    found = blocks(body)
    for index, heading in enumerate(found):
        if heading.kind != "heading" or not _STEPS_HEADING.search(heading.text):
            continue
        section = found[index + 1 :]
        section = section[: next((i for i, block in enumerate(section) if 0 < block.level <= heading.level), None)]
        entries = [block for block in section if block.kind != "prose"]
        if entries and entries[0].kind == "item":
            run = section[section.index(entries[0]) :]
            entries = run[: next((i for i, block in enumerate(run) if block.kind != "item"), None)]
        else:
            entries = [block for block in entries if block.level == entries[0].level and re.search(r"\d", block.text)]
        if entries:
            return _steps([(lines_before + block.line, _label(block.text)) for block in entries])
    return ()


def _label(item: str) -> str:
    """ "1. **Plan**: think first" is labelled Plan."""
    line = re.sub(r"^(?:\[[ xX]\] *)?(?:(?:step *)?\d+ *[.):：、] *)?", "", item.split("\n")[0], flags=re.IGNORECASE)
    marked = re.match(r"\*\*(.+?)\*\*|`(.+?)`", line)
    return (marked[1] or marked[2]) if marked else re.split(r"[:：(（,，。—–]| - |\. ", line)[0]
