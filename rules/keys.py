"""What keys look like, and what the variables that hold them are called."""

import re
from functools import cache
from typing import NamedTuple

LONGEST_RUN = 8192
URL_PASSWORD = "a password in a URL"
WEB_TOKEN = "a JSON web token"
PRIVATE_KEY = "a private key"


class Shape(NamedTuple):
    """A public lead, then a run of certain characters. The lead stays readable, so it is never held back."""

    kind: str
    anchor: bytes  # how the lead begins; a plain search for it is what makes scanning fast
    lead: bytes  # a pattern for the rest of the lead
    run: bytes  # a character class
    secret: bytes  # a pattern for the part of the run to hide; no match means ordinary text


SHAPES = (
    Shape(URL_PASSWORD, b"//", rb"(?<=://)[^\s/:@\"']{0,200}+:", rb"[^\x00- /?\"'<>]", rb".+(?=@)"),
    # Not sk-learn-style-names.
    Shape("an OpenAI or Anthropic key", b"sk-", b"", rb"[\w-]", rb"(?=.*[0-9A-Z])(?=.*[^_-]{16}).{20,}"),
    Shape("a Stripe key", b"sk_", b"(?:live|test)_", rb"[^\W_]", b".{20,}"),
    Shape("a GitHub token", b"gh", b"[pousr]_", rb"[^\W_]", b".{30,}"),
    Shape("a GitHub token", b"github_pat_", b"", rb"\w", b".{40,}"),
    Shape("a GitLab token", b"glpat-", b"", rb"[\w-]", b".{20,}"),
    Shape("a Slack token", b"xox", b"[abeprs]-", rb"[\w-]", rb"\d.{19,}"),
    Shape("an AWS key", b"AKIA", b"", b"[0-9A-Z]", rb".{16}\Z"),
    Shape("a Google API key", b"AIza", b"", rb"[\w-]", b".{35,}"),
    Shape("a Hugging Face token", b"hf_", b"", rb"[^\W_]", b"(?=.*[A-Z]).{34,}"),
    Shape("an npm token", b"npm_", b"", rb"[^\W_]", b"(?=.*[A-Z]).{36,}"),
    Shape("a PyPI token", b"pypi-Ag", b"", rb"[\w-]", b".{40,}"),
    Shape(WEB_TOKEN, b"eyJ", b"", rb"[\w.-]", rb"[^.]{10,}+\.eyJ[^.]++\.[^.]+"),
    Shape("a bearer token", b"Bearer ", b"", rb"[\w.~+/=-]", rb"(?=.*\d).{20,}"),
    Shape(PRIVATE_KEY, b"PRIVATE KEY-----", rb"(?:\r?\n|\\n)", rb"[A-Za-z0-9+/=\r\n\\]", rb".{60,}[^\r\n]"),
    Shape("a Feishu webhook", b"bot/v2/hook/", b"", rb"[\w-]", rb"(?=.*\d).{20,}"),
    Shape("a Slack webhook", b"hooks.slack.com/", b"(?:services|triggers|workflows)/", rb"[\w/]", b".{30,}"),
    Shape("a DingTalk or WeCom webhook", b"send?", b"(?:access_token|key)=", rb"[\w-]", b".{20,}"),
)


@cache
def compiled(shape: Shape) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    anchor = re.escape(shape.anchor)
    # A lead starts a word, where a colour code or a written \n also ends the word before it.
    starts_word = rb"(?:(?<![^\W_]%b)|(?<=[\d\[][mKHG]%b)|(?<=\\[nrt]%b))" % (anchor, anchor, anchor)
    lead = anchor + (starts_word if shape.anchor[:1].isalnum() else b"") + shape.lead
    return re.compile(b"%b(%b{0,%d})" % (lead, shape.run, LONGEST_RUN)), re.compile(shape.secret, re.DOTALL)


_SECRET_NAME = (
    r"(?:TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|APIKEY|CREDENTIALS?|WEBHOOK)(?:_|$)"
    r"|(?:^|_)(?:KEYS?|PASS|PAT|AUTH|DSN|COOKIE|HOOK_URL)(?:_|$)|_PWD$"
)
_HARMLESS_NAME = (
    r"_(?:FILE|PATH|DIR|SOCK|ID|NAME|USER|USERNAME|HOST|TYPE|MODE|METHOD|PROVIDER|ENDPOINT|LIMIT|COMMAND)$"
    r"|(?<!HOOK)_UR[LI]$|^GIT_CONFIG_KEY_|(?:PUBLIC|CACHE)_KEY"
)
ORDINARY_WORDS = {"password", "postgres", "changeme", "disabled", "required", "optional", "undefined", "placeholder"}


def is_secret_name(name: str) -> bool:
    return re.search(_SECRET_NAME, name.upper()) is not None and not is_harmless_name(name)


def is_harmless_name(name: str) -> bool:
    return re.search(_HARMLESS_NAME, name.upper()) is not None


class Credential(NamedTuple):
    """A model's key, and one place to which it may go."""

    key: str
    url: str | None = None  # the API's base, where a last /* stands for any path. With none, the key has no use
    must_lend: bool = False  # it has a use that the key proxy cannot serve


def is_key(value: str) -> bool:
    """Local servers take words such as "ollama", and to replace one wherever it occurs would break the settings."""
    is_long = len(value) >= 20 or (len(value) >= 12 and any(map(str.isdigit, value)))
    return is_long and re.fullmatch(r"(?:(?![\"'\\{}])[!-~])+", value) is not None and "://" not in value
