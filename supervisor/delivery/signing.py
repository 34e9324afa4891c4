"""Signing what lands, for a user who has commit.gpgsign. Nobody is there to answer a prompt."""

import os
import re
import shlex
from pathlib import Path

from ..workspace.repository import Repository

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
    """The setting by which git calls the user's program so that it fails rather than asks."""
    form = repository.setting("gpg.format") or "openpgp"
    named = repository.setting(f"gpg.{form}.program") or (form == "openpgp" and repository.setting("gpg.program"))
    command = [named or _PROGRAMS.get(form, "gpg")]
    if os.path.basename(command[0]) in ("gpg", "gpg2", "gpgsm"):
        command += ["--batch", "--pinentry-mode=error"]
    script = scratch / "sign"
    script.write_text(f'#!/bin/sh\nexec timeout {_TIME_LIMIT} {shlex.join(command)} "$@"\n')
    script.chmod(0o700)
    return f"gpg.{form}.program={script}"
