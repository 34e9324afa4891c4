"""Files that others rely on staying as they are: old migrations, generated files, and a linter's exceptions."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable

from ..ecosystems.base import stem
from ..ecosystems.commands import names_dependencies
from ..findings import Finding
from ..text import listing
from .contract import LOCK_FILES, is_manifest, is_test
from .diff import Diff, Edit, Version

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
    renamed = [e for e in diff.edits if e.is_moved and e.status == "D" and posixpath.basename(e.path) not in names]
    migrations = [e.path for e in old if _is_migration(e) and _meaning(e.old) != _meaning(e.new)]
    migrations += [e.path for e in renamed if _is_migration(e) and not is_test(e.path)]
    by_hand = [e.path for e in old if e.status == "M" and _is_generated(e.old) and not _is_made_anew(e, diff)]
    excused = [e.path for e in edits if _EXCEPTIONS.search(e.path) and _exceptions(e.new) - _exceptions(e.old)]
    concerns = (
        ("old_migrations", "migrations changed, which databases may have run already", migrations),
        ("alembic_heads", "Alembic would have several heads, so its upgrade would refuse", _new_heads(diff, edits)),
        ("generated", "generated files changed, and not what they are made from", by_hand),
        ("lint_exceptions", "a linter's list of exceptions has grown", excused),
    )
    return [Finding(name, "review", f"{why}: {listing(paths)}") for name, why, paths in concerns if paths]


def _is_migration(edit: Edit) -> bool:
    return bool(_MIGRATION.search(edit.path)) and (edit.is_code or edit.path.lower().endswith((".sql", ".xml")))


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
