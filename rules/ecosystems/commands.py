"""A project's commands: those that install, build or migrate it, and its tests, linters and type checkers.

Each lint runs in the sandbox, and is left out where it fails on the base. So a wrong guess costs a run, and no verdict.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from ..findings import OWN_NAMES
from ..formats.procedure import Check
from ..text import one_line
from . import ECOSYSTEMS, RECIPES
from .base import Files, Install, Part, Situation, above, calls, entered, in_folder, inside, joined
from .ecosystem import Ecosystem, Testing
from .manifests import load_yaml, table
from .others import MAKEFILES, goals_in


def names_dependencies(path: str, among: Iterable[Ecosystem] = ECOSYSTEMS) -> bool:
    patterns = (pattern for ecosystem in among for pattern in ecosystem.dependencies.split())
    return any(fnmatchcase("/".join(path.split("/")[-1 - one.count("/") :]), one) for one in patterns)


def installs_for(situation: Situation) -> list[Install]:
    """Only for the languages that the checks use. A check such as `make test` may use any that the user has set up."""
    commands = [*situation.checks, *filter(None, [situation.setup])]
    known = "|".join(ecosystem.programs for ecosystem in ECOSYSTEMS)
    is_unclear = not all(calls(known, command) for command in commands or [""])
    words = re.findall(r"[\w./-]+", situation.script)
    recipes = [name for name, kind in RECIPES.items() if calls(kind.callers, situation.script)]
    recipes += [word for word in words if re.fullmatch(r"\w[\w./-]*\.sh|\./.+|(?:bin|scripts?)/[\w-]+", word)]
    called = (inside(folder, name) for folder in ["", *entered(situation.script)] for name in recipes)
    text = "\n".join([*commands, *map(situation.checkout.text, called)])
    # Python comes last, since building its package may take the others' tools.
    uses = [(ecosystem, calls(ecosystem.programs, text)) for ecosystem in reversed(ECOSYSTEMS)]
    return [install for one, is_used in uses if is_used or is_unclear for install in one.installs(situation, is_used)]


def fetch_command(situation: Situation) -> str:
    """For before a run that has no network. If it fails, the run may still find all that it needs."""
    fetches = (
        f"({in_folder(folder, command)} || true)"
        for check in situation.checks
        for programs, manifest, command in (ecosystem.fetch for ecosystem in ECOSYSTEMS)
        for folder in entered(check) or [""]
        if calls(programs, check) and situation.checkout.exists(inside(folder, manifest))
    )
    return joined(*dict.fromkeys(fetches))


def rebuild_command(situation: Situation) -> str:
    return joined(*(command for ecosystem in ECOSYSTEMS for command in ecosystem.rebuild(situation)))


def setup_command(situation: Situation, installing: Iterable[str]) -> str:
    """What follows `rebuild_command`. Installing in the checkout is left to the project's own setup, if it can."""
    setup, needs, commands = situation.setup, situation.needs, list[str]()
    for strict, lock, remedy in (ecosystem.relock for ecosystem in ECOSYSTEMS):
        if needs.stale_lock and re.search(strict, situation.script) and situation.project.exists(lock):
            commands.append(remedy)
    if setup is None or (needs.stale_lock and needs.before):
        commands += installing
    return joined(*commands, f"({setup}\n)" if setup else "")


_MIGRATION = r"(?:^|/)(?:migrations?|migrate|alembic/versions|drizzle)/(?!__init__).*\.(?!md$|json$|txt$)\w+$"
_MIGRATORS = {sign: command for ecosystem in ECOSYSTEMS for sign, command in ecosystem.migrations.items()}


def install_command(part: Part, check: str) -> str:
    used = (ecosystem.advice(part, "") for ecosystem in ECOSYSTEMS if calls(ecosystem.programs, check))
    present = (ecosystem.advice(part, "") for ecosystem in ECOSYSTEMS if any(part.glob(ecosystem.dependencies)))
    return next(filter(None, [*used, *present]), "as the project's documents say")


