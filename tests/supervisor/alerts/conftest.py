import pytest

from hguard.rules.events import Alert, Created, Delivery
from hguard.supervisor.alerts import courier as outbox
from hguard.supervisor.alerts.channels import SERVICES
from hguard.supervisor.alerts.courier import Courier, push_result, raise_alert
from hguard.supervisor.alerts.settings import load_alerting
from hguard.supervisor.store.ledger import Ledger


class Desk:
    """A ledger with one task, and the couriers that a test opens on it."""

    def __init__(self, folder):
        self.ledger = Ledger(folder / "state" / "ledger.db")
        self.ledger.place_project("p", folder / "shop")
        self.name_task("Fix the login page")
        self.couriers = []

    def name_task(self, title):
        self.ledger.append("p", "T-001", Created(title))

    def alert(self, environ, table=None, **changes):
        fields = {"rule": "EXC-001", "title": "stalled", "state": "raised", "detail": "No progress."}
        fields |= {"elapsed": 1260, "threshold": 1200, "last_lines": ["Thinking"], "command": "hguard stop T-001"}
        return raise_alert(self.ledger, load_alerting(table or {}, environ), "p", "T-001", Alert(**fields | changes)).id

    def courier(self, environ):
        self.couriers.append(Courier(self.ledger, load_alerting({}, environ)))
        self.couriers[-1].wake()
        return self.couriers[-1]

    def deliver(self, environ):
        self.courier(environ).close(30)

    def result(self, alert):
        return push_result(self.ledger, alert)

    def deliveries(self):
        return [event.data["push_result"] for event in self.ledger.events("p", "T-001", [Delivery])]

    def dump(self):
        return repr(self.ledger.sql("SELECT * FROM events") + self.ledger.sql("SELECT * FROM outbox"))


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    desk = Desk(tmp_path)
    yield desk
    for courier in desk.couriers:
        courier.close(0)
    desk.ledger.close()


@pytest.fixture
def hurried(monkeypatch):
    """No gaps between requests, and a short back-off."""
    monkeypatch.setattr(outbox, "FIRST_RETRY", 0.01)
    for kind, service in SERVICES.items():
        monkeypatch.setitem(SERVICES, kind, service._replace(gap=0))
