"""A scripted checker: one shell script for each phase."""

import json

from support.scratch import sop

ADDS = """cat > $HGUARD_HIDDEN/test_add.py <<'END'
from calc import add

def test_sums():
    assert all(add(a, b) == a + b for a in range(-9, 9) for b in range(-9, 9)), "hidden-marker"
END
hguard require "add() gives the sum of any two numbers" --quote "fix add" \
  --run 'python3 -m pytest -q -p no:cacheprovider "$HGUARD_HIDDEN/test_add.py"'
"""
TASK = "Please fix add in calc.py"

# A project that needs no test runner: the work is words in notes.txt.
FRUIT = "List apples and pears in notes.txt"
APPLES, PEARS = "echo apples >> notes.txt", "echo pears >> notes.txt"


def with_checker(scratch, specify=ADDS, review="", appeal="", end="hguard done"):
    """Defines the agent "checker". Each phase runs its script, and then `end`."""
    phases = f"specify) {specify}\n;; review) {review}\n;; appeal) {appeal}\n;;"
    command = ["bash", "-c", f"case $HGUARD_PHASE in {phases} esac\n{end}"]
    return scratch.config(f"[agents.checker]\ncommand = {json.dumps(command)}\n")


def with_fruit(scratch, files=(), **phases):
    scratch.commit({"notes.txt": "bread\n", ".hermes.md": sop(None), **dict(files)})
    return with_checker(scratch, **{"specify": wants("apples"), **phases})


def wants(word, flags="", quote=None, test=None):
    """Shell that writes one hidden test for the fruit project, and registers it."""
    test = test or f"echo hidden-marker; grep -q {word} notes.txt"
    return (
        f"cat > $HGUARD_HIDDEN/{word}.sh <<'END'\n{test}\nEND\n"
        f"hguard require 'It lists {word}' --quote '{quote or word}' --run 'sh $HGUARD_HIDDEN/{word}.sh' {flags}\n"
    )


def check(scratch, script, *flags, task=FRUIT, **options):
    return scratch.run(script, "--checker=checker", *flags, task=task, **options)


def states(scratch):
    return {one["id"]: one["state"] for one in scratch.task()["evidence"]["requirements"]}


def phases(scratch):
    return [one["phase"] for one in scratch.events("phase-began")]


def printed_by_the_checker(scratch):
    """In each phase so far."""
    return printed(scratch.task_folder() / "checker")


def printed(folder):
    casts = sorted((folder / "recordings").iterdir())
    records = ([json.loads(line) for line in cast.read_text().splitlines()[1:]] for cast in casts)
    return ["".join(record[2] for record in cast if record[1] == "o").replace("\r", "") for cast in records]
