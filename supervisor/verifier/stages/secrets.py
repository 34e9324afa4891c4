"""Searches every commit of a task for secrets."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

from ....rules.findings import Finding
from ....rules.verdict import secrets as rules
from ....rules.verdict.secrets import Leak, Scanner, is_named_for_secrets
from ...base.worker import Background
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
_SMALL_MEMORY = ("-c", "core.bigFileThreshold=8m", "-c", "core.packedGitLimit=64m", "-c", "core.packedGitWindowSize=8m")
Resolve = Callable[[bytes], Path | None]  # the file for which a Git LFS pointer stands


class _Unread(Exception):
    """Why the search stopped early."""


class _File(NamedTuple):
    commit: str | None  # None for a result
    path: bytes | None  # None for the commit's own message and author
    blob: str = ""
    is_named: bool = False  # for secrets


Content = tuple[_File, IO[bytes], int]  # with its size


def secrets(case: Case, so_far: Found) -> Found:
    workspace = case.workspace
    results = ((file.path, file.content) for file in outputs.read(workspace.task_git, case.claim.outputs))

    def resolve(data: bytes) -> Path | None:
        if pointer := parse_pointer(data):
            for store in (workspace.folder.lfs, workspace.objects.filters.lfs_store()):
                if (file := place(store, pointer[0])).is_file():
                    return file
        return None

    return Found(find_secrets(workspace.task_git, case.claim.base, case.commit, known_to(workspace), results, resolve))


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
    return rules.judge_secrets(_new_since(git, base, list(leaks.values()), resolve), unread)


def _leaks(
    git: Git, base: str, head: str, scanner: Scanner, results: Iterable[tuple[str, bytes]], resolve: Resolve
) -> Iterator[Leak]:
    added, files = _history(git, base, head)
    yield from _in_names(scanner, added)
    yield from _in_contents(scanner, _read(git, files, resolve))
    delivered = list[_File]()

    def contents() -> Iterator[Content]:
        for path, data in results:
            delivered.append(_File(None, os.fsencode(path), is_named=is_named_for_secrets(path)))
            yield delivered[-1], BytesIO(data), len(data)

    yield from _in_contents(scanner, contents())
    yield from _in_names(scanner, delivered)


def _in_names(scanner: Scanner, files: Sequence[_File]) -> Iterator[Leak]:
    names = [(file.path or b"").replace(b"\n", b" ") for file in files]
    for hit in scanner.scan(b"\n".join(names)):
        place = f"the name of {scanner.masked(names[hit.line - 1])}"
        yield Leak(files[hit.line - 1].commit, place, hit._replace(line=0))


def _in_contents(scanner: Scanner, contents: Iterable[Content]) -> Iterator[Leak]:
    for file, data, line, is_first in _pieces(contents):
        hits = list(scanner.scan(data, line))
        if file.path is None:
            yield from (Leak(file.commit, "its message or author", hit._replace(line=0)) for hit in hits)
            continue
        if file.is_named and is_first:
            name = os.fsdecode(file.path).rpartition("/")[2]
            hits += rules.hits_by_name(name, data, entries_of(name, data))
        yield from (Leak(file.commit, scanner.masked(file.path), hit) for hit in hits)


def _history(git: Git, base: str, head: str) -> tuple[list[_File], list[_File]]:
    """The new names, and what is to be read, oldest first. A merge changes the files that are as in no parent."""
    flags = "--raw -z -c --root --no-abbrev --no-renames --no-show-signature --topo-order --reverse --format=%H"
    listing = git.head_of_output(MAX_LISTING, "log", *flags.split(), head, f"^{base}", "--")
    if len(listing) == MAX_LISTING:
        raise _Unread(f"the list of its changes is longer than {MAX_LISTING // 2**20} MB")
    commits, added, files, fields = list[_File](), list[_File](), dict[object, _File](), iter(listing.split(b"\0"))
    for field in map(bytes.strip, fields):
        if field.startswith(b":"):
            parents, facts, path = field.count(b":"), field.lstrip(b":").decode().split(), next(fields)
            commit, mode, (*former, blob) = commits[-1].blob, facts[parents], facts[parents + 1 : -1]
            is_named = mode.startswith("100") and is_named_for_secrets(os.fsdecode(path))
            if not "".join(former).strip("0"):
                added.append(_File(commit, path))
            if mode not in ("000000", "160000"):
                files.setdefault((blob, is_named and path), _File(commit, path, blob, is_named))
        elif field:
            commits.append(_File(field.decode(), None, field.decode()))
    return added, [*commits, *files.values()]


def _new_since(git: Git, base: str, leaks: list[Leak], resolve: Resolve) -> list[Leak]:
    """Without what the base holds. Only work with something that looks like a secret pays for reading the base."""
    if not leaks:
        return []
    places = {leak.place for leak in leaks}
    tree = {path: blob for path, (mode, blob) in git.entries(base).items() if mode != "160000"}
    likeliest = sorted(tree, key=lambda path: (path not in places, not is_named_for_secrets(path)))
    leaks = rules.not_in(os.fsencode("\n".join(tree)), leaks)
    files = [_File(base, None, blob) for blob in dict.fromkeys(map(tree.__getitem__, likeliest))]
    with suppress(_Unread):
        for _, data, _, _ in _pieces(_read(git, files, resolve)):
            if not (leaks := rules.not_in(data, leaks)):
                break
    return leaks


def _pieces(contents: Iterable[Content]) -> Iterator[tuple[_File, bytes, int, bool]]:
    """With its first line, and whether it starts its file. Each begins with the end of the last, to split no key."""
    room, deadline = MAX_BYTES, time.monotonic() + MAX_SECONDS
    for file, stream, size in contents:
        if (room := room - size) < 0:
            raise _Unread(f"its files come to more than {MAX_BYTES // 2**20} MB")
        tail, line = b"", 1
        for start in range(0, size, _PIECE):
            if time.monotonic() > deadline:
                raise _Unread(f"the search took more than {MAX_SECONDS} seconds")
            data = tail + stream.read(min(_PIECE, size - start))
            yield file, data, line, not start
            tail = data[-_OVERLAP:]
            line += data.count(b"\n") - tail.count(b"\n")


def _read(git: Git, files: Sequence[_File], resolve: Resolve) -> Iterator[Content]:
    """Through one git process, so each must be read to its end before the next."""
    reading, writing = os.pipe()
    asked = "".join(f"{file.blob}\n" for file in files).encode()

    def write() -> None:
        # Git fails when the reader stops early. Any other failure shows below, as an answer that is cut short.
        with open(writing, "wb") as pipe:
            git.raw(*_SMALL_MEMORY, "cat-file", "--batch", "--buffer", stdin=asked, stdout=pipe)

    Background(write)
    with open(reading, "rb") as stream:
        for file in files:
            size = stream.readline().rpartition(b" ")[2].strip()
            if size.isdigit() and int(size) < MAX_POINTER_BYTES:
                stored = resolve(data := stream.read(int(size)))
                with stored.open("rb") if stored else BytesIO(data) as content:
                    yield file, content, stored.stat().st_size if stored else len(data)
            elif size.isdigit():
                yield file, stream, int(size)
            if not size.isdigit() or stream.read(1) != b"\n":
                raise _Unread(f"git cannot read the object {file.blob[:12]}")
