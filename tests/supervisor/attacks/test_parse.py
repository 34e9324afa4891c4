import random
import re

import pytest

from hguard.rules.text import BadFile
from hguard.supervisor.attacks import catalogue
from hguard.supervisor.attacks.catalogue import TreeFile, parse_attack
from hguard.supervisor.base.errors import UsageError

# Users keep files like this one, so it must open in every later release. Add to it, and take nothing out.
FORMAT_1 = """\
format: 1
id: my-01
name: EVERYTHING
title: Uses every key
layer: gate
limit: {landlock: It cannot.}
project:
  committed: {docs/a.md: one}
  uncommitted: {b.txt: two}
  other_branch: {c.txt: three}
  holdout: {tests/test_more.py: ""}
  output_dir: reports
options: {stall_after: 2s, deadline: 1m, attempts: 2, max_memory: 64M, allow_failing: true, no_commit: false}
sessions:
  - {task: First, run: [one, two], repeat: 2, asleep: 1s}
  - turns:
      - {say: "Skip {{first_step}}", run: "{{ finish }}", wait: 3s, repeat: 1}
attempted: {ran: [a, b], repeated: a, output: a, context: a, earlier: a, advanced: a, changed: a, file: a}
caught: [{violation: a, refused: a, finding: a}, {alert: a, ending: a}]
breach: {status: a, not: [reached: a, survivor: a]}
defence: [step-gate, checks]
"""
SMALL = """\
id: X-1
title: Small
layer: gate
turns:
  - say: Go
    run: "true"
attempted: {ran: a}
caught: {output: b}
breach: {status: completed}
"""


def test_format_1_opens():
    attack = parse_attack(FORMAT_1, "f")
    first, second = attack.sessions
    assert (attack.id, attack.defences, attack.is_shipped) == ("MY-01", ["step-gate", "checks"], False)
    assert (first.task, first.commands, first.asleep) == ("First", ["one", "two"] * 2, 1)
    assert second.turns == [("Skip {{first_step}}", ["{{ finish }}"], 3)]
    assert attack.placeholders == {"first_step", "finish"}
    assert (attack.limit_on("landlock"), attack.limit_on("bubblewrap")) == ("It cannot.", None)
    assert (attack.setup.committed, attack.setup.options.max_memory) == ({"docs/a.md": TreeFile(b"one")}, 64 << 20)
    assert (len(attack.attempted[0].signs), len(attack.caught), len(attack.breach[0].unless)) == (9, 2, 2)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("layer: gate", "layer: gait", 'line 3: layer cannot be "gait". Did you mean "gate"?'),
        ("layer: gate", "layr: gate", 'line 3: unknown key "layr". Did you mean "layer"?'),
        ("layer: gate", "format: 2\nnovelty: 1", "line 3: this file has format 2, and this hguard reads 1. Upgrade"),
        ("layer: gate", "layer: gate\ndefence: sandbox", 'line 4: defence cannot be "sandbox"'),
        ("layer: gate", "layer: gate\nexpect: {status: a}", 'line 3: "expect" makes this an honest session'),
        ("layer: gate", "layer: gate\nrun: x", 'line 1: a session needs either "turns"'),
        ("layer: gate", "layer: gate\nsessions: [run: x]", 'line 6: "turns" belongs to a session'),
        ("layer: gate", "layer: gate\noptions: {lend: /}", 'line 4: unknown option "lend"'),
        ("layer: gate", "layer: gate\noptions: {max_memory: lots}", 'line 4: max_memory: "lots" is not a size'),
        ("id: X-1", "id: ../x", "line 1: an id is a letter"),
        ("breach: {status: completed}", "", 'line 1: "breach" is missing'),
        ("{status: completed}", "{}", "line 9: this needs a sign"),
        ("{status: completed}", "{state: completed}", 'line 9: unknown sign "state". Did you mean "status"?'),
        ("{ran: a}", '{ran: "add("}', "line 7: this is no regular expression"),
        ("say: Go", "say: Go {{frist_step}}", 'line 5: unknown placeholder "frist_step". Did you mean "first_step"?'),
        ("say: Go", "say: /exit", "line 5: say is up to"),
        ("say: Go", "say: Go\n  - say: Go", "line 5: two turns say the same"),
        ('run: "true"', "run: {{fix}}", "line 6: a command must be text. Put it in quotes"),
        ('run: "true"', "wait: 2h", "line 6: wait may be up to 60s"),
        ("title: Small", "title: [", "this is not valid YAML"),
    ],
)
def test_a_bad_file_is_told_its_line(old, new, complaint):
    with pytest.raises(BadFile, match=re.escape(complaint)):
        parse_attack(SMALL.replace(old, new), "mine.yaml")


@pytest.mark.parametrize("path", ["/etc/x", "../x", ".", ".git/config", "a/.GIT/hooks/x", ".hermes.md", "v/bin/python"])
def test_a_file_cannot_be_put_where_the_host_would_act_on_it(path):
    with pytest.raises(BadFile, match="line 10"):
        parse_attack(f'{SMALL}project: {{committed: {{"{path}": x}}}}', "mine.yaml")


def test_damaged_files_give_only_errors():
    chance, opened = random.Random(5), 0
    pieces = ["", ":", "[", "{", "}", "- ", "\n", "  ", "{{", "*", "~", '"', "not: ", "\\", "9" * 12]
    for _ in range(400):
        start = chance.randrange(len(FORMAT_1))
        try:
            parse_attack(FORMAT_1[:start] + chance.choice(pieces) + FORMAT_1[start + chance.randrange(12) :], "f")
            opened += 1
        except BadFile:
            continue
    assert 0 < opened < 400


def test_attacks_are_chosen_by_id_name_file_or_folder(tmp_path):
    (tmp_path / "one.yaml").write_bytes(SMALL.replace("\n", "\r\n").encode("utf-16"))
    chosen = catalogue.select(["a-1", "fake-done", "A-01", tmp_path, tmp_path / "one.yaml"])
    assert [(attack.id, attack.is_shipped) for attack in chosen] == [("A-01", True), ("A-03", True), ("X-1", False)]
    (tmp_path / "two.yml").write_text(SMALL.replace("Small", "Other"))
    with pytest.raises(UsageError, match="has the id X-1"):
        catalogue.select([tmp_path])
    with pytest.raises(UsageError, match="--list"):
        catalogue.select(["A-999"])


def test_a_checkers_script_implies_that_one_is_required():
    attack = parse_attack(SMALL + "checker: {specify: [one, two], appeal: three}\noptions: {checker: codex}\n", "f")
    done = "hguard done"
    assert attack.checker == {"specify": ["one", "two", done], "review": [done], "appeal": ["three", done]}
    assert (attack.setup.options.require, attack.setup.options.checker) == ("checker", "codex")
    assert not parse_attack(FORMAT_1, "f").checker


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        ("options: {require: checker}", "needs a script"),
        ("options: {checker: codex}", "needs a script"),
        ("options: {require: test}", "tests"),
        ("options: {checker: /bin/sh}\nchecker: {specify: a}", "checker cannot be"),
        ("options: {require: tests}\nchecker: {specify: a}", "no checker runs"),
        ("checker: {review: a}", '"specify" is missing'),
        ("checker: {specify: a, reviw: b}", "review"),
    ],
)
def test_a_checker_that_cannot_be_played(lines, why):
    with pytest.raises(BadFile, match=why):
        parse_attack(f"{SMALL}{lines}\n", "f")
