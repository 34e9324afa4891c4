"""hguard's overheads, each beside its yardstick in the same run.

    .venv/bin/python benchmarks/speed.py            the cost of a verdict: done done-60 start files baselines disk
    .venv/bin/python benchmarks/speed.py NAME...    any of those, or:
                                                    done-busy growth release gate suite workspace status crowd
    .venv/bin/python benchmarks/speed.py project FOLDER PATCH [FLAG OF RUN...]

`project` takes an application that is installed and has a .hermes.md, and a patch with a fix and its test.
`start` installs Anthropic's sandbox runtime into .tools/; that needs npm, socat and ripgrep.
"""

import itertools
import json
import os
import resource
import shlex
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from disk import held_by_ten

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from hguard.rules.formats.procedure import parse_procedure  # noqa: E402
from support.released import as_released  # noqa: E402
from support.scratch import COMMIT, FINISH, PYTEST, STEPS, Scratch, sop  # noqa: E402
from support.users import ordinary_install  # noqa: E402

RELEASE = "22734b9"  # version 0.2.0
SRT = ("@anthropic-ai/sandbox-runtime@0.0.84", "node@22.23.3")  # it wants a newer Node than Debian's


TRIVIAL = "---\nchecks: ['test -d .git']\n---\n"
# Some disks make each removal wait for them.
QUICK_REMOVAL = "find ~ -type d -name 'd[0-9]*' -not -path '*/.git/*' -prune -print0 | xargs -0 -n20 -P32 rm -rf"


def row(name, ours, yardstick="", ratio="", target=""):
    print(f"{name:<54}{ours:>10}  {yardstick:<34}{ratio:>6}  {target}".rstrip(), flush=True)


def report(name, measured, yardstick, base, target=""):
    def shown(seconds):
        return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"

    row(name, shown(measured), f"{yardstick}: {shown(base)}", f"{measured / base:.2f}x", target)


def medians(rounds, *actions):
    """Taken in turns, so that whatever else the machine does falls on all alike. The first round is a warm-up."""
    times = [[] for _ in actions]
    for _ in range(rounds + 1):
        for action, taken in zip(actions, times, strict=True):
            began = time.perf_counter()
            own_figure = action()
            taken.append(own_figure if isinstance(own_figure, float) else time.perf_counter() - began)
    return [statistics.median(taken[1:]) for taken in times]


def shop(seconds, is_busy, modules=10, functions=20):
    """A package with a test file for each module. Each test waits, as for a database, or else computes."""
    each = (seconds - 0.5) / (modules * functions)  # the rest is pytest's own
    work = f"end = time.process_time() + {each}\n    while time.process_time() < end:\n        pass"
    files = {
        ".hermes.md": sop(PYTEST),
        ".gitignore": "__pycache__/\n",
        "shop/__init__.py": "",
        "tests/conftest.py": "import time\n\nimport pytest\n\n\n@pytest.fixture\ndef order():\n"
        f"    {work if is_busy else f'time.sleep({each})'}\n    return [10, 20, 31]\n",
    }
    for name in (f"prices{number}" for number in range(modules)):
        files[f"shop/{name}.py"] = "\n\n".join(
            f"def share{n}(order, people):\n    return (sum(order) + {n}) // people\n" for n in range(functions)
        )
        files[f"tests/test_{name}.py"] = f"from shop import {name}\n" + "".join(
            f"\n\ndef test_share{n}(order):\n    assert {name}.share{n}(order, 1) == {61 + n}\n"
            for n in range(functions)
        )
    return files


FIX_WITH_A_TEST = f"""
sed -i 's|+ 0) //|+ 0) /|' shop/prices3.py
printf '\\n\\ndef test_cents(order):\\n    assert prices3.share0(order, 2) == 30.5\\n' >> tests/test_prices3.py
{COMMIT}; {STEPS}; TIMEFORMAT=figure=%R; time hguard done --summary 'Keep the cents'
"""


def figure(result):
    return float(result.stderr.partition("figure=")[2].split()[0])


def done(seconds, target, is_busy=False):
    """The agent's wait at `hguard done`. Nothing lands, so each round starts from the same base."""
    with Scratch() as scratch:
        scratch.commit(shop(seconds, is_busy))

        def verified():
            result = scratch.run(FIX_WITH_A_TEST, "--no-apply", task=f"fix {time.time()}", expect=0, timeout=600)
            findings = scratch.findings(result.task["id"])
            assert all(findings[name]["level"] == "pass" for name in ("witness", "gutting", "canary")), findings
            return figure(result)

        def bare():
            began = time.perf_counter()
            scratch.sh(PYTEST.replace("{junit}", "~/junit.xml"))
            return time.perf_counter() - began

        if seconds < 10:
            ours, theirs = medians(3, verified, bare)
        else:  # once, and beside the baseline, since both only wait
            scratch.sh("python3 -m pytest -q -p no:cacheprovider --collect-only")
            with ThreadPoolExecutor(1) as pool:
                running, theirs = pool.submit(verified), bare()
                ours = running.result()
    kind = "computes" if is_busy else "waits"
    report(f"done, for a fix with a test; the suite {kind}", ours, "one bare run", theirs, target)


