"""Running git on repositories that the agent could never write."""

from __future__ import annotations

import math
import os
import subprocess
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from ...rules.text import one_line
from ..base.errors import HguardError, MachineError

# No hook or monitor runs: once work has landed, those could call the agent's code outside any sandbox.
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.quotePath=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
)
_ENV = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    **{f"GIT_{role}_NAME": "hguard" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "hguard@localhost" for role in ("AUTHOR", "COMMITTER")},
}
_CHUNK = 1024 * 1024
NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class GitError(HguardError):
    pass


class ExportError(HguardError):
    """The workspace's commits cannot be taken in."""

    advice = ""  # for the agent alone


class TooMuchWork(ExportError):
    advice = "Take large or generated files out of your commits"


class Git(NamedTuple):
    folder: Path
    env: Mapping[str, str] = {}
    holding: Sequence[int] = ()  # locks that git keeps even if hguard is killed meanwhile

    def __call__(self, *arguments: str, stdin: bytes | IO[bytes] = b"") -> str:
        return os.fsdecode(self.raw(*arguments, stdin=stdin)).removesuffix("\n")

    def raw(self, *arguments: str, stdin: bytes | IO[bytes] = b"", stdout: IO[bytes] | int = subprocess.PIPE) -> bytes:
        with self._start(arguments, subprocess.PIPE if isinstance(stdin, bytes) else stdin, stdout) as process:
            output, errors = process.communicate(stdin if isinstance(stdin, bytes) else None)
        if process.returncode:
            message = f"git {arguments[0]} failed in {self.folder}: {one_line(os.fsdecode(errors), 600)}"
            if b"No space left" in errors or b"Out of diskspace" in errors:
                raise MachineError(f"{message} Free some disk space, then try again.")
            raise GitError(message)
        return output

    def head_of_output(self, limit: int, *arguments: str, stdin: bytes = b"") -> bytes:
        """At most `limit` bytes. A small commit can describe an enormous tree."""
        with tempfile.TemporaryFile() as asked:  # since nothing would feed a pipe while the answer is read
            asked.write(stdin)
            asked.seek(0)
            process = self._start(arguments, asked, subprocess.PIPE)
        with process:
            assert process.stdout and process.stderr
            output: bytes = process.stdout.read(limit)
            if len(output) == limit:
                process.kill()
            elif process.wait():
                raise GitError(f"git {arguments[0]} failed: {one_line(os.fsdecode(process.stderr.read()), 600)}")
        return output

    @contextmanager
    def blobs(self, limit: float = math.inf) -> Iterator[Callable[[str], bytes]]:
        """Reads any number of them with one process. One that is missing or over the limit is empty."""
        with self._start(("cat-file", "--batch=%(objectsize)"), subprocess.PIPE, subprocess.PIPE) as process:

            def read(blob: str) -> bytes:
                assert process.stdin and process.stdout
                process.stdin.write(f"{blob}\n".encode())
                process.stdin.flush()
                if not (answer := process.stdout.readline().strip()).isdigit():
                    return b""
                if (size := int(answer)) > limit:
                    for left in range(size + 1, 0, -_CHUNK):
                        process.stdout.read(min(left, _CHUNK))
                    return b""
                return process.stdout.read(size + 1)[:-1]

            yield read

    def with_env(self, env: Mapping[str, str]) -> Git:
        return self._replace(env={**self.env, **env})

    def with_patterns(self) -> Git:
        """This repository with paths read as git's patterns, which they otherwise never are."""
        return self.with_env({"GIT_LITERAL_PATHSPECS": "0"})

    def with_settings(self, settings: Mapping[str, str]) -> Git:
        words = ("'" + f"{name}={value}".replace("'", "'\\''") + "'" for name, value in settings.items())
        return self.with_env({"GIT_CONFIG_PARAMETERS": " ".join(words)})

    def succeeds(self, *arguments: str) -> bool:
        with suppress(GitError):
            self.raw(*arguments)
            return True
        return False

    def found(self, *arguments: str, stdin: bytes = b"") -> str:
        """The answer of a command that fails when it finds nothing."""
        with suppress(GitError):
            return self(*arguments, stdin=stdin)
        return ""

    def records(self, command: str, *arguments: str) -> list[str]:
        return self(command, "-z", *arguments).split("\0")[:-1]

    def entries(self, commit: str) -> dict[str, tuple[str, str]]:
        """Each path's mode and object."""
        records = (record.partition("\t") for record in self.records("ls-tree", "-r", commit))
        return {path: (facts[:6], facts.rpartition(" ")[2]) for facts, _, path in records}

    def links(self, commit: str) -> dict[str, str]:
        """Where each symbolic link leads, from the root."""
        blobs = {path: blob for path, (mode, blob) in self.entries(commit).items() if mode == "120000"}
        asked = "".join(f"{blob}\n" for blob in blobs.values()).encode()
        answers = self("cat-file", "--batch=//hguard//", stdin=asked).split("//hguard//\n")[1:] if blobs else []
        targets = zip(blobs, (answer.removesuffix("\n") for answer in answers), strict=False)
        return {path: os.path.normpath(os.path.join(os.path.dirname(path), target)) for path, target in targets}

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.succeeds("merge-base", "--is-ancestor", older, newer)

    def sizes(self, objects: Collection[str]) -> dict[str, int]:
        """Of those that are there."""
        form = "--batch-check=%(objectname) %(objectsize)"
        listed = self("cat-file", form, stdin=revisions(objects)) if objects else ""
        return {name: int(size) for name, size in map(str.split, listed.splitlines()) if size.isdecimal()}

    def has(self, *objects: str) -> bool:
        return len(self.sizes(objects)) == len(set(objects))

    def tree(self, commit: str) -> str:
        return self("rev-parse", f"{commit}^{{tree}}")

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        flags = [word for parent in parents for word in ("-p", parent)]
        return self("commit-tree", "--no-gpg-sign", *flags, tree, stdin=message.encode(errors="replace") + b"\n")

    @contextmanager
    def own_index(self, commit: str | None, scratch: Path) -> Iterator[Git]:
        """This repository with a throw-away index that holds `commit`."""
        scratch.mkdir(parents=True, exist_ok=True)
        index = scratch / f"index-{os.urandom(6).hex()}"
        git = self.with_env({"GIT_INDEX_FILE": str(index)})
        try:
            if commit:  # git takes a missing index for an empty one
                git("read-tree", commit)
            yield git
        finally:
            index.unlink(missing_ok=True)

    def amended(self, commit: str | None, entries: Mapping[str, tuple[str, str] | None], scratch: Path) -> str:
        """Its tree, with these paths' modes and objects. None removes a path."""
        nothing = ("0", "0" * len(commit or ""))
        removals_first = sorted(entries.items(), key=lambda item: item[1] is not None)
        lines = nul_separated([f"{' '.join(entry or nothing)}\t{path}" for path, entry in removals_first])
        with self.own_index(commit, scratch) as git:
            git("-c", "core.protectNTFS=false", "update-index", "--replace", "-z", "--index-info", stdin=lines)
            return git("write-tree")

    def _start(
        self, arguments: Sequence[str], stdin: IO[bytes] | int, stdout: IO[bytes] | int
    ) -> subprocess.Popen[bytes]:
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "CONFIG" in name
        }
        try:
            return subprocess.Popen(
                ["git", "-C", str(self.folder), *(word for s in _SETTINGS for word in ("-c", s)), *arguments],
                env={**inherited, **_ENV, **self.env},
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
                pass_fds=self.holding,
                start_new_session=True,  # so that a signal to hguard's group never leaves a change half made
            )
        except FileNotFoundError:
            raise MachineError("git is not installed. Install it, for example: sudo apt-get install git") from None


def revisions(wanted: Iterable[str], known: Iterable[str] = ()) -> bytes:
    return "".join([*(f"{name}\n" for name in wanted), *(f"^{name}\n" for name in known)]).encode()


def alternates(folders: Iterable[Path]) -> dict[str, str]:
    """The variable that lets one git process read more object folders. Quoted, since a path may hold a colon."""
    escaped = (str(folder).replace("\\", "\\\\").replace('"', '\\"') for folder in folders)
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(f'"{folder}"' for folder in escaped)}


def nul_separated(paths: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
