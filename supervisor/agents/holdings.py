"""What an agent is given of the user's keys: a placeholder where there is one, and a plain account of the rest."""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ...rules.keys import is_key
from .base import Command, Launch
from .folder import secrets_in

_SECRET_VARIABLE = r"(?i)(key|token|secret|password)$"


def variables_matching(patterns: Sequence[str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if any(fnmatchcase(name, p) for p in patterns)}


def without_keys(command: Command, launch: Launch, copied: Mapping[str, Path]) -> Command:
    """`copied` are the secrets that went into the private home, each with its file."""
    passed = variables_matching(command.pass_env)
    env = {name: value for name, value in passed.items() if launch.hide(value) != value} | dict(command.env)
    env = {name: launch.hide(value) for name, value in env.items()}
    named = {name: value for name, value in (passed | env).items() if re.search(_SECRET_VARIABLE, name)}
    named = {name: value for name, value in named.items() if not launch.is_placeholder(value)}
    logins = [login.source for login in command.logins]
    files = {_short(file) for secret, file in copied.items() if is_key(secret) and file not in logins}
    for name, text, is_users in launch.project_files:
        found = secrets_in(name, launch.hide(text) if is_users else text)
        files |= {f"the project's {name}" for key in found if is_key(key) and not launch.is_placeholder(key)}
    holds = [
        *command.holds,
        *(f"the login in {_short(file)}" for file in logins),
        *(f"a key in {file}" for file in sorted(files)),
        *sorted(name for name, value in named.items() if is_key(value)),
    ]
    secrets = dict.fromkeys([*launch.placeholders, *copied, *named.values()])
    return command._replace(
        argv=[launch.hide(word) for word in command.argv],
        env=env,
        secrets=[secret for secret in secrets if len(secret) >= 8],
        holds=holds,
    )


def _short(file: Path) -> str:
    return f"~/{file.relative_to(Path.home())}" if file.is_relative_to(Path.home()) else str(file)
