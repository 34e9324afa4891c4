"""A folder stands in for the kernel's tree, so these show what is asked of it, and not that it obeys."""

import os
from contextlib import closing

import pytest

from hguard.sandbox.linux import limits
from hguard.sandbox.policy import Limits

GIGABYTE = 1 << 30


@pytest.fixture
def parent(tmp_path, monkeypatch):
    (parent := tmp_path / "user.slice/app.slice").mkdir(parents=True)
    (parent / "own").mkdir()
    (parent / "own/memory.max").write_text("max\n")
    (parent / "cgroup.subtree_control").write_text("cpu memory pids\n")
    read = limits.read_setting
    own = {"/proc/self/cgroup": "1:name=systemd:/other\n0::/user.slice/app.slice/own"}
    monkeypatch.setattr(limits, "_ROOT", tmp_path)
    monkeypatch.setattr(limits, "read_setting", lambda path: own.get(path) or read(path))
    return parent


def test_the_launcher_is_moved_in_and_a_kill_for_memory_ends_the_sandbox(parent, bubblewrap_box):
    (box := bubblewrap_box).change(limits=Limits(memory=GIGABYTE, processes=100))
    with box.terminal("sleep", box.mark) as terminal:
        (cgroup,) = parent.glob("hguard-*")
        written = {file.name: file.read_text() for file in cgroup.iterdir()}
        assert int(written.pop("cgroup.procs")) == terminal.own_processes()[1]
        assert written == {"memory.max": str(GIGABYTE), "memory.swap.max": "0", "pids.max": "216"}
        (cgroup / "memory.events").write_text("oom 0\noom_kill 0\n")
        assert terminal.exceeded is None
        (cgroup / "memory.events").write_text("oom 1\noom_kill 1\n")
        box.wait_until(lambda: terminal.exit_code() is not None)
    assert terminal.exceeded == "It used more than 1G of memory. Allow more with --max-memory."


@pytest.mark.parametrize(("file", "text"), [("own/memory.max", "999999999"), ("cgroup.subtree_control", "cpu pids")])
def test_none_is_made_that_would_escape_hguards_own_limit_or_could_not_limit(parent, file, text):
    assert limits.limits_in_words(Limits()).endswith("kept by a cgroup")
    (parent / file).write_text(text)
    assert limits.limits_in_words(Limits()).endswith("there is no cgroup to use")


def test_only_what_a_dead_supervisor_left_is_removed(parent):
    left, used = parent / "hguard-99999999-00", parent / f"hguard-{os.getpid()}-00"
    left.mkdir()
    used.mkdir()
    with closing(limits.Limiter(Limits(), has_namespaces=True)):
        assert used.exists() and not left.exists()


def test_the_default_memory_heeds_a_limit_further_up(parent):
    (parent.parent / "memory.max").write_text(str(4 << 20))
    assert limits.memory_limit(Limits()) == 3 << 20
