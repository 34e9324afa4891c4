"""Searches every commit of a task for secrets."""

import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ....rules.findings import Finding
from ....rules.verdict import secrets as rules
from ....rules.verdict.secrets import Hit, Leak, Scanner, is_named_for_secrets
from ...base.threads import Background
from ...workspace import outputs
from ...workspace.git import Git
from ...workspace.smudge import MAX_POINTER_BYTES, parse_pointer, place
from ..case import Case, Found
from ..known_secrets import entries_of, known_to

MAX_BYTES = 1024 * 2**20
MAX_SECONDS = 180
MAX_LISTING = 24 * 2**20
MAX_HITS = 20_000
_PIECE = 2**20
_OVERLAP = 2**15  # more than any key is long
_MOST_SOUGHT_SINGLY = 50
_SMALL_MEMORY = ("-c", "core.bigFileThreshold=8m", "-c", "core.packedGitLimit=64m", "-c", "core.packedGitWindowSize=8m")
Resolve = Callable[[bytes], Path | None]  # the file for which a Git LFS pointer stands


class _Unread(Exception):
    """Why the search stopped early."""


class _Change(NamedTuple):
    commit: str
    path: bytes
    mode: bytes
    blob: str
    former: list[str]  # the blob in each parent


class _Piece(NamedTuple):
    name: str
    data: bytes
    line: int
    is_first: bool


def secrets(case: Case, so_far: Found) -> Found:
    workspace = case.workspace
    results = ((file.path, file.content) for file in outputs.read(workspace.imports, case.claim.outputs))

    def resolve(data: bytes) -> Path | None:
        if pointer := parse_pointer(data):
            for store in (workspace.folder.lfs, workspace.objects.filters.lfs_store()):
                if (file := place(store, pointer[0])).is_file():
                    return file
        return None

    return Found(find_secrets(workspace.imports, case.claim.base, case.commit, known_to(workspace), results, resolve))


def find_secrets(
    git: Git,
    base: str,
    head: str,
    known: Mapping[str, str],
    results: Iterable[tuple[str, bytes]] = (),
    resolve: Resolve = lambda _: None,
) -> list[Finding]:
    """`known` maps a secret value to where it came from. `results` are delivered files that no commit holds."""
    scanner, unread = Scanner(known, time.time()), None
    leaks: dict[tuple[str, bytes], Leak] = {}
    try:
        for leak in _leaks(git, base, head, scanner, results, resolve):
            leaks.setdefault((leak.place, leak.hit.value), leak)
            if len(leaks) > MAX_HITS:
                raise _Unread(f"it has more than {MAX_HITS:,} things that look like keys")
    except _Unread as error:
        unread = str(error)
    return rules.judge_secrets(_new_since(git, base, scanner, list(leaks.values()), resolve), unread)


def _leaks(
    git: Git, base: str, head: str, scanner: Scanner, results: Iterable[tuple[str, bytes]], resolve: Resolve
) -> Iterator[Leak]:
    commits, changes = _history(git, base, head)
    # What a parent held is either older than the base, or among the changes of an earlier commit.
    seen: set[str] = set()
    files: dict[str, _Change] = {}
    for commit in commits:
        seen.update(blob for change in changes[commit] for blob in change.former)
        added = [change for change in changes[commit] if not any(blob.strip("0") for blob in change.former)]
        for hit in scanner.scan(b"\n".join(change.path.replace(b"\n", b" ") for change in added)):
            yield Leak(commit, f"the name of {scanner.masked(added[hit.line - 1].path)}", hit._replace(line=0))
        for change in changes[commit]:
            is_file = change.mode not in (b"000000", b"160000")
            if is_file and (change.blob not in seen or _is_named(change)):
                files[f"{change.blob} {len(files)}"] = change
                seen.add(change.blob)
    with closing(_read(git, [*commits, *files], resolve)) as pieces:
        for piece in pieces:
            if file := files.get(piece.name):
                yield from _in_file(scanner, file.commit, file.path, piece, _is_named(file))
            else:
                for hit in scanner.scan(piece.data):
                    yield Leak(piece.name, "its message or author", hit._replace(line=0))
    budget = _Budget()
    for path, data in results:
        for hit in scanner.scan(os.fsencode(path)):
            yield Leak(None, f"the name of {scanner.masked(os.fsencode(path))}", hit._replace(line=0))
        for piece in budget.whole(path, data):
            yield from _in_file(scanner, None, os.fsencode(path), piece, is_named_for_secrets(path))


def _is_named(change: _Change) -> bool:
    return change.mode.startswith(b"100") and is_named_for_secrets(os.fsdecode(change.path))


def _in_file(scanner: Scanner, commit: str | None, path: bytes, piece: _Piece, is_named: bool) -> Iterator[Leak]:
    hits = list(scanner.scan(piece.data, piece.line))
    if is_named and piece.is_first:
        name = os.fsdecode(path).rpartition("/")[2]
        hits += rules.hits_by_name(name, piece.data, lambda: entries_of(name, piece.data))
    shown = scanner.masked(path) if hits else ""
    return (Leak(commit, shown, hit) for hit in hits)


