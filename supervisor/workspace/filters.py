"""The user's git filters, and the files that new commits have written past them."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..base.files import read_or_empty
from .git import Git, GitError, alternates, nul_separated, revisions
from .repository import Repository

_MAX_LISTING = 64 * 1024 * 1024


class Written(NamedTuple):
    """A regular file, as one commit wrote it."""

    path: str
    blob: str


class Filters:
    """Which files the user's git would pass through a filter, such as git-crypt's. None is run to find out."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    @cached_property
    def settings(self) -> dict[str, str]:
        asked = r"^(filter\..*\.(clean|process|required)|lfs\.storage|core\.attributesfile)$"
        found = "" if self._repository.is_shadow else self._repository.git.found("config", "-z", "--get-regexp", asked)
        return {key: value for key, _, value in (record.partition("\n") for record in found.split("\0")[:-1])}

    def configured(self) -> set[str]:
        """Those, other than LFS, that may change what is committed."""
        in_use = (key for key, value in self.settings.items() if value not in ("", "false", "cat"))
        return {key[7:].rpartition(".")[0] for key in in_use if key.startswith("filter.")} - {"lfs"}

    def own_attributes(self) -> bytes:
        """The user's attributes for filters and merges that no commit holds."""
        default = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/attributes"
        everywhere = self._repository.root / os.path.expanduser(self.settings.get("core.attributesfile") or default)
        files = () if self._repository.is_shadow else (everywhere, self._repository.common / "info" / "attributes")
        lines = (line for file in files if os.path.isfile(file) for line in read_or_empty(file).splitlines())
        return b"".join(line + b"\n" for line in lines if b"filter" in line or b"merge" in line)

    def mentions_lfs(self, imports: Git, commit: str) -> bool:
        search = ("grep", "-qaF", "filter=lfs", commit, "--", ":(glob)**/.gitattributes")
        is_mentioned = b"filter=lfs" in self.own_attributes() or imports.with_patterns().succeeds(*search)
        return is_mentioned and not self._repository.is_shadow

    def of(self, paths: Iterable[str], commit: str | None, imports: Git) -> dict[str, str]:
        """Each path's filter, by the attributes in `commit`, or else by those in the user's folder."""
        repository, asked = self._repository, nul_separated(sorted(set(paths)))
        git = repository.git.with_env(alternates([imports.folder / "objects"]))
        if commit:
            with git.own_index(commit, repository.scratch) as indexed:
                answer = indexed("check-attr", "-z", "--cached", "--stdin", "filter", stdin=asked)
        else:
            answer = git("check-attr", "-z", "--stdin", "filter", stdin=asked)
        fields = answer.split("\0")
        return dict(zip(fields[::3], fields[2::3], strict=False))

    def bypassed(self, imports: Git, base: str, commit: str, known: Collection[str]) -> list[str]:
        """The files, each with its filter, that any of the new commits wrote without it."""
        if not (configured := self.configured()):
            return []
        paths = {version.path for version in written(imports, new_commits(imports, commit, [base, *known]))}
        # An old commit that is brought back, or a merge that takes one side, writes nothing new.
        paths.update(imports.records("diff-tree", "-r", "--name-only", "--diff-filter=AMT", base, commit))
        # Dropping a pattern must not free a file of its filter, and the user may have added one meanwhile.
        answers = [self.of(paths, source, imports) for source in (base, commit, None)]
        return sorted({f"{path} ({name})" for found in answers for path, name in found.items() if name in configured})

    def lfs_store(self) -> Path:
        return self._repository.common / self.settings.get("lfs.storage", "lfs") / "objects"


def new_commits(git: Git, commit: str, known: Collection[str]) -> list[str]:
    """Parents first."""
    flags = ("--ignore-missing", "--reverse", "--topo-order", "--stdin")
    return git("rev-list", *flags, stdin=revisions([commit], known)).split()


def written(git: Git, commits: Sequence[str]) -> set[Written]:
    flags = ("-r", "-z", "-c", "--raw", "--root", "--no-renames", "--no-commit-id", "--stdin")
    listed = git.head_of_output(_MAX_LISTING, "diff-tree", *flags, stdin=revisions(commits))
    if len(listed) == _MAX_LISTING:
        raise GitError("git diff-tree failed: the commits change too many files. Take generated files out of them.")
    # The last mode and the last object are the commit's own; those before are its parents'.
    found = re.findall(r":+(?:\d{6} )+(\d{6}) (?:\w{40,64} )+(\w{40,64}) \w+\0([^\0]+)\0", os.fsdecode(listed))
    return {Written(path, blob) for mode, blob, path in found if mode.startswith("100")}
