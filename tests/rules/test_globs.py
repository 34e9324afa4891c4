from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from hguard.rules.paths import Globs

NAMES = st.sampled_from(["a", "ab", "b.c", "test_a.py", "#", "!a", "a b", "[a]"])
PIECES = st.sampled_from(["a", "b", ".c", "*", "**/", "?", "/", "[ab]", "[!a]", "test_", r"\!", r"\#", r"\ ", " ", "!"])


@seed(1)
@settings(max_examples=400, deadline=None, database=None)
@given(st.lists(st.lists(PIECES, min_size=1, max_size=4).map("".join), max_size=3), st.lists(NAMES, min_size=1))
def test_ruling_patterns_out_changes_no_answer(patterns, names):
    try:
        plain = GitIgnoreSpec.from_lines(patterns)
    except ValueError:
        return
    assert Globs(patterns).match(path := "/".join(names)) == plain.match_file(path)
