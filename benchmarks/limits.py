"""The worst files that we know, at each reader's limit: CPU time and peak memory, each in a process of its own.

Usage: python benchmarks/limits.py [PART OF A NAME]
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from hguard.rules.formats.junit import parse_reports
from hguard.rules.formats.procedure import parse_procedure, unmatched_patterns
from hguard.rules.formats.queue import parse_queue
from hguard.rules.formats.state_table import parse_kept_state
from hguard.supervisor.ui.player import Cast, Player

KB, MB = 1024, 1024 * 1024
PIECES = ["- ", "> ", "[", "(", "*", "`", "|", " ", "#", "<!--", "<a", "✅", "1", "_ ", "a: ", "- a\n", "a\n", "\n"]
PIECES += ["> # a\nb\n", "## Steps\n", "<!--\n", "```\n", "---\na:\n", "a|b\n", "Add a:\n- [ ] b\n", " "]


def fill(piece: str, size: int) -> str:
    return piece * (size // len(piece.encode()))


def queue_lines(line: str) -> object:
    count = min(49_999 // line.count("\n"), MB // len(line.format(99999).encode()))
    return parse_queue("".join(line.format(number) for number in range(count)), "q")


def report(body: str) -> object:
    return parse_reports([f"<testsuite>{body}</testsuite>".encode()], "/")


def replay(event: list[object], count: int) -> None:
    with tempfile.NamedTemporaryFile("w") as file:
        file.write('{"version": 2, "width": 80, "height": 24}\n')
        file.writelines([json.dumps(event, ensure_ascii=False) + "\n"] * count)
        file.flush()
        player = Player(Cast([Path(file.name)]), 1, 2, False)
    player.press("G")
    player.frame(80, 24)


def cases() -> dict[str, Callable[[], object]]:
    found: dict[str, Callable[[], object]] = {}
    readers: dict[str, tuple[Callable[[str], object], int, list[str]]] = {
        "queue": (lambda text: parse_queue(text, "q"), MB, ["", "- a ", "## "]),
        "procedure": (parse_procedure, 64 * KB, ["", "## Steps\n- a "]),
        "settings": (lambda text: parse_procedure(f"---\n{text}\n---\n"), 64 * KB, ["checks: ", "protected: a"]),
        "state": (parse_kept_state, 4 * MB, ["", "task|status|violations\nT-1|"]),
    }
    for name, (read, size, starts) in readers.items():
        for start in starts:
            for piece in PIECES:
                found[f"{name} {start!r} {piece!r}"] = lambda r=read, s=start, p=piece, n=size: r(f"{s}{fill(p, n)}x")  # type: ignore[misc]
    for line in (
        "- [x] Add a{}\n",
        "## TASK-{}: a\nb\n",
        "## Add a{}\n",
        "# a{}\n",
        "a{}:\n- b\n",
        "- a{}\n  - [x] b\n",
        "a{}\n<!-- b -->\n",
        "# a{}\nb\n# Backlog\nc\n",
    ):
        found[f"queue of {line!r}"] = lambda line=line: queue_lines(line)  # type: ignore[misc]
    case = '<testcase classname="tests.test_module" name="test_number_{}" time="0.01"/>'
    return found | {
        "state of 49,000 rows": lambda: parse_kept_state(
            "task|status|violations\n" + f"T-1|done {'a ' * 36}|0\n" * 49_000
        ),
        "queue of JSON objects": lambda: parse_queue(f"[{fill('{},', MB)}{{}}]", "q"),
        "queue of nested JSON": lambda: parse_queue(fill('{"a":', MB), "q"),
        "queue of stories": lambda: parse_queue(json.dumps([{"title": "a", "passes": True}] * 32_000), "q"),
        "queue of a large label": lambda: parse_queue(f"- 1 {'a' * 500_000}\n" + "- 1.1 a\n" * 49_000, "q"),
        "queue of JSON Lines": lambda: queue_lines('{{"id": {0}, "title": "a", "parent": 1, "done": true}}\n'),
        "queue of front matter": lambda: queue_lines("---\nid: {}\nstatus: done\n---\na\n"),
        "queue of one front matter": lambda: parse_queue(f"---\nstatus: open\na: [{fill('a,', MB)}]\n---\nb", "q"),
        "pattern on a crafted path": lambda: unmatched_patterns(["**/*/**/*a*a*[b]"], [("a" * 255 + "/") * 16]),
        "junit of 400,000 tests": lambda: report("".join(map(case.format, range(400_000)))),
        "junit of empty tests": lambda: report(fill("<testcase/>", 32 * MB)),
        "junit of empty elements": lambda: report(fill("<a/>", 32 * MB)),
        "junit nested": lambda: report(fill("<testsuite>", 32 * MB)),
        "junit of one long attribute": lambda: report(f'<testcase name="{fill("a", 32 * MB)}"/>'),
        "junit of a long suite name": lambda: report(f'<testsuite name="{fill("a", MB)}">{"<testcase/>" * 99_999}'),
        "junit of many attributes": lambda: report("<a " + "".join(map('a{}="" '.format, range(1_000_000))) + "/>"),
        "cast of 120 MB in tiny events": lambda: replay([1, "o", "a"], 9_000_000),
        "cast of 1,499,999 events in 127 MB": lambda: replay([1, "o", "🙂" + "a" * 72], 1_499_999),
        "cast of 19,999 sizes": lambda: replay([1, "r", "500x200"], 19_999),
    }


def main() -> None:
    for name, run in cases().items():
        if "".join(sys.argv[1:]) not in name:
            continue
        if not (child := os.fork()):
            try:
                run()
            except ValueError:
                os._exit(2)
            os._exit(0)
        _, status, used = os.wait4(child, 0)
        outcome = {0: "read", 2: "refused"}.get(os.waitstatus_to_exitcode(status), "CRASHED")
        print(f"{used.ru_utime + used.ru_stime:6.2f} s {used.ru_maxrss // KB:4} MB {outcome:8} {name}", flush=True)


if __name__ == "__main__":
    main()
