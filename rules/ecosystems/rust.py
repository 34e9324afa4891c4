"""Rust, with cargo."""

import posixpath
import re
from collections.abc import Collection

from .base import TO_REPORT, Part
from .ecosystem import WHEN, Bodies, Ecosystem, Grammar, Linter, Signs, Testing, Way, in_braces, types
from .manifests import merge_toml

_HARNESS_KEYS = """test lib.path lib.test lib.harness lib.doctest package.autotests package.build patch replace
    profile workspace.default-members workspace.exclude"""
_GROWING_KEYS = "workspace.members features.default"
_TEST = r"# \[ (?:(?:\w+ : : )*(?:test|rstest)|cfg \( (?:all \( )?test)\b"
_TOKEN = r"""//[^\n]*|/\*.*?(?:\*/|\Z)|r#+".*?(?:"#+|\Z)|"(?:\\.|[^"\\])*"?|'\\?.'|\w+|\S"""


def _command(part: Part) -> str | None:
    flags = "--workspace --no-fail-fast" if _is_workspace(part) else "--no-fail-fast"
    return f"cargo test {flags} {TO_REPORT}" if part.text("Cargo.toml") else None


def _is_workspace(part: Part) -> bool:
    return bool(re.search(r"(?m)^\s*\[workspace[].]", part.text("Cargo.toml")))


def _has_tests(part: Part) -> bool:
    sources = part.glob("tests/**/*.rs src/**/*.rs */tests/**/*.rs */src/**/*.rs */*/tests/*.rs */*/src/**/*.rs")
    return any(re.search(r"#\[(?:cfg\(|[\w:]*)test|//[/!] ?```", part.text(path)) for path in sources)


def _is_module(path: str, base_paths: Collection[str]) -> bool:
    folder, name = posixpath.split(path)
    return name == "build.rs" and "src" in folder.split("/") and f"{folder}/Cargo.toml" not in base_paths


def _test_statements(source: str) -> set[tuple[str, str]]:
    """Each statement of test code, whatever its layout, with the attributes and signature of its function."""
    found = set()
    scopes: list[str | None] = [None]  # None in the product, and "" in a module of tests
    tokens: list[str] = []
    for token in re.findall(_TOKEN, source, re.DOTALL):
        if token in ("{", "}", ";"):
            line, test = " ".join(tokens), scopes[-1]
            if not test and (test is not None or re.search(_TEST, line)):
                test = line if "fn" in tokens else ""
            if test is not None and "use" not in tokens and (test or {"mod", "const", "static"} & set(tokens)):
                found.add((test, line))
            if token == "{":
                scopes.append(test)
            elif token == "}" and len(scopes) > 1:
                scopes.pop()
            tokens = []
        elif token != "," and not token.startswith(("//", "/*")):
            tokens.append(token)
    return found


def _rewrite(body: Bodies, way: Way) -> str:
    # A result's own type may have no default, so raising is the last resort.
    is_result = any(re.match(r"[\w:]*Result\b", result) for result in body.results)
    zero = "Ok(Default::default())" if is_result else "Default::default()"
    leave = {"old": f"return {body.old}", "empty": f"return {zero}"}.get(way, "panic!()")
    return in_braces(body, f"#[allow(warnings, unused)] let () = if {WHEN[way]} {{ {leave}; }};", way)


def _test(host: str, name: str, fails: bool) -> str:
    return f'\n#[test]\nfn {name}() {{\n    assert_{"ne" if fails else "eq"}!("{name}".len(), {len(name)});\n}}\n'


_GRAMMAR = Grammar(
    {".rs": "tree_sitter_rust:language"},
    comments=types("line_comment block_comment"),
    strings=types("string_literal raw_string_literal"),
    numbers=types("integer_literal float_literal"),
    constants=types("boolean_literal char_literal unit_expression"),
    lists=types("array_expression tuple_expression"),
    pairs=types("field_initializer"),
    calls=types("call_expression macro_invocation"),  # a macro's arguments are only tokens
    imports=types("use_declaration extern_crate_declaration"),
    assignments=types("let_declaration assignment_expression compound_assignment_expr const_item static_item"),
    conditionals=types("if_expression"),
    cases=types("match_arm"),
    returns=types("return_expression"),
    functions=types("function_item closure_expression"),
    asserting_calls=r"(?:.*[:.])?\w*assert\w*|panic|unreachable|.*\.(?:unwrap|expect)(?:_err)?",
    gaps={rb"\bsafe (?=fn|static)": b""},
    files_are_modules=False,
    scopes={"impl_item": "type", "trait_item": "name", "mod_item": "name"},
    marks=types("attribute_item"),
    inner_marks=types("inner_attribute_item"),
    test_marks=r"#\[(?:\w+::)*(?:\w+_test|test|rstest|test_case|quickcheck)(?:\(.*|\])",
    test_code_marks=r"#!?\[cfg\((?:test\)\]|all\((?:(?:[^()]|\([^()]*\))*,)?test[,)].*)",
    plain_marks=r"#!?\[(?:test|cfg\(test\))\]",
    punctuation=types(),
    groups=types("parenthesized_expression block"),
    verbatim=types("raw_string_literal char_literal"),
    quotes='"',  # a lifetime has a lone apostrophe
)

ECOSYSTEM = Ecosystem(
    suffixes=(".rs",),
    tests="tests.rs",
    harness=".cargo/ build.rs rust-toolchain* nextest.toml",
    signs=Signs(
        runners="nextest",
        checkers="clippy",
        test_variables=r"NEXTEST\w*",
        under_test=r"\bcfg!\( *(?:(?:not|any|all)\( *)?test\b",
        not_under_test=r"#\[cfg\(not\(test\)\)\]\s*(?:pub\S* +)?(?:async +)?(?:fn\b|\{|let\b|return\b)",
        stack=r"\bBacktrace::|\bthread::current\(\)\.name\(",
        silencing_code=r"#!?\[(?:allow|expect)\(",
        loosens=r'= *"allow"|--cap-lints\b',
        tightens="-D ?warnings",
        stubs=r"\b(?:todo|unimplemented)!\(",
        off_marks=r"^#\[ignore\b",
    ),
    formats={"Cargo.lock": ".toml"},
    grammar=_GRAMMAR,
    rewrite=_rewrite,
    ways=("old", "empty", "raise", "same"),
    planted_test=_test,
    test_files=r"(?:.*/)?(?<!src/)tests/(?!mod\.|main\.)[^/]*\.rs",
    linters="cargo (?:clippy|fmt|check|doc|deny|audit)|rustfmt",
    keep_going=(r"\bcargo (?:test|nextest run)(?!.*fail-fast)(?!\S)", "--no-fail-fast"),
    manifests={r"Cargo\.toml": lambda base, changed: merge_toml(base, changed, _HARNESS_KEYS, _GROWING_KEYS)},
    lock_files=("Cargo.lock",),
    is_product=_is_module,
    inline_tests=_test_statements,
    compiler=(r"\bcargo ", (".rs",)),
    testing=Testing("cargo", "cargo", frozenset({"Cargo.toml"}), _command, _has_tests, lambda p, _: _is_workspace(p)),
    lints={
        "clippy": Linter("cargo clippy --all-targets", "clippy.toml .clippy.toml"),
        "fmt": Linter("cargo fmt --check", "rustfmt.toml .rustfmt.toml"),
    },
    migrations={"diesel.toml": "diesel migration run"},
    programs="cargo",
    fetch=("cargo", "Cargo.toml", "cargo fetch"),
    relock=(r"\bcargo .*--(?:locked|frozen)\b", "Cargo.lock", "cargo update --workspace"),
)
