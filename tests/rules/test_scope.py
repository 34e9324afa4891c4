import pytest

from hguard.rules.formats.procedure import Check
from hguard.rules.verdict.contract import Base, concerned, decides_tests

CHECKS = [
    Check("api", "scripts/check.sh {junit}", paths=("api/",)),
    Check("web", "vitest {junit}", paths=("web/", "*.css")),
    Check("spelling", "codespell", kind="lint", paths=("docs/", "scripts/", "/tests/")),
]
BASE = Base(
    ("api/a.py", "web/a.js", "docs/a.md"),
    lambda path: None,
    links={"api/shared": "common"},
    scripts={"scripts/check.sh"},
)
ALL = "api web spelling"


@pytest.mark.parametrize(
    ("changed", "names"),
    [
        ("README.md", ""),
        ("docs/api.md", "spelling"),
        ("api/views.py api/tests/test_views.py", "api"),
        ("theme/dark.css", "web"),
        ("api/old.py attic/old.py", "api"),  # both ends of a move
        ("api", "api"),  # a link or a submodule in the folder's place
        ("common/money.py", "api"),
        ("web/package.json", ALL),
        ("uv.lock", ALL),
        ("requirements/dev.txt", ALL),
        ("conftest.py", ALL),
        ("web/tests/conftest.py", ALL),
        ("scripts/check.sh", ALL),
        ("tests/test_views.py", ALL),  # no check that runs tests has it among its paths
    ],
)
def test_which_checks_a_change_concerns(changed, names):
    altered = [path for path in changed.split() if decides_tests(path, BASE)]
    always = Check("always", "make")
    assert [check.name for check in concerned([*CHECKS, always], changed.split(), altered, BASE)] == [
        *names.split(),
        "always",
    ]


def test_paths_that_name_nothing_do_not_turn_a_check_off():
    misspelt = Check("api", "pytest", paths=("apo/",))
    assert concerned([misspelt], ["api/a.py"], [], BASE) == [misspelt]
