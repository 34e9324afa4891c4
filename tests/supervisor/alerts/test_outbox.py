import subprocess
import sys
import time
from email.utils import formatdate

import pytest

from hguard.rules.events import Alert
from hguard.supervisor.alerts import channels
from hguard.supervisor.alerts import courier as outbox
from hguard.supervisor.alerts.channels import Outcome
from hguard.supervisor.alerts.settings import load_alerting
from hguard.supervisor.base.errors import MachineError
from support.alert_services import SERVICES, DingTalk, Feishu, Slack, Webhook, WeCom, eventually

DELIVER = """
import os, pathlib, sys
from hguard.supervisor.alerts import courier, settings
from hguard.supervisor.store.ledger import Ledger
courier = courier.Courier(Ledger(pathlib.Path(sys.argv[1])), settings.load_alerting({}, os.environ))
print(flush=True)
sys.stdin.read()
courier.close(60)
"""


def other_process(desk, environ):
    """Ready to deliver once its input is closed."""
    command = [sys.executable, "-c", DELIVER, desk.ledger.path]
    process = subprocess.Popen(command, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


@pytest.fixture
def feishu():
    with Feishu() as service:
        yield service


@pytest.fixture
def later(monkeypatch):
    """Moves the outbox's clock."""

    class Clock:
        ahead, monotonic, sleep = 0, time.monotonic, time.sleep

        def time(self):
            return time.time() + self.ahead

        def __call__(self, seconds):
            self.ahead += seconds

    monkeypatch.setattr(outbox, "time", Clock())
    return outbox.time


def channel_of(service):
    return load_alerting({}, service.environ).channels[0]


def test_with_no_channel_the_ledger_still_has_the_alert(desk):
    alert = desk.alert({})
    assert desk.result(alert) == "no_channel_configured"
    assert desk.ledger.task("p", "T-001").alerts == ["EXC-001"]


def test_an_alert_and_its_rows_are_recorded_together_or_not_at_all(desk, feishu):
    desk.ledger.sql("DROP TABLE outbox")
    with pytest.raises(MachineError):
        desk.alert(feishu.environ)
    assert desk.ledger.last("p", "T-001", Alert) is None


@pytest.mark.parametrize("kind", SERVICES)
@pytest.mark.parametrize("failure", ["error", "429", "500", "reset", "endless"])
def test_a_failed_request_loses_no_alert(desk, hurried, kind, failure):
    with kind() as service:
        service.retry_after = "0"
        service.script(failure)
        desk.alert(service.environ)
        desk.deliver(service.environ)
    assert (len(service.requests), len(service.received)) == (2, 1)
    failed, sent = desk.deliveries()
    assert failed.startswith(f"queued_for_{kind.type}: ") and sent == f"sent_to_{kind.type}"


def test_a_refused_connection_loses_no_alert(desk, hurried, feishu):
    feishu.stop()
    alert = desk.alert(feishu.environ)
    courier = desk.courier(feishu.environ)
    eventually(lambda: "connection refused" in desk.result(alert))
    assert feishu.token not in desk.dump()
    feishu.start()
    courier.close(30)
    assert desk.result(alert) == "sent_to_feishu" and len(feishu.received) == 1


@pytest.mark.parametrize("failure", ["hang", "drip", "drip-headers"])
def test_a_server_that_never_finishes_is_given_up_and_loses_no_alert(desk, hurried, feishu, failure, monkeypatch):
    import requests  # noqa: F401  (so that loading it does not use up the short time limit)

    monkeypatch.setattr(channels, "TIMEOUT", 0.4)
    feishu.script(failure)
    alert = desk.alert(feishu.environ)
    desk.deliver(feishu.environ)
    assert "no answer" in desk.deliveries()[0]
    assert desk.result(alert) == "sent_to_feishu" and feishu.received


def test_a_silent_channel_holds_up_neither_another_nor_the_end_of_a_run(desk, hurried, feishu, monkeypatch):
    monkeypatch.setattr(channels, "TIMEOUT", 600)
    monkeypatch.setattr(outbox, "LEASE", 600)
    with Slack() as slack:
        environ = feishu.environ | slack.environ
        feishu.script("hang")
        alert = desk.alert(environ)
        courier = desk.courier(environ)
        eventually(lambda: feishu.requests and desk.result(alert) == "queued_for_feishu; sent_to_slack")
        courier.close(0.05)
        desk.deliver(environ)
    assert desk.result(alert) == "sent_to_feishu; sent_to_slack" and len(slack.requests) == 1


def test_an_alert_raised_later_goes_out_on_the_next_wake(desk, hurried, feishu):
    courier = desk.courier(feishu.environ)
    for count in 1, 2:
        desk.alert(feishu.environ)
        courier.wake()
        assert len(feishu.wait_for(count)) == count


@pytest.mark.parametrize(
    ("kind", "failure", "header", "pause"),
    [
        (Slack, "429", "120", 120),
        (Feishu, "429", "date", 120),
        (Slack, "429", "9" * 400, 3600),
        (DingTalk, "rate", "", 600),
        (WeCom, "rate", "", 60),
    ],
    ids=["seconds", "date", "absurd", "dingtalk", "wecom"],
)
def test_a_pause_that_the_service_asks_for_binds_every_alert_and_process(
    desk, hurried, later, kind, failure, header, pause
):
    with kind() as service:
        service.retry_after = formatdate(time.time() + pause, usegmt=True) if header == "date" else header
        service.script(failure)
        desk.alert(service.environ)
        desk.deliver(service.environ)
        desk.alert(service.environ, rule="EXC-004")
        later(pause - 20)
        desk.courier(service.environ).close(0.1)
        assert len(service.requests) == 1
        later(21)
        assert outbox.claim(desk.ledger, channel_of(service), 0)


@pytest.mark.parametrize(("kind", "a_minute"), [(Feishu, 100), (DingTalk, 20), (WeCom, 20), (Slack, 60)])
def test_a_backlog_keeps_within_the_services_rate(desk, later, kind, a_minute):
    with kind() as service, desk.ledger.transaction():
        channel = channel_of(service)
        for number in range(12):
            desk.alert(service.environ, rule=f"rule-{number}")
        times = []
        while row := outbox.upcoming(desk.ledger, channel, 0):
            later(row.due - later.time() + 0.001)
            claimed = outbox.claim(desk.ledger, channel, 0)
            times.append(claimed.tried)
            outbox.settle(desk.ledger, channel, claimed, Outcome("sent"))
    assert len(times) == 12
    assert min(map(float.__sub__, times[1:], times)) >= 60 / a_minute


def test_retries_back_off_to_a_limit_and_leave_one_event(desk, later, feishu):
    alert, channel, waits = desk.alert(feishu.environ), channel_of(feishu), []
    for number in range(10):
        outbox.settle(desk.ledger, channel, outbox.claim(desk.ledger, channel, 0), Outcome("retrying", f"try {number}"))
        waits.append(desk.ledger.sql("SELECT round(due - tried) FROM outbox")[0][0])
        later(waits[-1])
    assert waits == [1, 2, 4, 8, 16, 32, 64, 128, 240, 240]
    assert desk.deliveries() == ["queued_for_feishu: try 0"]
    assert desk.result(alert) == "queued_for_feishu: try 9"


def test_recovered_does_not_overtake_raised(desk, hurried, feishu):
    feishu.script("500", "rate", "500")
    desk.alert(feishu.environ)
    desk.alert(feishu.environ, state="recovered")
    desk.deliver(feishu.environ)
    assert [message.body["card"]["header"]["template"] for message in feishu.received] == ["red", "green"]


def test_alerts_refused_for_a_wrong_secret_arrive_once_it_is_corrected(desk, hurried, feishu):
    wrong = feishu.environ | {"HGUARD_FEISHU_SECRET": "a-wrong-secret"}
    alerts = [desk.alert(wrong) for _ in range(3)]
    desk.deliver(wrong)
    assert desk.result(alerts[0]).startswith("refused_by_feishu: code 19021") and len(feishu.requests) == 3
    desk.deliver(wrong)
    assert len(feishu.requests) == 4  # one probe, not the whole backlog
    desk.deliver(feishu.environ)
    assert {desk.result(alert) for alert in alerts} == {"sent_to_feishu"} and len(feishu.received) == 3


def test_an_alert_that_is_still_refused_after_a_week_is_given_up_openly(desk, later, feishu):
    alert, channel = desk.alert(feishu.environ), channel_of(feishu)
    later(8 * 86400)
    for outcome in Outcome("retrying", "offline"), Outcome("refused", "no such bot"):
        outbox.settle(desk.ledger, channel, outbox.claim(desk.ledger, channel, 0), outcome)
        later(86400)
    assert desk.result(alert) == desk.deliveries()[-1] == "gave_up_on_feishu: no such bot"
    assert outbox.claim(desk.ledger, channel, 0) is None


def test_a_clock_that_is_set_back_delays_nothing(desk, later, feishu):
    alert, channel = desk.alert(feishu.environ), channel_of(feishu)
    outbox.settle(desk.ledger, channel, outbox.claim(desk.ledger, channel, 0), Outcome("retrying"))
    later(-86400)
    assert outbox.claim(desk.ledger, channel, 0).alert == alert


def test_a_process_without_the_channel_leaves_its_rows_alone(desk, feishu):
    alert = desk.alert(feishu.environ)
    with Slack() as slack:
        desk.deliver(slack.environ)
    assert desk.result(alert) == "queued_for_feishu" and not slack.requests
    desk.deliver(feishu.environ)
    assert desk.result(alert) == "sent_to_feishu"


def test_processes_that_deliver_at_once_send_each_alert_once(desk):
    with Webhook() as service:
        with desk.ledger.transaction():
            alerts = [desk.alert(service.environ, rule=f"rule-{number}") for number in range(40)]
        processes = [other_process(desk, service.environ) for _ in range(3)]
        for process in processes:
            process.stdin.close()
        for process in processes:
            with process:
                assert process.wait() == 0
    assert sorted(message.body["id"] for message in service.received) == alerts
    assert desk.deliveries() == ["sent_to_webhook"] * 40


def test_an_alert_whose_sender_was_killed_goes_out_when_the_lease_ends(desk, hurried, feishu):
    feishu.script("hang")
    alert = desk.alert(feishu.environ)
    with other_process(desk, feishu.environ) as process:
        process.stdin.close()
        eventually(lambda: feishu.requests)
        process.kill()
    assert outbox.claim(desk.ledger, channel_of(feishu), time.time()) is None
    desk.ledger.sql("UPDATE outbox SET due = due - ?", outbox.LEASE)
    desk.deliver(feishu.environ)
    assert desk.result(alert) == "sent_to_feishu" and len(feishu.received) == 1


def test_a_late_failure_does_not_undo_the_success_of_another_process(desk, later, feishu):
    alert, channel = desk.alert(feishu.environ), channel_of(feishu)
    slow = outbox.claim(desk.ledger, channel, 0)
    later(channels.TIMEOUT)
    assert outbox.claim(desk.ledger, channel, later.time()) is None
    later(outbox.LEASE)
    outbox.settle(desk.ledger, channel, outbox.claim(desk.ledger, channel, 0), Outcome("sent"))
    outbox.settle(desk.ledger, channel, slow, Outcome("retrying", "no answer"))
    assert [desk.result(alert)] == desk.deliveries() == ["sent_to_feishu"]


@pytest.mark.parametrize(
    ("kind", "body"),
    [(Feishu, {"code": 9499, "msg": "too many request"}), (DingTalk, {"errcode": 130101, "errmsg": "send too fast"})],
)
def test_a_services_other_rate_error_is_no_refusal(desk, kind, body):
    with kind() as service:
        service.rate_error, service.always = (200, body), "rate"
        desk.alert(service.environ)
        desk.courier(service.environ)
        [result] = eventually(desk.deliveries)
    assert result.startswith("queued_for") and result.endswith("too many messages")


@pytest.mark.parametrize(("code", "cause"), [(660026, "too many messages in a minute"), (90030, "quota is spent")])
def test_dingtalks_limits_are_named_and_not_blamed_on_the_url(desk, code, cause):
    with DingTalk() as service:
        service.rate_error, service.always = (200, {"errcode": code, "errmsg": "?"}), "rate"
        desk.alert(service.environ)
        desk.courier(service.environ)
        [result] = eventually(desk.deliveries)
    assert result.startswith("queued_for") and cause in result


@pytest.mark.parametrize(("notify", "result"), [([], "no_channel_configured"), (["needs-you"], "queued_for_feishu")])
def test_a_notice_goes_to_a_channel_only_when_asked_for(desk, feishu, notify, result):
    alert = desk.alert(feishu.environ, {"notify": notify}, rule="needs-you", state="notice")
    assert desk.result(alert) == result
