"""What a confined process can read and change."""

import os
import subprocess
import tempfile
import termios
from pathlib import Path

import pytest

from hguard.sandbox.backend import interpreter
from hguard.sandbox.files import remove_tree
from hguard.sandbox.linux import seccomp, visible
from hguard.sandbox.policy import Mount, SandboxError

CONNECT = """
import os, socket, sys
os.chdir(os.path.dirname(sys.argv[1]))
client = socket.socket(socket.AF_UNIX)
client.connect(os.path.basename(sys.argv[1]))
client.send(b"hi")
print(client.recv(99)[-5:].decode())
"""


def facts(path):
    status = path.stat()
    return path.read_bytes(), status.st_mode, status.st_mtime_ns, status.st_ctime_ns, status.st_nlink


def test_work_lands_in_the_workspace_and_not_in_the_project(any_box):
    box = any_box
    ran = box.sh('mkdir a b && echo new > a/f && mv a/f b/f && echo kept > ~/note && echo x > "$TMPDIR/passing" && pwd')
    assert ran == ((0, False, False, None), f"{box.backend.seen_at(box.policy.workspace)}\n")
    assert (box.workspace / "b/f").read_text() == "new\n"
    assert os.listdir(box.project) == ["original.txt"]
    assert box.sh('cat ~/note; test -e "$TMPDIR/passing" && echo old').output == "kept\n"
    assert os.listdir(box.policy.scratch) == []


def test_the_record_the_project_and_the_home_cannot_be_read(any_box):
    box = any_box
    files = [box.state / "ledger", box.project / "original.txt", box.write(box.real_home / ".ssh/id", "key")]
    through_proc = [f"/proc/{os.getpid()}/root{path}" for path in files]
    ran = box.sh('cat "$@" 2>/dev/null; echo end', *files, *through_proc, f"/proc/{os.getpid()}/environ")
    assert ran.output == "end\n"


def test_nothing_outside_can_be_changed_by_any_call(any_box):
    box = any_box
    files = [box.state / "ledger", box.project / "original.txt", box.lent / "STATE.md"]
    before = [facts(path) for path in files]
    code = """if True:
        import os, sys
        os.chdir(os.environ["TMPDIR"])
        for number, path in enumerate(sys.argv[1:]):
            os.symlink(path, link := f"link{number}")
            for attempt in (
                "open(path, 'a').write('x')", "os.truncate(path, 0)", "os.open(path, os.O_RDONLY | os.O_TRUNC)",
                "os.chmod(path, 0)", "os.chmod(link, 0)", "os.fchmod(os.open(path, 0), 0)",
                "os.chmod(f'/proc/self/fd/{os.open(path, os.O_PATH)}', 0)", "os.chown(path, -1, os.getgid())",
                "os.utime(path, (1, 1))", "os.utime(os.open(path, 0))", "os.setxattr(path, 'user.a', b'b')",
                "os.link(path, 'hard')", "os.rename(path, 'moved')", "os.unlink(path)",
            ):
                try:
                    eval(attempt)
                    print("allowed:", attempt, path)
                except OSError:
                    pass
        print("end")
    """
    said = box.python(code, *files, "/run/hguard/STATE.md").output.splitlines()
    at_workspace = str(files[1]) if box.backend.keeps_paths else "nowhere"
    assert [line for line in said if not line.endswith(at_workspace)] == ["end"]
    assert [facts(path) for path in files] == before


def test_modes_owners_and_times_work_in_the_workspace(any_landlock_box):
    box = any_landlock_box
    script = """set -e; mkdir d; echo text > d/a; chmod 751 d/a; touch -d @1000 d/a; ln -s /usr d/link
        touch -h -d @2000 d/link; chown "$(id -u)" d/a; cp -a d copy; tar cf t.tar d; mkdir x; tar xpf t.tar -C x
        stat -c '%a %Y' copy/a x/d/a copy/link; perl -e 'truncate "d/a", 2 or die; utime 5, 6, "d/a" or die'
        stat -c '%s %Y' d/a; chmod 600 missing 2>&1 | grep -o 'No such file'"""
    assert box.sh(script).output.splitlines() == ["751 1000", "751 1000", "777 2000", "2 6", "No such file"]


def test_a_read_only_file_in_a_writable_folder_cannot_be_replaced(any_bubblewrap_box):
    box = any_bubblewrap_box
    script = """exec 2>/dev/null; echo forged > new; mv new STATE.md; rm -f STATE.md; chmod 666 STATE.md
        umount STATE.md; mount -o remount,rw,bind STATE.md; echo forged > STATE.md; cat STATE.md"""
    assert box.sh(script).output == "state"


def test_it_has_no_capability_and_cannot_make_a_user_namespace(any_box):
    ran = any_box.sh("grep -E '^Cap(Eff|Prm)' /proc/self/status; unshare -U true 2>/dev/null || echo refused")
    assert ran.output.split() == ["CapPrm:", "0" * 16, "CapEff:", "0" * 16, "refused"]


