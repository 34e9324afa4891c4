"""What is lent from the user's home and environment."""

import os
import subprocess

from hguard.sandbox import environment
from hguard.sandbox.backend import interpreter
from hguard.sandbox.linux import bubblewrap


def tool(box, path, says):
    return box.write(path, f"#!/bin/sh\necho {says}\n", 0o755)


def test_only_listed_variables_pass(box, monkeypatch):
    passing = {"LC_ALL": "C", "PIP_INDEX_URL": "https://index.example/simple", "MODEL_KEY": "key"}
    kept = {
        "CLOUD_SECRET": "secret",
        "UV_INDEX_URL": "https://user:secret@index.example/",
        "HGUARD_WEBHOOK": "secret",
        "XDG_STATE_HOME": "/secret",
        "HTTPS_PROXY": "http://user:secret@proxy.example",
    }
    for name, value in (passing | kept).items():
        monkeypatch.setenv(name, value)
    box.change(pass_env=("MODEL_*", "H*", "X*"), env={"HGUARD_TASK": "T-001"})
    seen = box.run("env").output
    assert {f"{name}={value}" for name, value in passing.items()} | {"HGUARD_TASK=T-001"} <= set(seen.splitlines())
    assert f"HOME={box.backend.home_at(box.home)}\n" in seen and "secret" not in seen
    monkeypatch.setattr(environment, "allowed_variables", lambda host, patterns: dict(host))
    assert "CLOUD_SECRET=secret" in box.run("env").output


def test_toolchains_are_lent_read_only_and_credentials_are_not(box, monkeypatch):
    home = box.real_home
    cargo = tool(box, home / ".cargo/bin/cargo", "$(cat ~/.rustup/settings.toml)")
    box.write(home / ".rustup/settings.toml", "stable")
    names = (".cargo/credentials.toml", ".npmrc", ".ssh/id", ".local/share/keyrings/login", "notes", "lib/private")
    secrets = [box.write(home / name, "secret") for name in (*names, ".local/share/gem/credentials")]
    tool(box, home / ".local/bin/mine", "mine")
    tool(box, home / "bin/other", "other")
    wide = [cargo.parent, home / ".local/bin", home / "bin", home, home / ".cargo", box.root, "/", ".", "/usr/bin"]
    monkeypatch.setenv("PATH", ":".join(map(str, wide)))
    ran = box.sh('exec 2>/dev/null; echo > ~/.cargo/bin/cargo; cargo; mine; other; cat "$@"', *secrets)
    assert ran.output == "stable\nmine\nother\n"


def test_caches_are_warm_and_keep_nothing(bubblewrap_box, monkeypatch):
    box = bubblewrap_box
    monkeypatch.setenv("XDG_CACHE_HOME", str(box.root / "caches"))
    cached = box.write(box.root / "caches/pip/wheel", "cached")
    ran = box.sh("cat ~/.cache/pip/wheel 2>/dev/null; mkdir -p ~/.cache/pip && echo poison > ~/.cache/pip/wheel")
    assert (ran.code, ran.output) == (0, "cached" if box.backend.has_scratch_mounts else "")
    assert cached.read_text() == "cached"


def test_a_cache_that_cannot_be_overlaid_starts_empty(box, monkeypatch):
    monkeypatch.setattr(bubblewrap, "_TAKES_OVERLAYS", set())
    box.write(box.real_home / ".cache/uv/old", "cached")
    assert box.sh("mkdir -p ~/.cache/uv && touch ~/.cache/uv/new && ls ~/.cache/uv").output == "new\n"


def test_a_program_brings_its_installation_and_no_more(box):
    agent = box.real_home / ".agent"
    subprocess.run([interpreter(), "-m", "venv", "--without-pip", agent / "venv"], check=True)
    box.write(next(agent.glob("venv/lib/*/site-packages")) / "agent.py", "print('agent')")
    script = box.write(agent / "venv/bin/agent", f"#!{agent}/venv/bin/python\nimport agent\n", 0o755)
    box.write(agent / "node_modules/library/data", "library\n")
    other = tool(box, agent / "node_modules/other/cli", f"$(cat {agent}/node_modules/library/data)")
    links = box.root / "links/bin"
    links.mkdir(parents=True)
    (links / "agent").symlink_to(script)
    (links / "other").symlink_to(other)
    box.change(programs=(links / "agent", links / "other"))
    ran = box.sh('"$1/agent"; "$1/other"; cat "$2" 2>/dev/null', links, box.write(agent / "key", "secret"))
    assert ran.output == "agent\nlibrary\n"


