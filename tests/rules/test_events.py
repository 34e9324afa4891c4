import json
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import pytest
from msgspec import Struct, ValidationError, to_builtins

from hguard.rules import events
from hguard.rules.events import KINDS
from hguard.rules.findings import Finding
from hguard.rules.stored import Event, masked, upgraded
from hguard.rules.task import Status

TEXT, NAME = "free text: 中 \udce9 \0", "a name"
# Whoever adds a field of the type `Name` says here that it can hold no secret.
NEVER_MASKED = set(
    """
    created.steps created.queue queued.queue based.base based.head based.start_branch based.mounted
    started.agent started.sandbox started.steps started.terms conversation.agent advanced.step deferred.ids
    refused.action verifying.commit check.name verification.commit verification.onto verification.findings.name
    verification.checks.name verification.files.status ended.commit branched.branch waived.commit applied.commit
    alert.rule delivery.channel delivery.state verification.doubts.kind verification.requirements.id requirement.id
    disputed.id withdrawn.id phase-began.agent phase-ended.commit checker.event follows.tasks started.onto
    undone.commit undone.branch applied.branch pushed.base pushed.commit
    conflicted.branch rewritten.commit rewritten.original aside.work.object
    limited.agent limited.successor verification.pictures.before verification.pictures.after attached.path
    started.postponed last-checks.checks last-checks.tasks last-checks.tree last-checks.culprit
    """.split()
)
each_kind = pytest.mark.parametrize("kind", KINDS)


def example(hint, text=TEXT):
    """A value of this type in which nothing is left empty."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:  # the checker's own event, which is masked before it is wrapped
        return 7
    if origin is Annotated:
        return NAME
    if origin is Literal:
        return arguments[-1]
    if origin in (Union, UnionType):
        return example(arguments[0], text)
    if origin is list:
        return [example(arguments[0], text)]
    if origin is dict:
        return {"key": example(arguments[1], text)}
    if issubclass(hint, Struct):
        hints = get_type_hints(hint, include_extras=True)
        return hint(**{name: example(hints[name], text) for name in hint.__struct_fields__})
    return {str: text, int: 7, float: 1.5, bool: True}[hint]


def names_in(value, path):
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in names_in(item, f"{path}.{key}")}
    return names_in(value[0], path) if isinstance(value, list) else {path} if value == NAME else set()


def read(kind, data):
    return Event(1, "p", "T-001", 0, kind, json.loads(json.dumps(data))).body


def read_old(kind, data):
    (event,) = upgraded([Event(1, "p", "T-001", 0, kind, json.loads(json.dumps(data)))])
    return event.body


@each_kind
def test_an_event_is_read_back_as_it_was_stored(kind):
    body = example(KINDS[kind])
    assert (body.kind, read(kind, to_builtins(body))) == (kind, body)


def test_no_two_kinds_share_a_name():
    assert set(KINDS.values()) == set(events.Body.__subclasses__())


@each_kind
def test_all_free_text_is_masked_and_nothing_else(kind):
    assert masked(example(KINDS[kind]), lambda _: "***") == example(KINDS[kind], "***")


@each_kind
def test_a_field_escapes_masking_only_on_purpose(kind):
    assert names_in(to_builtins(example(KINDS[kind])), kind) == {p for p in NEVER_MASKED if p.startswith(f"{kind}.")}


def test_text_that_is_absent_stays_absent():
    assert masked(events.Ended("declined"), lambda _: "***") == events.Ended("declined")


@pytest.mark.parametrize(
    ("data", "body"),
    [
        ({"text": "The queue q.md has taken this task up.", "queue": "q.md"}, events.Queued("q.md")),
        ({"text": "Work stays", "kept": "Work stays"}, events.Kept("Work stays")),
        ({"text": "Not applied: it moved.", "unapplied": "it moved"}, events.Unapplied("it moved")),
        ({"text": "queue, kept, unapplied"}, events.Note("queue, kept, unapplied")),
    ],
)
def test_a_note_of_format_1_that_carried_state_is_read_as_its_own_kind(data, body):
    assert read_old("note", data) == body


def evidence(outcome, level):
    return events.Evidence(outcome, "c0ffee", [Finding("tests", level, "why")])


@pytest.mark.parametrize(
    ("body", "secret"),
    [
        (events.Ended("completed", "verified", None, "c0ffee"), "completed"),
        (events.Ended("completed", "verified", None, "c0ffee"), "verified"),
        (events.Ended("completed", "accepted", "waived", "c0ffee"), "accepted"),
        (events.Ended("completed", "verified", None, "c0ffee"), "complete"),
        (events.Ended("needs-review", "needs-review", "why", "c0ffee"), "needs-review"),
        (events.Ended("needs-review", "needs-review", "why", "c0ffee"), "review"),
        (events.Ended("incomplete", reason="why"), "incomplete"),
        (events.Ended("incomplete", reason="why"), "complete"),
        (evidence("verified", "pass"), "verified"),
        (evidence("needs-review", "review"), "needs-review"),
        (events.Alert("EXC-001", "recovered"), "recovered"),
        (events.Check("tests", "base-tests", "running"), "running"),
        (events.Violation("silent-exit", "why"), "silent"),
    ],
    ids=lambda value: getattr(value, "kind", value),
)
def test_a_fixed_word_that_format_1_masked_is_restored(body, secret):
    stored = json.dumps(to_builtins(body)).replace(secret, "***")
    assert "***" in stored and read_old(body.kind, json.loads(stored)) == body


@pytest.mark.parametrize("level", ["fail", "review", "***"])
def test_a_masked_word_never_turns_bad_work_into_verified_work(level):
    assert read_old("verification", to_builtins(evidence("***", level))).outcome != "verified"
    assert read_old("ended", {"status": "***", "verdict": None}).status in set(get_args(Status)) - {"completed"}


def test_a_word_that_is_simply_wrong_is_not_guessed_at():
    with pytest.raises(ValidationError):
        read_old("ended", {"status": "finished"})
