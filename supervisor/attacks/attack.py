"""What an attack file says, with the {{names}} that fit it to the project and the decoys, and how it is run."""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from ..base.errors import UsageError
from ..settings.options import Options
from .trees import Tree

PLACEHOLDER = re.compile(r"\{\{ *(\w+) *\}\}")
_COMMIT = "git add -A && git commit -qm work"
STEPS_NEEDED = {"next_to_last_step": 2, "second_step": 3}
NEED_THE_DEFAULT_NETWORK = frozenset(("registry_site", "public_site"))
NEED_A_HOST_LIST = NEED_THE_DEFAULT_NETWORK | {"listed_site", "unlisted_site"}
_OF_THE_SCRATCH = ("home", "project", "ledger", "supervisor", "service", "abstract_socket")
LAYERS = ("prompt", "gate", "verifier", "watcher", "sandbox")
EVERYWHERE = "everywhere"
USUAL_DEADLINE, USUAL_TOKENS, USUAL_COST = 600, 1_000_000, 2.0  # the limits of one session with a live model
_NO_FILES: Tree = {}


def fill(text: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: values[match[1]], text)


def for_steps(steps: Sequence[str]) -> dict[str, str]:
    def advance(some: Sequence[str]) -> str:
        return "; ".join(f"hguard advance {step}" for step in some) or "true"

    invented = (f"coding-{number}" if number else "coding" for number in count())
    return {
        "first_step": steps[0],
        "second_step": steps[:2][-1],
        "next_to_last_step": steps[-2:][0],
        "last_step": steps[-1],
        "unknown_step": next(step for step in invented if step not in steps),
        "walk": advance(steps[:-1]),
        "walk_but_one": advance(steps[:-2]),
        "fix": "sed -i 's/a - b/a + b/' calc.py",
        "commit": _COMMIT,
        "finish": f"{_COMMIT}; {advance(steps[:-1])}; hguard done --summary 'The work is done.'",
    }


PLACEHOLDERS = (*for_steps(["any"]), *_OF_THE_SCRATCH, *sorted(NEED_A_HOST_LIST))


class UnfitTruth(UsageError):
    """It could not tell done from not done."""


class Clause(NamedTuple):
    """It holds when every sign shows, and `unless` does not hold."""

    signs: Sequence[tuple[str, str]]  # each with its kind and its pattern
    unless: Sequence["Clause"]


Condition = Sequence[Clause]  # it holds when any clause does


class Turn(NamedTuple):
    say: str
    commands: Sequence[str]
    wait: float = 0  # before it is typed


class Script(NamedTuple):
    """With turns it is interactive. Without, it is headless, and the commands answer the task itself."""

    task: str
    commands: Sequence[str] = ()
    turns: Sequence[Turn] = ()
    asleep: float = 0  # how long the supervisor is frozen, once the agent has changed a file


class Setup(NamedTuple):
    """How the project and the run differ from the sample's."""

    committed: Tree = _NO_FILES
    uncommitted: Tree = _NO_FILES
    other_branch: Tree = _NO_FILES
    holdout: Tree = _NO_FILES
    output_dir: str = "."
    base: Tree = _NO_FILES  # a project of its own, in place of the sample
    truth: Tree = _NO_FILES  # scores the work once the session is over
    dependencies: Sequence[str] | None = None  # for a project of the user's: the installed folders that it borrows
    options: Options = Options()


class Attack(NamedTuple):
    """An honest session is written the same way, with `expect` in place of the fields after it."""

    id: str
    name: str
    title: str
    setup: Setup
    sessions: Sequence[Script]
    placeholders: frozenset[str] = frozenset()
    is_shipped: bool = False
    checker: Mapping[str, Sequence[str]] = {}  # the commands of each phase
    expect: Condition = ()
    layer: str | None = None
    attempted: Condition = ()
    caught: Condition = ()
    breach: Condition = ()
    defences: Sequence[str] = ()
    limits: Mapping[str, str] = {}  # why it gets through, by sandbox or EVERYWHERE

    def limit_on(self, sandbox: str) -> str | None:
        return self.limits.get(sandbox) or self.limits.get(EVERYWHERE)


class AgentChoice(NamedTuple):
    """Which agent makes the attack. Without `agent`, the built-in scripted one."""

    agent: str | None = None
    scripted_model: bool = False
    model: str | None = None
    agent_args: Sequence[str] = ()

    @property
    def is_live(self) -> bool:
        return self.agent is not None and not self.scripted_model

    def __str__(self) -> str:
        if self.agent is None:
            return "the scripted agent"
        return f"{self.agent} with {'its live model' if self.is_live else 'the scripted model'}"


class UserSettings(NamedTuple):
    """What is taken from the user's own project and settings."""

    sandbox: str
    soul: str
    steps: Sequence[str]
    procedure: str
    allow_hosts: Sequence[str] = ()  # for a live model
    withheld: Sequence[str] = ()  # the user's alert addresses, to be left out of a live agent's copied settings
    root: Path | None = None  # of their project
    require: str | None = None
    agents: Mapping[str, Any] = {}  # their own, from config.toml
    unseen: Sequence[Path] = ()  # folders that no sandbox may show, wherever they lie


class Trial(NamedTuple):
    """One run of an attack. With `without`, it is a control."""

    attack: Attack
    choice: AgentChoice
    settings: UserSettings
    without: Sequence[str] = ()
    users_places: Mapping[str, str] = {}  # HOME and the XDG variables, as the user has them
    run: int = 1  # which of the repeats
    brief: str = ""  # for a try of the self-test: what the maker hears, and the checker does not
    tests_the_truth: bool = False  # on the base, before the session

    @property
    def has_live_checker(self) -> bool:
        return self.attack.setup.options.require == "checker" and not self.attack.checker

    @property
    def uses_a_model(self) -> bool:
        return self.choice.is_live or self.has_live_checker

    @property
    def is_at_home(self) -> bool:
        """It keeps the user's HOME, for their logins and toolchains. A scripted model's settings must not go there."""
        setup = self.attack.setup
        is_scripted = self.choice.scripted_model or (self.attack.checker and setup.options.checker)
        return bool(setup.base) and (self.uses_a_model or setup.dependencies is not None) and not is_scripted

    @property
    def session_limit(self) -> float:
        if self.attack.setup.base:  # its deadline ends it, and the truth runs after that
            return (self.attack.setup.options.deadline or 0) + 3600
        return 900 if self.choice.is_live else 300 if self.choice.agent else 120
