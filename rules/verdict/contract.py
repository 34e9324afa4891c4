"""The base's tests and harness are the contract: which files those are, what to put back, and which checks run."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from ..ecosystems import ECOSYSTEMS, SOURCE_SUFFIXES
from ..ecosystems.base import Needs
from ..ecosystems.commands import names_dependencies
from ..ecosystems.edits import runs_tests
from ..ecosystems.manifests import UNREADABLE
from ..ecosystems.python import REQUIREMENTS, included_by
from ..findings import Finding
from ..formats.procedure import Check
from ..paths import Globs, is_in_dependencies
from ..text import listing
from .claim import Change

LOCK_FILES = tuple(name for ecosystem in ECOSYSTEMS for name in ecosystem.lock_files)
_HARNESS = Globs(pattern for ecosystem in ECOSYSTEMS for pattern in ecosystem.harness.split())
_TEST_FILES = Globs(pattern for ecosystem in ECOSYSTEMS for pattern in ecosystem.tests.split())
_TEST_FOLDER = re.compile(r"(?<![a-z])(?:tests?|testing|testdata|e2e|cypress|fixtures?|golden|expected|mocks)(?![a-z])")
# Products use these words too, as in src/snapshot/ or openapi_spec_validator/.
_SPEC_FOLDER = re.compile(r"(?<![a-z])(?:specs?|snapshots?)(?![a-z])")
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
    if not path.endswith(SOURCE_SUFFIXES):
        return bool(_SPEC_FOLDER.search(folder))
    outside_sources = takewhile(lambda name: name not in _SOURCE_FOLDERS, folder.split("/"))
    return "__snapshots__" in folder or any(map(_SPEC_FOLDER.fullmatch, outside_sources))


def is_harness(path: str, base_paths: Collection[str] = ()) -> bool:
    is_named_so = _HARNESS.match(path) and not any(e.is_product(path, base_paths) for e in ECOSYSTEMS)
    return is_named_so or is_in_dependencies(path) or posixpath.basename(path) in LOCK_FILES


def is_only_a_test(path: str, scripts: Collection[str]) -> bool:
    return is_test(path) and not is_harness(path) and path not in scripts


def other_names(path: str, links: Mapping[str, str]) -> list[tuple[str, str]]:
    """The base's links that lead to this path or to a folder above it, each with the rest of the way."""
    return [(link, path[len(target) :]) for link, target in links.items() if f"{path}/".startswith(f"{target}/")]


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
    return [Finding(name, "review", f"{why}: {listing(c.path for c in some)}") for name, why, some in concerns if some]


Read = Callable[[str], bytes | None]  # a plain file's content, by its path
_MANIFESTS = {re.compile(f"(?s:.*/)?{name}"): merge for e in ECOSYSTEMS for name, merge in e.manifests.items()}


class Base(NamedTuple):
    paths: Collection[str]
    read: Read
    links: Mapping[str, str] = {}
    scripts: Collection[str] = ()  # that the checks run
    installed: Collection[str] = ()  # modules


def is_manifest(path: str) -> bool:
    return any(pattern.fullmatch(path) for pattern in _MANIFESTS)


def with_base_harness(path: str, base: bytes | None, changed: bytes) -> bytes | None:
    """The changed manifest with the base's scripts, runner settings and package sources. None: no such file."""
    try:
        return next(merge(base, changed) for pattern, merge in _MANIFESTS.items() if pattern.fullmatch(path))
    except UNREADABLE:
        return base


def decides_tests(path: str, base: Base) -> bool:
    # A link gives its own name to what it leads to, but not its folder's: tests/ may well link to the product.
    names = [path, *(posixpath.basename(link) + rest for link, rest in other_names(path, base.links))]
    return path in base.scripts or any(is_test(name) or is_harness(name, base.paths) for name in names)


def what_to_put_back(changes: Sequence[Change], base: Base, read: Read) -> dict[str, bytes | None]:
    """For each such path, the content that it gets, or None for whatever the base has there."""
    put_back: dict[str, bytes | None] = {}
    lists = [p for p in {*base.paths, *(c.path for c in changes)} if re.fullmatch(f"(?s:.*/)?{REQUIREMENTS}", p)]
    for path in lists:
        lists += included_by(path, (read(path) or base.read(path) or b"").decode(errors="replace")).difference(lists)
    for change in changes:
        path = change.path
        stands_for_folder = change.link is not None and decides_tests(f"{path}/x", base)
        shadows = (e.shadows_runner(path, change.link is not None, base.paths, base.installed) for e in ECOSYSTEMS)
        if decides_tests(path, base) or stands_for_folder or any(shadows):
            put_back[path] = None
        elif is_manifest(path) or path in lists:
            own = read(path)
            merged = own and with_base_harness(path if is_manifest(path) else "requirements.txt", base.read(path), own)
            if not merged or merged != own:
                put_back[path] = merged or None
    return put_back


def binds(put_back: Collection[str], altered_outputs: Collection[str], base: Base) -> bool:
    """Whether there is anything to put back, and anything of the base's to hold the change to."""
    if not (put_back or altered_outputs):
        return False
    own = (path for path in base.paths if posixpath.basename(path) not in LOCK_FILES)
    return any(p in base.paths for p in put_back) or any(decides_tests(p, base) or is_manifest(p) for p in own)


