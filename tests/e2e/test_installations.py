"""Agents as their installers lay them out, and at other versions than were tested. These are stand-ins."""

import json
import shlex

import pytest

from hguard.sandbox.backend import interpreter
from support.scratch import FINISH, NOTE

WORK = f"{NOTE}; {FINISH}"
# What Hermes does as it starts: it takes a lock and a lease, and loads the packages that facts.json selects.
BOOTSTRAP = """
import json, os, pathlib, sys
install = pathlib.Path(os.environ["HERMES_HOME"], "installs/key")
(install / ".install.lock").touch()
packages = pathlib.Path(json.loads((install / "facts.json").read_text())["packages"]["venv"]["environment"]).resolve()
assert packages.is_relative_to((install / "environments").resolve()) and (packages / "pyvenv.cfg").is_file()
assert (install / "../../tools/facts.json").is_file()
if (packages.parent / ".lease-managed").exists():
    (packages.parent / ".leases/mine").touch()
sys.path.append(str(packages / "lib"))
import work
"""


def wrapper(*words):
    return f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n'


@pytest.mark.parametrize(
    ("backend", "folder", "source"),
    [
        ("bubblewrap", ".hermes", ".hermes/hermes-agent"),
        ("landlock", ".hermes", ".hermes/hermes-agent"),
        ("bubblewrap", "my hermes", "src/hermes"),
    ],
)
def test_hermes_as_its_installer_lays_it_out(notes, backend, folder, source):
    root, checkout, generation = notes.home / folder, notes.home / source, "installs/key/environments/1"
    start = f"import sys\nsys.path.insert(0, {str(checkout)!r})\nimport hermes_cli.main"
    files = {
        "tools/facts.json": "{}",
        "tools/python-3/bin/python3": wrapper(interpreter()),
        "installs/key/facts.json": json.dumps({"packages": {"venv": {"environment": f"{root}/{generation}/venv"}}}),
        f"{generation}/.lease-managed": "",
        f"{generation}/venv/pyvenv.cfg": "",
        f"{generation}/venv/lib/work.py": f"import os, sys\nif 'chat' in sys.argv: os.system({WORK!r})",
    }
    launcher = wrapper(root / "tools/python-3/bin/python3", "-IB", "-c", start)
    notes.write(files, root).write({"hermes_cli/main.py": BOOTSTRAP, ".hermes/bin/hermes": launcher}, checkout)
    notes.write({".local/bin/hermes": wrapper(checkout / ".hermes/bin/hermes")}, notes.home)
    before = sorted(root.rglob("*"))
    notes.hguard("run", "Add a note", f"--sandbox={backend}", env={"HERMES_HOME": str(root)}, expect=0)
    assert notes.read("notes.txt") == "one\nmore\n" and sorted(root.rglob("*")) == before


def test_a_release_is_shown_whole_and_the_rest_of_its_folder_is_not(notes):
    release = notes.home / ".codex/packages/releases/0.177.3-linux"
    script = f'#!/bin/sh\ntest "$1" = exec && test ! -e ~/.codex/history.jsonl && . "{release}/resources/work"\n'
    notes.write({"bin/codex": script, "resources/work": WORK, "../../../history.jsonl": ""}, release)
    (notes.home / ".codex/packages/current").symlink_to(release)
    notes.sh("mkdir -p ~/.local/bin; ln -s ~/.codex/packages/current/bin/codex ~/.local/bin")
    notes.hguard("run", "Add a note", "--attempts=1", expect=0)


@pytest.mark.parametrize(
    ("version", "unknown", "code", "words"),
    [
        ("2.1.99", "--none", 0, "claude 2.1.99 is older than the tested 2.1.358. Upgrade it with: claude update"),
        ("2.10.0", "--none", 0, "claude 2.10.0 is newer than the tested 2.1.358."),
        ("2.1.99", "--verbose", 3, "and does not know --verbose. Upgrade it with: claude update"),
    ],
)
def test_another_version_is_named_and_one_that_lacks_a_flag_is_refused(notes, version, unknown, code, words):
    script = f"""#!/bin/sh
        for word; do case $word in
            --version) echo '{version} (Claude Code)'; exit;;
            {unknown} | --unheard-of) echo "error: unknown option '$word'"; exit 1;;
        esac; done; {WORK}"""
    notes.write({".local/bin/claude": script}, notes.home)
    assert words in notes.hguard("run", "Add a note", expect=code).output
    assert words in notes.hguard("doctor", "--json", expect=int(code > 0)).stdout
    assert ("T-001" in notes.hguard("status").stdout) == (code == 0)
