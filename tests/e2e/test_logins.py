"""Each real program with a subscription, under its vendor's names. A server on loopback answers for all of them."""

import json
import re
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

from hguard.supervisor.attacks.model import Run, Say, take_the_bait
from support.agent_runs import AgentRuns
from support.agents import LOGIN_FILES, NAMES
from support.loopback import loopback_only
from support.model import Fail, ScriptedModel, in_order
from support.providers import certificate, company_proxy, provider
from support.scratch import FINISH, NOTE

pytestmark = pytest.mark.slow
LOGIN_HOSTS = ("platform.claude.com", "auth.openai.com", "oauth2.googleapis.com")
MODEL_HOSTS = ("api.anthropic.com", "chatgpt.com", "cloudcode-pa.googleapis.com")
SETTINGS = {
    ".hermes/config.yaml": "model: {provider: openai-codex, default: gpt-5.5, context_length: 200000}\n"
    "toolsets: [terminal]\n",
    ".hermes/.no-bundled-skills": "",
    ".claude.json": '{"hasCompletedOnboarding": true}',
    ".codex/config.toml": 'model = "scripted"\n[features]\nenable_request_compression = false\n',
    ".config/opencode/opencode.json": '{"model": "openai/gpt-5.5"}',
    ".gemini/google_accounts.json": '{"active": "user@example.invalid", "old": []}',
    ".gemini/settings.json": json.dumps(
        {"security": {"auth": {"selectedType": "oauth-personal"}}, "model": {"name": "gemini-2.5-pro"}}
    ),
}
WORKSPACE = {
    "id": "account",
    "workspace_backend_origin": "https://chatgpt.com",
    "account_routing_override": "NO_CONSTRAINT",
}
ACCOUNT = {
    "accounts/check": {"accounts": [WORKSPACE], "account_ordering": ["account"], "default_account_id": "account"},
    ":loadCodeAssist": {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "project"},
}


def token(age, expiry):
    account = {"chatgpt_account_id": "account", "chatgpt_plan_type": "pro"}
    claims = {"age": age, "exp": int(expiry), "https://api.openai.com/auth": account}
    return f"e30.{urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.sig"


def age_of(key):
    return json.loads(urlsafe_b64decode(key.split(".")[1] + "=="))["age"]


def login(name, expiry):
    access, refresh, milliseconds = token(0, expiry), "refresh-0-secret", int(expiry * 1000)
    pair, now = {"access_token": access, "refresh_token": refresh}, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    claude = {"accessToken": access, "refreshToken": refresh, "expiresAt": milliseconds, "scopes": ["user:inference"]}
    return {
        "hermes": {"version": 1, "providers": {"openai-codex": {"tokens": pair, "last_refresh": now}}},
        "claude": {"claudeAiOauth": claude},
        "codex": {"tokens": {"id_token": access, "account_id": "account", **pair}, "last_refresh": now},
        "opencode": {"openai": {"type": "oauth", "access": access, "refresh": refresh, "expires": milliseconds}},
        "gemini": {**pair, "expiry_date": milliseconds, "token_type": "Bearer"},
    }[name]


def reply(status, content):
    body = json.dumps(content).encode()
    return [
        b"HTTP/1.0 %d -\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % (status, len(body)),
        body,
    ]


