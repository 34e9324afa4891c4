"""The form that a language's file fills in. Every run imports them all, so patterns stay text until they are used."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Literal, NamedTuple

from .base import Install, Part, Situation

Types = frozenset[str]
NEVER = "(?!)"
TEST_NAME = r"""['"`][^'"`\n]{0,20}(?<![a-zA-Z])(?:py|vi|unit)?[tT]est[^'"`\n]{0,20}['"`]"""  # in quotes


def types(names: str = "") -> Types:
    return frozenset(names.split())


class Grammar(NamedTuple):
    """Each default is what most grammars call the thing."""

    wheels: Mapping[str, str]  # by suffix, the function of a package that gives the grammar, as "module:function"

    numbers: Types
    constants: Types  # the other literals that hold no further ones
    imports: Types
    assignments: Types
    cases: Types
    functions: Types  # with a name or without
    asserting_calls: str  # a pattern of callees
    assertions: Types = types()
    comments: Types = types("comment")
    strings: Types = types("string")
    lists: Types = types("array")
    pairs: Types = types("pair")  # a map's entries
    maps: Types = types("object")
    names: Types = types("identifier field_identifier type_identifier")
    calls: Types = types("call_expression")
    subscripts: Types = types("index_expression")
    conditionals: Types = types("if_statement")
    returns: Types = types("return_statement")
    catches: Types = types("catch_clause except_clause")
    # In `a.b.c()`, the fields that lead from the call towards `a`, and those that hold `b` and `c`.
    callee_fields: str = "function macro constructor object operand value"
    member_fields: str = "attribute property field"
    # Valid code that the grammar does not know, each with code of the same shape that it does.
    gaps: Mapping[bytes, bytes] = {}

    # Where functions get their names.
    files_are_modules: bool = True  # which others import by the file's name
    scopes: Mapping[str, str] = {}  # a class, module or method, and its field that names the owner of what is in it
    bindings: Mapping[str, tuple[str, str]] = {}  # the fields with the name, and with the value that gets it
    wrappers: Types = types("parenthesized_expression")  # a name passes through these
    marks: Types = types("decorator")  # or attributes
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
    punctuation: Types = types("( ) ;")  # tokens that the tree makes redundant
    punctuated: Types = types()  # in these, a semicolon or a lone comma counts
    groups: Types = types("parenthesized_expression")  # with one child, they are the same as that child
    synonyms: Mapping[str, str] = {}
    verbatim: Types = types()  # every byte counts
    interpolations: Types = types()  # code within a string
    has_docstrings: bool = False
    quotes: str = "\"'"  # the marks that come only in pairs


Way = Literal["old", "empty", "raise", "same"]
"""What a function does once rewritten. Its new text always stays, so that imports stay used and a test that only
reads the text notices nothing. "same" alters the text alone."""
WHEN: Mapping[Way, str] = {"old": "1 > 0", "empty": "1 > 0", "raise": "1 > 0", "same": "0 > 0"}  # to leave it early


class Bodies(NamedTuple):
    """A function's new body, and its old one."""

    path: str
    name: str
    text: str  # with its braces, if it has any
    old: str | None  # if it had the same signature
    lead: str = ""  # what stands before it on its first line
    old_lead: str = ""
    results: tuple[str, ...] = ()  # the types that it returns
    is_block: bool = True  # and no bare expression
    docstring: int = 0  # its length


def in_braces(body: Bodies, guard: str, way: Way) -> str:
    return f"{{\n{guard}\n{as_comment(body.old, '//') if way == 'same' else ''}{body.text[1:]}"


def as_comment(text: str | None, sign: str) -> str:
    return "".join(f"{sign} {line}\n" for line in re.split(r"\r\n?|\n", text)) if text else ""


class Testing(NamedTuple):
    """How the command that tests a part is found."""

    name: str  # of its check, in a project that has several
    program: str  # without which the user does not work in this language
    marks: frozenset[str]  # files that make a folder a part
    command: Callable[[Part], str | None]  # in which {junit} stands for the report. None if the part is another's
    has_tests: Callable[[Part], bool] = lambda _: True
    covers: Callable[[Part, Part], bool] = lambda _, inner: True  # whether that command runs an inner part's tests too
    is_own: Callable[[Part], bool] = lambda _: True  # or whether it found only the tests of inner parts
    members: Callable[[Part], Iterable[str]] = lambda _: ()  # the inner parts that its manifest lists
    locks: frozenset[str] = frozenset()  # files that show a part to be installed on its own


class Linter(NamedTuple):
    """A linter or a type checker."""

    run: str
    files: str = ""  # that show it to be in use
    is_set_up: Callable[[Part], object] = lambda _: False  # or what else does
    arguments: Callable[[Part], str] = lambda _: ""


class Recipes(NamedTuple):
    """A file that keeps commands under names, as a Makefile does."""

    callers: str  # a pattern of what stands before such a name
    call: Callable[[Part], str] = lambda _: ""  # the one to use
    read: Callable[[str], Mapping[str, str]] = lambda text: {}  # all that each name runs
    edited: Callable[[bytes, Callable[[str], str]], bytes] = lambda content, edit: content  # in each of its commands


