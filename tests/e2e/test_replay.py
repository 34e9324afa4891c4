"""Real sessions, recorded and played back."""

import json

import pytest

from support.commands import refusal
from support.scratch import FINISH, NOTE
from support.screens import Terminal

SECRET = "a-decoy-token-0123456789"


def test_every_session_is_recorded_without_secrets_and_replayed_with_its_events(notes):
    first = 'echo "key $API_TOKEN"; hguard advance coding >/dev/null; echo afterwards'
    notes.run(first, "--env=API_TOKEN", env={"API_TOKEN": SECRET}, expect=1)
    notes.run(f"echo second; {NOTE}; {FINISH}", env={"API_TOKEN": SECRET}, expect=0)
    casts = sorted(notes.task_folder().glob("recordings/*.cast"))
    assert [json.loads(cast.read_text().split("\n")[0])["version"] for cast in casts] == [2, 2]
    assert not any(SECRET in cast.read_text() for cast in casts)

    text = notes.hguard("replay", "T-001", expect=0).stdout
    order = ["agent | key ", "Violation unknown-step", "Task incomplete", "agent | second", "Task completed (verified)"]
    assert sorted(order, key=text.index) == order
    assert "afterwards" not in notes.hguard("replay", "t1", "--session=2", expect=0).stdout
    assert "has no session 3" in notes.hguard("replay", "T-001", "--session=3", expect=2).stderr

    with Terminal.hguard(notes, "replay", str(casts[0]), "--pause") as terminal:
        terminal.shows("paused", "Violation unknown-step")
        assert "Task incomplete" not in terminal.text
        terminal.press("G ")
        assert terminal.exit_code() == 0 and terminal.restored
        assert b"Task incomplete" in terminal.raw.rpartition(b"\x1b[?1049l")[2]


def test_a_recording_from_anywhere_cannot_reach_the_terminal(scratch):
    hostile = "\x1b]0;owned\x07\x1b]52;c;b3duZWQ=\x07\x1b[6n[red]"
    header = {"version": 2, "width": 999_999, "height": 999_999, "title": f"{hostile}title"}
    lines = [header, [0, "o", f"{hostile}output"], [0, "m", f"{hostile}marker"], [9999, "o", "late"]]
    scratch.write({"a.cast": "".join(json.dumps(line) + "\n" for line in lines)})
    with Terminal.hguard(scratch, "replay", "a.cast", "--idle=keep") as terminal:
        terminal.shows("[red]title", "[red]output", "[red]marker")
        terminal.press("q")
        assert terminal.exit_code() == 0 and terminal.restored
        assert not any(code in terminal.raw for code in (b"\x1b]", b"\x1b[6n", b"late"))


def test_what_is_no_tasks_id_is_completed_as_a_file(scratch):
    env = {"_HGUARD_COMPLETE": "bash_complete", "COMP_WORDS": "hguard replay a.c", "COMP_CWORD": "2"}
    assert scratch.hguard(env=env, expect=0).stdout == "file,a.c\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["T-009"], 'no task "T-009"'),
        (["missing.cast"], "missing.cast: cannot be read"),
        (["notes.txt"], "notes.txt line 1: this is no asciicast v2"),
        (["notes.txt", "--speed=nan"], "--speed nan cannot be played"),
        (["notes.txt", "--idle=5"], "is not a duration"),
    ],
)
def test_bad_input_gets_one_clear_message(notes, words, message):
    assert message in refusal(notes, "replay", *words, expect=2)
