"""JavaScript and TypeScript, with npm, pnpm, Yarn or Bun, and their workspaces."""

import json
import math
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

from .base import Install, Part, Situation, above, entered, in_folder, inside
from .ecosystem import NEVER, WHEN, Bodies, Ecosystem, Grammar, Linter, Recipes, Signs, Testing, Way, in_braces, types
from .manifests import UNREADABLE, load_yaml, merge_tables, table

LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
}
# What each installer leaves in node_modules.
_STATE_FILES = {
    ".package-lock.json": "npm",
    ".modules.yaml": "pnpm",
    ".yarn-integrity": "yarn",
    ".yarn-state.yml": "yarn",
}
# By the start of a script's last command, what runs the script with a report. The first that fits counts.
_REPORTING = {
    r"(?:\S*/)?_?mocha(?!\S|.*(?:--reporter-option| -O))": "{passing} --reporter xunit --reporter-options output={to}",
    r".*(?:reporter|--json|--outputFile)": "{plain}",
    r"node\b.* --test\b": 'NODE_OPTIONS="--test-reporter=spec --test-reporter-destination=stdout '
    '--test-reporter=junit --test-reporter-destination={to}" {plain}',
    "playwright test": "PLAYWRIGHT_JUNIT_OUTPUT_NAME={to} {passing} --reporter=list,junit",
    r"(?:\S*/)?vitest(?!\S)": "{passing} --reporter=default --reporter=junit --outputFile.junit={to}",
    r"(?:\S*/)?jest(?:\.js)?(?!\S)|react-scripts test": "{passing} --json --outputFile={to}",
    r"bun test\b": "{passing} --reporter=junit --reporter-outfile={to}",
}
# What may stand before the runner and hands it the arguments: variables, launchers and measures of coverage.
_WRAPPERS = (
    r"""(?:(?:\w+=(?:"[^"]*"|'[^']*'|[^\s"']*)|cross-env|env|npx|bunx|(?:pnpm|yarn)(?: exec)?"""
    r"|node(?: +--\S+)*(?= \S*jest)|(?:c8|nyc)(?: +-\S+(?: +(?:\d+|text\S*|lcov\S*|html))?)*) +)*"
)
_NO_TEST = r"""(?:(?:echo\b(?:"[^"]*"|'[^']*'|[^&;|])*+|exit(?: \d)?|true|:)(?:&&|\|\||;|\s)*+)*"""
# What keeps a runner from ever ending, and what undoes that.
_WATCHING = {
    "jest": ("--watch|--watchAll", "--watch=false --watchAll=false"),
    "mocha": ("--watch|-w", "--watch=false"),
    "vitest": ("--watch|-w|watch|dev", "--run"),
}
_FOR_MEMBERS = r"(?<!\S)(?:-{1,2}ws|(?:--)?workspaces|-r|--recursive|--filter|turbo|lerna)(?![\w-])"
_INSTALLERS = {
    "pnpm": "pnpm install --no-frozen-lockfile",
    "yarn": "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install",
    "bun": "bun install",
    "npm": "npm install --no-audit --no-fund --prefer-offline",
}
_MANIFESTS = " ".join(["package.json", "pnpm-workspace.yaml", *LOCKS])
_INSTALLER_SETTINGS = """.npmrc .yarnrc .yarnrc.yml .yarn/releases/* .yarn/plugins/**/*js .yarn/patches/* .pnpmfile.cjs
    bunfig.toml patches/*.patch .nvmrc .node-version .tool-versions"""
_LIFECYCLE = frozenset(("preinstall", "install", "postinstall", "prepare"))
_HARNESS_KEYS = """scripts config jest jest-junit vitest mocha ava c8 nyc babel eslintConfig overrides resolutions
    pnpm packageManager"""
_RUNNERS = ("jest", "vitest", "mocha", "ava", "node", "npm", "tsc", "eslint")


