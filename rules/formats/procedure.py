""".hermes.md: the project's settings in its front matter, and its procedure in prose."""

from __future__ import annotations

import posixpath
import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from ..findings import name_for_check
from ..globs import Globs, compiled
from ..services import PRESETS, Service
from ..task import PROOFS
from ..text import listing, one_line, suggestion
from .front_matter import (
    FILE,
    METADATA,
    SETTINGS,
    USER_ONLY,
    named_steps,
    split_front_matter,
    step_name,
    steps_in_prose,
)

if TYPE_CHECKING:
    from .yaml_nodes import Node

__all__ = ["DEFAULT_STEPS", "FILE", "App", "Check", "Procedure", "parse_procedure", "split_front_matter", "step_name"]

DEFAULT_STEPS = ("plan", "execute", "verify", "complete")
MAX_ATTEMPTS = 100
MAX_PATTERNS = 1000
MAX_PAGES = 50

_NO_COMMANDS = ("true", "false", "yes", "no", "none", "on", "off", "auto")
_REFUSED = dict.fromkeys(USER_ONLY, "cannot be set by a project. Use a flag, or your own config.toml.")
_BETWEEN_STEPS = re.compile("[,，、;；→⇒>|\n]|->|=>")
_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+"|(?<!\S)#.*""")
_SHELL_LOOKALIKE = re.compile(r"[“”„‘’\xa0\u2000-\u200f\u2060\u3000\ufeff＆｜]|(?<!\S)[–—−](?=[\w-])")
_PATH_LOOKALIKE = re.compile(r"""[“”„‘`"，、；／＊［］【】「」\xa0\u2000-\u200f\u2060\u3000\ufeff\x00-\x1f]|^['’]""")
_CONTINUES = re.compile(r"""[-&|;"'{<>)]|(?:tests?|src)\b/?(?! +[-!"$])|\S+\.(?:py|[jt]sx?|go|rs)(?:\s|$)""")
_AWAITS_MORE = re.compile(r"(?:[&|;({]|\b(?:do|then|else))$")
_MOST_OVERLAPS = 2  # each one multiplies the time of a match by the length of a name


class Check(NamedTuple):
    name: str
    run: str
    timeout: float = 600
    kind: str | None = None  # "tests" or "lint". None: its name and command tell
    optional: bool = False  # it is left out where it fails on the base
    paths: tuple[str, ...] = ()  # gitignore patterns for the changes that it runs for. None named: every change
    when: str | None = None  # "last": after the other checks, and in a queue only on the finished branch

    @property
    def wants_report(self) -> bool:
        return "{junit}" in self.run


class App(NamedTuple):
    run: str  # serves the project at {port}, which is also $PORT
    pages: tuple[str, ...] = ("/",)
    paths: tuple[str, ...] = ()  # as a check's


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
    require: str | None = None
    services: tuple[Service, ...] = ()
    app: App | None = None
    notices: tuple[str, ...] = ()  # for the user, about what the file holds that was not used


def parse_procedure(text: str) -> Procedure:
    front, fields = split_front_matter(text), {}
    if front.settings:
        from .yaml_nodes import load_yaml

        fields = load_yaml(front.settings, FILE, front.line).fields("setting", SETTINGS, _REFUSED, tolerated=METADATA)
    settings = {name: _setting(name, node) for name, node in fields.items() if name in SETTINGS}
    steps = settings.pop("steps", None) or steps_in_prose(front.body)
    if unused := listing([*front.foreign_keys, *(name for name in fields if name not in SETTINGS)]):
        settings["notices"] = (f"{FILE} has keys that are no settings of hguard's, and have no effect: {unused}.",)
    return Procedure(front.body.strip(), steps or DEFAULT_STEPS, bool(steps), **settings)


def unmatched_patterns(patterns: Iterable[str], paths: Iterable[str]) -> list[str]:
    """The `protected` patterns that match none of the paths, whatever their case. A folder's path ends in a slash."""
    names = [path.lower() for path in paths]
    return [pattern for pattern in patterns if not any(map(Globs([pattern.lower()]).match, names))]


