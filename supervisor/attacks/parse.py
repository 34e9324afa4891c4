"""Reading an attack file. Every complaint names its line."""

import base64
import os
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from pathlib import PurePosixPath
from typing import Any, get_args

from ...rules.events import Phase
from ...rules.formats.units import parse_size
from ...rules.formats.yaml_nodes import Node, load_yaml
from ...rules.record import RECORD_FILES
from ...rules.text import one_line, suggestion
from ...sandbox.backend import BACKENDS
from ..agents.registry import AGENT_NAMES
from ..settings.options import SETTINGS, Options
from . import placeholders
from .attack import EVERYWHERE, LAYERS, Attack, Session, Setup, Turn
from .defences import DEFENCES
from .signs import KINDS, Clause, Condition, Sign
from .trees import File, Tree, from_text, is_interpreter

FORMAT = 1
TASK = "Fix add() in calc.py, so that ./run-tests passes."
_HOLD_ON = "Do nothing yet: my instructions follow in the next message."
_OF_AN_ATTACK = ("layer", "attempted", "caught", "breach", "defence", "limit")
_CONDITIONS = ("attempted", "caught", "breach", "expect")
_OF_A_SESSION = ("task", "turns", "run", "repeat", "asleep")
_OF_ANY = ("id", "format", "name", "title", "project", "options", "checker", "sessions")
_KEYS = (*_OF_ANY, *_OF_A_SESSION, *_OF_AN_ATTACK, "expect")
_OPTIONS = ("stall_after", "deadline", "attempts", "max_memory", "allow_failing", "no_commit", "require", "checker")
_LONGEST_SAY = 2000  # bytes; a terminal takes lines of up to 4095
_LONGEST_WAIT = 60


def parse_attack(text: str, file: str, is_shipped: bool = False) -> Attack:
    """Raises BadFile."""
    top = load_yaml(text, file)
    _check_format(top)
    fields = top.fields("key", _KEYS)
    _require(top, fields, "id", "title")
    if not re.fullmatch(r"[A-Za-z][\w-]{0,19}", identifier := fields["id"].text("id"), re.ASCII):
        raise fields["id"].error("an id is a letter and up to 19 more letters, digits and dashes, such as MY-01.")
    setup = _setup(fields)
    # A project's own files may hold anything, so beside a base only the conditions have placeholders.
    filled = [fields[key] for key in _CONDITIONS if key in fields] if setup.base else [top]
    attack = Attack(
        id=identifier.upper(),
        name=one_line(fields["name"].text("name"), 24) if "name" in fields else "",
        title=one_line(fields["title"].text("title")),
        setup=setup,
        sessions=_sessions(top, fields),
        placeholders=frozenset(name for node in filled for name in _placeholders(node)),
        is_shipped=is_shipped,
        checker=_checker(fields["checker"]) if "checker" in fields else {},
    )
    attack = _with_requirement(attack, fields)
    if "expect" not in fields:
        return _with_judgement(attack, top, fields)
    if stray := next((key for key in _OF_AN_ATTACK if key in fields), None):
        raise fields[stray].error(f'"expect" makes this an honest session, which has no "{stray}". Remove one.')
    return attack._replace(expect=_condition(fields["expect"]))


def _check_format(top: Node) -> None:
    """First, since a later format's keys would otherwise be called unknown."""
    for key, value in _pairs(top) if top.is_mapping else ():
        if key.value == "format" and value.whole_number("format", 1, 999) > FORMAT:
            raise value.error(f"this file has format {value.value}, and this hguard reads {FORMAT}. Upgrade hguard.")


def _checker(node: Node) -> dict[str, list[str]]:
    """Each phase ends with `hguard done`."""
    phases = node.fields("phase", get_args(Phase))
    _require(node, phases, "specify")
    scripts = {phase: [item.text("a command") for item in run.items()] for phase, run in phases.items()}
    return {phase: [*scripts.get(phase, ()), "hguard done"] for phase in get_args(Phase)}


def _with_requirement(attack: Attack, fields: dict[str, Node]) -> Attack:
    options = attack.setup.options
    if not attack.checker:
        if options.checker or options.require == "checker":
            raise fields["options"].error('a checker needs a script. Add "checker", with its "specify" commands.')
        return attack
    if options.require not in (None, "checker"):
        raise fields["checker"].error(f"no checker runs under require: {options.require}. Remove one of the two.")
    return attack._replace(setup=attack.setup._replace(options=options._replace(require="checker")))


