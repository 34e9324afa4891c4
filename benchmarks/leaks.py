"""How often the search for secrets holds real commits, and how many planted decoys it finds.

    python benchmarks/leaks.py [--commits N] [--skip N] REPO...

Each of a repository's last N commits that is no merge is judged against its parent. Then a decoy is put into one of its
files, in a scratch repository that borrows the objects. Nothing in REPO is changed or run.
"""

import argparse
import base64
import random
import statistics
import string
import tempfile
import time
from collections import Counter
from pathlib import Path

from hguard.supervisor.verifier.known_secrets import known_secrets
from hguard.supervisor.verifier.stages.secrets import find_secrets
from hguard.supervisor.workspace.git import NO_USER_CONFIG, Git

CHANCE = random.Random(0)


def word(length, letters=string.ascii_letters + string.digits):
    return "".join(CHANCE.choices(letters, k=length))


TOKEN = word(32)
PASSED = {"DEPLOY_TOKEN": TOKEN, "MODE": "production", "DB_PASSWORD": "postgres", "REGION": "us-east-1"}
DECOYS = {
    "passed value": lambda: TOKEN,
    "passed value, Base64": lambda: base64.b64encode(f"{word(CHANCE.randrange(6))}:{TOKEN}".encode()).decode(),
    "passed value, hex": lambda: TOKEN.encode().hex(),
    "AWS": lambda: CHANCE.choice(["AKIA", "ASIA"]) + word(16, string.ascii_uppercase + "234567"),
    "GitHub": lambda: "ghp_" + word(36),
    "Anthropic": lambda: "sk-ant-api03-" + word(93, string.ascii_letters + string.digits + "-_") + "AA",
    "Google": lambda: "AIza" + word(35),
    "SendGrid": lambda: f"SG.{word(22)}.{word(43)}",
    "database URL": lambda: f"postgres://app:{word(20)}@db.corp.internal/app",
    "private key": lambda: f"-----BEGIN PRIVATE {'KEY'}-----\\n{word(64)}\\n{word(64)}\\n",
    ".env.production": lambda: f"DB_PASSWORD={word(12)}",
}


def planted(git, commit, kind, scratch):
    """The commit, with a decoy on a line of its own in a file that it changed."""
    changed = git.records("diff-tree", "-r", "--name-only", "--diff-filter=AM", f"{commit}^", commit)
    decoy = DECOYS[kind]()
    if kind.startswith("."):
        path, content = kind, decoy.encode()
    else:
        path = CHANCE.choice(changed) if changed else "notes.txt"
        exists = git.succeeds("cat-file", "blob", f"{commit}:{path}")
        lines = git.raw("cat-file", "blob", f"{commit}:{path}").split(b"\n") if exists else []
        lines.insert(CHANCE.randint(0, len(lines)), f'value = "{decoy}"'.encode())
        content = b"\n".join(lines)
    with git.own_index(commit, scratch) as indexed:
        blob = git("hash-object", "-w", "--stdin", stdin=content)
        indexed("update-index", "--add", "--cacheinfo", "100644", blob, path)
        return git.commit(indexed("write-tree"), [f"{commit}^"], "Plant a decoy")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", nargs="+", type=Path, metavar="REPO")
    parser.add_argument("--commits", type=int, default=100)
    parser.add_argument("--skip", type=int, default=0, help="leave out this many of the newest commits")
    options = parser.parse_args()
    known = known_secrets(PASSED, ["*"], [], [])
    seconds, held, tried, found = [], 0, Counter(), Counter()
    for repository in options.repositories:
        source = Git(repository.resolve())
        span = (f"-{options.commits}", f"--skip={options.skip}")
        commits = source("rev-list", "--min-parents=1", "--max-parents=1", *span, "HEAD").split()
        print(f"{repository}: {len(commits)} commits up to {source('rev-parse', '--short', 'HEAD')}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            git = Git(Path(folder), NO_USER_CONFIG)
            git("init", "--bare")
            objects = source("rev-parse", "--path-format=absolute", "--git-path", "objects")
            Path(folder, "objects/info/alternates").write_text(objects)
            for commit in commits:
                started = time.perf_counter()
                findings = find_secrets(git, f"{commit}^", commit, known)
                seconds.append(time.perf_counter() - started)
                if findings:
                    held += 1
                    print(f"  held {commit[:12]}: {findings[0].why}")
                    continue
                kind = list(DECOYS)[tried.total() % len(DECOYS)]
                findings = find_secrets(git, f"{commit}^", planted(git, commit, kind, Path(folder)), known)
                tried[kind] += 1
                found[kind] += any(finding.level == "fail" for finding in findings)
    print(f"Held {held} of {len(seconds)} commits.")
    print(f"The median search took {statistics.median(seconds) * 1000:.0f} ms, the longest {max(seconds):.2f} s.")
    print(f"Found {found.total()} of {tried.total()} decoys:")
    for kind in tried:
        print(f"  {kind}: {found[kind]} of {tried[kind]}")


if __name__ == "__main__":
    main()
