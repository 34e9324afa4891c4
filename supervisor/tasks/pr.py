"""A pull request: a task alone or a whole branch, checked on its base, pushed, and opened with gh or glab."""

import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from ...rules.delivery import TreeState
from ...rules.events import Applied, Pushed
from ...rules.task import Task, task_number
from ...rules.text import counted, listing, one_line
from ..base.errors import HguardError, UsageError
from ..base.files import write_atomically
from ..delivery.land import Landing, RedCombination
from ..delivery.landed import Stack, named, trails_of
from ..delivery.survey import Plan
from ..delivery.work import Conflict, Patch, Work
from ..reports.night import Night
from ..reports.text import evidence_markdown, night_markdown
from ..reports.view import TaskView
from ..reports.words import unlinked
from ..store.project import Journal, Project, project_folder
from ..workspace.repository import Repository, repository_of
from .decide import as_it_is, work_on
from .steer import idle

_MOST_BODY = 60_000  # bytes. GitHub takes 65,536 characters, and Linux 128 KB in one argument
CLOSES = re.compile(
    r"(?i)\b(?:clos|fix|resolv|implement)\w*:? +(?:issues? +)?((?:[\w./-]*#|GH-|https?://\S+/issues/)\d+)"
)


class _Request(NamedTuple):
    remote: str
    branch: str
    commit: str
    base_branch: str | None
    base: str
    title: str
    body: str


def _propose(project: Project, request: _Request) -> str:
    git, (remote, branch, commit, base_branch, base, title, body) = repository_of(project).git, request
    lines = [f"Pushed {branch} to {remote}."]
    # The commits are verified as they are, so their messages cannot be changed.
    if issues := dict.fromkeys(CLOSES.findall(git("log", "--format=%B", f"{base}..{commit}"))):
        lines.append(f"The agent's commit messages will close {listing(issues)} when merged, unless you reword them.")
    file = project_folder(project.id) / "pull-request.md"
    body = re.sub("(?m)^/", "\u200b/", body)  # GitLab obeys a line that starts with a slash
    body = body.encode()[:_MOST_BODY].decode(errors="ignore")
    write_atomically(file, body.encode() + b"\n")
    title = f"--title={unlinked(one_line(title, 120))}"
    gh = ["gh", "pr", "create", f"--head={branch}", title, f"--body-file={file}"]
    glab = ["glab", "mr", "create", f"--source-branch={branch}", title, f"--description={body}", "--yes"]
    if base_branch:
        gh.append(f"--base={base_branch}")
        glab.append(f"--target-branch={base_branch}")
    host = re.split(r"[:/]", git("remote", "get-url", remote).split("://")[-1].rpartition("@")[2])[0]
    tools = [glab] if "gitlab" in host else [gh] if "github" in host else [gh, glab]
    by_hand = f"Open a pull request for {branch} on your forge's site. Its text is in {shlex.quote(str(file))}"
    if tool := next((tool for tool in tools if shutil.which(tool[0])), None):
        return "\n".join([*lines, _call(project, tool, f"{branch} is pushed. {by_hand}")])
    return "\n".join([*lines, f"To open it from here, install {' or '.join(tool[0] for tool in tools)}.", by_hand])


