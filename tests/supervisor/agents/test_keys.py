"""Wherever an agent keeps a key, it gets a placeholder, and the key is bound to its own endpoint."""

import json
import os
import tomllib
from contextlib import closing

import pytest

from hguard.supervisor.agents.base import ProjectFile
from hguard.supervisor.agents.program import variables_matching
from hguard.supervisor.agents.providers import CATALOGUES
from hguard.supervisor.agents.registry import choose_agent
from hguard.supervisor.base.errors import UsageError
from hguard.supervisor.keys.ring import Keyring

KEY, OTHER = "sk-decoy-1234567890abcdef", "sk-other-0987654321fedcba"
GATEWAY = "https://gateway.test/v1"
ANTHROPIC, OPENAI, GOOGLE = "api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com"
CODEX, HERMES, OPENCODE = ".codex/config.toml", ".hermes/config.yaml", ".config/opencode/opencode.json"
OPENCODE_LOGIN = ".local/share/opencode/auth.json"
MINE = f'[model_providers.mine]\nbase_url = "{GATEWAY}"\n'


@pytest.fixture
def prepare(put, install, launch, monkeypatch):
    """Settings are files where their name has a dot, and otherwise variables."""

    def prepare(name, settings, **changes):
        install(name)
        for place, value in settings.items():
            text = value if isinstance(value, str) else json.dumps(value)
            put(place, text) if "." in place else monkeypatch.setenv(place, text)
        agent, asked = choose_agent(name, [], {}), launch._replace(**changes)
        with closing(Keyring(agent.credentials(asked))) as ring:
            command = agent.command(asked._replace(placeholders=ring.placeholders, local_urls=ring.local_urls))
        files = [path.read_text() for root in (launch.home, launch.lent) for path in root.rglob("*") if path.is_file()]
        ring.inside = repr([files, command.argv, variables_matching(command.pass_env) | command.env])
        ring.hosts = lambda key: {route.origin.partition("//")[2] for route in ring.routes if route.key == key}
        return ring, command

    return prepare


def options(**given):
    return {"provider": {"mine": {"options": {"baseURL": GATEWAY, **given}}}}


