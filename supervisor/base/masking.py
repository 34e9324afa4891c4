"""Keeps secrets out of text and out of a terminal stream."""

import json
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from ...rules.keys import LONGEST_RUN, ORDINARY_WORDS, SHAPES, Shape, compiled, is_secret_name

MASK = b"***"
_SHORTEST_GIVEN = 6  # anything shorter would hide parts of ordinary words
_SHORTEST_GUESSED = 8
_LONGEST_LEAD = 256
# What a display puts into the middle of a secret: colours, and where it wraps, also cursor moves, padding and borders.
# A read may end inside an escape code.
_COLOURS = rb"\x1b(?:\[[0-9;:]*+(?:[mK]|\Z)|\(B|\(?\Z)"
_CODES = rb"\x1b(?:\[[0-?]*+(?:[@-~]|\Z)|\(B|\(?\Z)"
_PADDING = " \r\n│┃".encode()
_SHORTEST_WRAPPED = 16  # a shorter value could be spelled by ordinary words or lines
Spans = list[tuple[int, int]]


class Masker:
    """Hides known values, well-known key shapes and passwords in URLs. Any thread may use it."""

    def __init__(self, secrets: Iterable[str] = (), shapes: Sequence[Shape] = SHAPES) -> None:
        self._shapes = shapes
        self._known: frozenset[bytes] = frozenset()
        self._unpadded: frozenset[bytes] = frozenset()
        self.memory = _LONGEST_LEAD
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        spellings = {spelling for secret in secrets for spelling in _spellings(secret.strip())}
        self._known |= {os.fsencode(spelling) for spelling in spellings if len(spelling) >= _SHORTEST_GIVEN}
        unpadded = (secret.translate(None, _PADDING) for secret in self._known)
        self._unpadded = frozenset(secret for secret in unpadded if len(secret) >= _SHORTEST_WRAPPED)
        self.memory = max([_LONGEST_LEAD, *map(len, self._known)])

    def text(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        spans, _ = self.find(data)
        return _hide(data, spans, 0, len(data))[0].decode(errors="surrogatepass") if spans else text

    def stream(self) -> "Stream":
        return Stream(self)

    def find(self, data: bytes) -> tuple[Spans, int]:
        """Where the secrets are, and from where on more data could still make or lengthen one."""
        found = [_search(data, self._known, self._shapes, 1)]
        if b"\x1b" in data:
            found.append(_search_across(_COLOURS, b"", data, self._known, self._shapes))
        if self._unpadded:  # not the shapes, as only the end of its line tells where such a key ends
            found.append(_search_across(_CODES, _PADDING, data, self._unpadded, ()))
        return sorted(span for spans, _ in found for span in spans), min(undecided for _, undecided in found)


class Stream:
    """Masks output that comes in pieces."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._passed = b""  # the end of what has gone out, in which a lead may have begun
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        """What may be shown now. A tail that could be the start of a secret waits for the next call."""
        buffer = self._passed + self._held + data
        return self._pass(buffer, *self._masker.find(buffer))

    def flush(self) -> bytes:
        buffer = self._passed + self._held
        return self._pass(buffer, self._masker.find(buffer)[0], len(buffer))

    def _pass(self, buffer: bytes, spans: Spans, end: int) -> bytes:
        start = len(self._passed)
        shown, end = _hide(buffer, spans, start, max(start, end))
        self._passed, self._held = buffer[max(0, end - self._masker.memory) : end], buffer[end:]
        return shown


def _search(data: bytes, known: Iterable[bytes], shapes: Sequence[Shape], least_held: int) -> tuple[Spans, int]:
    spans, undecided = [], len(data)
    for secret in known:
        at = data.find(secret)
        while at >= 0:
            spans.append((at, at + len(secret)))
            at = data.find(secret, at + len(secret))
        at = data.find(secret[:least_held], max(0, len(data) - len(secret) + 1))
        while at >= 0 and not secret.startswith(data[at:]):
            at = data.find(secret[:least_held], at + 1)
        if at >= 0:
            undecided = min(undecided, at)
    for shape in shapes:
        if (at := data.find(shape.anchor)) < 0:
            continue
        candidates, is_secret = compiled(shape)
        for candidate in candidates.finditer(data, at):
            start, end = candidate.span(1)
            if end == len(data) and end - start < LONGEST_RUN:
                undecided = min(undecided, start)
            if hidden := is_secret.match(data, start, end):
                spans.append(hidden.span())
    return spans, undecided


def _search_across(
    codes: bytes, padding: bytes, data: bytes, known: Iterable[bytes], shapes: Sequence[Shape]
) -> tuple[Spans, int]:
    """As if the codes and padding were not there. Each piece between them has its own span, so that they stay."""
    joined = re.sub(codes, b"", data).translate(None, padding)
    # A line that ends in a secret's first letters must not wait for the next.
    spans, undecided = _search(joined, known, shapes, _SHORTEST_GIVEN)
    if not spans and undecided == len(joined):
        return [], len(data)
    parts = re.split(b"(%b|[%b]+)" % (codes, padding) if padding else b"(%b)" % codes, data)
    starts = [0, *accumulate(map(len, parts[::2]))]  # of each piece, in what was joined
    shifts = [0, *accumulate(map(len, parts[1::2]))]  # and how much later it is in the data
    pieces = [
        (max(first, starts[piece]) + shifts[piece], min(last, starts[piece + 1]) + shifts[piece])
        for first, last in spans
        for piece in range(bisect_right(starts, first) - 1, bisect_right(starts, last - 1))
        if starts[piece] < starts[piece + 1]
    ]
    held = undecided + shifts[bisect_right(starts, undecided, hi=len(shifts)) - 1]
    return pieces, held if len(data) - held < LONGEST_RUN else len(data)


def _hide(data: bytes, spans: Spans, start: int, end: int) -> tuple[bytes, int]:
    """data[start:end] with its spans masked, and where that ended: past `end` if a span lay across it."""
    parts: list[bytes] = []
    done = start
    for first, last in spans:
        if last > done and max(first, start) < end:
            if first >= done or not parts:
                parts += data[done:first], MASK
            done = last
    return b"".join([*parts, data[done:end]]), max(done, end)


def _spellings(secret: str) -> Iterator[str]:
    """The value itself, as JSON and a URL write it, and line by line, since a terminal changes line ends."""
    yield secret
    yield json.dumps(secret)[1:-1]
    if "://" not in secret:
        yield secret.replace("/", r"\/")  # as some write JSON
        yield re.sub(r"[ -,/:-@\[-^`{-}]", lambda match: f"%{ord(match[0]):02X}", secret)
    if "\n" in secret:
        yield secret.replace("\n", "\r\n")
        yield from (line.strip() for line in secret.splitlines() if len(line.strip()) >= 20)


def secrets_in(environ: Mapping[str, str]) -> list[str]:
    """The values of variables that look like keys, tokens, passwords or hook URLs, and passwords inside URLs."""
    found = []
    for name, value in environ.items():
        if is_secret_name(name):
            found.append(value.strip())
        if "@" in value:
            found += re.findall(r"://[^\s/:@]*:([^\s/]+)@", value)
    found = [one for one in dict.fromkeys(found) if len(one) >= _SHORTEST_GUESSED and one.lower() not in ORDINARY_WORDS]
    # A Base64 key may begin with a slash too, so only a path that exists counts as one.
    return [one for one in found if not (one[0] in "/~" and os.path.exists(os.path.expanduser(one)))]
