"""Pushing verified or accepted work, and opening a pull request for it. Nothing else in hguard pushes."""

import re
import shlex
import shutil
import subprocess
from typing import NamedTuple

from ...rules.events import Based, Rewritten
from ...rules.task import Task, task_number
from ...rules.text import counted, listing, one_line
from ..base.errors import HguardError, UsageError
from ..base.files import write_atomically
from ..reports.evidence import evidence_markdown
from ..reports.night import night_of
from ..reports.night_text import night_markdown, unlinked
from ..store.journal import Journal
from ..store.paths import project_folder
from ..store.project import Project
from ..workspace.repository import Repository, repository_of

_MOST_BODY = 60_000  # bytes. GitHub takes 65,536 characters, and Linux 128 KB in one argument
_CLOSES = re.compile(
    r"(?i)\b(?:clos|fix|resolv|implement)\w*:? +(?:issues? +)?((?:[\w./-]*#|GH-|https?://\S+/issues/)\d+)"
)


class Proposal(NamedTuple):
    branch: str
    commit: str
    title: str
    body: str
    since: str | None  # the commit that the work starts from


def open_pull_request(project: Project, named: str) -> str:
    repository = repository_of(project)
    if repository.is_shadow:
        raise HguardError("A pull request needs a git repository, and this folder is none.")
    is_task = named.isdecimal() or task_number(named) is not None
    proposal = _of_task(project, project.task(named)) if is_task else _of_branch(project, named)
    branch, remote = proposal.branch, _remote(repository, proposal.branch)
    _call(project, ["git", "push", "--", remote, f"{proposal.commit}:refs/heads/{branch}"], "Nothing was opened.")
    lines = [f"Pushed {branch} to {remote}.", *_closing_warning(repository, proposal)]
    file = project_folder(project.id) / "pull-request.md"
    body = proposal.body.encode()[:_MOST_BODY].decode(errors="ignore")
    write_atomically(file, body.encode() + b"\n")
    own = repository.state().branch
    has_base = own != branch and repository.git.succeeds("show-ref", "--verify", f"refs/remotes/{remote}/{own}")
    title = f"--title={unlinked(one_line(proposal.title, 120))}"
    gh = ["gh", "pr", "create", f"--head={branch}", *[f"--base={own}"] * has_base, title, f"--body-file={file}"]
    glab = ["glab", "mr", "create", f"--source-branch={branch}", *[f"--target-branch={own}"] * has_base, title]
    glab += [f"--description={body}", "--yes"]
    host = re.split(r"[:/]", repository.git("remote", "get-url", remote).split("://")[-1].rpartition("@")[2])[0]
    tools = [glab] if "gitlab" in host else [gh] if "github" in host else [gh, glab]
    by_hand = f"Open a pull request for {branch} on your forge's site. Its text is in {shlex.quote(str(file))}"
    if tool := next((tool for tool in tools if shutil.which(tool[0])), None):
        return "\n".join([*lines, _call(project, tool, f"{branch} is pushed. {by_hand}")])
    return "\n".join([*lines, f"To open it from here, install {' or '.join(tool[0] for tool in tools)}.", by_hand])


def _of_task(project: Project, task: Task) -> Proposal:
    journal = Journal(project, task.id)
    for one in _with_ancestors(project, task):
        if one.status != "completed" or one.undone:
            what = f"{one.id} is {'undone' if one.undone else one.status}"
            raise HguardError(
                f"{what if one.id == task.id else f'{task.id} builds on other work, and {what}'}, and only verified "
                f"or accepted work is pushed. See: hguard status {one.id}"
            )
        based = Journal(project, one.id).last(Based)
        if based and based.dirty and based.head != based.base and not one.onto:
            raise HguardError(
                f"{one.id} began from a snapshot of your uncommitted work, which a push would publish. "
                f"Bring it in, commit, and push that yourself: hguard apply {task.id}"
            )
    if not (task.commit and task.branch):
        raise HguardError(f"{task.id} has no commit to push. See: hguard status {task.id}")
    tip = _tip(project, task.branch)
    if tip not in (task.commit, *(one.commit for one in journal.all(Rewritten))):
        raise _moved(task.branch)
    body = night_markdown(night_of(project, [task], [], project.root), with_commands=False)
    evidence = unlinked(re.sub("(?m)^#+ (.*)", r"**\1**", evidence_markdown(project, task.id)))
    # GitLab obeys a line that starts with a slash.
    return Proposal(task.branch, tip, task.title, re.sub("(?m)^/", "\u200b/", f"{body}\n\n{evidence}"), task.base)


def _of_branch(project: Project, branch: str) -> Proposal:
    tasks = project.ledger.tasks(project.id, ["completed"])
    stacked = [task for task in tasks if task.onto == branch and (task.applied or task.undone)]
    if not stacked and (own := next((task for task in tasks if task.branch == branch), None)):
        return _of_task(project, own)
    if not (standing := [task for task in stacked if not task.undone]):
        raise UsageError(f'No work of hguard\'s is stacked on a branch "{one_line(branch, 60)}". See: hguard report')
    tip = _tip(project, branch)
    landings = (event for task in stacked for event in Journal(project, task.id).events())
    if not any(event.kind in ("applied", "undone") and event.data.get("commit") == tip for event in landings):
        raise _moved(branch)
    title = standing[0].title + f", and {counted(len(standing) - 1, 'more task')}" * (len(standing) > 1)
    body = night_markdown(night_of(project, stacked, [], project.root), with_commands=False)
    return Proposal(branch, tip, title, body, stacked[0].base)


def _with_ancestors(project: Project, task: Task) -> list[Task]:
    found, seen = [task], {task.id}
    for one in found:
        found += [project.task(parent) for parent in one.after if parent not in seen]
        seen.update(one.after)
    return found


def _tip(project: Project, branch: str) -> str:
    git = repository_of(project).git
    if not git.succeeds("show-ref", "--verify", f"refs/heads/{branch}"):
        raise HguardError(f"The branch {branch} is gone, so there is nothing to push.")
    return git("rev-parse", f"refs/heads/{branch}")


def _moved(branch: str) -> HguardError:
    return HguardError(f"{branch} has commits that hguard did not put there, so it was not pushed. Push it yourself.")


def _remote(repository: Repository, branch: str) -> str:
    remotes = repository.git("remote").split()
    chosen = [repository.setting(name) for name in (f"branch.{branch}.pushRemote", "remote.pushDefault")]
    if found := next((name for name in (*chosen, "origin", *remotes * (len(remotes) == 1)) if name in remotes), None):
        return found
    way = "Choose one: git config remote.pushDefault NAME" if remotes else "Add one: git remote add origin URL"
    raise HguardError(f"There is no remote to push to. {way}")


def _closing_warning(repository: Repository, proposal: Proposal) -> list[str]:
    """The commits are verified as they are, so their messages cannot be changed."""
    messages = repository.git("log", "--format=%B", f"{proposal.since}..{proposal.commit}") if proposal.since else ""
    issues = dict.fromkeys(_CLOSES.findall(messages))
    return [f"The agent's commit messages will close {listing(issues)} when merged, unless you reword them."] * bool(
        issues
    )


def _call(project: Project, command: list[str], otherwise: str) -> str:
    """With the user's own environment and terminal, which hold their way of logging in."""
    result = subprocess.run(command, cwd=project.root, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        said = re.sub(r"://[^/@\s]*@", "://", result.stderr or result.stdout)
        raise HguardError(f"{' '.join(command[:2])} failed: {one_line(said, 600)}\n{otherwise}")
    return result.stdout.strip()
