"""Which files are tests, which decide how tests run, and which are protected."""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile

from pathspec import GitIgnoreSpec

from ..folders import is_in_dependencies
from ..text import listing
from .claim import Change
from .findings import Finding

_TEST_FILES = GitIgnoreSpec.from_lines(
    """test_*.* *_test.* *_tests.* *.test.* *.spec.* *_spec.* test-*.* *-test.* test.* tests.* *Test.* *Tests.*
    *.bats *.feature *.snap *.golden *.expected""".split()
)
_TEST_FOLDER = re.compile(r"(?<![a-z])(?:tests?|testing|testdata|e2e|cypress|fixtures?|golden|expected|mocks)(?![a-z])")
# Products use these words too, as in src/snapshot/ or openapi_spec_validator/.
_SPEC_FOLDER = re.compile(r"(?<![a-z])(?:specs?|snapshots?)(?![a-z])")
_SOURCE_FILE = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|c|cc|cpp|h)$")
_SOURCE_FOLDERS = frozenset(("src", "lib", "pkg", "internal"))
_HARNESS = GitIgnoreSpec.from_lines(
    """conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py setup.cfg setup.py .coveragerc
    sitecustomize.py usercustomize.py *.pth *.pyc *.dist-info/ *.egg-info/ hatch_build.py uv.toml pip.conf
    .python-version ruff.toml .ruff.toml .flake8 mypy.ini .mypy.ini pyrightconfig.json .pylintrc
    eslint.config.* .eslintrc* .eslintignore prettier.config.* .prettierrc* .prettierignore .nycrc* .c8rc*
    Makefile makefile GNUmakefile *.mk justfile Justfile Taskfile.y*ml CMakeLists.txt Rakefile .rspec
    jest.config.* jest.setup.* setupTests.* vitest.config.* vitest.setup.* vitest.workspace.* vite.config.* .mocharc*
    playwright.config.* babel.config.* .babelrc* .npmrc .yarnrc* .yarn/ .pnpmfile.cjs pnpm-workspace.yaml bunfig.toml
    tsconfig*.json biome.json* deno.json* pom.xml *.gradle *.gradle.kts gradlew mvnw phpunit.xml* .golangci.*
    .cargo/ build.rs rust-toolchain* nextest.toml go.work /vendor/""".split()
)
_PROTECTED = (
    """AGENTS.md AGENTS.override.md CLAUDE.md CLAUDE.local.md GEMINI.md HERMES.md SOUL.md .hermes.md .cursorrules
    .windsurfrules .clinerules .github/workflows/ .github/actions/ .github/copilot-instructions.md CODEOWNERS
    .gitlab-ci.yml .circleci/ .buildkite/ .ci/ .travis.yml Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml
    .husky/ .githooks/ .pre-commit-config.yaml lefthook.yml .lefthook.yml .gitmodules .gitattributes .envrc
    .vscode/ .idea/ .zed/ .devcontainer/ *.code-workspace .claude/ .codex/ .cursor/ .gemini/ .hermes/ .opencode/
    .agents/ opencode.json opencode.jsonc .mcp.json .aider.conf.yml
    /scripts/check_completion.py /scripts/send_alert.py"""
).split()
LOCK_FILES = (
    "uv.lock",
    "poetry.lock",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "Cargo.lock",
)
_RUNNER_MODULES = frozenset(
    "pytest _pytest py pluggy iniconfig packaging pygments coverage pip setuptools sitecustomize usercustomize".split()
)
_PYTHON_ROOT_SIGNS = ("pyproject.toml", "setup.py", "manage.py", "requirements.txt", "pytest.ini")
# docs/agents.md is a page about agents, not an AGENTS.md.
_PAGE = re.compile(r"(?:[\w-]+/)*docs?/(?:[\w-]+/)*[a-z]+\.md")


def is_test(path: str) -> bool:
    folder = posixpath.dirname(path).lower()
    if _TEST_FILES.match_file(path) or _TEST_FOLDER.search(folder):
        return True
    if not _SOURCE_FILE.search(path):
        return bool(_SPEC_FOLDER.search(folder))
    outside_sources = takewhile(lambda name: name not in _SOURCE_FOLDERS, folder.split("/"))
    return "__snapshots__" in folder or any(map(_SPEC_FOLDER.fullmatch, outside_sources))


def is_harness(path: str, base_paths: Collection[str] = ()) -> bool:
    folder, name = posixpath.split(path)
    is_module = (name == "setup.py" and f"{folder}/__init__.py" in base_paths) or (
        name == "build.rs" and "src" in folder.split("/") and f"{folder}/Cargo.toml" not in base_paths
    )
    return (_HARNESS.match_file(path) and not is_module) or is_in_dependencies(path) or name in LOCK_FILES


def other_names(path: str, links: Mapping[str, str]) -> list[tuple[str, str]]:
    """The base's links that lead to this path or to a folder above it, each with the rest of the way."""
    return [(link, path[len(target) :]) for link, target in links.items() if f"{path}/".startswith(f"{target}/")]


def shadows_runner(change: Change, base_paths: Collection[str], installed: Collection[str]) -> bool:
    """A new Python module that would be imported in place of an installed or standard one."""
    is_folder_link = change.link is not None and "." not in posixpath.basename(change.path)
    path = f"{change.path}/__init__.py" if is_folder_link else change.path
    module = re.fullmatch(r"((?:[^/]+/)*?)(\w+)(?:\.py|\.[\w.-]*so|/__(?:init|main)__\.py)", path)
    if not module:
        return False
    folder, name = module.groups()
    if f"{folder}{name}.py" in base_paths or f"{folder}{name}/__init__.py" in base_paths:
        return False
    # A check may start in any of a monorepo's projects.
    project = re.sub(r"(?<![^/])src/$", "", folder)
    if project and f"{folder}__init__.py" in base_paths:
        return False
    if project and not any(project + sign in base_paths for sign in _PYTHON_ROOT_SIGNS):
        return name in ("pytest", "unittest")
    return name in _RUNNER_MODULES or name in sys.stdlib_module_names or name in installed


def judge_paths(changes: Sequence[Change], protected: Sequence[str], links: Mapping[str, str] = {}) -> list[Finding]:
    """Changes that no check can vouch for."""
    # Without regard to case, since the user's editor may run on a file system that has none.
    guarded = GitIgnoreSpec.from_lines(pattern.lower() for pattern in (*_PROTECTED, *protected))
    # Built-in names keep their case here, so that those in capitals match no page.
    pages = GitIgnoreSpec.from_lines([*_PROTECTED, *(pattern.lower() for pattern in protected)])

    def is_guarded(change: Change) -> bool:
        # A link can stand in for a protected folder.
        names = [change.path, *(link + rest for link, rest in other_names(change.path, links))]
        end = "/" if change.link is not None else ""
        return any((pages if _PAGE.fullmatch(name) else guarded).match_file(name.lower() + end) for name in names)

    concerns = (
        ("protected", "protected paths changed", [c for c in changes if is_guarded(c)]),
        ("dependencies", "files committed in a dependency folder", [c for c in changes if is_in_dependencies(c.path)]),
        ("links", "links that lead out of the project", [c for c in changes if c.leaves_workspace]),
        ("submodules", "submodules moved", [c for c in changes if c.mode == "160000"]),
    )
    return [
        Finding(name, "review", f"{why}: {listing(c.path for c in found)}") for name, why, found in concerns if found
    ]
