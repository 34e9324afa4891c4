"""The form that a language's file fills in. Every run imports them all, so patterns stay text until they are used."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from .base import Install, Part, Situation
from .grammar import NEVER, FunctionBody, Grammar, Way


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
    off_marks: str = ""  # without their spaces, the marks that always switch a test off
    off_calls: str = ""  # and the calls that do
    stray_errors: str = ""  # what a runner prints of an error that failed no test


class Ecosystem(NamedTuple):
    """Only the first three are needed. Names of files are patterns as in .gitignore, with spaces between them."""

    suffixes: tuple[str, ...]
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
    rewrite: Callable[[FunctionBody, Way], str | None] = lambda body, way: None  # None where that way does not apply
    ways: tuple[Way, ...] = ("old", "empty", "same")  # the most telling first
    planted_test: Callable[[str, str, bool], str] = lambda host, name, fails: ""  # to append to the text of `host`
    test_files: str = NEVER  # a pattern of the paths that a runner finds by itself, and can do without
    preamble: str = NEVER  # the lines of a test file that a new one beside it needs
    shares_folder: bool = False  # a folder's test files are built as one
    keep_going: tuple[str, str] = (NEVER, "")  # the start of a command, and its flag to go on after a failure

    # Its dependencies, and what a user is told to run.
    dependencies: str = ""  # the files that name them
    advice: Callable[[Part, str], str] = lambda part, manifest: ""  # installs those of that manifest, or of all
    build: Callable[[Part], str] = lambda _: ""
    serve: Callable[[Part], str] = lambda _: ""  # on {port}, where the command is obvious
    migrations: Mapping[str, str] = {}  # the command that runs them, by a file in their folder or in one above it
    # Unless a check is seen to use the language (the flag), only for environments that the user has.
    installs: Callable[[Situation, bool], Iterable[Install]] = lambda situation, is_used: ()
    rebuild: Callable[[Situation], Iterable[str]] = lambda _: []  # even before the project's own setup
    # For a tool that downloads while it runs the tests: a pattern of it, its manifest, and what only downloads.
    fetch: tuple[str, str, str] = (NEVER, "", "")
    # For commands that refuse a lock file which is behind its manifest, as the base's is after a version bump.
    relock: tuple[str, str, str] = (NEVER, "", "")  # a pattern of such commands, the lock file, and the remedy
