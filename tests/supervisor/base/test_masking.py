import json
import random
from urllib.parse import quote

import pytest

from hguard.supervisor.base.masking import Masker, secrets_in

SECRET = "correct-horse/battery+9"
BODY = "Zq7Rt2Lm9Xw4Bv6Nc1Hj8Kd3Fg5Ps0YaUe7Io2Mn"
# Joined here, so that no scanner takes this file for a leak.
SHAPES = [
    *((lead, BODY) for lead in ("sk-", "sk_live_", "ghp_", "github_pat_", "glpat-", "AIza", "hf_", "npm_", "pypi-Ag")),
    ("sk-", f"ant-api03-{BODY}"),
    ("sk-", "0123456789abcdef" * 2),
    ("xoxb-", f"1234-{BODY}"),
    ("AKIA", BODY[:16].upper()),
    ("eyJ", f"hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{BODY}"),
    ("Authorization: Bearer ", BODY),
    ("-----BEGIN RSA PRIVATE" + " KEY-----\r\n", f"{BODY}\r\n{BODY}=="),
    ("https://open.feishu.cn/open-apis/bot/v2/hook/", "0f8fad5b-d9cb-469f-a165-70867728950e"),
    ("https://hooks.slack.com/services/", f"T01/B02/{BODY}"),
    ("https://oapi.dingtalk.com/robot/send?access_token=", BODY),
]
ORDINARY = [
    "commit 3f786850e387550fdab836ed7e6dc881de23001b (HEAD -> main)",
    "sha256:" + "9f86d081884c7d65" * 4,
    "id 0f8fad5b-d9cb-469f-a165-70867728950e",
    "git checkout task-3f786850e387550fdab836ed7e6dc881de23001b",
    "sk-learn-compatible-estimator-for-Python3 and sk-internationalization",
    "http://localhost:8000/users/@me and http://localhost:80?to=a@b.org",
    'ssh://git@example.com:22/repo.git ["http://a:1","b@c.org"]',
    "npm_config_registry hf_hub_download_with_a_long_name_that_goes_on Bearer authentication-is-required",
    "任务完成 🎉 \x1b[32mok\x1b[0m",
]


def streamed(masker, chunks):
    stream = masker.stream()
    return b"".join(map(stream.feed, chunks)) + stream.flush()


@pytest.mark.parametrize(("lead", "body"), SHAPES)
def test_a_well_known_shape_is_masked_wherever_a_read_ends(lead, body):
    for before in ("key=", "\x1b[31m", "line\\n"):
        text, masked = f"{before}{lead}{body} next", f"{before}{lead}*** next"
        assert Masker().text(text) == masked
        assert streamed(Masker(), [bytes([byte]) for byte in text.encode()]) == masked.encode()


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_left_alone(text):
    assert Masker([SECRET, "", "ok"]).text(text) == text
    assert streamed(Masker([SECRET]), [bytes([byte]) for byte in text.encode()]) == text.encode()


def test_a_url_loses_only_its_password():
    assert Masker().text("http://a:1,amqp://u:pw@h") == "http://a:1,amqp://u:***@h"
    assert (
        Masker().text("postgres://app:p@ss#1@db:5432/x redis://:pw@h") == "postgres://app:***@db:5432/x redis://:***@h"
    )


def test_a_known_value_is_masked_as_json_urls_and_terminals_spell_it():
    secret = 'pa"ss/wörd 1'
    masker = Masker([secret, "a/b+c=d1", "first line\nsecond line"])
    assert masker.text(f"{secret} {json.dumps(secret)} {quote('a/b+c=d1', safe='')}") == '*** "***" ***'
    assert masker.text("first line\r\nsecond line") == "***"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("correct-\x1b[01;31m\x1b[Khorse\x1b[m\x1b[K/battery+9 ok", "***\x1b[01;31m\x1b[K***\x1b[m\x1b[K*** ok"),
        ("\x1b[31mhunter\x1b(B\x1b[m22!", "\x1b[31m***\x1b(B\x1b[m***!"),
        (f"\x1b[31mghp_\x1b[m{BODY[:9]}\x1b[1m{BODY[9:]}\r\nnext", "\x1b[31mghp_\x1b[m***\x1b[1m***\r\nnext"),
        ("a correct-horse/\r\nbattery+9\r\n", "a ***\r\n***\r\n"),
        ("│ correct-horse  │\x1b[5;1H│ /battery+9 │", "│ ***  │\x1b[5;1H│ *** │"),
    ],
)
def test_a_secret_that_is_coloured_or_wrapped_is_masked_and_the_layout_stays(text, masked):
    data = text.encode()
    assert Masker([SECRET, "hunter22"]).text(text) == masked
    for cut in range(len(data)):
        assert streamed(Masker([SECRET, "hunter22"]), [data[:cut], data[cut:]]) == masked.encode()


