import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import reduce

import pytest

from hguard.rules.events import Advanced, Created, Violation
from hguard.rules.stored import fold
from hguard.rules.task import Task
from hguard.supervisor.store.ledger import Ledger


@pytest.fixture
def ledger(tmp_path):
    with closing(Ledger(tmp_path / "ledger.db")) as opened:
        opened.append("p", "T-001", Created("one", "one", ["a", "b"]))
        yield opened


@pytest.mark.parametrize("statement", ["DELETE FROM events", "UPDATE events SET kind = 'ended'"])
def test_events_cannot_be_changed(ledger, statement):
    with closing(sqlite3.connect(ledger.path)) as other, pytest.raises(sqlite3.IntegrityError, match="append-only"):
        other.execute(statement)


def test_a_task_is_the_fold_of_its_events_and_a_failed_transaction_leaves_none(ledger):
    ledger.append("p", "T-001", Advanced("a"))
    with pytest.raises(KeyError), ledger.transaction():
        ledger.append("p", "T-001", Violation("no-work", ""))
        raise KeyError
    task = ledger.task("p", "T-001")
    assert (task.step, task.violations) == ("b", 0)
    assert task == reduce(fold, ledger.events("p", "T-001"), Task("T-001"))
    assert ledger.tasks("another project") == []


def test_processes_that_start_together_share_one_new_ledger(tmp_path):
    code = "from hguard.supervisor.store.ledger import Ledger; import pathlib; l = Ledger(pathlib.Path(path))\n"
    code += "from hguard.rules.events import Violation\n"
    code += "for _ in range(20): l.append('p', 'T-001', Violation('no-work', ''))"
    with ProcessPoolExecutor(6) as pool:
        list(pool.map(exec, [code] * 6, [{"path": str(tmp_path / "ledger.db")}] * 6))
    with closing(Ledger(tmp_path / "ledger.db")) as ledger:
        assert ledger.task("p", "T-001").violations == 120


def test_listeners_hear_of_an_event_only_once_it_is_on_disk(ledger):
    heard = []
    ledger.listeners.append(lambda event: heard.append(event.body))
    with pytest.raises(KeyError), ledger.transaction():
        ledger.append("p", "T-001", Violation("no-work", ""))
        raise KeyError
    with ledger.transaction():
        ledger.append("p", "T-001", Advanced("a"))
        assert heard == []
    assert heard == [Advanced("a")]
