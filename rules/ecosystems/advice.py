"""The commands that a user would type to install or build a project. They are printed, never run."""

import posixpath
import re
import shlex
from collections.abc import Iterable

from .installing import javascript, python
from .installing.base import at_any_depth, inside
from .runners.javascript import LOCKS, tool_of
from .runners.part import Part, Tree

_MANIFESTS = """pyproject.toml setup.py setup.cfg tox.ini Pipfile *requirements*.txt requirements/*.txt package.json
    Gemfile *.gemspec composer.json"""
_PYTHON_INSTALLERS = {
    "uv.lock": "uv sync",
    "poetry.lock": "poetry install",
    "pdm.lock": "pdm install",
    "Pipfile": "pipenv install --dev",
}
_OTHER_INSTALLERS = {
    "Gemfile": "bundle install",
    "Gemfile.lock": "bundle install",
    "composer.json": "composer install",
    "composer.lock": "composer install",
}
_IMPORTED_AS = {
    "yaml": "pyyaml",
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "sklearn": "scikit-learn",
    "cv2": "opencv-python",
    "attr": "attrs",
    "jwt": "pyjwt",
    "rest_framework": "djangorestframework",
    "tsc": "typescript",
}


def is_declared(files: Tree, name: str) -> bool:
    """Whether a manifest asks for it. The project's own name, and a mention in other settings, do not count."""
    package = "[-_.]".join(map(re.escape, re.split("[-_.]", _IMPORTED_AS.get(name, name))))
    word = rf"(?:python-)?{package}(?:-binary)?"
    pinned = rf"""["']{word}(?:\[[\w,-]*\])? *[<>=~!;]|^ *{word} *= *["'{{]|"{word}" *: *"[\d^~*<>]"""
    listed = rf"""(?:\bgem|_dependency)[ (]*["']{word}["']|^[ \t]*{word}(?:\[[\w,-]*\])? *(?:[<>=~!]=|[<>;#]|$)"""
    start = r"""(?:dependencies|requires?|dev|tests?|testing)["']? *[=:] *\["""
    bare = rf"""{start}(?:[^\[\]]|\[[\w,-]*\]){{0,2000}}?["']{word}["'\[]"""
    texts = (files.text(path) for pattern in _MANIFESTS.split() for path in files.glob(pattern))
    return any(re.search(f"{pinned}|{listed}|{bare}", text.replace("\r", ""), re.M | re.I) for text in texts)


def install_command(files: Tree, check: str, language: str) -> str:
    if language != "python":
        if re.search("rspec|rake|ruby", check):
            return "bundle install"
        if re.search("php|composer", check):
            return "composer install"
        if files.exists("package.json"):
            return f"{tool_of(Part(files))} install"
    optional = files.text("pyproject.toml").partition("[project.optional-dependencies]")[2].split("\n[")[0]
    extras = re.findall(r"(?m)^(tests?|testing|dev) *=", optional)
    sync = "uv sync" + "".join(f" --extra {name}" for name in extras)
    for tool, command in (("uv", sync), ("poetry", "poetry install"), ("pipenv", "pipenv install --dev")):
        if f"{tool} run " in check:
            return command
    lists = sorted([*files.glob("*requirements*.txt"), *files.glob("requirements/*.txt")])
    wanted = [f"-r {shlex.quote(path)}" for path in lists if not re.search("doc(?!k)|prod", path)]
    if files.exists("setup.py") or re.search(r"(?m)^\[(?:project|build-system)\]", files.text("pyproject.toml")):
        wanted.append(f"-e '.[{','.join(extras)}]'" if extras else "-e .")
    named = re.search(r"\S+/bin/python", check)
    python = named[0] if named else "python3 -m venv .venv && .venv/bin/python"
    return f"{python} -m pip install {' '.join(wanted)}".strip()


def build_command(files: Tree) -> str:
    if not files.exists("package.json"):
        return "YOUR BUILD COMMAND"
    if re.search(r'"build"\s*:', files.text("package.json")):
        return f"{tool_of(Part(files))} run build"
    everywhere = {"pnpm": "pnpm -r run build", "yarn": "yarn workspaces run build", "bun": "bun run --filter '*' build"}
    return everywhere.get(tool_of(Part(files)), "npm run build --workspaces --if-present")


def installs_after(files: Tree, changed: Iterable[str]) -> list[str]:
    """What to run, from the project's root, so that its dependencies fit it again after these paths have changed."""
    commands = []
    for path in filter(files.exists, changed):
        folder, name = posixpath.split(path)
        part = Part(files, folder.removesuffix("requirements").removesuffix("/") if name.endswith(".txt") else folder)
        if re.fullmatch(javascript.MANIFESTS, name):
            top = next((up for up in part.ups if part.exists(*(up + lock for lock in LOCKS))), "")
            commands.append(_from(inside(part.folder, top), f"{tool_of(part)} install"))
        elif at_any_depth(python.MANIFESTS)(path):
            commands.append(_from(part.folder, _python_install(part, part.way_to(Part(files, path)))))
        elif name in _OTHER_INSTALLERS:
            commands.append(_from(folder, _OTHER_INSTALLERS[name]))
    return list(dict.fromkeys(commands))


def _from(folder: str, command: str) -> str:
    return command if folder in ("", ".") else f"(cd {shlex.quote(folder)} && {command})"


def _python_install(part: Part, manifest: str) -> str:
    for lock, command in _PYTHON_INSTALLERS.items():
        if part.exists(*(up + lock for up in part.ups)):
            return command
    venvs = (up + name for up in part.ups for name in (".venv", "venv", "env"))
    venv = next((one for one in venvs if part.exists(f"{one}/pyvenv.cfg")), None)
    pip = f"{venv}/bin/python -m pip install" if venv else "python3 -m pip install"
    if venv and not part.exists(f"{venv}/bin/pip"):
        pip = f"uv pip install --python {venv}"
    if "constraints" in manifest:
        return f"{pip} -r requirements.txt -c {shlex.quote(manifest)}"
    return f"{pip} -r {shlex.quote(manifest)}" if manifest.endswith(".txt") else f"{pip} -e ."
