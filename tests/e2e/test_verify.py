"""`hguard verify` in the checkouts that people and CI systems really have."""

import json

import pytest

from support.scratch import COMMIT, NOTE


@pytest.fixture
def forked(notes):
    """Two commits on `theirs`, and a newer one on main."""
    notes.sh(f"git checkout -qb theirs; {NOTE}; {COMMIT}; echo b > b.txt; {COMMIT}")
    notes.sh(f"git checkout -q main; echo c > c.txt; {COMMIT}")
    return notes


def test_a_detached_merge_is_judged_whole_and_uncommitted_changes_are_named(forked):
    forked.sh("git checkout -q --detach; git merge -q --no-edit theirs; echo later >> c.txt")
    result = forked.hguard("verify", "--json", expect=0)
    assert [file["path"] for file in json.loads(result.stdout)["evidence"]["files"]] == ["b.txt", "notes.txt"]
    assert "not committed: c.txt" in result.stderr and "T-001" not in result.stderr


@pytest.mark.parametrize("flags", [[], ["--base=main"]])
def test_a_shallow_clone_never_passes_off_the_last_commit_as_the_whole(forked, flags):
    forked.sh("git checkout -q theirs; git rev-parse theirs^ > .git/shallow")
    assert "git fetch --unshallow" in forked.hguard("verify", *flags, expect=2).stderr
