"""The real package managers say where their indexes are. Every index here is a server on loopback."""

import os
import sys
from pathlib import Path

import pytest

from hguard.sandbox.network import judgement, proxy, registries
from hguard.sandbox.network.proxy import ProxyRequest
from hguard.sandbox.policy import Network
from support.providers import provider

PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
RUSTUP = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
OWN = "https://own.test/a"
SETTINGS = {
    "pip": (".config/pip/pip.conf", "[global]\nproxy = http://no.test\nindex-url = https://me:word@own.test/a"),
    "npm": (".npmrc", f"proxy=http://no.test\n@firm:registry={OWN}"),
    "uv": (".config/uv/uv.toml", f'[[index]]\nurl = "{OWN}"'),
    "cargo": (".cargo/config.toml", f'# "sparse+https://no.test"\n[source.own]\nregistry = "sparse+{OWN}"'),
    "go": (".config/go/env", f"GOPROXY={OWN},direct\nGOSUMDB=off"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("manager", "name"), list(zip(registries._MANAGERS, SETTINGS, strict=False)), ids=SETTINGS)
def test_a_manager_names_its_own_default_and_the_users_index_but_not_the_projects(manager, name, tmp_path, monkeypatch):
    file, text = SETTINGS[name]
    for folder, content in (("user", text), ("project", text.replace("own.test", "no.test"))):
        (path := tmp_path / folder / file).parent.mkdir(parents=True)
        path.write_text(content)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "user"), "PATH": PATH, "RUSTUP_HOME": RUSTUP})
    default, *others = registries._indexes.__wrapped__(manager, 0)
    assert default.startswith("https://") and ".test" not in default
    assert [url for url in others if ".test" in url] == [OWN]


@pytest.mark.parametrize(
    "body",
    [
        '<a href="http://no.test/help">help</a><a href="URL/pip-1.tar.gz#sha256=1">',
        '{"repository": {"url": "http://no.test/"}, "dist": {"tarball":"URL/npm-1.tgz"}}',
        '{"api": "http://no.test", "dl": "URL/crates"}',
    ],
)
def test_the_download_host_comes_from_the_indexs_reply(body):
    with provider(lambda _: []) as files:
        reply = f"HTTP/1.0 200 OK\r\n\r\n{body.replace('URL', files.url)}".encode()
        with provider(lambda _: [reply]) as index:
            found = registries._downloads(f"{index.url}/sample", 0)
    assert judgement.places(found) == judgement.places([index.url, files.url])


@pytest.mark.parametrize(
    ("hosts", "address", "is_reached"),
    [
        ((), "10.0.0.1", True),
        (("a.test", "registries"), "10.0.0.1", True),
        (("a.test",), "10.0.0.1", False),
        ((), "127.0.0.1", False),
        ((), "169.254.0.1", False),
    ],
)
def test_a_registry_may_be_private_and_a_list_of_the_users_replaces_it(monkeypatch, hosts, address, is_reached):
    monkeypatch.setattr(registries, "is_registry", lambda host, port: host == "own.test")
    monkeypatch.setattr(proxy, "resolve", lambda host: [address])
    monkeypatch.setattr(proxy, "_connect", lambda addresses, port: addresses)  # so nothing is connected to
    monkeypatch.setattr(proxy, "upstream_for", lambda *_, tunnel: None)
    reach = proxy.Proxy(Network(allow_hosts=hosts), None)._reach
    if is_reached:
        assert reach(ProxyRequest("own.test", 443))[0] == [address]
    with pytest.raises(Exception, match="Allow it with"):
        reach(ProxyRequest("other.test" if is_reached else "own.test", 443))


def test_a_registry_on_loopback_that_a_variable_names_needs_no_flag(box, decoy, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"http://localhost:{decoy().port}/simple")
    box.change(network=Network())
    assert box.sh("curl -s $PIP_INDEX_URL").output == "hello"
