"""What can happen in a task: one struct for each kind of event. Its fields are the JSON that the ledger stores."""

from typing import Any, ClassVar, Literal

from msgspec import Struct, convert

from .findings import Doubt, Finding, Outcome
from .task import Name, Proof, Status, Verdict, ViolationKind

KINDS: dict[str, type["Body"]] = {}
Purpose = Literal[
    "base", "change", "base-tests", "new-tests", "holdout", "accepted", "witness", "gutting", "canary", "hidden"
]
Phase = Literal["specify", "review", "appeal"]
RequirementState = Literal["confirmed", "failed", "flaky", "unconfirmed", "withdrawn", "void", "harness"]


class Body(Struct, frozen=True):
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.kind = vars(cls).get("kind", cls.__name__.lower())
        KINDS[cls.kind] = cls


class Created(Body, frozen=True):
    title: str
    text: str = ""
    steps: list[Name] = []
    queue: Name | None = None


class Imported(Body, frozen=True):
    """A row of a STATE.md that was kept by hand."""

    title: str
    status: Status
    violations: int


class Queued(Body, frozen=True):
    """A queue has taken up a task that it did not create."""

    queue: Name


class Follows(Body, frozen=True):
    """The task builds on the work of these."""

    tasks: list[Name]


class Based(Body, frozen=True):
    """The workspace is made. `head` and `start_branch` say where the project stood."""

    base: Name
    head: Name | None = None
    start_branch: Name | None = None
    dirty: bool = False  # the base is a snapshot of uncommitted work
    mounted: list[Name] = []
    withheld: list[str] = []


class Started(Body, frozen=True):
    pid: int
    agent: Name
    sandbox: Name = ""
    steps: list[Name] = []
    attempts: int = 0
    stall_after: float = 0
    interactive: bool = False
    terms: list[Name] = []  # the options that bear on the verdict, such as holdout or require=tests
    onto: Name | None = None
    postponed: list[Name] = []  # the checks that it leaves to the end of its queue


class Launched(Body, frozen=True):
    attempt: int


class Conversation(Body, frozen=True):
    agent: Name
    id: str


class Advanced(Body, frozen=True):
    step: Name


class Deferred(Body, frozen=True):
    ids: list[Name]
    reason: str


class Refused(Body, frozen=True):
    action: Name
    why: str


class Violation(Body, frozen=True):
    violation: ViolationKind
    detail: str


class Heartbeat(Body, frozen=True):
    note: str = ""
    seconds: float = 0  # of a quiet wait that it announces


class Limited(Body, frozen=True):
    """The agent cannot work. The session goes on at `until`, with `successor`, or else it ends, and its queue too."""

    agent: Name
    until: float  # seconds since the epoch
    successor: Name | None
    cause: Literal["limit", "outage", "account"] = "limit"
    why: str = ""  # in the provider's words


class Waited(Body, frozen=True):
    """The model answers again, or is no longer waited for."""

    seconds: float


class Worked(Body, frozen=True):
    kind: ClassVar[str] = "work"
    files: list[str]  # a sample
    count: int


class Tool(Body, frozen=True):
    name: str
    input: str


class Usage(Body, frozen=True):
    tokens: int
    cost: float


class Unpriced(Body, frozen=True):
    """Tokens were spent on a model whose price hguard does not know."""

    model: str


class Holds(Body, frozen=True):
    """The logins and keys that the agent can read, by name."""

    credentials: list[str]


class Network(Body, frozen=True):
    host: str
    port: int
    allowed: bool
    why: str = ""


class Verifying(Body, frozen=True):
    commit: Name


class Check(Body, frozen=True):
    name: Name
    run: Purpose
    state: Literal["running", "passed", "failed"]
    seconds: float | None = None


class RunFigures(Struct, frozen=True, omit_defaults=True):
    exit_code: int
    tests: dict[Name, int] | None
    failed: list[str] = []  # only where work is checked together with the project


class CheckFigures(Struct, frozen=True):
    name: Name
    command: str
    seconds: float
    before: RunFigures
    after: RunFigures


class ChangedFile(Struct, frozen=True):
    status: Name
    path: str


class RequirementResult(Struct, frozen=True):
    id: Name
    text: str
    quote: str
    keep: bool
    edge: bool
    state: RequirementState
    output: str = ""  # for the user and the checker alone
    already: bool = False


class Picture(Struct, frozen=True):
    """A page as hguard saw it, in two PNG files. One that did not change has the same file for both."""

    page: str
    before: Name | None  # unless the base has no such page
    after: Name | None  # unless the work has none, or it did not open
    errors: list[str] = []  # that the base did not have


class Evidence(Body, frozen=True):
    """What the verifier found. With `onto`, the commit joins the task's work with that newer one of the project's."""

    kind: ClassVar[str] = "verification"
    outcome: Outcome
    commit: Name | None = None
    findings: list[Finding] = []
    checks: list[CheckFigures] = []
    files: list[ChangedFile] = []  # the first of them
    file_count: int = 0
    onto: Name | None = None
    proof: Proof = "none"
    doubts: list[Doubt] = []
    requirements: list[RequirementResult] = []
    bindings: list[str] = []  # each file's path, and then its text
    falls_short: bool = False  # it failed only for want of what the user requires
    added: int = 0  # lines
    removed: int = 0
    pictures: list[Picture] = []


