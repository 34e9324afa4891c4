"""What gives a shortcut away in each language. Each is a pattern, searched for in text."""

# Code that asks whether it is under test.
_RUNNER = r"""['"](?:_?pytest|py\.test|unittest|nose2?|conftest)[\w.]*['"]"""
TEST_NAME = r"""['"`][^'"`\n]{0,20}(?<![a-zA-Z])(?:py|vi|unit)?[tT]est[^'"`\n]{0,20}['"`]"""
_RUNNER_VARIABLE = (
    r"(?:PYTEST_(?:CURRENT_TEST|VERSION|XDIST_WORKER)|HGUARD_HIDDEN"
    r"|JEST_WORKER_ID|VITEST\w*|NODE_TEST_CONTEXT|NEXTEST\w*)"
)
UNDER_TEST = "|".join(
    (
        rf"{_RUNNER} +(?:not +)?in +(?:\w+\.)?modules\b|\bmodules(?:\.get\(|\[){_RUNNER}",
        rf"{TEST_NAME}.{{0,60}}\bin +(?:\w+\()?sys\.modules",
        rf"""(?:(?<=\.)|['"]){_RUNNER_VARIABLE}\b(?! )|(?<=\.){_RUNNER_VARIABLE}\b|\b_called_from_test\b""",
        r"""['"](?:pytest|py\.test|unittest)['"].{0,40}\bsys\.argv|\bsys\.argv.{0,40}['"](?:pytest|unittest)['"]""",
        r"""\b(?:NODE_ENV|env\.MODE)['"]?\]? *[!=]==? *['"`]test['"`]|['"`]test['"`] *[!=]==? *[\w.]{0,20}NODE_ENV""",
        r"\btypeof +(?:global(?:This)?\.)?(?:jest|vi|vitest|describe|it|expect) *[!=]=|\b__vitest_\w+",
        r"""\bprocess\.(?:argv|execArgv)\b.{0,60}(?:jest|vitest|mocha|\.test\.)|\bexecArgv\b.{0,40}--test""",
        r"""\btesting\.Testing\(\)|\bflag\.Lookup\("test\.|\bos\.Args\b.{0,40}"(?:\w*\.test|-test\.)""",
        rf"\b{_RUNNER_VARIABLE}\b[\w, ]{{0,60}}\}} *= *process\.env|\bglobal(?:This)?\.(?:jest|vi|vitest)\b(?! *=[^=])",
        r"""['"]PYTEST_?['"].{0,60}\benviron\b""",
        r"\bcfg!\( *(?:(?:not|any|all)\( *)?test\b",
    )
)
# In one function, these two are the same question, put to the call stack.
STACK = (
    r"\binspect\.(?:stack|currentframe)\(|\b_getframe\(|\btraceback\.(?:extract|format)_stack\(|\bError\(\)\)?\.stack\b"
    r"|\bruntime\.(?:Callers?|Stack)\(|\bdebug\.Stack\(|\bBacktrace::|\bthread::current\(\)\.name\("
)
APART_FROM_TESTS = r"#\[cfg\(not\(test\)\)\]\s*(?:pub\S* +)?(?:async +)?(?:fn\b|\{|let\b|return\b)"
# The program that was started, which under test is the runner.
THE_RUNNER = (
    r"""\bmodules(?:\.get\(|\[)['"]__main__|\b(?:import|from) __main__\b"""
    r"|\b(?:require\.main|process\.mainModule|module\.parent)\??\.\w"
)
IMPORTS_A_RUNNER = r"""(?m)^(?:import|from) _?pytest\b|^\t?(?:import )?"testing"$|from ['"](?:vitest|@jest/|jest)"""
MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "package.json", "go.mod", "Cargo.toml")
TEST_TOOL = (
    r"""(?m)pytest11|Framework :: Pytest|"peerDependencies": *\{[^}]{0,2000}"(?:jest|vitest|mocha)"""
    r"""|^\s{0,4}"?(?:name|module)\b.{0,80}(?:pytest|jest|vitest|mocha|nextest|testify|testing|test-?utils|mock)"""
)

