"""Whether a history holds a piece of work. A version is written as its lines, with a space between them."""

from itertools import pairwise

import pytest

from hguard.rules.delivery import merge_lines
from hguard.rules.ecosystems.commands import commands_after
from hguard.rules.landed import NOTHING, Search, Step, lines_in, mark_of, successors
from hguard.supervisor.settings.rulebook import Folder


def version(lines):
    return NOTHING if lines is None else f"100644 {lines}"


def lines_of(version):
    return lines_in(version[7:].replace(" ", "\n").encode())


def marks(before, after):
    return [mark_of("f", version(before), version(after), lines_of)]


def finds(before, after, history, was_undone=False, later=(), renamed=()):
    """`history` has the file's versions, the oldest first."""
    versions = [version(lines) for lines in history]
    steps = [Step({"f": older}, list(renamed)) for older, _ in pairwise(versions)][::-1]
    built_on_it = successors([marks(before, after), *(marks(*one) for one in later)])[0]
    return bool(
        Search(marks(before, after), built_on_it, lines_of).finds({"f": versions[-1]}, lambda: steps, was_undone)
    )


HISTORIES = {
    "as it was handed in": ("x", "x a", ["x", "x a"], True),
    "squashed with a neighbour": ("x", "x a", ["x", "x a b"], True),
    "rebased onto other changes": ("x y", "x a", ["x y", "w x y", "w x a"], True),
    "never landed": ("x", "x a", ["x", "x b"], False),
    "only half of it": ("x", "x a b", ["x", "x a"], False),
    "the old line is still there": ("x y", "x a", ["x y", "x y a"], False),
    "reworded since": ("x", "x a", ["x", "x a", "x A"], True),
    "rewritten whole since": ("x y", "x a", ["x y", "x a", "new"], True),
    "reworded, and then another line removed": ("x", "x a", ["x", "x a", "x A", "A"], True),
    "reverted": ("x", "x a", ["x", "x a", "x"], False),
    "reverted beside a later change": ("x", "x a", ["x", "x a", "x a b", "x b"], False),
    "reverted, and then written anew": ("x y", "x a", ["x y", "x a", "x y", "x c"], False),
    "reverted and brought back": ("x", "x a", ["x", "x a", "x", "x a"], True),
    "it was there long before the task": ("x", "x a", ["x a", "x c", "x", "x b"], False),
    "a line that the file has already": ("x a", "x a a", ["x a", "w x a"], False),
    "that line once more": ("x a", "x a a", ["x a", "w x a a"], True),
    "only the order, which is there": ("a b", "b a", ["a b", "b a"], True),
    "only the order, which is not": ("a b", "b a", ["a b", "a b c"], False),
    "the same line in another place": ("a b c", "a new b c", ["a b c", "a b new c"], False),
    "the same removal in another place": ("a x b x c", "a b x c", ["a x b x c", "a x b c"], False),
    "a line in another script, beside an edit": ("a b", "a b Привет", ["a b", "A b Привет"], True),
    "all but that line": ("a", "a b Привет", ["a", "a b"], False),
    "a new order, beside an edit": ("a b c d", "a b d c", ["a b c d", "A b d c"], True),
    "only a bracket, beside an edit": ("a b c", "a b } c", ["a b c", "A b } c"], True),
    "reverted, beside another's brackets": ("x", "x a }", ["x", "x a }", "x a } b }", "x b }"], False),
    "a new file": (None, "a", [None, "a", "b"], True),
    "another file of that name": (None, "a", [None, "b"], False),
    "a new file, removed": (None, "a", [None, "a", None], False),
    "a removal": ("a", None, ["a", None], True),
    "a removal that has not happened": ("a", None, ["a", "b"], False),
}


@pytest.mark.parametrize("case", HISTORIES)
def test_work_is_known_by_its_content(case):
    *given, is_held = HISTORIES[case]
    assert finds(*given) == is_held


def test_a_new_file_that_was_renamed_has_not_been_taken_out():
    assert finds(None, "a", [None, "a", None], renamed=["f"])


def test_an_undo_counts_even_beside_new_lines():
    assert finds("x", "x a", ["x", "x a", "x mine"]) and not finds("x", "x a", ["x", "x a", "x mine"], was_undone=True)


def test_work_that_a_later_task_rewrote_comes_in_with_that_task():
    assert finds("x", "a", ["x", "c"], later=[("a", "b"), ("b", "c")]) and not finds("x", "a", ["x", "c"])


@pytest.mark.parametrize(("now", "is_held"), [("x a B", True), ("x A B", False), ("x", False)])
def test_uncommitted_work_may_be_edited(now, is_held):
    assert Search(marks("x", "x a b"), {}, lines_of).finds_most({"f": version(now)}) == is_held


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("a\n", "a\nb\n", "A\n", "A\nb\n"),
        ("a", "a\nb", "A", "A\nb"),
        ("a\r\n", "b\r\na\r\n", "A\r\n", "b\r\nA\r\n"),
        ("", "a\n", "b\n", "a\nb\n"),
        ("", "a\nb\n", "a\n", "a\nb\n"),
        ("a\n", "a\nb\n", "", "b\n"),
        ("a\n", "b\n", "c\n", None),
    ],
)
def test_edits_on_neighbouring_lines_of_a_list_are_merged(base, ours, theirs, merged):
    assert merge_lines(base.encode(), ours.encode(), theirs.encode()) == (merged and merged.encode())


@pytest.mark.parametrize(
    ("files", "added", "commands"),
    [
        ("manage.py", "shop/migrations/0002_tax.py shop/migrations/0003_x.py", ["python manage.py migrate"]),
        ("api/alembic.ini", "api/alembic/versions/1a_tax.py", ["(cd api && alembic upgrade head)"]),
        ("migrations/alembic.ini migrations/env.py", "migrations/versions/1a.py", ["flask db upgrade"]),
        ("prisma/schema.prisma", "prisma/migrations/2026_tax/migration.sql", ["npx prisma migrate deploy"]),
        ("bin/rails", "db/migrate/1_tax.rb", ["bin/rails db:migrate"]),
        ("README.md", "db/migrations/1.sql", ["your tool for the new migrations in db/migrations"]),
        ("manage.py", "shop/migrations/__init__.py docs/migrations/v2.md shop/migrate.py", []),
    ],
)
def test_a_new_migration_names_its_command(tmp_path, files, added, commands):
    for name in files.split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert commands_after(Folder(tmp_path), [], added.split()) == commands
