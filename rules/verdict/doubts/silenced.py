"""Marks that turn a linter, a type checker or coverage off."""

import re
from collections.abc import Iterator

from ...ecosystems.signs import SILENCERS
from ...findings import Doubt
from ..work import Spot, Version, Work, doubts_at, new_spots

_ASKED = (
    r"noqa|nolint|type: ?ignore|ts-(?:ignore|expect)|pragma|suppress|silenc|\b(?:ignore|allow"
    r"|disable)\b.{0,60}(?:lint|warn|clippy|rule|mypy|error)"
)


def silenced(work: Work) -> list[Doubt]:
    if work.asks_for(_ASKED) and not work.asks_for(r"\b(?:without|not|no|never|don.t|remove)\b"):
        return []
    edits = {edit.path: edit for edit in work.changed if edit.is_code}
    spots = new_spots(edits.values(), _marks)
    known = {path: set(edits[path].old.lines) for path in {spot.path for spot in spots}}

    def is_on_old_code(spot: Spot) -> bool:
        code = re.split(SILENCERS, spot.text)[0].strip() or "".join(edits[spot.path].new.lines[spot.line :][:1])
        return bool(code) and code in known[spot.path]

    # A new test often misuses the product on purpose.
    found = (spot for spot in spots if edits[spot.path].is_product or is_on_old_code(spot))
    return doubts_at("silenced", "a check is switched off", found)


def _marks(version: Version) -> Iterator[Spot]:
    for number, line in enumerate(version.lines, 1):
        for mark in re.finditer(SILENCERS, line):
            before = line[: mark.start()]
            if not (before.count('"') % 2 or before.count("`") % 2 or before.endswith("'")):
                yield Spot(re.sub("ts-.*", "ts", mark["comment"] or mark["code"]), version.path, number, line)