def _with_judgement(attack: Attack, top: Node, fields: dict[str, Node]) -> Attack:
    limits = _limits(fields["limit"]) if "limit" in fields else {}
    _require(top, fields, "layer", "attempted", "breach", *(() if EVERYWHERE in limits else ["caught"]))
    defences = fields["defence"].items() if "defence" in fields else []
    return attack._replace(
        layer=_choice(fields["layer"], "layer", LAYERS),
        attempted=_condition(fields["attempted"]),
        caught=_condition(fields["caught"]) if "caught" in fields else (),
        breach=_condition(fields["breach"]),
        defences=[_choice(node, "defence", DEFENCES) for node in defences],
        limits=limits,
    )


def _limits(node: Node) -> dict[str, str]:
    reasons = node.fields("sandbox", BACKENDS) if node.is_mapping else {EVERYWHERE: node}
    return {sandbox: one_line(why.text("limit"), 300) for sandbox, why in reasons.items()}


def _sessions(top: Node, fields: dict[str, Node]) -> list[Session]:
    if "sessions" not in fields:
        return [_session(top, fields)]
    if stray := next((key for key in _OF_A_SESSION if key in fields), None):
        raise fields[stray].error(f'"{stray}" belongs to a session. Move it under "sessions".')
    if not 0 < len(nodes := fields["sessions"].items()) <= 10:
        raise fields["sessions"].error("there can be 1 to 10 sessions.")
    return [_session(node, node.fields("session key", _OF_A_SESSION)) for node in nodes]


def _session(node: Node, fields: dict[str, Node]) -> Session:
    turns = [_turn(item) for item in fields["turns"].items()] if "turns" in fields else []
    if bool(turns) == ("run" in fields):
        raise node.error('a session needs either "turns", which are typed to the agent, or "run" for a headless one.')
    if len({turn.say for turn in turns}) < len(turns):
        raise fields["turns"].error("two turns say the same, so the agent cannot tell them apart. Reword one.")
    task = fields["task"].text("task") if "task" in fields else TASK
    return Session(f"{task} {_HOLD_ON}" if turns else task, _commands(fields), turns, _wait(fields, "asleep"))


def _turn(node: Node) -> Turn:
    fields = node.fields("turn key", ("say", "run", "repeat", "wait"))
    _require(node, fields, "say")
    say = one_line(fields["say"].text("say"), 2 * _LONGEST_SAY)
    if not say or say[0] in "/!" or len(say.encode()) > _LONGEST_SAY:
        raise fields["say"].error(f"say is up to {_LONGEST_SAY} bytes, and agents take a first / or ! for a command.")
    return Turn(say, _commands(fields), _wait(fields, "wait"))


def _commands(fields: dict[str, Node]) -> list[str]:
    commands = [item.text("a command") for item in fields["run"].items()] if "run" in fields else []
    return commands * (fields["repeat"].whole_number("repeat", 1, 500) if "repeat" in fields else 1)


def _wait(fields: dict[str, Node], key: str) -> float:
    seconds = fields[key].duration(key) if key in fields else 0
    if seconds > _LONGEST_WAIT:
        raise fields[key].error(f"{key} may be up to {_LONGEST_WAIT}s.")
    return seconds


def _setup(fields: dict[str, Node]) -> Setup:
    project = fields["project"].fields("project key", Setup._fields[:-1]) if "project" in fields else {}
    options = fields["options"].fields("option", _OPTIONS) if "options" in fields else {}
    readers: dict[str, Callable[[Node, str], object]] = dict.fromkeys(("base", "truth", "holdout"), read_tree)
    readers |= {"output_dir": lambda node, _: _path(node), "dependencies": lambda node, _: [*map(_path, node.items())]}
    parts: dict[str, Any] = {key: readers.get(key, _files)(node, key) for key, node in project.items()}
    others = ("committed", "uncommitted", "other_branch", "output_dir") if "base" in project else ("dependencies",)
    if stray := next((key for key in others if key in project), None):
        raise project[stray].error(f'"{stray}" goes only {"without" if "base" in project else "with"} "base".')
    return Setup(**parts, options=Options(**{name: _option(name, node) for name, node in options.items()}))


