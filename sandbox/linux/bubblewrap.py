"""The bubblewrap backend: namespaces for mounts, processes, users and the network."""

import errno
import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from ..home import real_home
from ..interface import Backend, Wrapping, interpreter, launcher_argv
from ..policy import Mount, Policy, SandboxError
from . import seccomp, visible
from .fixes import bubblewrap_fix, install_command
from .layout import Layout

_OWN = Path("/run/.hguard")
_TEMPORARY = {"tmp": "/tmp", "var-tmp": "/var/tmp", "shm": "/dev/shm"}  # on disk, so that they cannot fill memory
_NEWER_OPTIONS = frozenset({"--disable-userns", "--bind-fd", "--overlay-src"})


def pid_namespace() -> list[str]:
    return ["--unshare-pid", "--as-pid-1"]


class Bubblewrap(Backend):
    name = "bubblewrap"
    keeps_paths = hides_processes = True
    has_namespaces = True
    wrapper_depth = 2

    def __init__(self, program: str, options: frozenset[str]) -> None:
        self.program = program
        self.options = options  # those of the newer ones that work here
        self.has_scratch_mounts = "--overlay-src" in options

    def weaknesses(self) -> list[str]:
        found = []
        if not self.has_scratch_mounts:
            found.append("There are no overlays (bubblewrap 0.11 and Linux 5.11), so package caches start empty.")
        if "--disable-userns" not in self.options and not seccomp.NUMBERS:
            found.append("The agent can make user namespaces, which opens more of the kernel to it.")
        return found

    def wrap(self, policy: Policy, folder: Path, ports: Sequence[int], cleanup: ExitStack) -> Wrapping:
        temporary = [Mount(folder / name, Path(at), "write") for name, at in _TEMPORARY.items()]
        for mount in temporary:
            mount.source.mkdir()
        private = [*temporary, Mount(policy.home, real_home(), "write"), policy.workspace]
        # The project may hold hguard itself, or its Python, and the agent's copy of those must not be what runs.
        own = [Mount(Path(__file__).with_name("inside"), _OWN / "inside")]
        python, settings = interpreter(), ["--chdir", "/"]
        if any(python.is_relative_to(path) for path in visible.hidden_paths(policy)):
            own.append(Mount(python.parent.parent, _OWN / "python"))
            python = _OWN / "python" / python.parent.name / python.name
            settings += ["--setenv", "LD_LIBRARY_PATH", f"{_OWN}/python/lib"]
        view = visible.view_of(policy, caches=self.has_scratch_mounts)
        layout = Layout(private, view, [*visible.named_mounts(policy), *own], folder, self.options, cleanup)
        network = [] if policy.network.mode == "host" else ["--unshare-net"]
        argv = [self.program, *_namespaces(self.options), *network, *layout.arguments, *settings]
        rules, foreign = seccomp.shared_rules(), seccomp.ALLOW
        if "--disable-userns" not in self.options:
            rules, foreign = rules + seccomp.no_user_namespaces(), seccomp.refuse(errno.ENOSYS)
        orders = {"filter": seccomp.compile_filter(rules, foreign_calls=foreign)}
        return Wrapping([*argv, "--", *launcher_argv(python, _OWN)], layout.descriptors, orders, Path("/tmp"))


def probe() -> Backend:
    program = shutil.which("bwrap")
    if not program:
        raise SandboxError(f"bubblewrap is not installed. Install it: {install_command()}")
    if _trial(program, _NEWER_OPTIONS) is None:
        return Bubblewrap(program, _NEWER_OPTIONS)
    known = _NEWER_OPTIONS.intersection(_output([program, "--help"])[1].split())
    for options in dict.fromkeys((known, known - {"--overlay-src"}, known & {"--bind-fd"})):
        if (problem := _trial(program, options)) is None:
            return Bubblewrap(program, options)
    raise SandboxError(f"bubblewrap cannot work here ({problem}). {bubblewrap_fix(program)}")


def _namespaces(options: frozenset[str]) -> list[str]:
    # Started by root, bubblewrap would leave the command able to unmount what is read-only.
    unprivileged = ["--unshare-user", "--cap-drop", "ALL", *(options & {"--disable-userns"})]
    # No --die-with-parent, which fires when the starting *thread* ends. The launcher's line does that job.
    return [*unprivileged, *pid_namespace(), "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]


def _trial(program: str, options: frozenset[str]) -> str | None:
    """What went wrong in one tiny launch, if anything."""
    argv = [program, *_namespaces(options), "--unshare-net", "--proc", "/proc", "--dev", "/dev"]
    for name in ("/usr", "/bin", "/lib", "/lib64", "/nix"):
        argv += ["--symlink", os.readlink(name), name] if os.path.islink(name) else ["--ro-bind-try", name, name]
    here = os.path.dirname(__file__)
    if "--overlay-src" in options:  # every version that has this has --bind-fd too
        argv += ["--overlay-src", here, "--tmp-overlay", "/tmp"]
    code, output = _output([*argv, "--", "/bin/sh", "-c", ":"])
    return None if code == 0 else output.strip().removeprefix("bwrap: ") or f"exit code {code}"


def _output(argv: list[str]) -> tuple[int, str]:
    try:
        ended = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env={})
    except OSError as error:
        return 126, str(error)
    return ended.returncode, ended.stdout.decode(errors="replace")
