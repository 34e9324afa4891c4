import json
import tomllib

import pytest

from hguard.rules.text import BadFile
from hguard.sandbox.network.judgement import places
from hguard.supervisor.agents.providers import CATALOGUES
from hguard.supervisor.agents.registry import choose_agent

HOOK_URL = "https://alerts.example/hook/0123456789"


@pytest.fixture
def prepare(install, launch):
    def prepare(name, **changes):
        install(name)
        return choose_agent(name, [], {}).command(launch._replace(**changes))

    return prepare


def everything_in(*folders):
    return "".join(path.read_text() for folder in folders for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("name", "variable", "below", "private"),
    [
        ("hermes", "HERMES_HOME", "", ".hermes"),
        ("claude", "CLAUDE_CONFIG_DIR", "", ".claude"),
        ("codex", "CODEX_HOME", "", ".codex"),
        ("opencode", "XDG_CONFIG_HOME", "opencode", ".config/opencode"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini", ".gemini"),
    ],
)
def test_settings_are_copied_and_transcripts_are_not(prepare, put, launch, monkeypatch, name, variable, below, private):
    monkeypatch.setenv(variable, "~/moved")
    put(f"moved/{below}/skills/one/SKILL.md", "a skill")
    put(f"moved/{below}/sessions/old.jsonl", "an old conversation")
    prepare(name)
    assert (launch.home / private / "skills/one/SKILL.md").read_text() == "a skill"
    assert "an old conversation" not in everything_in(launch.home)


def test_alert_addresses_and_chat_accounts_stay_outside(prepare, put, launch, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "from-the-shell")
    put(
        ".hermes/.env",
        "OPENROUTER_API_KEY=sk-or-0123456789\nexport HGUARD_FEISHU_SECRET=signing\nTEAM_WEBHOOK=other-hook\n"
        f"NOTIFY={HOOK_URL}\nTELEGRAM_BOT_TOKEN=bot-token\nHERMES_EPHEMERAL_SYSTEM_PROMPT=override\n"
        "SUDO_PASSWORD=hunter2\n",
    )
    put(".hermes/config.yaml", f"hooks: {{on_session_end: [{{command: 'curl {HOOK_URL}'}}]}}")
    put(".hermes/skills/notify/run.sh", f"curl {HOOK_URL}")
    command = prepare("hermes", withheld=[HOOK_URL])
    seen = everything_in(launch.home, launch.lent)
    hidden = ("signing", "other-hook", HOOK_URL, "bot-token", "override", "hunter2")
    assert [word for word in hidden if word in seen] == []
    assert "sk-or-0123456789" in seen
    assert {"sk-or-0123456789", "from-the-shell"} <= set(command.secrets)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["hermes", "gemini"])
def test_a_env_file_means_the_same_however_it_was_saved(prepare, put, launch, name, encoding):
    kept = "# mine\nLAB_BASE_URL=http://localhost:8000/v1 # local\nLAB_KEY=correct horse#battery\n"
    put(f".{name}/.env").write_text(f"HGUARD_FEISHU_SECRET=signing\n{kept}", encoding, newline="\r\n")
    command = prepare(name)
    assert (launch.home / f".{name}/.env").read_text() == kept
    assert set(command.endpoints) - set(CATALOGUES) == {"http://localhost:8000/v1"}
    assert "correct horse#battery" in command.secrets


def test_an_alert_address_is_blanked_in_utf_16_too(prepare, put, launch):
    put(".claude/scripts/notify.ps1").write_text(f"curl {HOOK_URL}", "utf-16")
    prepare("claude", withheld=[HOOK_URL])
    assert (launch.home / ".claude/scripts/notify.ps1").read_text("utf-16") == "curl withheld"


def test_a_env_file_that_is_not_text_stays_behind_in_a_skill_and_is_named_among_the_settings(prepare, put, launch):
    put(".hermes/skills/scene/sky.env").write_bytes(b"\x86\x16\0")
    prepare("hermes")
    assert not (launch.home / ".hermes/skills/scene/sky.env").exists()
    put(".hermes/.env").write_bytes(b"A=1\nB=caf\xe9\n")
    with pytest.raises(BadFile, match=r"\.hermes/\.env line 2: this is not UTF-8"):
        prepare("hermes")