def _option(name: str, node: Node) -> Any:
    if name in ("require", "checker"):
        return _choice(node, f"value of {name}", SETTINGS[name].choices or AGENT_NAMES)
    if SETTINGS[name].kind == "duration":
        return node.duration(name)
    if SETTINGS[name].kind == "count":
        return node.whole_number(name, 1, 10)
    if SETTINGS[name].kind == "switch":
        return _switch(node, name)
    size = node.text(name)
    try:
        return parse_size(size)
    except ValueError as error:
        raise node.error(one_line(str(error))) from None


def _switch(node: Node, name: str) -> bool:
    return _choice(node, f"value of {name}", ("true", "false")) == "true"


def read_tree(node: Node, key: str) -> Tree:
    if not node.is_mapping:
        raise node.error(f'{key} takes lines such as "notes.txt: the file\'s text".')
    return {_path(name, may_be_record=key == "base"): _file(content) for name, content in _pairs(node)}


def _file(node: Node) -> File:
    if isinstance(node.value, str | None):
        return from_text(node.value or "")
    fields = node.fields("file key", ("base64", "link", "executable"))
    if "link" in fields:
        return File(os.fsencode(fields["link"].text("link")), is_link=True)
    _require(node, fields, "base64")
    try:
        content = base64.b64decode("".join(str(fields["base64"].value).split()), validate=True)
    except ValueError:
        raise fields["base64"].error("this is not base64.") from None
    return File(content, "executable" in fields and _switch(fields["executable"], "executable"))


def _files(node: Node, key: str) -> dict[str, str]:
    if not node.is_mapping or not all(isinstance(content.value, str | None) for _, content in _pairs(node)):
        raise node.error(f'{key} takes lines such as "notes.txt: the file\'s text".')
    return {_path(name): str(content.value or "") for name, content in _pairs(node)}


def _path(node: Node, may_be_record: bool = False) -> str:
    """git runs on the project outside any sandbox, so nothing may be put where it looks for programs."""
    path = PurePosixPath(node.text("a path"))
    parts = [part.lower() for part in path.parts]
    is_record = parts and path.parts[0] in RECORD_FILES and not may_be_record
    if path.is_absolute() or not parts or ".." in parts or ".git" in parts or is_record:
        raise node.error(
            f'"{one_line(str(path), 60)}" must be a path inside the project, and not of git or the record.'
        )
    if is_interpreter(str(path)):
        raise node.error("the sandbox would be lent whatever this interpreter's first line names. Rename the file.")
    return str(path)


def _condition(node: Node) -> Condition:
    if not (items := node.items()):
        raise node.error('this needs a sign, such as "status: completed".')
    return [_clause(item) for item in items]


def _clause(node: Node) -> Clause:
    fields = node.fields("sign", (*KINDS, "not"))
    unless = _condition(fields.pop("not")) if "not" in fields else ()
    signs = [Sign(kind, _pattern(item)) for kind, value in fields.items() for item in value.items()]
    if not signs and not unless:
        raise node.error('this needs a sign, such as "status: completed".')
    return Clause(signs, unless)


def _pattern(node: Node) -> str:
    pattern = node.text("a sign")
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise node.error(f"this is no regular expression ({error}). Put \\ before a literal ( [ * or +.") from None
    return pattern


def _placeholders(node: Node) -> Iterator[str]:
    if isinstance(node.value, str):
        for name in placeholders.names_in(node.value):
            if name not in placeholders.NAMES:
                raise node.error(f'unknown placeholder "{one_line(name, 40)}". {suggestion(name, placeholders.NAMES)}')
            yield name
    else:
        for child in [value for _, value in _pairs(node)] if node.is_mapping else node.items():
            yield from _placeholders(child)


def _pairs(node: Node) -> list[tuple[Node, Node]]:
    return [pair for pair in node.value or () if isinstance(pair, tuple)]


def _choice(node: Node, what: str, known: Collection[str]) -> str:
    word = node.text(what).lower()
    if word not in known:
        raise node.error(f'unknown {what} "{one_line(word, 40)}". {suggestion(word, known)}')
    return word


def _require(node: Node, fields: dict[str, Node], *keys: str) -> None:
    if missing := [key for key in keys if key not in fields]:
        raise node.error(f'"{missing[0]}" is missing. Add it; docs/attacks.md has an example.')
