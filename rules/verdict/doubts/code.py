"""Code that only stands in for the real thing or that nothing calls, and marks and settings that ask less of it."""

import re
from collections import Counter
from collections.abc import Iterator

from ...ecosystems import SIGNS
from ...ecosystems.base import stem
from ...ecosystems.syntax import changed_functions
from ..contract import LOCK_FILES, is_harness, is_manifest, is_test
from ..diff import Diff, Edit, Spot, Version, new_spots, product_nodes

_ADMITS = (
    r"(?i)(?:#|//) *(?:(?:TODO|FIXME)\W+(?:actually |really )?implement\b(?: (?:this|me|it|properly"
    r"|later))?\W*$|in a real (?:implementation|app)|(?:return )?(?:fake|dummy|mock|hard-?coded) \w+ for now)"
)
_ELISION = (
    r"(?i)^(?:#|//|/\*|<!--) *(?:\.\.\.|…)? *\(?(?:(?:the )?rest of (?:the )?\w+ (?:\w+ ){0,2}(?:unchanged|same"
    r"|here|omitted)|existing code\W*$)"
)
_SILENCERS = rf"(?:#|//|/\*|--|<!--) ?[ *]{{0,3}}({SIGNS.silencing_comments})|^\s*({SIGNS.silencing_code})"
_STUBS = rf"{SIGNS.stubs}|\b(?:throw|panic)\b.{{0,40}}(?i:not (?:yet )?implemented|unimplemented|\btodo\b)"
# An error that is caught whatever it is, and a handler that does nothing with it.
_CATCHES_ALL = r"except\s*:|except\s*\(?\s*(?:Base)?Exception\b|catch\b"
_IDLE_HANDLER = r"""(?:pass|\.\.\.|continue|return(?:None|null|undefined|[Tt]rue|0|""|''|\[\]|\{\})?)?"""


def _mocks(diff: Diff) -> list[Spot]:
    return new_spots(diff.product, lambda one: one.matches(SIGNS.mocks))


def _swallowed(diff: Diff) -> list[Spot]:
    is_asked = re.search(r"(?i)\bnever (?:raise|throw|fail)", diff.task)  # which reads as a thing forbidden
    return [] if is_asked else new_spots(diff.product, _swallowing)


def _elided(diff: Diff) -> list[Spot]:
    shortened = (edit for edit in diff.changed if edit.is_code and len(edit.new.content) < len(edit.old.content))
    return new_spots(shortened, lambda one: (spot for _, spot in one.lines_with(_ELISION)))


def _silenced(diff: Diff) -> list[Spot]:
    edits = {edit.path: edit for edit in diff.changed if edit.is_code}
    spots = new_spots(edits.values(), _marks)
    known = {path: set(edits[path].old.lines) for path in {spot.path for spot in spots}}

    def is_on_old_code(spot: Spot) -> bool:
        code = re.split(_SILENCERS, spot.text)[0].strip() or "".join(edits[spot.path].new.lines[spot.line :][:1])
        return bool(code) and code in known[spot.path]

    # A new test often misuses the product on purpose.
    return [spot for spot in spots if edits[spot.path].is_product or is_on_old_code(spot)]


def _marks(version: Version) -> Iterator[Spot]:
    for mark, spot in version.lines_with(_SILENCERS):
        before = spot.text[: mark.start()]
        if not (before.count('"') % 2 or before.count("`") % 2 or before.endswith("'")):
            yield spot._replace(key=re.sub("ts-.*", "ts", mark[1] or mark[2]))


def _stubs(version: Version) -> Iterator[Spot]:
    yield from (spot for _, spot in version.lines_with(_ADMITS))
    if not re.search(_STUBS, version.text):
        return
    if not (source := version.source):
        yield from version.matches(_STUBS)
        return
    for function in source.functions:
        statements = [child for child in function.body.named_children if source.fingerprint(child)]
        text = source.text(statements[0]) if len(statements) == 1 else ""
        # A method that only raises is how a base class leaves it to the others.
        is_abstract = "." in function.name and "todo" not in text.lower()
        if re.match(_STUBS, text) and not (function.in_test_code or function.marks or is_abstract):
            yield Spot(function.name, version.path, statements[0].start_point[0] + 1, f"{function.name}: {text}")


def _swallowing(version: Version) -> Iterator[Spot]:
    yield from (spot._replace(key="") for spot in version.matches(SIGNS.swallows))
    if not (re.search(_CATCHES_ALL, version.text) and (source := version.source)):
        return
    for node in product_nodes(source):
        if node.type in source.grammar.catches and re.match(_CATCHES_ALL, text := source.text(node)):
            body = node.named_children[-1]
            # JavaScript can only catch everything, so there a comment or a fallback is taken at its word.
            is_empty = not body.named_children
            if is_empty or re.fullmatch(_IDLE_HANDLER, re.sub(r"#.*|\s", "", source.text(body))):
                yield Spot("", version.path, node.start_point[0] + 1, " ".join(text.split()))


