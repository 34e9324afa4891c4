"""Root, working on another user's project, does so as that user."""

import os
import pwd
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

from .linux.host import switch_user
from .policy import SandboxError, interpreter


def become_owner(project: Path) -> None:
    """Otherwise git distrusts the project, and what lands in it belongs to root. Call this before any thread starts."""
    status = project.stat()
    if os.geteuid() != 0 or status.st_uid == 0:
        return
    user, group, groups = status.st_uid, status.st_gid, [status.st_gid]
    try:
        account = pwd.getpwuid(user)
        name, home, group = account.pw_name, account.pw_dir, account.pw_gid  # the project's group may be root's
        groups = os.getgrouplist(name, group)
    except KeyError:  # a container's mounted folder
        name, home = str(user), ""
    needed = [project.absolute(), interpreter(), Path(os.__file__), Path(__file__), Path(sys.prefix)]
    as_the_owner = partial(subprocess.call, cwd="/", user=user, group=group, extra_groups=groups)
    if closed := next((path for path in needed if as_the_owner(["/bin/sh", "-c", 'test -r "$0"', path])), None):
        fix = "install hguard and its Python outside root's home, or " if closed != needed[0] else ""
        raise SandboxError(
            f"{project} belongs to user {name}, so hguard works as that user, who cannot read {closed}. "
            f"Either {fix}give the project to root: chown -R 0:0 {shlex.quote(str(project))}"
        )
    switch_user(user, group, groups)
    if not _is_own_folder(os.environ.get("HOME", "")):
        if not _is_own_folder(home):
            Path(home := f"/var/tmp/hguard-home-{user}").mkdir(0o700, exist_ok=True)
            if os.path.islink(home) or not _is_own_folder(home):
                raise SandboxError(f"User {user} has no home, and {home} is another's. Set HOME to a folder of theirs.")
        os.environ["HOME"] = home
    for variable in [key for key in os.environ if key.startswith("XDG_")]:
        path = Path(os.environ[variable])
        if not os.access(next(filter(os.path.exists, (path, *path.parents)), path), os.W_OK):  # it cannot be made
            del os.environ[variable]
    os.environ.update(USER=name, LOGNAME=name)


def _is_own_folder(path: str) -> bool:
    return os.path.isdir(path) and os.stat(path).st_uid == os.geteuid()
