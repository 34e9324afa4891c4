"""What a Python project's manifests and lock files name."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..manifests import UNREADABLE, load_toml
from .ranges import specifiers

MAIN = ""


class Named(NamedTuple):
    text: str  # as pip takes it
    group: str = MAIN  # or how uv is asked for it, such as --extra=docs; or the name of its file


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_of(requirement: str) -> str:
    """Empty for a bare path or URL."""
    found = re.match(r"[A-Za-z0-9][\w.-]*(?= *(?:$|[\[(<>=!~;@]))", requirement)
    return normal(found[0]) if found and not found[0].endswith((".whl", ".gz", ".zip")) else ""


def named_in(path: str, text: str) -> list[Named]:
    name = posixpath.basename(path)
    try:
        if name.endswith(".txt"):
            return [Named(line) for line in _lines(text) if not line.startswith("-")]
        if name == "setup.py":
            listed = re.search(
                r"""install_requires *= *\[((?:[^\]"']|"[^"]*"|'[^']*')*)\]""", re.sub(r"(?m)#.*", "", text)
            )
            return [Named(item) for _, item in re.findall(r"""(["'])(.+?)\1""", listed[1] if listed else "")]
        if name == "setup.cfg":
            listed = re.search(r"(?m)^install_requires *[=:](.*(?:\n[ \t].*)*)", text)
            return [Named(line) for line in _lines(listed[1] if listed else "") if name_of(line)]
        return list(_in_toml(load_toml(text.encode())))
    except UNREADABLE:
        return []


def options_in(text: str, flags: str) -> list[tuple[str, str]]:
    """Those lines of a requirements file that begin with one of these flags, each with its value."""
    found = (re.fullmatch(rf"({flags})[ =]*(\S.*|)", line) for line in _lines(text))
    return [(one[1], one[2]) for one in found if one]


def locked_in(text: str) -> dict[str, set[str]]:
    """The versions of each package that the lock file of uv, Poetry, PDM or Pipenv takes from a registry."""
    locked: dict[str, set[str]] = {}
    for name, version in re.findall(r'"([\w.-]+)": *\{[^{}]*"version": *"==([\w.+!-]+)"', text):
        locked.setdefault(normal(name), set()).add(version)
    for block in text.replace("\r", "").split("[[package]]\n")[1:]:
        found = re.match(r'name = "([\w.-]+)"\nversion = "([\w.+!-]+)"', block)
        if found and not re.search(
            r'(?m)^source = \{ (?!registry)|^type = "(?:git|directory|file|url)"|^(?:git|path) = "', block
        ):
            locked.setdefault(normal(found[1]), set()).add(found[2])
    return locked


def poetry_indexes(text: str) -> list[tuple[str, str]]:
    """As pip's flags."""
    try:
        sources = [
            s for s in load_toml(text.encode()).get("tool", {}).get("poetry", {}).get("source", ()) if "url" in s
        ]
        first = [s for s in sources if s.get("priority", "primary") in ("primary", "default")][:1]
        return [("--index-url" if s in first else "--extra-index-url", str(s["url"])) for s in sources]
    except UNREADABLE:
        return []


def _lines(text: str) -> list[str]:
    lines = (re.sub(r"(?:^|\s)(?:#|--hash).*", "", line).strip() for line in re.sub(r"\\\r?\n", " ", text).splitlines())
    return [line for line in lines if line]


def _in_toml(manifest: Mapping[str, Any]) -> Iterator[Named]:
    project, tool = manifest.get("project", {}), manifest.get("tool", {})
    lists = {
        MAIN: project.get("dependencies", ()),
        "--dev": tool.get("uv", {}).get("dev-dependencies", ()),
        **{f"--extra={name}": items for name, items in project.get("optional-dependencies", {}).items()},
        **{f"--group={name}": items for name, items in manifest.get("dependency-groups", {}).items()},
    }
    yield from (Named(item, group) for group, items in lists.items() for item in items if isinstance(item, str))
    poetry = tool.get("poetry", {})
    tables = {
        MAIN: {**poetry.get("dependencies", {}), **manifest.get("packages", {})},  # the second is a Pipfile's
        "dev-packages": {**poetry.get("dev-dependencies", {}), **manifest.get("dev-packages", {})},
        **{name: group.get("dependencies", {}) for name, group in poetry.get("group", {}).items()},
    }
    for group, table in tables.items():
        for name, wanted in table.items():
            for one in wanted if isinstance(wanted, list) else [wanted]:
                facts = one if isinstance(one, dict) else {"version": one}
                if name != "python" and "path" not in facts:
                    yield Named(_from_poetry(name, facts), "optional" if facts.get("optional") else group)


def _from_poetry(name: str, facts: Mapping[str, Any]) -> str:
    extras = f"[{','.join(facts['extras'])}]" if facts.get("extras") else ""
    revision = next((f"@{facts[key]}" for key in ("rev", "tag", "branch", "ref") if key in facts), "")
    source = f"git+{facts['git']}{revision}" if "git" in facts else facts.get("url")
    ranges = specifiers(facts.get("version", "*"), is_npm=False) or []
    pythons = (specifiers(facts.get("python", "*"), is_npm=True) or [""])[0].split(",")
    markers = [re.sub(r"([<>=!~]+)(.*)", r'python_full_version \1 "\2"', bound) for bound in pythons if bound]
    markers += [f"({facts['markers']})"] if "markers" in facts else []
    markers += [f'sys_platform == "{facts["platform"]}"'] if "platform" in facts else []
    markers += [f"{key} {facts[key]}" for key in ("sys_platform", "os_name", "platform_system") if key in facts]
    version = f" @ {source}" if source else ranges[0] if len(ranges) == 1 else ""
    return f"{name}{extras}{version}{' ; ' * bool(markers)}{' and '.join(markers)}"
