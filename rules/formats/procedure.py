""".hermes.md: settings in front matter, and a procedure in prose. Hermes reads it as notes, so it may hold neither."""

from __future__ import annotations

import posixpath
import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import dropwhile, pairwise, takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

from ..findings import name_for_check
from ..paths import Globs, compiled
from ..services import PRESETS, Service
from ..task import PROOFS
from ..text import BadFile, listing, normal_key, one_line, suggestion

if TYPE_CHECKING:
    from .yaml_nodes import Node

FILE = ".hermes.md"
SETTINGS = "steps output_dir setup checks protected stall_after deadline attempts require services app".split()
USER_ONLY = ("lend", "env", "network", "sandbox", "limits", "agent", "agents", "alerts", "webhook", "checker")
# Keys that describe a document, and that nobody writes to change a run.
METADATA = (
    "title description name summary author authors owner version date created updated last_updated tags keywords "
    "project license language lang type category status scope purpose aliases globs alwaysapply applyto"
).split()
DEFAULT_STEPS = ("plan", "execute", "verify", "complete")
MAX_STEPS = 30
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
    front, line, body = split_front_matter(text)
    _refuse_stray_settings(body, text.count("\n") - body.count("\n"))
    if _holds_settings(front):
        from .yaml_nodes import load_yaml

        fields = load_yaml(front, FILE, line).fields("setting", SETTINGS, _REFUSED, tolerated=METADATA)
        unused = [name for name in fields if name not in SETTINGS]
    else:  # it is wholly another program's, and need not be valid YAML
        fields, unused = {}, [key[2] for key in map(_KEY.match, front.split("\n")) if key and not key[1]]
    settings = {name: _setting(name, node) for name, node in fields.items() if name in SETTINGS}
    steps = settings.pop("steps", None) or _steps_in_prose(body)
    notice = f"{FILE} has keys that are no settings of hguard's, and have no effect: {listing(unused)}."
    return Procedure(body.strip(), steps or DEFAULT_STEPS, bool(steps), notices=(notice,) if unused else (), **settings)


def unmatched_patterns(patterns: Iterable[str], paths: Iterable[str]) -> list[str]:
    """The `protected` patterns that match none of the paths, whatever their case. A folder's path ends in a slash."""
    names = [path.lower() for path in paths]
    return [pattern for pattern in patterns if not any(map(Globs([pattern.lower()]).match, names))]


def _setting(name: str, node: Node) -> Any:
    match name:
        case "steps":
            return _named_steps(node)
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
    # "my reports/" is one path, and "migrations/ docs/" is two.
    is_several = node.folded or re.search(r"[,;]|[/*] ", text) or (re.search(r"\.\w+ ", text) and not node.is_quoted)
    names = text.strip("/").split("/")
    # Each overlap multiplies the time of a match by the length of a name.
    overlaps = max(sum(max(name.count("*") - 1, 0) for name in names if name != "**"), names[:-1].count("**"))
    problems = (
        (text.startswith("!"), 'cannot leave anything out with "!"'),
        (re.search(r"\\(?![ #!\[\]])", text), 'has "/" between folders, never a backslash'),
        (re.search(r"\{.*,.*\}", text[:1000]), "has no braces. List each path"),
        (is_several, "stands alone. List several as [migrations/, docs/]"),
        (text.startswith("-") and not node.is_quoted, 'needs a space after the dash that lists it: "- docs/"'),
        (text.startswith("^") or text.endswith("$"), "is no regular expression"),
        (overlaps > 2, "has at most three stars in a name and two ** before its end. Use fewer"),
    )
    for is_wrong, problem in problems:
        if is_wrong:
            raise node.error(f"{what} is a gitignore pattern such as migrations/, and {problem}.")
    if {"", "."} & {*names} or not _is_pattern(text):
        raise node.error("this pattern can match nothing. Write a gitignore pattern such as migrations/.")
    return text


def _is_pattern(text: str) -> bool:
    try:
        return any(line.include for line in compiled((text.lower(),)).patterns)
    except (ValueError, re.error):
        return False


def _named(character: str) -> str:
    name = unicodedata.name(character, "").lower()
    return f"the {name} (U+{ord(character):04X})" if name else "a line break or a backslash escape"


