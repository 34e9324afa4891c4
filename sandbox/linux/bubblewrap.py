"""The bubblewrap backend: namespaces for mounts, processes, users and the network."""

import errno
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack
from pathlib import Path

from ..files import ensure_inside, open_folder_inside
from ..policy import Backend, Mount, Policy, SandboxError, Wrapping, interpreter, launcher_argv, real_home
from . import seccomp, visible
from .host import read_proc, read_setting

_OWN = Path("/run/.hguard")
_NOT_ROOT = 65533  # no distribution gives it out
_TEMPORARY = {"tmp": "/tmp", "var-tmp": "/var/tmp", "shm": "/dev/shm"}  # on disk, so that they cannot fill memory
_NEWER_OPTIONS = frozenset({"--disable-userns", "--bind-fd", "--overlay-src"})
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
_COVER = Path("/dev/null")  # as a mount's source: an empty folder, or a file that cannot be opened
_HOLDS_OVERLAYS = {"ext4", "xfs", "btrfs", "f2fs"}
_TAKES_OVERLAYS = {*_HOLDS_OVERLAYS, "tmpfs", "overlay", "zfs", "nfs", "nfs4"}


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

    def can_keep_changes(self, source: Path, folder: Path) -> bool:
        disks = _Disks(folder)
        return self.has_scratch_mounts and disks.holds_layers and disks.can_overlay(source)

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
        if policy.services:  # a database refuses root, and a user who has no entry here
            user = os.geteuid() or _NOT_ROOT
            entry = f"\nhguard:x:{user}:{os.getegid()}::{real_home()}:/bin/sh\n"
            (folder / "passwd").write_bytes(os.fsencode(f"{read_setting('/etc/passwd')}{entry}"))
            own.append(Mount(folder / "passwd", Path("/etc/passwd")))
            settings += ["--uid", str(user)]
        layout = Layout(policy, private, own, folder, self.options, cleanup)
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
        raise SandboxError("bubblewrap is not installed. Install it: on Debian, sudo apt-get install bubblewrap")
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


def bubblewrap_fix(program: str, read: Callable[[str], str | None] = read_setting) -> str:
    """Why it failed on this machine, and the exact way to mend it."""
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


