"""The private home: the few files that hguard puts in it."""

import os
import pwd
import shlex
import subprocess
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from .files import read_inside, write_inside
from .policy import Policy


def real_home() -> Path:
    return real_homes()[0]


def real_homes() -> tuple[Path, ...]:
    """The home that HOME names, then the account's if that is another."""
    return _homes(os.environ.get("HOME", ""), os.geteuid())


def furnish(policy: Policy, path: str) -> None:
    # A login shell runs /etc/profile, which sets PATH anew, and then one of these.
    profile = os.fsencode(f"export PATH={shlex.quote(path)}\n")
    for name in (".profile", ".zprofile"):
        if read_inside(policy.home, name, len(profile)) != profile:
            write_inside(policy.home, name, profile)
    if read_inside(policy.home, ".gitconfig", 1 << 20) is None:
        project = policy.workspace.target
        is_users = project != policy.workspace.source and project.is_dir()
        write_inside(policy.home, ".gitconfig", _git_identity(project if is_users else Path("/"), real_home()))


@lru_cache(maxsize=8)
def _homes(variable: str, user: int) -> tuple[Path, ...]:
    names = [variable]
    with suppress(KeyError):
        names.append(pwd.getpwuid(user).pw_dir)
    # A container gives an unknown user HOME=/, where no private home can be mounted.
    usable = [Path(os.path.realpath(name)) for name in names if name.startswith("/") and name.strip("/")]
    return tuple(dict.fromkeys(usable)) or (Path("/home/hguard"),)


@lru_cache(maxsize=1)
def _git_identity(project: Path, home: Path) -> bytes:
    """The name and address that the user commits under in this project, and nothing else of their settings."""
    identity = {"name": "hguard agent", "email": "agent@hguard.invalid"}
    with suppress(OSError):
        argv = ["git", "config", "-z", "--get-regexp", r"^user\.(name|email)$"]
        listed = subprocess.run(argv, cwd=project, stdin=subprocess.DEVNULL, capture_output=True)
        for entry in os.fsdecode(listed.stdout).split("\0"):
            key, _, value = entry.partition("\n")
            if value:
                identity[key.removeprefix("user.")] = value
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": " "})
    return os.fsencode("[user]\n" + "".join(f'\t{k} = "{v.translate(escapes)}"\n' for k, v in identity.items()))
