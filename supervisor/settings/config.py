"""The user's own config.toml."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...rules.formats.units import parse_duration, parse_size
from ...rules.text import BadFile, normal_key, one_line, pasting_hint, suggestion
from ..base.files import read_text
from ..base.places import config_file
from .options import SETTINGS, Options, Setting, with_absolute_paths

_TABLES = ("agents", "alerts", "prices")
_PRICES = {"input", "output", "cache_read", "cache_write"}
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
        return _list(name, setting, value if isinstance(value, list) else [value])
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


def _list(name: str, setting: Setting, items: list[Any]) -> list[Any]:
    if setting.kind == "count" and not all(type(item) is int and 0 < item <= (setting.most or item) for item in items):
        raise ValueError(f"{name} must be a list of port numbers, such as [5432].")
    if setting.kind != "count" and not all(isinstance(item, str) and item and "\0" not in item for item in items):
        raise ValueError(f'{name} must be a list of texts, such as {name} = ["one", "two"].')
    return items
