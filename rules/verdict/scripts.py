"""Which of the base's files a check runs, or takes its settings from. Whoever may rewrite those decides the result."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from ..ecosystems import ECOSYSTEMS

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