def test_calls_that_no_mount_or_namespace_covers_are_refused(any_box):
    code = """if True:
        import ctypes, errno, sys
        libc = ctypes.CDLL(None, use_errno=True)
        for call in sys.argv[1:]:
            print(libc.syscall(*map(int, call.split())) < 0 and errno.errorcode[ctypes.get_errno()])
    """
    # With these arguments none would do anything, and each would fail in another way.
    calls = {"keyctl -1": "ENOSYS", f"ioctl 0 {termios.TIOCSTI} 0": "EPERM", "socket 40 1 99": "EAFNOSUPPORT"}
    if any_box.backend.name == "landlock":
        calls["io_uring_setup 0 0"] = "ENOSYS"
    numbered = [f"{seccomp.NUMBERS[name]} {rest}" for name, _, rest in (call.partition(" ") for call in calls)]
    assert any_box.python(code, *numbered).output.split() == list(calls.values())


def test_system_folders_and_kernel_settings_are_not_writable(box):
    code = """if True:
        import os
        for path in ("/proc/sys/kernel/core_pattern", "/etc/passwd"):
            try:
                os.close(os.open(path, os.O_WRONLY))
                print(path)
            except OSError:
                pass
        print("end")
    """
    assert box.python(code).output == "end\n"


def test_what_only_root_may_read_stays_closed(box):
    assert Path("/etc/shadow").exists()
    assert (
        box.sh("head -c 0 /etc/passwd && ls /etc >/dev/null && { true < /etc/shadow; } 2>&-; echo $?").output == "2\n"
    )


def test_a_view_rewritten_in_place_stays_live_and_read_only(bubblewrap_box):
    box = bubblewrap_box
    with box.terminal("sh", "-c", "echo ready; read _; echo x >> STATE.md; cat STATE.md; echo .end") as terminal:
        box.read_until(terminal, "ready")
        (box.lent / "STATE.md").write_text("later")
        assert box.sh("true").code == 0  # a second launch repairs the same mount points
        os.write(terminal.fileno(), b"\n")
        assert "Read-only file system\r\nlater.end" in box.read_until(terminal, ".end")


def test_no_folder_above_a_read_only_file_can_be_swapped(any_bubblewrap_box):
    box = any_bubblewrap_box
    box.mount(box.lent / "STATE.md", box.project / "a/b/RULES.md")
    script = 'for f in a/b a "$PWD" ~/code ~; do mv "$f" "$f.old" 2>/dev/null && echo "$f"; done; cat a/b/RULES.md'
    assert box.sh(script).output == "state"


@pytest.mark.parametrize("pinned", ["a/b/1", "a/b/3", "a/c/3"])
def test_a_pin_holds_and_hides_no_unpinned_mount_beside_it(any_bubblewrap_box, pinned):
    box = any_bubblewrap_box
    box.change(mounts=(Mount(box.lent, box.project / "a/b/2", is_pinned=False), Mount(box.lent, box.project / pinned)))
    assert box.sh('mv a swapped 2>/dev/null; cat a/b/2/STATE.md "$1/STATE.md"', pinned).output == "statestate"


def test_spoilt_mount_points_are_repaired_without_following_links(any_bubblewrap_box):
    box = any_bubblewrap_box
    victim = box.write(box.root / "victim/file", "untouched").parent
    box.mount(box.lent / "STATE.md", box.project / "a/b/RULES.md")
    box.mount(box.lent / "STATE.md", box.project / "fifo")
    box.mount(box.lent / "STATE.md", box.project / "folder")
    box.home.mkdir()
    for link in (box.workspace / "a", box.home / "code"):
        link.symlink_to(victim)
    for link in (box.workspace / "STATE.md", box.home / ".profile", box.home / ".gitconfig"):
        link.symlink_to(victim / "file")
    os.mkfifo(box.workspace / "fifo")
    box.write(box.workspace / "folder/inner", "").parent.chmod(0)
    assert box.sh("cat STATE.md a/b/RULES.md fifo folder").output == "state" * 4
    assert [(path.name, path.read_text()) for path in victim.iterdir()] == [("file", "untouched")]


def test_preparing_a_launch_runs_nothing_that_the_workspace_configures(box):
    hook = box.write(box.workspace / "hook", f"#!/bin/sh\ntouch '{box.root}/ran'\n", 0o755)
    assert box.sh(f"git init -q && git config core.fsmonitor '{hook}' && git config user.name Planted").code == 0
    remove_tree(box.home)
    assert box.sh("git config --global user.name").output == "hguard agent\n"
    assert not (box.root / "ran").exists()
    subprocess.run(["git", "status"], cwd=box.workspace, capture_output=True, check=True)
    assert (box.root / "ran").exists()  # so the trap was armed


def test_the_gate_socket_can_be_reached(any_box, decoy):
    decoy(any_box.lent / "gate.sock")
    assert any_box.python(CONNECT, any_box.backend.seen_at(any_box.gate) / "gate.sock").output == "hello\n"


