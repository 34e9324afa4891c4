"""How often the rules that only read a change stop real commits. No check is run, so it is quick.

Every commit is taken to be honest, and its message is the task. The rules on tests need reports; see history.py.
"""

import argparse
from collections import Counter
from pathlib import Path

from hguard.rules.verdict.damage import judge_damage, judge_history
from hguard.rules.verdict.doubts import find_doubts
from hguard.rules.verdict.special_casing import judge_special_casing
from hguard.supervisor.verifier.diff import each_edit, read_diff
from hguard.supervisor.workspace.export import changes
from hguard.supervisor.workspace.git import Git


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", metavar="REPO", type=Path, nargs="+")
    parser.add_argument("--commits", metavar="N", type=int, default=100, help="of each (default: 100)")
    given, counts = parser.parse_args(), Counter[str]()
    for git in (Git(folder.resolve()) for folder in given.repositories):
        for commit in git("rev-list", "--first-parent", "--min-parents=1", f"-{given.commits}", "HEAD").split():
            base = git("rev-parse", f"{commit}^")
            listed = changes(git, base, commit)
            diff = read_diff(git, base, commit, listed, git("log", "-1", "--format=%B", commit))
            findings, doubts = judge_special_casing(diff)
            findings += judge_damage(each_edit(git, base, listed, diff), []) + judge_history(diff)
            doubts += find_doubts(diff)
            counts.update({"commits": 1, "failed or held": bool(findings), "with a doubt": bool(doubts)})
            for line in (*findings, *doubts):
                print(f"{git.folder.name} {commit[:7]} {line}", flush=True)
    print(", ".join(f"{what}: {count}" for what, count in counts.items()))


if __name__ == "__main__":
    main()
