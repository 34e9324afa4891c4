"""Reasons to look twice at a change. To add a family, write its file and list it here."""

from ...ecosystems.signs import OTHER_LANGUAGES
from ...ecosystems.syntax import ecosystem_for
from ...findings import Doubt, Finding
from ...text import listing
from ..work import Work
from . import claims, deletion, errors, idle_tests, ignored, junk, loosened, plan, silenced, stand_ins, unused

FAMILIES = (
    claims.missing_names,
    unused.beside_the_point,
    plan.unticked,
    silenced.silenced,
    loosened.loosened,
    stand_ins.mocks,
    stand_ins.stubs,
    stand_ins.swallowed,
    idle_tests.idle_tests,
    errors.stray_errors,
    deletion.deleted,
    deletion.truncated,
    junk.junk,
    junk.churn,
    ignored.left_behind,
)


def find_doubts(work: Work) -> list[Doubt]:
    return [doubt for family in FAMILIES for doubt in family(work)]


def judge_unread(work: Work) -> list[Finding]:
    """What the rules could not look into."""
    there = [edit for edit in work.changed if edit.status != "D"]
    large = [e.path for e in there if e.is_unread or (e.new.content and ecosystem_for(e.path) and not e.new.source)]
    foreign = [edit.path for edit in there if edit.path.endswith(OTHER_LANGUAGES)]
    found = (
        ("too large to look for doubts in", large),
        ("searched as text only, since the language is not parsed", foreign),
    )
    return [Finding("unread", "note", f"{why}: {listing(paths, 5)}") for why, paths in found if paths]