def test_the_workspaces_virtualenv_wins_over_the_projects(box, monkeypatch):
    for folder, says in ((box.project, "original"), (box.workspace, "copy")):
        tool(box, folder / ".venv/bin/check", says)
        box.write(folder / ".venv/pyvenv.cfg", says)
    monkeypatch.setenv("PATH", f"{box.project}/.venv/bin:/usr/bin:/bin")
    monkeypatch.setenv("VIRTUAL_ENV", f"{box.project}/.venv")
    box.change(programs=(box.project / ".venv/bin/check",))
    assert box.sh('check; cat "$VIRTUAL_ENV/pyvenv.cfg"').output == "copy\ncopy"


def test_a_link_in_the_project_lends_nothing_by_being_on_path(box, monkeypatch):
    diary = box.write(box.real_home / "private/diary", "secret")
    (box.project / "bin").symlink_to(diary.parent)
    monkeypatch.setenv("PATH", f"{box.project}/bin:/usr/bin:/bin")
    assert box.sh('cat "$1" 2>/dev/null; echo end', diary).output == "end\n"


def test_path_survives_a_login_shell(box, monkeypatch):
    tool(box, box.lent / "bin/env", "gate")
    monkeypatch.setenv("PATH", f"{tool(box, box.root / 'tools/mine', 'mine').parent}:/usr/bin:/bin")
    box.change(path_first=(box.backend.seen_at(box.gate) / "bin",))
    assert box.sh("bash -lc 'env; mine'; sh -lc 'env; mine'").output.split()[-4:] == ["gate", "mine"] * 2


def test_git_gets_the_identity_and_no_other_setting(box):
    settings = '[user]\nname = "Zoë \\"Z\\" O"\nemail = z@example.org\n[credential]\nhelper = store\n'
    box.write(box.real_home / ".gitconfig", settings)
    assert box.sh("git config --global -l").output == 'user.name=Zoë "Z" O\nuser.email=z@example.org\n'


def test_a_ca_bundle_comes_along(box, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(box.write(box.real_home / "company/ca.pem", "certificate")))
    assert box.sh('cat "$SSL_CERT_FILE"').output == "certificate"


def test_a_home_reached_through_a_link(box, monkeypatch):
    link = box.root / "link"
    link.symlink_to(box.real_home)
    tool(box, box.real_home / ".local/bin/mine", "mine")
    monkeypatch.setenv("HOME", str(link))
    monkeypatch.setenv("PATH", f"{link}/.local/bin:/usr/bin:/bin")
    assert box.sh("mine; ~/.local/bin/mine").output == "mine\nmine\n"


def test_a_socket_fits_in_the_temporary_folder(box):
    code = """if True:
        import multiprocessing, os, pty
        pty.openpty(), multiprocessing.Lock()
        os.environ["TMPDIR"] = os.path.realpath(os.environ["TMPDIR"])  # as tmux and pytest's tmp_path do
        print(multiprocessing.Manager().list([os.environ["TMPDIR"]])[0])
    """
    ran = box.python(code)
    assert ran.code == 0, ran.output
    assert box.backend.keeps_paths or not os.path.lexists(ran.output.strip())


def test_an_archive_of_another_users_files_unpacks(box):
    assert box.sh("tar c --owner=1234 --group=1234 -C /etc passwd | tar x") == ((0, False, False, None), "")


def test_uvx_has_a_folder_to_write_although_its_tools_are_lent(box):
    tool(box, box.real_home / ".local/share/uv/tools/one/bin/one", "one")
    script = 'own=${UV_TOOL_DIR:-~/.local/share/uv/tools}; mkdir -p "$own/two"; ~/.local/share/uv/tools/one/bin/one'
    assert box.sh(script).output == "one\n"


def test_java_is_told_of_the_private_home_and_temporary_folder(make_box):
    options, tmp, home = make_box("landlock").run("printenv", "JAVA_TOOL_OPTIONS", "TMPDIR", "HOME").output.splitlines()
    assert options == f'-Djava.io.tmpdir="{tmp}" -Duser.home="{home}"'
