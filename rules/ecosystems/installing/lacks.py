"""How one Python's packages differ from what the manifests name."""

import math
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..base import Files
from .base import Earlier, Situation, inside
from .requirements import MAIN, Named, locked_in, name_of, named_in, normal, options_in
from .site import Site, holds

_FOR_TESTS = r"(?<![a-z])(?:dev|develop|development|tests?|testing)(?![a-z])"
_FOR_DOCS = r"(?<![a-z])(?:docs?|documentation|examples?|rtd)(?![a-z])"
_NEVER_REMOVED = ("pip", "setuptools", "wheel", "pytest", "uv")


class Lacks(NamedTuple):
    unmet: Mapping[str, str]  # each requirement, and why
    due: Sequence[str]  # those of them without which no verdict can be given
    met: Sequence[str]
    groups: Sequence[str]  # of the unmet
    dropped: Sequence[str]

    @property
    def misfits(self) -> list[str]:
        return [*self.unmet.values(), *(f"{name} is named no more" for name in self.dropped)]


def lacks_of(
    situation: Situation, site: Site, groups: Mapping[str, str], texts: Mapping[str, str], lock: str, is_used: bool
) -> Lacks:
    """`groups` and `texts` are by manifest. Unless the checks are known to use this Python, only what is new counts."""
    named, installed_at = (
        {path: named_in(path, text) for path, text in texts.items()},
        max(site.times.values(), default=0),
    )
    earlier = situation.earlier(list(groups), min(site.times.values(), default=0))
    wanted, due = _wanted(named, groups, site, [old for old in earlier if old.until >= int(installed_at)], is_used)
    own = _own_names(texts)
    wanted = {one: group for one, group in wanted.items() if name_of(one) not in own}
    unmet = {one: misfit for one in wanted if (misfit := _misfit(site, one, one in due))}
    pins = _pins(situation.checkout, lock, texts, wanted, site) if is_used else {}
    unmet |= {pin: misfit for name, pin in pins.items() if site.version(name) and (misfit := site.misfit(pin))}
    for old in situation.earlier([lock], installed_at) if pins else ():
        before = locked_in(old.text)
        changed = {name: pin for name, pin in pins.items() if not any(holds(pin, one) for one in before.get(name, ()))}
        due.update(changed.values())
        if lock.endswith("uv.lock") and "[manifest]" in old.text:  # a member of the workspace may name more
            unmet |= {pin: f"{name} is missing" for name, pin in changed.items() if site.version(name) is None}
    return Lacks(
        unmet,
        [one for one in unmet if one in due],
        [one for one in [*wanted, *pins.values()] if one not in unmet],
        sorted({wanted.get(one, MAIN) for one in unmet}),
        _dropped(site, named, earlier, "\n".join([*situation.checks, *pins])),
    )


def with_included(checkout: Files, manifests: dict[str, str]) -> dict[str, str]:
    """Each one's text. What a file takes in with -r joins `manifests`, in that file's group."""
    texts, pending = dict[str, str](), sorted(manifests, key=lambda path: manifests[path] == MAIN)
    while pending and len(texts) < 200:
        if (path := pending.pop()) not in texts:
            texts[path] = checkout.text(path)
            for other in _included(path, texts[path], "--requirement|-r"):
                manifests[other] = manifests[other] if other in texts else manifests[path]
                pending.append(other)
    return texts


def _included(path: str, text: str, flags: str) -> list[str]:
    values = [value for _, value in options_in(text, flags)] if path.endswith(".txt") else []
    paths = (inside(posixpath.dirname(path), value) for value in values)
    return [other for other in paths if not other.startswith(("/", "..")) and other.endswith(".txt")]


def _own_names(texts: Mapping[str, str]) -> set[str]:
    found = (re.search(r"""(?m)^\[project\][^\[]*?^name *= *["'](.+?)["']""", text) for text in texts.values())
    return {normal(one[1]) for one in found if one}


def _wanted(
    named: Mapping[str, Sequence[Named]], groups: Mapping[str, str], site: Site, since: Sequence[Earlier], is_used: bool
) -> tuple[dict[str, str], set[str]]:
    """The requirements that count, each with its group; and those without which no verdict can be given.

    Nobody installs every optional group, so of those only what is new counts, and what the tests are known to use.
    """
    wanted, due = dict[str, str](), set[str]()
    for path, entries in named.items():
        before = [({one.text for one in named_in(path, old.text)}, old.until) for old in since if old.path == path]
        for text, group in entries:
            group, added = group or groups[path], [until for old, until in before if text not in old]
            is_for_tests = bool(re.search(_FOR_TESTS, group))
            is_usual = is_used and name_of(text) and (not group or (is_for_tests and site.version(name_of(text))))
            if (is_usual or (added and not re.search(_FOR_DOCS, group))) and site.applies(text):
                wanted.setdefault(text, group)
                if math.inf in added or (added and is_used and (not group or is_for_tests)):
                    due.add(text)
    return wanted, due


def _misfit(site: Site, text: str, is_new: bool) -> str | None:
    if is_new and (url := re.search(r"\w+://[^\s#]+", text)):
        return None if site.came_from(url[0]) else f"{name_of(text) or 'a package'} is not from its new source"
    return site.misfit(text)


def _pins(
    checkout: Files, lock: str, texts: Mapping[str, str], wanted: Mapping[str, str], site: Site
) -> dict[str, str]:
    """From the lock file, unless that is behind the manifests, and from files of constraints."""
    locked = locked_in(checkout.text(lock))
    pins = {name: f"{name}=={min(versions)}" for name, versions in locked.items() if len(versions) == 1}
    if any(name_of(one) in pins and not holds(one, min(locked[name_of(one)])) for one in wanted):
        pins = {}
    limiting = [other for path, text in texts.items() for other in _included(path, text, "--constraint|-c")]
    limits = (one.text for path in limiting for one in named_in(path, checkout.text(path)))
    return pins | {name_of(one): one for one in limits if name_of(one) and site.applies(one)}


def _dropped(site: Site, named: Mapping[str, Sequence[Named]], earlier: Sequence[Earlier], mentioned: str) -> list[str]:
    """What the manifests have stopped naming since it was installed, and what only that needs."""
    now = [one.text for entries in named.values() for one in entries]
    kept = {*map(name_of, now), *_NEVER_REMOVED, *map(normal, re.findall(r"[\w.-]+", mentioned))}
    before = ((name_of(one.text), old.until) for old in earlier for one in named_in(old.path, old.text))
    gone = {
        name for name, until in before if name in site.times and name not in kept and until >= int(site.times[name])
    }
    if not gone:
        return []
    with_theirs = site.needed_by(gone) - kept
    # The metadata of the project itself still names what it once did.
    others = [name for name in site if name not in with_theirs and not site.is_local(name)]
    return sorted(with_theirs - site.needed_by([*(one for one in now if not site.is_local(name_of(one))), *others]))
