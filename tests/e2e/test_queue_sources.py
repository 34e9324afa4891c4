"""`--from` an issue's address, on a scripted GitHub."""

import json

import pytest

from hguard.rules.issues import issue_address
from support.github import GitHub

ADDRESS = "https://github.com/ana/notes/issues/12"


@pytest.mark.parametrize("ending", ["", "/", "#issuecomment-1", "?x=1"])
def test_an_address_is_one_however_it_is_copied(ending):
    assert str(issue_address(ADDRESS + ending)) == str(issue_address(ADDRESS.replace("//", "/") + ending)) == ADDRESS


@pytest.mark.parametrize(("source", "why"), [(ADDRESS.replace("issues", "pull"), "no address but"), (".", "a folder")])
def test_what_cannot_be_read_says_why(notes, source, why):
    assert why in notes.hguard("run", "--dry-run", "--from", source, expect=2).stderr


@pytest.mark.slow
def test_an_issue_is_read_without_its_comments(notes):
    def read(number, expect=0):
        address = f"https://github.com/owner/shop/issues/{number}"
        return notes.hguard("run", "--dry-run", "--json", "--from", address, env=github.env, expect=expect)

    with GitHub(None) as github:
        github.comment(github.open_issue("Fix the export", "It crashes.<!-- unseen -->"), "stranger", "their words")
        (task,) = json.loads(read(1).stdout)["tasks"]
        assert task["text"].startswith("#1: Fix the export\n\nIt crashes.") and "hguard" in task["text"]
        assert "unseen" not in task["text"] and "their words" not in task["text"]
        github.issues[1]["state"] = "closed"
        assert json.loads(read(1).stdout)["tasks"] == [] and "404" in read(2, expect=1).stderr
