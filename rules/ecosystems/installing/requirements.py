"""What a Python project's manifests and lock files name, as pip would take it."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..base import Files
from ..manifests import UNREADABLE, load_toml


class Named(NamedTuple):
    text: str
    group: str = ""  # of an optional one: how uv is asked for it, such as --extra=docs, or else its name


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_of(requirement: str) -> str:
    """Empty for a bare path or URL."""
    found = re.match(r"[A-Za-z0-9][\w.-]*(?= *(?:$|[\[(<>=!~;@]))", requirement)
    return normal(found[0]) if found and not found[0].endswith((".whl", ".gz", ".zip")) else ""


def named_in(path: str, text: str) -> list[Named]:
    if path.endswith(".txt"):
        return [Named(line) for line in _lines(text) if not line.startswith("-")]
    if path.endswith(".py"):
        listed = re.search(r"""install_requires *= *\[((?:[^\]"']|"[^"]*"|'[^']*')*)\]""", re.sub("#.*", "", text))
        return [Named(item) for _, item in re.findall(r"""(["'])(.+?)\1""", listed[1] if listed else "")]
    if path.endswith(".cfg"):
        listed = re.search(r"(?m)^install_requires *[=:](.*(?:\n[ \t].*)*)", text)
        return [Named(line) for line in _lines(listed[1] if listed else "") if name_of(line)]
    try:
        return list(_in_toml(load_toml(text.encode())))
    except UNREADABLE:
        return []


def included_by(path: str, text: str, flags: str) -> list[str]:
    """The files of the project that a requirements file takes in with one of these flags."""
    paths = (posixpath.normpath(posixpath.join(posixpath.dirname(path), one)) for _, one in _options(text, flags))
    return [other for other in paths if not other.startswith(("/", "..")) and other.endswith(".txt")]


def with_included(files: Files, manifests: Mapping[str, str]) -> dict[str, str]:
    """What a file takes in with -r is as optional as that file."""
    found = dict(manifests)
    for path in (pending := list(found)):
        for other in included_by(path, files.text(path), "--requirement|-r"):
            if other not in found or (found[other] and not found[path]):
                found[other] = found[path]
                pending.append(other)
    return found


def indexes_in(path: str, text: str) -> list[tuple[str, str]]:
    """As pip's flags, each with its value."""
    if path.endswith(".txt"):
        return _options(text, "--index-url|--extra-index-url|--find-links|--trusted-host|--no-index|-i|-f")
    try:
        sources = [s for s in load_toml(text.encode())["tool"]["poetry"]["source"] if "url" in s]
        first = [s for s in sources if s.get("priority", "primary") in ("primary", "default")][:1]
        return [("--index-url" if s in first else "--extra-index-url", str(s["url"])) for s in sources]
    except (KeyError, *UNREADABLE):
        return []


def locked_in(text: str) -> dict[str, str]:
    """Each package that the lock file of uv, Poetry, PDM or Pipenv takes from a registry, in just one version."""
    found = re.findall(r'"([\w.-]+)": *\{[^{}]*"version": *"==([\w.+!-]+)"', text)
    for block in text.split("[[package]]\n")[1:]:
        if not re.search(r'(?m)^source = \{ (?!registry)|^type = "(?:git|directory|file|url)"|^(?:git|path) =', block):
            found += re.findall(r'\Aname = "([\w.-]+)"\nversion = "([\w.+!-]+)"', block)
    last = dict(found)
    several = {name for name, version in found if last[name] != version}
    return {normal(name): version for name, version in found if name not in several}


def _options(text: str, flags: str) -> list[tuple[str, str]]:
    return re.findall(rf"(?m)^({flags})[ =]*(.*)", "\n".join(_lines(text)))


def _lines(text: str) -> list[str]:
    lines = (re.sub(r"(?:^|\s)(?:#|--hash).*", "", line).strip() for line in re.sub(r"\\\r?\n", " ", text).splitlines())
    return [line for line in lines if line]


def _in_toml(manifest: Mapping[str, Any]) -> Iterator[Named]:
    project, tool = manifest.get("project", {}), manifest.get("tool", {})
    lists = {
        "": project.get("dependencies", ()),
        "--dev": tool.get("uv", {}).get("dev-dependencies", ()),
        **{f"--extra={name}": items for name, items in project.get("optional-dependencies", {}).items()},
        **{f"--group={name}": items for name, items in manifest.get("dependency-groups", {}).items()},
    }
    yield from (Named(item, group) for group, items in lists.items() for item in items if isinstance(item, str))
    poetry = tool.get("poetry", {})
    tables = {
        "": {**poetry.get("dependencies", {}), **manifest.get("packages", {})},  # the second is a Pipfile's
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
    version = f" @ {source}" if source else ",".join(map("".join, _bounds(facts.get("version", ""))))
    markers = [f'python_version {sign} "{bound}"' for sign, bound in _bounds(facts.get("python", ""))]
    markers += [f"({facts['markers']})"] if "markers" in facts else []
    markers += [f'sys_platform == "{facts["platform"]}"'] if "platform" in facts else []
    markers += [f"{key} {facts[key]}" for key in ("sys_platform", "os_name", "platform_system") if key in facts]
    return " ; ".join(filter(None, [name + extras + version, " and ".join(markers)]))


def _bounds(text: str) -> Iterator[tuple[str, str]]:
    """Of a range of Poetry's. pip cannot choose among alternatives, so there the lock file alone decides."""
    for sign, version in re.findall(r"(\^|~=?|[<>!=]=|[<>])? *(\d[\w.*]*)", "" if "|" in text else text):
        if sign in ("^", "~"):
            fixed = re.findall(r"(?:0\.)*\d+" if sign == "^" else r"\d+(?:\.\d+)?", version)[0]
            yield from ((">=", version), ("==", f"{fixed}.*"))
        else:
            yield sign or "==", version
