"""Files that the change breaks, whether or not a check reads them."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..ecosystems import ECOSYSTEMS
from ..findings import Finding
from ..text import listing, one_line
from .diff import Edit, Version
from .harness import is_test
from .well_formed import Flaw, flaw_in

# Such files are broken on purpose, or are not yet what their names say.
_SAMPLES = r"(?i)(?:^|/)[\w-]*(?:fixtures?|testdata|snapshots?|corpus)_*/"
_TEMPLATES = r"(?i)templates?_*/|\{\{|\.(?:tmpl|tpl|template)\."
_TEST_SAMPLES = (
    r"(?i)(?<![a-z])(?:data|cases|inputs?|samples?|resources|files|ui|bad|broken|invalid|malformed)(?![a-z])"
)
_MARKER = re.compile(rb"(?m)^(?:<{7}|>{7}) \S")
_REPLACEMENT = "\ufffd".encode()


def judge_damage(edits: Iterable[Edit], passed: Sequence[str]) -> list[Finding]:
    """`passed`: the commands of the checks that did."""
    found = []
    for edit in (edit for edit in edits if (edit.new.content or edit.old.content) and not _is_sample(edit)):
        if flaw := _conflict(edit) or _spoilt(edit) or _unparsed(edit, passed):
            found.append(f"{edit.path}:{flaw.line} {one_line(flaw.why, 120)}")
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
    return Flaw(_line_at(edit.new, new[0]), "holds a conflict marker") if len(new) > len(old) else None


def _markers(version: Version) -> Iterator[int]:
    """But for those that a page or a string only quotes."""
    fences, position = 0, 0
    for marker in _MARKER.finditer(version.content) if version.text else ():
        fences += len(re.findall(rb"(?m)^(?:```|~~~)", version.content[position : marker.start()]))
        position = marker.start()
        is_fenced = fences % 2 and version.path.endswith((".md", ".mdx"))
        if not (is_fenced or (version.source and version.source.is_clean)):
            yield position


def _spoilt(edit: Edit) -> Flaw | None:
    """Text that was read in one encoding, and saved in another."""
    old, new = edit.old.content, edit.new.content
    if old.isascii() or b"\0" in old + new:
        return None
    if not _is_utf8(old) and new.count(_REPLACEMENT) > old.count(_REPLACEMENT):
        return Flaw(_line_at(edit.new, new.index(_REPLACEMENT)), "has U+FFFD in place of letters that were not UTF-8")
    before, after = set(old.splitlines()), new.splitlines()
    ruins = {ruin for line in before.difference(after) if not line.isascii() for ruin in _ruins(line)} - before
    number = next((number for number, line in enumerate(after, 1) if line in ruins), None)
    return Flaw(number, "has its non-ASCII letters spoilt, by a wrong encoding") if number else None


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
    if not (flaw := flaw_in(edit.path, edit.new.content)) or (
        edit.old.content and flaw_in(edit.path, edit.old.content)
    ):
        return None
    return Flaw(flaw.line, f"does not parse ({flaw.why})")
