"""The history that a sandbox may read: what a repository's branches, tags and HEAD reach.

That is packed once for a project, in layers that each add to those before. A task gets hard links to the packs, so
what it has been lent stays whole whatever becomes of the layers or of the project's own objects.
"""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from ...sandbox.files import remove_tree
from ..base.files import read_or_empty, write_atomically
from ..store.locks import locked
from .git import GitError, alternates, revisions
from .lfs import link_or_copy
from .repository import Repository

_MOST_LAYERS = 20
_TIPS = "info/tips"


def tips_of(objects: Path) -> set[str]:
    """What this folder of packs holds with all its history."""
    return set(read_or_empty(objects / _TIPS).decode().split())


def add_tips(objects: Path, tips: Iterable[str]) -> None:
    (objects / "info").mkdir(exist_ok=True)
    write_atomically(objects / _TIPS, revisions(sorted({*tips_of(objects), *tips})))


def lend_history(source: Repository, pool: Path, tips: set[str], lent: Path) -> bool:
    """Make `lent` hold all that `tips` reach. Returns whether that took anything new."""
    # A deeper fetch, or a partial clone's later one, adds objects behind tips that have not moved.
    facts = (source.object_format, read_or_empty(source.common / "shallow"), _promised(source))
    shape = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    if tips <= tips_of(lent) and (lent / shape).exists():
        return False
    with locked(pool / "lock"):
        for layer in _layers(source, pool, shape, tips):
            for file in sorted((layer / "pack").iterdir(), key=lambda file: file.suffix == ".idx"):
                link_or_copy(file, lent / "pack" / file.name)
        add_tips(lent, tips)
        (lent / shape).touch()
    return True


def pack(
    source: Repository, target: Path, wanted: Collection[str], known: Collection[str], more: Sequence[Path] = ()
) -> None:
    """Write what `wanted` reach and `known` do not into the object folder `target`."""
    (target / "pack").mkdir(parents=True, exist_ok=True)
    folders = {"GIT_OBJECT_DIRECTORY": str(target), **alternates([source.objects, *more])}
    git, asked = source.git.with_env(folders), revisions(wanted, known)
    # Deltas that git has found already are used again. Looking for more would take most of the time.
    command = ("pack-objects", "-q", "--window=0", "--compression=1", "--non-empty", str(target / "pack" / "pack"))
    if _promised(source):  # only rev-list passes over a tree that was never fetched
        git(*command, stdin=git.raw("rev-list", "--objects", "--missing=allow-any", "--stdin", stdin=asked))
    else:
        git(*command, "--revs", "--delta-base-offset", "--missing=allow-any", stdin=asked)


def _layers(source: Repository, pool: Path, shape: str, tips: set[str]) -> list[Path]:
    layers: list[Path] = []
    while (layer := pool / f"{shape}-{len(layers)}").is_dir():
        layers.append(layer)
    lost = _unreachable(source, {tip for layer in layers for tip in tips_of(layer)} - tips, tips)
    del layers[next((number for number, layer in enumerate(layers) if tips_of(layer) & lost), len(layers)) :]
    if len(layers) >= _MOST_LAYERS:
        del layers[1:]
    # From the top down, so that a kill never leaves a layer without those that it rests on.
    for path in sorted(pool.glob("*-*"), key=lambda path: (len(path.name), path.name), reverse=True):
        if path not in layers:
            remove_tree(pool / "draft")
            path.rename(pool / "draft")
    remove_tree(pool / "draft")
    known = {tip for layer in layers for tip in tips_of(layer)}
    if new := tips - known:
        pack(source, pool / "draft", new, known)
        add_tips(pool / "draft", new)
        layers.append((pool / "draft").rename(pool / f"{shape}-{len(layers)}"))
    return layers


def _unreachable(source: Repository, old: set[str], tips: set[str]) -> set[str]:
    flags = ("--objects", "--no-object-names", "--filter=tree:0", "--missing=allow-any", "--stdin")
    try:
        return old & set(source.git("rev-list", *flags, stdin=revisions(old, tips)).split()) if old else set()
    except GitError:  # the user's git gc has removed one
        return old


def _promised(source: Repository) -> list[str]:
    return sorted(file.name for folder in source.object_folders() for file in folder.glob("pack/*.promisor"))
