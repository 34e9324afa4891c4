"""A script stands in for gh."""

import json
from pathlib import Path

import pytest

from hguard.supervisor.base.errors import UsageError
from hguard.supervisor.tasks.queue_control import fetch, read_or_refuse, source_name

ADDRESS = "https://github.example/ana/notes/issues/12"


@pytest.fixture
def gh(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(script):
        (tmp_path / "gh").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/asked\n{script}\n')
        (tmp_path / "gh").chmod(0o755)
        return tmp_path / "asked"

    return install


@pytest.mark.parametrize("ending", ["", "/", "#issuecomment-1", "?x=1"])
def test_an_issue_is_read_by_its_address_without_its_comments(gh, ending):
    issue = {"number": 12, "title": "Fix the export", "body": "It crashes.", "state": "OPEN", "labels": []}
    asked, given = gh(f"echo '{json.dumps(issue)}'"), Path(ADDRESS + ending)
    assert [item.text for item in read_or_refuse(given, fetch(given)).items] == ["#12: Fix the export\n\nIt crashes."]
    assert asked.read_text() == f"issue view {ADDRESS} --json number,title,body,state,labels,url\n"
    assert source_name(given) == ADDRESS


def test_what_cannot_be_fetched_says_why(gh, tmp_path):
    with pytest.raises(UsageError, match="Install it"):
        fetch(Path(ADDRESS))
    gh("echo 'Could not resolve to an issue' >&2; exit 1")
    with pytest.raises(UsageError, match="Could not resolve to an issue"):
        fetch(Path(ADDRESS))
    with pytest.raises(UsageError, match="no address but a GitHub issue's"):
        fetch(Path("https://github.example/ana/notes/pull/12"))
    with pytest.raises(UsageError, match="is a folder"):
        read_or_refuse(tmp_path)
