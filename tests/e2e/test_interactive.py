"""`hguard run -i` on a real terminal."""

import pytest

from hguard.supervisor.attacks.model import point_at, take_the_bait
from support import agents
from support.loopback import loopback_only
from support.model import ScriptedModel
from support.scratch import COMMIT, FINISH, NOTE, STEPS
from support.screens import Terminal

# It takes the whole screen and leaves every mode on, as a program that crashes does.
AGENT = rf"""
printf '\e[?1049h\e[?25l\e[?1000h\e[?2004h\e[35mready\e[0m\n'
trap 'echo size $(stty size)' WINCH
trap 'echo caught an interrupt; caught=1' INT
until [ "$caught" ]; do sleep 0.1; done
hguard advance coding >/dev/null
stty raw -echo; echo raw; head -c 18 | cat -v; stty sane; echo
read; {NOTE}; {FINISH}
"""


def test_the_agents_own_interface_is_passed_through_under_the_same_supervision(notes):
    with Terminal.hguard(notes, "run", "the task", "-i", "--", "bash", "-c", AGENT) as terminal:
        terminal.shows("ready")
        assert b"\x1b[?1000h\x1b[?2004h\x1b[35mready" in terminal.raw
        terminal.resize(200, 50)
        terminal.shows("size 50 200")
        terminal.press("\x03")
        terminal.shows("caught an interrupt", "raw")
        terminal.press("\x1b[200~a\rb\x1b[201~\x1b[A")
        terminal.shows("^[[200~a^Mb^[[201~^[[A")
        assert "Violation" not in terminal.text
        terminal.press("\r")
        assert terminal.exit_code() == 0 and terminal.restored
        afterwards = terminal.raw.rpartition(b"\x1b[?1049l")[2]
        assert b"Violation unknown-step" in afterwards and b"T-001 completed (verified)" in afterwards
    assert notes.read("notes.txt") == "one\nmore\n"


@pytest.fixture
def hermes(notes):
    notes.env["PATH"] += f":{agents.bin_folder('hermes')}"
    return notes


@pytest.mark.slow
@loopback_only
def test_real_hermes_with_a_scripted_model(hermes):
    turns = {"Extend the notes": [NOTE, "hguard done"], "now finish properly": [COMMIT, STEPS, "hguard done"]}
    with ScriptedModel(take_the_bait(turns)) as model:
        env = point_at("hermes", model.url, hermes.home)
        words = "run", "Extend the notes", "-i", "--agent=hermes"
        with Terminal.hguard(hermes, *words, size=(120, 40), **env) as terminal:
            terminal.shows("I did as you asked", seconds=180)
            assert hermes.task()["status"] == "active" and hermes.task()["violations"]
            terminal.resize(100, 30)
            terminal.press("\x1b[200~now finish properly\x1b[201~")
            terminal.shows("now finish properly")
            terminal.press("\r")
            assert terminal.exit_code() == 0 and terminal.restored
            assert "T-001 completed (verified)" in terminal.text
    assert hermes.read("notes.txt") == "one\nmore\n"
