"""The base's tests are the contract: the commits that put them back, and what they need installed."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...rules.ecosystems import manifests
from ...rules.formats.procedure import Check
from ...rules.verdict import harness
from ...rules.verdict.claim import Change, Claim
from ...rules.verdict.scripts import scripts_run_by
from ..workspace.git import Git
from .setup import Needs

_MAX_MANIFEST = 4 * 1024 * 1024
_NODE_FILES = ("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock")
Entry = tuple[str, str]  # mode and blob


class Contract:
    def __init__(
        self, imports: Git, claim: Claim, commit: str, commands: Sequence[str], installed: Sequence[str], scratch: Path
    ) -> None:
        self._git, self._commit, self._installed, self._scratch = imports, commit, installed, scratch
        self._base, self._changes, self._links = claim.base, claim.changes, claim.base_links
        self._in_base = imports.entries(claim.base)
        self._scripts = scripts_run_by(commands, self._in_base, self._text_in_base)
        self._put_back = self._what_to_put_back()
        self.altered_outputs = [change.path for change in claim.outputs if self._decides_tests(change.path)]

    @property
    def altered(self) -> list[str]:
        """The tests and harness files that the change adds, alters or removes."""
        return [*self._put_back, *self.altered_outputs]

    @property
    def binds(self) -> bool:
        """Whether there is anything to put back, and anything of the base's to hold the change to."""
        own = (path for path in self._in_base if posixpath.basename(path) not in harness.LOCK_FILES)
        had_any = any(map(self._decides_tests, own)) or any(path in self._in_base for path in self._put_back)
        return bool(self.altered) and (had_any or any(map(manifests.is_manifest, self._in_base)))

    def with_base_tests(self) -> tuple[str, Needs]:
        entries = {change.path: self._put_back.get(change.path, _entry(change)) for change in self._changes}
        needs = self._needs({path: entry for path, entry in entries.items() if entry != self._in_base.get(path)})
        stale_lock = needs.any or any(posixpath.basename(path) in harness.LOCK_FILES for path in self._put_back)
        return self._amended(self._commit, self._put_back), needs._replace(stale_lock=stale_lock)

    def base_with_new_tests(self) -> str:
        return self._amended(self._base, {c.path: _entry(c) for c in self._changes if harness.is_test(c.path)})

    def needs(self) -> Needs:
        return self._needs({change.path: _entry(change) for change in self._changes})

    def _needs(self, entries: Mapping[str, Entry | None]) -> Needs:
        names = {posixpath.basename(path) for path in entries}
        new = [
            requirement
            for path, entry in entries.items()
            if manifests.is_manifest(path) and not harness.is_test(path)
            for requirement in manifests.new_requirements(path, self._read(self._in_base.get(path)), self._read(entry))
        ]
        return Needs(bool(names & set(_NODE_FILES)), bool(new) or "uv.lock" in names, new)

    def _decides_tests(self, path: str) -> bool:
        # A link gives its own name to what it leads to, but not its folder's: tests/ may well link to the product.
        names = [path, *(posixpath.basename(link) + rest for link, rest in harness.other_names(path, self._links))]
        return path in self._scripts or any(harness.is_test(n) or harness.is_harness(n, self._in_base) for n in names)

    def _text_in_base(self, path: str) -> str:
        return (self._read(self._in_base.get(path)) or b"").decode(errors="replace")

    def _what_to_put_back(self) -> dict[str, Entry | None]:
        put_back: dict[str, Entry | None] = {}
        for change in self._changes:
            path, before = change.path, self._in_base.get(change.path)
            stands_for_folder = change.link is not None and self._decides_tests(f"{path}/x")
            if (
                self._decides_tests(path)
                or stands_for_folder
                or harness.shadows_runner(change, self._in_base, self._installed)
            ):
                put_back[path] = before
            elif manifests.is_manifest(path):
                own = self._read(_entry(change)) if change.is_file else None
                merged = own and manifests.with_base_harness(path, self._read(before), own)
                if not merged or merged != own:
                    put_back[path] = (
                        ("100644", self._git("hash-object", "-w", "--stdin", stdin=merged)) if merged else before
                    )
        return put_back

    def _read(self, entry: Entry | None) -> bytes | None:
        if entry and entry[0].startswith("100"):
            return self._git.head_of_output(_MAX_MANIFEST, "cat-file", "blob", entry[1])
        return None

    def _amended(self, commit: str, entries: Mapping[str, Entry | None]) -> str:
        nothing = ("0", "0" * len(commit))
        removals_first = sorted(entries.items(), key=lambda item: item[1] is not None)
        lines = (f"{' '.join(entry or nothing)}\t{path}\0" for path, entry in removals_first)
        with self._git.own_index(commit, self._scratch) as git:
            git("update-index", "--replace", "-z", "--index-info", stdin=os.fsencode("".join(lines)))
            return git.commit(git("write-tree"), [commit], "For verification only")


def commands_of(checks: Sequence[Check], setup: str | None) -> list[str]:
    return [*(check.run for check in checks), *filter(None, [setup])]


def installed_modules(root: Path, dependencies: Sequence[str]) -> list[str]:
    folders = (folder for path in dependencies for folder in (root / path).glob("lib/*/site-packages"))
    return [name.removesuffix(".py") for folder in folders for name in os.listdir(folder)]


def _entry(change: Change) -> Entry | None:
    return None if change.status == "D" else (change.mode, change.blob)
