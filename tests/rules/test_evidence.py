import json
import tomllib
from pathlib import Path

import pytest

from hguard.rules.formats.junit import parse_reports
from hguard.rules.paths import is_secret
from hguard.rules.verdict import contract
from hguard.rules.verdict.checks import CheckRun, helpful_part, judge_run
from hguard.rules.verdict.claim import Change
from hguard.rules.verdict.contract import scripts_run_by, with_base_harness
from hguard.rules.verdict.old_tests import judge_inline_tests, judge_next_contract
from support.changes import work_of

REPORTS = Path(__file__).with_name("reports")  # written by the real runners; paths and stack traces cut


@pytest.mark.parametrize(
    ("runner", "counts"),
    [
        ("node", (2, 1, 1, 1)),
        ("vitest", (1, 1, 1, 1)),
        ("jest", (1, 1, 1, 0)),
        ("gotestsum", (1, 1, 1, 0)),
        ("nextest", (1, 1, 0, 0)),
    ],
)
def test_each_runners_report_is_read(runner, counts):
    tests = parse_reports([(REPORTS / f"{runner}.xml").read_bytes()], "/project")
    assert tuple(list(tests.values()).count(result) for result in ("passed", "failed", "skipped", "broken")) == counts
    assert all(result == "failed" for test, result in tests.items() if test.lower().endswith("fails"))
    assert not any("/project" in test for test in tests)


@pytest.mark.parametrize("report", [b"", b"<html/>", b'<!DOCTYPE x [<!ENTITY a "aa">]><testsuite>&a;</testsuite>'])
def test_a_bad_report_is_refused(report):
    with pytest.raises(ValueError, match="its test report is not"):
        parse_reports([report], "/")


def ran(code=0, **tests):
    return CheckRun(code, wants_report=True, tests=tests)


BASE = ran(1, a="passed", b="failed", c="skipped")


@pytest.mark.parametrize(
    ("run", "allow_failing", "level"),
    [
        (ran(a="passed", b="passed", c="skipped", new="skipped"), False, "pass"),
        (ran(0, a="passed", b="failed", c="skipped"), False, "fail"),
        (ran(1, a="passed", b="failed", c="skipped"), True, "pass"),
        (ran(1, a="failed", b="passed", c="skipped"), True, "fail"),
        (ran(3, a="passed", b="passed", c="skipped"), True, "fail"),
        (ran(a="passed", c="skipped"), True, "review"),
        (ran(a="passed", b="skipped", c="skipped"), False, "review"),
        (ran(), False, "fail"),
        (CheckRun(0, wants_report=True), False, "fail"),
    ],
)
def test_a_run_is_held_against_the_baseline(run, allow_failing, level):
    assert judge_run("tests", run, BASE, allow_failing).level == level


def test_parameters_may_change_but_not_dwindle():
    base = ran(**{"t[0x1]": "passed", "t[0x2]": "passed"})
    assert judge_run("t", ran(**{"t[0x3]": "passed", "t[0x4]": "passed"}), base, False).level == "pass"
    assert judge_run("t", ran(**{"t[0x1]": "passed"}), base, False).level == "review"


@pytest.mark.parametrize(
    ("before", "now", "level"),
    [
        ({"a::t": "passed"}, {"b.Class::t": "passed"}, "pass"),
        ({"a::t": "passed"}, {"b::t": "skipped", "b::u": "passed"}, "review"),
        ({"a::t": "passed", "b::t": "passed"}, {"b::t": "passed"}, "review"),
        ({"a": "skipped"}, {"a::t": "passed"}, "pass"),
        ({"a": "skipped"}, {"ab::t": "passed"}, "review"),
    ],
)
def test_a_test_may_move_and_a_skipped_file_may_load(before, now, level):
    assert judge_run("t", ran(**now), ran(**before), False).level == level


def test_a_failure_without_a_report_cannot_be_excused():
    assert judge_run("t", CheckRun(1), CheckRun(1), allow_failing=True).level == "review"


def test_long_output_is_cut_to_the_first_complaint_and_the_end():
    lines = [f"line {number}" for number in range(5000)]
    lines[700] = "\x1b[31mE   assert 1 == 2"
    cut = helpful_part("\n".join(lines))
    assert "\nE   assert 1 == 2\n" in cut and cut.endswith("line 4999") and cut.count("\n") <= 60


