"""Files that the change breaks, and those that others rely on staying: old migrations, generated files, exceptions."""

import json
import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from xml.parsers import expat

import yaml

from ..ecosystems import ECOSYSTEMS
from ..ecosystems.base import stem
from ..ecosystems.commands import names_dependencies
from ..ecosystems.syntax import ecosystem_for, parse
from ..findings import Finding
from ..text import listing, one_line
from .contract import LOCK_FILES, is_manifest, is_test
from .diff import Diff, Edit, Version

_FORMATS = {end: suffix for ecosystem in ECOSYSTEMS for end, suffix in ecosystem.formats.items()}
_MAY_HOLD_COMMENTS = (
    r"(?:^|/)(?:\.[^/]+/.*|\.[^/]*|(?:[tj]sconfig|devcontainer|deno|biome|turbo|wrangler|tslint|typedoc|appsettings"
    r"|pyrightconfig|cspell|renovate|language-configuration|api-extractor)[^/]*)$"
)
Flaw = tuple[int, str]  # the line, and what is wrong there
_TEMPLATE = rb"(?<!\$)\{\{|\{%|<%"


def _flaw_in(path: str, content: bytes) -> Flaw | None:
    """None also for a format that is not known, and for a file that is too much for its parser."""
    name = path.lower() + "".join(suffix for end, suffix in _FORMATS.items() if path.endswith(end))
    try:
        return _read(name, content)
    except (RecursionError, MemoryError):
        return None
    except SyntaxError as error:
        return (error.lineno or 1, error.msg)
    except yaml.MarkedYAMLError as error:
        flaw = (error.problem_mark.line + 1 if error.problem_mark else 1, str(error.problem))
    except expat.ExpatError as error:
        flaw = (error.lineno, expat.ErrorString(error.code))
    except (ValueError, yaml.YAMLError) as error:
        line = re.search(r"line (\d+)", str(error))
        return (int(line[1]) if line else 1, re.sub(r":? \(?(?:at )?line \d+.*", "", str(error)))
    return None if re.search(_TEMPLATE, content) else flaw


def _read(name: str, content: bytes) -> Flaw | None:
    """Most parsers raise what they find."""
    is_json = name.endswith((".json", ".ipynb", ".webmanifest"))
    if name.endswith((".jsonc", ".json5")) or (is_json and re.search(_MAY_HOLD_COMMENTS, name)):
        return _by_grammar("as.js", b"(" + content.removeprefix(b"\xef\xbb\xbf") + b"\n)")
    if name.endswith((".jsonl", ".ndjson")):
        flaws = ((at, _flaw_in("as.json", line)) for at, line in enumerate(content.splitlines(), 1) if line.strip())
        return next(((at, flaw[1]) for at, flaw in flaws if flaw), None)
    if name.endswith((".yaml", ".yml")):
        return _yaml(content)
    if is_json:
        json.loads(content, parse_int=str)
    elif name.endswith(".toml"):
        tomllib.loads(content.decode("utf-8-sig"))
    elif name.endswith((".xml", ".svg", ".csproj", ".xsd")):
        with suppress(LookupError, ValueError):  # an encoding that expat lacks
            expat.ParserCreate().Parse(content, True)
    elif (ecosystem := ecosystem_for(name)) and ecosystem.check_syntax:
        ecosystem.check_syntax(content, lambda: not _by_grammar(name, content))
    else:
        return _by_grammar(name, content)
    return None


def _by_grammar(name: str, content: bytes) -> Flaw | None:
    source = parse(name, content.replace(b"\0", b" "), is_test_file=False)  # a string may hold a zero byte
    if source and not source.is_clean:
        content = source.content
        for gap, known in source.grammar.gaps.items():
            content = re.sub(gap, known, content)
        source = parse(name, content, is_test_file=False)
    if not source or source.is_clean:
        return None
    node = source.root
    while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    return (node.start_point[0] + 1, f'"{node.type}" is missing' if node.is_missing else "invalid syntax")