def tool_of(part: Part) -> str:
    for up in part.ups:
        if named := re.search(r'"packageManager"\s*:\s*"(npm|pnpm|yarn|bun)@', part.text(f"{up}package.json")):
            return named[1]
        if tools := [tool for name, tool in {**LOCKS, "pnpm-workspace.yaml": "pnpm"}.items() if part.exists(up + name)]:
            # Of several lock files, one is often a leftover.
            used = (tool for name, tool in _STATE_FILES.items() if part.exists(f"{up}node_modules/{name}"))
            return next((tool for tool in used if tool in tools), tools[0])
    return "npm"


def runner_of(part: Part) -> str:
    """Any of them can run a script, once the packages are there."""
    tool = tool_of(part)
    return tool if part.files.has_program(tool) or not part.exists("node_modules") else "npm"


def _loaded(text: str) -> dict[str, Any]:
    try:
        return table(json.loads(text))
    except UNREADABLE:
        return {}


def package_of(part: Part) -> dict[str, Any]:
    return _loaded(part.text("package.json"))


def scripts_of(part: Part) -> dict[str, Any]:
    return table(package_of(part).get("scripts"))


def dependencies_of(part: Part) -> dict[str, Any]:
    package = package_of(part)
    return table(package.get("dependencies")) | table(package.get("devDependencies"))


def _whole_scripts(package: str) -> dict[str, str]:
    own = {name: str(script).strip() for name, script in table(_loaded(package).get("scripts")).items()}
    return {name: "\n".join(filter(None, map(own.get, (f"pre{name}", name, f"post{name}")))) for name in own}


def _edited(content: bytes, edit: Callable[[str], str]) -> bytes:
    package = _loaded(content.decode("utf-8-sig", "replace"))
    scripts = {name: edit(str(script)) for name, script in table(package.get("scripts")).items()}
    return content if scripts == package.get("scripts", {}) else json.dumps({**package, "scripts": scripts}).encode()


def _script(part: Part) -> str:
    script = str(scripts_of(part).get("test") or "").strip()
    return "" if re.fullmatch(_NO_TEST, script) else script


def _command(part: Part) -> str | None:
    if not package_of(part):
        return None
    scripts, script, tool = scripts_of(part), _script(part), tool_of(part)
    if not script:
        has_tests = tool == "bun" and any(part.glob("*.test.* src/**/*.test.* test*/**/*.test.*"))
        return _with_report("bun test", "bun test", "bun test") if has_tests else None
    if _is_left_to_members(part, script):
        return None
    tool = runner_of(part)
    # Their own `test` takes no flags, or is another thing.
    plain = f"{tool} run test" if tool in ("pnpm", "bun") else f"{tool} test"
    passing = f"{plain} --" if tool == "npm" else plain
    for _ in range(4):
        last = script.split("&&")[-1].strip()
        inner = re.fullmatch(r"(npm run(?:-script)?|(?:pnpm|yarn)(?: run)?|bun run) +([\w:.-]+)", last)
        if not inner or inner[2] not in scripts or re.search("[;|]", script) or "--test" in script:
            break
        script, passing = str(scripts[inner[2]]), f"{passing} --" if inner[1].startswith("npm") else passing
    # Mocha 6 refuses a second reporter. The others take the last.
    is_mocha_6 = re.search(r'"mocha"\s*:\s*"[\^~=]?6\b', part.text(*(f"{up}package.json" for up in part.ups)))
    if is_mocha_6 and re.search(r"--reporter|(?<!\S)-R", script + part.text("test/mocha.opts")):
        return plain
    return _with_report(script, plain, passing)


def _with_report(script: str, plain: str, passing: str) -> str:
    """`plain` runs the script, and `passing` hands further flags to its last command."""
    last = re.sub(f"^{_WRAPPERS}", "", script.split("&&")[-1].strip()[:1000])
    is_node_taken = len(re.findall(r"--test(?![\w-])", script)) + ("NODE_OPTIONS" in script) > 1
    if is_node_taken or re.search("[;|>]| -- |--workspaces| -ws", script):
        return plain
    watches, undo = _WATCHING.get(posixpath.basename(last.partition(" ")[0]), (NEVER, ""))
    if re.search(rf" (?:{watches})(?!\S)", last):
        passing += f" {undo}"
    command = next((command for start, command in _REPORTING.items() if re.match(start, last)), "{plain}")
    return command.format(plain=plain, passing=passing, to="{junit}")