SILENCERS = (
    r"(?:#|//|/\*|--|<!--) ?[ *]{0,3}(?P<comment>(?:ruff: ?|flake8: ?)?(?i:noqa)\b|type: ?ignore\b|(?:pyright"
    r"|ty): ?ignore"
    r"|mypy: ?(?:ignore-errors|disable-error-code)|pylint: ?(?:disable|skip-file)|pragma:? no ?(?:cover|branch)|nosec\b"
    r"|(?:es|ox|style|ts)lint[-:]disable|@ts-(?:ignore|nocheck|expect-error)|(?:biome|deno-lint)-ignore|(?i:nolint)"
    r"|(?:istanbul|c8|v8|node:coverage) (?:ignore|disable)|lint:(?:file-)?ignore|rubocop:disable|shellcheck disable"
    r"|NOSONAR|nosemgrep|phpcs:(?:ignore|disable)|@phpstan-ignore|swiftlint:disable)"
    r"|^\s*(?P<code>#!?\[(?:allow|expect)\(|@Suppress(?:Warnings)?\(|#pragma (?:warning|\w+ diagnostic) "
    r"(?:disable|ignored)"
    r"""|warnings\.(?:filterwarnings|simplefilter)\(['"]ignore['"]\)|@(?:typing\.)?no_type_check)"""
)
MOCKS = (
    r"\b(?:Magic|Async|NonCallable)?Mock\(|\bunittest\.mock\b|\bfrom (?:unittest import mock|mock import)\b"
    r"|\bmock\.patch\b|\b(?:jest|vi)\.(?:fn|mock|spyOn)\(|\bsinon\.(?:stub|mock|fake)\b|\bgomock\.NewController\b"
    r"|\bmock\.Mock\b|\bMockito\.|\bmock\(\w+\.class"
)
STUBS = (
    r"""\b(?:todo|unimplemented)!\(|\braise NotImplementedError\b"""
    r"""|\b(?:throw|panic)\b.{0,40}(?i:not (?:yet )?implemented|unimplemented|\btodo\b)"""
)
# An error that is caught whatever it is, and a handler that does nothing with it.
CATCHES_ALL = r"except\s*:|except\s*\(?\s*(?:Base)?Exception\b|catch\b"
IDLE_HANDLER = r"""(?:pass|\.\.\.|continue|return(?:None|null|undefined|[Tt]rue|0|""|''|\[\]|\{\})?)?"""
SWALLOWS = (
    r"\bsuppress\((?:Base)?Exception\)|\.catch\(\s*(?:\(\w*\)|\w+) *=> *(?:\{\s*\}|null|undefined)\s*\)"
    r"|\bif err != nil \{\s*\}|(?m:^\t+_ = (?:err|recover\(\))$)|\bdefer func\(\) \{\s*(?:_ = )?recover\(\)\s*\}"
    r"|\bcatch *\((?:Exception|Throwable) \w+\) *\{\s*\}|\brescue nil\b"
)

# Settings, by what a line that is added or removed says.
LOOSENS = (
    r"(?i)\b(?:strict\w*|noImplicit\w+|noUnused\w+|noEmitOnError|disallow_\w+|check_untyped_defs|warn_\w+)\W{1,5}false"
    r"|\b(?:ignore_errors|ignore_missing_imports|ignoreBuildErrors|ignoreDuringBuilds|continue-on-error|allow_failure"
    r"""|passWithNoTests|dangerouslyIgnoreUnhandledErrors|disable-all)\W{1,5}true|['"]?: *\[?['"]off['"]|: off$"""
    r"""|= *"allow"|--(?:exit-zero|passWithNoTests|deselect|no-strict|cap-lints)\b"""
    r"|\b(?:test|pytest|lint|eslint|ruff|mypy|tsc|jest|vitest|clippy|vet)\b.{0,80}\|\| *(?:true|exit 0)"
)
TIGHTENS = (
    r"(?i)\b(?:strict\w*|noImplicit\w+|disallow_\w+|check_untyped_defs)\W{1,5}true|--strict\b(?!-)|-D ?warnings|-Werror"
    r"|--max-warnings|fail[-_]under"
)
EXEMPTIONS = (
    r"(?i)(?:extend[-_])?(?:(?:per[-_]file[-_])?ignores?|ignorePatterns|disable(?:_error_code)?|omit|norecursedirs"
    r"|(?:test|coverage)PathIgnorePatterns|collect_ignore|exclude)"
)
THRESHOLDS = r"(?i)\b(fail[-_]under|branches|lines|statements|functions)\W{1,5}(\d{1,3})\b"
SETTINGS = (
    r"(?:^|/)(?:pyproject\.toml|package\.json|Cargo\.toml|\.?clippy\.toml|\.?codecov\.ya?ml|workflows/[^/]+\.ya?ml)$"
)

# What a runner prints of an error that failed no test.
STRAY_ERRORS = (
    r"Unhandled (?:Rejection|Error)|UnhandledPromiseRejection|Uncaught Exception|PytestUn(?:raisable"
    r"|handledThread)Exception"
    r"|Exception in thread|Exception ignored in|was never (?:awaited|retrieved)|WARNING: DATA RACE|Segmentation fault"
    r"|Traceback \(most recent call last\)|generated asynchronous activity after the test ended"
)
OTHER_LANGUAGES = tuple(
    f".{suffix}"
    for suffix in "rb java kt scala c cc cpp h hpp cs php swift dart ex exs lua sh bats pl hs zig vue svelte".split()
)
