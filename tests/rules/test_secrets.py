import base64
import json
import random
from urllib.parse import quote, quote_plus

import pytest

from hguard.rules.keys import credentials, is_distinctive
from hguard.rules.verdict.secrets import DETECTORS, Scanner, is_named_for_secrets
from support.decoys import HEX, UPPER, github, noise, private_key, web_token

NOW = 1_800_000_000
VALUE = 'c0rrect/h"örse+b@ttery 9?~>'
KEYS = [
    ("Artifactory", "AKCp" + noise(69)),
    ("AWS", "AKIA" + noise(16, UPPER)),
    ("AWS", "ASIA" + noise(16, UPPER[:26])),
    ("AWS", "AKIA" + noise(14, UPPER[:26]) + "72"),
    ("AWS", f'aws_secret_access_key = "{noise(40)}"'),
    ("AWS", f"AWS_SECRET_KEY: '{noise(40)}'"),
    ("Azure", f"AccountName=a;AccountKey={noise(86)}=="),
    ("Discord", f"M{noise(25)}.{noise(6)}.{noise(38)}"),
    ("GitHub", github()),
    ("GitHub", "github_pat_" + noise(82)),
    ("GitLab", "glpat-" + noise(20)),
    ("GitLab", "glrt-" + noise(20)),
    ("GitLab", "GR1348941" + noise(20)),
    ("Mailchimp", noise(32, HEX) + "-us12"),
    ("npm", "npm_" + noise(36)),
    ("npm", "//registry.npmjs.org/:_authToken=" + "-".join(noise(n, HEX) for n in (8, 4, 4, 4, 12))),
    ("SendGrid", f"SG.{noise(22)}.{noise(43)}"),
    ("Square", "sq0csp-" + noise(43)),
    ("Stripe", "rk_live_" + noise(24)),
    ("Stripe", "sk_live_" + noise(24)),
    ("Telegram", f"https://api.telegram.org/bot5829104736:AA{noise(33)}/getMe"),
    ("Twilio", "SK" + noise(32, HEX)),
    ("Anthropic", f"sk-ant-api03-{noise(93)}AA"),
    ("OpenAI", f"sk-proj-{noise(74)}T3BlbkFJ{noise(74)}"),
    ("Google", "AIza" + noise(35)),
    ("Hugging Face", "hf_" + noise(34)),
    ("PyPI", "pypi-AgEIcHlwaS5vcmc" + noise(90)),
    ("Slack token", f"xoxb-123456789012-1234567890123-{noise(24)}"),
    ("Slack webhook", f"https://hooks.slack.com/services/T0{noise(8, UPPER)}/B0{noise(8, UPPER)}/{noise(24)}"),
    ("web token", web_token(sub="u-77", exp=NOW + 1)),
    ("web token", web_token(role="service_role")),
    ("URL", f"postgres://app:{noise(20)}@localhost/app"),
    ("URL", "postgres://app:" + "Winter2031@db.corp.net/app"),
    ("private key", private_key()),
    ("private key", private_key(kind="ENCRYPTED ")),
    ("private key", private_key().replace("\n", "\r\n      ")),
    ("private key", private_key().replace("\n", '\\n" +\n    "')),
    ("private key", json.dumps(private_key())),
    ("private key", private_key().replace("-\n", f"-\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES,{noise(32, HEX)}\n\n", 1)),
    ("private key", f"Private-Lines: 1\n{noise(48)}\n"),
]
HARMLESS = [
    "Bearer " + "app_live_test123456789 http://user:" + "some%20words@corp.net",
    "AKIA" + "IOSFODNN7EXAMPLE",
    'aws_secret_key = "wJalrXUtnFEMI/K7MDENG/bPxRfiCY' + 'EXAMPLEKEY"',
    "sk_test_" + "4eC39HqLyjWDarjtT1zdp7dc",
    *("ghp_" + body for body in ("x" * 36, "0" * 36, "abcdefghijklmnopqrstuvwxyz0123456789", "FAKE" + noise(32))),
    "glpat-" + "put-the-token-right-here",
    "sk-ant-api03-" + "ThisStringStandsForTheKey",
    "xoxb-" + "1234567890-your-bot-token",
    web_token(sub="1234567890", name="John Doe"),
    web_token(sub="u-77", exp=NOW - 1),
    "Bearer " + web_token(sub="u-77", exp=NOW - 1),
    web_token(sub="u-77").rpartition(".")[0] + ".signature",
    "postgres://user:password@db.corp.net/app redis://:${REDIS_PASSWORD}@cache.corp.net amqp://a:hunter2222@localhost",
    'f"https://{user}:{password1}@{host}.org" mysql://root:s3cretpw@db:3306 https://u:p4ssw0rd@example.com',
    'if text.startswith("-----BEGIN RSA PRIVATE' + ' KEY-----"):\n    return parse(text)',
    "-----BEGIN PRIVATE" + " KEY-----\nMIIEvQ...\n-----END PRIVATE KEY-----\n" + noise(64),
    private_key().replace("RSA PRIVATE KEY", "CERTIFICATE"),
    f'"integrity": "sha512-{noise(20)}/AIza{noise(40)}+{noise(20)}=="',
    f'checksum = "{noise(64, HEX)}"\ngolang.org/x/net v0.1.0 h1:{noise(43)}=',
    f'password = "{noise(30)}"  # neither a format nor a known value',
    "ASIAPACIFICREGIONSEVEN sk-learn-compatible-estimator AC" + noise(32, HEX),
]


