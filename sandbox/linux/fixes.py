"""Why bubblewrap failed on this machine, and the exact way to mend it."""

import os
import shutil
from collections.abc import Callable

from .host import read_setting

_INSTALLERS = {"apt-get": "install", "dnf": "install", "pacman": "-S", "zypper": "install", "apk": "add"}
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_APPARMOR = """AppArmor keeps user namespaces from it. Give it a profile:
  printf '%s\\n' 'abi <abi/4.0>,' 'profile bwrap {program} flags=(unconfined) {{ userns, }}' \
| sudo tee /etc/apparmor.d/bwrap
  sudo apparmor_parser -r /etc/apparmor.d/bwrap"""
_CONTAINER = """This container forbids it. Start the container with:
  --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
or leave the container as it is and use --sandbox landlock."""
_WSL1 = """WSL1 has no Linux kernel. Convert the distribution, in PowerShell:
  wsl --set-version {distribution} 2"""


def install_command() -> str:
    found = (f"sudo {manager} {verb} bubblewrap" for manager, verb in _INSTALLERS.items() if shutil.which(manager))
    return next(found, "the package bubblewrap of your distribution")


def bubblewrap_fix(program: str, read: Callable[[str], str | None] = read_setting) -> str:
    if (read("/proc/sys/kernel/osrelease") or "").endswith("-Microsoft"):  # WSL2 ends in "-microsoft-standard-WSL2"
        return _WSL1.format(distribution=os.environ.get("WSL_DISTRO_NAME", "DISTRIBUTION"))
    if read("/proc/sys/user/max_user_namespaces") == "0":
        return "User namespaces are turned off. Turn them on:\n  sudo sysctl -w user.max_user_namespaces=15000"
    if read("/proc/sys/kernel/unprivileged_userns_clone") == "0":
        return "User namespaces are for root only. Allow them:\n  sudo sysctl -w kernel.unprivileged_userns_clone=1"
    if any(read(mark) is not None for mark in _CONTAINER_MARKS):
        return _CONTAINER
    if read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
        return _APPARMOR.format(program=os.path.realpath(program))
    return "It needs user namespaces, which `unshare --user --pid --fork true` tests. Or use --sandbox landlock."
