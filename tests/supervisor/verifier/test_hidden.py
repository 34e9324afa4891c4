"""Hidden tests share a checkout. Its setup leaves a random mark, by which a new one is told from the old."""

import pytest

from hguard.rules.events import Requirement
from hguard.supervisor.verifier.hidden import HiddenTests, Subject


@pytest.fixture
def run(scratch, parts):
    scratch.commit({"notes.txt": "bread\n", ".hermes.md": "---\nchecks: []\nsetup: date +%N > mark\n---\n"})
    tests, runner = HiddenTests(), parts.runner

    def output(command, files=(), turn=1):
        one = Requirement("R-1", "text", "quote", command, False, False, 1)
        return tests.run(runner, Subject(parts.journal.task.base), [one], dict(files), turn)["R-1"].output

    yield output
    tests.put_away()
    assert not list(parts.folder.scratch.glob("hidden-*"))


def test_the_checkout_is_shared_without_what_a_test_added_and_is_made_anew_after_a_change(run):
    mark = run("mkdir litter; touch litter/more; cat mark")
    assert run("test ! -e litter && cat mark") == mark
    run("echo spoilt > notes.txt")
    assert run("cat notes.txt") == "bread" and run("cat mark") != mark


def test_a_result_is_used_again_only_while_nothing_has_changed(run):
    first = run("date +%N")
    assert run("date +%N") == first
    assert first not in (run("date +%N", turn=2), run("date +%N", {"new.sh": (b"", 0o644)}))
