"""The model providers that Hermes and OpenCode know by name: the variables that hold their keys, and their hosts."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ...rules.keys import Credential
from ..base.fields import VARIABLE
from ..base.files import read_or_empty
from .base import Launch

_SECRET_HEADER = r"(?i)auth|key|token|secret"
_WAY_OUT = r"(?i)(?:https?|all)_proxy|\w*(?:CLIENT_CERT|CA_CERTS|CA_BUNDLE|CERT_FILE|REJECT_UNAUTHORIZED)"


class Provider(NamedTuple):
    names: str  # a pattern
    stems: str  # of the variables STEM_API_KEY and STEM_BASE_URL
    hosts: str  # each with the path of its API, unless it has several

    def urls(self, variables: Mapping[str, str]) -> list[str]:
        named = [url for stem in self.stems.split() if (url := variables.get(f"{stem}_BASE_URL"))]
        own = [f"https://{host}" if "/" in host else f"https://{host}/*" for host in self.hosts.split()]
        return named if named and self.stems in ("OPENAI", "ANTHROPIC") else [*named, *own]  # all agents heed these two

    def keys(self, variables: Mapping[str, str]) -> list[str]:
        names = [stem if stem.endswith("_TOKEN") else f"{stem}_API_KEY" for stem in self.stems.split()]
        return [variables[name] for name in names if variables.get(name)]


_COPILOT_PLANS = ("", "individual.", "business.", "enterprise.")
_ALIBABA = " ".join(
    f"{plan}dashscope{end}.aliyuncs.com"
    for plan, end in (("", ""), ("", "-intl"), ("coding.", ""), ("coding-intl.", ""))
)
PROVIDERS = (
    Provider("openai(-api)?", "OPENAI", "api.openai.com/v1"),
    Provider("anthropic|claude", "ANTHROPIC", "api.anthropic.com/v1"),
    Provider("google|gemini", "GOOGLE GEMINI GOOGLE_GENERATIVE_AI", "generativelanguage.googleapis.com/v1beta"),
    Provider("openrouter", "OPENROUTER", "openrouter.ai/api/v1"),
    Provider("deepseek", "DEEPSEEK", "api.deepseek.com"),
    Provider("alibaba(-cn|-coding.*)?", "DASHSCOPE ALIBABA_CODING_PLAN", _ALIBABA),
    Provider("(zai|zhipuai)(-coding-plan)?|glm", "GLM ZAI Z_AI ZHIPU", "api.z.ai open.bigmodel.cn"),
    Provider(
        "kimi.*|moonshot.*",
        "KIMI KIMI_CODING KIMI_CN MOONSHOT",
        "api.moonshot.ai api.moonshot.cn api.kimi.com api.kimi.ai",
    ),
    Provider("minimax(-cn)?(-coding-plan)?", "MINIMAX MINIMAX_CN", "api.minimax.io api.minimax.cn api.minimaxi.com"),
    Provider("xai", "XAI", "api.x.ai/v1"),
    Provider("groq", "GROQ", "api.groq.com/openai/v1"),
    Provider("mistral", "MISTRAL", "api.mistral.ai/v1"),
    Provider("ollama-cloud", "OLLAMA", "ollama.com/v1"),
    Provider("opencode(-zen|-go)?", "OPENCODE OPENCODE_ZEN OPENCODE_GO", "opencode.ai"),
    Provider("cerebras", "CEREBRAS", "api.cerebras.ai/v1"),
    Provider("together(ai)?", "TOGETHER", "api.together.xyz/v1 api.together.ai/v1"),
    Provider("fireworks(-ai)?", "FIREWORKS", "api.fireworks.ai/inference/v1"),
    Provider("deepinfra", "DEEPINFRA", "api.deepinfra.com/v1/openai"),
    Provider("nvidia", "NVIDIA", "integrate.api.nvidia.com/v1"),
    Provider("novita(-ai)?", "NOVITA", "api.novita.ai"),
    Provider("stepfun", "STEPFUN", "api.stepfun.ai api.stepfun.com"),
    Provider("arcee", "ARCEEAI ARCEE", "api.arcee.ai"),
    Provider("gmi", "GMI", "api.gmi-serving.com"),
    Provider("kilo(code)?", "KILOCODE KILO", "api.kilo.ai"),
    Provider("xiaomi", "XIAOMI", "api.xiaomimimo.com"),
    Provider("upstage", "UPSTAGE", "api.upstage.ai"),
    Provider("azure-foundry", "AZURE_FOUNDRY", ""),
    Provider("huggingface", "HF HF_TOKEN", "router.huggingface.co"),
)

# The variables that are let in.
PROVIDER_VARIABLES = (
    *("OPENROUTER_*", "OPENAI_*", "ANTHROPIC_*", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"),
    *("DEEPSEEK_*", "DASHSCOPE_*", "GLM_*", "ZAI_*", "ZHIPU_*", "KIMI_*", "MOONSHOT_*", "MINIMAX_*", "XAI_*"),
    *("GROQ_*", "MISTRAL_*", "OLLAMA_*"),
)
# For each provider that one logs in to: the hosts of its model, and those that renew its login.
_SUBSCRIPTIONS = {
    "anthropic|claude": ("api.anthropic.com", "platform.claude.com console.anthropic.com"),
    "openai(-codex)?": ("chatgpt.com", "auth.openai.com"),
    "google.*": ("cloudcode-pa.googleapis.com", "oauth2.googleapis.com"),
    "nous": ("inference-api.nousresearch.com", "portal.nousresearch.com"),
    "xai(-oauth)?": ("api.x.ai", "auth.x.ai"),
    "qwen.*": ("portal.qwen.ai", "chat.qwen.ai"),
    "minimax-oauth": ("", "api.minimax.io api.minimaxi.com"),
    "(github-)?copilot": (" ".join(f"api.{plan}githubcopilot.com" for plan in _COPILOT_PLANS), ""),
    "copilot": ("", "api.github.com"),  # where Hermes trades its token
}
LOGIN_HOSTS = {host for _, hosts in _SUBSCRIPTIONS.values() for host in hosts.split()}
CATALOGUES = ("https://models.dev", "https://models.opencode.ai")  # of models, with their limits and addresses


def urls(names: Iterable[str], variables: Mapping[str, str]) -> list[str]:
    """Where the providers of these names have their models and logins."""
    found = []
    for name in (name.strip().lower() for name in names):
        hosts = [" ".join(both) for pattern, both in _SUBSCRIPTIONS.items() if re.fullmatch(pattern, name)]
        found += [f"https://{host}" for host in " ".join([*hosts, *_cloud_hosts(name, variables)]).split()]
        found += provider.urls(variables) if (provider := named(name)) else []
    return found


def _cloud_hosts(name: str, variables: Mapping[str, str]) -> list[str]:
    """By region, and never by a wildcard: anybody can have a host under these domains."""
    named = (value for key, value in variables.items() if re.search(r"REGION|_LOCATION$", key))
    regions = [region for region in named if re.fullmatch(r"[a-z]+(-[a-z]+)*-?\d*", region)]
    if re.search("bedrock|mantle|aws", name):
        profiles = Path(variables.get("AWS_CONFIG_FILE") or "~/.aws/config").expanduser()
        regions += re.findall(r"(?m)^(?:sso_)?region *= *([a-z\d-]+)", read_or_empty(profiles).decode(errors="replace"))
        hosts = [f"{one}.{{}}.amazonaws.com" for one in ("bedrock-runtime", "bedrock", "sts", "portal.sso", "oidc")]
        hosts += ["bedrock-mantle.{}.api.aws", "aws-external-anthropic.{}.api.aws"]
        return [host.format(region) for host in hosts for region in regions or ["us-east-1"]]
    if "vertex" in name:
        regional = (f"{region}-aiplatform" for region in (*regions, "us-east5", "us-central1"))
        return [f"{service}.googleapis.com" for service in ("oauth2", "sts", "iamcredentials", "aiplatform", *regional)]
    resources = (value for key, value in variables.items() if re.search(r"(FOUNDRY|^AZURE)_RESOURCE(_NAME)?$", key))
    if "foundry" in name or "azure" in name:
        return [f"{resource}.{domain}.azure.com" for resource in resources for domain in ("services.ai", "openai")]
    return []


def named(name: object) -> Provider | None:
    return next((one for one in PROVIDERS if re.fullmatch(one.names, str(name).strip().lower())), None)


def at(url: str) -> Provider | None:
    host = urlsplit(url).netloc.lower() if re.match(r"https://[\w.-]+(/|$)", url) else ""
    return next((one for one in PROVIDERS if host in (entry.partition("/")[0] for entry in one.hosts.split())), None)


def keys_in_variables(variables: Mapping[str, str]) -> Iterator[Credential]:
    for provider in PROVIDERS:
        for key in provider.keys(variables):
            yield from (Credential(key, url) for url in provider.urls(variables))
            if key.startswith("sk-or-"):  # whatever the variable is called
                yield Credential(key, "https://openrouter.ai/api/v1")


def keys_in_headers(headers: Mapping[str, Any]) -> list[str]:
    return [str(value).strip().rpartition(" ")[2] for name, value in headers.items() if re.search(_SECRET_HEADER, name)]


def expanded(value: Any, variables: Mapping[str, str]) -> str:
    """With each ${NAME} and {env:NAME} filled in."""
    return re.sub(VARIABLE, lambda found: variables.get(found[1], ""), str(value or ""))


def has_own_way_out(launch: Launch, *settings: Mapping[str, Any]) -> bool:
    """Whether arguments or settings name an endpoint, a proxy or a certificate of which the key proxy cannot know."""
    names = [name for variables in settings for name, value in variables.items() if value != os.environ.get(name)]
    is_in_settings = any(re.fullmatch(_WAY_OUT, str(name)) for name in names)
    return is_in_settings or any(re.search(r"(?i)base.?url|env_key|^--settings", word) for word in launch.arguments)
