"""How a language's file describes its syntax: by the types of tree-sitter's nodes, and by patterns."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

Types = frozenset[str]
NEVER = "(?!)"


def types(names: str = "") -> Types:
    return frozenset(names.split())


class Grammar(NamedTuple):
    load: Callable[[str], object]  # the grammar's wheel, for a path

    comments: Types
    strings: Types
    numbers: Types
    constants: Types  # the other literals that hold no further ones
    lists: Types
    maps: Types
    pairs: Types  # a map's entries
    names: Types
    calls: Types
    imports: Types
    assignments: Types
    subscripts: Types
    conditionals: Types
    switches: Types
    cases: Types
    loops: Types
    comparisons: Types  # only those with one of `comparators` among their children
    comparators: Types
    returns: Types
    functions: Types  # with a name or without
    asserting_calls: str  # a pattern of callees
    assertions: Types = types()
    raises: Types = types()
    tries: Types = types()
    catches: Types = types()

    # Where functions get their names.
    scopes: Mapping[str, str] = {}  # a class, module or method, and its field that names the owner of what is in it
    bindings: Mapping[str, tuple[str, str]] = {}  # the fields with the name, and with the value that gets it
    wrappers: Types = types()  # a name passes through these
    marks: Types = types()  # decorators and attributes
    inner_marks: Types = types()  # those that apply to what holds them

    # Patterns that tell tests, each for a whole name or a whole mark without its spaces.
    test_names: str = NEVER  # in a test file
    test_marks: str = NEVER
    helper_marks: str = NEVER  # no test, whatever its name
    test_code_marks: str = NEVER
    test_calls: str = NEVER
    suite_calls: str = NEVER
    plain_marks: str = NEVER  # they say only that this is a test

    # What is only layout, besides comments, spaces, quotes and trailing commas.
    punctuation: Types = types()  # tokens that the tree makes redundant
    punctuated: Types = types()  # in these, a semicolon or a lone comma counts
    groups: Types = types()  # with one child, they are the same as that child
    synonyms: Mapping[str, str] = {}
    verbatim: Types = types()  # every byte counts
    interpolations: Types = types()  # code within a string
    has_docstrings: bool = False
