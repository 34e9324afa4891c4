"""What the user's git would do at a commit: run its hooks, which hguard only names, and sign."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ..base.files import read_or_empty
from ..workspace.repository import Repository


def hook_advice(repository: Repository, commands: Sequence[str]) -> list[str]:
    """A line for each hook that these checks' commands leave out. One could call the agent's code, so none is run."""
    root, advice = repository.root, []
    folder = root / (repository.setting("core.hooksPath") or repository.common / "hooks")
    is_husky = folder.name == "_"  # which holds a stub for every hook; the real ones are beside it
    for name in ("pre-commit", "commit-msg"):
        hook = (folder.parent if is_husky else folder) / name
        if not (hook.is_file() and (is_husky or os.access(hook, os.X_OK))):
            continue
        shown, first = str(hook.relative_to(root) if hook.is_relative_to(root) else hook), ""
        if b"pre-commit.com" in read_or_empty(hook):
            stage = "--all-files" if name == "pre-commit" else "--hook-stage commit-msg --commit-msg-filename"
            mark, command = "pre-commit run", f"pre-commit run {stage}"
        elif (real := hook.resolve()).is_relative_to(root) and not real.is_relative_to(repository.common):
            mark = str(real.relative_to(root))
            command = f"{'sh -e ' if is_husky else './'}{shlex.quote(mark)}"
        else:
            mark, command, first = f"scripts/{name}", f"./scripts/{name}", f"commit a copy as scripts/{name} and "
        if name == "commit-msg":
            command = f"git log -1 --format=%B > .git/message; {command} .git/message"
        if not any(mark in known for known in commands):
            check = f"{{name: {name}, run: {json.dumps(command)}}}"
            advice.append(
                f"Your {name} hook ({shown}) is not run on the agent's commits. "
                f"To run it in the sandbox, {first}add to checks in .hermes.md: {check}"
            )
    return advice


_TIME_LIMIT = 20  # seconds, for a key that waits to be touched
_PROGRAMS = {"openpgp": "gpg", "x509": "gpgsm", "ssh": "ssh-keygen"}
# Commits that the agent merged from the user's other branches stay what they are.
_THE_USERS = ("--exclude=hguard[/-]*", "--branches", "--exclude=*/hguard[/-]*", "--remotes", "--tags")


def wants_signature(repository: Repository) -> bool:
    return repository.setting("commit.gpgsign", "bool") == "true"


def signed(repository: Repository, head: str | None, commit: str, scratch: Path) -> str:
    """The same trees, authors and messages from `head` to `commit`, committed and signed by the user.

    Raises GitError.
    """
    git, promptless = repository.git, _promptless(repository, scratch)
    user = {f"GIT_COMMITTER_{part.upper()}": repository.setting(f"user.{part}") for part in ("name", "email")}
    env = {"SSH_ASKPASS_REQUIRE": "never", **{name: value for name, value in user.items() if value}}
    known = ("--not", *filter(None, [head]), *_THE_USERS)
    listed = git("rev-list", "--reverse", "--topo-order", "--parents", commit, *known)
    new: dict[str, str] = {}
    for old, *parents in map(str.split, listed.splitlines()):
        headers, _, message = git.raw("cat-file", "commit", old).partition(b"\n\n")
        author = re.search(r"^author (.*?) ?<(.*)> (.*)$", os.fsdecode(headers), re.MULTILINE)
        assert author, "git checked the commit on import"
        as_author = {"GIT_AUTHOR_NAME": author[1], "GIT_AUTHOR_EMAIL": author[2], "GIT_AUTHOR_DATE": f"@{author[3]}"}
        flags = [word for parent in parents for word in ("-p", new.get(parent, parent))]
        signer = git.with_env(env | as_author)
        new[old] = signer("-c", promptless, "commit-tree", "-S", *flags, f"{old}^{{tree}}", stdin=message)
    return new.get(commit, commit)


def _promptless(repository: Repository, scratch: Path) -> str:
    """The setting by which git calls the user's program so that it fails rather than asks: nobody is there."""
    form = repository.setting("gpg.format") or "openpgp"
    named = repository.setting(f"gpg.{form}.program") or (form == "openpgp" and repository.setting("gpg.program"))
    command = [named or _PROGRAMS.get(form, "gpg")]
    if os.path.basename(command[0]) in ("gpg", "gpg2", "gpgsm"):
        command += ["--batch", "--pinentry-mode=error"]
    script = scratch / "sign"
    script.write_text(f'#!/bin/sh\nexec timeout {_TIME_LIMIT} {shlex.join(command)} "$@"\n')
    script.chmod(0o700)
    return f"gpg.{form}.program={script}"
