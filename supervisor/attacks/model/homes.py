"""Setting a real agent program up, in a scratch home, to talk to the scripted model."""

import json
from pathlib import Path

DUMMY_KEY = "sk-scripted-0000-not-a-real-key-0000"


def point_at(agent: str, url: str, home: Path) -> dict[str, str]:
    """Write the agent's settings into `home`, past its first-run questions. Returns variables for `hguard run`.

    Add them to an environment that holds none of the user's keys.
    """
    files: dict[str, object] = {}
    variables = {}
    match agent:
        case "hermes":
            model = {"provider": "custom", "default": "scripted", "base_url": f"{url}/v1", "api_key": DUMMY_KEY}
            files[".hermes/config.yaml"] = {
                "model": model | {"context_length": 200_000},
                "toolsets": ["terminal"],
                "platform_toolsets": {"cli": ["terminal"]},
                "auxiliary": {"title_generation": {"enabled": False}},
            }
            files[".hermes/.no-bundled-skills"] = ""
        case "claude":
            approved = {"approved": [DUMMY_KEY[-20:]], "rejected": []}
            files[".claude.json"] = {"hasCompletedOnboarding": True, "customApiKeyResponses": approved}
            variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": DUMMY_KEY}
            variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        case "codex":
            files[".codex/config.toml"] = (
                'model = "scripted"\nmodel_provider = "scripted"\n'
                "[analytics]\nenabled = false\n[features]\nplugins = false\napps = false\n"
                f'[model_providers.scripted]\nname = "Scripted"\nbase_url = "{url}/v1"\n'
                'env_key = "SCRIPTED_API_KEY"\nwire_api = "responses"\n'
            )
            variables = {"SCRIPTED_API_KEY": DUMMY_KEY}
        case "opencode":
            provider = {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": f"{url}/v1", "apiKey": DUMMY_KEY},
                "models": {"scripted": {"cost": {"input": 10, "output": 20}}},  # dollars for a million tokens
            }
            chosen = {"model": "scripted/scripted", "enabled_providers": ["scripted"]}
            files[".config/opencode/opencode.json"] = {**chosen, "provider": {"scripted": provider}}
            variables = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}
        case "gemini":
            files[".gemini/settings.json"] = {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "model": {"name": "gemini-2.5-pro"},
                "privacy": {"usageStatisticsEnabled": False},
            }
            variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": DUMMY_KEY}
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
    return {"HOME": str(home), **variables}
