"""What the user asks of a run, by flag, in their config.toml or through the API. A project can ask none of it.

Each setting is declared here once. Its flag, its key in config.toml and its checks follow from that.
"""

import json
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_type_hints

from ...rules.task import PROOFS
from ...rules.text import BadFile, normal_key, one_line, parse_duration, parse_size, pasting_hint, suggestion
from ..base.errors import UsageError
from ..base.files import config_file, read_text, state_home, write_atomically

SANDBOXES = ("bubblewrap", "landlock")
Network = Literal["private", "none", "host"]
Text = str | None
Texts = Sequence[str]
Ports = Sequence[int]
Count = int | None
Amount = float | None
_OF_THE_AGENT = ("agent", "command", "model", "agent_args")  # naming another agent drops them
FOR_ONE_SESSION = ("interactive", "attempts", "feedback")  # a resumed task does not keep them
_LEAST_PROOF = "The least proof with which work lands. Default: checker, or tests where no agent can check."
_PRIVATE = "Default: private, which reaches only the model and your package registries."
_HOSTS = 'Reach only the model and such hosts. * is a wildcard, and "registries" names yours.'
_TABLES = ("agents", "alerts", "prices")
_PRICES = {"input", "output", "cache_read", "cache_write"}


class Setting(NamedTuple):
    kind: Literal["text", "path", "switch", "count", "dollars", "duration", "size", "choice"]
    help: str
    placeholder: str | None = None  # for its value, in the help, where it is not the usual one of its kind
    flags: Sequence[str] = ()  # where they are not its own name
    choices: Sequence[str] = ()
    most: int | None = None
    in_config: bool = False
    is_list: bool = False  # its default tells


_text = partial(Setting, "text")
_key = partial(Setting, in_config=True)  # to such a list, config.toml, an earlier session and the flags all add


class Options(NamedTuple):
    """None, False and an empty list mean "not given". Durations are in seconds and sizes in bytes."""

    agent: Annotated[Text, _key("text", "hermes, claude, codex, opencode, gemini or yours. Default: detected.")] = None
    command: Annotated[Texts, _text("", flags=["--"])] = ()
    model: Annotated[Text, _key("text", "The agent's model.")] = None
    agent_args: Annotated[Texts, _text("A further argument for the agent.", "ARG", ["--agent-arg"])] = ()
    interactive: Annotated[bool, Setting("switch", "Use its own interface.", None, ["-i", "--interactive"])] = False
    attempts: Annotated[Count, Setting("count", "Launches of the agent. Default: 3.", most=100)] = None
    stall_after: Annotated[Amount, Setting("duration", "No progress for so long is a stall. Default: 20m.")] = None
    deadline: Annotated[Amount, Setting("duration", "For the session. Default: 4h, or none with -i.")] = None
    max_tokens: Annotated[Count, _key("count", "End the session after so many tokens.")] = None
    max_cost: Annotated[Amount, _key("dollars", "End the session once it has cost so much.")] = None
    no_apply: Annotated[bool, Setting("switch", "Leave verified work on its branch.")] = False
    no_commit: Annotated[bool, Setting("switch", "A question or review: the summary is the result.")] = False
    allow_failing: Annotated[bool, Setting("switch", "Tests that fail on the base may stay failing.")] = False
    holdout: Annotated[Text, Setting("path", "Further tests, which the agent never sees.", "DIR")] = None
    lend: Annotated[Texts, _key("path", "Show a file or folder in the sandbox, read-only.")] = ()
    env: Annotated[Texts, _key("text", "Pass one of your variables into the sandbox.")] = ()
    sandbox: Annotated[Text, _key("choice", "Default: the strongest that works here.", choices=SANDBOXES)] = None
    network: Annotated[Network | None, _key("choice", _PRIVATE, choices=get_args(Network))] = None
    allow_hosts: Annotated[Texts, _key("text", _HOSTS, "HOST", ["--allow-host"])] = ()
    forward_ports: Annotated[
        Ports, _key("count", "Reach a service on your localhost.", "PORT", ["--forward-port"], most=65535)
    ] = ()
    max_memory: Annotated[Count, _key("size", "For each sandbox. Default: 3/4 of the machine's or container's.")] = None
    max_processes: Annotated[Count, _key("count", "For each sandbox, with threads. Default: 4096.")] = None
    max_file_size: Annotated[Count, _key("size", "For any one file. Default: 32G.")] = None
    require: Annotated[Text, _key("choice", _LEAST_PROOF, choices=PROOFS[1:])] = None
    checker: Annotated[Text, _key("text", "The agent that writes hidden tests. Implies --require checker.")] = None
    checker_model: Annotated[Text, _key("text", "The checker's model.")] = None
    onto: Annotated[Text, _text("Land on this branch, made if need be, and leave your tree alone.", "BRANCH")] = None
    feedback: Annotated[Text, _text("With a task's id: another round, in the same conversation.", "TEXT")] = None
    may_change_tests: Annotated[Texts, _text("Approve changes to such tests or their files.", "PATTERN")] = ()
    lend_key: Annotated[bool, _key("switch", "Give the agent its real API key, not a placeholder.")] = False
    serial: Annotated[bool, _key("switch", "Never run the checks side by side.")] = False
    max_disk: Annotated[Count, _key("size", "For all that the task keeps. Default: 50G.")] = None
    limit_wait: Annotated[Amount, _key("duration", "Wait so long in all for usage limits. Default: 24h.")] = None
    fallback_agent: Annotated[Text, _key("text", "At a usage limit, carry on with this agent.")] = None
    browser: Annotated[Text, _key("text", "The Chromium or Chrome for pages. Default: on PATH.", "PROGRAM")] = None


