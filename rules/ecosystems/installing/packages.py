"""The packages that one Python has. pip adds them one at a time, so the folder's time does not tell what is in it."""

import re
from collections.abc import Collection, Iterable

from .base import Machine, Python
from .requirements import name_of, normal


class Packages:
    def __init__(self, machine: Machine, python: Python) -> None:
        self._machine, self._python = machine, python.version
        self._records, self.versions = dict[str, str](), dict[str, str]()
        for folder in reversed(python.sites):
            for entry in machine.names(folder):
                if found := re.fullmatch(r"([\w.]+)(?:-([^-]+).*)?\.(?:dist-info|egg-info|egg-link)", entry):
                    self._records[normal(found[1])] = f"{folder}/{entry}"
                    self.versions[normal(found[1])] = found[2] or ""
        self.times = {name: machine.modified(path) for name, path in self._records.items()}
        self.installed_at = max(self.times.values(), default=0)

    def applies(self, requirement: str, extra: str = "") -> bool:
        if not (marker := re.split(r"\s;" if "://" in requirement else ";", requirement, maxsplit=1)[1:]):
            return True
        from packaging.markers import Marker

        short = ".".join(self._python.split(".")[:2])
        facts = {"python_version": short, "python_full_version": self._python} if self._python else {}
        try:
            return Marker(marker[0]).evaluate({**facts, "extra": extra})
        except (ValueError, KeyError, RecursionError):
            return True

    def misfit(self, requirement: str) -> str | None:
        """Why it is not met."""
        if (version := self.versions.get(name := name_of(requirement))) is None:
            return f"{name or requirement} is missing"
        if version and not (holds(requirement, version) or self._is_local(name)):
            return f"{name} is {version}, not {requirement.partition(';')[0].strip()}"
        more = map(name_of, self._needs(requirement) if "[" in requirement else ())
        return next((f"{one} is missing" for one in more if one not in self.versions), None)

    def unneeded(self, dropped: Collection[str], kept: Iterable[str]) -> list[str]:
        """Those of `dropped`, and of the packages that came with them, which nothing else needs."""
        if not dropped:
            return []
        doubtful = self._with_their_needs(dropped)
        # The metadata of the project itself still names what it once did.
        others = [name for name in [*kept, *self._records.keys() - doubtful] if not self._is_local(name_of(name))]
        return sorted(doubtful - self._with_their_needs(others))

    def _with_their_needs(self, requirements: Iterable[str]) -> set[str]:
        seen, pending = set[str](), list(requirements)
        while pending:
            if (one := pending.pop()) not in seen and name_of(one) in self._records:
                seen.add(one)
                pending += self._needs(one)
        return set(map(name_of, seen))

    def _needs(self, requirement: str) -> list[str]:
        extras = "".join(re.findall(r"^[\w.-]+ *\[(.*?)\]", requirement)).replace(" ", "").split(",")
        needs = re.findall(r"(?m)^Requires-Dist: *(.*\S)", self._read(name_of(requirement), "METADATA"))
        return [need for need in needs if any(self.applies(need, extra) for extra in extras)]

    def _is_local(self, name: str) -> bool:
        """Installed from a folder, as the project itself is, or one that the user is working on."""
        return name in self._records and '"dir_info"' in self._read(name, "direct_url.json")

    def _read(self, name: str, file: str) -> str:
        return self._machine.text(f"{self._records[name]}/{file}")


def holds(requirement: str, version: str) -> bool:
    """Also where that cannot be told."""
    from packaging.requirements import Requirement

    try:
        return Requirement(requirement).specifier.contains(version, prereleases=True)
    except (ValueError, RecursionError):
        return True
