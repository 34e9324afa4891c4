"""Projects with no settings of hguard's, and environments that lack something."""

import json
import socket

import pytest

from support.scratch import CALCULATOR, FINISH, FIX, NOTE, PYTEST, sop
from support.users import CHECKOUT

NODE = {
    "package.json": '{"scripts": {"test": "node --test"}}',
    "sum.js": "exports.sum = (a, b) => a + b;\n",
    "sum.test.js": 'require("node:test").test("sums", () => require("assert").equal(require("./sum").sum(1, 2), 3));\n',
}


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def needing(scratch, line, **files):
    return scratch.commit({"test_it.py": f"def test_it():\n    {line}\n", ".hermes.md": sop(PYTEST), **files})


def doctor(scratch, *flags, **options):
    results = json.loads(scratch.hguard("doctor", "--json", *flags, **options).stdout)["results"]
    return next(f"{one['state']}: {one['detail']}" for one in results if one["name"] == "check tests")


def test_each_part_of_a_monorepo_is_checked(scratch):
    scratch.use("npm").commit(under("backend", {**CALCULATOR, "pyproject.toml": ""}) | under("front end", NODE))
    reason = scratch.run(f"(cd backend; {FIX}); echo '(' >> 'front end/sum.js'; {FINISH}", expect=1).stderr
    assert "front end: 1 test failed" in reason and "backend: 2 tests passed" in reason


def test_a_command_that_runs_no_test_is_no_pass(scratch):
    scratch.commit({"notes.txt": "", ".hermes.md": sop("python3 -m unittest discover || [ $? = 5 ]")})
    assert "there are no tests to run" in scratch.run(f"{NOTE}; {FINISH}", expect=4).task["reason"]


def test_every_report_is_read_and_its_failure_shown(scratch):
    case = "<testsuite><testcase name='t$n'>$f</testcase></testsuite>"
    last = '[ $n = 400 ] && f="<failure>why $n</failure>"'
    loop = f'for n in $(seq 100 400); do {last}; echo "{case}" > {{junit}}$n.xml; done'
    assert "FAILED t400\nwhy 400" in doctor(scratch.commit({".hermes.md": sop(loop)}))


def test_the_fresh_reports_of_each_maven_module_are_gathered(scratch):
    """A script stands in for Maven, whose plugins come from Maven Central."""
    sample = (CHECKOUT / "tests/rules/reports/four-surefire.xml").read_text()
    maven = (
        "#!/bin/sh\nsleep .1; for m in a b; do install -D sample $m/target/surefire-reports/TEST-A.xml; done; exit 1"
    )
    scratch.commit({"pom.xml": "", "mvnw": maven, "sample": sample, "old/surefire-reports/TEST-B.xml": sample})
    assert doctor(scratch).startswith("warn: it runs, and 2 tests failed")


def test_an_old_failure_names_the_flag_that_excuses_it(calc):
    assert "as on the base. --allow-failing would excuse that" in (
        calc.run(f"echo hello > README; {FINISH}", expect=1).stderr
    )


def test_a_service_on_loopback_is_named_before_the_agent_starts_and_the_flag_works(scratch):
    with socket.create_server(("127.0.0.1", 0)) as service:
        flag = f"--forward-port {(port := service.getsockname()[1])}"
        needing(scratch, f"__import__('socket').create_connection(('127.0.0.1', {port}))")
        assert flag in scratch.run("true", expect=2).stderr and scratch.events("launched") == []
        assert flag in doctor(scratch, expect=1)
        assert doctor(scratch, *flag.split(), expect=0).startswith("ok: 1 test passed")


def test_a_module_that_the_task_is_to_write_does_not_stop_it(scratch):
    needing(scratch, "import stats", **{"pyproject.toml": '[project]\nname = "stats"\n'})
    assert "stats is missing, and no manifest names it" in scratch.run(f"echo 1 > stats.py; {FINISH}", expect=0).stderr


def test_the_projects_own_package_must_be_installed(scratch):
    needing(scratch, "import stats", **{"pyproject.toml": '[project]\nname = "stats"\n', "src/stats/__init__.py": ""})
    assert "-m pip install -e ." in scratch.run("true", expect=2).stderr


