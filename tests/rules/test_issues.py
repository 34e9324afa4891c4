import pytest

from hguard.rules.issues import Act, steering, visible


@pytest.mark.parametrize(
    ("body", "is_seen"),
    [
        ("a <!-- word --> b", False),
        ("> <!--\r\n> word\r\n> -->", False),
        ("a <!-- word", False),
        ("a \\`<!-- word -->` b", False),
        ("a\n\n[//]: # (word)\n[//]: # (word)", False),
        ("a `<!-- word -->` b", True),
        ("```html\n<!-- word -->\n```", True),
        ("see [it]\n\n[it]: https://example.invalid/word", True),
    ],
)
def test_an_agent_is_told_only_what_the_page_shows(body, is_seen):
    assert ("word" in visible(body)) == is_seen


@pytest.mark.parametrize(
    ("text", "words"),
    [("/hguard go", ["go"]), ("\n/HGuard: go", ["go"]), ("/hguard", [""]), ("/hguarded", []), ("say /hguard go", [])],
)
def test_only_a_command_steers(text, words):
    acts = [Act("1", "comment", login, "", text) for login in ("writer", "stranger")]
    assert [act.text.strip() for act in steering(acts, "writer".__eq__)] == words