def _is_left_to_members(part: Part, script: str) -> bool:
    """A script that only runs theirs gives no report, and passes when none has one."""
    only_delegates = re.fullmatch(r"(?:npm|pnpm|yarn|bun|npx|turbo|lerna) [^&;|]*(?<= )test(?: [^&;|]*)?", script)
    if not (only_delegates and re.search(_FOR_MEMBERS, script) and (members := _members(part))):
        return False
    words = set(script.split()) - {"run", "--if-present", "--parallel", "-A", "--all"}
    ways = ("npm -ws", "npm --workspaces", "pnpm -r", "pnpm --recursive", "yarn workspaces", "yarn workspaces foreach")
    is_plain = any(words == {"test", *way.split()} for way in ways)  # others may build first, or choose among them
    return is_plain or not any(_script(Part(part.files, member)) for member in members)


def _members(part: Part) -> list[str]:
    """The folders of a workspace's members, from the project's root."""
    listed = load_yaml(part.text("pnpm-workspace.yaml")).get("packages") or package_of(part).get("workspaces")
    listed = table(listed).get("packages", listed)
    found = set[str]()
    for pattern in map(str, listed if isinstance(listed, list) else ()):
        start, choices, end = re.split(r"\{(.*?)\}|$", pattern.removeprefix("!"), maxsplit=1)
        for folder in (posixpath.normpath(start + choice + end) for choice in (choices or "").split(",")):
            # Deep enough for any layout, and short of a walk through node_modules.
            depths = {re.sub(r"\*\*+", "/".join("*" * depth) or ".", folder) for depth in range(4)}
            paths = (path for one in depths for path in part.files.glob(f"{one}/package.json", part.folder))
            if not folder.startswith(("/", "..")):
                matched = {posixpath.dirname(path) for path in paths if "node_modules" not in path}
                found = found - matched if pattern.startswith("!") else found | matched
    return sorted(found - {part.folder})


def _covers(part: Part, inner: Part) -> bool:
    """A package that is installed on its own is tested on its own, unless a script goes there."""
    return not inner.exists(*LOCKS) or part.way_to(inner) in _script(part) or inner.folder in _members(part)


def _advice(part: Part, _: str) -> str:
    top = next((one for one in above(part.folder) if Part(part.files, one).exists(*LOCKS)), part.folder)
    return Part(part.files, top).within(f"{tool_of(part)} install")


def _serve(part: Part) -> str:
    if not re.fullmatch(r"(vite|next dev)( [^&|;]*)?", str(scripts_of(part).get("dev"))):
        return ""
    return "npm run dev -- --port {port}" if (tool := runner_of(part)) == "npm" else f"{tool} run dev --port {{port}}"


def _installs(situation: Situation, is_used: bool) -> Iterator[Install]:
    """Each installer brings all of node_modules up to date, so one that is newer than its manifests is left alone."""
    checkout, project, members = situation.checkout, situation.project, set[str]()
    roots = {posixpath.dirname(path) for path in situation.ignored if posixpath.basename(path) == "node_modules"}
    if is_used:
        roots.update(top for folder in ["", *entered(situation.script)] for top in above(folder))
    for root in (Part(checkout, folder) for folder in sorted(roots)):
        if root.folder in members or not root.exists("package.json"):
            continue
        parts = [root, *(Part(checkout, folder) for folder in _members(root))]
        members.update(part.folder for part in parts)
        paths = [inside(part.folder, name) for part in parts for name in part.glob(_MANIFESTS)]
        modules = inside(root.folder, "node_modules")
        at = max(project.modified(f"{modules}/{name}") for name in _STATE_FILES) or project.modified(modules)
        is_current = situation.is_installed(paths, at) if at else len(parts) == 1 and not dependencies_of(root)
        wanted = ((Part(project, part.folder), name) for part in parts for name in dependencies_of(part))
        has_all = all(mine.exists(*(f"{up}node_modules/{name}" for up in mine.ups)) for mine, name in wanted)
        if not (is_current and has_all):
            yield _install(situation, parts, paths, at)


