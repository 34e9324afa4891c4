"""`origin`: each issue's branch, and its progress, which is the message of the commit at a ref of its own.

Only those who can write can push there. No push is forced, so of two servers that write, the second is refused.
"""

import os
import re

import msgspec

from ...rules.issues import IssueProgress
from ..base.errors import HguardError
from ..workspace.git import GitError
from ..workspace.repository import Repository
from .github import GitHub, Unavailable

_COPIES = "refs/hguard/origin"
_GIVE_TOKEN = '!f() { echo username=x-access-token; echo "password=$HGUARD_FORGE_TOKEN"; }; f'


class Taken(HguardError):
    """Another server has written the issue's progress meanwhile."""


class PushRefused(Unavailable):
    pass


def branch_of(issue: int) -> str:
    return f"hguard/issue-{issue}"


class Remote:
    def __init__(self, repository: Repository, forge: GitHub) -> None:
        logins = {name: value for name, value in os.environ.items() if name.startswith(("GIT_SSH", "GIT_SSL"))}
        git = repository.git._replace(env={**logins, "HGUARD_FORGE_TOKEN": forge.token})
        settings = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"}
        self._git = git.with_settings({**settings, f"credential.{forge.address}.helper": _GIVE_TOKEN})
        self._default = forge.default_branch()
        self._tips: dict[str, str] = {}
        self.progress: dict[int, IssueProgress] = {}

    def fetch(self) -> None:
        wanted = ("hguard/issues/*", f"heads/{branch_of(0)[:-1]}*", f"heads/{self._default}")
        flags = ("-q", "--prune", "--no-tags", "--refmap=", "--no-write-fetch-head", "--no-recurse-submodules")
        try:
            self._git("fetch", *flags, "origin", *(f"+refs/{name}:{_COPIES}/{name}" for name in wanted))
        except GitError as error:
            raise Unavailable(_reason(error)) from None
        self._tips, self.progress = {}, {}
        listed = self._git("for-each-ref", "--format=%(refname:lstrip=3) %(objectname) %(subject)", _COPIES)
        for name, tip, message in (line.split(" ", 2) for line in listed.split("\n")):
            self._tips[name] = tip
            if found := re.fullmatch(r"hguard/issues/(\d+)", name):
                self.progress[int(found[1])] = msgspec.json.decode(message, type=IssueProgress)

    def tip(self, issue: int) -> str | None:
        return self._tips.get(f"heads/{branch_of(issue)}")

    def start(self, issue: int) -> str:
        return self.tip(issue) or self._tips[f"heads/{self._default}"]

    def write(self, issue: int, progress: IssueProgress, work: str | None = None) -> None:
        """With `work`, the issue's branch moves too, or neither does."""
        name = f"hguard/issues/{issue}"
        before = self._tips.get(name)
        own = self._git.commit(self._git("mktree"), [before] if before else [], msgspec.json.encode(progress).decode())
        moves = {name: own, **({f"heads/{branch_of(issue)}": work} if work else {})}
        flags = ("-q", "--atomic", "--no-follow-tags", "--recurse-submodules=no")
        try:
            self._git("push", *flags, "origin", *(f"{tip}:refs/{ref}" for ref, tip in moves.items()))
        except GitError as error:
            self.fetch()
            if self._tips.get(name) == before:
                raise PushRefused(_reason(error)) from None
            if self._tips.get(name) != own:  # or else only the reply was lost
                raise Taken from None
        self._tips.update(moves)
        self.progress[issue] = progress

    def upload_large_files(self, commit: str) -> None:
        """Git LFS would do it in a hook."""
        try:
            self._git("lfs", "push", "origin", commit)
        except GitError as error:
            raise PushRefused(_reason(error)) from None


def _reason(error: GitError) -> str:
    return re.sub(r"://[^/@\s]*@", "://", str(error).partition(": ")[2])
