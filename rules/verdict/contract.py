"""The base's tests are the contract: what to put back of them, whether they bind, and what they need installed."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..ecosystems import ECOSYSTEMS
from ..ecosystems.base import Needs
from ..ecosystems.commands import names_dependencies
from ..ecosystems.manifests import UNREADABLE
from .claim import Change
from .harness import LOCK_FILES, is_harness, is_test, other_names, shadows_runner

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


def what_to_put_back(changes: Iterable[Change], base: Base, read: Read) -> dict[str, bytes | None]:
    """For each such path, the content that it gets, or None for whatever the base has there."""
    put_back: dict[str, bytes | None] = {}
    for change in changes:
        path = change.path
        stands_for_folder = change.link is not None and decides_tests(f"{path}/x", base)
        if decides_tests(path, base) or stands_for_folder or shadows_runner(change, base.paths, base.installed):
            put_back[path] = None
        elif is_manifest(path):
            own = read(path)
            merged = own and with_base_harness(path, base.read(path), own)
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
    return needs.any or any(posixpath.basename(path) in LOCK_FILES for path in put_back)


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
        words = _WORD.findall(text)
        # Scripts and recipes also run the product, so there it must be a shell script, or its name speak of testing.
        run = _words_of_testing_recipes(text) if posixpath.basename(script) in _RECIPES else words
        named = files([*filter(_is_about_testing, words), *(word for word in run if word.endswith(".sh"))])
        called = {path for path in named - found if not _PRODUCT.fullmatch(path)}
        found |= called
        pending += called
    return found


def _words_of_testing_recipes(text: str) -> list[str]:
    recipes = (recipe.partition(":") for recipe in _RECIPE_START.split(text))
    return [word for name, _, body in recipes if _is_about_testing(name) for word in _deciding_words(body)]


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
