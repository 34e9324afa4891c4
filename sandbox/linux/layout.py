"""Arranges a sandbox's mounts for bubblewrap: their order, their mount points, and covers for what is hidden."""

import os
from collections.abc import Iterator, Sequence, Set
from contextlib import ExitStack
from pathlib import Path

from ..files import ensure_inside, open_folder_inside
from ..policy import Mount
from .visible import View

_COVER = Path("/dev/null")  # as a mount's source: an empty folder, or a file that cannot be opened
_HOLDS_OVERLAYS = {"ext4", "xfs", "btrfs", "f2fs"}
_TAKES_OVERLAYS = {*_HOLDS_OVERLAYS, "tmpfs", "overlay", "zfs", "nfs", "nfs4"}


class Layout:
    """`private` mounts are the sandbox's own folders: mount points in them are repaired, since it may have spoilt them.

    Of several mounts at one place, a named one wins over a private one, and that over what the view lends.
    """

    def __init__(
        self, private: list[Mount], view: View, named: list[Mount], folder: Path, options: Set[str], cleanup: ExitStack
    ) -> None:
        self.arguments = ["--proc", "/proc", "--dev", "/dev", "--dir", "/run"]
        self.descriptors: list[int] = []
        self._private, self._folder, self._options, self._cleanup = private, folder, options, cleanup
        self._real_folder, self._file_systems = os.path.realpath(folder), _file_systems()
        self._placed: dict[str, Mount] = {}
        self._pinned: set[Path] = set()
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
            self.arguments += ["--overlay-src", source, *self._upper_layer(), target]
        else:
            self.arguments += ["--bind" if mount.access == "write" else "--ro-bind", source, target]

    def _pin_ancestors(self, parent: Mount, relative: Path) -> None:
        """A mount point cannot be renamed. Otherwise the folder above a read-only file could be swapped for another."""
        for ancestor in reversed(relative.parents[:-1]):
            target = parent.target / ancestor
            if target in self._pinned:
                continue
            self._pinned.add(target)
            if "--bind-fd" in self._options:  # by name, a link swapped in after the repair would be followed
                self.descriptors.append(open_folder_inside(parent.source, ancestor))
                self._cleanup.callback(os.close, self.descriptors[-1])
                self.arguments += ["--bind-fd", str(self.descriptors[-1]), str(target)]
            else:
                self.arguments += ["--bind", str(parent.source / ancestor), str(target)]

    def _can_overlay(self, source: Path) -> bool:
        """The kernel refuses layers that overlap, and a lower layer with mounts in it."""
        if "--overlay-src" not in self._options or not source.is_dir():
            return False
        inside = f"{os.path.realpath(source)}/"
        holds_mounts = any(path.startswith(inside) for path in (self._real_folder, *self._file_systems))
        return not holds_mounts and self._file_system_of(inside) in _TAKES_OVERLAYS

    def _file_system_of(self, path: str) -> str:
        above = (place for place in self._file_systems if path.startswith(f"{place}/"))
        return self._file_systems.get(max(above, key=len, default="/"), "")

    def _upper_layer(self) -> list[str]:
        """A new one for each launch, on disk where the file system can hold it."""
        if self._file_system_of(self._real_folder) not in _HOLDS_OVERLAYS:
            return ["--tmp-overlay"]
        layers = [self._folder / f"{name}-{len(self._placed)}" for name in ("upper", "work")]
        for layer in layers:
            layer.mkdir()
        return ["--overlay", *map(str, layers)]


def _nearest(target: Path, mounts: dict[str, Mount]) -> Mount | None:
    above = str(target)
    while above := above.rpartition("/")[0]:
        if above in mounts:
            return mounts[above]
    return None


def _covers(mounts: Sequence[Mount], hidden: Sequence[Path]) -> Iterator[tuple[Mount, Path, bool]]:
    """Every place where a mount would show something hidden, outermost first, and whether that is a folder."""
    names = sorted(map(str, hidden))
    for mount in mounts:
        inside = os.path.realpath(mount.source).rstrip("/") + "/"
        for name in names:
            if name.startswith(inside) and os.path.exists(name):
                yield mount, mount.target / name.removeprefix(inside), os.path.isdir(name)


def _file_systems() -> dict[str, str]:
    with open("/proc/self/mounts", errors="surrogateescape") as table:
        rows = [line.split(" ") for line in table]
    return {row[1].replace("\\040", " "): row[2] for row in rows}
