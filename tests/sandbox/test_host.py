import os
import socket
import subprocess
import sys

import psutil

from hguard.sandbox.linux import host


def test_a_socket_works_in_a_folder_whose_name_is_too_long_for_an_address(tmp_path):
    (folder := tmp_path / ("long" * 50)).mkdir()
    with socket.socket(socket.AF_UNIX) as server, host.socket_address(folder, "a.sock") as address:
        server.bind(address)
    assert (folder / "a.sock").is_socket()


def test_a_child_is_found_with_its_command_line_and_its_age_on_the_boot_clock():
    before = host.boot_clock()
    with subprocess.Popen(["cat", "-u", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        child.stdin.write(b".")
        child.stdout.read(1)
        assert child.pid in host.children(os.getpid()) and child.pid in host.descendants(os.getppid())
        assert host.command_line(child.pid) == "cat -u -"
        assert before - 1 < psutil.Process(child.pid).create_time() - psutil.boot_time() < host.boot_clock() + 1
    assert host.command_line(child.pid) == ""


def test_an_orphan_is_adopted():
    code = "import os, hguard.sandbox.linux.host as h; h.adopt_orphans(); os.system('(sleep 0.1; exit 7) &'); "
    assert subprocess.run([sys.executable, "-c", code + "exit(os.wait()[1] >> 8)"]).returncode == 7


def test_the_copy_command_keeps_parents_and_links(tmp_path):
    for folder in ("a", "target"):
        (tmp_path / folder).mkdir()
    (tmp_path / "a/link").symlink_to("nowhere")
    subprocess.run([*host.COPY_COMMAND, "-t", "target", "a/link"], cwd=tmp_path, check=True)
    assert os.readlink(tmp_path / "target/a/link") == "nowhere"


def test_a_run_loads_no_heavy_library_before_it_needs_one():
    modules = "hguard.sandbox.backend, hguard.sandbox.process, hguard.supervisor.agents.registry"
    code = f"import sys, {modules}; print({{'h11', 'dotenv'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
