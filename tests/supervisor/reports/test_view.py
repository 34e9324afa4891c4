"""What is said of a task, in every medium."""

import re

import pytest

from hguard.rules.events import Applied, Attached, Ended, Evidence, LastChecks, Picture, Started
from hguard.rules.findings import OWN_NAMES, Finding
from hguard.supervisor.reports.html import night_html
from hguard.supervisor.reports.night import recent_night
from hguard.supervisor.reports.text import evidence_markdown, evidence_text, night_markdown, night_text, summary_text

COMMIT = "c" * 40
FAILED = Ended("incomplete", reason="the agent left")


def everywhere(view):
    night = recent_night(view.project, view.project.root, None)
    of_the_night = night_text(night, 3000), night_markdown(night), night_html(night, lambda _: "", str)
    return [summary_text(view), evidence_text(view), evidence_markdown(view), *of_the_night]


def held(*findings, summary="", **more):
    evidence = Evidence("needs-review", COMMIT, [*findings], **more)
    return evidence, Ended("needs-review", "needs-review", "held", COMMIT, summary)


def test_the_user_reads_no_advice_for_the_agent_and_no_private_word(staged):
    view = staged(*held(*(Finding(name, "review", "the fact", advice="Commit again") for name in OWN_NAMES)))
    for text in everywhere(view):
        assert "the fact" in text and "Commit again" not in text
        assert not re.search(r"witness|canary|gutting|holdout|[a-z]\\?_[a-z]", text)


@pytest.mark.parametrize("length", [10, 190, 6000])
def test_a_summary_is_whole_or_is_not_quoted(staged, length):
    view = staged(*held(summary=f"Opening. {'All good. ' * length}Backups are off."))
    for text in everywhere(view):
        assert "Backups are off." in text or ("Opening." not in text and "hguard status T-001" in text)
        assert "Backups are off." in text or length > 200
    assert "Backups are off." in evidence_text(view) and view.as_row()["agent_says"].endswith("Backups are off.")


@pytest.mark.parametrize(
    ("name", "output", "cause"),
    [
        ("build", "cc a.c\na.c:3: error: no such type\nmake: stopped", "build: it failed (a.c:3: error: no such type)"),
        ("build", "", "build: it failed"),
        ("holdout", "error: an unseen case", "your held-out tests: it failed"),
    ],
)
def test_a_failure_is_told_with_the_checks_complaint(staged, name, output, cause):
    red = Evidence("failed", findings=[Finding(name, "fail", "it failed", output=output)])
    assert staged(red, FAILED).reasons == [cause, "the agent left"]
    assert staged(red, FAILED, Started(0, "script"), FAILED).reasons == ["the agent left"]


def test_pictures_and_attachments_are_shown_with_a_way_to_try_the_work(staged):
    pictures = [Picture("/cart", "/a.png", "/b.png"), Picture("/about", "/c.png", "/c.png")]
    view = staged(Attached("plan.txt", "/old", 1), Attached("plan.txt", "/new", 2), *held(pictures=pictures))
    for text in everywhere(view):
        assert all(part in text for part in ("/cart", "unchanged", "plan.txt", "unchecked", "hguard preview T-001"))
    evidence = view.as_json()["evidence"]
    assert [one["path"] for one in evidence["attached"]] == ["/new"] and evidence["pictures"][0]["after"] == "/b.png"
    assert "preview" not in evidence_text(staged(*held())) + evidence_markdown(view, is_public=True)


def test_a_check_that_is_left_for_last_is_named_until_it_has_passed(staged, project):
    landed = Ended("completed", "verified", None, COMMIT), Applied("done", in_files=False)
    for text in everywhere(staged(*landed, onto="night", postponed=["e2e"])):
        assert "e2e has not passed there yet" in text
    red = LastChecks(["e2e"], ["T-001", "T-002"], "tree", failure="e2e: exit code 1", culprit="T-002")
    view = staged(*landed, red, onto="night", postponed=["e2e"])
    assert all("hguard undo T-002" in text for text in everywhere(view) if not text.startswith("## T-002"))
    assert recent_night(project, project.root, None).tally() == "2 tasks: 1 needs you, 1 done"
