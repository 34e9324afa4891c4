"""Go: a module, or each one of go.work."""

import posixpath
import re
import shlex

from .base import Part
from .ecosystem import WHEN, Bodies, Ecosystem, Grammar, Linter, Signs, Testing, Way, in_braces, types
from .manifests import merge_lines


def _command(part: Part) -> str | None:
    work = re.sub("//.*", "", part.text("go.work"))
    listed = " ".join(block or one for block, one in re.findall(r"(?m)^\s*use\s*(?:\(([^)]*)\)|(.+))", work))
    folders = [posixpath.normpath(a or b) for a, b in re.findall(r'"([^"]*)"|(\S+)', listed)]
    inside = [f"./{folder}/...".replace("././", "./") for folder in folders if not folder.startswith(("/", ".."))]
    if not (inside or part.exists("go.mod")):
        return None
    packages = shlex.join(inside or ["./..."])
    if part.files.has_program("gotestsum"):
        return f"gotestsum --junitfile {{junit}} -- -count=1 {packages}"
    return f"go test -json -count=1 {packages} > {{junit}}"


def _merge(base: bytes | None, changed: bytes) -> bytes | None:
    # A new module would be left out of ./...
    return None if base is None else merge_lines(base, changed, lambda line: "=>" in line)


def _rewrite(body: Bodies, way: Way) -> str:
    zeros = ", ".join(f"*new({result})" for result in body.results)
    return in_braces(body, f"if {WHEN[way]} {{\n{body.old if way == 'old' else ''}\nreturn {zeros}\n}}", way)


def _test(host: str, name: str, fails: bool) -> str:
    return f'\nfunc Test_{name}(t *testing.T) {{\n\tt.{"Error" if fails else "Log"}("{name}")\n}}\n'


_GRAMMAR = Grammar(
    {".go": "tree_sitter_go:language"},
    strings=types("interpreted_string_literal raw_string_literal"),
    numbers=types("int_literal float_literal imaginary_literal"),
    constants=types("true false nil iota rune_literal"),
    lists=types("literal_value"),
    pairs=types("keyed_element"),
    names=types("identifier field_identifier type_identifier package_identifier"),
    imports=types("import_spec"),
    assignments=types("assignment_statement short_var_declaration var_spec const_spec"),
    cases=types("expression_case type_case communication_case default_case"),
    functions=types("function_declaration method_declaration func_literal"),
    asserting_calls=r"(?:t\w?|b|f|.*\.[tT])\.(?:Errorf?|Fatalf?|Fail|FailNow)|(?:assert|require|is|qt|Expect)\..*"
    r"|(?:s|suite)\.(?:Not?)?(?:Equal|Error|True|False|Nil|Len|Contains|Empty)\w*|(?:.*\.)?(?:[aA]ssert|Require)[\w.]*",
    gaps={rb"\bnew(?=\()": b"a"},
    files_are_modules=False,
    scopes={"method_declaration": "receiver"},
    bindings={"var_spec": ("name", "value")},
    wrappers=types("expression_list parenthesized_expression"),
    test_names=r"(?!TestMain$)(?:Test|Fuzz|Example)(?![a-z])\w*",
    punctuated=types("for_clause"),
    verbatim=types("rune_literal"),
)

ECOSYSTEM = Ecosystem(
    suffixes=(".go",),
    tests="*_test.* *.golden",
    harness=".golangci.* go.work /vendor/",
    signs=Signs(
        runners="testify",
        checkers=r"\bvet\b",
        under_test=r"""\btesting\.Testing\(\)|\bflag\.Lookup\("test\.|\bos\.Args\b.{0,40}"(?:\w*\.test|-test\.)""",
        stack=r"\bruntime\.(?:Callers?|Stack)\(|\bdebug\.Stack\(",
        test_tool=r'^\t?(?:import )?"testing"$',
        silencing_comments="(?i:nolint)|lint:(?:file-)?ignore",
        loosens=r"\bdisable-all\W{1,5}true",
        mocks=r"\bgomock\.NewController\b|\bmock\.Mock\b",
        swallows=r"\bif err != nil \{\s*\}|(?m:^\t+_ = (?:err|recover\(\))$)"
        r"|\bdefer func\(\) \{\s*(?:_ = )?recover\(\)\s*\}",
        off_calls=r"t\.Skip(?:f|Now)?",
        stray_errors="WARNING: DATA RACE",
    ),
    grammar=_GRAMMAR,
    rewrite=_rewrite,
    planted_test=_test,
    test_files=r".*_test\.go",
    shares_folder=True,
    linters="go vet|gofmt|gofumpt|goimports|golangci-lint|staticcheck|revive",
    manifests={r"go\.mod": _merge},
    compiler=(r"\bgo (?:vet|build) \./\.\.\.", (".go",)),
    testing=Testing(
        "go",
        "go",
        frozenset({"go.mod", "go.work"}),
        _command,
        has_tests=lambda part: any(part.glob("**/*_test.go")),
        covers=lambda part, _: part.exists("go.work"),
    ),
    lints={"go-vet": Linter("go vet ./...", "go.mod"), "golangci-lint": Linter("golangci-lint run", ".golangci.*")},
    programs="go|gotestsum",
    fetch=("go|gotestsum", "go.mod", "go mod download"),
)
