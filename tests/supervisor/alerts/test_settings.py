import subprocess
import sys
import tomllib

import pytest

from hguard.supervisor.alerts.settings import load_alerting

TOKEN = "f00dfeed-1234-5678"
URL = f"https://example.invalid/notifications/{TOKEN}"


def load(toml="", **environ):
    return load_alerting(tomllib.loads(toml), environ)


def test_nothing_is_configured_by_default():
    alerting = load(HGUARD_WEBHOOK="")
    assert (alerting.channels, alerting.notify, alerting.secrets) == ((), frozenset(), ())


def test_the_environment_overrides_one_setting_of_the_file():
    toml = (
        f'notify = ["completed"]\nfeishu = {{url = "{URL}", secret = "old"}}\nops = {{type = "slack", url = "{URL}"}}'
    )
    alerting = load(toml, HGUARD_FEISHU_SECRET="new-secret\n", HGUARD_WEBHOOK=URL)
    assert alerting.notify == {"completed"}
    assert [tuple(channel) for channel in alerting.channels] == [
        ("feishu", "feishu", URL, "new-secret", ""),
        ("ops", "slack", URL, "", ""),
        ("webhook", "webhook", URL, "", ""),
    ]
    assert set(alerting.secrets) == {URL, TOKEN, "new-secret"}
    assert TOKEN not in f"{alerting} {alerting.channels}"


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('notify = "completed"', "must be a list"),
        ('notify = ["complete"]', 'Did you mean "completed"?'),
        (f'notify = [["{URL}"]]', "unknown notice in notify"),
        (f'feishu = "{URL}"', "a table of its own"),
        (f'"{URL}" = 1', "unknown setting."),
        (f'["{URL}"]', "Rename its table"),
        (f'[[channels]]\nurl = "{URL}"', "such as [alerts.feishu]"),
        (f'[lark]\nurl = "{URL}"', 'Did you mean "feishu"?'),
        (f'[ops]\ntype = "{URL}"', "unknown type. Choose from"),
        (f'[slack]\ntype = "feishu"\nurl = "{URL}"', "Rename the table"),
        (f'[feishu]\nurl = "{URL}"\nsecrett = "{TOKEN}"', 'Did you mean "secret"?'),
        (f'[feishu]\nurl = "{URL}"\nsecret = 123', "in quotes"),
        (f'[feishu]\nsecret = "{TOKEN}"', "has no URL. Set HGUARD_FEISHU_WEBHOOK or url under [alerts.feishu]"),
        (f'[feishu]\nurl = "{TOKEN}"', "is not a web address"),
        (f'[feishu]\nurl = "https://host:{TOKEN}"', "is not a web address"),
        (f'[feishu]\nurl = "{URL} x"', "holds a space"),
        (f'[feishu]\nurl = "{URL}"\nkeyword = "{TOKEN * 9}"', "at most 60"),
        (f'[slack]\nurl = "{URL}"\nsecret = "{TOKEN}"', "signs nothing"),
        (f'[apprise]\nurl = "feishu://{TOKEN}"', "a channel of type feishu"),
    ],
)
def test_a_mistake_is_explained_without_its_value(toml, message):
    with pytest.raises(ValueError) as raised:
        load(toml)
    assert message in str(raised.value)
    assert TOKEN not in str(raised.value)


def test_a_run_with_nothing_to_send_loads_no_network_code_and_starts_no_thread(tmp_path):
    program = f"""
import pathlib, sys, threading
from hguard.supervisor.alerts import courier, settings
from hguard.supervisor.store.ledger import Ledger
alerting = settings.load_alerting({{}}, {{one.url_variable: "http://127.0.0.1/" for one in settings.SERVICES.values()}})
courier = courier.Courier(Ledger(pathlib.Path({str(tmp_path)!r}, "ledger.db")), alerting)
courier.wake()
print(threading.active_count(), {{"requests", "apprise", "ssl", "http"}} & set(sys.modules))
courier.close(30)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1 set()\n"
