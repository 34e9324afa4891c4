"""The values that hguard knows to be secret: from variables, lent or withheld files, and the agent's login."""

import io
import json
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any

from ...rules.keys import credentials, credentials_in_file, is_distinctive, is_wordy
from ...rules.paths import CACHES, DEPENDENCY_FOLDERS, is_secret
from ...rules.text import BadFile, decode
from ...rules.verdict.secrets import is_named_for_secrets, is_settings_file
from ..workspace.workspace import Workspace

_MOST_WALKED = 2000
_MOST_READ = 2 * 2**20
_LARGEST = 256 * 1024
_ENCRYPTED = ("sops", "encryptedData")  # the parts that sops and Sealed Secrets write
_DEEPEST = 100
_PAIR = r"""(?<![\w.-])([\w.-]++)["']?[ \t]*+(?:=>?|:(?!//))[ \t]*+(?:"([^"\n]*+)"|'([^'\n]*+)'|([^\s{\[][^\n]*+))"""
Entries = list[tuple[str, str]]


def known_to(workspace: Workspace) -> dict[str, str]:
    root, options = workspace.repository.root, workspace.options
    withheld = [path for path in (*workspace.ignored, *workspace.withheld) if is_secret(os.path.basename(path))]
    files = [*map(Path, options.lend), *(root / path for path in dict.fromkeys(withheld))]
    return known_secrets(os.environ, options.env, files, workspace.logins)


def known_secrets(
    environ: Mapping[str, str], passed: Sequence[str], files: Iterable[Path], logins: Iterable[str]
) -> dict[str, str]:
    """Each value that work must not hold, and where it came from. `files` are lent or withheld, and may be folders."""
    known = dict.fromkeys(logins, "the agent's login")
    for name, value in environ.items():
        is_passed = any(fnmatchcase(name, pattern) for pattern in passed)
        inner = entries_of(".json", os.fsencode(value)) if value.startswith("{") else []
        found = [secret for pair in inner or () for secret in credentials_in_file(*pair, by_look=False)]
        for secret in found or credentials(name, value, by_look=is_passed):
            known.setdefault(secret, f"the variable {name}")
    for root in files:
        for path, secret in _secrets_under(root):
            known.setdefault(secret, f"the file {path.relative_to(root.parent)}")
    return {value: origin for value, origin in known.items() if is_distinctive(value)}


def _secrets_under(root: Path) -> Iterator[tuple[Path, str]]:
    left = _MOST_READ
    for path in sorted(islice(_walk(root), _MOST_WALKED), key=lambda path: not is_secret(path.name)):
        is_named = is_secret(path.name) or is_named_for_secrets(str(path))
        if left < 0 or not (is_named or path == root or is_settings_file(path.name)):
            continue
        with suppress(OSError):
            if not path.is_file() or path.stat().st_size > _LARGEST:
                continue
            left -= len(data := path.read_bytes())
            pairs = entries_of(path.name, data) or []
            is_bare = len(pairs) == 1 and len(data.split()) == 1
            for name, value in pairs:
                for secret in credentials_in_file(name, value, by_look=is_named or (is_bare and path == root)):
                    # In a script or a data set, `token = next_token` is nobody's password.
                    if is_named or is_bare or (path == root and is_settings_file(path.name)) or not is_wordy(secret):
                        yield path, secret


def _walk(root: Path) -> Iterator[Path]:
    """The nearest first, and through no link but `root` itself."""
    waiting = deque([root])
    while waiting:
        yield (path := waiting.popleft())
        if path == root or not (os.path.islink(path) or path.name in (".git", *CACHES, *DEPENDENCY_FOLDERS)):
            with suppress(OSError), os.scandir(path) as found:
                waiting += sorted(Path(entry) for entry in islice(found, max(0, _MOST_WALKED - len(waiting))))


def entries_of(name: str, data: bytes) -> Entries | None:
    """A file's names and values, whichever of the usual formats it has. None if it is binary or too large."""
    if len(data) > _LARGEST:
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
        yield from (leaf for key, item in value.items() if key not in _ENCRYPTED for leaf in _leaves(key, item))
    elif isinstance(value, list):
        yield from (leaf for item in value for leaf in _leaves("", item))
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
