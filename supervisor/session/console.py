"""The agent's terminal, from the supervisor's side: what it prints, the view that shows it, and what is typed."""

import os
import threading
from collections import deque
from collections.abc import Callable

from ...rules.stored import Event
from ...sandbox.process import Terminal
from ..agents.base import Agent, Command
from ..base.masking import Masker
from ..reports.timeline import SYMBOLS, describe
from ..store.project import TaskFolder
from ..store.recording import Recorder
from .loop import INTERRUPTED, STOPPED, Loop


class View:
    """Shows nothing. A session calls these from its main thread, `event` in the ledger's order; none may block."""

    def size(self) -> tuple[int, int]:
        """Columns and rows for the agent's terminal."""
        return 120, 40

    def open(self, project_id: str, task_id: str, controls: "Console", mask: Callable[[str], str]) -> None:
        """The task is locked, and preparation begins. `mask` hides the secrets in a text."""

    def preparing(self, what: str, done: int, total: int) -> None:
        """One stage of the preparation begins; `done` of `total` are behind it."""

    def output(self, data: bytes) -> None:
        """The agent's terminal output: secrets masked unless the session is interactive, escape codes and all."""

    def event(self, event: Event) -> None:
        """One of this task's events was recorded."""

    def close(self) -> None:
        """The run is over. Called after a crash too, and whether or not `open` was."""


_MAX_LINE = 8 * 1024 * 1024
_KEY_PAUSE = 0.15
_FLUSH_EVERY = 0.1


class Console:
    """A view steers the session with `type`, `say`, `resize` and `stop`, which may be called from any thread."""

    def __init__(self, loop: Loop, folder: TaskFolder, view: View, masker: Masker, number: int = 0) -> None:
        """`number` is the recording's, where that is not the session's."""
        self.terminal: Terminal | None = None  # while an agent is on it
        self.launching = threading.Lock()
        self.size = view.size()
        self.recorder = Recorder(folder, number or loop.task.sessions, f"{loop.task.id} {loop.task.title}", self.size)
        self._loop, self._view, self._masker = loop, view, masker
        self._stream = masker.stream()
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
        """Type one message in the agent's own way, once it is ready for input."""
        self._messages.append(text)
        self._loop.wake()

    def resize(self, columns: int, rows: int) -> None:
        self._wanted_size = (columns, rows)
        self._loop.wake()

    def stop(self, interrupted: bool = False) -> None:
        self._loop.stop(INTERRUPTED if interrupted else STOPPED)

    def attach(self, agent: Agent, interactive: bool, on_lines: Callable[[bytes], None]) -> None:
        self._agent, self._interactive, self._on_lines = agent, interactive, on_lines

    def begin(self, command: Command) -> None:
        self._recent, self._is_ready = b"", False
        self._masker.add(command.secrets)
        if command.first_input:
            self._messages.appendleft(command.first_input)

    def mark(self, event: Event) -> None:
        tone, line = describe(event) or ("quiet", "")
        if tone != "quiet":
            self.recorder.marker(f"{SYMBOLS[tone]} {line}")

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
        if not data:
            return False
        if not self._is_ready:
            self._recent = (self._recent + data)[-16384:]
            self._is_ready = self._agent.is_ready(self._recent)
        if self._interactive:
            self._view.output(data)
        if self._interactive or not self._agent.structured_output:
            self._emit(self._stream.feed(data))
        self._take_lines(data)
        return True

    def show(self, text: str) -> None:
        """A line of the adapter's, in place of raw output."""
        self._emit(self._stream.feed(text.replace("\n", "\r\n").encode(errors="replace") + b"\r\n"))

    def tend(self, terminal: Terminal) -> bool:
        """Returns whether anything was typed."""
        now, has_typed = self._loop.now, False
        if self._wanted_size != self.size:
            self.size = self._wanted_size
            terminal.resize(*self.size)
            self.recorder.resize(*self.size)
        if self._messages and not self._keys and (self._is_ready or self._agent.is_ready(self._recent)):
            text = self._messages.popleft()
            self.recorder.input(self._masker.text(text))
            self._keys.extend((part, _KEY_PAUSE) for part in self._agent.keystrokes(text))
        while self._keys and now >= self._may_type_at and self._type_next(terminal):
            has_typed = True
        if not self._is_flushed and now - self._flushed_at >= _FLUSH_EVERY:
            self.recorder.flush()
            self._is_flushed, self._flushed_at = True, now
        return has_typed

    def end(self) -> None:
        """The agent has gone: pass on what was held back."""
        self._take_lines(b"\n" if self._line else b"")
        self._emit(self._stream.flush())
        self.recorder.flush()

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
            self._on_lines(block)
        self._line += rest[: max(0, _MAX_LINE - len(self._line))]
