"""Tests that need what a clean checkout lacks: the run stops before any agent, and names a remedy that works."""

import pytest

from hguard.rules.verdict.checks import signs_in
from support.scratch import FINISH, NOTE, sop, wait_for

READS_ENV = "set -a; [ ! -e .env ] || . ./.env; python3 -c \"import os; os.environ['API_URL']\""


@pytest.mark.parametrize(
    ("check", "lacking", "setup"),
    [
        ("python3 -c 'import glob; assert glob.glob(\"d*/*.csv\")'", "data", "mkdir data; touch data/a.csv"),
        (READS_ENV, ".env", "echo API_URL=none > .env"),
    ],
)
def test_the_run_stops_first_and_both_remedies_work(scratch, check, lacking, setup):
    scratch.commit({"notes.txt": "", ".gitignore": "data/\n.env\n", ".hermes.md": sop(check)})
    scratch.write({"data/a.csv": "1\n", ".env": "API_URL=decoy-0123456789\n"})
    said = scratch.run("true", expect=2).stderr
    assert f"It needs {lacking}," in said and "setup" in said and f"--lend {lacking}" in said
    assert scratch.events("launched") == [] and "decoy" not in said
    assert f"It needs {lacking}," in scratch.hguard("doctor", expect=1).stdout
    scratch.run(f"{NOTE}; {FINISH}", "--lend", lacking, expect=0)
    scratch.commit({".hermes.md": sop(check, f"setup: {setup}")}).hguard("doctor", expect=0)


def test_a_fault_of_the_code_is_not_laid_on_ignored_files_and_no_secret_is_tried(scratch):
    check = "test -e data/key.pem || test -e .env || grep more notes.txt"
    scratch.commit({"notes.txt": "", ".gitignore": "data/\n.env\n", ".hermes.md": sop(check)})
    scratch.write({"data/a.csv": "1\n", "data/key.pem": "decoy", ".env": "API_URL=decoy\n"})
    assert "It needs" not in scratch.run(f"{NOTE}; {FINISH}", expect=0).stderr


@pytest.mark.parametrize(
    ("output", "names"),
    [
        ("ImproperlyConfigured: Set the SECRET_KEY environment variable", ["SECRET_KEY"]),
        ("decouple.UndefinedValueError: TOKEN not found. Declare it as envvar", ["TOKEN"]),
        ("E   api_url\nE     Field required [type=missing]", ["api_url"]),
        ('>   assert os.getenv("MODE") == "test"', ["MODE"]),
        ("> 3 | expect(process.env.MODE).toBe('test')", ["MODE"]),
        ('os.getenv("A_B", "0"); os.environ["A_C"] = "1"; process.env.A_D || 3000', []),
    ],
)
def test_the_settings_that_a_failure_speaks_of(output, names):
    assert [name for kind, name in signs_in(output, ()) if kind == "setting"] == names


def test_a_piped_doctor_says_what_is_running_while_it_runs(scratch):
    process = scratch.commit({".hermes.md": sop("sleep 600")}).background("doctor")
    wait_for(lambda: "check tests: running" in process.log.read_text())
    assert process.poll() is None
