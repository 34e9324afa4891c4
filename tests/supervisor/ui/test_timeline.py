from typing import get_args

import pytest

from hguard.rules.task import Event, Kind
from hguard.supervisor.reports.timeline import SYMBOLS, describe

HOSTILE = "a\x1b]0;title\x07\x1b[2J\nb\u202e" + "x" * 5000
TEXTS = "title status base agent step reason action why violation detail note name input host commit branch how text"


def described(kind, **data):
    return describe(Event(1, "p", "T-001", 0, kind, data))


@pytest.mark.parametrize("kind", get_args(Kind))
def test_every_kind_is_one_harmless_line_whatever_it_holds_or_lacks(kind):
    for data in ({}, dict.fromkeys(TEXTS.split()), dict.fromkeys(TEXTS.split(), HOSTILE)):
        result = described(kind, **data)
        assert (result is None) == (kind in ("usage", "conversation"))
        if result:
            assert result[0] in SYMBOLS
            assert result[1].isprintable() and len(result[1]) <= 500


def test_a_failed_verification_names_what_failed_and_nothing_else():
    findings = [
        {"name": "steps", "level": "pass", "why": "all advanced"},
        {"name": "tests", "level": "fail", "why": "1 failed."},
    ]
    line = "Verification failed: tests: 1 failed"
    assert described("verification", outcome="failed", findings=findings) == ("bad", line)


def test_a_check_that_fails_on_the_base_is_no_bad_news():
    assert described("check", name="tests", run="base", state="failed", seconds=2)[0] == "info"
    assert described("check", name="tests", run="change", state="failed", seconds=2)[0] == "bad"


def test_a_refused_connection_says_how_to_allow_it():
    tone, line = described("network", host="db.test", port=5432, allowed=False, why="Allow it with --allow db.test")
    assert (tone, line) == ("warn", "Refused a connection to db.test:5432: Allow it with --allow db.test")