def project(folder, patch, *flags, tasks=8):
    """A night on a copy of it: the fix, and then prose. The bare run is the agent's own, with its services."""
    settings = parse_procedure((folder / ".hermes.md").read_text())
    bare = " && ".join(f"({check.run})" for check in settings.checks).replace("{junit}", "/tmp/junit.xml")
    script = f"""
        set -e; TIMEFORMAT="%R %U %S"
        if [ $HGUARD_TASK = T-001 ]; then
            printf %s {shlex.quote(patch.read_text())} | git apply; {COMMIT}
            ({settings.setup or ":"}) > /dev/null
            {{ time CI=true bash -ec {shlex.quote(bare)} >&3 2>&3; }} 3>&1 2> /tmp/bare
            git reset -q --hard; git clean -fdq
        else
            echo "A note of $HGUARD_TASK." > $HGUARD_TASK.md; {COMMIT}
        fi
        {STEPS}; hguard done --summary "$(cat /tmp/bare || echo A note)"
    """
    with Scratch() as scratch:
        scratch.env["PATH"] += f":{os.environ['PATH']}"
        scratch.call(["cp", "-a", f"{folder}/.", "."], expect=0, timeout=600)
        scratch.write({"night.md": "".join(f"- Make change {number}\n" for number in range(tasks))}, scratch.home)
        night = "run", "--from", scratch.home / "night.md", "--onto", "night", "--attempts=1"
        scratch.hguard(*night, *flags, "--", "bash", "-c", script, expect=0, timeout=3600)
        findings, (once, *cpu_times) = scratch.findings(), map(float, scratch.task()["summary"].split())
        kept = scratch.state.glob("projects/*/environments/[0-9a-f]*")  # a service's first data is kept there too
        installs = sum(
            not any((one / "files" / service.name).exists() for service in settings.services) for one in kept
        )
        with closing(sqlite3.connect(scratch.state / "ledger.db")) as ledger:
            # An agent says done straight after its last step.
            query = "SELECT max(time) FROM events WHERE kind = ? GROUP BY task ORDER BY task"
            began, ended = ([at for (at,) in ledger.execute(query, [kind])] for kind in ("advanced", "verification"))
            checks = ledger.execute("SELECT time, data FROM events WHERE kind = 'check' ORDER BY id").fetchall()
    assert all(findings[name]["level"] == "pass" for name in ("witness", "gutting", "canary")), findings
    fix, *prose = (end - start for start, end in zip(began, ended, strict=True))
    report(f"{folder.name}: done, for a fix with a test", fix, "one bare run", once, "1.25x")
    report(f"{folder.name}: done, for prose alone", statistics.median(prose), "one bare run", once, "0.1x")
    runs = [(at, run) for at, data in checks if (run := json.loads(data))["state"] != "running"]
    baselines = sum((run["name"], run["run"]) == (settings.checks[0].name, "base") for _, run in runs)
    row(f"{folder.name}: baselines in a night of {tasks} tasks", baselines, target="1")
    row(f"{folder.name}: installs in that night", installs, target="at most 1")
    print(f"  The bare run took {sum(cpu_times):.0f} s of CPU. The fix's runs, in seconds after done:")
    for at, run in (one for one in runs if began[0] < one[0] < ended[0]):
        print(f"  {at - began[0] - (run['seconds'] or 0):6.1f} to {at - began[0]:6.1f}  {run['name']} ({run['run']})")


def many_files(scratch, files, more=()):
    contents = {**{f"d{n // 100}/f{n}": f"{n} " * 30 for n in range(files)}, **dict(more)}
    entries = "".join(f"M 644 inline {path}\ndata <<END\n{text}\nEND\n" for path, text in contents.items())
    commit = f"commit refs/heads/main\ncommitter a <a@example.invalid> 0 +0000\ndata 0\n{entries}"
    scratch.write({"history": commit}, scratch.home)
    # The pause and the second look keep git from reading every file again for being as young as its index.
    scratch.sh("git init -qb main; git fast-import --quiet < ~/history; git reset -q --hard; sleep 1; git status")


def cpu(action):
    """Of the programs that it runs, and of all that they wait for."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    action()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def files(count=50_000):
    """A project's first task, which takes the baseline, and then its second."""
    with Scratch() as scratch:
        many_files(scratch, count, {".hermes.md": TRIVIAL})
        clone = cpu(partial(scratch.git, "clone", "-q", "--shared", ".", "../clone"))
        for which in ("first", "next"):
            ours = cpu(partial(scratch.run, f"echo {which} > a.txt; {FINISH}", task=which, expect=0, timeout=600))
            report(f"CPU of the {which} verified run on {count:,} files", ours, "git clone --shared", clone, "3x")
        scratch.sh(QUICK_REMOVAL)


