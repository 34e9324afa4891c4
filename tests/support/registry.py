"""A registry on loopback, for pip, uv, npm, pnpm and Yarn, with packages that the test makes."""

import base64
import functools
import hashlib
import http.server
import io
import json
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from importlib.metadata import distribution
from pathlib import Path

from hguard.supervisor.base.files import locked
from support.agents import TOOLS

_INSTALLERS, _POETRY = ("pnpm@9.15.9", "yarn@1.22.22"), "poetry==2.1.4"


def installers():
    """A folder for PATH with pnpm and Yarn, which are installed if need be."""
    prefix = TOOLS.resolve() / "-".join(_INSTALLERS)
    with locked(TOOLS / "installers.lock"):
        if not (prefix / "bin/yarn").exists():
            subprocess.run(["npm", "install", "--silent", "--global", "--prefix", prefix, *_INSTALLERS], check=True)
    return prefix / "bin"


def poetry():
    """A folder for PATH with Poetry, which is installed if need be."""
    venv, uv = TOOLS.resolve() / _POETRY.replace("==", "-"), Path(sys.executable).with_name("uv")
    with locked(TOOLS / "installers.lock"):
        if not (venv / "bin/poetry").exists():
            subprocess.run([uv, "venv", "-q", "--clear", "--python", "/usr/bin/python3", venv], check=True)
            subprocess.run([uv, "pip", "install", "-q", "--compile-bytecode", "--python", venv, _POETRY], check=True)
    return venv / "bin"


def virtualenv(scratch, *packages):
    """Make .venv with these of the tests' own packages. They come with their bytecode, which saves seconds."""
    scratch.sh(f"uv venv -q --python {sys.executable}")
    [site] = scratch.project.glob(".venv/lib/*/site-packages")
    for file in (file for name in packages for file in distribution(name).files if file.locate().exists()):
        (site / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file.locate(), site / file)
        if file.parent.name == "bin":  # its first line names the other virtualenv
            (site / file).write_text(file.read_text().replace(sys.prefix, str(scratch.project / ".venv")))


class Registry(http.server.ThreadingHTTPServer):
    def __init__(self, folder):
        self.folder, self.requests = folder, []
        super().__init__(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
        self.url, self.flags = f"http://127.0.0.1:{self.server_port}", ["--forward-port", str(self.server_port)]
        self.env = dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "npm_config_registry"), self.url)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def wheel(self, name, version, *requires):
        """Its module has VERSION."""
        info, needs = f"{name}-{version}.dist-info", "".join(f"Requires-Dist: {one}\n" for one in requires)
        files = {
            f"{name}.py": f"VERSION = '{version}'\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        (self.folder / name).mkdir(exist_ok=True)
        with zipfile.ZipFile(self.folder / name / f"{name}-{version}-py3-none-any.whl", "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)

    def package(self, name, version, source=None):
        """Its module exports its version."""
        manifest, tarball = {"name": name, "version": version}, self.folder / f"{name}-{version}.tgz"
        files = {"package.json": json.dumps(manifest), "index.js": source or f"module.exports = '{version}'"}
        with tarfile.open(tarball, "w:gz") as archive:
            for path, text in files.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
        manifest["dist"] = {"tarball": f"{self.url}/{tarball.name}", "integrity": f"sha512-{digest}"}
        manifest["dist"]["shasum"] = hashlib.sha1(tarball.read_bytes()).hexdigest()  # by which Yarn caches it
        listed = self.folder / name
        versions = {**(json.loads(listed.read_text())["versions"] if listed.exists() else {}), version: manifest}
        listed.write_text(json.dumps({"name": name, "dist-tags": {"latest": version}, "versions": versions}))


class _Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append(self.path)
