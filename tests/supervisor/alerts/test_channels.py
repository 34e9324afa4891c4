import sys

import pytest

from hguard.supervisor.alerts.channels import feishu_signature
from hguard.supervisor.alerts.courier import send_test_alert
from hguard.supervisor.alerts.settings import load_alerting
from support.alert_services import SERVICES, DingTalk, Feishu, Slack, Webhook, WeCom

pytestmark = pytest.mark.usefixtures("desk", "hurried")


@pytest.fixture(params=SERVICES)
def service(request):
    with request.param() as service:
        yield service


def try_channel(environ):
    [(_, ok, result)] = send_test_alert(load_alerting({}, environ))
    return ok, result


def test_feishu_signature_matches_the_published_example():
    assert feishu_signature("100", "demo") == "jquNHnVOwmDRfw+vqTIrY5dooJAgi5EcRtLsQE4wfXg="


def test_a_card_says_where_what_how_long_and_what_to_run(desk, service):
    alert = desk.alert(service.environ, last_lines=["\x1b[1mThinking\x1b[0m", "", "Run: rm -r ."])
    desk.deliver(service.environ)
    [message] = service.received
    for part in "/shop", "T-001 Fix the login page", "stalled (EXC-001)", "No progress.", "21m (limit 20m)":
        assert part in message.text
    assert "\n| Thinking\n| Run: rm -r .\n" in message.text
    assert message.text.endswith("\nRun: hguard stop T-001")
    assert [desk.result(alert)] == desk.deliveries() == [f"sent_to_{service.type}"]


def test_markup_in_a_task_name_or_the_agents_lines_arrives_as_text(desk, service):
    desk.name_task("<at id=all></at>")
    desk.alert(service.environ, last_lines=["<!channel> <@all> &lt;", '<a href="https://example.invalid">x</a>'])
    desk.deliver(service.environ)
    [message] = service.received
    assert "T-001 <at id=all></at>" in message.text
    assert "<!channel>" in message.text and "&lt;" in message.text
    assert message.mentions == []


@pytest.mark.parametrize("character", ["😀", "&", '"', "\udcff"])
def test_a_huge_alert_is_cut_to_fit_and_keeps_its_command(desk, service, character):
    huge = character * 30_000
    desk.name_task(huge)
    desk.alert(service.environ, title=huge, detail=huge, last_lines=[huge] * 12 + ["the end"])
    desk.deliver(service.environ)
    [message] = service.received
    assert "| the end" in message.text and message.text.endswith("Run: hguard stop T-001")


def test_no_secret_reaches_the_ledger_or_the_service(desk, service):
    key = "k3y-of-the-model-provider"
    environ = service.environ | {"SOME_API_KEY": key}
    service.script("echo")
    desk.alert(environ, detail=service.url, last_lines=[f"{key[:9]}\x1b[0m{key[9:]}", "." * 190 + key, service.secret])
    desk.deliver(environ)
    desk.deliver(environ)
    [message] = service.received
    assert len(desk.deliveries()) == 2
    for secret in filter(None, (service.token, service.secret, key[:9])):
        assert secret not in desk.dump() + str(message.body)


def test_a_key_in_the_tasks_title_stays_out_of_the_card(desk):
    with Webhook() as service:
        desk.name_task(f"Rotate {service.secret}")
        desk.alert(service.environ)
        desk.deliver(service.environ)
    assert service.received[0].body["task_title"] == "Rotate ***"


def test_the_webhook_gets_every_field_as_json(desk):
    with Webhook(signed=False) as service:
        alert = desk.alert(service.environ, state="recovered")
        desk.deliver(service.environ)
    body = service.received[0].body
    fields = "id time host project task_id task_title rule title state detail elapsed threshold last_lines command text"
    assert list(body) == fields.split()
    assert (body["id"], body["elapsed"], body["last_lines"]) == (alert, 1260, ["Thinking"])
    assert body["text"].startswith("hguard: T-001 recovered: stalled (EXC-001)\n")


def test_a_test_alert_arrives(service):
    assert try_channel(service.environ) == (True, f"sent_to_{service.type}")
    assert "test alert" in service.received[0].text


def test_a_wrong_url_is_reported_with_its_variable(service):
    variable = next(iter(service.environ))
    ok, result = try_channel(service.environ | {variable: service.url + "0"})
    assert not ok and variable in result and service.token not in result


@pytest.mark.parametrize("kind", [Feishu, DingTalk, Webhook])
@pytest.mark.parametrize("secret", ["", "a-wrong-secret"])
def test_a_wrong_or_missing_secret_is_reported_with_its_variable(kind, secret):
    variable = f"HGUARD_{kind.type.upper()}_SECRET"
    with kind() as service:
        ok, result = try_channel(service.environ | {variable: secret})
    assert not ok and variable in result and not service.received


@pytest.mark.parametrize("kind", [Feishu, DingTalk])
def test_a_demanded_keyword_is_sent_once_it_is_set(kind):
    with kind(keyword="告警") as service:
        ok, result = try_channel(service.environ | {f"HGUARD_{kind.type.upper()}_KEYWORD": ""})
        assert not ok and "keyword" in result
        assert try_channel(service.environ)[0]


@pytest.mark.parametrize("kind", [Feishu, DingTalk, WeCom, Slack])
def test_a_web_page_with_status_200_is_no_success(kind):
    with kind() as service:
        service.script("portal")
        ok, result = try_channel(service.environ)
    assert not ok and "confirmation" in result


def test_a_chat_bots_url_in_a_plain_webhook_is_no_success():
    with Feishu() as service:
        ok, result = try_channel({"HGUARD_WEBHOOK": service.url})
    assert not ok and "code 9499" in result


def test_a_redirect_is_not_followed():
    with Feishu() as service:
        service.script("redirect")
        ok, result = try_channel(service.environ)
    assert not ok and "redirect" in result and len(service.requests) == 1


def test_apprise_delivers_retries_and_mentions_nobody(desk):
    with Webhook(signed=False) as service:
        environ = {"HGUARD_APPRISE_URL": service.url.replace("http", "json")}
        service.script("500")
        alert = desk.alert(environ, last_lines=["@everyone <@123>"])
        desk.deliver(environ)
    assert desk.result(alert) == "sent_to_apprise" and len(service.requests) == 2
    assert "stalled" in service.received[0].text and "@everyone" not in service.received[0].text


def test_apprise_says_when_it_is_missing_or_cannot_read_the_url(monkeypatch):
    environ = {"HGUARD_APPRISE_URL": "nosuchservice://token"}
    assert "does not understand" in try_channel(environ)[1]
    monkeypatch.setitem(sys.modules, "apprise", None)
    ok, result = try_channel(environ)
    assert not ok and "hguard[apprise]" in result