def _call(project: Project, command: list[str], otherwise: str) -> str:
    """With the user's own environment and terminal, which hold their way of logging in."""
    result = subprocess.run(command, cwd=project.root, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        said = re.sub(r"://[^/@\s]*@", "://", result.stderr or result.stdout)
        raise HguardError(f"{' '.join(command[:2])} failed: {one_line(said, 600)}\n{otherwise}")
    return result.stdout.strip()


def open_pull_request(project: Project, name: str, force: bool = False) -> str:
    if repository_of(project).is_shadow:
        raise HguardError("A pull request needs a git repository, and this folder is none.")
    with as_it_is(project):
        found = named(project, name)
        request = _of_branch(found, force) if isinstance(found, Stack) else _of_task(project, found, force)
        refspec = f"{request.commit}:refs/heads/{request.branch}"
        _call(project, ["git", "push", "--", request.remote, refspec], "Nothing was opened.")
        if isinstance(found, Task) and not (journal := Journal(project, found.id)).last(Pushed):
            journal.record(Pushed(request.commit, request.base))
        return _propose(project, request)


def _of_task(project: Project, task: Task, force: bool) -> _Request:
    repository, tasks = repository_of(project), _with_ancestors(project, task)
    for one in tasks:
        if one.status != "completed" or one.undone:
            what = f"{one.id} is {'undone' if one.undone else one.status}"
            raise HguardError(f"{what}, and only verified or accepted work is pushed. See: hguard status {one.id}")
    if task.commit in (None, task.base):
        raise HguardError(f"{task.id} has no commit to push. See: hguard status {task.id}")
    branch = trails_of(project)[task.id].branch or f"hguard/{task.id}"
    with idle(project, task.id) as journal:
        lead = Work(project, journal)
        lead.require_objects()
        if repository.branches().get(branch, lead.commit) != lead.commit:
            raise _moved(branch)
        remote, base_branch, base = _base(repository, branch, task)
        parents = (Work(project, Journal(project, one.id)) for one in tasks[:-1] if one.commit)
        works = [*(work for work in parents if not repository.git.is_ancestor(work.commit, base)), lead]
        if pushed := journal.last(Pushed):  # another commit would need a forced push
            commit, base = pushed.commit, pushed.base
        else:
            commit = _alone(works, base, force)
    body = _report(project, [work.task for work in works])
    evidence = evidence_markdown(TaskView(project, task), is_public=True)
    return _Request(remote, branch, commit, base_branch, base, task.title, f"{body}\n\n{evidence}")


def _checked(works: Sequence[Work], patches: Sequence[Patch], base: str, force: bool) -> tuple[Landing, Plan]:
    landing, is_accepted = Landing(works), any(work.task.verdict == "accepted" for work in works)
    plan = landing.plan(TreeState.at(base), patches)
    if not force:
        landing.check(plan, works[-1].commit if is_accepted else None)
    return landing, plan


def _alone(works: Sequence[Work], base: str, force: bool) -> str:
    lead = works[-1]
    try:
        landing, plan = _checked(works, [work.patch for work in works], base, force)
    except (Conflict, RedCombination) as why:
        commits = lead.workspace.task_git("rev-list", lead.based.base, f"^{base}").split()
        earlier = listing(task.id for task in _tasks_among(lead.project, commits))
        way = f"It began from {earlier}, which may have to go first" if earlier else "Mend that first"
        way += f". To send the whole branch: hguard pr {lead.task.onto}" if lead.task.onto else "."
        raise HguardError(f"{lead.id} was not pushed. On the base of its pull request, {why}. {way}") from None
    if plan.is_empty:
        raise HguardError(f"The base of its pull request holds the work of {lead.id} already.")
    return landing.to_send(plan, is_waived=force or any(work.task.verdict == "accepted" for work in works))


def _tasks_among(project: Project, commits: Sequence[str]) -> list[Task]:
    def commits_of(task: Task) -> set[str | None]:
        return {task.commit, *(one.commit for one in Journal(project, task.id).all(Applied))}

    wanted = set(commits)
    return [task for task in project.ledger.tasks(project.id, ["completed"]) if wanted & commits_of(task)]


def _of_branch(stack: Stack, force: bool) -> _Request:
    project, repository = stack.project, repository_of(stack.project)
    if not (standing := [task for task in stack.tasks if task.applied and task.id in stack.moves]):
        raise UsageError(f"No work of hguard's is stacked on the branch {stack.name}. See: hguard report")
    if (tip := stack.tip()) != stack.last_move:
        raise _moved(stack.name)
    remote, base_branch, base = _base(repository, stack.name, standing[0])
    if not (new := [task for task in standing if not repository.git.is_ancestor(stack.moves[task.id], base)]):
        raise HguardError(f"The base of its pull request holds all of {stack.name} already.")
    among = _tasks_among(project, repository.git("rev-list", tip, f"^{base}").split())
    if (undone := [task.id for task in among if task.undone and task.onto != stack.name]) and not force:
        raise HguardError(
            f"{stack.name} was not pushed: it still holds {listing(undone)}, which you have undone. "
            f"Send the other tasks one by one, or all the same: hguard pr {stack.name} --force"
        )
    with work_on(stack, new, repository.git("merge-base", base, tip)) as (works, patch):
        is_checked = repository.git.is_ancestor(base, tip) and not any(work.postponed for work in works)
        try:
            if not (force or is_checked):
                _checked(works, [patch], base, force)
        except (Conflict, RedCombination) as why:
            way = f"To push it all the same: hguard pr {stack.name} --force"
            raise HguardError(f"{stack.name} was not pushed. On the base of its pull request, {why}. {way}") from None
    title = f"{new[0].title}, and {counted(len(new) - 1, 'more task')}" if new[1:] else new[0].title
    body = _report(project, [*{task.id: task for task in (*among, *new)}.values()])
    if earlier := int(repository.git("rev-list", "--count", new[0].base or base, f"^{base}")):
        body += f"\n\nThe branch begins with {counted(earlier, 'earlier commit')} that its base does not have yet."
    return _Request(remote, stack.name, tip, base_branch, base, title, body)


def _report(project: Project, tasks: Sequence[Task]) -> str:
    return night_markdown(Night(project, tasks, [], project.root), is_public=True)


def _base(repository: Repository, branch: str, first: Task) -> tuple[str, str | None, str]:
    """The remote, its branch that the work is to join, and that one's commit as it was last fetched."""
    own, git = repository.state().branch, repository.git
    remotes = git("remote").split()
    chosen = [repository.setting(name) for name in (f"branch.{branch}.pushRemote", "remote.pushDefault")]
    only = remotes if len(remotes) == 1 else []
    if not (remote := next((name for name in (*chosen, "origin", *only) if name in remotes), None)):
        way = "Choose one: git config remote.pushDefault NAME" if remotes else "Add one: git remote add origin URL"
        raise HguardError(f"There is no remote to push to. {way}")
    for name in (*([own] if own and own != branch else []), "HEAD", "main", "master"):
        if git.succeeds("show-ref", "--verify", ref := f"refs/remotes/{remote}/{name}"):
            return remote, None if name == "HEAD" else name, git("rev-parse", ref)
    return remote, None, git("merge-base", "HEAD", first.base or "HEAD")


def _with_ancestors(project: Project, task: Task) -> list[Task]:
    """The oldest first."""
    found, seen = [task], {task.id}
    for one in found:
        found += [project.task(parent) for parent in one.after if parent not in seen]
        seen.update(one.after)
    return [*sorted(found[1:], key=lambda one: task_number(one.id) or 0), task]


def _moved(branch: str) -> HguardError:
    return HguardError(f"{branch} has commits that hguard did not put there, so it was not pushed. Push it yourself.")