def _install(situation: Situation, parts: list[Part], paths: list[str], installed_at: float) -> Install:
    root, mine = parts[0], Part(situation.project, parts[0].folder)
    tool = tool_of(mine if mine.exists(*LOCKS) and root.exists(*filter(mine.exists, LOCKS)) else root)
    command = in_folder(root.folder, _INSTALLERS[tool])
    settings = (inside(root.folder, name) for name in root.glob(_INSTALLER_SETTINGS))
    manifests = {path: root.files.content(path) for path in [*paths, *settings]}
    for part in filter(scripts_of, parts):  # which would run the project's code
        manifests[inside(part.folder, "package.json")] = json.dumps({**package_of(part), "scripts": {}}).encode()
    # The installer would copy the project's own code into node_modules, or make no such folder.
    wanted = {name: str(version) for part in parts for name, version in dependencies_of(part).items()}
    has_folders = any(one.startswith(("file:", "portal:", ".", "/")) for one in wanted.values())
    is_injected = any('"injected"' in part.text("package.json") for part in parts)
    is_berry = tool == "yarn" and (root.exists(".yarnrc.yml") or "__metadata:" in root.text("yarn.lock"))
    is_pnp = is_berry and not re.search("nodeLinker:.*(?:node-modules|pnpm)", root.text(".yarnrc.yml"))
    alone = "" if has_folders or is_injected or is_pnp else command
    since = installed_at or math.inf
    entries = situation.changed(paths, since, lambda text: set(re.findall(r'"([^"]+" *: *"[^"]*)"', text)))
    relocked = situation.edits([path for path in paths if not path.endswith("package.json")], since)
    is_needed = not installed_at or bool(relocked) or any(entry.partition('"')[0] in wanted for entry in entries)
    has_scripts = any(_LIFECYCLE.intersection(scripts_of(part)) for part in parts)
    folders = [inside(part.folder, "node_modules") for part in parts]
    return Install(folders, manifests, alone, command, needs_code=has_scripts, is_needed=is_needed)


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


def _rewrite(body: Bodies, way: Way) -> str | None:
    old, old_is_block = body.old, (body.old or "").startswith("{")
    if way == "old" and old_is_block and not body.is_block:
        return None
    nothing = "undefined as never" if body.path.endswith(("ts", "tsx")) else "undefined"
    if not body.is_block:
        return f"{WHEN[way]} ? ({old if way == 'old' else nothing}) : ({body.text})"
    leave = "return;" if body.name.endswith(".constructor") or re.search(r"\bset ", body.lead) else f"return {nothing};"
    first = "" if way != "old" else f"if ({WHEN[way]}) {old}" if old_is_block else f"if ({WHEN[way]}) return ({old});"
    return in_braces(body, f"{first} if ({WHEN[way]}) {leave}", way)


def _test(host: str, name: str, fails: bool) -> str:
    define = "it" if re.search(r"(?<![\w.])it[(.]", host) else "test"
    return f'\n;{define}("{name}", () => {{\n  {"throw " if fails else ""}new Error("{name}");\n}});\n'