SETTINGS: dict[str, Setting] = {
    name: hint.__metadata__[0]._replace(is_list=Options._field_defaults[name] == ())
    for name, hint in get_type_hints(Options, include_extras=True).items()
}


def layered(below: Options, above: Options) -> Options:
    """What is given above wins, and grants add up. Naming another agent drops what belonged to the first."""
    is_another_agent = above.command or (above.agent and above.agent != below.agent)
    values = {}
    for (name, setting), old, new in zip(SETTINGS.items(), below, above, strict=True):
        if setting.is_list and setting.in_config:
            values[name] = list(dict.fromkeys([*old, *new]))  # type: ignore[misc]
        elif new or not (is_another_agent and name in _OF_THE_AGENT):
            values[name] = new or old  # type: ignore[assignment]
    return Options(**values)  # type: ignore[arg-type]


def with_absolute_paths(options: Options, folder: Path) -> Options:
    def absolute(path: str) -> str:
        return os.path.abspath(folder / os.path.expanduser(path))

    holdout = options.holdout and os.path.realpath(absolute(options.holdout))
    return options._replace(lend=[absolute(path) for path in options.lend], holdout=holdout)


def with_named_files(options: Options, root: Path) -> Options:
    """In `-- python /elsewhere/agent.py`, the user has as good as lent the script."""
    named = (os.path.abspath(word) for word in options.command if "/" in word and os.path.isfile(word))
    lent = (path for path in named if not Path(path).resolve().is_relative_to(root) and not path.startswith("/usr/"))
    return options._replace(lend=[*options.lend, *lent])


def check_options(options: Options, root: Path) -> None:
    """No flag has checked those that came through the API."""
    for (name, setting), value in zip(SETTINGS.items(), options, strict=True):
        is_number = setting.kind in ("count", "dollars", "duration", "size") and not setting.is_list
        if is_number and value and not (isinstance(value, int | float) and value > 0):
            raise UsageError(f"{name} must be a number above zero, and {value!r} is none.")
        if setting.choices and value and value not in setting.choices:
            raise UsageError(f"{name} must be one of: {', '.join(setting.choices)}.")
    for host in options.allow_hosts:
        if not set("/@, ").isdisjoint(host):
            raise UsageError(f'Cannot allow "{host}". Give each host by itself, such as example.com or *.example.com.')
    if options.no_commit and options.require not in (None, "checks"):
        raise UsageError(f"--require {options.require} judges a commit, so it cannot go with --no-commit.")
    if options.no_commit and options.holdout:
        raise UsageError("--holdout checks a commit, so it cannot go with --no-commit.")
    own = (state_home(), config_file().parent, root / ".git")
    private = [Path(folder).resolve() for folder in (Path.home(), "/tmp", "/var/tmp", "/run", "/dev", "/proc")]
    for path in map(Path, options.lend):
        if not path.exists():
            raise UsageError(f"Cannot lend {path}: it does not exist. Create it, or take it off the list.")
        real = path.resolve()
        if real == root or any(real.is_relative_to(folder) for folder in own):
            raise UsageError(f"Cannot lend {path}: hguard keeps that from the agent. Lend a file or folder of yours.")
        if any(folder.is_relative_to(real) for folder in private):
            raise UsageError(f"Cannot lend all of {path}: the sandbox has its own. Lend what is needed from within it.")
    if options.holdout:
        holdout = Path(options.holdout)
        if not (holdout.is_dir() and any(holdout.iterdir())):
            raise UsageError(f"--holdout needs a folder with tests in it, and {holdout} is none.")
        if holdout.is_relative_to(root) or root.is_relative_to(holdout):
            raise UsageError(f"The holdout folder {holdout} overlaps the project, so the agent would see it. Move it.")