_SYNONYMS = "check test tests test_command verify run lint protect protected_paths output timeout retries stall".split()
_FENCE = re.compile(r"^(?:---|\.\.\.)[^\S\n]*$", re.MULTILINE)
_KEY = re.compile(r"""(\s*+(?:[-{] *+)?)["'“]?([A-Za-z][\w-]{0,30}(?: \w{1,12})?)["'”]?\s*+(?:[:：=]|(?=\[))\s*(.*)""")
_PLAIN_VALUE = re.compile(r"\d+ ?[a-z]{0,7}(?: +#.*)?")
_MISPLACED = 'the settings must come first, between two lines "---". If this is no setting, reword it.'
_HEADING = re.compile(r"\b(steps)\b|\bworkflow\b|(步骤|步驟|단계)|流程|워크플로", re.IGNORECASE)
_OTHER_SUBJECT = re.compile(
    r"\b(?:next|future|remaining|first|deploy\w*|releas\w+|install\w*|setup|build|git|github|ci|pr|repro\w*|migrat\w+"
    r"|troubleshoot\w*|user|tips|notes|rules|conventions|guidelines)\b|下一|后续|部署|安装|发布",
    re.IGNORECASE,
)
_ADVICE = re.compile(
    r"(?:always|never|don-t|do-not|use|keep|prefer|avoid|no|if|when|only|be|all|every|we|you|the|must|please)-"
    r"|不要|禁止|始终|必须|尽量|请"
)
_USUAL_STEP = re.compile(
    r"(?:plan|execute|verify|complete|build|ship|test|review|implement|design|research|explore|read|write|code|commit"
    r"|analy[sz]e|understand|fix|check|lint|document|report|deliver|refactor|finish|run|red|green)(?:-|$)|[^\x00-\x7f]"
)


def split_front_matter(text: str) -> tuple[str, int, str]:
    """The front matter, the line on which it starts, and the body."""
    start = len(text) - len(text.lstrip())
    opening = _FENCE.match(text, start)
    closing = opening and _FENCE.search(text, opening.end())
    line = text.count("\n", 0, start) + 1
    if opening and not closing and _holds_settings(text[opening.end() :].strip("\n").split("\n\n")[0]):
        raise BadFile(FILE, 'the settings that start here never end. Close them with a line "---".', line)
    if opening and closing:
        front = text[opening.end() : closing.start()]
        if _holds_settings(front) or not _is_prose(front):
            return front, line, text[closing.end() :]
    return "", 1, text


def _holds_settings(text: str) -> bool:
    """Whether any key is one of ours, or close enough to one that it may be a slip."""
    is_prose = _is_prose(text)
    keys = [key for key in map(_KEY.match, text.split("\n")) if key and not (is_prose and key[2][0].isupper())]
    names = {normal_key(key[2]) for key in keys if not key[1]}
    ours = {*SETTINGS, *_SYNONYMS, *USER_ONLY} - ({"agent", "agents"} if names & {*METADATA} else set())
    return any(normal_key(key[2]) in SETTINGS for key in keys) or any(
        name in ours or get_close_matches(name, SETTINGS, cutoff=0.8) for name in names - {*METADATA}
    )


def _is_prose(text: str) -> bool:
    """Between two dividers, and not YAML."""
    lines = [line for line in text.split("\n") if line.strip() and line[0] not in " \t#"]
    if not lines:
        return bool(text.strip())
    return not _KEY.match(lines[0]) or any(line[0] != "-" and not re.match(r"[^:]{1,40}:", line) for line in lines)


def _refuse_stray_settings(body: str, lines_before: int) -> None:
    """Outside the front matter they would be taken for prose, and guard nothing."""
    source = body.split("\n")
    starts_paragraph, in_code, has_begun = True, False, False
    for index, line in enumerate(source):
        if line.lstrip().startswith(("```", "~~~")):
            in_code, starts_paragraph = not in_code, True
            continue
        key = _KEY.match(line)
        is_candidate = starts_paragraph and not (has_begun and (in_code or (key and key[1])))
        if key and is_candidate and _is_setting(key[2], key[3], source[index + 1 : index + 2], source[index - 1]):
            raise BadFile(FILE, _MISPLACED, lines_before + index + 1)
        is_divider = not re.search(r"\w", line) or line.startswith(("#", "<!--"))
        starts_paragraph = is_divider or (starts_paragraph and bool(key or line[0] == " "))
        has_begun = has_begun or not starts_paragraph


