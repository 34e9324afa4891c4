import pytest

from hguard.supervisor.base.fields import parse_env, without_variables


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("A=two words", "two words"),
        ("A=pass#word", "pass#word"),
        ("A=value # a comment", "value"),
        ('A="kept # here" # not here', "kept # here"),
        (r'A="say \"hi\""', 'say "hi"'),
        (r"A='it\'s'", "it's"),
        ('A="one\nB=two"', "one\nB=two"),
        ("  export A = spaced out  ", "spaced out"),
        ("A=${HOME}/x", "${HOME}/x"),
        ("A=", ""),
        ("A=first\nA=last", "last"),
        ("not a setting\nBARE\nA=after", "after"),
    ],
)
def test_a_value_is_read_whole(line, value):
    assert parse_env(f"# A=comment\n{line}\n") == {"A": value}


@pytest.mark.parametrize(
    "line",
    [
        "DROP=x",
        " # OTHER=x",
        "  export DROP = x y # why",
        'DROP="one\ntwo"',
        "'DROP'=x",
        'DROP="never closed',
        'DROP="x" and more',
    ],
)
def test_a_variable_goes_with_all_its_lines_and_nothing_else_does(line):
    before, after = "# A comment\nA='one\nDROP=inside'\n\n", "\n  DROPS = kept  # too\nnot a setting\nB=${A}"
    assert without_variables(f"{before}{line}\n{after}", "DROP") == before + after


def test_a_stray_quote_does_not_hide_the_variable_after_it():
    assert without_variables('A="open\nDROP="secret"\nB=1\n', "DROP") == 'A="open\nB=1\n'
