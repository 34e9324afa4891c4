import pytest
from msgspec import inspect

from hguard.rules.events import KINDS
from hguard.rules.stored import Event
from hguard.supervisor.reports.timeline import SYMBOLS, describe

HOSTILE = "a\x1b]0;title\x07\x1b[2J\nb\u202e" + "x" * 5000


def described(kind, **data):
    return describe(Event(1, "p", "T-001", 0, kind, data))


def filled(shape):
    """A value of this type, with hostile text wherever text can stand."""
    match shape:
        case inspect.StructType(fields=fields):
            return {field.name: filled(field.type) for field in fields}
        case inspect.Metadata(type=inner) | inspect.UnionType(types=(inner, *_)):
            return filled(inner)
        case inspect.ListType(item_type=item):
            return [filled(item)]
        case inspect.LiteralType(values=(word, *_)):
            return word
    return {inspect.StrType: HOSTILE, inspect.DictType: {}, inspect.BoolType: False}.get(type(shape), 1)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_one_harmless_line_whatever_it_holds_or_lacks(kind):
    shape = inspect.type_info(KINDS[kind])
    whole = filled(shape) | ({"event": "note", "data": {"text": HOSTILE}} if kind == "checker" else {})
    for data in (whole, {field.name: whole[field.name] for field in shape.fields if field.required}):
        result = describe(Event(1, "p", "T-001", 0, kind, data))
        assert (result is None) == (kind in ("usage", "conversation"))
        if result:
            assert result[0] in SYMBOLS
            assert result[1].isprintable() and len(result[1]) <= 500


def test_a_failed_verification_names_what_failed_and_nothing_else():
    findings = [
        {"name": "steps", "level": "pass", "why": "all advanced"},
        {"name": "tests", "level": "fail", "why": "1 failed"},
    ]
    line = "Verification failed: tests: 1 failed"
    assert described("verification", outcome="failed", findings=findings) == ("bad", line)


def test_a_check_that_fails_on_the_base_is_no_bad_news():
    assert described("check", name="tests", run="base", state="failed", seconds=2)[0] == "info"
    assert described("check", name="tests", run="change", state="failed", seconds=2)[0] == "bad"


def test_a_refused_connection_says_how_to_allow_it():
    tone, line = described("network", host="db.test", port=5432, allowed=False, why="Allow it with --allow db.test")
    assert (tone, line) == ("warn", "Refused a connection to db.test:5432: Allow it with --allow db.test")


def test_a_question_shows_as_a_question_and_not_as_trouble():
    assert described("asked", question="Round up?") == ("warn", "A question for you: Round up?")
    alert = described("alert", rule="EXC-008", state="raised", title="has a question", detail="Round up?")
    assert alert == ("quiet", "Question passed on to you: Round up?")
