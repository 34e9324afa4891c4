"""JavaScript and TypeScript, with npm, pnpm and yarn."""

import json
import posixpath
import re
from typing import Any

from .base import Ecosystem
from .grammar import Grammar, types
from .manifests import merge_tables
from .probes import Body, Probes, Way, in_braces

_HARNESS_KEYS = """scripts config jest jest-junit vitest mocha ava c8 nyc babel eslintConfig overrides resolutions
    pnpm packageManager"""
_RUNNERS = ("jest", "vitest", "mocha", "ava", "node", "npm", "tsc", "eslint")
_LOCK_FILES = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock")


def _merge(base: bytes | None, changed: bytes) -> bytes | None:
    before, after = (json.loads(content.decode("utf-8-sig")) for content in (base or b"{}", changed))
    merged = merge_tables(before, after, _HARNESS_KEYS, "workspaces workspaces.packages")
    if _offers_runner(merged) and not _offers_runner(before):
        return base
    return changed if merged == after else json.dumps(merged, indent=2).encode()


def _offers_runner(package: dict[str, Any]) -> bool:
    programs = package.get("bin")
    # A lone program takes the package's name, less its scope.
    names = programs if isinstance(programs, dict) else [package.get("name", "")] if programs else []
    return package.get("name") in _RUNNERS or any(posixpath.basename(name) in _RUNNERS for name in names)


def _rewrite(body: Body, way: Way) -> str | None:
    old, old_is_block = body.old, (body.old or "").startswith("{")
    if way == "raise" or (way == "old" and (old is None or (old_is_block and not body.is_block))):
        return None
    nothing = "undefined as never" if body.path.endswith(("ts", "tsx")) else "undefined"
    condition = f"{int(way != 'same')} > 0"
    if not body.is_block:
        return f"{condition} ? ({old if way == 'old' else nothing}) : ({body.text})"
    leave = "return;" if body.name.endswith(".constructor") or re.search(r"\bset ", body.lead) else f"return {nothing};"
    first = "" if way != "old" else f"if ({condition}) {old}" if old_is_block else f"if ({condition}) return ({old});"
    return in_braces(body, f"{first} if ({condition}) {leave}", way)


def _test(host: str, name: str, fails: bool) -> str:
    define = "it" if re.search(r"(?<![\w.])it[(.]", host) else "test"
    return f'\n;{define}("{name}", () => {{\n  {"throw " * fails}new Error("{name}");\n}});\n'


def _load(path: str) -> object:
    import tree_sitter_javascript
    import tree_sitter_typescript

    if path.endswith(".tsx"):
        return tree_sitter_typescript.language_tsx()
    return tree_sitter_typescript.language_typescript() if path.endswith("ts") else tree_sitter_javascript.language()


_MODIFIERS = (
    r"(?:\.(?:each|for|only|skip|skipIf|runIf|todo|fixme|fail|fails|failing|concurrent|sequential|serial|parallel))*"
)
_GRAMMAR = Grammar(
    _load,
    comments=types("comment html_comment"),
    strings=types("string template_string"),
    numbers=types("number"),
    constants=types("true false null undefined regex"),
    lists=types("array"),
    maps=types("object"),
    pairs=types("pair"),
    names=types(
        "identifier property_identifier private_property_identifier shorthand_property_identifier type_identifier"
    ),
    calls=types("call_expression new_expression"),
    imports=types("import_statement import_alias"),
    assignments=types("variable_declarator assignment_expression augmented_assignment_expression"),
    subscripts=types("subscript_expression"),
    conditionals=types("if_statement ternary_expression"),
    switches=types("switch_statement"),
    cases=types("switch_case switch_default"),
    loops=types("for_statement for_in_statement while_statement do_statement"),
    comparisons=types("binary_expression"),
    comparators=types("== === != !== < <= > >= in instanceof"),
    returns=types("return_statement yield_expression"),
    functions=types("""function_declaration generator_function_declaration method_definition function_expression
        generator_function arrow_function"""),
    asserting_calls=r"(?:\w+\.)?(?:assert\w*|expect\w*)(?:\..*)?|.*\.should\b.*|(?:t\.)?(?:ok|fail|throws\w*|rejects"
    r"|(?:not|deep|strict|Deep|Strict)*[eE]qual)|t\.(?:is|not|true|false|truthy|falsy|same|like|regex|match|snapshot)",
    raises=types("throw_statement"),
    tries=types("try_statement"),
    catches=types("catch_clause"),
    scopes=dict.fromkeys(
        types("class class_declaration abstract_class_declaration internal_module module object"), "name"
    ),
    bindings={
        "variable_declarator": ("name", "value"),
        "assignment_expression": ("left", "right"),
        "pair": ("key", "value"),
        "field_definition": ("property", "value"),
        "public_field_definition": ("name", "value"),
        "export_statement": ("", "value"),
    },
    wrappers=types("parenthesized_expression as_expression satisfies_expression"),
    marks=types("decorator"),
    test_calls=rf"(?:[xf]?it|x?test|specify|t\.test|Deno\.test){_MODIFIERS}",
    suite_calls=rf"(?:[xf]?describe|suite|x?context|test\.describe){_MODIFIERS}",
    plain_marks=r"it|test|specify|t\.test|Deno\.test|describe|suite|context|test\.describe",
    punctuation=types("( ) ; empty_statement"),
    punctuated=types("for_statement"),
    groups=types("parenthesized_expression formal_parameters required_parameter"),
    verbatim=types("regex"),
    interpolations=types("template_substitution"),
)

_PROBES = Probes(
    _rewrite,
    _test,
    test_files=r".*\.(?:test|spec)\.[cm]?[jt]sx?",
    preamble=r"""^(?:import|const|let|var)\b[^;'"]{0,300}['"](?:node:test|vitest|bun:test|@jest/globals)['"]\)?""",
    linters=r"eslint|prettier|biome|oxlint|oxfmt|dprint|xo|standard|jshint|tsd|ts(?:c|go)(?=[^&;|\n]*--noEmit)",
)

ECOSYSTEM = Ecosystem(
    suffixes=(".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"),
    tests="*.test.* *.spec.* test-*.* *-test.* test.* *.snap",
    harness="""eslint.config.* .eslintrc* .eslintignore prettier.config.* .prettierrc* .prettierignore .nycrc* .c8rc*
        jest.config.* jest.setup.* setupTests.* vitest.config.* vitest.setup.* vitest.workspace.* vite.config.*
        .mocharc* playwright.config.* babel.config.* .babelrc* .npmrc .yarnrc* .yarn/ .pnpmfile.cjs
        pnpm-workspace.yaml bunfig.toml tsconfig*.json biome.json* deno.json*""",
    grammar=_GRAMMAR,
    probes=_PROBES,
    manifests={r"package\.json": _merge},
    lock_files=_LOCK_FILES,
    recipes=("package.json",),
)
