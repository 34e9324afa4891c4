"""All that the server needs of a forge. Another one is a file with such a class."""

from typing import NamedTuple, Protocol

from ...rules.issues import Act, Issue, Pull
from ..base.errors import HguardError


class Unavailable(HguardError):
    """It may be asked again after so many seconds."""

    def __init__(self, why: str, seconds: float = 60) -> None:
        super().__init__(why)
        self.seconds = seconds


class Refused(HguardError):
    def __init__(self, why: str, status: int) -> None:
        super().__init__(why)
        self.status = status


class Proposal(NamedTuple):
    branch: str
    commit: str
    title: str
    body: str
    is_verified: bool


class Forge(Protocol):
    name: str  # of the repository
    token: str
    address: str  # of the site, to which git may give the token

    def default_branch(self) -> str: ...

    def open_issues(self, label: str, only: int | None) -> list[Issue]:
        """With an empty label, whatever labels they have."""

    def acts(self, issue: int, label: str, pull: Pull | None) -> list[Act]:
        """Anyone's, and of each kind the oldest first."""

    def can_write(self, login: str) -> bool: ...

    def pull(self, branch: str) -> Pull | None: ...

    def failed_checks(self, commit: str) -> list[str]:
        """Their ids, once none is running."""

    def log(self, commit: str, check: str) -> str: ...

    def propose(self, proposal: Proposal) -> int:
        """Open the pull request or bring it up to date, and give its commit a status. Returns its number."""

    def say(self, issue: int, key: str, text: str) -> None:
        """See that there is one comment with this key, and that it has this text."""
