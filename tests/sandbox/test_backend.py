import shutil

import pytest

from hguard.sandbox import backend as backends
from hguard.sandbox.backend import choose_backend
from hguard.sandbox.linux import seccomp
from hguard.sandbox.linux.bubblewrap import bubblewrap_fix
from hguard.sandbox.linux.landlock import Landlock
from hguard.sandbox.policy import SandboxError


def test_a_missing_bubblewrap_is_named_or_replaced_but_never_done_without(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match=r"^bubblewrap is not installed\. Install it: "):
        choose_backend("bubblewrap")
    assert choose_backend(None).name == "landlock"
    monkeypatch.setattr(seccomp, "NUMBERS", {})
    with pytest.raises(SandboxError, match=r"^No sandbox can be made here\.\nbubblewrap is not .*\nThe Landlock"):
        choose_backend(None)


def test_a_landlock_that_cannot_keep_the_network_closed_must_be_asked_for(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(backends._PROBES, "landlock", lambda: Landlock(abi=6, borrows_sockets=False))
    with pytest.raises(SandboxError, match=r"cannot keep the network closed.*SYS_PTRACE.*--sandbox landlock$"):
        choose_backend(None)
    assert choose_backend("landlock").name == "landlock"


def test_an_unknown_name():
    with pytest.raises(SandboxError, match="Choose bubblewrap or landlock"):
        choose_backend("none")


def test_a_bubblewrap_without_overlays_is_still_used(monkeypatch, tmp_path):
    script = f'#!/bin/sh\ncase "$*" in *--overlay-src*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"\n'
    (tmp_path / "bwrap").write_text(script)
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    backend = choose_backend(None)
    assert (backend.name, backend.has_scratch_mounts) == ("bubblewrap", False)
    assert any("no overlays" in sentence for sentence in backend.weaknesses())


@pytest.mark.parametrize(
    ("files", "fix"),
    [
        ({"/proc/sys/kernel/osrelease": "4.4.0-19041-Microsoft"}, "wsl --set-version"),
        ({"/proc/sys/kernel/osrelease": "6.6.36-microsoft-standard-WSL2"}, "--sandbox landlock"),
        ({"/proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1"}, "/opt/bwrap flags=(unconfined) { userns, }"),
        ({"/proc/sys/kernel/unprivileged_userns_clone": "0"}, "sysctl -w kernel.unprivileged_userns_clone=1"),
        ({"/.dockerenv": ""}, "--security-opt seccomp=unconfined"),
    ],
)
def test_each_cause_has_its_fix(files, fix):
    assert fix in bubblewrap_fix("/opt/bwrap", files.get)