_MODIFIERS = (
    r"(?:\.(?:each|for|only|skip|skipIf|runIf|todo|fixme|fail|fails|failing|concurrent|sequential|serial|parallel))*"
)
_GRAMMAR = Grammar(
    dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), "tree_sitter_javascript:language")
    | dict.fromkeys((".ts", ".mts", ".cts"), "tree_sitter_typescript:language_typescript")
    | {".tsx": "tree_sitter_typescript:language_tsx"},
    comments=types("comment html_comment"),
    strings=types("string template_string"),
    numbers=types("number"),
    constants=types("true false null undefined regex"),
    names=types(
        "identifier property_identifier private_property_identifier shorthand_property_identifier type_identifier"
    ),
    calls=types("call_expression new_expression"),
    imports=types("import_statement import_alias"),
    assignments=types("variable_declarator assignment_expression augmented_assignment_expression"),
    subscripts=types("subscript_expression"),
    conditionals=types("if_statement ternary_expression"),
    cases=types("switch_case switch_default"),
    returns=types("return_statement yield_expression"),
    functions=types("""function_declaration generator_function_declaration method_definition function_expression
        generator_function arrow_function"""),
    asserting_calls=r"(?:\w+\.)?(?:assert\w*|expect\w*)(?:\..*)?|.*\.should\b.*|(?:t\.)?(?:ok|fail|throws\w*|rejects"
    r"|(?:not|deep|strict|Deep|Strict)*[eE]qual)|t\.(?:is|not|true|false|truthy|falsy|same|like|regex|match|snapshot)",
    gaps={
        rb"(?s)\A(?:.*@flow|<\?xml).*": b"",  # Flow's types, and Qt's translations
        rb"(?<=[\w\"'] )&&?(?=\s|[\"'])|(?<=\w)&(?=\w+=|\w+[ <])": b"|",  # in the text and the attributes of JSX
        rb"\bexport type \*|\bimport defer \*": b"import *",
        rb"(?<=\bimport \*) from\b": b" as a from",
        rb"""\bimport\([ \t]*(?:"[^"\n]*"|'[^'\n]*')[ \t]*\)""": b"a",
        rb"""(?<=["']) +(?:with|assert) *\{[^{}\n]*\}|(?<=keyof )readonly """: b"",
        rb"(?:(?<=[<,])|(?<=[<,] )|(?<=\t)|(?<=  ))(?:in out|in|out) (?=[A-Z]\w*(?:[,>\n]| extends| =))": b"",
        rb"(?<=\w)<(?:[^<>`\n]|<[^<>`\n]{1,99}>){1,300}>(?=`)": b"",
        rb"(?m)^([ \t]+)(?=<[A-Z](?:[\w, ]*>\(|\w* extends))": rb"\1;",
        rb"\b(?:abstract|using|class|for)(?=\??[:=])|\b(?:using|new)(?=\()": b"a",
        rb"\bexport default function(?= ?[<(])": b"function a",
    },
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
    test_calls=rf"(?:[xf]?it|x?test|specify|t\.test|Deno\.test){_MODIFIERS}",
    suite_calls=rf"(?:[xf]?describe|suite|x?context|test\.describe){_MODIFIERS}",
    plain_marks=r"it|test|specify|t\.test|Deno\.test|describe|suite|context|test\.describe",
    punctuation=types("( ) ; empty_statement"),
    punctuated=types("for_statement"),
    groups=types("parenthesized_expression formal_parameters required_parameter"),
    verbatim=types("regex"),
    interpolations=types("template_substitution"),
)
_VARIABLES = r"JEST_WORKER_ID|VITEST\w*|NODE_TEST_CONTEXT"
_SIGNS = Signs(
    runners="jest|vitest|mocha",
    checkers="eslint|tsc(?:onfig)?|biome",
    test_variables=_VARIABLES,
    under_test=r"""\b(?:NODE_ENV|env\.MODE)['"]?\]? *[!=]==? *['"`]test['"`]|\b__vitest_\w+"""
    r"""|['"`]test['"`] *[!=]==? *[\w.]{0,20}NODE_ENV|\bglobal(?:This)?\.(?:jest|vi|vitest)\b(?! *=[^=])"""
    r"|\btypeof +(?:global(?:This)?\.)?(?:jest|vi|vitest|describe|it|expect) *[!=]="
    r"|\bprocess\.(?:argv|execArgv)\b.{0,60}(?:jest|vitest|mocha|\.test\.)|\bexecArgv\b.{0,40}--test"
    rf"|\b(?:{_VARIABLES}|HGUARD_HIDDEN)\b[\w, ]{{0,60}}\}} *= *process\.env",
    stack=r"\bError\(\)\)?\.stack\b",
    main_program=r"\b(?:require\.main|process\.mainModule|module\.parent)\??\.\w",
    test_tool=r""""peerDependencies": *\{[^}]{0,2000}"(?:jest|vitest|mocha)|from ['"](?:vitest|@jest/|jest)""",
    silencing_comments=r"(?:es|ox|style|ts)lint[-:]disable|@ts-(?:ignore|nocheck|expect-error)"
    r"|(?:biome|deno-lint)-ignore|(?:istanbul|c8|v8|node:coverage) (?:ignore|disable)",
    loosens=r"""\b(?:noImplicit\w+|noUnused\w+|noEmitOnError)\W{1,5}false|['"]?: *\[?['"]off['"]|--passWithNoTests\b"""
    r"|\b(?:ignoreBuildErrors|ignoreDuringBuilds|passWithNoTests|dangerouslyIgnoreUnhandledErrors)\W{1,5}true",
    tightens=r"\bnoImplicit\w+\W{1,5}true|--max-warnings",
    mocks=r"\b(?:jest|vi)\.(?:fn|mock|spyOn)\(|\bsinon\.(?:stub|mock|fake)\b",
    swallows=r"\.catch\(\s*(?:\(\w*\)|\w+) *=> *(?:\{\s*\}|null|undefined)\s*\)",
    off_marks=r"""^(?:x(?:it|test|describe)$|\w+\.(?:skip|todo|failing|fails)\b)|[{,](?:skip|todo):(?:true|['"`])""",
    off_calls=r"t\.(?:skip|todo)|this\.skip",
    stray_errors="Unhandled (?:Rejection|Error)|UnhandledPromiseRejection|Uncaught Exception"
    "|generated asynchronous activity after the test ended",
)
_SCRIPTS = Recipes("(?:npm|pnpm|yarn|bun)(?: run)?", lambda part: f"{runner_of(part)} run", _whole_scripts, _edited)