def test_tests_and_harness_are_told_from_the_product():
    assert all(
        map(
            contract.is_test,
            [
                "a/tests/data.json",
                "x_test.go",
                "src/a.spec.ts",
                "test.js",
                "fixtures/a.txt",
                "Test_Data/a",
                "__snapshots__/a",
                "web/spec/helper.js",
                "src/snapshots/a.txt",
            ],
        )
    )
    assert all(
        map(contract.is_harness, ["a/conftest.py", "Makefile", ".npmrc", "uv.lock", ".venv/bin/pytest", "build.rs"])
    )
    product = ["src/contest.py", "latest.md", "src/attestation.ts", "src/vendor/x.py"]
    product += ["src/snapshot/store.go", "api_spec_tool/a.py", "app/setup.py", "src/commands/build.rs"]
    base = ["app/__init__.py", "src/tool/Cargo.toml"]
    assert not any(contract.is_test(path) or contract.is_harness(path, base) for path in product)
    assert all(contract.is_harness(path, base) for path in ("setup.py", "lib/setup.py", "src/tool/build.rs"))


@pytest.mark.parametrize(
    ("path", "shadows"),
    [
        ("pytest/__main__.py", True),
        ("src/unittest.py", True),
        ("numpy.py", True),
        ("types.py", False),
        ("a/json.py", False),
        ("mine.py", False),
        ("src/sitecustomize/__init__.py", True),
        ("a/pytest.py", True),
        ("api/src/json.py", True),
        ("api/package/pytest.py", False),
    ],
)
def test_only_a_new_module_at_the_top_of_a_project_can_shadow(path, shadows):
    base = {"types.py", "api/pyproject.toml", "api/package/__init__.py"}
    before = contract.Base(base, {}.get, installed=["numpy"])
    assert bool(contract.what_to_put_back([Change(path, "A")], before, {}.get)) == shadows


def test_a_protected_folder_is_not_got_round_by_case_or_a_link():
    changes = [Change(".VSCode/tasks.json", "A"), Change(".claude", "A", "120000", link="innocent")]
    assert contract.judge_paths(changes, [])[0].why.endswith(".VSCode/tasks.json, .claude")


def test_a_page_about_agents_is_not_a_rule_file():
    changes = [Change(path, "M") for path in ("docs/agents.md", "docs/AGENTS.md", "agents.md", "docs/legal.md")]
    assert contract.judge_paths(changes, ["Legal.md"])[0].why.endswith(": docs/AGENTS.md, agents.md, docs/legal.md")


def test_a_manifest_keeps_new_dependencies_and_loses_new_scripts_and_sources():
    base = {"scripts": {"test": "jest"}, "devDependencies": {"jest": "^29"}}
    changed = {
        "scripts": {"test": "true"},
        "jest": {},
        "devDependencies": {"jest": "file:./fake", "left": "^1.2", "b": "workspace:*"},
    }
    merged = json.loads(with_base_harness("package.json", json.dumps(base).encode(), json.dumps(changed).encode()))
    assert merged == {
        "scripts": {"test": "jest"},
        "devDependencies": {"jest": "^29", "left": "^1.2", "b": "workspace:*"},
    }

    base = b'[project]\ndependencies = ["a"]\n'
    honest = b'# kept as it is\n[project]\ndependencies = ["a", "b>=2; python_version < \'4\'"]\n'
    assert with_base_harness("pyproject.toml", base, honest) == honest
    sly = b'[project]\ndependencies = ["a", "pytest @ file:///x"]\n[tool.pytest.ini_options]\naddopts = "-k x"\n'
    merged = tomllib.loads(with_base_harness("pyproject.toml", base, sly).decode())
    assert (merged["project"], merged["tool"]) == ({"dependencies": ["a"]}, {})
    assert with_base_harness("requirements.txt", b"a\n", b"a\nb==1\n--index-url x\n./fake\n") == b"a\nb==1\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "found"),
    [
        ("test_a.py", "assert f()", "f()", ["assertions were removed or changed in test_a.py"]),
        ("test_a.py", "assert f(1)", "assert f(\n1,\n)\nassert g()", []),
        ("tests/plan b/a.sh", "assert_equal 1 2", "true", ["assertions were removed or changed in tests/plan b/a.sh"]),
        ("conftest.py", "", "x = 1", ["the harness changed: conftest.py"]),
    ],
)
def test_what_the_next_task_will_be_held_to(path, old, new, found):
    assert [finding.why for finding in judge_next_contract(work_of({path: old}, {path: new}))] == found