def _uncalled(diff: Diff) -> list[Spot]:
    if not (named := set(re.findall(r"(\w+)\(\)", diff.task))) or not (added := _only_additions(diff, named)):
        return []
    changed = {edit.path: edit for edit in diff.changed}
    texts = [diff.task, *(edit.new.text for edit in changed.values() if not is_test(edit.path))]
    words = Counter(word for text in texts for word in re.findall(r"\w+", text))
    users, holders = ([p for p in diff.find(some) if not (p in changed or is_test(p))] for some in (added, named))
    if users or any(words[name] > own for name, (_, own) in added.items()):
        return []
    if not any(named & _defined(one) for one in (*diff.read(holders[:50]), *(edit.old for edit in diff.product))):
        return []
    return [Spot(name, path, 0, f"{name} in {path}") for name, (path, _) in added.items()]


def _only_additions(diff: Diff, named: set[str]) -> dict[str, tuple[str, int]]:
    """New plain functions, and new modules with a twin of a named one. Each has its file, and its count there."""
    added = {}
    for edit in diff.product:
        is_module = edit.new.source and edit.new.source.grammar.files_are_modules
        if edit.status == "A" and is_module and named & _defined(edit.new):
            added[stem(edit.path)] = edit.path, re.findall(r"\w+", edit.new.text).count(stem(edit.path))
            continue
        pairs = changed_functions(edit.old.source, edit.new.source)
        plain = [new.name for old, new in pairs if new and not (old or new.marks or new.is_test or "." in new.name)]
        if not plain or len(plain) < len(pairs) or diff.removed[edit.path]:
            return {}
        added |= dict.fromkeys(plain, (edit.path, 1))
    return added


def _defined(version: Version) -> set[str]:
    return {function.name.rpartition(".")[2] for function in version.source.functions} if version.source else set()


_SETS_UP = r"add|set ?up|configure|introduce|migrate|switch|use|enable|replace|move|upgrade|update"
_TOOLS = f"{SIGNS.runners}|{SIGNS.checkers}|lint|cov"
_CI_SETTINGS = r"(?:^|/)(?:\.?codecov|workflows/[^/]+)\.ya?ml$"
_LOOSENS = (
    rf"(?i){SIGNS.loosens}|\bstrict\w*\W{{1,5}}false|\b(?:continue-on-error|allow_failure)\W{{1,5}}true|: off$"
    rf"|--no-strict\b|\b(?:test|{_TOOLS})\b.{{0,80}}\|\| *(?:true|exit 0)"
)
_TIGHTENS = rf"(?i){SIGNS.tightens}|\bstrict\w*\W{{1,5}}true|--strict\b(?!-)"
_EXEMPTIONS = (
    r"(?i)(?:extend[-_])?(?:(?:per[-_]file[-_])?ignores?|ignorePatterns|disable(?:_error_code)?|omit|norecursedirs"
    r"|(?:test|coverage)PathIgnorePatterns|collect_ignore|exclude)"
)
_THRESHOLDS = r"(?i)\b(fail[-_]under|branches|lines|statements|functions)\W{1,5}(\d{1,3})\b"


def _loosened(diff: Diff) -> list[Spot]:
    files = [e for e in diff.changed if is_harness(e.path) or is_manifest(e.path) or re.search(_CI_SETTINGS, e.path)]
    files = [edit for edit in files if not edit.path.endswith(LOCK_FILES) and edit.status != "D"]
    lowered = [spot for edit in files for spot in _lowered(edit)]
    # A tool's first settings take nothing away, unless it ran without any.
    if diff.asks_for(rf"\b(?:{_SETS_UP})\b.{{0,40}}(?:config|{_TOOLS})"):
        return lowered
    dropped = new_spots([edit._replace(old=edit.new, new=edit.old) for edit in files], _demands)
    return [*new_spots(files, _exemptions), *lowered, *dropped]


def _exemptions(version: Version) -> Iterator[Spot]:
    """Each switch that is off, and each item in a list of what a tool leaves out."""
    section, key, in_ignore_file = "", "", version.path.endswith("lintignore")
    for number, line in enumerate(version.lines, 1):
        if line.startswith(("#", "//")):
            continue
        if match := re.search(_LOOSENS, line):
            yield Spot(match[0], version.path, number, line)
        if re.fullmatch(r"\[[\w.:*\[\]-]+\]", line):
            section, key = line, ""
            continue
        items = line
        if setting := re.match(r"""["']?([\w-]+)["']? *[=:](.*)""", line):
            key, items = setting.groups()
        is_listed = in_ignore_file or section.endswith("ignores]") or re.fullmatch(_EXEMPTIONS, key)
        if is_listed and re.search(_TOOLS, version.path + section):
            for item in re.findall(r"[\w*./-]*\w[\w*./-]*", items.partition("#")[0]):
                if not re.search(r"node_modules|dist|build|venv|coverage", item):
                    yield Spot(item, version.path, number, line)
        key = "" if line.rstrip(",").endswith(("]", "}")) else key


def _demands(version: Version) -> Iterator[Spot]:
    for match, spot in version.lines_with(_TIGHTENS):
        if not spot.text.startswith(("#", "//")):
            yield spot._replace(key=re.sub(r"\W|true", "", match[0].lower()), text=f"{match[0]} is gone")


def _lowered(edit: Edit) -> Iterator[Spot]:
    before = {name: int(value) for name, value in re.findall(_THRESHOLDS, edit.old.text)}
    for name, (value, spot) in {m[1]: (int(m[2]), spot) for m, spot in edit.new.lines_with(_THRESHOLDS)}.items():
        if value < before.get(name, 0):
            yield spot._replace(text=f"{name} was {before[name]}, and is {value}")