def _setting(name: str, node: Node) -> Any:
    match name:
        case "steps":
            named = [(item.line, part) for item in node.items() for part in _BETWEEN_STEPS.split(item.text("a step"))]
            if not named:
                raise node.error("steps needs at least one step.")
            return named_steps(named)
        case "output_dir":
            folder = posixpath.normpath(_path(node, name).replace("\\", "/"))
            if folder.split("/")[0] in ("", ".git") or re.search(r"[,*]|/ ", folder):
                raise node.error("output_dir must be one folder inside the project, such as reports.")
            return folder
        case "setup":
            return _joined([_command(item, name) for item in node.items()])
        case "checks":
            # As a command, "true" would pass any work.
            if isinstance(node.value, str) and node.value.lower() in _NO_COMMANDS:
                raise node.error("checks lists commands. Leave it out to have them detected, or write [] for none.")
            return _checks(node.items())
        case "protected":
            return _patterns(node, name, "a protected path")
        case "services":
            return _services(node.items())
        case "app":
            return _app(node)
        case "require":
            return node.choice(name, PROOFS[1:])
        case "attempts":
            return node.whole_number(name, MAX_ATTEMPTS)
    return node.amount(name)


def _joined(commands: list[str]) -> str:
    """A comment, a ";" or a "||" in one command must not reach into the next."""
    is_alone = len(commands) == 1
    return " && ".join(
        text if is_alone or not re.search(r"[#;\n]|\|\||&$", text) else f"{{ {text}\n}}" for text in commands
    )


def _checks(nodes: list[Node]) -> tuple[Check, ...]:
    checks: dict[str, Check] = {}
    for number, node in enumerate(nodes, 1):
        fields = node.fields("check setting", Check._fields) if node.is_mapping else {"run": node}
        if "run" not in fields:
            raise node.error('this check has no command. Add a line such as "run: make test".')
        name = name_for_check(one_line(fields["name"].text("name"), 40)) if "name" in fields else f"check-{number}"
        if name in checks:
            raise node.error(f'two checks are named "{name}". Rename one.')
        limit = {"timeout": fields["timeout"].amount("timeout")} if "timeout" in fields else {}
        kind = fields["kind"].choice("kind", ("tests", "lint")) if "kind" in fields else None
        optional = "optional" in fields and fields["optional"].switch("optional")
        paths = _patterns(fields["paths"], "paths", "a check's path") if "paths" in fields else ()
        when = fields["when"].choice("when", ("last",)) if "when" in fields else None
        run = _command(fields["run"], "run")
        checks[name] = Check(name, run, **limit, kind=kind, optional=optional, paths=paths, when=when)
    return tuple(checks.values())


def _services(nodes: list[Node]) -> tuple[Service, ...]:
    services: dict[str, Service] = {}
    for node in nodes:
        fields = node.fields("service setting", ("name", "run", "ready", "env")) if node.is_mapping else {"name": node}
        if "name" not in fields:
            raise node.error('this service has no name. Add a line such as "name: search".')
        name = fields["name"].text("a service's name").lower()
        if not re.fullmatch(r"\w[\w-]{0,39}", name):
            raise node.error("a service's name is one word. List several as [postgres, redis].")
        if name in services:
            raise node.error(f'two services are named "{name}". Rename one.')
        if "run" not in fields and name not in PRESETS:
            own = 'Any other service needs its command, as "run".'
            raise node.error(f'hguard cannot start "{name}" by its name alone. {suggestion(name, PRESETS)} {own}')
        commands = {key: _command(fields[key], key) for key in ("run", "ready") if key in fields}
        env = _variables(fields["env"]) if "env" in fields else ()
        services[name] = Service(name, commands.get("run"), commands.get("ready"), env)
    return tuple(services.values())


def _variables(node: Node) -> tuple[tuple[str, str], ...]:
    if not node.is_mapping:
        raise node.error('env gives each variable a line, such as "DB_HOST: $PGHOST".')
    for key, value in node.pairs():
        if not re.fullmatch(r"[A-Za-z_]\w*", key.text("a variable's name"), re.ASCII):
            raise key.error("a variable's name has only letters, digits and _.")
        if isinstance(value.value, list) or "\0" in (value.value or ""):
            raise value.error(f'{key.value} must be text. Put it in quotes if it starts with a bracket, as "{{port}}".')
    return tuple((str(key.value), str(value.value or "")) for key, value in node.pairs())


def _app(node: Node) -> App:
    fields = node.fields("app setting", App._fields) if node.is_mapping else {"run": node}
    if "run" not in fields:
        raise node.error('app has no command. Add a line such as "run: npm run dev -- --port {port}".')
    paths = _patterns(fields["paths"], "paths", "an app's path") if "paths" in fields else ()
    app = App(_command(fields["run"], "run"), paths=paths)
    if "pages" not in fields:
        return app
    pages = fields["pages"].items()
    if len(pages) > MAX_PAGES:
        raise node.error(f"app takes {MAX_PAGES} pages. Keep those that matter most.")
    for page in pages:
        if not is_page(page.text("a page")):
            raise page.error("a page is a path without a host or a space. List several as [/, /settings].")
    return app._replace(pages=tuple(dict.fromkeys(page.text("a page") for page in pages)))


