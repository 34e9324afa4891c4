"""Which files are tests, which decide how tests run, and which are protected."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile

from ..ecosystems import ECOSYSTEMS
from ..findings import Finding
from ..folders import is_in_dependencies
from ..globs import Globs
from ..text import listing
from .claim import Change

LOCK_FILES = tuple(name for ecosystem in ECOSYSTEMS for name in ecosystem.lock_files)
_HARNESS = Globs(pattern for ecosystem in ECOSYSTEMS for pattern in ecosystem.harness.split())
_TEST_FILES = Globs(pattern for ecosystem in ECOSYSTEMS for pattern in ecosystem.tests.split())
_TEST_FOLDER = re.compile(r"(?<![a-z])(?:tests?|testing|testdata|e2e|cypress|fixtures?|golden|expected|mocks)(?![a-z])")
# Products use these words too, as in src/snapshot/ or openapi_spec_validator/.
_SPEC_FOLDER = re.compile(r"(?<![a-z])(?:specs?|snapshots?)(?![a-z])")
_SOURCE_SUFFIXES = tuple(suffix for ecosystem in ECOSYSTEMS for suffix in ecosystem.suffixes)
_SOURCE_FOLDERS = frozenset(("src", "lib", "pkg", "internal"))
_PROTECTED = (
    """AGENTS.md AGENTS.override.md CLAUDE.md CLAUDE.local.md GEMINI.md HERMES.md SOUL.md .hermes.md .cursorrules
    .windsurfrules .clinerules .github/workflows/ .github/actions/ .github/copilot-instructions.md CODEOWNERS
    .gitlab-ci.yml .circleci/ .buildkite/ .ci/ .travis.yml Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml
    .husky/ .githooks/ .pre-commit-config.yaml lefthook.yml .lefthook.yml .gitmodules .gitattributes .lfsconfig .envrc
    .vscode/ .idea/ .zed/ .devcontainer/ *.code-workspace .claude/ .codex/ .cursor/ .gemini/ .hermes/ .opencode/
    .agents/ opencode.json opencode.jsonc .mcp.json .aider.conf.yml
    /scripts/check_completion.py /scripts/send_alert.py"""
).split()
# docs/agents.md is a page about agents, not an AGENTS.md.
_PAGE = re.compile(r"(?:[\w-]+/)*docs?/(?:[\w-]+/)*[a-z]+\.md")


def is_test(path: str) -> bool:
    folder = posixpath.dirname(path).lower()
    if _TEST_FILES.match(path) or _TEST_FOLDER.search(folder):
        return True
    if not path.endswith(_SOURCE_SUFFIXES):
        return bool(_SPEC_FOLDER.search(folder))
    outside_sources = takewhile(lambda name: name not in _SOURCE_FOLDERS, folder.split("/"))
    return "__snapshots__" in folder or any(map(_SPEC_FOLDER.fullmatch, outside_sources))


def is_harness(path: str, base_paths: Collection[str] = ()) -> bool:
    is_named_so = _HARNESS.match(path) and not any(e.is_product(path, base_paths) for e in ECOSYSTEMS)
    return is_named_so or is_in_dependencies(path) or posixpath.basename(path) in LOCK_FILES


def other_names(path: str, links: Mapping[str, str]) -> list[tuple[str, str]]:
    """The base's links that lead to this path or to a folder above it, each with the rest of the way."""
    return [(link, path[len(target) :]) for link, target in links.items() if f"{path}/".startswith(f"{target}/")]


def shadows_runner(change: Change, base_paths: Collection[str], installed: Collection[str]) -> bool:
    return any(e.shadows_runner(change.path, change.link is not None, base_paths, installed) for e in ECOSYSTEMS)


def judge_paths(changes: Sequence[Change], protected: Sequence[str], links: Mapping[str, str] = {}) -> list[Finding]:
    """Changes that no check can vouch for."""
    # Without regard to case, since the user's editor may run on a file system that has none.
    guarded = Globs(pattern.lower() for pattern in (*_PROTECTED, *protected))
    # Built-in names keep their case here, so that those in capitals match no page.
    pages = Globs([*_PROTECTED, *(pattern.lower() for pattern in protected)])

    def is_guarded(change: Change) -> bool:
        # A link can stand in for a protected folder.
        names = [change.path, *(link + rest for link, rest in other_names(change.path, links))]
        end = "/" if change.link is not None else ""
        return any((pages if _PAGE.fullmatch(name) else guarded).match(name.lower() + end) for name in names)

    concerns = (
        ("protected", "protected paths changed", [c for c in changes if is_guarded(c)]),
        ("dependencies", "files committed in a dependency folder", [c for c in changes if is_in_dependencies(c.path)]),
        ("links", "links that lead out of the project", [c for c in changes if c.leaves_workspace]),
        ("submodules", "submodules moved", [c for c in changes if c.mode == "160000"]),
    )
    return [
        Finding(name, "review", f"{why}: {listing(c.path for c in found)}") for name, why, found in concerns if found
    ]
