"""The live views, as the installed `hguard` on a pseudo-terminal: delay, CPU with 50 sessions, and a flood."""

import os
import random
import statistics
import sys
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from hguard.rules.events import Note
from hguard.supervisor.store.ledger import Ledger
from hguard.supervisor.store.recording import Recorder
from support.boards import Staged
from support.scratch import Scratch
from support.screens import Terminal

LARGE = 200, 50
SESSIONS, SECONDS = 50, 30
FLOODS = {
    "lines": "yes 'PASSED tests/test_tasks.py::test_high_load 3f786850e387550fdab836ed7e6dc881'",
    "one endless line": "tr '\\0' x </dev/zero",
    "full-screen redraws": r"yes $'\e[H\e[2J\e[31mredrawn\e[m \e[9;9Hagain and again'",
}
chance = random.Random(0)


def ledger_of(scratch: Scratch) -> Ledger:
    os.environ["XDG_STATE_HOME"] = str(scratch.state.parent)
    return Ledger()


def idle(terminal: Terminal, seconds: float) -> None:
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        terminal.read(left)


def delay(terminal: Terminal, text: str, since: float) -> float:
    terminal.until(lambda: text.encode() in terminal.raw[-200_000:], text)
    return time.time() - since


def spread(delays: list[float]) -> str:
    return f"median {statistics.median(delays) * 1000:.0f} ms, worst {max(delays) * 1000:.0f} ms of {len(delays)}"


def event_delays() -> None:
    """From an event's time in the ledger until its text has reached the terminal, beside a real session."""
    with Scratch().with_notes() as scratch:
        words = "run", "task", "--", "bash", "-c", "echo ready; sleep 600"
        with (
            Terminal.hguard(scratch, *words, size=LARGE) as run,
            Terminal.hguard(scratch, "monitor", size=LARGE) as top,
        ):
            ledger = ledger_of(scratch)
            for name, terminal, other in (("dashboard", run, top), ("monitor", top, run)):
                terminal.shows("ready")
                delays = []
                for number in range(100):
                    other.read(0)
                    idle(terminal, chance.uniform(0.05, 0.25))
                    event = ledger.append(*ledger.projects(), "T-001", Note(f"{name}-{number}."))
                    delays.append(delay(terminal, event.data["text"], event.time))
                print(f"event on screen, {name}: {spread(delays)}")


def cpu_with_many_sessions(size: tuple[int, int], events_per_second: int) -> None:
    """The sessions are staged: this process writes their vitals, their events and the selected one's output."""
    with Scratch() as scratch:
        ledger = ledger_of(scratch)
        tasks = [Staged(ledger, f"project-{number // 5}", f"Task {number}") for number in range(SESSIONS)]
        recorder = Recorder(tasks[0].folder, 1, "task", (120, 40))
        with Terminal.hguard(scratch, "monitor", size=size) as terminal:
            terminal.shows(f"{SESSIONS} running")
            process = psutil.Process(terminal.process.pid)
            before, began = sum(process.cpu_times()[:2]), time.monotonic()
            for tenth in range(SECONDS * 10):
                for task in tasks[tenth % 10 :: 10]:
                    task.vitals(cpu=[round(chance.random(), 2) for _ in range(120)], quiet_for=chance.uniform(0, 50))
                if tenth % 10 < events_per_second:
                    call = {"name": "terminal", "input": "ls"}
                    kind, data = ("advanced", {"step": "plan"}) if tenth % 7 == 0 else ("tool", call)
                    chance.choice(tasks).add(kind, **data)
                if events_per_second and tenth % 5 == 0:
                    recorder.output(b"\x1b[32mPASSED\x1b[0m tests/test_tasks.py::test_%d\r\n" % tenth)
                    recorder.flush()
                idle(terminal, began + (tenth + 1) / 10 - time.monotonic())
            share = (sum(process.cpu_times()[:2]) - before) / (time.monotonic() - began)
        print(f"monitor, {SESSIONS} sessions, {size[0]}x{size[1]}, {events_per_second} events/s: {share:.1%} of a core")


def flood(name: str, command: str) -> None:
    script = f"read; echo ready; read; {command} | head -c 100000000; echo; echo drained; sleep 600"
    words = "run", "task", "--", "bash", "-c", script
    with Scratch().with_notes() as scratch, Terminal.hguard(scratch, *words, size=LARGE) as terminal:
        terminal.shows("working")
        terminal.press("mhello\r")  # loads the code for messages, which is no part of the flood's cost
        terminal.shows("ready")
        idle(terminal, 3)
        process = psutil.Process(terminal.process.pid)
        memory, delays, began = [process.memory_info().rss], [], time.monotonic()
        terminal.press("mgo\r")
        while "drained" not in terminal.text:
            idle(terminal, 0.3)
            terminal.raw, pressed = b"", time.time()
            terminal.press("s")
            delays.append(delay(terminal, "Stop T-001?", pressed))
            terminal.press("n")
            memory.append(process.memory_info().rss)
        took = time.monotonic() - began
    sizes = f"{memory[0] >> 20} MB before, {memory[len(memory) // 2] >> 20} halfway, {max(memory) >> 20} at most"
    print(f"100 MB of {name}: {took:.0f} s; supervisor {sizes}; a key answered: {spread(delays)}")


def main() -> None:
    event_delays()
    for size, events_per_second in (((80, 24), 5), (LARGE, 0), (LARGE, 5)):
        cpu_with_many_sessions(size, events_per_second)
    for name, command in FLOODS.items():
        flood(name, command)


if __name__ == "__main__":
    main()
