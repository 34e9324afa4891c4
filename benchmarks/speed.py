"""hguard's overheads, each beside its yardstick in the same run.

    .venv/bin/python benchmarks/speed.py [start gate suite workspace status crowd]

`start` installs Anthropic's sandbox runtime into .tools/; that needs npm, socat and ripgrep.
"""

import json
import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.scratch import FINISH, Scratch  # noqa: E402

SRT = ("@anthropic-ai/sandbox-runtime@0.0.84", "node@22.23.3")  # it wants a newer Node than Debian's


def report(name, measured, yardstick, base):
    print(f"{name}: {measured * 1000:.1f} ms; {yardstick}: {base * 1000:.1f} ms; {measured / base:.2f}x", flush=True)


def medians(rounds, *actions):
    """Taken in turns, so that whatever else the machine does falls on all alike. The first round is a warm-up."""
    times = [[] for _ in actions]
    for _ in range(rounds + 1):
        for action, taken in zip(actions, times, strict=True):
            began = time.perf_counter()
            own_figure = action()
            taken.append(own_figure if isinstance(own_figure, float) else time.perf_counter() - began)
    return [statistics.median(taken[1:]) for taken in times]


def start():
    tools = ROOT / ".tools/srt"
    if not (tools / "node_modules/.bin/srt").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", tools, *SRT], check=True)
    with Scratch() as scratch:
        scratch.commit({".hermes.md": "---\nchecks: ['test -d .git']\n---\n"})
        path = {"PATH": f"{tools}/node_modules/.bin:{scratch.env['PATH']}"}
        tasks = iter(range(1000))
        ours, theirs, bare = medians(
            20,
            lambda: scratch.run(f"echo $HGUARD_TASK > a.txt; {FINISH}", task=f"task {next(tasks)}", expect=0),
            lambda: scratch.call(["srt", "true"], env=path, expect=0),
            lambda: scratch.call(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"], expect=0),
        )
    report("a run that is verified and lands", ours, "srt true", theirs)
    print(f"bare bubblewrap: {bare * 1000:.1f} ms")


def gate():
    timer = """
import statistics, subprocess, sys, time
def timed(*argv):
    began = time.perf_counter()
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began
pairs = [(timed("hguard", "advance", f"s{n}"), timed(sys.executable, "-c", "pass")) for n in range(29)]
print("figures", *(statistics.median(times) for times in zip(*pairs)))
"""
    with Scratch() as scratch:
        steps = ", ".join(f"s{number}" for number in range(30))
        scratch.commit({".hermes.md": f"---\nsteps: [{steps}]\n---\n", "timer.py": timer})
        bare = scratch.home / "bare"  # with nothing in site-packages to slow its start
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
        said = scratch.run(f"{bare}/bin/python timer.py", "--lend", bare).stderr
    ours, python = map(float, said.partition("figures")[2].split()[:2])
    report("hguard advance", ours, "python -c pass", python)


def suite():
    """Some of this repository's tests of the rules, timed by the shell that runs them."""
    files = " ".join(f"rules/test_{name}.py" for name in ("procedure", "evidence", "lists", "doubts"))
    timed = f"TIMEFORMAT=figure=%R; time {sys.executable} -m pytest -q -p no:cacheprovider {files} > /dev/null"
    with Scratch() as scratch:
        for name in ("rules", "support"):
            shutil.copytree(ROOT / "tests" / name, scratch.project / name)
        scratch.commit(
            {
                "pytest.ini": "[pytest]\npythonpath = .\naddopts = -k 'not soul'\n",
                ".hermes.md": "---\nchecks: []\n---\n",
            }
        )

        def figure(result):
            return float(result.stderr.partition("figure=")[2].split()[0])

        def unsupervised(script):
            return figure(scratch.call(["bash", "-c", script], expect=0))

        ours, plain, warm = medians(
            40,
            lambda: figure(scratch.run(timed, "--lend", ROOT)),
            lambda: unsupervised(f"rm -rf */__pycache__; {timed}"),  # as in any new clone
            lambda: unsupervised(timed),
        )
    report("a test suite under supervision", ours, "unsupervised", plain)
    report("the same", ours, "unsupervised, with the bytecode of an earlier run", warm)


def workspace():
    for files, rounds in ((20_000, 5), (200_000, 1)):
        with Scratch() as scratch:
            entries = "".join(f"M 644 inline d{n // 100}/f{n}\ndata <<END\n{f'{n} ' * 30}\nEND\n" for n in range(files))
            commit = f"commit refs/heads/main\ncommitter a <a@example.invalid> 0 +0000\ndata 0\n{entries}"
            scratch.write({"history": commit}, scratch.home)
            # The pause and the second look keep git from reading every file again for being as young as its index.
            scratch.sh(
                "git init -qb main; git fast-import --quiet < ~/history; git reset -q --hard; sleep 1; git status"
            )
            numbers = iter(range(1000))

            def made(scratch=scratch, numbers=numbers):
                os.sync()
                task = scratch.run("true", task=f"task {next(numbers)}").task["id"]
                with closing(sqlite3.connect(scratch.state / "ledger.db")) as ledger:
                    times = dict(ledger.execute("SELECT kind, time FROM events WHERE task = ?", [task]))
                return times["based"] - times["started"]

            def cloned(scratch=scratch, numbers=numbers):
                os.sync()
                began = time.perf_counter()
                scratch.git("clone", "-q", "--shared", ".", f"../clone-{next(numbers)}")
                return time.perf_counter() - began

            ours, git = medians(rounds, made, cloned)
            report(f"a workspace of {files:,} files", ours, "git clone --shared", git)


def status():
    with Scratch() as empty, Scratch() as full:
        empty.with_notes()
        task = full.with_notes().run(f"echo a > a; {FINISH}", expect=0).task
        with closing(sqlite3.connect(full.state / "ledger.db")) as ledger, ledger:
            (project,) = ledger.execute("SELECT id FROM projects").fetchone()
            for number in range(2, 10_001):
                state = {**task, "id": f"T-{number:03d}", "status": "incomplete" if number % 10 == 0 else "completed"}
                ledger.execute(
                    "INSERT INTO tasks VALUES (?, ?, ?, ?, ?)",
                    [project, number, state["status"], number * 100, json.dumps(state)],
                )
            events = ((project, f"T-{n // 100 + 1:03d}", '{"note": "a sign of life"}') for n in range(1_000_000))
            ledger.executemany("INSERT INTO events VALUES (NULL, ?, ?, 0, 'heartbeat', ?)", events)
        for flags in ([], ["--json"]):
            ours, base = medians(
                20, *(lambda s=s, flags=flags: s.call(["hguard", "status", *flags], expect=0) for s in (full, empty))
            )
            report(f"{' '.join(['hguard status', *flags])}, 10,000 tasks", ours, "an empty ledger", base)


def crowd():
    """No agent works until all 50 are running."""
    with Scratch() as scratch:
        scratch.commit({".hermes.md": "---\nchecks: ['test -d .git']\n---\n"})
        go = scratch.home / "go"
        go.mkdir()
        script = f"until [ -e {go}/now ]; do sleep 1; done; echo x > $HGUARD_TASK; {FINISH}"
        began = time.monotonic()
        sessions = [scratch.start(script, "--lend", go, task=f"task {number}") for number in range(50)]
        for session in sessions:
            scratch.wait_for_output(session, "Agent launched")
        (go / "now").touch()
        peak = max(os.wait4(session.pid, 0)[2].ru_maxrss for session in sessions) / 1024
        took = time.monotonic() - began
        verified = sum(task["verdict"] == "verified" for task in scratch.tasks())
        locked = sum("locked" in session.log.read_text() for session in sessions)
    print(f"50 sessions at once: {verified} verified in {took:.0f} s, {locked} lock errors, at most {peak:.0f} MB each")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (start, gate, suite, workspace, status, crowd)}
    for name in sys.argv[1:] or measures:
        # A process each, because Linux counts this one's peak memory into that of every program it starts.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(measures[name]).result()
