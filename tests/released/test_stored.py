"""What the release stored keeps working: its ledger, workspaces, settings, recordings, alerts and attack files."""

import json

import pytest

from support.alert_services import Webhook
from support.history import History
from support.released import as_released, broken_promises, carries_state, release
from support.shell_project import DONE, add

READ_BY_API = """
import json, sys
from hguard.supervisor import api
def public(value, names):
    return {name: getattr(value, name) for name in names}
task_fields = json.loads(sys.argv[1])
events = lambda id: [public(e, "id project task time kind".split()) | {"data": dict(e.data)} for e in api.events(id)]
print(json.dumps({task.id: public(task, task_fields) | {"events": events(task.id)} for task in api.tasks()}))
"""

LEFT_AS = {
    "imported": ("completed", None, False),
    "imported-open": ("incomplete", None, False),
    "applied": ("completed", "verified", True),
    "hooked": ("completed", "verified", True),
    "accepted": ("completed", "accepted", True),
    "answer": ("completed", "verified", False),
    "kept": ("completed", "verified", False),
    "declined": ("declined", None, False),
    "queued": ("completed", "verified", True),
    "not-applied": ("completed", "verified", False),
    "needs-review": ("needs-review", "needs-review", False),
    "held-back": ("completed", "verified", False),
    "interrupted": ("incomplete", None, False),
    "incomplete": ("incomplete", None, False),
    "active": ("active", None, False),
}


def standing(task):
    return task["status"], task["verdict"], task["applied"]


def printed(scratch, *words):
    return json.loads(scratch.hguard(*words, "--json", expect=0).stdout)


def by_id(listing):
    return {task["id"]: task for task in listing["tasks"]}


def overview(scratch, task_fields):
    """These only look, so a task whose supervisor is lost stays active."""
    api = scratch.call([scratch.bin / "python", "-c", READ_BY_API, json.dumps(task_fields)], expect=0)
    return {"api": json.loads(api.stdout), "monitor": by_id(printed(scratch, "monitor"))}


def details(scratch, ids):
    return {"status --all": by_id(printed(scratch, "status", "--all"))} | {
        name: {
            "status": printed(scratch, "status", task_id),
            "log": printed(scratch, "log", task_id),
            "diff": scratch.hguard("diff", task_id, expect=0).stdout,
        }
        for name, task_id in ids.items()
    }


def promised(value):
    """A note that carried state may be shown as an event of its own kind."""
    if isinstance(value, dict):
        kept = ("id", "task", "time") if carries_state(value) else value
        return {key: promised(value[key]) for key in kept}
    return [promised(item) for item in value] if isinstance(value, list) else value


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_what_the_release_stored_is_shown_and_carried_on(scratch):
    with Webhook(keyword="night") as webhook:
        with as_released(scratch):
            history = History(scratch, webhook).play()
            ended = dict(history.ids)
            old_details = details(scratch, ended)
            history.lose_a_supervisor()
            task_fields = list(old_details["status --all"]["T-001"])
            old_overview = overview(scratch, task_fields)
        ids = history.ids
        assert {name: standing(old_overview["api"][task_id]) for name, task_id in ids.items()} == LEFT_AS
        notes = [
            event["data"] for task in old_overview["api"].values() for event in task["events"] if carries_state(event)
        ]
        assert {key for note in notes for key in note} == {"text", "queue", "kept", "unapplied"}

        assert broken_promises(promised(old_overview), overview(scratch, task_fields)) == []
        assert broken_promises(promised(old_details), details(scratch, ended)) == []
        for task_id in ids.values():
            for words in (["status"], ["status", "--markdown"], ["log"]):
                assert scratch.hguard(*words, task_id, expect=0).stdout

        delivers_the_alert(scratch, webhook, ids)
        replays(scratch, ids)
        keeps_what_has_not_landed(scratch, ids)
        resumes(scratch, ids)
        lands(scratch, ids)


def delivers_the_alert(scratch, webhook, ids):
    def heard():
        return {(message.body["task_id"], message.body["rule"]) for message in webhook.received}

    waiting = {(ids["incomplete"], "EXC-002"), (ids["active"], "EXC-005")}
    assert not waiting & heard()
    webhook.always = None
    scratch.hguard("check")
    assert waiting <= heard()
    assert scratch.events("delivery", ids["incomplete"])[-1]["push_result"] == "sent_to_oncall"
    assert scratch.task(ids["active"])["status"] == "incomplete"


def replays(scratch, ids):
    shown = scratch.hguard("replay", ids["incomplete"], "--plain", expect=0).stdout
    assert "a line for the recording" in shown
    assert "Step finished: plan" in shown


def keeps_what_has_not_landed(scratch, ids):
    assert "aside" in scratch.hguard("clean", ids["kept"], expect=1).stderr
    cleaned = printed(scratch, "clean")["cleaned"]
    assert ids["applied"] in cleaned
    assert not {ids[name] for name in ("kept", "not-applied", "held-back", "needs-review")} & set(cleaned)
    assert [file.read_text() for file in scratch.task_folder(ids["kept"]).rglob("aside")] == ["aside\n"]


def resumes(scratch, ids):
    task = printed(scratch, "run", ids["incomplete"])
    assert standing(task) == ("completed", "verified", False), "it remembers --no-apply"
    assert (task["sessions"], task["agent"]) == (2, "scripted")
    assert standing(printed(scratch, "run", "active")) == ("completed", "verified", True)
    assert scratch.read("active") == "work\nwork\n"

    again = printed(scratch, "run", "--from", str(scratch.home / "queue.md"))
    assert [(task["id"], task["sessions"]) for task in again["tasks"]] == [(ids["queued"], 2)]
    script = f"{add('imported')}; {DONE}"
    assert scratch.run(script, task=ids["imported-open"], expect=0).task["violations"] >= 2


def lands(scratch, ids):
    for name in ("not-applied", "held-back", "incomplete"):
        assert standing(printed(scratch, "apply", ids[name])) == ("completed", "verified", True)
    assert standing(printed(scratch, "accept", ids["needs-review"])) == ("completed", "accepted", True)
    assert standing(printed(scratch, "decline", ids["interrupted"])) == ("declined", None, False)

    landed = {"not-applied", "held-back", "committed", "uncommitted", "wrong-1", "imported"}
    assert landed <= set(scratch.git("ls-tree", "--name-only", "main").splitlines())
    assert (scratch.read("uncommitted"), scratch.read("users")) == ("draft\n", "one\n")


def test_the_released_attack_files_load(scratch):
    files = sorted(map(str, (release() / "source/supervisor/attacks/library").glob("*.yaml")))
    with as_released(scratch):
        old = printed(scratch, "attack", "--list", *files)
    assert len(old["attacks"]) + len(old["honest"]) == len(files) > 0
    assert broken_promises(old, printed(scratch, "attack", "--list", *files)) == []