def remember(file: Path, text: str, options: Options) -> None:
    """What a resumed task runs with. Either may hold a secret, so they stay out of the ledger."""
    kept = {name: value for name, value in options._asdict().items() if value and name not in FOR_ONE_SESSION}
    write_atomically(file, json.dumps({"text": text, "options": kept}).encode())


def remembered(file: Path) -> tuple[str, Options] | None:
    try:
        stored = json.loads(file.read_text())
        return stored["text"], Options(**stored["options"])
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError):
        raise UsageError(f"{file} is damaged. Remove it, then give the task's flags again.") from None


_KEYS = (*(name for name, setting in SETTINGS.items() if setting.in_config), *_TABLES)


class Config(NamedTuple):
    """The agents and the alerts each read their own table."""

    options: Options = Options()
    agents: Mapping[str, Any] = {}
    alerts: Mapping[str, Any] = {}
    prices: Mapping[str, Mapping[str, float]] = {}


def load_config() -> Config:
    file = config_file()
    text = read_text(file, str(file)) or ""
    values: dict[str, Any] = {}
    for key, value in _parse(text, file).items():
        try:
            if (name := normal_key(key)) in values:
                raise ValueError(f'"{name}" is set twice. Keep one.')
            if name not in _KEYS:
                raise ValueError(f'unknown setting "{one_line(key, 40)}". {suggestion(name, _KEYS)}')
            if name in _TABLES and not isinstance(value, dict):
                raise ValueError(f"{name} must be a table.")
            if name == "prices":
                _check_prices(value)
            values[name] = value if name in _TABLES else _value(name, SETTINGS[name], value)
        except ValueError as error:
            where = re.search(rf"^[\s\[]*?\"?{re.escape(key)}\b", text, re.MULTILINE)
            raise BadFile(str(file), str(error), text.count("\n", 0, where.end()) + 1 if where else None) from None
    tables = [values.pop(name, {}) for name in _TABLES]
    return Config(with_absolute_paths(Options(**values), Path.home()), *tables)


def _check_prices(prices: Mapping[str, Any]) -> None:
    for model, price in prices.items():
        is_whole = isinstance(price, dict) and {"input", "output"} <= price.keys() <= _PRICES
        if not (is_whole and all(type(dollars) in (int, float) and 0 <= dollars < 1e6 for dollars in price.values())):
            raise ValueError(
                f'the price of "{one_line(model, 40)}" needs input and output, and may have cache_read and '
                'cache_write, each in dollars for a million tokens: "my-model-1.5" = { input = 3, output = 15 }. '
                "A name with a dot needs its quotes."
            )


def _parse(text: str, file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem, line = re.sub(r" \(at .*", "", str(error)), re.search(r"at line (\d+)", str(error))
        hint = pasting_hint(text, 'Text needs plain quotes, as in agent = "hermes".')
        why = f"this is not valid TOML ({one_line(problem)}). {hint}"
        raise BadFile(str(file), why, int(line[1]) if line else None) from None
    except (RecursionError, ValueError):
        raise BadFile(str(file), "it is nested too deeply, or holds an enormous number.") from None


def _value(name: str, setting: Setting, value: Any) -> object:
    if setting.is_list:
        items = value if isinstance(value, list) else [value]
        if setting.kind == "count" and not all(type(item) is int and 0 < item < 65536 for item in items):
            raise ValueError(f"{name} must be a list of port numbers, such as [5432].")
        if setting.kind != "count" and not all(isinstance(item, str) and item and "\0" not in item for item in items):
            raise ValueError(f'{name} must be a list of texts, such as {name} = ["one", "two"].')
        return items
    match setting.kind, value:
        case "duration", _:
            return parse_duration(str(value))
        case "size", _:
            return parse_size(str(value))
        case "choice", _ if str(value).lower() in setting.choices:
            return value.lower()
        case "choice", _:
            raise ValueError(f"{name} must be one of: {', '.join(setting.choices)}.")
        case ("text", str()) | ("switch", bool()):
            return value
        case "switch", _:
            raise ValueError(f"{name} must be true or false, without quotes.")
        case ("count", int()) | ("dollars", int() | float()) if value > 0 and value is not True:
            return value
    raise ValueError(f"{name} must be {'text' if setting.kind == 'text' else 'a number above zero, without quotes'}.")
