import os

import pytest

from hguard.supervisor.store.ledger import Ledger


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in {"NO_COLOR", "FORCE_COLOR", "COLUMNS"} & set(os.environ):
        monkeypatch.delenv(name)
    ledger = Ledger()
    yield ledger
    ledger.close()