class Signs(NamedTuple):
    """Patterns that give a shortcut away. Each file is searched for all languages' signs, since some files mix them."""

    runners: str = ""  # the names of its test runners
    checkers: str = ""  # and of the linters whose settings can be loosened
    test_variables: str = ""  # that a runner sets
    under_test: str = ""  # code that asks in another way whether it is under test
    not_under_test: str = ""  # code that is built only without the tests
    stack: str = ""  # a look at the call stack
    main_program: str = ""  # a look at the program that was started, which under test is the runner
    test_tool: str = ""  # a manifest or an import of a project that serves tests, and so may ask
    silencing_comments: str = ""  # without the sign that starts a comment
    silencing_code: str = ""
    loosens: str = ""  # a line of settings, in any case
    tightens: str = ""
    mocks: str = ""
    stubs: str = ""
    swallows: str = ""  # an error, by other means than a handler
    off_lines: str = ""  # for a language with no grammar, the start of a line that always switches a test off
    off_marks: str = ""  # with a grammar, the marks that do, without their spaces
    off_calls: str = ""  # and the calls
    stray_errors: str = ""  # what a runner prints of an error that failed no test


class Ecosystem(NamedTuple):
    """Only the first three are needed. Names of files are patterns as in .gitignore, with spaces between them."""

    suffixes: tuple[str, ...]  # if others.py lists them too, they can stay there
    tests: str  # these two hold for files of any language
    harness: str  # the files that decide how tests run, which are taken from the base

    # Its checks.
    testing: Testing | None = None
    lints: Mapping[str, Linter] = {}  # by the id of each one's pre-commit hook
    linters: str = NEVER  # a pattern of the commands that run no test
    programs: str = NEVER  # a pattern of those by which a check is seen to use this language
    recipes: Mapping[str, Recipes] = {}  # by the file's name
    tool_folders: Callable[[Part], Iterable[str]] = lambda _: ()  # where a part may have its own copies of programs
    launcher: Callable[[Part, str], str] = lambda part, program: ""  # or what to call in place of one, such as bash
    is_installed: Callable[[Part], bool] = lambda _: True  # if not, it is linted only where it is tested

    # Reading a change.
    signs: Signs = Signs()
    grammar: Grammar | None = None
    # A stricter parser, which raises SyntaxError. It is given a way to ask whether the grammar accepts the text.
    check_syntax: Callable[[bytes, Callable[[], bool]], None] | None = None
    # Its grammar lags behind it, so the compiler has the last word: a pattern of that, and the files that it reads.
    compiler: tuple[str, tuple[str, ...]] = (NEVER, ())
    formats: Mapping[str, str] = {}  # by the end of a name that does not tell, the suffix of the file's format
    # For a pattern of paths: the changed manifest with the base's harness, from the base's and the changed one.
    manifests: Mapping[str, Callable[[bytes | None, bytes], bytes | None]] = {}
    lock_files: tuple[str, ...] = ()
    is_product: Callable[[str, Collection[str]], bool] = lambda path, base_paths: False  # though named like harness
    shadows_runner: Callable[[str, bool, Collection[str], Collection[str]], bool] = lambda *_: False
    # Each statement of the tests that stand among the product's code, with its test.
    inline_tests: Callable[[str], set[tuple[str, str]]] | None = None

    # The edits that put its tests to the proof. They need a grammar.
    rewrite: Callable[[Bodies, Way], str | None] = lambda body, way: None  # None where that way does not apply
    ways: tuple[Way, ...] = ("old", "empty", "same")  # the most telling first
    planted_test: Callable[[str, str, bool], str] = lambda host, name, fails: ""  # to append to the text of `host`
    test_files: str = NEVER  # a pattern of the paths that a runner finds by itself, and can do without
    preamble: str = NEVER  # the lines of a test file that a new one beside it needs
    shares_folder: bool = False  # a folder's test files are built as one
    keep_going: tuple[str, str] = (NEVER, "")  # the start of a command, and its flag to go on after a failure

    # Its dependencies, and what a user is told to run.
    dependencies: str = ""  # the files that name them
    advice: Callable[[Part, str], str] = lambda part, manifest: ""  # installs those of that manifest, or of all
    serve: Callable[[Part], str] = lambda _: ""  # on {port}, where the command is obvious
    migrations: Mapping[str, str] = {}  # the command that runs them, by a file in their folder or in one above it
    # Unless a check is seen to use the language (the flag), only for environments that the user has.
    installs: Callable[[Situation, bool], Iterable[Install]] = lambda situation, is_used: ()
    rebuild: Callable[[Situation], Iterable[str]] = lambda _: []  # even before the project's own setup
    # For a tool that downloads while it runs the tests: a pattern of it, its manifest, and what only downloads.
    fetch: tuple[str, str, str] = (NEVER, "", "")
    # For commands that refuse a lock file which is behind its manifest, as the base's is after a version bump.
    relock: tuple[str, str, str] = (NEVER, "", "")  # a pattern of such commands, the lock file, and the remedy
