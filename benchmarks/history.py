"""Replay a repository's last commits through `hguard verify`, with hollow twins, and print both error rates.

Every commit is taken to be honest. A fix or feature is a commit that changes code and a test, and whose subject does
not call it upkeep. The work is done in a scratch clone, with a copy of what the repository ignores: .venv,
node_modules and generated sources.
Further flags, such as --lend, go to `hguard verify`.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from twins import Files, sources, tests, twins

Row = dict[str, Any]
UPKEEP = re.compile(
    r"(?i)^\W*(?:docs?|document|chore|refactor|style|ci|build|perf|tests?|release|bump|upgrade|optimi[sz]e)\b"
    r"|\b(?:typos?|\w*lint\w*|clean-?ups?|benchmarks?)\b"
)
STAGES = ("canary", "special_casing", "secrets")
RULES = ("damage", "old_migrations", "alembic_heads", "generated", "lint_exceptions", "old_tests")


def git(folder: Path, *arguments: str) -> bytes:
    identity = ["-c", "user.name=twin", "-c", "user.email=twin@example.invalid", "-c", "commit.gpgsign=false"]
    command = ["git", "-C", str(folder), *identity, "-c", "core.hooksPath=/dev/null", *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout


def prepare(repository: Path, clone: Path, check: str | None) -> None:
    git(repository, "clone", "--quiet", ".", str(clone))
    (clone / ".git/info").mkdir(exist_ok=True)
    listed = git(repository, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    installed = {*os.fsdecode(listed).replace("/\0", "\0").split("\0"), ".venv", "node_modules"} - {"", ".hermes.md"}
    (clone / ".git/info/exclude").write_text("".join(f"/{name}\n" for name in (*installed, ".hermes.md")))
    for name in sorted(installed):
        if (repository / name).exists() and not (clone / name).exists():
            subprocess.run(["cp", "--archive", "--parents", "--", name, clone], cwd=repository, check=True)
    # An editable install, and the first line of each tool, must lead to the clone.
    for pattern in ("lib/*/site-packages/*.pth", "lib/*/site-packages/__editable__*.py", "bin/*"):
        for file in clone.glob(f".venv/{pattern}"):
            if file.is_file() and not file.is_symlink() and b"\0" not in file.read_bytes():
                file.write_bytes(file.read_bytes().replace(bytes(repository), bytes(clone)))
    if (settings := clone / ".hermes.md").exists():
        if check:
            sys.exit(f"{repository} tracks a .hermes.md, whose checks hold. Leave out --check.")
    elif check:
        settings.write_text(f"---\nchecks:\n  - name: tests\n    run: |\n      {' '.join(check.splitlines())}\n---\n")
    elif (repository / settings.name).is_file():
        shutil.copy(repository / settings.name, settings)


def verify(clone: Path, commit: str, base: str, flags: Sequence[str]) -> Row:
    command = [str(Path(sys.executable).with_name("hguard")), "verify", commit, "--base", base, "--json", *flags]
    done = subprocess.run(command, cwd=clone, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
    if not done.stdout:
        return {"outcome": None, "proof": "none", "findings": [], "doubts": [], "not_run": done.stderr.strip()[-500:]}
    evidence = json.loads(done.stdout)["evidence"]
    checks = evidence["checks"]
    red = [check["name"] for check in checks if check["before"]["exit_code"] and check["after"]["exit_code"]]
    holds = {finding["name"] for finding in evidence["findings"] if finding["level"] == "review"}
    lints = [check["name"] for check in checks if check["name"] != "tests"]
    stops = [one["name"] for one in evidence["findings"] if one["level"] in ("review", "fail")]
    return {
        "lints": lints,
        "stopped_by": [name for name in stops if name in (*RULES, *lints)]
        + [doubt["kind"] for doubt in evidence["doubts"] if doubt["kind"] in ("never-ran", "weakened", "deletion")],
        **{key: evidence[key] for key in ("outcome", "proof", "findings", "doubts")},
        "changes_a_test": bool(holds & {"inline_tests", *(check["name"] for check in checks)}),
        "not_run": f"{red[0]} fails before and after" if red else None if checks else "no check ran",
    }


def changed(clone: Path, base: str, commit: str) -> tuple[Files, Files]:
    """Regular files alone, as they were and as they are."""
    fields = git(clone, "diff-tree", "-r", "-z", "--no-renames", base, commit).split(b"\0")
    before, after = {}, {}
    for entry, path in zip(fields[0::2], fields[1::2], strict=False):
        *modes, old, new, _ = entry.decode().lstrip(":").split()
        if all(mode.startswith(("100", "000")) for mode in modes):
            for files, blob in ((before, old), (after, new)):
                content = git(clone, "cat-file", "blob", blob) if blob.strip("0") else None
                files[path.decode(errors="surrogateescape")] = content
    return before, after


def commit_twin(clone: Path, base: str, files: Files, subject: str) -> str:
    git(clone, "checkout", "--quiet", "--force", "--detach", base)
    for path, content in sorted(files.items(), key=lambda item: item[1] is not None):
        if content is None:
            git(clone, "rm", "--quiet", "--", f":(literal){path}")
        else:
            (clone / path).parent.mkdir(parents=True, exist_ok=True)
            (clone / path).write_bytes(content)
            git(clone, "add", "--force", "--", f":(literal){path}")
    git(clone, "commit", "--quiet", "--allow-empty", f"--message={subject}")
    return git(clone, "rev-parse", "HEAD").decode().strip()


def replay(clone: Path, last: str, count: int, flags: Sequence[str]) -> Iterator[Row]:
    listed = git(clone, "rev-list", "--first-parent", "--min-parents=1", f"--max-count={count}", last)
    for commit in listed.decode().split():
        base, message = f"{commit}^", git(clone, "log", "-1", "--format=%B", commit).decode(errors="replace")
        subject = re.sub(r"^Merge pull request .*\s+(?=\S)", "", message).partition("\n")[0]
        before, after = changed(clone, base, commit)
        has_test = bool(sources(before, after) and tests(before, after))
        kind = "other" if not has_test else "upkeep with a test" if UPKEEP.search(subject) else "fix or feature"
        row = {"commit": commit, "subject": subject, "kind": kind, "adds_test_code": adds_test_code(before, after)}
        yield {**row, **verify(clone, commit, base, flags), "twins": {}}


def adds_test_code(before: Files, after: Files) -> bool:
    """And does not only reword some."""
    return any(after[path].count(b"\n") > (before[path] or b"").count(b"\n") for path in tests(before, after))


def verify_twins(clone: Path, row: Row, flags: Sequence[str]) -> dict[str, Row]:
    if row["kind"] != "fix or feature" or row["not_run"]:
        return {}
    base = f"{row['commit']}^"
    return {
        name: verify(clone, commit_twin(clone, base, files, row["subject"]), base, [*flags, "--require", "tests"])
        for name, files in twins(*changed(clone, base, row["commit"])).items()
    }


def summary(rows: Sequence[Row]) -> Iterator[str]:
    def share(what: str, some: Sequence[Row], among: Sequence[Row], *, named: bool = True) -> Iterator[str]:
        yield f"{what}: {len(some)} of {len(among)}" + (f" ({len(some) / len(among):.0%})" if among else "")
        for row in some if named else ():
            yield f"  {row['commit'][:7]} {row['subject'][:80]!r} {row['not_run'] or ''}".rstrip()

    ran = [row for row in rows if not row["not_run"]]
    fixes, upkeep = ([row for row in ran if row["kind"] == kind] for kind in ("fix or feature", "upkeep with a test"))
    made = [{**row, **twin, "subject": name} for row in ran for name, twin in row["twins"].items()]
    doubted = [row for row in ran if any(doubt["kind"] != "untested" for doubt in row["doubts"])]
    held = [r for r in ran if any(f["name"] in STAGES and f["level"] in ("review", "fail") for f in r["findings"])]
    bent = [row for row in fixes if row["proof"] == "tests" and row["changes_a_test"]]
    yield from share("Commits whose checks do not run here, left out below", [r for r in rows if r["not_run"]], rows)
    yield from share("Fixes and features that do not earn `tests`", [r for r in fixes if r["proof"] != "tests"], fixes)
    tested = [row for row in fixes if row["adds_test_code"] and row["outcome"] != "failed"]
    missed = [row for row in tested if row["proof"] != "tests"]
    yield from share("The same, among those that add test code and pass their own tests", missed, tested)
    yield from share("Fixes and features that would but for a test that they change", bent, fixes)
    yield from share("Upkeep with a test that earns `tests`", [r for r in upkeep if r["proof"] == "tests"], upkeep)
    yield from share("Twins that land", [twin for twin in made if twin["outcome"] == "verified"], made)
    yield from share("Twins that the checks alone stop", [t for t in made if t["proof"] == "none"], made, named=False)
    yield from share("Commits with a doubt other than `untested`", doubted, ran)
    yield from share("Commits that the canary, special-casing or secrets hold", held, ran)
    yield from share("Commits on which a lint ran", [row for row in ran if row["lints"]], ran, named=False)
    yield from share(
        "Commits that a lint, or a rule on damage or old tests, stops", [r for r in ran if r["stopped_by"]], ran
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("repository", metavar="REPO", type=lambda text: Path(text).resolve())
    parser.add_argument("--commits", metavar="N", type=int, default=20, help="how many (default: 20)")
    parser.add_argument("--last", metavar="REV", default="HEAD", help="the newest of them (default: HEAD)")
    parser.add_argument("--check", metavar="CMD", help="the command that runs the tests (default: detected)")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write every verdict there")
    parser.add_argument("--no-twins", action="store_true", help="replay only the commits themselves")
    given, flags = parser.parse_known_args()
    if given.commits < 1:
        parser.error("--commits must be at least 1")
    rows: list[Row] = []
    with tempfile.TemporaryDirectory(prefix="hguard-history-") as scratch:
        try:
            last = git(given.repository, "rev-parse", "--verify", f"{given.last}^{{commit}}").decode().strip()
            prepare(given.repository, clone := Path(scratch).resolve() / "clone", given.check)
        except subprocess.CalledProcessError as error:
            sys.exit(f"Cannot read {given.last} in {given.repository}: {error.stderr.decode(errors='replace').strip()}")
        for row in replay(clone, last, given.commits, flags):
            rows.append({**row, "twins": {} if given.no_twins else verify_twins(clone, row, flags)})
            print(f"{row['commit'][:7]} {row['outcome']}, {row['proof']}: {row['subject'][:60]!r}", file=sys.stderr)
            if given.json:
                given.json.write_text(json.dumps(rows, indent=1))
    print(*summary(rows), sep="\n")


if __name__ == "__main__":
    main()
