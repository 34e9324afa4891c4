"""A scripted night of 20 tasks, and its morning. The agent is a shell script; all else is real.

To try it on a Python library whose tests pass, give a clone and its check. The clone is copied, and left as it is:

    PYTHONPATH=tests python -m support.night ~/code/library "python3 -m pytest -q --junitxml={junit}"
"""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import psutil

from support.scratch import Scratch, sop, wait_for

# Each task adds a module with one function, and a test of it. The check also runs these tests.
TASKS = {
    "price": "Add a price type (id: price)",
    "round": "Add rounding of prices (id: round, after: price)",
    "tax": "Add the sales tax (id: tax)",
    "invoice": "Add invoices with tax (id: invoice, after: tax)",
    "refund": "Add refunds of invoices (after: invoice)",
    "currency": "Add a default currency (id: currency)",
    "convert": "Add conversion to that currency (after: currency)",
    "import": "Add an importer for CSV and XML (id: import)",
    "schedule": "Add a schedule for imports (after: import)",
    "total": "Add the total of a basket (id: total, after: round)",
    "discount": "Add a discount of 20% in place of 10%",
    "stock": "Add stock levels (id: stock)",
    "reserve": "Add reservations (id: reserve, after: stock)",
    "receipt": "Add receipts (after: total, reserve)",
    **{name: f"Add {name}" for name in ("coupons", "search", "labels", "shipping", "wishlists", "reviews")},
}
PARENTS = {"round": "price", "total": "round", "reserve": "stock", "receipt": "total reserve"}
PARENTS |= {"invoice": "tax", "refund": "invoice", "convert": "currency", "schedule": "import"}
NOT_BY_MORNING = {"tax", "invoice", "refund", "currency", "convert", "import", "schedule", "discount"}
TEST = "import runpy\n\n\ndef test_{0}():\n    assert runpy.run_path('night_shop/{0}.py')['value']() == {1}\n"
RUNNER = """import pathlib, runpy, sys

for file in sorted(pathlib.Path("night_shop/tests").glob("test_*.py")):
    try:
        runpy.run_path(str(file))[file.stem]()
    except AssertionError:
        sys.exit(f"{file.stem} failed")
"""
FILES = {
    "night_shop/discount.py": "def value():\n    return 10\n",
    "night_shop/tests/test_discount.py": TEST.format("discount", 10),
    "night_shop/tests/run.py": RUNNER,
}
CHECK = "python3 -BS night_shop/tests/run.py"
AGENT = """#!/bin/bash
case $(grep -m1 -o "Add .*" ~/task || grep -m1 -o "Add .*" <<< "$HGUARD_PROMPT" | tee ~/task) in
CASES
esac
for parent in $parents; do [ -e night_shop/$parent.py ] || { echo "error: no $parent"; exit 1; }; done
again=$([ -e ~/again ] && echo yes); touch ~/again
[ $name = currency -a -z "$again" ] && { hguard ask "Should the default be EUR or USD?"; exit; }
[ $name = stock -a -z "$again" ] && { hguard heartbeat halfway; sleep 1000; }
given=20; [ $name = tax -a -n "$NIGHT" ] && given=19
printf 'def value():\\n    return %s\\n' $given > night_shop/$name.py
echo -n "TEST" > night_shop/tests/test_$name.py
git add -A; git commit -qm "Add $name"
[ $name = import ] && { hguard done --partial --summary "CSV works. XML needs a schema that I could not find."; exit; }
for step in plan execute verify; do hguard advance $step; done
hguard done --summary "Added $name.py, with a test."
"""


def play(scratch, check=None, show=lambda _: None):
    """`show` is given the report that the queue printed, and then each command of the morning."""
    titles = {name: text.partition(" (")[0] for name, text in TASKS.items()}
    cases = (f"'{title}'*) name={name} parents='{PARENTS.get(name, '')}';;" for name, title in titles.items())
    agent = AGENT.replace("CASES", "\n".join(cases)).replace("TEST", TEST.format("${name}", 20))
    scratch.write({"agent": agent}, scratch.folder)
    scratch.commit({**FILES, ".hermes.md": sop(f"{CHECK} && {check}" if check else CHECK)})
    scratch.write({"tasks.md": "".join(f"- [ ] {text}\n" for text in TASKS.values())})
    main = scratch.git("rev-parse", "HEAD")
    flags = "--onto", "night", "-j2", "--attempts=1", "--env=NIGHT", "--", str(scratch.folder / "agent")

    scratch.env["NIGHT"] = "yes"
    first = scratch.background("run", "--from", "tasks.md", *flags)
    heartbeats = "SELECT 1 FROM events WHERE kind = 'heartbeat'"
    wait_for(lambda: first.poll() is not None or _asked(scratch, heartbeats), "half of the night", limit=1800)
    assert first.poll() is None, first.log.read_text()
    for process in scratch.processes():  # as in a power cut
        with suppress(psutil.Error):
            process.kill()
    first.wait()
    assert "the queue is not running" in scratch.hguard("status", expect=0).stdout
    output = scratch.hguard("run", "--from", "tasks.md", "--resume", timeout=1800).stdout
    show(report := output[output.rindex("\n20 tasks: ") + 1 :])
    assert "test_tax failed" in report and scratch.git("rev-parse", "HEAD") == main
    assert scratch.git("status", "--porcelain") == "?? tasks.md"
    assert _added(scratch, f"{main}..night") == sorted(set(TASKS) - NOT_BY_MORNING)

    scratch.env["NIGHT"] = ""
    for _ in range(3):
        for command in re.findall(r"(?m)^(?! +agent ).*  \$ (hguard (?!diff).*)$", report):
            show(f"$ {command}")
            scratch.call(["sh", "-c", f"echo EUR | {command}"], expect=0, timeout=1800)
        report = scratch.hguard("report", expect=0).stdout
    assert report.startswith("20 tasks: 20 done\n") and "hguard apply" not in report, report
    assert _added(scratch, f"{main}..HEAD") == sorted(TASKS)
    scratch.sh(CHECK)


def _asked(scratch, query):
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{scratch.state}/ledger.db?mode=ro", uri=True)) as db:
        return db.execute(query).fetchall()
    return None


def _added(scratch, commits):
    """Once for each commit that wrote a test."""
    names = scratch.git("log", "--no-merges", "--format=", "--name-only", commits, "--", "night_shop/tests")
    return sorted(re.findall(r"test_(\w+)\.py", names))


if __name__ == "__main__":
    with Scratch() as made:
        if sys.argv[1:]:
            subprocess.run(["git", "clone", "-q", sys.argv[1], made.project], check=True)
        play(made, sys.argv[2] if sys.argv[2:] else None, print)