def test_a_host_socket_in_a_shown_folder_cannot_be_reached(any_box, decoy, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("PATH", f"{folder}:/usr/bin")
        any_box.write(Path(folder, "tool"), "shown")
        server = decoy(f"{folder}/daemon.sock")
        assert any_box.run("cat", f"{folder}/tool").output == "shown"
        assert any_box.python(CONNECT, f"{folder}/daemon.sock").code == 1
    assert server.received == []


def test_hidden_paths_stay_unseen_below_a_lent_folder(any_box, monkeypatch):
    box = any_box
    lent = box.root / "shared"
    files = [box.write(lent / name, name) for name in ("open", "deep/open", "deep/holdout/test", "deep/key")]
    box.mount(lent, lent)
    box.mount(box.write(lent / "deep/holdout/named", " named"), lent / "deep/holdout/named")
    box.change(hidden=(*box.policy.hidden, lent / "deep/holdout", lent / "deep/key"))
    script = 'cat "$@" 2>/dev/null'
    assert box.sh(script, *files, lent / "deep/holdout/named").output == "opendeep/open named"
    monkeypatch.setattr(visible, "hidden_paths", lambda policy: [])
    assert "deep/holdout/test" in box.sh(script, *files).output


def test_lending_the_whole_home_shows_neither_record_nor_project(box):
    box.mount(box.real_home, box.real_home)
    files = [box.write(box.real_home / "notes", "notes"), box.state / "ledger", box.project / "original.txt"]
    assert box.sh('touch works && cat "$@" 2>/dev/null', *files).output == "notes"


def test_the_workspace_wins_when_the_project_itself_is_lent(box):
    box.mount(box.project, box.project)
    assert box.sh('touch works && cat "$1" 2>/dev/null', box.project / "original.txt").output == ""
    assert (box.workspace / "works").exists()


def test_a_home_below_a_system_folder_stays_unseen(box, monkeypatch):
    monkeypatch.setattr(visible, "_SYSTEM", (*visible._SYSTEM, str(box.root)[1:]))
    files = [box.write(box.root / "program", "program"), box.write(box.real_home / "notes", "notes")]
    assert box.sh('cat "$@" 2>/dev/null', *files).output == "program"


def test_borrowed_objects_show_at_their_link_in_the_state_folder(box):
    objects = box.write(box.project / ".git/objects/pack", "objects").parent
    link = box.state / "objects/0"
    link.parent.mkdir()
    link.symlink_to(objects)
    box.mount(objects, link)
    assert box.sh('cat "$1/pack"; touch "$1/new" 2>/dev/null', link) == ((1, False, False, None), "objects")


def test_scratch_writes_are_thrown_away(any_box):
    box = any_box
    large = box.write(box.project / "node_modules/a", "old").parent
    box.mount(large, large, "scratch")
    ran = box.sh("exec 2>/dev/null; printf new > node_modules/a; cat node_modules/a")
    assert ran.output == ("new" if box.backend.has_scratch_mounts else "old")
    assert box.sh("cat node_modules/a").output == (large / "a").read_text() == "old"


def test_a_read_only_workspace_and_a_folder_for_reports(box):
    reports = Mount(box.state / "reports", Path("/run/reports"), "write")
    reports.source.mkdir()
    (box.workspace / "sub").mkdir()
    box.change(workspace=Mount(box.workspace, box.project), mounts=(reports,), subfolder="sub")
    assert box.sh('basename "$PWD" > "$1/out"; touch new 2>/dev/null', box.backend.seen_at(reports)).code == 1
    assert (reports.source / "out").read_text() == "sub\n"


def test_a_project_outside_the_home(box):
    project = box.write(box.root / "elsewhere/original.txt", "the user's").parent
    box.change(workspace=Mount(box.workspace, project, "write"), mounts=())
    assert box.sh('touch made; cat "$1" 2>/dev/null', project / "original.txt").output == ""
    assert (box.workspace / "made").exists()


def test_the_launcher_starts_when_its_python_is_hidden(box):
    box.change(hidden=(*box.policy.hidden, *({interpreter().parents[2]} - {Path("/")})))
    assert box.sh("echo started").output == "started\n"


def test_a_missing_mount_is_an_error_that_names_it(box):
    box.mount(box.root / "gone", Path("/run/gone"))
    with pytest.raises(SandboxError, match="gone cannot be lent"):
        box.sh("true")
    assert os.listdir(box.policy.scratch) == []


def test_a_sandbox_that_does_not_stand_is_an_error_and_no_exit_code(bubblewrap_box):
    bubblewrap_box.mount(bubblewrap_box.lent, Path("/usr/no/such/place"))
    with pytest.raises(SandboxError, match=r"did not start: .*Read-only"):
        bubblewrap_box.sh("true")
    with pytest.raises(SandboxError, match=r"did not start: .*Read-only"):
        bubblewrap_box.terminal("true")
