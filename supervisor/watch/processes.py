"""The sandbox's process tree, and the CPU that the agent's tools use."""

from contextlib import suppress
from typing import Any, NamedTuple

from ...sandbox.linux.host import descendants


class Sample(NamedTuple):
    """CPU is in seconds, since the sample before."""

    cpu: float
    tool_cpu: float
    background_cpu: float  # of tool processes older than the moment that was asked about
    memory: int


class ProcessWatcher:
    def __init__(self, pid: int, agent_from: int, tools_from: int) -> None:
        """The depths below `pid` at which the agent begins, and its tools."""
        self._pid, self._agent_from, self._tools_from = pid, agent_from, tools_from
        self._total = self._tools = 0.0
        self._own: dict[int, float] = {}

    def sample(self, older_than: float) -> Sample:
        """`older_than` is a moment on `boot_clock`."""
        import psutil  # a session that ends at once should not wait for it

        total = tools = background = 0.0
        memory = 0
        own_by_pid = {}
        booted = psutil.boot_time()
        for process, depth in self._tree():
            with suppress(psutil.Error), process.oneshot():
                times = process.cpu_times()
                # A compiler that came and went between two samples shows only in its parent's children.
                own, reaped = times.user + times.system, times.children_user + times.children_system
                total += own + reaped
                tools += reaped
                if depth >= self._agent_from:
                    memory += process.memory_info().rss
                if depth >= self._tools_from:
                    tools += own
                    own_by_pid[process.pid] = own
                    if process.create_time() - booted < older_than:
                        background += own - self._own.get(process.pid, 0.0)
        sample = Sample(max(total - self._total, 0), max(tools - self._tools, 0), background, memory)
        self._total, self._tools, self._own = total, tools, own_by_pid
        return sample

    def _tree(self) -> list[tuple[Any, int]]:
        import psutil

        depths: dict[int, int] = {}
        tree = []
        # psutil's own list of children reads every process of the machine, which would be most of the idle cost.
        for pid in (self._pid, *descendants(self._pid)):  # parents come first
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                depths[pid] = 0 if pid == self._pid else depths.get(process.ppid(), self._tools_from) + 1
                tree.append((process, depths[pid]))
        # A tool's orphan is adopted beside the agent, which is the oldest at that depth.
        beside = [process for process, depth in tree if depth == self._agent_from]
        agent = min(beside, key=lambda process: (process.create_time(), process.pid), default=None)
        return [(p, self._tools_from if depth == self._agent_from and p is not agent else depth) for p, depth in tree]
