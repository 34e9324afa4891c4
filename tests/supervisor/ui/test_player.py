import json
import math
import random
import tracemalloc
import unicodedata

import pytest

from hguard.rules.text import BadFile
from hguard.supervisor.ui.player import Cast, Player, transcript

HEADER = {"version": 2, "width": 60, "height": 10, "title": "Fix it"}
EVENTS = [
    [1, "o", "first\r\n"],
    [2, "m", "! Refused done: steps are open"],
    [602, "o", "second\r\n"],
    [603, "m", "✓ Task completed (verified)"],
]


@pytest.fixture
def cast(tmp_path):
    path = tmp_path / "a.cast"
    path.write_text("".join(json.dumps(line) + "\n" for line in [HEADER, *EVENTS]))
    return path


class Viewer:
    def __init__(self, path, speed=1, idle=2, pause=False):
        self.now = 0
        self.player = Player(Cast([path]), speed, idle, pause, lambda: self.now)

    def after(self, seconds, keys=()):
        for key in keys:
            self.player.press(key)
        self.now += seconds
        self.player.refresh()
        return "\n".join("".join(segment.text for segment in line) for line in self.player.frame(80, 24))


def test_each_event_comes_where_it_happened_and_silence_is_skipped(cast):
    viewer = Viewer(cast)
    assert "first" not in viewer.after(0.9)
    assert "first" in (text := viewer.after(0.2)) and "Refused" not in text
    assert "00:02 ! Refused done" in (text := viewer.after(1)) and "second" not in text
    assert "second" in (text := viewer.after(2)) and "10:02 / 10:03" in text
    assert "Task completed" in viewer.after(2) and viewer.player.ended


def test_silence_can_be_kept_and_the_speed_changed(cast):
    viewer = Viewer(cast, speed=50, idle=math.inf)
    assert "second" not in viewer.after(6)
    assert "second" not in viewer.after(2, "+")
    assert "second" in viewer.after(1.1)


def test_pausing_and_seeking(cast):
    viewer = Viewer(cast, pause=True)
    assert "paused" in (text := viewer.after(100)) and "Refused" in text and "second" not in text
    assert "Task completed" in viewer.after(100, "n") and not viewer.player.finished
    assert "second" not in (text := viewer.after(100, "p")) and "Refused" in text
    assert "first" not in viewer.after(100, ["left"])
    assert "second" in viewer.after(0, ["right"])
    assert "ended" in viewer.after(100, " ")


def test_the_sessions_of_a_task_follow_each_other_as_lines(cast):
    lines = "".join(transcript(Cast([cast, cast]))).splitlines()
    assert lines[:2] == ["00:01  agent | first", "00:02 hguard ! Refused done: steps are open"]
    assert lines[-1] == "20:07 hguard ✓ Task completed (verified)"


def test_a_recording_cut_off_in_its_last_line_still_plays(cast):
    cast.write_bytes(cast.read_bytes()[:-9])
    assert "".join(transcript(Cast([cast]))).endswith("agent | second\n")


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        (0, "", "line 1: this is no asciicast v2"),
        (0, '{"version": 3, "term": {}}', "line 1: this is no asciicast v2"),
        (0, '{"version": 2, "width": -1, "height": 5}', "line 1: this is no asciicast v2"),
        (2, '[NaN, "o", "x"]', "line 3: this is no event"),
        (2, '[1, "o", 5]', "line 3: this is no event"),
        pytest.param(2, "[" * 100_000, "line 3: this is no event", id="nested"),
    ],
)
def test_a_bad_file_is_named_with_its_line(cast, line, text, message):
    lines = cast.read_text().split("\n")
    lines[line] = text
    cast.write_text("\n".join(lines))
    with pytest.raises(BadFile, match=message):
        Cast([cast])


def test_a_damaged_file_plays_harmlessly_or_is_refused(cast):
    chance, original, outcomes = random.Random(5), cast.read_bytes(), set()
    for _ in range(300):
        at = chance.randrange(len(original))
        damage = chance.choice([b"", b"9999999", b"\\ud800", b"\\u001b[2J", b"\xff", b"-", b"e9", b"\n"])
        cast.write_bytes(original[:at] + damage + original[at + chance.randrange(2) :])
        try:
            text = Viewer(cast).after(1000) + "".join(transcript(Cast([cast])))
        except BadFile:
            outcomes.add("refused")
        else:
            outcomes.add("played")
            assert {char for char in text if unicodedata.category(char) in ("Cc", "Cf", "Cs")} == {"\n"}
    assert outcomes == {"played", "refused"}


@pytest.mark.parametrize(
    ("event", "count", "message"),
    [
        ([1, "o", "a"], 1_500_001, "1,500,000 events"),
        ([1, "m", "a"], 20_001, "20,000 markers"),
        ([1, "o", "a" * 2**21], 1, "line 2: .* up to 2 MB"),
    ],
    ids=range(3),
)
def test_a_recording_past_a_limit_is_refused(cast, event, count, message):
    cast.write_text(json.dumps(HEADER) + "\n" + (json.dumps(event) + "\n") * count)
    with pytest.raises(BadFile, match=message):
        Cast([cast])


def test_tiny_events_take_little_room_and_seeking_reaches_the_end(cast):
    events = [[1, "o", "ab"], [1, "o", "\r"]] * 10_000 + [[1, "r", "50x9"], [2, "o", "the end"]]
    cast.write_text("".join(json.dumps(line) + "\n" for line in [HEADER, *events]))
    tracemalloc.start()
    try:
        viewer = Viewer(cast)
        assert tracemalloc.get_traced_memory()[0] < 50 * len(events)
    finally:
        tracemalloc.stop()
    assert "the end" in viewer.after(0, "G")