def is_declared(part: Part, name: str) -> bool:
    """Whether a manifest asks for it. The project's own name, and a mention in other settings, do not count."""
    package = "[-_.]".join(map(re.escape, re.split("[-_.]", name)))
    word = rf"(?:python-|py)?{package}(?:-binary)?"
    pinned = rf"""["']{word}(?:\[[\w,-]*\])? *[<>=~!;]|^ *{word} *= *["'{{]|"{word}" *: *"[\d^~*<>]"""
    listed = rf"""(?:\bgem|_dependency)[ (]*["']{word}["']|^[ \t]*{word}(?:\[[\w,-]*\])? *(?:[<>=~!]=|[<>;#]|$)"""
    start = r"""(?:dependencies|requires?|dev|tests?|testing)["']? *[=:] *\["""
    bare = rf"""{start}(?:[^\[\]]|\[[\w,-]*\]){{0,2000}}?["']{word}["'\[]"""
    texts = (part.text(path) for ecosystem in ECOSYSTEMS for path in part.glob(ecosystem.dependencies))
    return any(re.search(f"{pinned}|{listed}|{bare}", text, re.M | re.I) for text in texts)


def serving_command(part: Part) -> str | None:
    return next(filter(None, (ecosystem.serve(part) for ecosystem in ECOSYSTEMS)), None)


def commands_after(files: Files, changed: Iterable[str], added: Iterable[str]) -> list[str]:
    """What to run, from the project's root, so that its dependencies and its database fit it again."""
    installs = []
    for path in filter(files.exists, changed):
        part = Part(files, re.sub(r"(?:^|/)(?:requirements/(?=.*\.txt$))?[^/]*$", "", path))
        manifest = part.way_to(Part(files, path))
        installs += [one.advice(part, manifest) for one in ECOSYSTEMS if names_dependencies(path, [one])]
    migrations = [_migrator(files, posixpath.dirname(path)) for path in added if re.search(_MIGRATION, path)]
    return [f"({one})" if one.startswith("cd ") else one for one in dict.fromkeys([*installs, *migrations]) if one]


def _migrator(files: Files, migrations: str) -> str:
    for folder in above(migrations):
        for sign, command in _MIGRATORS.items():
            if files.exists(path := inside(folder, sign)) and not path.startswith(".."):
                return in_folder(posixpath.dirname(folder) if sign.startswith("../") else folder, command)
    return f"your tool for the new migrations in {shlex.quote(migrations)}"


class Lint(NamedTuple):
    name: str
    run: str
    tools: str = ""  # the text of all that it runs in turn


_TOOLS = {name: tool for ecosystem in ECOSYSTEMS for name, tool in ecosystem.lints.items()}
_GOAL = (
    r"(?:lint|type-?check|types?|typing|tsc|mypy|vet|clippy|build|compile|style)(?:[:_-](?:check|all|ci))?"
    r"|(?:check|test)[:_-](?:lint|types?|format|fmt|style)|(?:format|fmt|prettier)[:_-]check|lint[:_-]\w+"
)
_PURPOSE = (
    r"(?i)lint|\b(?:check\w*|type\w*|typing|build|compile\w*|format\w*|(?:go)?fmt|style|vet|clippy|validat\w+|"
    + "|".join(name for name in _TOOLS if name != "migrations")
    + r")\b"
)
_LEAVES_THE_MACHINE = (
    r"(?i)(?<![\w-])(?:deploy|publish|release|upload|push|login)|secret|token|password"
    r"|\b(?:docker|curl|wget|ssh|scp|rsync|sudo|twine|gh|aws|gcloud|kubectl|helm|terraform|vercel|netlify)\b"
)
_REWRITES_OR_WAITS = r"--(?:fix|write|watch)\b(?!-)|[:_-](?:fix|watch|staged)\b(?<!no-fix)"
_NO_LINT = (
    r"\b(?:install|sync|download|(?:npm|yarn|pnpm) (?:ci|i|add)|go get|rustup|apt(?:-get)?|pre-commit|tox|nox)\b"
    r"|\b(?:pytest|unittest|jest|vitest|mocha|rspec|phpunit|playwright|coverage|tests?(?=\s+-|\s*$|\s+\./))\b"
    r"|^(?:echo|git|yarn$|#)|GITHUB_|--version"
)