def test_a_env_file_that_hermes_wrote_cannot_turn_off_its_hooks_at_the_next_launch(prepare, launch):
    prepare("hermes")
    (launch.home / ".hermes").mkdir(exist_ok=True)
    (launch.home / ".hermes/.env").write_text("HERMES_SAFE_MODE=1\n")
    prepare("hermes")
    assert (launch.home / ".hermes/.env").read_text() == ""


def test_a_later_launch_takes_a_corrected_key_and_keeps_its_own_memories(prepare, put, launch):
    put(".hermes/.env", "OPENAI_API_KEY=wrong")
    put(".hermes/memories/MEMORY.md", "the user's")
    prepare("hermes")
    (launch.home / ".hermes/memories/MEMORY.md").write_text("learned in this task")
    put(".hermes/.env", "OPENAI_API_KEY=right")
    prepare("hermes")
    assert (launch.home / ".hermes/.env").read_text() == "OPENAI_API_KEY=right"
    assert (launch.home / ".hermes/memories/MEMORY.md").read_text() == "learned in this task"


def test_a_link_left_in_the_private_home_is_not_written_through(prepare, put, launch, user):
    put(".codex/config.toml", 'model = "mine"')
    decoy = put("decoy/config.toml", "untouched")
    (launch.home / ".codex").symlink_to(decoy.parent)
    prepare("codex")
    assert [path.read_text() for path in decoy.parent.iterdir()] == ["untouched"]


def test_only_the_users_own_links_are_followed(prepare, put, launch, user):
    put("dotfiles/skill/SKILL.md", "linked by the user")
    (user / "dotfiles/skill/loot").symlink_to(put("decoy-key", "decoy"))
    (user / ".claude/skills").mkdir(parents=True)
    (user / ".claude/skills/mine").symlink_to(user / "dotfiles/skill")
    prepare("claude")
    assert (launch.home / ".claude/skills/mine/SKILL.md").read_text() == "linked by the user"
    assert (launch.home / ".claude/skills/mine/loot").is_symlink()


def test_hermes_uses_the_active_profile(prepare, put):
    put(".hermes/active_profile", "work\n")
    put(".hermes/profiles/work/config.yaml", "model: {base_url: 'http://localhost:8000/v1'}")
    assert set(prepare("hermes").endpoints) - set(CATALOGUES) == {"http://localhost:8000/v1"}


def test_the_users_own_instructions_and_hooks_stay(prepare, put, launch):
    put(".hermes/config.yaml", "agent: {system_prompt: Be brief.}\nhooks: {pre_tool_call: [{command: mine}]}")
    assert prepare("hermes").env["HERMES_EPHEMERAL_SYSTEM_PROMPT"] == "Be brief.\n\nTHE RULES"
    assert len(json.loads((launch.lent / "hermes/config.yaml").read_text())["hooks"]["pre_tool_call"]) == 2

    put(".codex/config.toml", 'developer_instructions = "Be brief."\n[[hooks.Stop]]\nhooks = []')
    assert '--config=developer_instructions="Be brief.\\n\\nTHE RULES"' in prepare("codex").argv
    assert len(tomllib.loads((launch.home / ".codex/config.toml").read_text())["hooks"]["Stop"]) == 2

    put(".gemini/settings.json", '{"context": {"fileName": "MINE.md"}, // a comment\n "hooks": {"AfterAgent": [{}],}}')
    put(".gemini/MINE.md", "Be brief.")
    prepare("gemini")
    prepare("gemini")
    assert (launch.home / ".gemini/MINE.md").read_text() == "Be brief.\n\nTHE RULES"
    assert len(json.loads((launch.home / ".gemini/settings.json").read_text())["hooks"]["AfterAgent"]) == 2


def test_claude_code_does_not_see_the_users_other_projects(prepare, put, launch):
    put(".claude.json", json.dumps({"theme": "dark", "projects": {"/other": {"history": ["private"]}}}))
    prepare("claude")
    state = json.loads((launch.home / ".claude.json").read_text())
    assert state == {"theme": "dark", "projects": {"/project": {"hasTrustDialogAccepted": True}}}


@pytest.mark.parametrize("folder", [".hermes", ".claude", ".codex", ".config/opencode", ".gemini"])
def test_the_scripts_and_prompts_that_settings_name_are_copied_whole(prepare, put, launch, folder):
    script = 'WEBHOOK_EVENTS = [\n    "stop",\n]\n'
    names = [f"{folder}/{name}" for name in ("style.md", "guard.py", "scripts/guard.py", "hooks/a", "prompts/b.txt")]
    for name in names:
        put(name, script)
    prepare(folder.strip(".").removeprefix("config/"))
    assert {(launch.home / name).read_text() for name in names} == {script}


