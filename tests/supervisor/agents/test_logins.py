import json
import os
import threading
import time
from base64 import urlsafe_b64encode

import pytest

from hguard.supervisor.agents.logins import WITHHELD, Login
from hguard.supervisor.agents.registry import choose_agent
from hguard.supervisor.base.files import locked
from support.agents import LOGIN_FILES


def login(name: str, age: int, **more) -> dict:
    """Each program's file, with tokens of this generation."""
    access, refresh, expiry, when = f"access-{age}-xyz", f"refresh-{age}-xyz", 1000 + age, f"2030-01-0{age}T00:00:00Z"
    pair = {"access_token": access, "refresh_token": refresh, **more}
    return {
        "hermes": {
            "providers": {"openai-codex": {"tokens": pair, "last_refresh": when}},
            "credential_pool": {"nous": [{"id": "a1", "expires_at_ms": expiry, **pair}]},
        },
        "claude": {"claudeAiOauth": {"accessToken": access, "refreshToken": refresh, "expiresAt": expiry, **more}},
        "codex": {"OPENAI_API_KEY": None, "tokens": {"id_token": f"id-{age}", **pair}, "last_refresh": when},
        "opencode": {"openai": {"type": "oauth", "access": access, "refresh": refresh, "expires": expiry, **more}},
        "gemini": {"expiry_date": expiry, **pair},
    }[name]


class Lent:
    """An agent that has been launched with the user's login of generation 2, and a copy to renew it in."""

    def __init__(self, name, put, install, launch):
        install(name)
        self.name, self.launch = name, launch
        self.users = put(LOGIN_FILES[name], json.dumps(login(name, 2, base_url="mine")), 0o640)
        self.command = choose_agent(name, [], {}).command(launch)
        self.tasks, self.own = launch.home / LOGIN_FILES[name], launch.lent / LOGIN_FILES[name]
        self.renewing = self.command.logins[0].lend_to_renew(launch.lent, ())

    def write(self, path, age):
        path.write_text(json.dumps(login(self.name, age, base_url="mine")))

    def holds(self, path, age):
        return json.loads(path.read_text()) == login(self.name, age, base_url="mine")


@pytest.fixture(params=LOGIN_FILES)
def lent(request, put, install, launch):
    return Lent(request.param, put, install, launch)


def test_a_task_gets_no_refresh_token_and_what_it_writes_stays_with_it(lent):
    assert lent.tasks.read_text() == lent.users.read_text().replace("refresh-2-xyz", WITHHELD)
    assert {"access-2-xyz", "refresh-2-xyz"} <= set(lent.command.secrets)
    assert lent.tasks.stat().st_mode & 0o777 == 0o600
    lent.write(lent.tasks, 3)
    choose_agent(lent.name, [], {}).command(lent.launch)
    assert lent.holds(lent.users, 2) and "access-2-xyz" in lent.tasks.read_text()


def test_renewed_tokens_go_back(lent):
    assert lent.holds(lent.own, 2)
    lent.write(lent.own, 3)
    with lent.users.open() as reader:
        lent.renewing.take_back()
        assert "access-2-xyz" in reader.read()  # replaced whole, so nobody reads half of it
    assert lent.holds(lent.users, 3)
    assert lent.users.stat().st_mode & 0o777 == 0o640


def test_a_login_that_was_made_to_look_expired_and_was_not_renewed_stays_as_it_is(lent):
    file, before = lent.command.logins[0], lent.users.read_bytes()
    renewing = file.lend_to_renew(lent.launch.lent, [one.tokens for one in file.logins().values()])
    assert not lent.holds(lent.own, 2)
    renewing.take_back()
    assert lent.users.read_bytes() == before


def test_a_login_that_the_program_wiped_after_a_refusal_stays_as_it_is(lent):
    lent.own.write_text(lent.own.read_text().replace("access-2-xyz", ""))
    lent.renewing.take_back()
    assert lent.holds(lent.users, 2)


def test_a_login_renewed_outside_stays(lent):
    lent.write(lent.users, 3)
    lent.write(lent.own, 4)
    lent.renewing.take_back()
    assert lent.holds(lent.users, 3)


def test_a_user_who_logged_out_stays_logged_out(lent):
    lent.users.unlink()
    lent.write(lent.own, 3)
    lent.renewing.take_back()
    assert not lent.users.exists()


WEB_TOKEN = f"e30.{urlsafe_b64encode(json.dumps({'exp': 2e9}).encode()).decode().rstrip('=')}.sig"


@pytest.mark.parametrize(
    "fields",
    [
        {"expires": 2e12},
        {"expires_at": 2e9},
        {"expires_at": "2033-05-18T03:33:20+00:00"},
        {"tokens": {"access_token": WEB_TOKEN}},
    ],
)
def test_each_way_to_write_an_expiry(fields):
    one = Login(fields)
    assert one.expiry == 2e9
    one.expire()
    assert one.expiry < time.time() - 1e8


def test_a_token_that_is_never_renewed_goes_in(put, install, launch):
    install("opencode")
    users = put(LOGIN_FILES["opencode"], '{"github-copilot": {"access": "same", "refresh": "same", "expires": 0}}')
    command = choose_agent("opencode", [], {}).command(launch)
    assert (launch.home / LOGIN_FILES["opencode"]).read_text() == users.read_text() and not command.logins
    assert "https://api.githubcopilot.com" in command.endpoints


def test_each_provider_is_judged_alone(put, install, launch):
    def both(first, second):
        return json.dumps({"a": login("opencode", first)["openai"], "b": login("opencode", second)["openai"]})

    install("opencode")
    users = put(LOGIN_FILES["opencode"], both(1, 1))
    renewing = choose_agent("opencode", [], {}).command(launch).logins[0].lend_to_renew(launch.lent, ())
    users.write_text(both(2, 1))
    (launch.lent / LOGIN_FILES["opencode"]).write_text(both(4, 3))
    renewing.take_back()
    assert json.loads(users.read_text()) == json.loads(both(2, 3))


def test_it_waits_for_the_lock_of_hermes(put, install, launch, user):
    lent = Lent("hermes", put, install, launch)
    lent.write(lent.own, 4)
    finishing = threading.Thread(target=lent.renewing.take_back)
    with locked(user / ".hermes/auth.lock"):
        finishing.start()
        finishing.join(0.2)
        assert lent.holds(lent.users, 2)
        lent.write(lent.users, 3)
    finishing.join()
    assert lent.holds(lent.users, 3)


def test_the_login_file_keeps_its_owner_and_a_link_stays_a_link(put, install, launch, user):
    lent = Lent("codex", put, install, launch)
    owner = (4321, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(lent.users, *owner)
    lent.users.symlink_to(lent.users.rename(user / "kept-elsewhere.json"))
    lent.write(lent.own, 3)
    lent.renewing.take_back()
    assert lent.users.is_symlink() and lent.holds(lent.users, 3)
    assert (lent.users.stat().st_uid, lent.users.stat().st_gid) == owner