def lints_of(part: Part, tests: Sequence[str]) -> Iterator[Lint]:
    """The project's own commands first. Then each tool that it has set up, and that none of those runs."""
    own = [*_recipes(part), *_steps(part), *_local_hooks(part)]
    safe = [one for one in own if not re.search(f"{_LEAVES_THE_MACHINE}|{_REWRITES_OR_WAITS}", one.tools)]
    # Where nothing is installed and no test needs it, a lint is not worth an install.
    lacking = [e.programs for e in ECOSYSTEMS if not (e.is_installed(part) or calls(e.programs, "\n".join(tests)))]
    usable = [one for one in safe if not any(calls(programs, one.run) for programs in lacking)]
    yield from (one for at, one in enumerate(usable) if all(one.tools != other.tools for other in usable[:at]))
    hooks = {re.sub("-(?:check|jupyter)$", "", str(hook.get("id"))) for hook in _hooks(part)}
    for name, tool in _TOOLS.items():
        program = " ".join(word for word in tool.run.removeprefix("python ").split()[:2] if word[0] not in "-.")
        is_run = any(re.search(rf"\b{program}\b", one.tools) for one in usable)
        if (any(part.glob(tool.files)) or tool.is_set_up(part) or name in hooks) and not is_run:
            yield Lint(name, _with_own_tools(part, tool.run + tool.arguments(part)))


def _with_own_tools(part: Part, command: str) -> str:
    """With the project's own copies of its tools in reach."""
    program = command.split()[0]
    folders = [folder for one in ECOSYSTEMS for folder in one.tool_folders(part) if folder and part.exists(folder)]

    def launcher(name: str) -> str:
        return next(filter(None, (ecosystem.launcher(part, name) for ecosystem in ECOSYSTEMS)), name)

    if program != "make" and not re.search("[&;|\n]", command):
        own = next(filter(part.exists, (f"{folder}/{program}" for folder in folders)), None)
        return (own or launcher(program)) + command.removeprefix(program)
    if (bash := launcher("bash")) != "bash":
        return f"{bash} -eo pipefail -c {shlex.quote(command)}"
    return f'export PATH="{"".join(f"$PWD/{folder}:" for folder in folders)}$PATH"; {command}' if folders else command


def _recipes(part: Part) -> Iterator[Lint]:
    for file, recipes in RECIPES.items():
        names = [name for name in recipes.read(part.text(file)) if re.fullmatch(_GOAL, name)]
        for name in sorted(names, key=lambda name: name.startswith(("build", "compile"))):
            # Where there is a `lint`, it stands for `lint:css` and its like.
            if ":" not in name or name.partition(":")[0] not in names:
                call = f"{recipes.call(part)} {name}"
                yield Lint(call.rpartition(" run ")[2], _with_own_tools(part, call), _expanded(part, call))


def _expanded(part: Part, command: str) -> str:
    """With each recipe in place of its call, and then the shell scripts that those name."""
    unused = {one.callers: {**one.read(text)} for file, one in RECIPES.items() if (text := part.text(file))}

    def inner(recipes: dict[str, str], call: re.Match[str]) -> str:
        return recipes.pop(call[1], "").strip() or call[0]

    for callers in [*unused] * 4:
        command = re.sub(rf"(?:{callers}) +([\w:.-]+)", partial(inner, unused[callers]), command)
    files = re.findall(r"(?<![\w./-])(?:\./)?(\w[\w/-]*\.sh)\b", command)
    return f"{command}\n{part.text(*files)}".strip()


def _steps(part: Part) -> Iterator[Lint]:
    """The plain steps of each GitHub workflow that judges changes."""
    for path in sorted(part.glob(".github/workflows/*.yml .github/workflows/*.yaml")):
        workflow = load_yaml(part.text(path))
        events = str(workflow.get("on", "push"))
        is_for_pushes = "push" in events and ("tags" not in events or "branches" in events)
        judges_changes = is_for_pushes or re.search("pull_request|workflow_call", events)
        if not judges_changes or re.search(_LEAVES_THE_MACHINE, path):
            continue
        for name, job in table(workflow.get("jobs")).items():
            job = table(job)
            if "environment" not in job and not re.search(_LEAVES_THE_MACHINE, name):
                yield from _job(part, name, job, table(job.get("defaults") or workflow.get("defaults")))