def is_page(text: str) -> bool:
    return bool(re.fullmatch(r"/(?!/)[^\s\\\x00-\x1f]*", text))


def _command(node: Node, what: str) -> str:
    """It means what was typed, or is refused. So does a path."""
    text = node.text(what)
    if re.search(r"[\x01-\x08\x0b-\x1f]", text):
        raise node.error("in double quotes, YAML reads a backslash as an escape. Put the command in single quotes.")
    bare = _QUOTED.sub("", text)
    if node.comment and (re.search("['\"]", bare) or re.match(r" #[^\s#]", node.comment)):
        raise node.error('YAML takes " #" for a comment, which cuts this command short. Put the command in quotes.')
    for above, line in pairwise(node.folded):
        if above.endswith("\\") or not (_CONTINUES.match(line) or _AWAITS_MORE.search(above)):
            fix = f'Write "{what}: |" above them, or one line.'
            raise node.error(f"YAML would join these lines into one command. {fix}")
    if found := _SHELL_LOOKALIKE.search(bare):
        raise node.error(f"the shell does not know {_named(found[0])}. Type it again plainly, or put it in quotes.")
    if text.startswith("-") or not bare.strip():
        raise node.error('this is no command. Start an item with "- ", and quote a command that starts with "[".')
    if re.search(r"^ *! [^\n|]*\n\s*+\S", bare, re.MULTILINE):
        raise node.error('the shell ignores a failing "!" line unless it is the last. Add "|| exit 1" to it.')
    if any(name != "{junit}" for name in re.findall(r"(?<!\$)\{+ *junit *\}+", text, re.IGNORECASE)):
        raise node.error("the report's place is written {junit}, exactly so.")
    return text


def _path(node: Node, what: str) -> str:
    text = node.text(what)
    if found := _PATH_LOOKALIKE.search(text):
        raise node.error(f"{what} holds {_named(found[0])}. Write paths plainly, as in [migrations/, docs/].")
    if re.match(r"~|\$|[A-Za-z]:[/\\]", text) or ".." in re.split(r"[/\\]", text):
        raise node.error(f"{what} must be inside the project, and be named from its root.")
    return text


def _patterns(node: Node, setting: str, what: str) -> tuple[str, ...]:
    if len(node.items()) > MAX_PATTERNS:
        raise node.error(f"{setting} takes {MAX_PATTERNS:,} patterns. Name their folders instead.")
    return tuple(_pattern(item, what) for item in node.items())


def _pattern(node: Node, what: str) -> str:
    text = _path(node, what).removeprefix("./")
    problems = (
        (text.startswith("!"), 'cannot leave anything out with "!"'),
        (re.search(r"\\(?![ #!\[\]])", text), 'has "/" between folders, never a backslash'),
        (re.search(r"\{.*,.*\}", text[:1000]), "has no braces. List each path"),
        (re.search("[,;]", text) or _is_several(node, text), "stands alone. List several as [migrations/, docs/]"),
        (text.startswith("-") and not node.is_quoted, 'needs a space after the dash that lists it: "- docs/"'),
        (text.startswith("^") or text.endswith("$"), "is no regular expression"),
        (_is_slow(text), "has at most three stars in a name and two ** before its end. Use fewer"),
    )
    for is_wrong, problem in problems:
        if is_wrong:
            raise node.error(f"{what} is a gitignore pattern such as migrations/, and {problem}.")
    if {"", "."} & {*text.strip("/").split("/")} or not _is_pattern(text):
        raise node.error("this pattern can match nothing. Write a gitignore pattern such as migrations/.")
    return text


def _is_several(node: Node, text: str) -> bool:
    """ "my reports/" is one path, and "migrations/ docs/" is two."""
    return bool(node.folded or re.search(r"[/*] ", text) or (re.search(r"\.\w+ ", text) and not node.is_quoted))


def _is_slow(text: str) -> bool:
    names = text.strip("/").split("/")
    overlaps = sum(max(name.count("*") - 1, 0) for name in names if name != "**")
    return overlaps > _MOST_OVERLAPS or names[:-1].count("**") > _MOST_OVERLAPS


def _is_pattern(text: str) -> bool:
    try:
        return any(line.include for line in compiled((text.lower(),)).patterns)
    except (ValueError, re.error):
        return False


def _named(character: str) -> str:
    name = unicodedata.name(character, "").lower()
    return f"the {name} (U+{ord(character):04X})" if name else "a line break or a backslash escape"
