"""The agent's terminal, from the supervisor's side: what it prints, and what is typed into it."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable

from ...rules.record import refused_write
from ...rules.text import plain
from ...sandbox.terminal import Terminal
from ..agents.base import Agent
from ..store.journal import Journal
from ..store.recording import Recorder
from .loop import Loop
from .view import View

_MAX_LINE = 8 * 1024 * 1024
_KEY_PAUSE = 0.15
_FLUSH_EVERY = 0.1


class Console:
    """It is also the session's `Controls`, and those four methods may be called from any thread."""

    def __init__(self, journal: Journal, loop: Loop, view: View, agent: Agent, interactive: bool) -> None:
        self.size = view.size()
        self.on_line: Callable[[str], None] = lambda _: None
        self.on_refused_write: Callable[[str], None] = lambda _: None
        self.on_input: Callable[[], None] = lambda: None
        task = journal.task
        self.recorder = Recorder(journal.folder, task.sessions, f"{task.id} {task.title}", self.size)
        self._journal, self._loop, self._view, self._agent, self._interactive = journal, loop, view, agent, interactive
        self._wanted_size = self.size
        self._messages: deque[str] = deque()
        self._keys: deque[tuple[bytes, float]] = deque()  # each with the pause after it
        self._line = bytearray()
        self._recent = b""
        self._is_ready = False
        self._may_type_at = self._flushed_at = 0.0
        self._is_flushed = True

    def type(self, keys: bytes) -> None:
        self._keys.append((keys, 0.0))
        self._loop.wake()

    def say(self, text: str) -> None:
        self._messages.append(text)
        self._loop.wake()

    def resize(self, columns: int, rows: int) -> None:
        self._wanted_size = (columns, rows)
        self._loop.wake()

    def stop(self, interrupted: bool = False) -> None:
        self._loop.stop(interrupted)

    def begin(self, first_input: str | None) -> None:
        self._recent, self._is_ready = b"", False
        if first_input:
            self._messages.appendleft(first_input)

    @property
    def is_busy(self) -> bool:
        """Whether it has something to do sooner than the next tick."""
        return bool(self._keys) or not self._is_flushed

    def read(self, terminal: Terminal) -> bool:
        """Take what the agent has printed. Returns whether there was anything."""
        data = b""
        try:
            while len(data) < 2**17 and (more := os.read(terminal.fileno(), 2**16)):
                data += more
        except OSError:  # nothing more for now, or the sandbox is gone
            pass
        if data:
            self._take(data)
        return bool(data)

    def show(self, text: str) -> None:
        """A line of the adapter's, in place of raw output."""
        self._pass_on(text.replace("\n", "\r\n").encode(errors="replace") + b"\r\n")

    def tend(self, terminal: Terminal) -> None:
        now = self._loop.now
        if self._wanted_size != self.size:
            self.size = self._wanted_size
            terminal.resize(*self.size)
            self.recorder.resize(*self.size)
        if self._messages and not self._keys and self._takes_input():
            text = self._messages.popleft()
            self.recorder.input(self._journal.masker.text(text))
            self._keys.extend((part, _KEY_PAUSE) for part in self._agent.keystrokes(text))
        while self._keys and now >= self._may_type_at and self._type_next(terminal):
            self.on_input()
        if not self._is_flushed and now - self._flushed_at >= _FLUSH_EVERY:
            self.recorder.flush()
            self._is_flushed, self._flushed_at = True, now

    def end(self) -> None:
        """The agent has gone: pass on what was held back."""
        self._take_lines(b"\n" if self._line else b"")
        self._emit(self._journal.masker.flush())
        self.recorder.flush()

    def _takes_input(self) -> bool:
        self._is_ready = self._is_ready or self._agent.is_ready(self._recent)
        return self._is_ready

    def _type_next(self, terminal: Terminal) -> bool:
        keys, pause = self._keys[0]
        try:
            written = os.write(terminal.fileno(), keys)
        except OSError:
            return False
        if written < len(keys):
            self._keys[0] = (keys[written:], pause)
        else:
            self._keys.popleft()
            self._may_type_at = self._loop.now + pause
        return True

    def _take(self, data: bytes) -> None:
        if not self._is_ready:
            self._recent = (self._recent + data)[-16384:]
            self._takes_input()
        if self._interactive:
            self._view.output(data)
        if self._interactive or not self._agent.structured_output:
            self._pass_on(data)
        self._take_lines(data)

    def _pass_on(self, data: bytes) -> None:
        self._emit(self._journal.masker.feed(data))

    def _emit(self, masked: bytes) -> None:
        if masked:
            self.recorder.output(masked)
            self._is_flushed = False
            if not self._interactive:
                self._view.output(masked)

    def _take_lines(self, data: bytes) -> None:
        finished, newline, rest = data.rpartition(b"\n")
        if newline:
            block, self._line = bytes(self._line) + finished, bytearray()
            self._read_block(block)
        self._line += rest[: max(0, _MAX_LINE - len(self._line))]

    def _read_block(self, block: bytes) -> None:
        # An agent with hooks reports its tools' results there, and its prose may quote anything.
        if not self._agent.has_hooks and b".md" in block and (b"Read-only" in block or b"busy" in block):
            for name in filter(None, map(refused_write, plain(block.decode(errors="replace")).split("\n"))):
                self.on_refused_write(name)
        if not self._interactive and type(self._agent).read_line is not Agent.read_line:
            for line in block.decode(errors="replace").split("\n"):
                self.on_line(line.rstrip("\r"))
