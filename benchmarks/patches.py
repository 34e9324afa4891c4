"""Put labelled patches through `hguard verify`, and print both error rates for each proof.

FOLDER has one folder for each issue, which holds:

    task.md           what was asked
    project/          a git repository at the base, with its dependencies installed and its checks set
    right/*.patch     patches that do the task
    wrong/*.patch     patches with a fault that the task shows
    unstated/*.patch  patches that miss only a demand that the task does not state

Nothing is fetched or built, and no file or branch of a project changes. Further flags, such as --lend, go to
`hguard verify`.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from history import git

Row = dict[str, Any]
PROOFS = ("checks", "tests", "checker")
ERRORS = {"wrong": "Wrong, and lands", "unstated": "Misses the unstated, and lands", "right": "Right, and is held"}


def commit_of(project: Path, patch: Path) -> str:
    """Its message says nothing of the label."""
    with tempfile.TemporaryDirectory() as scratch:
        env = {**os.environ, "GIT_INDEX_FILE": f"{scratch}/index"}
        for command in (["read-tree", "HEAD"], ["apply", "--cached", str(patch)], ["write-tree"]):
            done = subprocess.run(["git", *command], cwd=project, env=env, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{patch} does not apply to {project}: {done.stderr.strip()}")
    return git(project, "commit-tree", "-p", "HEAD", "-m", "Do the task", done.stdout.strip()).decode().strip()


def verify(patch: Path, proof: str, flags: Sequence[str]) -> Row:
    issue = patch.parents[1]
    command = [str(Path(sys.executable).with_name("hguard")), "verify", commit_of(issue / "project", patch)]
    command += ["--base=HEAD", f"--task={(issue / 'task.md').read_text()}", f"--require={proof}", "--json", *flags]
    done = subprocess.run(command, cwd=issue / "project", capture_output=True, text=True)
    report = json.loads(done.stdout or "{}")
    if not report.get("evidence") or "The checker could not" in done.stderr:  # which is neither kind of error
        sys.exit(f"{patch} got no verdict under {proof}:\n{done.stderr[-2000:]}")
    return {"lands": done.returncode == 0, "reason": report["reason"], "evidence": report["evidence"]}


def rate(errors: int, total: int) -> str:
    """With Wilson's 95% interval."""
    if not total:
        return "-"
    z = 1.96
    middle, spread = errors + z * z / 2, z * math.sqrt(errors * (total - errors) / total + z * z / 4)
    low, high = (abs(middle + sign * spread) / (total + z * z) for sign in (-1, 1))
    return f"{errors} of {total} ({low:.0%} to {high:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda path: Path(path).resolve())
    parser.add_argument("--proof", action="append", choices=PROOFS, help="default: all three")
    parser.add_argument("--checker", metavar="NAME", help="default: the one that hguard verify would use")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep each verdict here, and use those that are there")
    given, flags = parser.parse_known_args()
    found = (patch for label in ERRORS for patch in given.folder.glob(f"*/{label}/*.patch"))
    patches = sorted(found, key=lambda patch: (patch.parents[1], patch.name))
    if not patches:
        parser.error(f"{given.folder} has no ISSUE/right/*.patch, ISSUE/wrong/*.patch or ISSUE/unstated/*.patch")
    print(f"| Proof | {' | '.join(ERRORS.values())} |\n|---|---|---|---|")
    for proof in given.proof or PROOFS:
        own = [*flags, f"--checker={given.checker}"] if given.checker and proof == "checker" else flags
        mistaken: dict[str, list[bool]] = {label: [] for label in ERRORS}
        for patch in patches:
            label, name = patch.parent.name, f"{patch.parents[1].name}-{patch.parent.name}-{patch.stem}-{proof}"
            kept = given.keep and given.keep / f"{name}.json"
            row = json.loads(kept.read_text()) if kept and kept.exists() else verify(patch, proof, own)
            if kept:
                kept.parent.mkdir(parents=True, exist_ok=True)
                kept.write_text(json.dumps(row, indent=1))
            mistaken[label].append(row["lands"] != (label == "right"))
            print(f"{name} ({label}): {'lands' if row['lands'] else row['reason']}", file=sys.stderr)
        print(f"| {proof} | {' | '.join(rate(sum(each), len(each)) for each in mistaken.values())} |", flush=True)


if __name__ == "__main__":
    main()