def test_a_virtualenv_that_the_check_passes_by_is_named_and_both_remedies_work(scratch):
    scratch.commit(
        {"requirements.txt": "stats\n", ".gitignore": ".venv\n", ".hermes.md": sop("python3 -c 'import stats'")}
    )
    scratch.sh(
        "python3 -m venv --without-pip .venv && for site in .venv/lib/*/site-packages; do : >$site/stats.py; done"
    )
    assert "stats is installed in .venv, which the check does not use" in doctor(scratch, expect=1)
    activated = {"PATH": f"{scratch.project}/.venv/bin:{scratch.env['PATH']}"}
    assert doctor(scratch, env=activated, expect=0).startswith("ok")
    assert doctor(scratch.commit({".hermes.md": sop(".venv/bin/python -c 'import stats'")}), expect=0).startswith("ok")


def test_a_plugin_that_the_settings_need_is_missing(scratch):
    needing(scratch, "pass", **{"pytest.ini": "[pytest]\naddopts = --cov\n"})
    assert "pytest does not know --cov, so a plugin is not installed" in doctor(scratch, expect=1)


def test_neither_a_passing_tests_output_nor_a_variable_that_is_let_in_blames_the_environment(scratch):
    noisy = "def test_noisy():\n    print('localhost:6379: Connection refused')\n"
    needing(scratch, "{}['MY_MODE']", **{"test_noisy.py": noisy, "pytest.ini": "[pytest]\naddopts = -s\n"})
    assert doctor(scratch, "--env=MY_*", env={"MY_MODE": "a"}, expect=0).startswith("warn: it runs, and 1 test failed")


def test_a_parts_own_runner_is_part_of_the_harness(scratch):
    scratch.commit({"api/manage.py": "exit('django: 1 failed')\n", "api/app/tests.py": ""})
    assert "api/manage.py" in scratch.run(f"echo pass > api/manage.py; {FINISH}", expect=4).task["reason"]


def test_a_variable_a_file_and_a_host_that_the_sandbox_keeps_out(scratch):
    scratch.write({"data/a.csv": ""}, scratch.home)
    lines = ["os.environ['MY_MODE']", f"open('{scratch.home}/data/a.csv')", "urlopen('https://mock.test/')"]
    tests = "".join(f"def test_{number}():\n    {line}\n" for number, line in enumerate(lines))
    needing(scratch, "pass", **{"test_it.py": f"import os\nfrom urllib.request import urlopen\n{tests}"})
    said = doctor(scratch, "--allow-host", "other.test", env={"MY_MODE": "a"}, expect=1)
    assert all(
        flag in said for flag in ("--env MY_MODE", f"--lend {scratch.home}/data/a.csv", "--allow-host mock.test")
    )


def test_a_program_that_is_linked_from_out_of_sight_names_what_to_lend(scratch):
    scratch.commit({".hermes.md": sop("tool")}).write({"kit/bin/tool": "#!/bin/sh\n"}, scratch.home)
    scratch.sh("mkdir ~/bin; ln -s ~/kit/bin/tool ~/bin/")
    scratch.env["PATH"] += f":{scratch.home}/bin"
    assert doctor(scratch).endswith(f"out of the sandbox's sight. Add --lend {scratch.home}/kit/bin")
    assert doctor(scratch, "--lend", f"{scratch.home}/kit/bin").startswith("ok: passed")


@pytest.mark.slow
def test_a_siblings_ignored_build_takes_a_setup(scratch):
    build = "mkdir -p dist && cp sum.js dist/"
    library = {"name": "lib", "version": "1.0.0", "main": "dist/sum.js", "scripts": {"build": build}}
    scratch.use("npm").commit(
        {"package.json": '{"workspaces": ["lib", "app"]}', ".gitignore": "dist\nnode_modules\npackage-lock.json"}
        | under("lib", {"package.json": json.dumps(library), "sum.js": NODE["sum.js"]})
        | under("app", {**NODE, "sum.js": 'module.exports = require("lib");\n'})
    ).sh("npm install --offline --no-audit && npm run build -w lib")
    setup = "setup: npm run build --workspaces --if-present"
    assert '"setup: npm run build"' in scratch.run("true", expect=2).stderr
    assert doctor(scratch.write({".hermes.md": f"---\n{setup}\n---\n"})).startswith("ok: 1 test passed")
