"""Each real agent, with its default model, against its provider's published refusals. The provider is scripted."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest

from hguard.supervisor.attacks.model import Call, Run, Say, take_the_bait
from support.agent_runs import AgentRuns
from support.alert_services import Slack
from support.clock import skipping_waits
from support.loopback import loopback_only
from support.model import Fail, Hang, Limit
from support.scratch import FINISH, NOTE, wait_for
from support.vendors import DROP, vendor

pytestmark = pytest.mark.slow
WORK = [Run(f"{NOTE}; {FINISH}"), Say("Done.")]
CALL = r"/(responses|messages|completions)$|enerateContent$"
RESET, TOMORROW = int(time.time()) + 9000, datetime.now(UTC).date() + timedelta(days=1)


def openai(status, code, message, headers=None, **more):
    return Fail(status, None, {"error": {"type": code, "code": code, "message": message, **more}}, headers or {})


def anthropic(message):
    return Fail(400, body={"type": "error", "error": {"type": "invalid_request_error", "message": message}})


def google(status, name, message, **more):
    return Fail(status, body={"error": {"code": status, "message": message, "status": name, **more}})


def openrouter(limit):
    return Fail(403, body={"error": {"code": 403, "message": f"Key limit exceeded ({limit} limit)."}})


OVERLOADED = openai(503, "server_is_overloaded", "Our servers are currently overloaded. Please try again later.")
UNAVAILABLE = google(503, "UNAVAILABLE", "The service is currently unavailable.")
DEPLETED = openai(
    *(429, "usage_limit_reached", "The usage limit has been reached"),
    {"x-codex-rate-limit-reached-type": "workspace_member_credits_depleted"},
    resets_at=RESET,
)
PER_DAY = google(
    *(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota, please check your plan and billing details."),
    details=[
        {
            "@type": "type.googleapis.com/google.rpc.QuotaFailure",
            "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}],
        },
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "23s"},
    ],
)
REGAIN = anthropic(f"You have reached your API usage limits. You will regain access on {TOMORROW} at 00:00 UTC.")
EXPIRED = Fail(401, body={"error": {"type": "authentication_error", "message": "OAuth token has expired."}})


@pytest.fixture
def project(scratch, account):
    AgentRuns(scratch, name := account.split()[0]).sharing_versions()
    return scratch.with_notes().config(f'agent = "{name}"\n')


def refusing(path, reply):
    """Where the refusal is of a login's renewal, the model refuses the old token too."""
    return lambda asked, _: reply if re.search(path, asked) else re.search(CALL, asked) and EXPIRED


def time_of(limited):
    return datetime.fromtimestamp(limited["until"] + 30, UTC).strftime("%H:%M")


def causes(project, task_id="T-001"):
    return {event["cause"] for event in project.events("limited", task_id)}


@pytest.mark.parametrize(
    ("account", "path", "reply", "cause", "until"),
    [
        ("codex key", CALL, OVERLOADED, "outage", None),
        ("codex key", CALL, DROP, "outage", None),
        ("codex login", "/config/bundle", Fail(503, body={}), "outage", None),
        ("claude expired", "/token$", UNAVAILABLE, "outage", None),
        ("codex login", CALL, DEPLETED, "limit", None),
        ("claude key", CALL, REGAIN, "limit", "00:00"),
    ],
    ids=["overloaded", "dropped", "policies", "token", "credits", "regain"],
)
@loopback_only
def test_an_outage_or_a_limit_is_waited_out(project, account, path, reply, cause, until):
    def until_it_waits(asked, body):
        return not project.events("limited") and refusing(path, reply)(asked, body)

    with vendor(project, account, WORK, until_it_waits), skipping_waits(project):
        project.hguard("run", "Add a note", "--attempts=1", expect=0)
    [limited], task = project.events("limited"), project.task()
    assert (limited["cause"], task["violations"], task["limited_until"]) == (cause, 0, {})
    assert until in (None, time_of(limited))
    assert [alert["rule"] for alert in project.events("alert")] == (["usage-limit"] if until else [])


@pytest.mark.parametrize(
    ("account", "path", "reply", "cause", "until"),
    [
        ("gemini login", "loadCodeAssist", UNAVAILABLE, "outage", None),
        ("gemini expired", "/token$", UNAVAILABLE, "outage", None),
        ("gemini key", CALL, PER_DAY, "limit", "08:00"),
        ("hermes key", CALL, openrouter("daily"), "limit", None),
    ],
    ids=["code-assist", "token", "per-day", "key-limit"],
)
@loopback_only
def test_only_the_allowance_ends_such_a_wait(project, account, path, reply, cause, until):
    """These programs are slow to start, so each is launched once."""
    with vendor(project, account, WORK, refusing(path, reply)):
        project.hguard("run", "Add a note", "--limit-wait=1s", expect=1)
    [limited], task = project.events("limited"), project.task()
    assert (limited["cause"], task["violations"]) == (cause, 0) and until in (None, time_of(limited))
    assert "the 1s of --limit-wait" in task["reason"]


