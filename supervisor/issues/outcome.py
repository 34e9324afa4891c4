"""What a round has come to: the commit that may be pushed, and what is said of it in public."""

import time

from msgspec.structs import replace

from ...rules.events import Evidence
from ...rules.issues import Act, IssueProgress
from ...rules.task import Task, timestamp
from ...rules.text import listing
from ..delivery.work import Work
from ..reports.harmless import for_the_public, inert
from ..reports.markdown import evidence_markdown
from ..reports.view import TaskView
from ..store.project import Journal, Project
from ..tasks.pr import CLOSES
from ..workspace.export import changes, hand_over

GO_ON = "To go on, write a comment that starts with `/hguard`."
_MUST_STAY_HERE = ("secrets", "filter", "lfs")


def concluded(
    project: Project, task: Task, progress: IssueProgress, words: list[str]
) -> tuple[IssueProgress, Work | None]:
    """`words` are the ids of the acts that the round was for."""
    view = TaskView(project, task)

    def public(text: str | None) -> str:
        return inert(for_the_public(project.root, text or ""), 3000)

    if task.needs == "answer":
        question = Act("", "question", "", timestamp(time.time()), for_the_public(project.root, view.said[1]))
        asks = replace(progress, questions=[*progress.questions, question], asker=(progress.server, task.id))
        return replace(asks, says="The agent has a question, below."), None
    reasons = public("; ".join(view.reasons))
    if not task.verdict:
        return replace(progress, says=f"The work failed: {reasons}. {GO_ON}"), None
    work = Work(project, Journal(project, task.id)) if task.commit not in (None, task.base) else None
    if not work:
        shown = "is shown to need no change" if task.status == "completed" else f"got no change: {reasons}"
        says = f"This {shown}. The {public(view.quotation() or 'agent says nothing')}"
        return replace(progress, says=says, settled=words if task.status == "completed" else progress.settled), None
    if why := _why_it_stays_here(work, view.evidence):
        says = f"The work was not pushed, since {public(why)}. On the server, see: `hguard diff {task.id}`"
        return replace(progress, says=says), None
    holds = list(progress.holds)
    if task.status != "completed":
        holds.append(f"Round {progress.rounds}: {reasons}")
    asked_for = f"**Asked:** {inert(progress.title)}"
    if progress.commit:
        asked_for += f"\n\nThis report is of round {progress.rounds}, which follows up on the commits before it."
    report = f"{asked_for}\n\n{evidence_markdown(view, is_task=False, is_public=True)}"
    return replace(progress, holds=holds, report=report, settled=words, says=""), work


def to_push(work: Work) -> str:
    """One commit with the same files stands in for commits whose messages would close other issues, or show a path."""
    imports, (base, commit, _, _) = work.workspace.imports, work.patch
    said = imports("log", "--format=%B", f"{base}..{commit}")
    if CLOSES.search(said) or for_the_public(work.project.root, said) != said or not imports.is_ancestor(base, commit):
        commit = imports.commit(imports.tree(commit), [base], work.task.title.partition(":")[0])
    hand_over(work.workspace, work.workspace.repository.git, commit, [base])
    return commit


def pull_request_text(issue: int, progress: IssueProgress) -> str:
    holds = "".join(f"\n- {why}" for why in progress.holds)
    verdict = f"**This is a draft, since it needs your review.**\n{holds}" if holds else "**Verified.**"
    scope = f"The verdict is on hguard's own commits up to {progress.commit}, and on nobody else's."
    return f"Closes #{issue}.\n\n{verdict}\n\n{scope}\n\n{progress.report}"


def _why_it_stays_here(work: Work, evidence: Evidence) -> str | None:
    for found in evidence.findings:
        if found.name in _MUST_STAY_HERE and found.level in ("fail", "review"):
            return f"the check for {found.label} holds it"
    paths = (change.path for change in changes(work.workspace.imports, *work.patch[:2]))
    if workflows := [path for path in paths if path.startswith((".github/workflows/", ".github/actions/"))]:
        return f"it changes {listing(workflows)}, which would run with the repository's secrets before any review"
    return None