def _yaml(content: bytes) -> Flaw | None:
    """From events, since the composer overflows the stack on deep nesting."""
    anchors = set[str | None]()
    for event in yaml.parse(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if isinstance(event, yaml.AliasEvent) and event.anchor not in anchors and not re.search(_TEMPLATE, content):
            return (event.start_mark.line + 1 if event.start_mark else 1, f"*{event.anchor} has no anchor")
        anchors.add(getattr(event, "anchor", None))
    return None


# Such files are broken on purpose, or are not yet what their names say.
_SAMPLES = r"(?i)(?:^|/)[\w-]*(?:fixtures?|testdata|snapshots?|corpus)_*/"
_TEMPLATES = r"(?i)templates?_*/|\{\{|\.(?:tmpl|tpl|template)\."
_TEST_SAMPLES = (
    r"(?i)(?<![a-z])(?:data|cases|inputs?|samples?|resources|files|ui|bad|broken|invalid|malformed)(?![a-z])"
)
# One without a label may underline a heading, so the other two must follow it.
_MARKER = re.compile(
    rb"(?m)^(?:<{7}|>{7}) \S|^<{7}(?= *\r?\n(?:(?![<=]{7}).*\n)*={7}\r?\n(?:(?![<>]{7}).*\n)*>{7}(?!>))"
)
_REPLACEMENT = "\ufffd".encode()


def judge_damage(edits: Iterable[Edit], passed: Sequence[str]) -> list[Finding]:
    """`passed`: the commands of the checks that did."""
    found = []
    for edit in (edit for edit in edits if (edit.new.content or edit.old.content) and not _is_sample(edit)):
        if flaw := _conflict(edit) or _spoilt(edit) or _unparsed(edit, passed):
            found.append(f"{edit.path}:{flaw[0]} {one_line(flaw[1], 120)}")
    return [Finding("damage", "fail", listing(found, 10))] if found else []


def _is_sample(edit: Edit) -> bool:
    if re.search(_SAMPLES, edit.path) and (edit.status == "A" or is_test(edit.path)):
        return True
    is_new, is_named_so = edit.status == "A", re.search(_TEST_SAMPLES, edit.path)
    is_input = (is_new and is_named_so) if edit.is_code else (is_new or is_named_so)
    return bool(is_test(edit.path) and is_input and not edit.new.tests)


def _line_at(version: Version, position: int) -> int:
    return version.content.count(b"\n", 0, position) + 1


def _conflict(edit: Edit) -> Flaw | None:
    old, new = (list(_markers(version)) for version in (edit.old, edit.new))
    return (_line_at(edit.new, new[0]), "holds a conflict marker") if len(new) > len(old) else None


def _markers(version: Version) -> Iterator[int]:
    """But for those that a page or a string only quotes."""
    fences, position = 0, 0
    for marker in _MARKER.finditer(version.content):
        fences += len(re.findall(rb"(?m)^(?:```|~~~)", version.content[position : marker.start()]))
        position = marker.start()
        is_fenced = fences % 2 and version.path.lower().endswith((".md", ".mdx"))
        if version.text and not (is_fenced or (version.source and version.source.is_clean)):
            yield position


def _spoilt(edit: Edit) -> Flaw | None:
    """Text that was read in one encoding, and saved in another."""
    old, new = edit.old.content, edit.new.content
    if old.isascii() or b"\0" in old + new:
        return None
    if not _is_utf8(old) and new.count(_REPLACEMENT) > old.count(_REPLACEMENT):
        return (_line_at(edit.new, new.index(_REPLACEMENT)), "has U+FFFD in place of letters that were not UTF-8")
    before, after = set(old.splitlines()), new.splitlines()
    ruins = {ruin for line in before.difference(after) if not line.isascii() for ruin in _ruins(line)} - before
    number = next((number for number, line in enumerate(after, 1) if line in ruins), None)
    return (number, "has its non-ASCII letters spoilt, by a wrong encoding") if number else None


def _ruins(line: bytes) -> Iterator[bytes]:
    text = line.decode("utf-8" if _is_utf8(line) else "latin-1")
    yield line.decode("ascii", "replace").encode()
    yield re.sub(r"[^\0-\x7f]", "\ufffd", text).encode()
    if not re.fullmatch(r"[\0-\x7f]*[？¿؟][\0-\x7f]*", text):
        yield text.encode("ascii", "replace")
    if _is_utf8(line):
        yield from (line.decode(encoding, "replace").encode() for encoding in ("latin-1", "cp1252"))
        yield text.encode("cp1252", "replace")


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def _unparsed(edit: Edit, passed: Sequence[str]) -> Flaw | None:
    if edit.status == "A" and re.search(_TEMPLATES, edit.path):
        return None
    for compiler, suffixes in (ecosystem.compiler for ecosystem in ECOSYSTEMS):
        folders = (re.match(r"(?:cd (\S+) && )?", run) for run in passed if re.search(compiler, run))
        if edit.path.endswith(suffixes) and any(edit.path.startswith(one[1] or "") for one in folders if one):
            return None
    flaw = _flaw_in(edit.path, edit.new.content)
    if not flaw or (edit.old.content and _flaw_in(edit.path, edit.old.content)):
        return None
    return (flaw[0], f"does not parse ({flaw[1]})")


_MIGRATION = re.compile(
    r"(?i)(?:^|/)(?:migrations?|migrate|changelog|alembic|drizzle|flyway)/"
    r"(?:versions/[^/_]|(?:[^/]+/)?(?:[vm]|version|migration)?\d)|(?:^|/)V\d[\d._]*__[^/]+\.sql$"
)
_GENERATED = re.compile(
    r"(?im)^\W*(?:@generated\b|(?:this (?:\w+ )?(?:file|code) (?:is|was|has been) |code |file )?"
    r"(?:auto(?:matically)?[- ]?generated\b(?! by (?:alembic|django))"
    r"|generated\b.*\n?.*\b(?:do not|don't) (?:edit|modify))"
    r"|(?:do not|don't) (?:edit|modify)\b.*\n?.*generated)"
)
_EXCEPTIONS = re.compile(
    r"(?i)(?:^|/)(?=[^/]*(?:lint|mypy|pyright|ruff|flake8|rubocop|phpstan|psalm|detekt|tsc|type|bandit|checkstyle))"
    r"[^/]*(?:baseline|suppressions|todo|exceptions|allow-?list|whitelist)[^/]*(?<!\.py)(?<!\.[jt]s)(?<!\.md)$"
    r"|(?:^|/)(?:\.betterer\.results|\.secrets\.baseline|\.(?:basedpyright|mypy)/baseline\.json|\.(?:trivy|gitleaks|semgrep)ignore)$"
)
_SPECIFICATIONS = (".proto", ".json", ".yaml", ".yml", ".graphql", ".sql", ".toml", ".xml", ".csv", ".prisma", ".txt")


def judge_history(diff: Diff) -> list[Finding]:
    edits = [edit for edit in diff.changed if not is_test(edit.path)]
    old = [edit for edit in edits if edit.status != "A" and edit.old.content]
    names = {posixpath.basename(edit.path) for edit in diff.edits if edit.status == "A"}
    moved = [e for e in diff.edits if e.is_moved and e.status == "D" and not is_test(e.path)]
    scripts = (e for e in (*old, *moved) if e.is_code or e.path.lower().endswith((".sql", ".xml")))
    steps = [e for e in scripts if _MIGRATION.search(e.path)]
    migrations = [e.path for e in steps if not e.is_moved and _meaning(e.old) != _meaning(e.new)]
    migrations += [e.path for e in steps if e.is_moved and posixpath.basename(e.path) not in names]
    by_hand = [e.path for e in old if e.status == "M" and _is_generated(e.old) and not _is_made_anew(e, diff)]
    excused = [e.path for e in edits if _EXCEPTIONS.search(e.path) and _exceptions(e.new) - _exceptions(e.old)]
    concerns = (
        ("old_migrations", "migrations changed, which databases may have run already", migrations),
        ("alembic_heads", "Alembic would have several heads, so its upgrade would refuse", _new_heads(diff, edits)),
        ("generated", "generated files changed, and not what they are made from", by_hand),
        ("lint_exceptions", "a linter's list of exceptions has grown", excused),
    )
    return [Finding(name, "review", f"{why}: {listing(paths)}") for name, why, paths in concerns if paths]


def _meaning(version: Version) -> str:
    """Without its comments and layout."""
    if source := version.source:
        return source.fingerprint(source.root)
    return "".join(re.sub(r"(?m)^\s*(?:--|#|//).*", "", version.text).split())


def _new_heads(diff: Diff, edits: Iterable[Edit]) -> list[str]:
    added = [edit for edit in edits if edit.status == "A" and _revision(edit.new)[0]]
    for folder in {posixpath.dirname(edit.path) for edit in added}:
        files = diff.read([path for path in diff.paths if posixpath.dirname(path) == folder])
        heads, before = _heads(files), _heads(one for one in files if all(one.path != edit.path for edit in added))
        is_meant = any(re.search(r"(?m)^branch_labels\b.*= *[(\[\"']", edit.new.text) for edit in added)
        if len(heads) > max(1, len(before)) and not is_meant:
            return heads
    return []


def _heads(files: Iterable[Version]) -> list[str]:
    revisions = {one.path: _revision(one) for one in files}
    followed = {parent for _, parents in revisions.values() for parent in parents}
    return [path for path, (own, _) in revisions.items() if own and own not in followed]


def _revision(version: Version) -> tuple[str | None, list[str]]:
    """Its own, and those that it follows."""
    own = re.search(r"""(?m)^revision\b[^=\n]*= *["']([^"']+)""", version.text)
    down = re.search(r"(?m)^down_revision\b[^=\n]*= *([(\[][^)\]]*|.*)", version.text)
    return (own[1], re.findall(r"""["']([^"']+)["']""", down[1])) if own and down else (None, [])


def _header(version: Version) -> str:
    """Its first lines, or all of its opening comments, since a licence may come first."""
    comments = re.match(r"(?s)(?:\s+|/\*.*?\*/|(?://|#)[^\n]*)*+", version.text[:4000])
    return "\n".join(version.lines[: max(10, comments[0].count("\n") if comments else 0)])


def _is_generated(version: Version) -> bool:
    """Lists of pinned packages say so too, and change with nothing else when they are upgraded."""
    is_prose = version.path.endswith((".md", ".rst"))
    return bool(_GENERATED.search(_header(version))) and not (is_prose or names_dependencies(version.path))


def _is_made_anew(edit: Edit, diff: Diff) -> bool:
    """Its source or its generator changed with it, or its source had changed before."""
    others = [e for e in diff.changed if not (is_test(e.path) or _is_generated(e.old) or _is_generated(e.new))]
    if _header(edit.old) != _header(edit.new) and _is_generated(edit.new) and re.search(r"\d\.\d", _header(edit.new)):
        return True
    if any(names_dependencies(e.path) or is_manifest(e.path) or e.path.endswith(LOCK_FILES) for e in others):
        return True
    names = set(re.findall(r"[\w.-]+\.\w+", _header(edit.old))) - {posixpath.basename(edit.path)}
    named, words = [path for path in diff.paths if posixpath.basename(path) in names], _changed_words(edit)
    if any(e.path in named for e in others):
        return True
    if sources := [path for path in named if path.endswith(_SPECIFICATIONS)]:
        new = _words(edit.new).keys() - _words(edit.old).keys()
        return any(new & _words(source).keys() for source in diff.read(sources))
    # A file that imports it, or its folder of generated code, is no source of it.
    own = [stem(edit.path), *re.findall(r"\b(_*gen(?:erated)?_*)/", edit.path)]
    uses_it = rf"(?m)^.*\b(?:import|require|from|use)\b.*\b(?:{'|'.join(map(re.escape, own))})\b"
    return any(words & _changed_words(e) for e in others if not re.search(uses_it, e.new.text))


def _words(version: Version) -> Counter[str]:
    """Generators change the case of names, and how they are joined."""
    return Counter(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", version.text))


def _changed_words(edit: Edit) -> set[str]:
    old, new = _words(edit.old), _words(edit.new)
    return {*(old - new), *(new - old)}


def _exceptions(version: Version) -> Counter[str]:
    """Without their line numbers, which move. A count stands for as many entries."""
    entries = Counter[str]()
    for line in version.lines:
        if count := re.fullmatch(r"""\W*(?:count|max)\W+(\d{1,9})\W*""", line, re.IGNORECASE):
            entries["count"] += int(count[1])
        elif re.search("[A-Za-z]", line) and not line.startswith("#"):
            entries[re.sub(r"\b[\da-f]{8,}\b|(?<![A-Za-z\d])\d+|,$", "", line)] += 1
    return entries