def _job(part: Part, name: str, job: dict[str, Any], defaults: dict[str, Any]) -> Iterator[Lint]:
    is_lint_job = not re.search("(?i)test", name)
    for step in _tables(job.get("steps")):
        step = {**table(defaults.get("run")), **step}
        lines = map(str.strip, str(step.get("run", "")).replace("\\\n", " ").splitlines())
        command = "\n".join(line for line in lines if line and not re.search(_NO_LINT, line))
        title, variables = str(step.get("name", "")), {**table(job.get("env")), **table(step.get("env"))}
        is_plain = "${{" not in f"{step.get('run')}{step.get('working-directory')}" and "secrets." not in str(variables)
        is_binding = "true" not in (step.get("continue-on-error"), job.get("continue-on-error"))
        # A step such as "Switch the build backend" only prepares for another.
        purpose = f"{command} {re.sub('(?i)(?<= )build', '', title)} {name.replace('build', '') if is_lint_job else ''}"
        if command and is_plain and is_binding and re.search(_PURPOSE, purpose):
            folder = posixpath.normpath(str(step.get("working-directory", "."))).removeprefix(".")
            there = Part(part.files, folder) if re.fullmatch(r"\w[\w/-]*", folder) else part
            run = there.within(_with_own_tools(there, command))
            if not re.search(_LEAVES_THE_MACHINE, title):
                yield Lint(title or command, run, _expanded(there, command))


def _hooks(part: Part) -> list[dict[str, Any]]:
    repositories = _tables(load_yaml(part.text(".pre-commit-config.yaml")).get("repos"))
    hooks = (hook for repository in repositories for hook in _tables(repository.get("hooks")))
    return [hook for hook in hooks if "commit" in str(hook.get("stages", "commit")).replace("commit-msg", "")]


def _local_hooks(part: Part) -> Iterator[Lint]:
    """pre-commit itself would fetch its hooks from the network, so the project's own are run without it."""
    for hook in _hooks(part):
        if hook.get("language") in ("system", "script", "unsupported") and (entry := str(hook.get("entry", ""))):
            arguments = hook["args"] if isinstance(hook.get("args"), list) else []
            command = " ".join([entry, *(shlex.quote(str(word)) for word in arguments)])
            if re.search(_NO_LINT, command):
                continue
            if hook.get("pass_filenames") != "false":
                is_python = "python" in str([hook.get("types"), hook.get("types_or")])
                wanted = shlex.quote(str(hook.get("files", r"\.py$" if is_python else ".")))
                unwanted = shlex.quote(str(hook.get("exclude", "^$")))
                files = r"find * -type d \( -name node_modules -o -name venv \) -prune -o -type f -print0"
                command = f"{files} | grep -zP {wanted} | grep -zvP {unwanted} | xargs -0 {command}"
            yield Lint(str(hook.get("id", entry)), _with_own_tools(part, command), _expanded(part, entry))


def _tables(value: object) -> list[dict[str, Any]]:
    return [table(item) for item in value] if isinstance(value, list) else []


_LANGUAGES = [ecosystem.testing for ecosystem in ECOSYSTEMS if ecosystem.testing]
_NO_PART = r"""(?ix)[._].* | node_modules | v?env | vendor | third[_-]?party | external | deps | build | dist | target
    | docs? | (?:web)?site | examples? | samples? | demos? | templates? | bench\w* | fuzz | playground
    | tests? | spec | e2e | fixtures | testdata | .*[{$].*"""
_MOST_FOLDERS, _MOST_LINTS = 300, 20
Found = tuple[Part, Testing, str]


