"""Runs the tests beside this one again without privileges, and checks the choice of backend for each kind of user."""

import os
import pwd
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.users import IS_ROOT, ORDINARY_UID, as_user, give_to, ordinary_install

AGAIN = ("confinement", "processes", "limits", "home", "network", "files")
CHOOSE = """
import sys
from hguard.sandbox.backend import choose_backend
from hguard.sandbox.policy import SandboxError
try:
    print(choose_backend(*sys.argv[1:]).name)
except SandboxError as error:
    print(error)
"""


@pytest.fixture
def folder():
    """Unlike `tmp_path`, it is not below a folder that only this user may enter."""
    with tempfile.TemporaryDirectory(prefix="hguard-test-") as name:
        yield Path(name)


def python(user, *arguments, cwd="/", **variables):
    argv = as_user(user, [ordinary_install() / "python", *arguments])
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", **variables}
    return subprocess.run(argv, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.long
@pytest.mark.parametrize(("user", "chosen"), [("ordinary", "not landlock"), ("no-userns", "landlock")])
def test_everything_holds_without_privileges(folder, user, chosen):
    for name in ("conftest", *(f"test_{name}" for name in AGAIN)):
        shutil.copy(Path(__file__).with_name(f"{name}.py"), folder)
    give_to(user, folder)
    ran = python(user, "-m", "pytest", "-q", "--timeout=200", f"--basetemp={folder}/t", "-k", chosen, cwd=folder)
    assert ran.returncode == 0, ran.stdout
    assert int(re.search(r"(\d+) passed", ran.stdout)[1]) > 70


def test_landlock_is_chosen_only_when_bubblewrap_cannot_work():
    assert python("ordinary", "-c", CHOOSE).stdout == "bubblewrap\n"
    assert python("no-userns", "-c", CHOOSE).stdout == "landlock\n"
    assert "sudo sysctl -w user.max_user_namespaces" in python("no-userns", "-c", CHOOSE, "bubblewrap").stdout


def test_root_works_as_the_owner_of_the_project(folder):
    code = """if True:
        import os, pathlib, subprocess
        from hguard.sandbox import backend, owner, policy, process
        project = pathlib.Path.cwd()
        owner.become_owner(project)
        subprocess.run("git init -q && git status -s", shell=True, check=True)
        home = pathlib.Path.home()
        confined = policy.Policy(policy.Mount(project, project), home / "home", home / "scratch")
        process.run(backend.choose_backend(), confined, ["id", "-u"], timeout=60, stdout=project / "id", max_output=99)
        print(os.getresuid(), os.environ.get("XDG_STATE_HOME"))
    """
    user = "root" if IS_ROOT else "ordinary"
    (folder / "project").mkdir()
    give_to("ordinary", folder)
    ran = python(user, "-c", code, cwd=folder / "project", HOME=str(folder), XDG_STATE_HOME="/root/state")
    assert ran.stdout == f"{(ORDINARY_UID,) * 3} {None if IS_ROOT else '/root/state'}\n"
    assert (folder / "project/id").read_text() == f"{ORDINARY_UID}\n"
    assert {path.lstat().st_uid for path in folder.rglob("*")} == {ORDINARY_UID}


def test_root_is_told_when_the_owner_cannot_reach_the_project(folder):
    code = "import pathlib, hguard.sandbox.owner as owner; owner.become_owner(pathlib.Path.cwd())"
    (folder / "project").mkdir()
    give_to("ordinary", folder / "project")
    ran = python("root" if IS_ROOT else "ordinary", "-c", code, cwd=folder / "project")
    assert (f"chown -R 0:0 {folder}/project" in ran.stdout) == IS_ROOT


@pytest.mark.skipif(not IS_ROOT, reason="only root changes user")
def test_the_owner_does_not_get_the_projects_group(folder):
    code = "import os, pathlib, hguard.sandbox.owner as o; o.become_owner(pathlib.Path.cwd()); os.system('id -G')"
    account = pwd.getpwnam("nobody")
    os.chown(folder, account.pw_uid, 0)  # what `chown USER` leaves
    assert python("root", "-c", code, cwd=folder, HOME=str(folder)).stdout == f"{account.pw_gid}\n"
