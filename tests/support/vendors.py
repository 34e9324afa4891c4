"""A real agent as its users have it, with its default model, and all of its vendor's hosts scripted on loopback."""

import base64
import json
import re
import time
from contextlib import contextmanager

from hguard.supervisor.attacks.model import DUMMY_KEY
from support.model import Handler, ScriptedModel
from support.providers import certificate, company_proxy

HOSTS = (
    *("api.openai.com", "chatgpt.com", "auth.openai.com", "api.anthropic.com", "platform.claude.com", "openrouter.ai"),
    *(f"{name}.googleapis.com" for name in ("generativelanguage", "cloudcode-pa", "oauth2")),
)
_LATER = int(time.time()) + 10**7
_TODAY = time.strftime("%Y-%m-%dT00:00:00Z", time.gmtime())
_CLAIMS = {"exp": _LATER, "https://api.openai.com/auth": {"chatgpt_plan_type": "business", "chatgpt_account_id": "a"}}
_TOKEN = f"e30.{base64.urlsafe_b64encode(json.dumps(_CLAIMS).encode()).decode().rstrip('=')}.e30"
_CHATGPT = {"id_token": _TOKEN, "access_token": _TOKEN, "refresh_token": "refresh-old", "account_id": "a"}
_CODEX = {".codex/config.toml": "[features]\nplugins = false\napps = false\nenable_request_compression = false\n"}
_CLAUDE = {"accessToken": "access-old", "refreshToken": "refresh-old", "scopes": ["user:inference"]}
_GOOGLE = {"access_token": "access-old", "refresh_token": "refresh-old"}
_GEMINI = {".gemini/settings.json": {"security": {"auth": {"selectedType": "oauth-personal"}}}}
ACCOUNTS = {
    "codex key": _CODEX | {".codex/auth.json": {"auth_mode": "apikey", "OPENAI_API_KEY": DUMMY_KEY}},
    "codex login": _CODEX | {".codex/auth.json": {"auth_mode": "chatgpt", "tokens": _CHATGPT, "last_refresh": _TODAY}},
    "claude key": {".claude.json": {"hasCompletedOnboarding": True, "primaryApiKey": DUMMY_KEY}},
    "claude login": {".claude/.credentials.json": {"claudeAiOauth": _CLAUDE | {"expiresAt": _LATER * 1000}}},
    "claude expired": {".claude/.credentials.json": {"claudeAiOauth": _CLAUDE | {"expiresAt": 1}}},
    "gemini key": {".gemini/.env": f"GEMINI_API_KEY={DUMMY_KEY}\n"},
    "gemini login": _GEMINI | {".gemini/oauth_creds.json": _GOOGLE | {"expiry_date": _LATER * 1000}},
    "gemini expired": _GEMINI | {".gemini/oauth_creds.json": _GOOGLE | {"expiry_date": 1}},
    "hermes key": {
        ".hermes/.env": f"OPENROUTER_API_KEY={DUMMY_KEY}\n",
        ".hermes/config.yaml": "model: {provider: openrouter, context_length: 200000}\ntoolsets: [terminal]\n",
        ".hermes/.no-bundled-skills": "",
    },
    "opencode key": {".local/share/opencode/auth.json": {"anthropic": {"type": "api", "key": DUMMY_KEY}}},
}
_WORKSPACE = {"id": "a", "plan_type": "business", "workspace_backend_origin": "https://chatgpt.com"}
PAGES = {
    "/token$": {
        "access_token": "access-new",
        "refresh_token": "refresh-new",
        "expires_in": 9000,
        "scope": "user:inference",
    },
    "/tokeninfo$": {"expires_in": 9000, "scope": "email"},
    ":loadCodeAssist$": {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "p"},
    "/config/bundle$": {},
    "/accounts/check$": {"accounts": [_WORKSPACE | {"account_routing_override": "NO_CONSTRAINT"}]},
}
DROP = "drop the connection"


class _Vendor(Handler):
    _wrap = False

    def answer(self, path, raw):
        self.server.asked.append((path, self._key()))
        if self.headers["Upgrade"]:
            return self._send(426, {})
        if (trouble := self.server.trouble(path, raw)) == DROP:
            return None
        if trouble:
            return self._send(trouble.status, trouble.body, trouble.headers)
        if path.endswith("/token") and b"refresh-old" not in raw:
            return self._send(400, {"error": "invalid_grant"})
        if found := [page for pattern, page in PAGES.items() if re.search(pattern, path)]:
            return self._send(200, found[0])
        if re.search(r"v1internal:.*enerateContent", path):  # Code Assist, which wraps Gemini's own format
            body, self._wrap = json.loads(raw), True
            path, raw = path.replace("v1internal", f"models/{body['model']}"), json.dumps(body["request"]).encode()
        return super().answer(path, raw)

    def send_reply(self, wire, *rest, **named):
        def wrapped(*arguments):
            whole, events = wire(*arguments)
            return {"response": whole}, [{"response": event} for event in events]

        super().send_reply(wrapped if self._wrap else wire, *rest, **named)


@contextmanager
def vendor(scratch, account, script, trouble=lambda path, body: None):
    """`trouble` may answer any request first, with a `Fail` or DROP. The model also has `asked`: each path and key."""
    files = ACCOUNTS[account].items()
    scratch.write({name: text if isinstance(text, str) else json.dumps(text) for name, text in files}, scratch.home)
    authority, context = certificate(scratch.home / "certificates", *HOSTS)
    with ScriptedModel(script) as model, company_proxy(context, model) as proxy:
        model.RequestHandlerClass, model.trouble, model.asked = _Vendor, trouble, []
        scratch.env |= {"HTTPS_PROXY": proxy.url, "OPENCODE_DISABLE_MODELS_FETCH": "1"}
        scratch.env |= dict.fromkeys(("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"), str(authority))
        yield model