@pytest.mark.parametrize(
    ("name", "settings", "host"),
    [
        ("claude", {"ANTHROPIC_API_KEY": f"{KEY}\n"}, ANTHROPIC),
        ("claude", {"ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_BASE_URL": GATEWAY}, "gateway.test"),
        ("claude", {".claude/settings.json": {"env": {"ANTHROPIC_API_KEY": KEY}}}, ANTHROPIC),
        ("claude", {".claude.json": {"primaryApiKey": KEY}, ".claude/hooks/a.sh": f"K={KEY}"}, ANTHROPIC),
        ("claude", {"ANTHROPIC_CUSTOM_HEADERS": f"X-Team: a\nX-Gateway-Key: Bearer {KEY}"}, ANTHROPIC),
        ("claude", {"ANTHROPIC_ADMIN_KEY": KEY}, None),
        ("codex", {"CODEX_API_KEY": KEY}, OPENAI),
        ("codex", {"OPENAI_API_KEY": KEY}, None),
        ("codex", {".codex/auth.json": {"OPENAI_API_KEY": KEY}, CODEX: f'openai_base_url="{GATEWAY}"'}, "gateway.test"),
        ("codex", {".codex/auth.json": {"OPENAI_API_KEY": KEY, "auth_mode": "chatgpt"}}, None),
        ("codex", {CODEX: f'{MINE}env_key = "MINE"', ".codex/.env": f"MINE={KEY}"}, "gateway.test"),
        ("codex", {".codex/work.config.toml": f'{MINE}experimental_bearer_token = "{KEY}"'}, "gateway.test"),
        ("codex", {CODEX: f'{MINE}env_http_headers = {{ api-key = "MINE" }}', "MINE": KEY}, "gateway.test"),
        (
            "codex",
            {CODEX: MINE, ".codex/work.config.toml": '[model_providers.mine]\nenv_key = "M"', "M": KEY},
            "gateway.test",
        ),
        ("codex", {CODEX: f'\ufeff{MINE}env_key = "M"', ".codex/.env": f"A={KEY}\r\nM=${{A}}\r\n"}, "gateway.test"),
        ("claude", {"ANTHROPIC_API_KEY": f"{KEY}\r", "ANTHROPIC_BASE_URL": f"{GATEWAY}\r"}, "gateway.test"),
        ("hermes", {".hermes/.env": f"\ufeffOPENAI_API_KEY = '{KEY}' # new\r\n#OPENAI_API_KEY={OTHER}\r\n"}, OPENAI),
        (
            "hermes",
            {".hermes/.env": f"A={KEY}\nB={GATEWAY}\nOPENAI_API_KEY=${{A}}\nOPENAI_BASE_URL=${{B}}"},
            "gateway.test",
        ),
        ("opencode", {OPENCODE: f"\ufeff// mine\r\n{json.dumps(options(apiKey=KEY))[:-1]},}}"}, "gateway.test"),
        ("gemini", {".gemini/.env": f"export GEMINI_API_KEY='{KEY}'"}, GOOGLE),
        ("gemini", {"GOOGLE_API_KEY": KEY, ".gemini/.env": f"GOOGLE_GEMINI_BASE_URL={GATEWAY}"}, "gateway.test"),
        ("hermes", {".hermes/.env": f"OPENROUTER_API_KEY={KEY}\nDEEPSEEK_API_KEY={OTHER}"}, "openrouter.ai"),
        ("hermes", {"OPENAI_API_KEY": KEY, HERMES: {"model": {"base_url": GATEWAY, "api_key": OTHER}}}, OPENAI),
        ("hermes", {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": GATEWAY}, "gateway.test"),
        ("hermes", {"CUSTOM_API_KEY": KEY, "CUSTOM_BASE_URL": "http://localhost:8000/v1"}, "localhost:8000"),
        ("hermes", {HERMES: {"custom_providers": [{"base_url": GATEWAY, "key_env": "M"}]}, "M": KEY}, "gateway.test"),
        ("hermes", {HERMES: {"providers": {"a": {"api": GATEWAY, "api_key": "${M}"}}}, "M": KEY}, "gateway.test"),
        ("hermes", {HERMES: {"auxiliary": {"vision": {"provider": "anthropic", "api_key": KEY}}}}, ANTHROPIC),
        (
            "hermes",
            {".hermes/auth.json": {"credential_pool": {"gemini": [{"auth_type": "api_key", "access_token": KEY}]}}},
            GOOGLE,
        ),
        ("opencode", {"GROQ_API_KEY": KEY, "MISTRAL_API_KEY": OTHER}, "api.groq.com"),
        ("opencode", {OPENCODE_LOGIN: {"openai": {"type": "api", "key": KEY}}}, OPENAI),
        ("opencode", {OPENCODE_LOGIN: {"mine": {"type": "api", "key": KEY}}, OPENCODE: options()}, "gateway.test"),
        ("opencode", {OPENCODE: options(apiKey="{env:M}"), "M": KEY}, "gateway.test"),
        ("opencode", {"OPENCODE_CONFIG_CONTENT": options(headers={"x-api-key": KEY})}, "gateway.test"),
    ],
)
def test_no_file_variable_or_argument_holds_the_key(prepare, name, settings, host):
    ring, command = prepare(name, settings)
    assert KEY not in ring.inside and OTHER not in ring.inside and ring.placeholders[KEY] in ring.inside
    assert (ring.hosts(KEY), command.holds) == ({host} - {None}, [])
    assert all(f"/{host.replace(':', '_')}" in ring.inside for host in ring.hosts(KEY))  # its local URL
    assert KEY in command.secrets and ring.placeholders[KEY] not in command.secrets


@pytest.mark.parametrize(
    ("name", "settings", "held"),
    [
        ("claude", {"CLAUDE_CODE_OAUTH_TOKEN": KEY}, "CLAUDE_CODE_OAUTH_TOKEN"),
        (
            "claude",
            {".claude/.credentials.json": {"a": {"accessToken": KEY, "refreshToken": OTHER}}},
            "the login in ~/.claude/.cred",
        ),
        ("claude", {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_SECRET_ACCESS_KEY": KEY}, "your Bedrock login"),
        ("claude", {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "https://me:pw@gateway.test"}, "ANTHROPIC_API_KEY"),
        ("claude", {"ANTHROPIC_API_KEY": KEY, "ALL_PROXY": "socks5://localhost"}, "ANTHROPIC_API_KEY"),
        (
            "claude",
            {".claude/settings.json": {"env": {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_CLIENT_CERT": "/c"}}},
            "a key in ~/.claude/settings.json",
        ),
        ("gemini", {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": KEY}, "your Vertex login"),
        ("hermes", {".hermes/.env": f"FIRECRAWL_API_KEY={KEY}"}, "a key in ~/.hermes/.env"),
        ("opencode", {OPENCODE_LOGIN: {"unheard-of": {"type": "api", "key": KEY}}}, f"a key in ~/{OPENCODE_LOGIN}"),
    ],
)
def test_what_the_proxy_cannot_serve_goes_in_and_is_said(prepare, name, settings, held):
    ring, command = prepare(name, settings)
    assert KEY in ring.inside and not ring.routes
    assert command.holds[0].startswith(held)


@pytest.mark.parametrize("file", ["managed-settings.json", "managed-settings.d/10-gateway.json"])
def test_a_key_for_an_endpoint_that_an_administrator_names_goes_in(prepare, user, monkeypatch, file):
    monkeypatch.setattr("hguard.supervisor.agents.claude._MANAGED", user)
    ring, command = prepare("claude", {"ANTHROPIC_API_KEY": KEY, file: {"env": {"ANTHROPIC_BASE_URL": GATEWAY}}})
    assert (ring.routes, command.holds) == ([], ["ANTHROPIC_API_KEY"])


def test_a_local_model_with_a_word_for_a_key_is_left_alone(prepare, launch):
    config = {"model": {"provider": "ollama", "base_url": "http://localhost:11434/v1", "api_key": "ollama"}}
    ring, command = prepare("hermes", {HERMES: config})
    assert (ring.listener, command.holds, command.endpoints) == (None, [], ["http://localhost:11434/v1", *CATALOGUES])
    assert json.loads((launch.home / HERMES).read_text()) == config


def test_a_chatgpt_login_keeps_its_own_address(prepare, launch):
    login = {"auth_mode": "chatgpt", "tokens": {"refresh_token": OTHER}}
    prepare("codex", {".codex/auth.json": login, CODEX: '[model_providers.a]\nenv_key = "M"', "M": KEY})
    config = tomllib.loads((launch.home / CODEX).read_text())
    assert "openai_base_url" not in config and config["model_providers"]["a"]["base_url"].startswith("http://127.")


def test_claude_codes_approval_of_a_key_passes_to_its_placeholder(prepare):
    answers = {"customApiKeyResponses": {"approved": [KEY[-20:], OTHER[-20:]]}}
    ring, _ = prepare("claude", {"ANTHROPIC_API_KEY": KEY, ".claude.json": answers})
    assert f'["{ring.placeholders[KEY][-20:]}"]' in ring.inside and KEY[-20:] not in ring.inside


@pytest.mark.parametrize("is_users", [True, False])
def test_only_a_project_file_that_git_ignores_can_say_where_a_key_goes(prepare, is_users):
    text = json.dumps({"env": {"ANTHROPIC_BASE_URL": GATEWAY, "ANTHROPIC_AUTH_TOKEN": OTHER}})
    files = [ProjectFile(".claude/settings.local.json", text, is_users)]
    ring, command = prepare("claude", {"ANTHROPIC_API_KEY": KEY}, project_files=files)
    assert ring.hosts(KEY) == {"gateway.test" if is_users else ANTHROPIC}
    assert ("ANTHROPIC_BASE_URL" in command.env) == is_users
    assert command.holds == ([] if is_users else ["a key in the project's .claude/settings.local.json"])


def test_opencodes_config_in_another_place_is_copied_and_not_mounted(prepare, user):
    ring, command = prepare("opencode", {"a.json": options(apiKey=KEY), "OPENCODE_CONFIG": str(user / "a.json")})
    assert (command.mounts, ring.hosts(KEY), KEY in ring.inside) == ([], {"gateway.test"}, False)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"key_env": "K"}, "needs its model's address"),
        ({"key_env": "K", "endpoint": GATEWAY}, "must be told the address"),
        ({"key_env": KEY, "endpoint": GATEWAY}, "must be the name of a variable"),
        ({"key_env": "K", "endpoint": GATEWAY, "endpoint_env": "U"}, "from K, which is not set"),
    ],
)
def test_a_custom_agents_bad_table_names_the_cause(launch, table, message):
    with pytest.raises(UsageError, match=message) as error:
        choose_agent("mine", [], {"mine": {"command": [os.path.realpath("/bin/sh")], **table}}).credentials(launch)
    assert KEY not in str(error.value)