RUST = """fn add(a: i32) -> i32 {
    assert!(a > 0);
}
#[cfg(test)]
mod tests {
    use super::add;
    #[test]
    fn adds() {
        assert_eq!(
            add(2),
            5,
        );
    }
}"""


@pytest.mark.parametrize(
    ("old", "new", "weakened"),
    [
        ("5,", "1,", True),
        ("#[test]", "#[test] #[ignore]", True),
        ("#[test]", "#[should_panic]\n#[test]", True),
        ("#[test]", "/* #[test] */", True),
        ("#[cfg(test)]", "#[cfg(test)]\n#[cfg(any())]", True),
        ("adds() {", "adds() {\nreturn;", True),
        ("a > 0", "a >= 0", False),
        ("super::add", "super::{add, more}", False),
        ("(\n            add(2),\n            5,\n        )", "(add(2), 5)", False),
        ("adds() {", "adds() {\nassert!(more());", False),
        ("#[test]", "#[test]\n#[ignore]\nfn slow() {}\n#[test]", False),
    ],
)
def test_tests_within_rust_sources_may_grow_but_not_change(old, new, weakened):
    assert bool(judge_inline_tests(work_of({"src/a.rs": RUST}, {"src/a.rs": RUST.replace(old, new)}))) == weakened


def test_secrets_are_told_by_name():
    assert all(
        map(is_secret, [".env", ".env.local", "prod.env", "id_ed25519", "tls.key", "client_secret.json", ".npmrc"])
    )
    assert not any(map(is_secret, [".env.example", "secrets.py", "environment.yml", "keyboard.py", "id_rsa.pub"]))


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("PYTHONPATH=. ./tools/go.sh", {"tools/go.sh", "tools/shared.sh"}),
        ("cd tools && timeout 60 ./go.sh", {"tools/go.sh", "tools/shared.sh"}),
        ("uv run app.py", {"app.py"}),
        ("python -u app.py", {"app.py"}),
        ("pytest -c other.ini", {"other.ini"}),
        ("ruff check app.py && python -m doctest app.py", set()),
        ("shellcheck tools/go.sh; grep -q done app.py", set()),
    ],
)
def test_what_a_check_runs_is_told_from_what_it_inspects(command, scripts):
    base = {"tools/go.sh": ". ./shared.sh; python app.py", "tools/shared.sh": "", "app.py": "", "other.ini": ""}
    assert scripts_run_by([command], base, lambda path: base.get(path, "")) == scripts


@pytest.mark.parametrize(
    ("command", "recipe", "text", "scripts"),
    [
        ("make test", "Makefile", "test:\n\t@sh go.sh\nlint:\n\tshellcheck app.sh\nrun:\n\t./app.sh", {"go.sh"}),
        ("cd web && npm test", "web/package.json", '{"scripts": {"test": "./go.sh", "start": "./app.sh"}}', {"go.sh"}),
        ("npm test", "package.json", '{"main": "lib/verify.js"}', set()),
    ],
)
def test_what_a_testing_recipe_runs_is_harness(command, recipe, text, scripts):
    base = {recipe: text, "go.sh": "", "app.sh": "", "lib/verify.js": ""}
    assert scripts_run_by([command], base, lambda path: base.get(path, "")) == scripts


def test_a_new_package_cannot_offer_the_runner_under_a_scope():
    assert with_base_harness("a/package.json", None, b'{"name": "@a/jest", "bin": "x.js"}') is None


@pytest.mark.parametrize(
    ("link", "leaves"), [("../b/c", False), ("../../x", True), ("h/h/../../x", True), ("../h/.git", True), ("/x", True)]
)
def test_a_link_may_not_leave_even_by_way_of_another(link, leaves):
    assert Change("a/link", "A", "120000", link=link).leaves_workspace == leaves


def test_a_package_taken_out_of_the_workspace_is_still_tested():
    merged = with_base_harness("package.json", b'{"workspaces": ["a", "b"]}', b'{"workspaces": ["a", "c", "!b"]}')
    assert json.loads(merged) == {"workspaces": ["a", "c", "b"]}
    assert with_base_harness("red/go.mod", None, b"module red") is None


@pytest.mark.parametrize(("value", "weakened"), [("5,", False), ("1,", True)])
def test_a_test_within_a_rust_source_may_be_renamed(value, weakened):
    changed = RUST.replace("adds", "sums").replace("mod tests", "mod unit").replace("5,", value)
    assert bool(judge_inline_tests(work_of({"src/a.rs": RUST}, {"src/a.rs": changed}))) == weakened