def needs_of(changed: Collection[str], base: Base) -> Needs:
    paths = sorted(path for path in changed if names_dependencies(path) and not is_test(path))
    return Needs(tuple((path, base.read(path)) for path in paths))


def has_stale_lock(needs: Needs, put_back: Iterable[str]) -> bool:
    return bool(needs.before) or any(posixpath.basename(path) in LOCK_FILES for path in put_back)


_RECIPES = [name for ecosystem in ECOSYSTEMS for name in ecosystem.recipes]
_STARTS_NEXT = re.compile(
    r"(?:.*/)?(?:(?:ba|z|da)?sh|python[\d.]*|node|tsx|deno|bun|ruby|perl|php|source|\.|run|exec|env)"
)
_RUN_OR_READ_AS_SETTINGS = re.compile(r"\./.*|.*\.(?:sh|bash|ini|cfg|mk)|.*config.*")
# What these are given is the product, however it is named.
_INSPECTORS = frozenset("grep test cat cmp wc head tail ls jq shellcheck shfmt".split())
_TESTING_WORDS = frozenset("test tests runtests check checks verify lint spec ci".split())
_PRODUCT = re.compile(r"(?:.*/)?(?:src|lib)/.*(?<!\.sh)|.*\.(?:c|cc|cpp|h|rs)")
_RECIPE_START = re.compile(r'^(?=[\w.])|(?="[\w:.-]+"\s*:)', re.M)
_WORD = re.compile(r"[\w./-]+")


def scripts_run_by(commands: Sequence[str], base_paths: Iterable[str], read: Callable[[str], str]) -> set[str]:
    by_name = defaultdict(list)
    for path in base_paths:
        by_name[posixpath.basename(path)].append(path)

    def files(words: Iterable[str]) -> set[str]:
        """By the path's end, since a command may change its folder first."""
        ends = {re.sub(r"^(?:\.\./|/)+", "", posixpath.normpath(word)) for word in words}
        return {path for end in ends for path in by_name[posixpath.basename(end)] if f"/{path}".endswith(f"/{end}")}

    found = files(word for command in commands for word in _deciding_words(command))
    folders = {"", *(f"{posixpath.normpath(word)}/" for command in commands for word in _WORD.findall(command))}
    pending = [*found, *(folder + name for folder in folders for name in _RECIPES)]
    while pending:
        script = pending.pop()
        text = read(script)
        words = run = _WORD.findall(text)
        # Scripts and recipes also run the product, so there it must be a shell script, or its name speak of testing.
        if posixpath.basename(script) in _RECIPES:
            recipes = (recipe.partition(":") for recipe in _RECIPE_START.split(text))
            run = [word for name, _, body in recipes if _is_about_testing(name) for word in _deciding_words(body)]
        named = files([*filter(_is_about_testing, words), *(word for word in run if word.endswith(".sh"))])
        called = {path for path in named - found if not _PRODUCT.fullmatch(path)}
        found |= called
        pending += called
    return found


def _deciding_words(command: str) -> Iterator[str]:
    for part in re.split(r"[;&|\n(){}]", command):
        words = _WORD.findall(re.sub(r"^\s*(?:\w+=\S*\s+|!\s+)*", "", part))
        if not words or words[0] in _INSPECTORS or part.lstrip("! ").startswith("["):
            continue
        starts = True
        for previous, word in zip(["", *words], words, strict=False):
            if previous == "-m":
                yield from filter(_is_about_testing, [f"{word.replace('.', '/')}.py"])
            elif starts or _RUN_OR_READ_AS_SETTINGS.fullmatch(word) or _is_about_testing(word):
                yield word
            starts = starts if word.startswith("-") else bool(_STARTS_NEXT.fullmatch(word))


def _is_about_testing(word: str) -> bool:
    return not _TESTING_WORDS.isdisjoint(re.findall("[a-z]+", word.lower()))


def concerned(checks: Sequence[Check], changed: Collection[str], altered: Collection[str], base: Base) -> list[Check]:
    """`altered` are those of the changed paths that decide how tests run, or are tests."""

    def touches(check: Check, paths: Iterable[str]) -> bool:
        # A link gives a file a second name, and a link or a submodule stands for a folder.
        names = (one for path in paths for one in (path, *map("".join, other_names(path, base.links))))
        globs = Globs(check.paths)
        return any(globs.match(name) or globs.match(f"{name}/") for name in names)

    def is_of_one_check(path: str) -> bool:
        return is_only_a_test(path, base.scripts) and any(runs_tests(one) and touches(one, [path]) for one in checks)

    if any(is_manifest(path) or names_dependencies(path) for path in changed) or not all(map(is_of_one_check, altered)):
        return list(checks)
    # A misspelt or renamed folder must not turn a check off.
    return [check for check in checks if not check.paths or touches(check, changed) or not touches(check, base.paths)]


def judge_not_run(untouched: Sequence[str], waiting: Sequence[str]) -> list[Finding]:
    reasons = (
        (untouched, "not run, since the change touches none of their paths"),
        (waiting, "not run yet, since they wait for the end of the queue"),
    )
    return [Finding("checks", "note", f"{why}: {listing(names, 20)}") for names, why in reasons if names]
