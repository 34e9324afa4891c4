import codecs

import pytest

from hguard.rules.text import BadFile, decode

TEXT = "任务 a\n😀\n"
MARKED = {
    "utf-8": codecs.BOM_UTF8,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}


@pytest.mark.parametrize("encoding", MARKED)
def test_a_byte_order_mark_is_honoured(encoding):
    assert decode(MARKED[encoding] + TEXT.replace("\n", "\r\n").encode(encoding), "f") == TEXT


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (codecs.BOM_UTF32_LE + TEXT.encode("utf-32-le"), "f: .*UTF-32"),
        (codecs.BOM_UTF32_BE + TEXT.encode("utf-32-be"), "f line 1: this is not UTF-8"),
        (TEXT.encode("utf-16")[:-1], "this is not UTF-8"),
        (codecs.BOM_UTF8 + b"a\nb\n\xe9", "f line 3: this is not UTF-8"),
        (b"\x7fELF\0\0", "f: this is binary"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_remedy(raw, message):
    with pytest.raises(BadFile, match=f"{message}.* Save the file as UTF-8"):
        decode(raw, "f")
