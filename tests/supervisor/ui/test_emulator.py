import gc
import random
import tracemalloc

import pytest
from rich.cells import cell_len

from hguard.supervisor.ui.emulator import Emulator
from hguard.supervisor.ui.page import width_of
from hguard.supervisor.ui.tty import Keys


def rows(emulator):
    return ["".join(segment.text for segment in line) for line in emulator.lines(*emulator.size)]


def after(*chunks, size=(20, 4)):
    emulator = Emulator(*size)
    for chunk in chunks:
        emulator.feed(chunk)
    return rows(emulator)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("one\r\ntwo\x1b[1;2HX", ["oXe", "two"]),
        ("a\x1b]52;c;c2VjcmV0\x07b\x1b]8;;x\x1b\\c\x1bP+q544e\x1b\\d", ["abcd"]),
        ("a\x1b[>4;2mb\x1b[<uc\x1b[?1;2$pd\x1b[4:3me\x1b[?6nf\x9bg", ["abcdefg"]),
        ("shell\x1b[?1049h\x1b[Heditor", ["editor"]),
        ("shell\x1b[?1049h\x1b[Heditor\x1b[?1049l!", ["shell!"]),
        ("a\u200db\u202ec", ["abc"]),
        ("中文\x1b[2Gx", [" x文"]),
        ("中文\x1b[1Gx", ["x 文"]),
        ("1\r\n2\r\n3\x1b[2S", ["3"]),
        ("ab\x1b[scd\x1b[uX\x1b[uY", ["abYd"]),
        ("a\x1b[1;2;3Ab\x1b[9Kc", ["abc"]),
        ("a\x1b]0;never ended\nb", ["a", " b"]),
    ],
)
def test_the_screen_is_what_a_terminal_would_show_however_the_output_is_cut(output, expected):
    data = output.encode()
    assert after(data) == after(*(bytes([byte]) for byte in data)) == expected


def test_colours_are_kept():
    emulator = Emulator(20, 2)
    emulator.feed(b"\x1b[1;33ma\x1b[0;38;2;1;2;3mb\x1b[0;105mc")
    styles = [str(segment.style) for segment in emulator.lines(20, 2)[0]]
    assert styles == ["bold yellow", "#010203", "on bright_magenta"]


def test_skipping_through_a_flood_leaves_the_same_screen():
    lines = [b"\x1b[32mline\x1b[m %d\r\n" % number for number in range(9000)]
    start = b"old\r\nrows and more rows\x1b[H"
    assert after(start, b"".join(lines)) == after(start, *lines[-20:]) == ["line 8997", "line 8998", "line 8999"]


def test_a_smaller_screen_or_panel_keeps_the_latest_rows():
    emulator = Emulator(20, 10)
    emulator.feed(b"1\r\n2\r\n3")
    assert [line[0].text for line in emulator.lines(20, 2)] == ["2", "3"]
    emulator.resize(10, 5)
    assert rows(emulator) == ["1", "2", "3"]
    emulator.resize(10, 2)
    assert rows(emulator) == ["2", "3"]


def test_in_a_narrower_panel_lines_are_wrapped_and_an_interface_is_cropped():
    emulator = Emulator(20, 4)
    emulator.feed("ab\x1b[1mcd中文ef".encode())
    assert ["".join(segment.text for segment in line) for line in emulator.lines(5, 4)] == ["abcd", "中文e", "f"]
    emulator.feed(b"\x1b[1;1H")
    assert ["".join(segment.text for segment in line) for line in emulator.lines(6, 4)] == ["abcd中"]


@pytest.mark.parametrize(("start", "more"), [(b"\x1b]0;", b"x"), (b"\x1b[", b"1;"), (b"", b"\x1b7")])
def test_nothing_piles_up(start, more):
    emulator = Emulator(20, 4)
    emulator.feed(start)
    tracemalloc.start()
    for _ in range(60 if start else 5):
        emulator.feed(more * 1000)
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 40_000


def test_random_sequences_only_ever_give_printable_rows_that_fit():
    parts = [
        *"\x1b\x1b\x1b[[[]?;;0123456789 \r\n\b\t\x07\x9b\x18中한é\u0301\u200d²@ABCDHJKLMPSTXdhlmrsu",
        "\x1b[",
        "1049",
    ]
    chance = random.Random(6)
    emulator = Emulator(12, 5)
    for _ in range(2000):
        emulator.feed("".join(chance.choices(parts, k=20)).encode()[: chance.randrange(40)])
        if chance.random() < 0.05:
            emulator.resize(chance.randrange(14), chance.randrange(7))
        assert all(row.isprintable() and cell_len(row) <= emulator.size[0] for row in rows(emulator))
        emulator._is_interface = False
        assert all(width_of(line) <= 3 for line in emulator.lines(3, 50))


def test_keys_survive_being_cut_and_a_paste_is_never_keys():
    data = "j\x1b[A한\x1b[200~sy\rq\x1b[201~\x1b[6~\x1b[15~\r\x1b".encode()
    expected = ["j", "up", "한", "paste:sy\rq", "page-down", "enter", "escape"]
    for chunks in ([data], [bytes([byte]) for byte in data]):
        keys = Keys()
        assert [key for chunk in [*chunks, b""] for key in keys.feed(chunk)] == expected
