"""The names and values in a file that may hold secrets, whichever of the usual formats it has."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...rules.text import BadFile, decode

MAX_BYTES = 256 * 1024
_ENCRYPTED = ("sops", "encryptedData")  # the parts that sops and Sealed Secrets write
_DEEPEST = 100
_PAIR = r"""(?<![\w.-])([\w.-]++)["']?[ \t]*+(?:=>?|:(?!//))[ \t]*+(?:"([^"\n]*+)"|'([^'\n]*+)'|([^\s{\[][^\n]*+))"""
Entries = list[tuple[str, str]]


def entries(name: str, data: bytes) -> Entries | None:
    """None for a file that is binary or too large."""
    if len(data) > MAX_BYTES:
        return None
    try:
        text = decode(data, name)
    except BadFile:
        if b"\0" in data:
            return None
        text = data.decode(errors="replace")
    name = name.lower()
    if text.startswith("-----BEGIN") or (name.endswith((".pem", ".key")) and "-----BEGIN" in text):
        blocks = re.findall(r"(?s)-----BEGIN.*?(?:-----END[^\n]*|\Z)", text)
        return [("", block) for block in blocks if "PRIVATE" in block]
    if name.endswith("netrc"):
        return [("password", word.strip('"')) for word in re.findall(r'\bpassword\s+("[^"\n]*"|\S+)', text)]
    if name.endswith("pgpass"):
        return [("password", word) for word in re.findall(r"(?m)^(?!#)(?:[^:\n]*+:){4}(.+)", text)]
    if re.fullmatch(r"\s*+[^\s=:{\[#]++=*+\s*", text) and not re.fullmatch(r"\s*[A-Z_]+=\s*", text):
        return [(name.removesuffix(".txt"), text.strip())]
    with suppress(ValueError, RecursionError):  # a template, or JSON with comments, is still read line by line
        if (parsed := _parsed(name, text)) is not None:
            return parsed
    return list(_lines(text))


def _parsed(name: str, text: str) -> Entries | None:
    if text.lstrip().startswith("{") or name.endswith(".json"):
        return list(_leaves("", json.loads(text)))
    if name.endswith(".toml"):
        import tomllib

        return list(_leaves("", tomllib.loads(text)))
    if name.endswith((".yaml", ".yml")) or re.search(r"(?m)^apiVersion:", text):
        return list(_yaml_leaves(text))
    if re.search(r"^\.env|\.env$|^\.dev\.vars$", name):
        from dotenv.parser import parse_stream

        bindings = list(parse_stream(io.StringIO(text)))
        if not any(binding.error for binding in bindings):
            return [(b.key, b.value) if b.value is not None else ("", b.key) for b in bindings if b.key]
    return None


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(key, item) if key not in _ENCRYPTED else ()
    elif isinstance(value, list):
        for item in value:
            yield from _leaves("", item)
    else:
        yield name, str(value)


def _yaml_leaves(text: str) -> Iterator[tuple[str, str]]:
    """From events, so that no alias is expanded and any tag will do."""
    import yaml

    keys: list[str | None] = [""]  # at each depth, the key whose value comes next; None where a key does; "" in a list
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if isinstance(event, yaml.CollectionStartEvent):
                keys.append(None if isinstance(event, yaml.MappingStartEvent) else "")
                if len(keys) > _DEEPEST:
                    raise RecursionError
            elif isinstance(event, yaml.ScalarEvent) and keys[-1] is None:
                keys[-1] = event.value or "-"
            elif isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent):
                if isinstance(event, yaml.CollectionEndEvent):
                    keys.pop()
                elif isinstance(event, yaml.ScalarEvent) and not any(key in _ENCRYPTED for key in keys):
                    yield keys[-1] or "", "" if (event.tag or "").startswith("!") else event.value  # as in !secret db
                keys[-1] = "" if keys[-1] == "" else None
    except yaml.YAMLError as error:
        raise ValueError from error


def _lines(text: str) -> Iterator[tuple[str, str]]:
    """INI and its many relatives (.npmrc, .properties, .tfvars), which no one parser takes."""
    for line in map(str.strip, text.splitlines()):
        if re.fullmatch(r"\w+://\S+|[\w+/-]+=*", line):
            yield "", line
        elif not line.startswith(("#", ";")):
            for name, double, single, bare in re.findall(_PAIR, re.sub(r"^//\S*:(?=_)", "", line)):
                yield name, double or single or re.split(r"\s[#;]", bare)[0]