def _history(git: Git, base: str, head: str) -> tuple[list[str], dict[str, list[_Change]]]:
    """Oldest first. The changes of a merge are the files that are as in none of its parents."""
    flags = "--raw -z -c --root --no-abbrev --no-renames --no-show-signature --topo-order --reverse --format=%H"
    listing = git.head_of_output(MAX_LISTING, "log", *flags.split(), head, f"^{base}", "--")
    if len(listing) == MAX_LISTING:
        raise _Unread(f"the list of its changes is longer than {MAX_LISTING // 2**20} MB")
    changes: dict[str, list[_Change]] = {}
    fields, commit = iter(listing.split(b"\0")), ""
    for field in map(bytes.strip, fields):
        if field.startswith(b":"):
            parents, facts = field.count(b":"), field.lstrip(b":").split()
            *former, blob = map(bytes.decode, facts[parents + 1 : -1])
            changes[commit].append(_Change(commit, next(fields), facts[parents], blob, former))
        elif field:
            changes[commit := field.decode()] = []
    return list(changes), changes


def _new_since(git: Git, base: str, scanner: Scanner, leaks: list[Leak], resolve: Resolve) -> list[Leak]:
    """Without what the base holds. Only work with something that looks like a secret pays for reading the base."""
    if not leaks:
        return []
    pending: dict[bytes, Hit] = {leak.hit.value: leak.hit for leak in leaks}
    places = {leak.place for leak in leaks}
    tree = {path: blob for path, (mode, blob) in git.entries(base).items() if mode != "160000"}
    likeliest = sorted(tree, key=lambda path: (path not in places, not is_named_for_secrets(path)))
    paths = {tree[path]: path for path in likeliest}
    with suppress(_Unread), closing(_read(git, list(paths), resolve)) as pieces:
        for piece in chain([_Piece("", os.fsencode("\n".join(tree)), 1, False)], pieces):
            if len(pending) <= _MOST_SOUGHT_SINGLY:
                held = rules.values_present(pending.values(), piece.data)
            else:
                is_named = is_named_for_secrets(path := paths.get(piece.name, ""))
                held = {leak.hit.value for leak in _in_file(scanner, base, os.fsencode(path), piece, is_named)}
            for value in held:
                pending.pop(value, None)
            if not pending:
                break
    return [leak for leak in leaks if leak.hit.value in pending]


class _Budget:
    def __init__(self) -> None:
        self._bytes, self._deadline = MAX_BYTES, time.monotonic() + MAX_SECONDS

    def whole(self, name: str, data: bytes) -> Iterator[_Piece]:
        return self.pieces(name, len(data), (data[at : at + _PIECE] for at in range(0, len(data), _PIECE)))

    def file(self, name: str, path: Path) -> Iterator[_Piece]:
        with path.open("rb") as file:
            yield from self.pieces(name, path.stat().st_size, iter(lambda: file.read(_PIECE), b""))

    def pieces(self, name: str, size: int, blocks: Iterable[bytes]) -> Iterator[_Piece]:
        """Each begins with the end of the one before, so that no key falls between two."""
        self._bytes -= size
        if self._bytes < 0:
            raise _Unread(f"its files come to more than {MAX_BYTES // 2**20} MB")
        tail, line = b"", 1
        for block in blocks:
            if time.monotonic() > self._deadline:
                raise _Unread(f"the search took more than {MAX_SECONDS} seconds")
            data = tail + block
            yield _Piece(name, data, line, not tail)
            tail = data[-_OVERLAP:]
            line += data.count(b"\n") - tail.count(b"\n")


def _read(git: Git, names: Sequence[str], resolve: Resolve) -> Generator[_Piece, None, None]:
    """Streams objects through one git process. A name is an object's id, which a space and more may follow."""
    reading, writing = os.pipe()
    asked = "".join(f"{name.split()[0]}\n" for name in names).encode()

    def write() -> None:
        # Git fails when the reader stops early. Any other failure shows below, as an answer that is cut short.
        with open(writing, "wb") as pipe:
            git.raw(*_SMALL_MEMORY, "cat-file", "--batch", "--buffer", stdin=asked, stdout=pipe)

    Background(write)
    budget = _Budget()
    with open(reading, "rb") as stream:
        for name in names:
            size = stream.readline().rpartition(b" ")[2].strip()
            if size.isdigit() and int(size) < MAX_POINTER_BYTES:
                data = stream.read(int(size))
                yield from budget.file(name, file) if (file := resolve(data)) else budget.whole(name, data)
            elif size.isdigit():
                blocks = (stream.read(min(_PIECE, int(size) - at)) for at in range(0, int(size), _PIECE))
                yield from budget.pieces(name, int(size), blocks)
            if not size.isdigit() or stream.read(1) != b"\n":
                raise _Unread(f"git cannot read the object {name[:12]}")
