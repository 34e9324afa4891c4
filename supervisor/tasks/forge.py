"""Pushing a commit, and opening its pull request with the user's own gh or glab. Nothing else in hguard pushes."""

import re
import shlex
import shutil
import subprocess
from typing import NamedTuple

from ...rules.text import listing, one_line
from ..base.errors import HguardError
from ..base.files import write_atomically
from ..reports.state import unlinked
from ..store.paths import project_folder
from ..store.project import Project
from ..workspace.repository import Repository, repository_of

_MOST_BODY = 60_000  # bytes. GitHub takes 65,536 characters, and Linux 128 KB in one argument
CLOSES = re.compile(
    r"(?i)\b(?:clos|fix|resolv|implement)\w*:? +(?:issues? +)?((?:[\w./-]*#|GH-|https?://\S+/issues/)\d+)"
)


class Proposal(NamedTuple):
    remote: str
    branch: str
    commit: str
    base_branch: str | None
    base: str
    title: str
    body: str


def push(project: Project, proposal: Proposal) -> None:
    remote, branch, commit = proposal[:3]
    _call(project, ["git", "push", "--", remote, f"{commit}:refs/heads/{branch}"], "Nothing was opened.")


def propose(project: Project, proposal: Proposal) -> str:
    """Once it is pushed."""
    git, (remote, branch, commit, base_branch, base, title, body) = repository_of(project).git, proposal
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


def remote_for(repository: Repository, branch: str) -> str:
    remotes = repository.git("remote").split()
    chosen = [repository.setting(name) for name in (f"branch.{branch}.pushRemote", "remote.pushDefault")]
    only = remotes if len(remotes) == 1 else []
    if found := next((name for name in (*chosen, "origin", *only) if name in remotes), None):
        return found
    way = "Choose one: git config remote.pushDefault NAME" if remotes else "Add one: git remote add origin URL"
    raise HguardError(f"There is no remote to push to. {way}")


def _call(project: Project, command: list[str], otherwise: str) -> str:
    """With the user's own environment and terminal, which hold their way of logging in."""
    result = subprocess.run(command, cwd=project.root, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        said = re.sub(r"://[^/@\s]*@", "://", result.stderr or result.stdout)
        raise HguardError(f"{' '.join(command[:2])} failed: {one_line(said, 600)}\n{otherwise}")
    return result.stdout.strip()
