"""The project's commit hooks. They could call the agent's code outside the sandbox, so they are named, never run."""

import json
import os
import shlex
from collections.abc import Sequence

from ..base.files import read_or_empty
from ..workspace.repository import Repository


def hook_advice(repository: Repository, commands: Sequence[str]) -> list[str]:
    """A line for each hook that none of these checks' commands runs."""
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