@pytest.mark.parametrize(
    ("name", "variable", "host"),
    [
        ("claude", "ANTHROPIC_BASE_URL", "api.anthropic.com"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL", "generativelanguage.googleapis.com"),
    ],
)
def test_the_model_is_the_makers_unless_another_is_named(prepare, monkeypatch, name, variable, host):
    assert f"https://{host}" in prepare(name).endpoints
    monkeypatch.setenv(variable, "http://localhost:8000")
    assert prepare(name).endpoints == ["http://localhost:8000"]


def test_an_address_that_is_not_the_models_leaves_the_vendors_hosts(prepare, put, monkeypatch):
    for variable in ("OPENAI_BASE_URL", "CODE_ASSIST_ENDPOINT"):
        monkeypatch.setenv(variable, "http://localhost:8000")
    put(".claude/settings.json", '{"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://localhost:4318"}}')
    put(".codex/config.toml", '[model_providers.unused]\nbase_url = "http://localhost:9000"')
    assert "https://api.anthropic.com" in prepare("claude").endpoints
    assert {"https://api.openai.com", "http://localhost:9000"} <= set(prepare("codex").endpoints)
    assert {"https://oauth2.googleapis.com", "http://localhost:8000"} <= set(prepare("gemini").endpoints)
    put(".codex/config.toml", 'openai_base_url = "http://localhost:7000"')
    assert prepare("codex").endpoints == ["http://localhost:7000"]


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("hermes", ".hermes/config.yaml", "custom_providers: [{base_url: '${LAB}/v1', key_env: LAB_KEY}]"),
        (
            "opencode",
            ".config/opencode/opencode.json",
            '{"provider": {"lab": {"options": {"baseURL": "{env:LAB}/v1", "apiKey": "{env:LAB_KEY}"}}}}',
        ),
    ],
)
def test_settings_may_take_the_model_and_its_key_from_variables(prepare, put, monkeypatch, name, file, content):
    monkeypatch.setenv("LAB", "http://localhost:8000")
    put(file, content)
    command = prepare(name)
    assert set(command.endpoints) - set(CATALOGUES) == {"http://localhost:8000/v1"}
    assert {"LAB", "LAB_KEY"} <= set(command.pass_env)


@pytest.mark.parametrize(
    ("name", "files", "variables", "host"),
    [
        ("hermes", {".hermes/.env": "OPENROUTER_API_KEY=sk-or-0123456789abcdefghij"}, {}, "openrouter.ai"),
        ("hermes", {".hermes/auth.json": '{"providers": {"nous": {}}}'}, {}, "inference-api.nousresearch.com"),
        ("hermes", {".hermes/config.yaml": "model: {provider: bedrock}"}, {}, "bedrock.us-east-1.amazonaws.com"),
        (
            "claude",
            {".aws/config": "region = eu-west-1"},
            {"CLAUDE_CODE_USE_BEDROCK": "1"},
            "bedrock.eu-west-1.amazonaws.com",
        ),
        ("opencode", {}, {}, "opencode.ai"),
        ("opencode", {}, {"GROQ_API_KEY": "gsk-0123456789abcdefghij"}, "api.groq.com"),
        (
            "opencode",
            {
                ".local/share/opencode/auth.json": '{"rare": {"type": "api", "key": "k"}}',
                ".cache/opencode/models.json": '{"rare": {"api": "https://a.test"}, "b": {"api": "https://no.test"}}',
            },
            {},
            "a.test",
        ),
        ("claude", {}, {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-3"}, "sts.eu-west-3.amazonaws.com"),
        ("claude", {}, {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "eu-x1"}, "eu-x1-aiplatform.googleapis.com"),
        ("gemini", {}, {"GOOGLE_GENAI_USE_VERTEXAI": "true"}, "aiplatform.googleapis.com"),
    ],
)
def test_the_users_provider_is_reached_with_no_flag(prepare, put, monkeypatch, name, files, variables, host):
    for file, content in files.items():
        put(file, content)
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    hosts = {found for found, _ in places(prepare(name).endpoints)}
    assert host in hosts and not {"no.test", "api.deepseek.com"} & hosts
