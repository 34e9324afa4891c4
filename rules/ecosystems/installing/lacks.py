"""What a Python's installer must be asked for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .base import Situation
from .packages import Packages, holds
from .requirements import Named, included_by, locked_in, name_of, named_in, normal

_FOR_TESTS = r"(?<![a-z])(?:dev|develop|development|tests?|testing)(?![a-z])"
_FOR_DOCS = r"(?<![a-z])(?:docs?|documentation|examples?|rtd)(?![a-z])"
_NEVER_REMOVED = ("pip", "setuptools", "wheel", "pytest", "uv")


class Lacks(NamedTuple):
    unmet: Mapping[str, str]  # each requirement, and why
    needed: Sequence[str] = ()  # those that have come since the install. The user chose to do without the others
    met: Sequence[str] = ()
    groups: Sequence[str] = ()  # of the unmet
    dropped: Sequence[str] = ()

    @property
    def why(self) -> list[str]:
        return [*self.unmet.values(), *(f"{name} is named no more" for name in self.dropped)]


def lacks_of(
    situation: Situation, packages: Packages, manifests: Mapping[str, str], lock: str, can_remove: bool
) -> Lacks:
    checkout, found = situation.checkout, dict(_wanted(situation, packages, manifests))
    wanted, new = {one.text: one.group for one in found}, {one.text for one, is_new in found.items() if is_new}
    locked = locked_in(checkout.text(lock))
    if any(name_of(one) in locked and not holds(one, locked[name_of(one)]) for one in wanted):
        locked = {}  # it is behind the manifests
    limiting = [other for path in manifests for other in included_by(path, checkout.text(path), "--constraint|-c")]
    limits = [one.text for path in limiting for one in named_in(path, checkout.text(path))]
    pins = [*map("==".join, locked.items()), *filter(packages.applies, limits)]
    counted = [*wanted, *(pin for pin in pins if name_of(pin) in packages.versions)]
    unmet = {one: misfit for one in counted if (misfit := packages.misfit(one))}
    if situation.changed_since(manifests, packages.installed_at):  # no version shows where it came from
        unmet |= {one: f"{one} is new" for one in sorted(new) if "://" in one}
    if lock and situation.changed_since([lock], packages.installed_at):
        for old in situation.earlier((lock,), packages.installed_at):
            changed = dict(locked.items() - locked_in(old.text).items())
            new.update(map("==".join, changed.items()))
            if "[manifest]" in old.text:  # a member of uv's workspace may name more
                unmet |= {f"{n}=={changed[n]}": f"{n} is missing" for n in sorted(changed.keys() - packages.versions)}
    return Lacks(
        unmet,
        [one for one in unmet if one in new],
        [one for one in [*wanted, *pins] if one not in unmet],
        sorted({wanted.get(one, "") for one in unmet}),
        _dropped(situation, packages, tuple(manifests), pins) if can_remove else (),
    )


def _wanted(situation: Situation, packages: Packages, manifests: Mapping[str, str]) -> Iterator[tuple[Named, bool]]:
    """Each with whether it is new since the install. Nobody installs every optional group, so few of those count."""
    texts = {path: situation.checkout.text(path) for path in manifests}
    own = re.findall(r"""(?m)^\[project\][^\[]*?^name *= *["'](.+?)["']""", "\n".join(texts.values()))
    earlier = situation.earlier(tuple(manifests), packages.installed_at)
    checks_install = re.search(r"\b[tn]ox\b", situation.script)
    for path, text in texts.items():
        before = [named_in(path, old.text) for old in earlier if old.path == path]
        for one in named_in(path, text):
            name, group = name_of(one.text), one.group or manifests[path]
            is_new = any(one not in named for named in before) and not re.search(_FOR_DOCS, group)
            is_for_checks = not checks_install and (not group or re.search(_FOR_TESTS, group))
            is_usual = name and is_for_checks and (not group or name in packages.versions)
            if (is_new or is_usual) and name not in map(normal, own) and packages.applies(one.text):
                yield Named(one.text, group), is_new and bool(is_for_checks or path in situation.changed)


def _dropped(situation: Situation, packages: Packages, manifests: tuple[str, ...], pins: Sequence[str]) -> list[str]:
    """What the manifests have stopped naming since it was installed, and what only that needs."""
    earlier, times = situation.earlier(manifests, min(packages.times.values(), default=0)), packages.times
    named = ((name_of(one.text), old.until) for old in earlier for one in named_in(old.path, old.text))
    gone = {name for name, until in named if name in times and until >= int(times[name])}
    kept = [one.text for path in manifests for one in named_in(path, situation.checkout.text(path))]
    kept += [*_NEVER_REMOVED, *pins, *re.findall(r"[\w.-]+", situation.script)]
    return packages.unneeded(gone.difference(map(name_of, kept)), kept)
