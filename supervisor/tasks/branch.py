"""Bringing a branch on which tasks were stacked into the user's own."""

from ...rules.events import Applied, Merged
from ...rules.text import counted, one_line
from ..base.errors import HguardError, UsageError
from ..delivery.deliver import RedCombination
from ..delivery.intent import recover
from ..delivery.land import Blocked, Conflict
from ..store.journal import Journal
from ..store.project import Project
from .decide import Show, delivery_of, showing_checks
from .steer import idle


def apply_branch(project: Project, branch: str, force: bool = False, show: Show = str) -> str:
    recover(project)
    tasks = project.ledger.tasks(project.id, ["completed"])
    journals = [Journal(project, task.id) for task in tasks if task.onto == branch and (task.applied or task.undone)]
    if not journals:
        raise UsageError(
            f'"{one_line(branch, 60)}" is neither a task nor a branch with work to bring in. See: hguard report'
        )
    # The last task to land there speaks for the branch: the recheck runs with its options, and is in its record.
    last = max(journals, key=lambda journal: journal.events(Applied, latest=1)[0].id)
    with idle(project, last.task_id) as journal, showing_checks(journal, branch, show):
        try:
            how, *remarks = delivery_of(project, journal).apply_branch(branch, force).split("\n")
        except (RedCombination, Blocked, Conflict) as why:
            again = f"hguard apply {branch}{' --force' * isinstance(why, RedCombination)}"
            way = f"To merge by hand: git merge {branch}" if isinstance(why, Conflict) else f"To go on: {again}"
            raise HguardError(f"{branch} was not applied, and nothing was changed: {why}. {way}") from None
    for one in journals:
        with idle(project, one.task_id) as journal:
            journal.record(Merged(branch))
            if project.folder(one.task_id).outputs.is_dir() and journal.task.applied:
                remarks += delivery_of(project, journal).deliver_results()
    landed = counted(sum(one.task.applied for one in journals), "task")
    return "\n".join([f"Applied {branch}, with {landed}: {how}.", *remarks])
