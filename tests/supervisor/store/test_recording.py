import json
import shutil
import tracemalloc

import pytest

from hguard.supervisor.store.project import TaskFolder
from hguard.supervisor.store.recording import Recorder, last_lines
from hguard.supervisor.ui.monitor import Follower

REFUSAL = "! Refused done: steps are open"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return TaskFolder("p", "T-001")


def read(recorder):
    header, *events = map(json.loads, recorder.path.read_bytes().splitlines())
    assert [event[0] for event in events] == sorted(event[0] for event in events)
    return header, [tuple(event[1:]) for event in events]


def test_a_session_is_asciicast_v2_with_gate_events_as_markers(folder):
    recorder = Recorder(folder, 2, "修复\x1b[2J it", (80, 24))
    recorder.output(b"a\xe4\xb8")
    recorder.output(b"\xad\xff")
    recorder.marker(REFUSAL)
    recorder.input("go on\n")
    recorder.resize(100, 30)
    recorder.close()
    header, events = read(recorder)
    assert recorder.path == folder.recordings / "002.cast"
    assert (header["version"], header["width"], header["height"], header["title"]) == (2, 80, 24, "修复 it")
    marker = ("m", "! Refused done: steps are open")
    assert events == [("o", "a"), ("o", "中\ufffd"), marker, ("i", "go on\n"), ("r", "100x30")]


def test_a_flood_fills_neither_disk_nor_memory_and_loses_neither_markers_nor_the_end(folder):
    recorder = Recorder(folder, 1, "flood", (80, 24), cap=100_000)
    tracemalloc.start()
    for number in range(5000):
        recorder.output(b"x" * 4000 + b"\r\n")
        if number % 7 == 0:
            recorder.flush()
            assert folder.screen.stat().st_size < 300_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    recorder.marker(REFUSAL)
    recorder.output(b"the end")
    recorder.close()
    events = read(recorder)[1]
    assert peak < 1_000_000 and recorder.path.stat().st_size < 200_000
    assert [text[:14] for code, text in events if code == "m"] == ["! The recordin", "! Refused done"]
    assert events[-1][1].endswith("the end")


def test_the_last_lines_are_plain_and_outlive_the_supervisor(folder):
    assert last_lines(folder, 2) == []
    recorder = Recorder(folder, 1, "t", (80, 24))
    recorder.output(b"one\r\n\x1b[31mtwo\x1b[0m\r\n\r\n1%\r99%")
    recorder.flush()
    assert last_lines(folder, 2) == ["two", "99%"]
    assert last_lines(folder, 9) == ["one", "two", "99%"]


def test_a_follower_keeps_a_full_screen_program_whole_while_the_file_is_replaced(folder, monkeypatch):
    monkeypatch.setattr("hguard.supervisor.ui.monitor._REST", 0)
    recorder, follower = Recorder(folder, 1, "t", (40, 5)), Follower(folder)
    recorder.output(b"drawn once")
    for number in range(100):
        recorder.output(b"\x1b]0;%s\x07\x1b[2;1H%d" % (b"t" * 4000, number))
        recorder.flush()
        follower.refresh()
        assert follower.emulator.lines(40, 5)[1][0].text == str(number)
    assert b"drawn once" not in folder.screen.read_bytes()
    assert [line[0].text for line in follower.emulator.lines(40, 5)] == ["drawn once", "99"]

    Recorder(folder, 2, "t", (40, 5))
    follower.refresh()
    assert follower.emulator.lines(40, 5) == []


def test_a_folder_that_cannot_be_written_costs_only_the_recording(folder):
    recorder = Recorder(folder, 1, "t", (80, 24))
    shutil.rmtree(folder.root)
    recorder.output(b"lost")
    recorder.resize(90, 20)
    recorder.marker(REFUSAL)
    recorder.close()
    assert not folder.root.exists()
