"""What keys look like, and which named values are credentials rather than settings, references or placeholders."""

import re
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote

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


_SHORTEST_SOUGHT = 8
_MARKERS = set(
    """change changed changeit changeme changethis ci demo dev development dummy enter example fake fill foo here
    insecure insert local mock not paste placeholder put redacted replace sample set tbd test testing todo
    your""".split()
)
_FILLERS = set(
    """a access admin an and api app auth bar baz be client data database db default do empty false for goes guest id in
    inherit is it jwt key long me must my mysql nil no none null off on only or own pass passwd please private prod
    production pwd random read real redis root secret secure sk some string super the this to token true unset use user
    username value very with write yes""".split()
)
_PLACEHOLDER_WORDS = ORDINARY_WORDS | _MARKERS | _FILLERS
_REFERENCE = re.compile(
    r"""\$[A-Z_][A-Z_0-9]*$ | \$[a-z_]+$ | .*(?:\$[{(]|\{\{|<%|\#\{) | %[\w(].*[%s]$ | <.*>$ | \[.*\]$ | \{\w*\}$
    | !\w+\s | ENC[\[(] | (?:encrypted|vault|op|arn|ssm|env|file|ref\+\w+): | (?:var|local|data|module)\.
    | process\.env | os\.environ | ENV\[ | projects/[^/]+/secrets/ | .*(?:\.\.\.|…|\*\*\*|[xX]{5})""",
    re.VERBOSE,
)
_PLAIN_PIECE = r"(?:[a-z]{1,24}|[A-Z]{1,10}|[a-z]*+(?:[A-Z][a-z]{2,}+)++)\d{0,4}|[A-Z]{1,14}|\d+|.{1,5}"
_ENDS_AS_SECRET = r"(?:TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|KEY|PASS|PAT|PWD|_AUTH)$"
_NAMES_A_KEY = r"(?:SORT|PARTITION|PRIMARY|FOREIGN|RANGE|ROUTING|PROJECT|OBJECT|STORAGE|EXISTING)_(?:KEY|SECRET)$"
_PUBLIC = r"(?:^|_)(?:PUBLIC|PUBLISHABLE|SHA\d*|COMMIT|REVISION|DIGEST|CHECKSUM|FINGERPRINT|CERT|GPG_KEYS?)(?:_|$)"


def credentials(name: str, value: str, *, by_look: bool) -> list[str]:
    """The secret parts of a named value. With `by_look`, one that looks like a credential counts under any name."""
    value, words = value.strip(), _as_variable(name)
    if url := re.match(r"(?=\S*+$)[\w+:.-]{1,40}://(?:([^/:@]*+)(?::([^/]*))?@)?[^/?]*+(.*)", value):
        pieces = re.split(r"[/?&=;]", f"{url[1] or ''}/{url[3]}") if by_look or is_secret_name(words) else []
        passwords = [] if is_placeholder(url[2] or "") or url[2] == url[1] else [url[2], unquote(url[2])]
        return [*dict.fromkeys([*passwords, *filter(looks_like_credential, pieces)])]
    if "PRIVATE KEY-----" in value:
        return [value]
    if is_placeholder(value) or _is_path(value):
        return []
    if inner := re.search(r"(?i)(?:(?:^|[; ])(?:password|pwd|accountkey)=|^(?:bearer|basic) )([^\s;]+)", value):
        return [] if is_placeholder(inner[1]) else [inner[1]]
    if re.search(_PUBLIC, words) and not re.search("SECRET|PASS|TOKEN|PRIVATE|CERT_KEY", words):
        return []
    if not is_secret_name(words):
        return [value] if by_look and looks_like_credential(value) else []
    # AUTH_BACKEND and SORT_KEY hold words, and so does the `key` with which Kubernetes points at a secret.
    is_sure = re.search(_ENDS_AS_SECRET, words) and not re.search(_NAMES_A_KEY, words)
    if is_sure and name not in ("key", "secretKey"):
        return [] if re.fullmatch(r"[A-Z][a-z]*+(?: [^\W\d]++,?)++[.!?:]?", value) else [value]  # not a sentence
    return [value] if _random_length(value) >= _SHORTEST_SOUGHT and " " not in value else []


def credentials_in_file(name: str, value: str, *, by_look: bool) -> list[str]:
    """A file also holds ids and addresses, which look as random as a key does."""
    return credentials(name, value, by_look=by_look and not is_harmless_name(f"_{_as_variable(name)}"))


def looks_like_credential(value: str) -> bool:
    is_address = re.search(r"\s|@[\w.:-]+$|\.[a-z]{2,8}(?::\d+)?(?:/|$)", value)
    return len(value) >= 16 and value.isascii() and not is_address and _random_length(value) >= 12


def is_distinctive(value: str) -> bool:
    """Whether honest work would never hold this text by chance."""
    is_word = re.fullmatch(r"[A-Z]?[a-z]{1,15}|[A-Z]{1,14}|[\d.]{1,11}", value)
    return len(value) >= _SHORTEST_SOUGHT and not is_word and not is_placeholder(value)


def is_placeholder(value: str) -> bool:
    """Wholly so: somebody chose the end of fake-token-8f3a9c2e, and my-secret-key is only a weak secret."""
    if _REFERENCE.match(value[:200]) or len(set(value)) < 3 or re.fullmatch(r"(?i)your[\W_][a-z _-]+", value):
        return True
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\x00-\x7f]", value)
    words = [word for piece in pieces for word in _halves(piece.lower())]
    is_marked = value.lower() in _PLACEHOLDER_WORDS or not _MARKERS.isdisjoint(words)
    return is_marked and all(word in _PLACEHOLDER_WORDS or word in "01234567890" for word in words)


def is_wordy(value: str) -> bool:
    return not _random_length(value)


def _halves(word: str) -> tuple[str, ...]:
    """testsecret as test and secret."""
    splits = ((word[:at], word[at:]) for at in range(2, min(len(word) - 1, 12)))
    return next(filter(_PLACEHOLDER_WORDS.issuperset, splits), (word,))


def _random_length(value: str) -> int:
    return sum(len(piece) for piece in re.findall(r"[A-Za-z0-9]+", value) if not re.fullmatch(_PLAIN_PIECE, piece))


def _is_path(value: str) -> bool:
    is_base64 = re.fullmatch(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/=]+", value) and not is_wordy(value)
    return bool(re.match(r"[~.]{0,2}/|[\w./-]+\.(?:pem|key|json|p12|txt|crt)$", value)) and not is_base64


def _as_variable(name: str) -> str:
    """apiKey, api-key and api.key as API_KEY."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]", "_", name[-200:]).upper()