def _is_setting(key: str, value: str, following: list[str], above: str) -> bool:
    """ "Setup: see the wiki" is prose, and so is "deadline: Friday"."""
    name, below = normal_key(key), "".join(following)
    if name not in SETTINGS:
        return value.startswith("[") and key.islower() and bool(get_close_matches(name, SETTINGS, cutoff=0.8))
    if name in ("deadline", "attempts"):
        return bool(_PLAIN_VALUE.fullmatch(value))
    is_yaml = re.match(r"\[[^\]]*\](?![(\[])", value) or re.match(r"\s*- (?:name|run):", below)
    is_fenced = above.rstrip() == "---" and below.rstrip() == "---"
    return key.islower() or "_" in key or bool(is_yaml) or is_fenced


def step_name(text: str) -> str:
    """One word for the gate: "Code Review" is code-review."""
    return "-".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).lower()))


def _named_steps(node: Node) -> tuple[str, ...]:
    named = [(item.line, part) for item in node.items() for part in _BETWEEN_STEPS.split(item.text("a step"))]
    if not named:
        raise node.error("steps needs at least one step.")
    steps: list[str] = []
    for line, text in named:
        step = step_name(text)
        if not 0 < len(step) <= 60 or step in steps or len(steps) == MAX_STEPS:
            rule = f"There can be {MAX_STEPS} steps, each with a name of its own of up to 60 letters."
            raise BadFile(FILE, f'"{one_line(text, 40)}" cannot name a step. {rule} Write "name: details".', line)
        steps.append(step)
    words = steps[0].split("-")
    is_run_on = " " in named[0][1].strip() and (len(words) > 3 or all(map(_USUAL_STEP.match, words)))
    if len(steps) == 1 and (is_run_on or steps[0] in ("true", "false", "none") or steps[0].isdecimal()):
        raise BadFile(FILE, "steps lists names with commas between them, as in [plan, build, ship].", named[0][0])
    return tuple(steps)


def _steps_in_prose(body: str) -> tuple[str, ...]:
    """The first list, or else the sub-headings, under a heading such as Steps. Advice is no list of steps."""
    if not _HEADING.search(body):
        return ()
    from .markdown import nested, scan  # slow to import

    for heading in nested(scan(body.split("\n"), FILE)).below(into_items=False):
        subject = _HEADING.search(heading.text) if heading.level else None
        if not subject or _OTHER_SUBJECT.search(heading.text):
            continue
        rest = dropwhile(lambda line: line.kind != "item", heading.children)
        first_list = takewhile(lambda line: line.kind not in ("prose", "heading"), rest)
        items = [line for line in first_list if line.kind == "item"]
        entries = items or [line for line in heading.children if line.level and re.search(r"\d", line.text)]
        steps = tuple(step_name(_label(entry.text)) for entry in entries)
        if steps and _are_steps(steps, entries[0].numbered or not items, bool(subject.lastindex)):
            return steps
    return ()


def _are_steps(steps: tuple[str, ...], is_ordered: bool, is_called_steps: bool) -> bool:
    if len(steps) > MAX_STEPS or len(set(steps)) < len(steps) or not all(0 < len(step) <= 60 for step in steps):
        return False
    if sum(bool(_ADVICE.match(step)) for step in steps) >= (len(steps) / 2 if is_ordered else 1):
        return False
    if is_ordered or is_called_steps:
        return is_called_steps or all(step.count("-") < 8 for step in steps)
    is_short = all(step.count("-") < 3 and (step.isascii() or len(step) < 9) for step in steps)
    return is_short and 2 * sum(bool(_USUAL_STEP.match(step)) for step in steps) > len(steps)


def _label(item: str) -> str:
    """ "1. **Plan**: think first" is labelled Plan."""
    line = re.sub(r"^(?:\[[ xX]\] *)?(?:(?:step *)?\d+ *[.):：、] *)?", "", item, flags=re.IGNORECASE)
    marked = re.match(r"\*\*(.+?)\*\*|`(.+?)`", line)
    return (marked[1] or marked[2]) if marked else re.split(r"[:：(（,，。—–]| - |\. ", line)[0]
