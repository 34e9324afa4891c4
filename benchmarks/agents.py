"""Real agent programs against the scripted model: a whole verified run, and how late a dead stream is noticed."""

import re
import resource
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from hguard.supervisor.attacks.model import Run
from support.agent_runs import AgentRuns
from support.agents import NAMES, bin_folder
from support.alert_services import Feishu
from support.loopback import enter_loopback_namespace
from support.model import Hang
from support.scratch import FINISH, NOTE, Scratch

REPEATS = 3
STALL_AFTER = 12


def verified_run(name: str) -> tuple[float, float]:
    """Wall and CPU seconds, the agent's start included."""
    with Scratch() as scratch:
        agent = AgentRuns(scratch.with_notes(), name)
        with agent.model([Run(NOTE), Run(FINISH)]):
            wall, cpu = time.monotonic(), children_cpu()
            agent.run("Add a note", expect=0)
            return time.monotonic() - wall, children_cpu() - cpu


def dead_stream_delay() -> float:
    """From the limit to the alert's arrival. The limit is twice stall_after, counted from Hermes's last command."""
    with Scratch() as scratch, Feishu() as feishu:
        agent = AgentRuns(scratch.with_notes(), "hermes")
        scratch.env |= feishu.environ
        with agent.model([Run("date +%s.%N"), Hang()]) as model:
            agent.run("Add a note", f"--stall-after={STALL_AFTER}s", "--attempts=1", expect=1)
        last_progress = float(re.findall(r"\d+\.\d+", model.requests[1].texts("result")[-1])[0])
        return feishu.wait_for(1, containing="EXC-001")[0].time - last_progress - 2 * STALL_AFTER


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    for name in NAMES:
        bin_folder(name)
    enter_loopback_namespace()
    for name in NAMES:
        wall, cpu = map(statistics.median, zip(*(verified_run(name) for _ in range(REPEATS)), strict=True))
        print(f"{name:9} verified run, median of {REPEATS}: {wall:.1f} s, {cpu:.1f} s of CPU", flush=True)
    delay = max(dead_stream_delay() for _ in range(REPEATS))
    print(f"hermes    dead stream, worst of {REPEATS}: alert {delay:.2f} s after the limit")