class Layout:
    """Arranges the mounts: their order, their mount points, and covers for what is hidden.

    `private` mounts are the sandbox's own folders: mount points in them are repaired, since it may have spoilt them.
    Of several mounts at one place, a named one wins over a private one, and that over what the view lends.
    """

    def __init__(
        self, policy: Policy, private: list[Mount], own: list[Mount], folder: Path, options: Set[str], stack: ExitStack
    ) -> None:
        view, named = visible.view_of(policy, caches="--overlay-src" in options), [*visible.named_mounts(policy), *own]
        self.arguments = ["--proc", "/proc", "--dev", "/dev", "--dir", "/run"]
        self.descriptors: list[int] = []
        self._private, self._folder, self._options, self._cleanup = private, folder, options, stack
        self._disks = _Disks(folder)
        self._placed: dict[str, Mount] = {}
        self._sealed = ["/", "/dev"]  # these are in memory, which writes would fill
        if os.geteuid() == 0:
            self._sealed.append("/proc")  # the kernel's settings ask only for user 0, and for no capability
        for link, destination in view.links.items():
            self.arguments += ["--symlink", destination, str(link)]
        # A read-only cache would be worse than none.
        lent = [mount for mount in view.mounts if mount.access == "read" or self._can_overlay(mount.source)]
        mounts = {str(mount.target): mount for mount in (*lent, *private, *named)}
        covers = [*_covers(lent, view.hidden + view.secrets), *_covers(named, view.hidden)]
        for owner, target, is_folder in covers:
            if _nearest(target, mounts) is owner and str(target) not in mounts:
                mounts[str(target)] = Mount(_COVER, target, "write" if is_folder else "read")
        # A pin hides the mounts that are below it already, so it is set before the first, whichever asks for it.
        self._to_pin = {above for mount in mounts.values() if mount.is_pinned for above in mount.target.parents}
        for place in sorted(mounts):  # a folder before what is in it
            self._place(mounts[place])
        for sealed in self._sealed:
            self.arguments += ["--remount-ro", sealed]

    def _place(self, mount: Mount) -> None:
        parent = _nearest(mount.target, self._placed)
        if parent and parent in self._private:
            relative = mount.target.relative_to(parent.target)
            ensure_inside(parent.source, relative, folder=mount.source.is_dir())
            if parent.access == "write":
                self._pin_ancestors(parent, relative)
        self._placed[str(mount.target)] = mount
        source, target = str(mount.source), str(mount.target)
        if mount.source == _COVER and mount.access == "write":
            self.arguments += ["--tmpfs", target]
            self._sealed.append(target)
        elif mount.access == "scratch" and self._can_overlay(mount.source):
            self.arguments += ["--overlay-src", source, *self._upper_layer(mount.changes), target]
        else:
            self.arguments += ["--bind" if mount.access == "write" else "--ro-bind", source, target]

    def _pin_ancestors(self, parent: Mount, relative: Path) -> None:
        """A mount point cannot be renamed. Otherwise the folder above a read-only file could be swapped for another."""
        for ancestor in reversed(relative.parents[:-1]):
            target = parent.target / ancestor
            if target not in self._to_pin:
                continue
            self._to_pin.remove(target)
            if "--bind-fd" in self._options:  # by name, a link swapped in after the repair would be followed
                self.descriptors.append(open_folder_inside(parent.source, ancestor))
                self._cleanup.callback(os.close, self.descriptors[-1])
                self.arguments += ["--bind-fd", str(self.descriptors[-1]), str(target)]
            else:
                self.arguments += ["--bind", str(parent.source / ancestor), str(target)]

    def _can_overlay(self, source: Path) -> bool:
        return "--overlay-src" in self._options and self._disks.can_overlay(source)

    def _upper_layer(self, kept: Path | None) -> list[str]:
        """Unless it is `kept`, a new one for each launch, on disk where the file system can hold it."""
        if not self._disks.holds_layers:
            return ["--tmp-overlay"]
        layers = [kept or self._folder / f"upper-{len(self._placed)}", self._folder / f"work-{len(self._placed)}"]
        for layer in layers:
            layer.mkdir(exist_ok=True)
        return ["--overlay", *map(str, layers)]


class _Disks:
    """What the file systems allow of overlays whose upper layers are in `folder`."""

    def __init__(self, folder: Path) -> None:
        rows = (line.split(" ") for line in os.fsdecode(read_proc("self/mounts")).split("\n") if line)
        self._file_systems = {row[1].replace("\\040", " "): row[2] for row in rows}
        self._folder = os.path.realpath(folder)
        self.holds_layers = self._file_system_of(self._folder) in _HOLDS_OVERLAYS

    def can_overlay(self, source: Path) -> bool:
        """The kernel refuses layers that overlap, and a lower layer with mounts in it."""
        inside = f"{os.path.realpath(source)}/"
        holds_mounts = any(path.startswith(inside) for path in (self._folder, *self._file_systems))
        return source.is_dir() and not holds_mounts and self._file_system_of(inside) in _TAKES_OVERLAYS

    def _file_system_of(self, path: str) -> str:
        above = (place for place in self._file_systems if path.startswith(f"{place}/"))
        return self._file_systems.get(max(above, key=len, default="/"), "")


def _nearest(target: Path, mounts: dict[str, Mount]) -> Mount | None:
    return next(filter(None, (mounts.get(str(above)) for above in target.parents[:-1])), None)


def _covers(mounts: Sequence[Mount], hidden: Sequence[Path]) -> Iterator[tuple[Mount, Path, bool]]:
    """Every place where a mount would show something hidden, outermost first, and whether that is a folder."""
    names = sorted(map(str, hidden))
    for mount in mounts:
        inside = os.path.realpath(mount.source).rstrip("/") + "/"
        for name in names:
            if name.startswith(inside) and os.path.exists(name):
                yield mount, mount.target / name.removeprefix(inside), os.path.isdir(name)
