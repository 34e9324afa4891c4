"""The packages that one Python has, by their metadata."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from .base import Machine
from .requirements import name_of, normal


class Site:
    def __init__(self, machine: Machine, folders: Sequence[str], python: str) -> None:
        self._machine, self._python = machine, python
        self._records: dict[str, tuple[str, str]] = {}  # each package's folder of metadata, and its version
        for folder in reversed(folders):
            for entry in machine.names(folder):
                if found := re.fullmatch(r"([\w.]+)(?:-([^-]+).*)?\.(?:dist-info|egg-info|egg-link)", entry):
                    self._records[normal(found[1])] = f"{folder}/{entry}", found[2] or ""
        self.times = {name: machine.modified(path) for name, (path, _) in self._records.items()}
        self._requires = cache(self._read_requires)

    def version(self, name: str) -> str | None:
        return self._records[name][1] if name in self._records else None

    def is_local(self, name: str) -> bool:
        """Installed from a folder, as the project itself is, or one that the user is working on."""
        return name in self._records and '"dir_info"' in self._origin(name)

    def came_from(self, url: str) -> bool:
        """Its revision, after an @, is recorded apart from it."""
        parts = [f'{part}"' for part in url.split("@")]
        return any(all(part in origin for part in parts) for origin in map(self._origin, self._records))

    def _origin(self, name: str) -> str:
        return self._machine.text(f"{self._records[name][0]}/direct_url.json")

    def applies(self, text: str, extra: str = "") -> bool:
        if not (marker := re.split(r"\s;" if "://" in text else ";", text, maxsplit=1)[1:]):
            return True
        from packaging.markers import Marker

        short = ".".join(self._python.split(".")[:2])
        facts = {"python_version": short, "python_full_version": self._python} if self._python else {}
        try:
            return Marker(marker[0]).evaluate({**facts, "extra": extra})
        except (ValueError, KeyError, RecursionError):
            return True

    def misfit(self, text: str) -> str | None:
        """Why the requirement is not met."""
        name = name_of(text)
        if (version := self.version(name)) is None:
            return f"{name or text} is missing"
        if version and not (holds(text, version) or self.is_local(name)):
            return f"{name} is {version}, not {text.partition(';')[0].strip()}"
        more = (one for extra in _extras(text) for one in self._requires(name) if self.applies(one, extra))
        return next((f"{name_of(one)} is missing" for one in more if name_of(one) not in self._records), None)

    def needed_by(self, requirements: Iterable[str]) -> set[str]:
        """These packages, and all that they need in turn."""
        seen, pending = set[tuple[str, str]](), list(requirements)
        while pending:
            name = name_of(text := pending.pop())
            for extra in ["", *_extras(text)]:
                if name in self._records and (name, extra) not in seen:
                    seen.add((name, extra))
                    pending += [one for one in self._requires(name) if self.applies(one, extra)]
        return {name for name, _ in seen}

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def _read_requires(self, name: str) -> list[str]:
        return re.findall(r"(?m)^Requires-Dist: *(.*\S)", self._machine.text(f"{self._records[name][0]}/METADATA"))


def holds(requirement: str, version: str) -> bool:
    """Also where that cannot be told."""
    if not re.search("[<>=]", requirement):
        return True
    from packaging.requirements import Requirement

    try:
        return Requirement(requirement).specifier.contains(version, prereleases=True)
    except (ValueError, RecursionError):
        return True


def _extras(requirement: str) -> list[str]:
    found = re.match(r"[\w.-]+ *\[(.*?)\]", requirement)
    return found[1].replace(" ", "").split(",") if found else []
