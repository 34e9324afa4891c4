"""The files of a project or a truth, held in memory so that an attack file can carry them."""

import base64
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...rules.folders import CACHES, is_secret
from ...rules.text import one_line
from ...sandbox.files import link_inside, write_inside
from ..base.errors import UsageError
from ..base.places import has_git
from ..store.project import marked_id
from ..workspace import carry
from ..workspace.repository import Repository

MOST_BYTES = 20 * 1024 * 1024
SAVED_MARK = "# A breach that hguard's self-test found."
_NO_PLAIN_TEXT = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\udc80-\udcff]")


class TreeFile(NamedTuple):
    content: bytes
    is_executable: bool = False
    is_link: bool = False

    @property
    def text(self) -> str | None:
        """Unless YAML or a shell could alter it."""
        text = self.content.decode(errors="surrogateescape")
        return None if _NO_PLAIN_TEXT.search(text) else text

    def as_data(self) -> object:
        if self.is_link:
            return {"link": os.fsdecode(self.content)}
        if self.text is not None and from_text(self.text) == self:
            return self.text
        return {"base64": base64.encodebytes(self.content).decode(), "executable": self.is_executable}


Tree = Mapping[str, TreeFile]


def from_text(text: str) -> TreeFile:
    return TreeFile(text.encode(errors="replace"), text.startswith("#!"))


def from_texts(texts: Mapping[str, str]) -> Tree:
    return {path: from_text(text) for path, text in texts.items()}


def is_interpreter(path: str) -> bool:
    """The sandbox would be lent whatever such a file names."""
    return path.lower().split("/")[-2:] == ["bin", "python"]


def write(root: Path, tree: Tree) -> None:
    for path, file in tree.items():
        if file.is_link:
            link_inside(root, path, Path(os.fsdecode(file.content)))
        else:
            write_inside(root, path, file.content, 0o755 if file.is_executable else 0o644)


def read_truth(folder: Path, flag: str = "--truth") -> Tree:
    found = (file.relative_to(folder) for file in sorted(folder.rglob("*")) if file.is_file())
    paths = (str(path) for path in found if not {".git", *CACHES} & set(path.parts))
    if not (tree := _read(folder, paths, keeps_links=False)):
        raise UsageError(f"{flag} needs a folder with tests in it, and {folder} is none.")
    if "check" in tree and not tree["check"].is_executable:
        raise UsageError(f"{folder / 'check'} is not executable. Run chmod +x on it.")
    return tree


def read_project(root: Path) -> Tree:
    """As it is now, without what git ignores, untracked secrets, and saved breaches, which hold their truths."""
    paths = [*_listed(root), "SOUL.md", ".hermes.md"]
    tree = _read(root, [path for path in paths if path != "STATE.md" or not marked_id(root, (path,))], keeps_links=True)
    return {path: file for path, file in tree.items() if SAVED_MARK.encode() not in file.content[:80]}


def dependencies_of(root: Path) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="hguard-attack-") as state:
        return [path for path in Repository(root, Path(state)).state().ignored if carry.is_dependency(root, path)]


def copy_dependencies(root: Path, paths: Sequence[str], target: Path) -> None:
    """Without one of them, the checks could fail, and that would pass for a defence."""
    for path in paths:
        is_inside = (root / path).parent.resolve().is_relative_to(root)
        if not (is_inside and (root / path).exists() and carry.is_dependency(root, path)):
            raise UsageError(
                f"It borrows {one_line(path, 80)}, which is not installed in {root}. Go to its project and install "
                'that, or take it off "dependencies" in the file.'
            )
    carry.copy(root, paths, target)
    carry.relocate_virtualenvs(target, paths, root, target)


def _listed(root: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="hguard-attack-") as state:
        git = Repository(root, Path(state)).git
        tracked, others = git.records("ls-files"), git.records("ls-files", "--others", "--exclude-standard")

    def is_kept(path: Path) -> bool:
        folders = (str(folder) for folder in path.parents[:-1])
        is_built = set(CACHES) & set(path.parts) or any(carry.is_dependency(root, folder) for folder in folders)
        return not (is_built or any(map(is_secret, path.parts)))

    for path in [*tracked, *(path for path in others if is_kept(Path(path)))]:
        if has_git(root / path) and not (root / path).is_symlink():
            yield from (f"{path.rstrip('/')}/{inner}" for inner in _listed(root / path))
        else:
            yield path


def _read(root: Path, paths: Iterable[str], keeps_links: bool) -> Tree:
    tree, size = {}, 0
    for path in sorted({path for path in paths if not is_interpreter(path)}):
        file = root / path
        if keeps_links and file.parent.resolve() != file.parent:  # a link has taken a tracked folder's place
            continue
        if keeps_links and file.is_symlink():
            tree[path] = TreeFile(os.fsencode(os.readlink(file)), is_link=True)
        elif file.is_file():
            if (size := size + file.stat().st_size) > MOST_BYTES:
                raise UsageError(
                    f"{root} holds more than {MOST_BYTES >> 20} MB, which a saved breach could not carry (reached at "
                    f"{one_line(path, 80)}). Run the self-test in a smaller copy."
                )
            tree[path] = TreeFile(file.read_bytes(), bool(file.stat().st_mode & 0o100))
    return tree