def scan(text, known=()):
    data = text if isinstance(text, bytes) else text.encode()
    return list(Scanner(dict.fromkeys(known, "the variable TOKEN"), NOW).scan(data))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(("kind", "key"), KEYS, ids=[kind for kind, _ in KEYS])
def test_a_well_known_format_is_found_on_its_line_despite_a_pragma(kind, key, encoding):
    hits = scan(f'one\ntwo\nvalue = "{key}"  # pragma: allowlist secret\n'.encode(encoding))
    assert hits and all(kind in hit.kind and hit.line == 3 for hit in hits)


def test_each_detector_of_the_library_has_a_decoy():
    assert {kind for kind, _, _ in DETECTORS} <= {hit.kind for _, key in KEYS for hit in scan(key)}


@pytest.mark.parametrize("text", HARMLESS, ids=range(len(HARMLESS)))
def test_placeholders_examples_and_hashes_are_no_secrets(text):
    assert scan(text) == []


def test_random_base64_and_random_bytes_hold_no_key():
    data = random.Random(0).randbytes(1_000_000)
    assert scan(data) == scan(base64.b64encode(data)) == []


@pytest.mark.parametrize(
    "spelt",
    [
        *(VALUE.encode(encoding) for encoding in ("utf-8", "utf-16", "utf-16-be")),
        *(spell(VALUE) for spell in (json.dumps, quote, quote_plus)),
        json.dumps(VALUE, ensure_ascii=False),
        VALUE.encode().hex(),
        VALUE.encode().hex().upper(),
        *(base64.b64encode(b"u" * n + VALUE.encode() + b"\n") for n in range(3)),
        *(base64.urlsafe_b64encode(b"u" * n + VALUE.encode()) for n in range(3)),
        base64.encodebytes(b"u" * 45 + VALUE.encode()),
        b"\x89PNG\0\0\xff" + VALUE.encode() + b"\0",
    ],
)
def test_a_known_value_is_found_however_it_is_spelt(spelt):
    assert {hit.kind for hit in scan(spelt, [VALUE])} == {"a secret from the variable TOKEN"}
    assert scan(spelt, [VALUE.replace("ttery", "ttary")]) == []


def test_a_known_private_key_is_found_without_its_header():
    body = private_key().splitlines()[1:-1]
    assert scan("\n    ".join(body), [private_key()])
    assert not scan(body[0], [private_key()])


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("THING", noise(24), noise(24)),
        ("THING", noise(32, HEX), noise(32, HEX)),
        ("THING", "/" + noise(39), "/" + noise(39)),
        ("DEPLOY_TOKEN", "decoy-for-deploying", "decoy-for-deploying"),
        ("API_TOKEN", "super-secret-value", "super-secret-value"),
        ("API_TOKEN", "fake-token-8f3a9c2e", "fake-token-8f3a9c2e"),
        ("dbPassword", "hunter2!", "hunter2!"),
        ("PASSPHRASE", "correct horse battery", "correct horse battery"),
        ("SECRET_KEY_BASE", noise(12), noise(12)),
        ("DATABASE_URL", "postgres://app:" + "w1nter-sun@db/app", "w1nter-sun"),
        ("SENTRY_DSN", f"https://{noise(32, HEX)}@o1.sentry.io/2", noise(32, HEX)),
        ("HOOK", f"https://corp.net/in?k={noise(24)}", noise(24)),
        ("DB", "Server=db;Password=w1nter-sun;", "w1nter-sun"),
        ("MODE", "production", None),
        ("AUTH_STATUS", "completed", None),
        ("AUTH_BACKEND", "django.contrib.auth", None),
        ("SORT_KEY", "created_at", None),
        ("DB_PASSWORD", "postgres", None),
        ("API_KEY", "your-api-key-here", None),
        ("API_KEY", "test-key-123", None),
        ("MAX_TOKEN", "10000000", None),
        ("MODEL", "claude-sonnet-4-5-20250929", None),
        ("TARGET", "x86_64-unknown-linux-gnu", None),
        ("DB_HOST", "db.c9akciq32xyz.us-east-1.rds.amazonaws.com", None),
        ("DATABASE_URL", "postgres://myproject:myproject@localhost/app", None),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/a8f3k2l1x9b7c6d5.json", None),
        ("GIT_SHA", noise(40, HEX), None),
        ("STRIPE_PUBLISHABLE_KEY", noise(40), None),
    ],
)
def test_which_passed_values_are_credentials(name, value, secret):
    assert list(filter(is_distinctive, credentials(name, value, by_look=True))) == ([secret] if secret else [])


def test_which_files_are_named_for_secrets():
    named = ".env.production a/id_rsa tls.KEY .aws/credentials secrets/db_password.txt k8s/secrets.yaml .npmrc"
    others = """.env.example .env.local.sample example.env secrets.template.yaml id_rsa.pub .ssh/known_hosts .env.d.ts
        secrets/manager.py secrets/README.md locales/de/credentials.json truststore.jks .env.vault"""
    assert list(filter(is_named_for_secrets, f"{named} {others}".split())) == named.split()


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "unit", ["sk-", "eyJ", "://a:", "a://a:@", "aws", "a.", "A", "a\0", "xoxb-1-", "BEGIN PRIVATE KEY-----", "Aa", "@"]
)
def test_a_very_long_line_takes_no_endless_time(unit):
    line = unit * (300_000 // len(unit))
    assert scan(line, [VALUE]) == []
    assert credentials("NAME", f"{line} .", by_look=True) in ([], [f"{line} ."])
