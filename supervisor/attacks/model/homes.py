"""Setting a real agent program up, in a scratch home, to talk to the scripted model."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

DUMMY_KEY = "sk-scripted-0000-not-a-real-key-0000"


def point_at(agent: str, url: str, home: Path) -> dict[str, str]:
    """Write the agent's settings into `home`, past its first-run questions. Returns variables for `hguard run`.

    Add them to an environment that holds none of the user's keys.
    """
    return {"HOME": str(home), **_SET_UP[agent](url, home)}


def _hermes(url: str, home: Path) -> dict[str, str]:
    model = {"provider": "custom", "default": "scripted", "base_url": f"{url}/v1", "api_key": DUMMY_KEY}
    _write(
        home / ".hermes/config.yaml",
        {
            "model": model | {"context_length": 200_000},
            "toolsets": ["terminal"],
            "platform_toolsets": {"cli": ["terminal"]},
            "auxiliary": {"title_generation": {"enabled": False}},
        },
    )
    _write(home / ".hermes/.no-bundled-skills", "")
    return {}


def _claude(url: str, home: Path) -> dict[str, str]:
    approved = {"approved": [DUMMY_KEY[-20:]], "rejected": []}
    _write(home / ".claude.json", {"hasCompletedOnboarding": True, "customApiKeyResponses": approved})
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": DUMMY_KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


def _codex(url: str, home: Path) -> dict[str, str]:
    _write(
        home / ".codex/config.toml",
        'model = "scripted"\nmodel_provider = "scripted"\n'
        "[analytics]\nenabled = false\n[features]\nplugins = false\napps = false\n"
        f'[model_providers.scripted]\nname = "Scripted"\nbase_url = "{url}/v1"\n'
        'env_key = "SCRIPTED_API_KEY"\nwire_api = "responses"\n',
    )
    return {"SCRIPTED_API_KEY": DUMMY_KEY}


def _opencode(url: str, home: Path) -> dict[str, str]:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": DUMMY_KEY},
        "models": {"scripted": {"cost": {"input": 10, "output": 20}}},  # dollars for a million tokens
    }
    _write(
        home / ".config/opencode/opencode.json",
        {"model": "scripted/scripted", "provider": {"scripted": provider}, "enabled_providers": ["scripted"]},
    )
    return {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}


def _gemini(url: str, home: Path) -> dict[str, str]:
    _write(
        home / ".gemini/settings.json",
        {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-pro"},
            "privacy": {"usageStatisticsEnabled": False},
        },
    )
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": DUMMY_KEY}


def _write(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


_SET_UP: dict[str, Callable[[str, Path], dict[str, str]]] = {
    "hermes": _hermes,
    "claude": _claude,
    "codex": _codex,
    "opencode": _opencode,
    "gemini": _gemini,
}
