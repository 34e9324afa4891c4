"""A queue that a release began goes on, and runs nothing twice."""

import json

import pytest

from support.released import as_released
from support.shell_project import DONE, add

RELEASES = ("f300cbc", "22734b9")
FAILS_ON_B = f'case "$HGUARD_PROMPT" in *"Add bee"*) exit 1;; esac; {add("$RANDOM")}; {DONE}'


def run(scratch, script, expect):
    words = ["run", "--from", "tasks.md", "--json", "--attempts=1", "--", "bash", "-c", script]
    return json.loads(scratch.hguard(*words, expect=expect).stdout)


@pytest.mark.slow
@pytest.mark.parametrize("commit", RELEASES)
def test_a_queue_with_marks_is_carried_on(notes, commit):
    notes.commit({"tasks.md": "- [ ] Add ant (id: a)\n- [ ] Add bee (id: b, after: a)\n- [ ] Add cat (after: b)\n"})
    with as_released(notes, commit):
        run(notes, FAILS_ON_B, expect=1)
    plans = list(notes.state.glob("projects/*/queues/*/plan.json"))
    assert len(plans) == RELEASES.index(commit), "the first release kept no plan, and read no marks"
    for plan in plans:
        assert "Add cat (after: b)" in plan.read_text()
        (pending,) = json.loads(notes.hguard("status", "--json", expect=0).stdout)["pending"]
        assert (pending["title"], pending["after"], pending["waits_for"]) == ("Add cat", ["b"], "T-002")
        assert "(after: b)" not in plan.read_text()
    tasks = run(notes, f"{add('$RANDOM')}; {DONE}", expect=0)["tasks"]
    assert [(task["id"], task["status"]) for task in tasks] == [(f"T-00{n}", "completed") for n in (1, 2, 3)]
    assert tasks[0]["sessions"] == 1