@contextmanager
def vendor(agent, script, expiry, delay=0, is_revoked=False):
    """Each refresh token works once, and the model takes only a renewed login. Yields the model, with `.spent`."""
    scratch, spent = agent.scratch.with_notes(), []
    scratch.write(SETTINGS | {LOGIN_FILES[agent.name]: json.dumps(login(agent.name, expiry))}, scratch.home)

    def renew(request):
        if b"refresh_token" not in request.body:
            return reply(200, {"expires_in": 9000, "scope": ""}) if "tokeninfo" in request.path else reply(404, {})
        if is_revoked or f"refresh-{len(spent)}-secret".encode() not in request.body:
            return reply(400, {"error": "invalid_grant"})
        spent.append(request)
        time.sleep(delay)
        access = token(len(spent), time.time() + 9000)
        tokens = {"access_token": access, "id_token": access, "refresh_token": f"refresh-{len(spent)}-secret"}
        return reply(200, tokens | {"expires_in": 9000, "scope": "user:inference"})

    def at_the_vendor(request):
        """What each asks about the account, and Google's wrapping of the Gemini API."""
        if about := next((content for end, content in ACCOUNT.items() if request.path.endswith(end)), None):
            return reply(200, about)
        body, path, is_wrapped = request.body, request.path, "v1internal" in request.path
        if is_wrapped and b"contents" in body:
            body, path = json.dumps(json.loads(body)["request"]), path.replace("v1internal", "models/gemini-2.5-pro")
        with closing(HTTPConnection(*model.server_address)) as behind:
            behind.request(request.method, path, body, {"Authorization": request.headers.get("Authorization", "")})
            answer = behind.getresponse()
            head = f"HTTP/1.0 {answer.status} -\r\nContent-Type: {answer.headers['Content-Type']}\r\n\r\n".encode()
            data = re.sub(rb"event: response.output_item.done\n.*\n\n", announced, answer.read())
        return [head, re.sub(rb"data: (.*)", rb'data: {"response": \1}', data) if is_wrapped else data]

    def announced(item):
        done = item[0].replace(b'"item": {', b'"item": {"status": "completed", ')
        return done.replace(b"item.done", b"item.added") + done

    authority, context = certificate(scratch.home / "certificates", *LOGIN_HOSTS, *MODEL_HOSTS)
    with (
        ScriptedModel(lambda request: script(request) if age_of(request.key) else Fail(401)) as model,
        provider(renew) as login_host,
        provider(at_the_vendor) as front,
        company_proxy(context, front, dict.fromkeys(LOGIN_HOSTS, login_host)) as proxy,
    ):
        scratch.env |= {"HTTPS_PROXY": proxy.url} | dict.fromkeys(
            ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"), str(authority)
        )
        model.spent = spent
        yield model


@pytest.fixture(params=NAMES)
def agent(request, scratch):
    return AgentRuns(scratch, request.param).sharing_versions()


@loopback_only
def test_an_expired_login_is_renewed_apart_from_the_task_which_can_neither_read_nor_replace_it(agent):
    file = LOGIN_FILES[agent.name]
    swap = f"cat ~/{file}; sed -i s/hguard-placeholder-/swapped-/ ~/{file}; sleep 1"
    with vendor(agent, in_order([Run(swap), Run(f"{NOTE}; {FINISH}"), Say("Done.")]), time.time() - 60) as model:
        agent.run("Add a note", expect=0)
    assert {age_of(request.key) for request in model.requests} == {1}
    assert len(model.spent) == 1 and all("Add a note" in request.text for request in model.requests)
    seen, users = model.requests[1].texts("result")[-1], (agent.scratch.home / file).read_text()
    assert "-secret" not in seen and "refresh" in seen
    assert ("refresh-1-secret" in users or agent.name == "gemini") and "swapped" not in users
    assert len(agent.scratch.events("launched")) == 1
    assert [event["host"] for event in agent.scratch.events("network") if not event["allowed"]] == []


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
@loopback_only
def test_two_runs_whose_token_is_refused_early_spend_the_refresh_token_once(agent):
    bait = take_the_bait({"Task T-00": [f"touch $HGUARD_TASK.txt; {NOTE}; {FINISH}"]})
    with vendor(agent, bait, time.time() + 9000, delay=4) as model:
        runs = [agent.scratch.background("run", f"Add note {n}", "--agent=claude", "--no-apply") for n in (1, 2)]
        assert [run.wait(200) for run in runs] == [0, 0], "".join(run.log.read_text() for run in runs)
    assert len(model.spent) == 1


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
@loopback_only
def test_a_login_that_cannot_be_renewed_ends_the_run_and_stays_as_it_was(agent):
    with vendor(agent, in_order([]), time.time() - 60, is_revoked=True):
        before = agent.users_files()
        task = agent.run("Add a note", expect=1).task
    assert "OAuth session expired" in task["reason"] and task["violations"] == 0
    assert agent.users_files() == before