def test_the_start_of_a_secret_holds_up_neither_the_end_of_a_line_nor_a_flood():
    assert Masker([SECRET]).stream().feed(b"at the disco\x1b[m\r\n") == b"at the disco\x1b[m\r\n"
    assert Masker([SECRET]).stream().feed(b"correct-" + b"\n" * 10_000).startswith(b"correct-")


def test_overlapping_values_leave_nothing_of_either():
    masker = Masker(["abcdefgh", "abcdefgh-longer"])
    masker.add(["fgh-other"])
    assert masker.text("abcdefgh-longer abcdefgh-other \udcff") == "*** *** \udcff"
    assert streamed(masker, [b"abcdefgh", b"-longer abcdefgh-o", b"ther."]).replace(b"*", b"") == b" ."


@pytest.mark.parametrize("prompt", [b"Continue? [y/N] ", b"$ ", b">>> ", b"Password:", b"Working on tasks", b"\xff\0"])
def test_a_prompt_shows_at_once(prompt):
    assert Masker([SECRET]).stream().feed(prompt) == prompt


def test_only_the_start_of_a_secret_waits_and_it_comes_out_if_it_was_none():
    masker = Masker([SECRET]).stream()
    assert [masker.feed(b"that is corr"), masker.feed(b"ect. co"), masker.flush()] == [b"that is ", b"correct. ", b"co"]


def test_a_flush_in_the_middle_of_a_secret_still_hides_its_rest():
    masker = Masker([SECRET]).stream()
    assert masker.feed(SECRET[:4].encode()) + masker.flush() + masker.feed(SECRET[4:].encode() + b"!") == b"corr***!"


def test_a_stream_is_masked_like_the_whole_text_however_it_is_cut():
    chance = random.Random(4)
    pieces = [SECRET, SECRET[:9], "ftp://u:hunter2@h", *ORDINARY, *map("".join, SHAPES)]
    for _ in range(300):
        text = "".join(piece + chance.choice([" ", "\r\n", '"']) for piece in chance.choices(pieces, k=12))
        data = text.encode()
        cuts = [0, *sorted(chance.choices(range(len(data)), k=chance.randrange(30))), len(data)]
        shown = streamed(Masker([SECRET]), map(data.__getitem__, map(slice, cuts, cuts[1:]))).decode()
        assert shown == Masker([SECRET]).text(text)
        assert SECRET not in shown


@pytest.mark.parametrize("unit", [b"sk-", b"eyJ-", b"://a:", b"://", b"a", b"Bearer "])
def test_output_that_always_looks_like_a_start_is_not_held_without_bound(unit):
    masker, chunk = Masker(["a" * 40 + "b"]).stream(), unit * 10_000
    assert sum(len(masker.feed(chunk)) for _ in range(20)) > 20 * len(chunk) - 10_000


def test_secrets_are_told_from_other_variables(tmp_path):
    names = (
        "OPENAI_API_KEY GH_TOKEN PGPASSWORD MYSQL_PWD AWS_SECRET_ACCESS_KEY HGUARD_WEBHOOK SLACK_WEBHOOK_URL api_key"
    )
    secret = {name: f"/value-of-{name}" for name in names.split()}
    names = "PATH PWD OLDPWD SSH_AUTH_SOCK GIT_AUTHOR_NAME KEYBOARD MAX_TOKENS TOKEN_URL GIT_CONFIG_KEY_0 API_KEY_FILE"
    harmless = {name: f"value-of-{name}" for name in names.split()}
    harmless |= {"SHORT_KEY": "1", "DB_PASSWORD": "postgres", "SSH_KEY": str(tmp_path)}
    found = secrets_in(secret | harmless | {"DATABASE_URL": "postgres://app:tr0ub4dor@db/app"})
    assert found == [*secret.values(), "tr0ub4dor"]