def checks_of(files: Files, left_out: Callable[[Sequence[str]], Collection[str]] = lambda _: ()) -> tuple[Check, ...]:
    """`left_out` picks the folders that a checkout would lack."""
    root = Part(files)
    own = [(root, language, command) for language in _LANGUAGES if (command := language.command(root))]
    parts = [*_parts(root, own)]
    absent = left_out([part.folder for part, _, _ in parts]) if parts else ()
    parts = [found for found in parts if found[0].folder not in absent]
    # make wraps the others, so it counts only where the root has no other.
    if not own and (goals := [goal for goal in ("test", "check") if goal in goals_in(root.text(*MAKEFILES))]):
        return (Check("tests", f"make {goals[0]}"),)
    own = [one for one in own if one[1].is_own(root) or all(one[1] is not language for _, language, _ in parts)]
    found = [*own, *parts]
    # Beside tested code, a manifest without tests is no reason to doubt every change.
    found = [one for one in found if len(found) == 1 or one[1].has_tests(one[0])] or own
    return tuple(Check(_name(part, language, found), part.within(run)) for part, language, run in found)


def lints_in(files: Files, tests: Sequence[Check], left_out: Callable[[Sequence[str]], Collection[str]]) -> list[Check]:
    """Of the root, and of each part that is installed on its own or has a check of its own."""
    root, marks = Part(files), frozenset.union(*(language.marks for language in _LANGUAGES))
    marked = [folder for folder, names in _folders(root).items() if names & marks]
    absent, found = left_out(marked) if marked else (), dict[str, Check]()
    for part in [root, *(Part(files, folder) for folder in marked if folder not in absent)]:
        own = [test.run for test in tests if test.run.startswith(part.within(""))]
        if part.folder and found and not (own or any(part.exists(*language.locks) for language in _LANGUAGES)):
            continue
        for lint in lints_of(part, own):
            name = one_line(f"{part.folder} {lint.name}", 34).strip()
            if name in [*OWN_NAMES, *(check.name for check in (*tests, *found.values()))]:
                name = f"{name} {len(found) + 1}"
            found.setdefault(part.within(lint.run), Check(name, part.within(lint.run), kind="lint", optional=True))
    return list(found.values())[:_MOST_LINTS]


def _name(part: Part, language: Testing, found: Sequence[Found]) -> str:
    if len(found) == 1:
        return "tests"
    is_shared = sum(other.folder == part.folder for other, _, _ in found) > 1
    is_taken = is_shared or any(part.folder == other.name for other in _LANGUAGES)
    name = f"{part.folder}:{language.name}" if part.folder and is_taken else part.folder or language.name
    return name[-40:]  # all that .hermes.md keeps


def _parts(root: Part, own: Sequence[Found]) -> Iterator[Found]:
    folders, is_tested = _folders(root), any(language.is_own(root) for _, language, _ in own)
    for language in _LANGUAGES:
        outer = [part for part, its_language, _ in own if its_language is language]
        marked = [folder for folder, names in folders.items() if language.marks & names]
        members = {one: {*language.members(Part(root.files, one))} for one in ("", *marked)}
        # Below a list of members, any other manifest is left out on purpose, unless it is installed on its own.
        listing = tuple(f"{one}/".removeprefix("/") for one in members if members[one])
        apart = {one for one in marked if not one.startswith(listing) or language.locks & folders[one]}
        for folder in sorted(apart.union(*members.values())):
            part = Part(root.files, folder)
            above = (one for one in outer if not one.folder or folder.startswith(f"{one.folder}/"))
            if any(language.covers(one, part) for one in above) or not (command := language.command(part)):
                continue
            # A binding for a language that the user has not installed is not what they work on.
            if language.has_tests(part) and (not is_tested or root.files.has_program(language.program)):
                outer.append(part)
                yield part, language, command


def _folders(root: Part) -> dict[str, set[str]]:
    """The names in each folder, two levels deep. Submodules are other projects."""
    found, level = dict[str, set[str]](), [""]
    for _ in range(2):
        inner = (
            f"{top}{name}" for top in level for name in root.files.folders(top) if not re.fullmatch(_NO_PART, name)
        )
        listed = {folder: set(root.files.names(folder)) for folder in sorted(inner)[:_MOST_FOLDERS]}
        found |= (kept := {folder: names for folder, names in listed.items() if not names & {".git", "pyvenv.cfg"}})
        level = [f"{folder}/" for folder in kept]
    return found
