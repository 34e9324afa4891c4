"""The base's tests are the contract: what to put back of them, whether they bind, and what they need installed."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from ..ecosystems import ECOSYSTEMS
from ..ecosystems.base import Needs
from ..ecosystems.commands import names_dependencies
from ..ecosystems.manifests import UNREADABLE
from .claim import Change
from .harness import LOCK_FILES, is_harness, is_test, other_names, shadows_runner

Read = Callable[[str], bytes | None]  # a plain file's content, by its path
_MANIFESTS = {re.compile(f"(?s:.*/)?{name}"): merge for e in ECOSYSTEMS for name, merge in e.manifests.items()}


class Base(NamedTuple):
    paths: Collection[str]
    read: Read
    links: Mapping[str, str] = {}
    scripts: Collection[str] = ()  # that the checks run
    installed: Collection[str] = ()  # modules


def is_manifest(path: str) -> bool:
    return any(pattern.fullmatch(path) for pattern in _MANIFESTS)


def with_base_harness(path: str, base: bytes | None, changed: bytes) -> bytes | None:
    """The changed manifest with the base's scripts, runner settings and package sources. None: no such file."""
    try:
        return next(merge(base, changed) for pattern, merge in _MANIFESTS.items() if pattern.fullmatch(path))
    except UNREADABLE:
        return base


def decides_tests(path: str, base: Base) -> bool:
    # A link gives its own name to what it leads to, but not its folder's: tests/ may well link to the product.
    names = [path, *(posixpath.basename(link) + rest for link, rest in other_names(path, base.links))]
    return path in base.scripts or any(is_test(name) or is_harness(name, base.paths) for name in names)


def what_to_put_back(changes: Iterable[Change], base: Base, read: Read) -> dict[str, bytes | None]:
    """For each such path, the content that it gets, or None for whatever the base has there."""
    put_back: dict[str, bytes | None] = {}
    for change in changes:
        path = change.path
        stands_for_folder = change.link is not None and decides_tests(f"{path}/x", base)
        if decides_tests(path, base) or stands_for_folder or shadows_runner(change, base.paths, base.installed):
            put_back[path] = None
        elif is_manifest(path):
            own = read(path)
            merged = own and with_base_harness(path, base.read(path), own)
            if not merged or merged != own:
                put_back[path] = merged or None
    return put_back


def binds(put_back: Collection[str], altered_outputs: Collection[str], base: Base) -> bool:
    """Whether there is anything to put back, and anything of the base's to hold the change to."""
    if not (put_back or altered_outputs):
        return False
    own = (path for path in base.paths if posixpath.basename(path) not in LOCK_FILES)
    return any(p in base.paths for p in put_back) or any(decides_tests(p, base) or is_manifest(p) for p in own)


def needs_of(changed: Collection[str], base: Base) -> Needs:
    paths = sorted(path for path in changed if names_dependencies(path) and not is_test(path))
    return Needs(tuple((path, base.read(path)) for path in paths))


def has_stale_lock(needs: Needs, put_back: Iterable[str]) -> bool:
    return needs.any or any(posixpath.basename(path) in LOCK_FILES for path in put_back)