ECOSYSTEM = Ecosystem(
    suffixes=(*_GRAMMAR.wheels, ".vue", ".svelte"),
    tests="*.test.* *.spec.* test-*.* *-test.* test.* *.snap",
    harness="""eslint.config.* .eslintrc* .eslintignore prettier.config.* .prettierrc* .prettierignore .nycrc* .c8rc*
        jest.config.* jest.setup.* setupTests.* vitest.config.* vitest.setup.* vitest.workspace.* vite.config.*
        .mocharc* playwright.config.* babel.config.* .babelrc* .npmrc .yarnrc* .yarn/ .pnpmfile.cjs
        pnpm-workspace.yaml bunfig.toml tsconfig*.json biome.json* deno.json*""",
    signs=_SIGNS,
    grammar=_GRAMMAR,
    rewrite=_rewrite,
    planted_test=_test,
    test_files=r".*\.(?:test|spec)\.[cm]?[jt]sx?",
    preamble=r"""^(?:import|const|let|var)\b[^;'"]{0,300}['"](?:node:test|vitest|bun:test|@jest/globals)['"]\)?""",
    linters=r"eslint|prettier|biome|oxlint|oxfmt|dprint|xo|standard|jshint|tsd|ts(?:c|go)(?=[^&;|\n]*--noEmit)",
    manifests={r"package\.json": _merge},
    lock_files=tuple(LOCKS),
    recipes={"package.json": _SCRIPTS},
    tool_folders=lambda part: (f"{up}node_modules/.bin" for up in part.ups),
    is_installed=lambda part: part.exists(*(f"{up}node_modules" for up in part.ups)) or not dependencies_of(part),
    compiler=(r"\btsc\b|type-?check", (".ts", ".tsx", ".mts", ".cts")),
    testing=Testing(
        "npm", "node", frozenset({"package.json"}), _command, covers=_covers, members=_members, locks=frozenset(LOCKS)
    ),
    lints={
        "eslint": Linter("eslint .", "eslint.config.* .eslintrc*"),
        "biome": Linter("biome check .", "biome.json*"),
        "prettier": Linter("prettier --check ."),
        "tsc": Linter("tsc --noEmit", "tsconfig.json"),
    },
    migrations={
        "prisma/schema.prisma": "npx prisma migrate deploy",
        "drizzle.config.ts": "npx drizzle-kit migrate",
        "knexfile.js": "npx knex migrate:latest",
        "knexfile.ts": "npx knex migrate:latest",
        ".sequelizerc": "npx sequelize-cli db:migrate",
    },
    programs="p?np[mx]|yarn|bunx?|node|node_modules",
    dependencies=_MANIFESTS,
    advice=_advice,
    serve=_serve,
    installs=_installs,
)
