"""How soon an alert arrives, and what watching costs. The agents are shell scripts.

.venv/bin/python benchmarks/watching.py
"""

import statistics
import sys
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from hguard.supervisor.store.ledger import Ledger
from support.alert_services import Feishu
from support.scratch import Scratch, wait_for

ROUNDS = 5
HANGS = {
    "a silent hang": "sleep 1000",
    "a hang behind a spinner": "while :; do printf '\\r|'; sleep 0.1; done",
    "a heartbeat-only idler": "while :; do hguard heartbeat; sleep 0.5; done",
}


def lateness(script):
    """From the moment that the limit passed to the card's arrival."""
    with Scratch() as scratch, Feishu() as feishu:
        scratch.with_notes().run(script, "--stall-after=3s", env=feishu.environ)
        ledger = Ledger(scratch.state / "ledger.db")
        alert = next(event for event in ledger.since(0) if event.kind == "alert")
        assert alert.data["rule"] == "EXC-001", alert
        return arrival(feishu) - (alert.time - (alert.data["elapsed"] - alert.data["threshold"]))


def arrival(service):
    return service.wait_for(1)[0].time


def after_a_kill():
    with Scratch() as scratch, Feishu() as feishu:
        session = scratch.with_notes().start("echo ready; exec sleep 1000", env=feishu.environ)
        scratch.wait_for_output(session, "| ready")
        (agent,) = (process for process in scratch.processes() if process.name() == "sleep")
        killed = time.time()
        session.kill()
        while agent.is_running() and time.time() < killed + 10:
            time.sleep(0.005)
        return time.time() - killed, arrival(feishu) - killed


def idle_share():
    with Scratch() as scratch:
        session = scratch.with_notes().start("sleep 1000")
        time.sleep(5)
        supervisor = psutil.Process(session.pid)
        before = sum(supervisor.cpu_times()[:2])
        time.sleep(60)
        return (sum(supervisor.cpu_times()[:2]) - before) / 60


def peak_through_file_events():
    flood = "sleep 2; for d in $(seq 100); do mkdir $d; for f in $(seq 1000); do echo x > $d/$f; done; done"
    with Scratch() as scratch:
        session = scratch.with_notes().start(f"{flood}; sleep 10; echo flooded; sleep 1000")
        wait_for(lambda: "| flooded" in session.log.read_text(), limit=300)
        return int(Path(f"/proc/{session.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def report(name, times):
    print(f"{name}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s", flush=True)


if __name__ == "__main__":
    for name, script in HANGS.items():
        report(f"{name}, after its limit", [lateness(script) for _ in range(ROUNDS)])
    ended, alerted = zip(*(after_a_kill() for _ in range(ROUNDS)), strict=True)
    report("kill -9 to the agent's end", ended)
    report("kill -9 to the alert", alerted)
    print(f"the supervisor while the agent idles: {idle_share():.2%} of a core")
    print(f"its peak through 100,000 new files: {peak_through_file_events():.0f} MB")
