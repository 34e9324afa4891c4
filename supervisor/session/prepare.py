"""Before the agent starts: the task's base, the baseline and the workspace."""

from functools import partial

from msgspec.structs import replace

from ...rules.delivery import TreeState
from ...rules.events import Based, Conversation
from ...rules.formats.procedure import unmatched_patterns
from ...rules.text import listing
from ..base.files import read_or_empty
from ..delivery.landed import ask_what_has_landed
from ..delivery.target import state_of
from ..delivery.work import waiting_results, with_parents
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.queues import queue_folder
from ..verifier.known_secrets import known_to
from ..verifier.verify import Verifier
from ..workspace import carry, sharing
from ..workspace.create import create_workspace, has_workspace
from ..workspace.workspace import Workspace
from .loop import Loop
from .settings import Settings
from .view import View


def prepare(
    settings: Settings, journal: Journal, loop: Loop, view: View, workspace: Workspace, verifier: Verifier
) -> str:
    """Returns the base."""
    based = journal.last(Based) if has_workspace(journal, workspace.folder) else None
    state, base = loop.meanwhile(lambda: _pin_base(settings, journal, workspace, based))
    workspace.ignored, workspace.starting_from = state.ignored, state
    workspace.checks_get_untracked = not state.is_elsewhere
    settings.masker.add(known_to(workspace))
    if (settings.rulebook.checks or settings.options.holdout) and not settings.options.no_commit:
        view.preparing("running the checks on the base", 1, 3)
        for warning in loop.meanwhile(lambda: verifier.prepare(base)):
            journal.note(warning)
    if not based:
        view.preparing("making the workspace", 2, 3)
        output_dir, furnish = settings.rulebook.procedure.output_dir, partial(verifier.supplier.furnish, base)
        waiting = waiting_results(settings.project, journal.task)
        based = loop.meanwhile(lambda: create_workspace(workspace, state, base, output_dir, furnish, waiting))
        _carry_the_conversation_on(settings, journal)
        journal.record(replace(based, start_branch=_branch_of(settings, state)))
    elif workspace.folder.sharing.exists():
        loop.meanwhile(lambda: sharing.make_private(workspace.folder))
    workspace.mounted, workspace.withheld, workspace.starting_from = based.mounted, based.withheld, None
    if patterns := settings.rulebook.procedure.protected:
        paths = [
            *workspace.imports.entries(base),
            *state.dirty,
            *state.ignored,
            *(f"{path}/" for path in state.ignored),
        ]
        if idle := unmatched_patterns(patterns, paths):
            journal.note(f"Under protected in .hermes.md, this matches no file so far: {listing(idle)}")
    return base


def _pin_base(settings: Settings, journal: Journal, workspace: Workspace, based: Based | None) -> tuple[TreeState, str]:
    repository, task = workspace.repository, journal.task
    if (task.after or task.onto) and not based:
        ask_what_has_landed(settings.project)
    with repository.settled():
        state = state_of(repository, task.onto or _branch_of(settings, None), may_make=bool(task.onto))
        base = based.base if based else repository.snapshot(state)
    base = base if based else with_parents(settings.project, task, base)
    repository.pin(task.id, base)
    return state, base


def _branch_of(settings: Settings, state: TreeState | None) -> str | None:
    """A queue's is fixed when it starts, whatever the user checks out later."""
    folder = queue_folder(settings.project.id, settings.queue) if settings.queue else None
    if folder and not settings.options.onto and is_held(folder.lock):
        return read_or_empty(folder.branch).decode(errors="surrogateescape") or None
    return state and state.branch


def _carry_the_conversation_on(settings: Settings, journal: Journal) -> None:
    """That of the task which this one follows up; or its own, if its work has come back."""
    earlier = Journal(settings.project, settings.follows_up or journal.task_id)
    kept, folder = settings.project.folder(earlier.task_id).conversation, settings.project.folder(journal.task_id)
    if (conversation := earlier.last(Conversation)) and kept.is_dir():
        carry.copy(kept, [folder.home.name], folder.root)
        journal.record(conversation)
