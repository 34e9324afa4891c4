import pytest

from support.scratch import Scratch
from support.screens import Terminal

pytestmark = pytest.mark.installed


def test_the_demo_catches_half_done_work_and_leaves_nothing(each_user):
    scratch = each_user.write({"tmp/.keep": "", ".config/hguard/config.toml": "not even TOML"}, each_user.home)
    before = sorted(scratch.home.rglob("*"))
    shown = scratch.hguard("demo", env={"TMPDIR": str(scratch.home / "tmp")}, expect=0).stdout
    story = [
        "are scripts",
        "test_negative passed",
        "[FAIL] R-2",
        "REJECTED",
        "T-001 completed",
        "Proof  checker: 2 of 2",
    ]
    places = [shown.index(words) for words in (*story, "Try next")]
    assert places == sorted(places)
    assert sorted(scratch.home.rglob("*")) == before and not scratch.processes()


def test_ctrl_c_ends_the_demo_and_leaves_nothing():
    with Scratch() as scratch, Terminal.hguard(scratch, "demo", TMPDIR=str(scratch.project)) as terminal:
        terminal.shows("Task: Fix add()")
        terminal.press("\x03")
        assert terminal.exit_code() == 130
        assert b"Traceback" not in terminal.raw
        assert not list(scratch.project.iterdir()) and not scratch.processes()