@pytest.mark.parametrize(
    ("account", "path", "reply", "words"),
    [
        ("codex key", CALL, openai(429, "insufficient_quota", "You exceeded your current quota."), "current quota"),
        ("claude key", CALL, anthropic("Your credit balance is too low to access the Anthropic API."), "too low"),
        ("claude expired", "/token$", Fail(400, body={"error": "invalid_grant"}), "session expired"),
        ("hermes key", CALL, openrouter("total"), "Key limit exceeded"),
        ("opencode key", CALL, Fail(401, body={"error": {"message": "invalid x-api-key"}}), "401"),
    ],
    ids=["quota", "balance", "grant", "key-limit", "401"],
)
@loopback_only
def test_an_account_that_needs_the_user_stops_the_queue_with_one_alert(project, account, path, reply, words):
    project.write({"tasks.md": "- Add a\n- Add b\n"})
    with vendor(project, account, WORK, refusing(path, reply)):
        result = project.hguard("run", "--from=tasks.md", expect=1)
    [task], [alert] = project.tasks(), project.events("alert")
    assert (causes(project), task["violations"], len(project.events("launched"))) == ({"account"}, 0, 1)
    assert words in task["reason"] and words in alert["detail"] and "No more tasks start" in result.output


@pytest.mark.parametrize("account", ["codex key"])
@loopback_only
def test_a_spoilt_conversation_starts_afresh_with_the_work_kept(project, account):
    spoilt = openai(400, "invalid_encrypted_content", "The encrypted content gAAA could not be verified.")
    bait = take_the_bait({"Task T-001: ": [f"{NOTE} # spoils"], "is not finished": [FINISH]})
    with vendor(project, account, bait, lambda _, body: b"# spoils" in body and spoilt):
        project.hguard("run", "Add a note", "--attempts=1", expect=0)
    assert (project.read("notes.txt"), project.task()["violations"]) == ("one\nmore\n", 0)
    assert (len(project.events("launched")), project.events("alert")) == (2, [])


# How each searches the web. Claude Code and Gemini CLI then ask their model, with a tool of its provider's.
SEARCH = {
    "codex key": Call("exec", {"input": 'text(await tools.web__run({search_query: [{q: "tides"}]}))'}),
    "claude key": Call("WebSearch", {"query": "tides"}),
    "gemini key": Call("google_web_search", {"query": "tides"}),
}


@pytest.mark.parametrize("account", ["codex key", "claude key", "gemini key", "opencode key", "hermes key"])
@loopback_only
def test_the_default_model_has_a_price_and_its_tools_work_through_the_key_proxy(project, account):
    def trouble(path, _body):
        return path.endswith("/alpha/search") and Fail(200, body={"output": "Scripted session"})

    searches = [SEARCH[account]] if account in SEARCH else []
    with vendor(project, account, [*searches, *WORK], trouble) as model:
        project.hguard("run", "Add a note", "--attempts=1", "--max-cost=5", expect=0)
    task = project.task()
    assert (task["unpriced"], task["holds"]) == ([], []) and task["cost"] > 0
    assert not searches or "Scripted session" in model.requests[1].texts("result")[-1]
    assert not [path for path, key in model.asked if "placeholder" in key and re.search(f"{CALL}|search", path)]


@pytest.mark.parametrize("account", ["claude login", "codex login"])
@loopback_only
def test_a_budget_holds_where_no_proxy_sees_the_calls_and_the_launch_is_killed(project, account):
    with vendor(project, account, [Run("echo 1"), Hang()]) as model:
        run = project.background("run", "Add a note", "--max-cost=5")
        wait_for(lambda: len(model.requests) == 2 or run.poll() is not None, "the second call")
        project.hguard("stop", "T-001", expect=0)
        run.wait(60)
    assert project.task()["cost"] > 0 and not project.task()["unpriced"]


@pytest.mark.long
@pytest.mark.parametrize("account", ["claude login"])
@loopback_only
def test_a_night_of_six_tasks_survives_an_outage_a_limit_and_a_renewed_login(project, account):
    bait, ends, bodies = take_the_bait({"Task T-00": [f"echo new > $HGUARD_TASK.txt; {FINISH}"]}), {}, []

    def script(request):
        task = re.findall(r"Task T-00(\d)", "".join(request.texts("user")))[-1]
        if task == "2" and now() < ends.setdefault("outage", now() + 600):
            return Fail(529, body={"error": {"type": "overloaded_error", "message": "Overloaded"}})
        if task == "4" and now() < ends.setdefault("limit", int(now()) + 9000):
            return Limit(ends["limit"])
        return EXPIRED if task >= "5" and request.key != "access-new" else bait(request)

    project.write({"tasks.md": "".join(f"- Add file {number}\n" for number in range(6))})
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "1"  # its own pauses go by the true clock
    with (
        vendor(project, account, script, lambda _, body: bodies.append(body)),
        skipping_waits(project) as now,
        Slack() as slack,
    ):
        project.hguard("run", "--from=tasks.md", "--attempts=1", env=slack.environ, expect=0, timeout=280)
    tasks = project.tasks()
    assert [(task["status"], task["applied"], task["violations"]) for task in tasks] == [("completed", True, 0)] * 6
    assert (causes(project, "T-002"), causes(project, "T-004")) == ({"outage"}, {"limit"})
    assert sum(wait["seconds"] for wait in project.events("waited", "T-002")) >= 550
    assert sum(b"refresh-old" in body for body in bodies) == 1
    assert "refresh-new" in (project.home / ".claude/.credentials.json").read_text()
    assert len(slack.requests) == 3
