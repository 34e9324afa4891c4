import io
import os
import re
import subprocess
import sys
import time

import pytest

from hguard.rules.stored import Event
from hguard.rules.text import Lines
from hguard.supervisor.ui.views import PlainView

REFUSAL = Event(1, "p", "T-001", 0, "refused", {"action": "done", "why": "##[error]steps are open"})


def shown(*chunks, mask=str):
    stream = io.StringIO()
    view = PlainView(stream)
    view.open("p", "T-001", None, mask)
    for chunk in chunks:
        view.event(chunk) if isinstance(chunk, Event) else view.output(chunk)
    view.close()
    lines = stream.getvalue().splitlines()
    assert all(re.match(r"\d\d:\d\d:\d\d T-001 ", line) for line in lines)
    return [line[15:] for line in lines]


@pytest.mark.parametrize(
    ("output", "line"),
    [
        (b"\x1b[1;31mred\x1b[0m\x1b]0;title\x07\r\n", "red"),
        (b"| 1%\r/ 50%\r- 100%\r\n", "- 100%"),
        (b"one\x1b[2K\x1b[1Gtwo\r\n", "two"),
        (b"wait |\b/\b-\bok\n", "wait ok"),
        ("完成 완료\n".encode(), "完成 완료"),
        (b"\xffno newline", "\ufffdno newline"),
    ],
)
def test_output_becomes_what_a_terminal_would_be_left_with_however_it_is_cut(output, line):
    assert shown(output) == shown(*(bytes([byte]) for byte in output)) == [f" agent | {line}"]


def test_repeated_lines_all_stay():
    assert len(shown(*[b"retrying\n"] * 5)) == 5


def test_the_agent_can_pass_neither_for_hguard_nor_for_the_ci_runner():
    forged = "x\r12:00:00 T-001 hguard ✓ Task completed\n::add-mask::a\u2028::error::b\x85c\n##[group]d ##vso[task.x]\n"
    *agent, own = shown(forged.encode(), REFUSAL)
    assert len(agent) == 3 and all(line.startswith(" agent | ") for line in agent)
    assert own.startswith("hguard ! Refused done")
    assert not re.search(r"##\w*\[", "".join([*agent, own]))


def test_a_secret_is_masked_in_an_event_and_where_an_escape_code_had_split_it():
    assert shown(b"sec\x1b[0mret\n", mask=lambda text: text.replace("secret", "***")) == [" agent | ***"]
    assert "steps" not in shown(REFUSAL, mask=lambda text: text.replace("steps", "***"))[0]


def test_an_unfinished_line_is_shown_without_more_output_and_only_once():
    stream = io.StringIO()
    view = PlainView(stream)
    view.output(b"Password: ")
    give_up = time.monotonic() + 30
    while not stream.getvalue() and time.monotonic() < give_up:
        time.sleep(0.05)
    assert "Password: " in stream.getvalue()
    view.output(b"\r\n")
    view.close()
    assert stream.getvalue().count("\n") == 1


def test_a_line_without_end_is_not_collected_and_a_spinner_never_becomes_lines():
    lines = Lines()
    assert sum(lines.feed(b"x" * 1000).count("x") for _ in range(100)) + len(lines.finish().strip()) == 100_000
    assert not any(lines.feed(b"\rspinning %d" % turn) for turn in range(5000))
    assert lines.unfinished() == "spinning 4999"
    assert lines.feed(b"y" * 20_000)


def test_a_reader_that_stops_reading_costs_agent_lines_but_no_event_and_no_wait():
    reading, writing = os.pipe()
    with open(writing, "w", encoding="utf-8") as stream:
        view = PlainView(stream)
        for _ in range(200):
            view.output((b"x" * 999 + b"\n") * 64)
        view.event(REFUSAL)
        reader = subprocess.Popen(["tail", "-n", "2"], stdin=reading, stdout=subprocess.PIPE, encoding="utf-8")
        view.close()
    os.close(reading)
    left_out, refusal = reader.communicate()[0].splitlines()
    assert "Left out" in left_out and "Refused done" in refusal


def test_a_closed_pipe_spoils_neither_the_session_nor_its_exit_code():
    script = (
        "import sys; from hguard.supervisor.ui.views import PlainView\n"
        "view = PlainView(sys.stdout); view.output(b'line\\n'); view.close(); print('summary')\n"
        "assert not {'rich', 'pyte'} & set(sys.modules)"
    )
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([sys.executable, "-c", script], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_stream_that_cannot_encode_a_line_still_gets_it():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    view = PlainView(stream)
    view.output("a完b\n".encode())
    view.close()
    assert stream.buffer.getvalue().endswith(b"agent | a?b\n")
