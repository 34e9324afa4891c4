"""Python's packages, with pip and uv."""

import json
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from urllib.parse import unquote

from ..base import Edit, Files, Needs, Setup
from ..manifests import UNREADABLE, load_toml


def new_requirements(path: str, base: bytes | None, changed: bytes | None) -> list[str]:
    """The packages that the changed manifest asks for and the base's did not."""
    known = _requirements(path, base)
    return [requirement for requirement in _requirements(path, changed) if requirement not in known]


def _requirements(path: str, content: bytes | None) -> list[str]:
    try:
        if path.endswith(".txt"):
            text = (content or b"").decode("utf-8-sig")
            lines = (re.sub(r"(?:^|\s)(?:#|--hash|\\$).*", "", line).strip() for line in text.splitlines())
            return [line for line in lines if line and not line.startswith("-")]
        manifest = load_toml(content) if path == "pyproject.toml" else {}
        project = manifest.get("project", {})
        groups = [*project.get("optional-dependencies", {}).values(), *manifest.get("dependency-groups", {}).values()]
        return [item for group in (project.get("dependencies", []), *groups) for item in group if isinstance(item, str)]
    except UNREADABLE:
        return []


def needs_of(needs: Needs, names: Collection[str], manifests: Sequence[Edit]) -> Needs:
    new = [requirement for edit in manifests for requirement in new_requirements(*edit)]
    return needs._replace(python=bool(new) or "uv.lock" in names, new_requirements=new)


def rebuild(setup: Setup) -> list[str]:
    return [
        f"{_pip_install(setup.root, venv)} --no-deps --force-reinstall {'-e ' * editable}{shlex.quote(f'./{package}')}"
        for venv in virtualenvs(setup.root, setup.ignored)
        for package, editable in _built_from_the_project(setup.root, venv, setup.ignored)
        if not (editable and setup.named)
    ]


def _built_from_the_project(root: Files, venv: str, ignored: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Installed folders of the project, and whether with -e, of which the checks would get an old build or none."""
    for record in root.glob("lib/*/site-packages/*.dist-info/direct_url.json", venv):
        try:
            origin = json.loads(root.text(record))
            source = posixpath.normpath(unquote(origin["url"].removeprefix("file://"))) + "/"
            editable = bool(origin["dir_info"].get("editable"))
        except (KeyError, *UNREADABLE):
            continue
        folder = source.removeprefix(posixpath.join(root.location, ""))
        # setuptools leaves compiled modules among the sources; maturin and scikit-build may install them.
        is_compiled = any(path.endswith(".so") and path.startswith(folder) for path in ignored)
        if folder != source and (
            not editable or is_compiled or ".so," in root.text(f"{posixpath.dirname(record)}/RECORD")
        ):
            yield posixpath.normpath(folder), editable


def install(setup: Setup) -> list[str]:
    venvs, needs = virtualenvs(setup.root, setup.ignored), setup.needs
    if setup.checkout.exists("uv.lock") and setup.root.exists("uv.lock"):
        syncs_itself = all(check.startswith("uv run") for check in setup.checks)
        return ["uv sync --inexact"] if needs.python or not (venvs or syncs_itself) else []
    install = _pip_install(setup.root, venvs[0]) if venvs else "PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install"
    return [f"{install} -- {shlex.join(needs.new_requirements)}"] if needs.new_requirements else []


def _pip_install(root: Files, venv: str) -> str:
    python = shlex.quote(f"{venv}/bin/python")
    # Isolated, so that a pip.py in the commit is not what runs.
    return f"{python} -I -m pip install" if root.exists(f"{venv}/bin/pip") else f"uv pip install --python {python}"


def virtualenvs(files: Files, folders: Sequence[str]) -> list[str]:
    return [folder for folder in folders if files.exists(f"{folder}/pyvenv.cfg")]