class Attached(Body, frozen=True):
    """A file that the agent kept for the user. Nothing has checked what it shows. It replaces any of its name."""

    name: str
    path: Name  # of hguard's copy
    size: int


class PageAdded(Body, frozen=True):
    """One more page for hguard to open, at the agent's request."""

    kind: ClassVar[str] = "page-added"
    page: str


class Requirement(Body, frozen=True):
    """One thing that the task asks for, by the checker's reading. `batch` holds the files of its hidden test."""

    id: Name
    text: str
    quote: str
    run: str | None
    keep: bool
    edge: bool
    batch: int
    already: bool = False  # the task asks for it, and the base does it. It is kept like a guard


class Obsolete(Body, frozen=True):
    """An existing test that the task overrules."""

    test: str
    quote: str


class Doubted(Body, frozen=True):
    text: str


class Disputed(Body, frozen=True):
    id: Name
    reason: str


class Withdrawn(Body, frozen=True):
    id: Name
    reason: str


class Asked(Body, frozen=True):
    question: str


class PhaseBegan(Body, frozen=True):
    kind: ClassVar[str] = "phase-began"
    phase: Phase
    agent: Name


class PhaseEnded(Body, frozen=True):
    kind: ClassVar[str] = "phase-ended"
    phase: Phase
    failure: str | None = None
    commit: Name | None = None  # that the checker was shown
    heard: int = 0  # how many texts of the user's it was given


class OfTheChecker(Body, frozen=True):
    """An event such as any agent causes, kept apart so that it is never taken for the maker's."""

    kind: ClassVar[str] = "checker"
    phase: Phase
    event: Name
    data: dict[str, Any]

    @property
    def body(self) -> Body:
        return convert(self.data, KINDS[self.event])


class Exited(Body, frozen=True):
    code: int | None


class Ended(Body, frozen=True):
    status: Status
    verdict: Verdict | None = None
    reason: str | None = None
    commit: Name | None = None
    summary: str | None = None


class Branched(Body, frozen=True):
    branch: Name


class Waived(Body, frozen=True):
    """The user takes this combination of the work with the project, without its having been verified."""

    commit: Name


class Applied(Body, frozen=True):
    how: str
    commit: Name | None = None  # that the branch moved to
    branch: Name | None = None
    in_files: bool = True  # it was the user's own files that changed, and not only a branch
    to_run: list[str] = []  # what the user must now do, such as an install


class Undone(Body, frozen=True):
    how: str
    commit: Name | None = None  # that takes the work back
    branch: Name | None = None
    in_files: bool = True


class LastChecks(Body, frozen=True):
    """The checks that a queue left for last have run on this tree, which holds the work of these tasks."""

    kind: ClassVar[str] = "last-checks"
    checks: list[Name]
    tasks: list[Name]
    tree: Name
    failure: str | None = None
    culprit: Name | None = None  # the first task with which they fail
    is_old: bool = False  # they fail in the same way without the work
    output: str = ""


class Pushed(Body, frozen=True):
    """For a pull request."""

    commit: Name
    base: Name  # that it was checked on


class Conflicted(Body, frozen=True):
    """Verified work could not land, and goes back to the agent on a newer base. `branch` holds it."""

    branch: Name
    why: str


class Unapplied(Body, frozen=True):
    why: str


class Kept(Body, frozen=True):
    """The workspace stays, since it holds the only copy of some work."""

    text: str


class SideWork(Struct, frozen=True):
    """A branch, tag, stash or stray commit of the agent's."""

    name: str
    object: Name
    undelivered: bool  # it holds a commit that the task's work does not


class Aside(Body, frozen=True):
    """What the workspace's repository held beside the task's work. It is kept until `clean`."""

    work: list[SideWork]


class Alert(Body, frozen=True):
    rule: Name
    state: Literal["raised", "recovered", "notice"]
    title: str = ""
    detail: str = ""
    elapsed: float | None = None
    threshold: float | None = None
    last_lines: list[str] = []
    command: str = ""


class Delivery(Body, frozen=True):
    """What became of an alert on one channel."""

    alert: int
    channel: Name
    state: Name
    push_result: str


class Message(Body, frozen=True):
    """From the user to the agent."""

    text: str


class Stop(Body, frozen=True):
    """A request to the supervisor that runs the task."""


class Note(Body, frozen=True):
    """For a person to read. Nothing depends on one."""

    text: str


class Cleaned(Body, frozen=True):
    """The workspace is removed."""


class Rewritten(Body, frozen=True):
    """`commit` stands in for `original`: signed, with the same tree, or without the user's untracked files."""

    commit: Name
    original: Name
    how: Literal["signed", "stripped"]
