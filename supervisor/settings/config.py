"""The user's own config.toml."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...rules.formats.units import parse_size
from ...rules.text import BadFile, normal_key, one_line, pasting_hint, suggestion
from ..agents.registry import check_custom_agents
from ..alerts.settings import Alerting, load_alerting
from ..base.errors import UsageError
from ..base.files import read_text
from ..store import paths
from .options import NETWORKS, Options, with_absolute_paths

SANDBOXES = ("bubblewrap", "landlock")
_SETTINGS = (
    "agent model sandbox network lend env allow_hosts forward_ports "
    "max_tokens max_cost max_memory max_processes max_file_size agents alerts"
).split()


class Config(NamedTuple):
    options: Options
    agents: Mapping[str, Any]
    alerting: Alerting


def load_config() -> Config:
    file = paths.config_file()
    text = read_text(file, str(file)) or ""
    settings: dict[str, Any] = {}
    for key, value in _parse(text, file).items():
        try:
            settings[normal_key(key)] = _setting(key, value)
        except ValueError as error:
            where = re.search(rf"^[\s\[]*?\"?{re.escape(key)}\b", text, re.MULTILINE)
            raise BadFile(str(file), str(error), text.count("\n", 0, where.end()) + 1 if where else None) from None
    agents, alerts = settings.pop("agents", {}), settings.pop("alerts", {})
    try:
        alerting = load_alerting(alerts, os.environ)
    except ValueError as error:
        raise UsageError(f"{file}: {error}" if alerts and "HGUARD_" not in str(error)[:7] else str(error)) from None
    return Config(with_absolute_paths(Options(**settings), Path.home()), agents, alerting)


def _parse(text: str, file: Path) -> dict[str, Any]:
    if not text:
        return {}
    import tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem, line = re.sub(r" \(at .*", "", str(error)), re.search(r"at line (\d+)", str(error))
        hint = pasting_hint(text, 'Text needs plain quotes, as in agent = "hermes".')
        why = f"this is not valid TOML ({one_line(problem)}). {hint}"
        raise BadFile(str(file), why, int(line[1]) if line else None) from None
    except (RecursionError, ValueError):
        raise BadFile(str(file), "it is nested too deeply, or holds an enormous number.") from None


def _setting(key: str, value: Any) -> object:
    name = normal_key(key)
    match name, value:
        case _ if name not in _SETTINGS:
            raise ValueError(f'unknown setting "{one_line(key, 40)}". {suggestion(name, _SETTINGS)}')
        case "agents", dict():
            check_custom_agents(value)
        case "sandbox" | "network", _:
            choices = SANDBOXES if name == "sandbox" else NETWORKS
            if str(value).lower() not in choices:
                raise ValueError(f"{name} must be one of: {', '.join(choices)}.")
            return value.lower()
        case "max_memory" | "max_file_size", _:
            return parse_size(str(value))
        case "lend" | "env" | "allow_hosts" | "forward_ports", _:
            return _list(name, value if isinstance(value, list) else [value])
        case ("agent" | "model", str()) | ("alerts", dict()):
            pass
        case ("max_tokens" | "max_processes", int()) | ("max_cost", int() | float()) if value > 0 and value is not True:
            pass
        case _:
            kind = (
                "a table"
                if name in ("agents", "alerts")
                else "a number above zero, without quotes"
                if "max_" in name
                else "text"
            )
            raise ValueError(f"{name} must be {kind}.")
    return value


def _list(name: str, items: list[Any]) -> list[Any]:
    if name == "forward_ports" and not all(type(item) is int and 0 < item < 65536 for item in items):
        raise ValueError("forward_ports must be a list of port numbers, such as [5432].")
    if name != "forward_ports" and not all(isinstance(item, str) and item and "\0" not in item for item in items):
        raise ValueError(f'{name} must be a list of texts, such as {name} = ["one", "two"].')
    return items
