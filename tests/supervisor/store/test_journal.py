from hguard.rules.events import Advanced, Ended, Note
from support.parts import SECRET


def test_a_secret_reaches_neither_the_event_nor_the_task(parts):
    parts.masker.add(["declined"])
    parts.journal.record(Ended("declined", reason=f"declined for {SECRET}"))
    assert (parts.journal.task.status, parts.journal.task.reason) == ("declined", "*** for ***")
    assert SECRET not in str(parts.project.ledger.sql("SELECT * FROM events"))


def test_a_journal_reads_and_hears_only_its_own_task(new_task):
    own, other = new_task(), new_task()
    heard, seen = [], own.project.ledger.newest_event_id()
    with own.journal.listening(lambda: heard.append(own.journal.task.step), Advanced):
        own.journal.note("mine")
        own.journal.record(Advanced("plan"))
        last = own.project.ledger.append(own.project.id, other.journal.task_id, Advanced("plan"))
    news, next_id = own.journal.since(seen)
    own.journal.record(Advanced("execute"))
    assert ([event.body for event in news], next_id) == ([Note("mine"), Advanced("plan")], last.id)
    assert heard == ["execute"]
