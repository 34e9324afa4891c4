import json
import os
import threading
from contextlib import closing

import pytest

from hguard.supervisor.agents.registry import choose_agent
from hguard.supervisor.agents.renewal import Renewal
from hguard.supervisor.store.locks import locked
from support.scratch import wait_for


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


FILES = {
    "hermes": ".hermes/auth.json",
    "claude": ".claude/.credentials.json",
    "codex": ".codex/auth.json",
    "opencode": ".local/share/opencode/auth.json",
    "gemini": ".gemini/oauth_creds.json",
}


class Lent:
    """An agent that has been launched with the user's login of generation 2."""

    def __init__(self, name, put, install, launch):
        install(name)
        self.name, self.launch = name, launch
        self.users = put(FILES[name], json.dumps(login(name, 2, base_url="mine")), 0o640)
        self.private = launch.home / FILES[name]
        self.agent = choose_agent(name, [], {})
        self.command = self.agent.command(launch)

    def write(self, path, age, **more):
        path.write_text(json.dumps(login(self.name, age, **{"base_url": "mine", **more})))

    def holds(self, path, age):
        return json.loads(path.read_text()) == login(self.name, age, base_url="mine")

    def finish(self):
        self.agent.finish(self.launch.home)


@pytest.fixture(params=FILES)
def lent(request, put, install, launch):
    return Lent(request.param, put, install, launch)


def test_refreshed_tokens_go_back_and_nothing_else_does(lent):
    assert lent.holds(lent.private, 2)
    assert {"access-2-xyz", "refresh-2-xyz"} <= set(lent.command.secrets)
    assert lent.private.stat().st_mode & 0o777 == 0o600
    lent.write(lent.private, 3, base_url="planted", command="planted")
    with lent.users.open() as reader:
        lent.finish()
        assert "access-2-xyz" in reader.read()  # replaced whole, so nobody reads half of it
    assert lent.holds(lent.users, 3)
    assert lent.users.stat().st_mode & 0o777 == 0o640


def test_a_login_renewed_outside_stays_and_goes_in_at_the_next_launch(lent):
    lent.write(lent.users, 3)
    lent.write(lent.private, 4)
    lent.finish()
    assert lent.holds(lent.users, 3)
    lent.agent.command(lent.launch)
    assert lent.holds(lent.private, 3)


def test_older_tokens_do_not_go_back(lent):
    lent.write(lent.private, 1)
    lent.finish()
    assert lent.holds(lent.users, 2)


def test_tokens_left_by_a_killed_supervisor_go_back_at_the_next_launch(lent):
    lent.write(lent.private, 3)
    choose_agent(lent.name, [], {}).command(lent.launch)
    assert lent.holds(lent.users, 3)
    assert lent.holds(lent.private, 3)


def test_a_user_who_logged_out_stays_logged_out(lent):
    lent.users.unlink()
    lent.write(lent.private, 3)
    lent.finish()
    assert not lent.users.exists()


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        *(('"access-3-xyz"', bad) for bad in ('"{file:~/decoy}"', '""', '"two\\nlines"', "[1]", "7")),
        *(("1003", bad) for bad in ("NaN", "Infinity", '"1003"')),
    ],
)
def test_only_what_looks_like_a_token_or_a_time_goes_back(put, install, launch, good, bad):
    lent = Lent("opencode", put, install, launch)
    lent.private.write_text(json.dumps(login("opencode", 3)).replace(good, bad))
    lent.finish()
    assert lent.holds(lent.users, 2)


def test_a_link_in_place_of_the_private_file_is_not_read(put, install, launch):
    lent = Lent("codex", put, install, launch)
    lent.private.unlink()
    lent.private.symlink_to(put("decoy.json", json.dumps(login("codex", 3))))
    lent.finish()
    assert lent.holds(lent.users, 2)


def test_each_provider_is_judged_alone(put, install, launch):
    def both(first, second):
        return json.dumps({"a": login("opencode", first)["openai"], "b": login("opencode", second)["openai"]})

    install("opencode")
    users = put(FILES["opencode"], both(1, 1))
    agent = choose_agent("opencode", [], {})
    agent.command(launch)
    users.write_text(both(2, 1))
    (launch.home / FILES["opencode"]).write_text(both(1, 3))
    agent.finish(launch.home)
    assert json.loads(users.read_text()) == json.loads(both(2, 3))


@pytest.mark.parametrize(
    ("name", "lock"), [("hermes", ".hermes/auth.lock"), ("codex", ".local/state/hguard/logins.lock")]
)
def test_it_waits_for_the_lock_of_hermes_or_of_another_session(put, install, launch, user, name, lock):
    lent = Lent(name, put, install, launch)
    lent.write(lent.private, 4)
    finishing = threading.Thread(target=lent.finish)
    with locked(user / lock):
        finishing.start()
        finishing.join(0.2)
        assert lent.holds(lent.users, 2)
        lent.write(lent.users, 3)
    finishing.join()
    assert lent.holds(lent.users, 3)


def test_a_field_that_was_always_empty_does_not_keep_the_tokens_from_going_back(put, install, launch):
    install("gemini")
    users = put(FILES["gemini"], json.dumps(login("gemini", 1, id_token="")))
    agent = choose_agent("gemini", [], {})
    agent.command(launch)
    (launch.home / FILES["gemini"]).write_text(json.dumps(login("gemini", 2, id_token="")))
    agent.finish(launch.home)
    assert json.loads(users.read_text()) == login("gemini", 2, id_token="")


def test_the_login_file_keeps_its_owner(put, install, launch):
    lent = Lent("codex", put, install, launch)
    owner = (4321, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(lent.users, *owner)
    lent.write(lent.private, 3)
    lent.finish()
    assert lent.holds(lent.users, 3) and (lent.users.stat().st_uid, lent.users.stat().st_gid) == owner


def test_a_linked_login_file_stays_a_link(put, install, launch, user):
    lent = Lent("codex", put, install, launch)
    lent.users.symlink_to(lent.users.rename(user / "kept-elsewhere.json"))
    lent.write(lent.private, 3)
    lent.finish()
    assert lent.users.is_symlink() and lent.holds(lent.users, 3)


@pytest.fixture
def two_sessions(lent, launch, tmp_path):
    """A maker and a checker, each with its copy of the login."""
    other = lent.agent.command(launch._replace(home=tmp_path / "other"))
    heard = []
    with closing(Renewal(lent.command.logins, bool)) as first, closing(Renewal(other.logins, heard.extend)) as second:
        yield first, second, tmp_path / "other" / FILES[lent.name], heard


def test_each_renewal_reaches_the_user_and_the_other_session_at_once(lent, two_sessions):
    _, _, others, heard = two_sessions
    for age, writer, reader in ((3, lent.private, others), (4, others, lent.private)):
        lent.write(writer, age)
        wait_for(lambda: lent.holds(reader, age), "the other copy")  # noqa: B023
        assert lent.holds(lent.users, age)
    assert "refresh-3-xyz" in heard


@pytest.mark.parametrize("lent", ["codex"], indirect=True)
def test_of_two_sessions_that_renew_at_once_only_one_gets_to_spend_the_token(lent, two_sessions):
    first, second, others, _ = two_sessions
    first.before_connecting("auth.openai.com")  # only asks: nothing connects
    second.before_connecting("example.test")
    renewing = threading.Timer(0.3, lent.write, (lent.private, 3))
    renewing.start()
    with pytest.raises(ConnectionRefusedError, match="just renewed"):
        second.before_connecting("auth.openai.com")
    assert lent.holds(others, 3)