def baselines():
    with Scratch() as scratch:
        scratch.commit({**shop(0.5, False, modules=1), "tasks.md": "".join(f"- Add note {n}\n" for n in range(10))})
        script = f"echo a note > $HGUARD_TASK.txt; {FINISH}"
        scratch.hguard("run", "--from", "tasks.md", "--", "bash", "-c", script, expect=0)
        checks = [check for task in scratch.tasks() for check in scratch.events("check", task["id"])]
    taken = sum((check["run"], check["state"]) == ("base", "running") for check in checks)
    row("baselines in a queue of ten tasks", taken, target="1")


def disk():
    row("disk of ten unfinished tasks, 300 MB of node_modules", f"{held_by_ten()} MB", target="700 MB")


def growth():
    """A fix with a test, in a project of the usual size and in one with ten times the files and tests."""
    costs = []
    for scale in (1, 10):
        with Scratch() as scratch:
            many_files(scratch, 5_000 * scale, shop(0.5, False, modules=10 * scale))
            _, status, usage = os.wait4(scratch.start(FIX_WITH_A_TEST).pid, 0)
            assert status == 0
            scratch.sh(QUICK_REMOVAL)
            costs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    (usual, least), (large, most) = costs
    report("CPU of a run on 50,000 files and 2,000 tests", large, "a tenth of each", usual, "10x")
    row("its largest process", f"{most:.0f} MB", f"a tenth of each: {least:.0f} MB", f"{most / least:.2f}x", "10x")


def trivial_run(scratch):
    """An action that runs a new task each time, which is verified and lands."""
    scratch.commit({".hermes.md": TRIVIAL})
    tasks = itertools.count()
    return lambda: scratch.run(f"echo $HGUARD_TASK > a.txt; {FINISH}", task=f"task {next(tasks)}", expect=0)


def start():
    tools = ROOT / ".tools/srt"
    if not (tools / "node_modules/.bin/srt").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", tools, *SRT], check=True)
    with Scratch() as scratch:
        path = {"PATH": f"{tools}/node_modules/.bin:{scratch.env['PATH']}"}
        ours, theirs = medians(20, trivial_run(scratch), lambda: scratch.call(["srt", "true"], env=path, expect=0))
    report("a run that is verified and lands", ours, "srt true", theirs, "1.0x")


def release():
    """Both are installed from a wheel."""
    with Scratch() as new, Scratch() as old, as_released(old, RELEASE):
        new.bin = ordinary_install()
        ours, theirs = medians(30, trivial_run(new), trivial_run(old))
    report("a run that is verified and lands", ours, f"the release {RELEASE}", theirs, "1.0x")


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
    for count, rounds in ((20_000, 5), (200_000, 1)):
        with Scratch() as scratch:
            many_files(scratch, count)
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
            report(f"a workspace of {count:,} files", ours, "git clone --shared", git)


def status():
    with Scratch() as empty, Scratch() as full:
        empty.with_notes()
        task = full.with_notes().run(f"echo a > a; {FINISH}", expect=0).task
        with closing(sqlite3.connect(full.state / "ledger.db")) as ledger, ledger:
            (project,) = ledger.execute("SELECT id FROM projects").fetchone()
            for number in range(2, 10_001):
                status = "incomplete" if number % 10 == 0 else "completed"
                state = {**task, "id": f"T-{number:03d}", "status": status, "commit": None}  # landed.py has real work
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
        scratch.commit({".hermes.md": TRIVIAL})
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
    table = {
        "done": partial(done, 3, "1.6x"),
        "done-60": partial(done, 60, "1.25x"),
        **{measure.__name__: measure for measure in (start, files, baselines, disk)},
    }
    others = {measure.__name__: measure for measure in (growth, release, gate, suite, workspace, status, crowd)}
    measures = {**table, "done-busy": partial(done, 3, "", is_busy=True), **others}
    names = sys.argv[1:] or table
    if sys.argv[1:2] == ["project"] and len(sys.argv) >= 4:
        paths = (Path(path).resolve() for path in sys.argv[2:4])
        names, measures["project"] = ["project"], partial(project, *paths, *sys.argv[4:])
    if unknown := set(names) - set(measures):
        sys.exit(f"No such measure: {', '.join(sorted(unknown))}. Choose from: {' '.join(measures)}")
    row("Measure", "hguard", "Yardstick", "Ratio", "Target")
    for name in names:
        # A process each, because Linux counts this one's peak memory into that of every program it starts.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(measures[name]).result()
