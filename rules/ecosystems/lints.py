"""What a project demands beside its tests: its linters, type checkers and build.

Each runs in the sandbox, and is left out where it fails on the base. So a wrong guess costs a run, and no verdict.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import ECOSYSTEMS, javascript, python
from .base import Part
from .manifests import load_yaml, table
from .others import MAKEFILES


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


def lints_of(part: Part, may_use_node: bool) -> Iterator[Lint]:
    """The project's own commands first. Then each tool that it has set up, and that none of those runs."""
    own = [*(_scripts(part) if may_use_node else ()), *_goals(part), *_steps(part), *_local_hooks(part)]
    safe = [one for one in own if not re.search(f"{_LEAVES_THE_MACHINE}|{_REWRITES_OR_WAITS}", one.tools)]
    usable = [one for one in safe if may_use_node or not re.search(r"\b(?:npm|npx|pnpm|yarn|bun|node)\b", one.run)]
    yield from (one for at, one in enumerate(usable) if all(one.tools != other.tools for other in usable[:at]))
    hooks = {re.sub("-(?:check|jupyter)$", "", str(hook.get("id"))) for hook in _hooks(part)}
    for name, tool in _TOOLS.items():
        is_run = any(re.search(_start(tool.run), one.tools) for one in usable)
        if (any(part.glob(tool.files)) or tool.is_set_up(part) or name in hooks) and not is_run:
            yield Lint(name, _installed(part, tool.run + tool.arguments(part)))


def _start(command: str) -> str:
    """A pattern for its program, with the subcommand."""
    return r"\b" + " ".join(word for word in command.removeprefix("python ").split()[:2] if word[0] not in "-.") + r"\b"


def _installed(part: Part, command: str) -> str:
    """With the project's own copies of its tools in reach."""
    program, interpreter = command.split()[0], python.interpreter(part)
    if command.startswith("python manage.py "):
        return interpreter + command.removeprefix("python")
    folders = [f"{up}node_modules/.bin" for up in part.ups] + [posixpath.dirname(interpreter)]
    folders = [folder for folder in folders if folder and part.exists(folder)]
    if "\n" not in command and program != "make" and not re.search("[&;|]", command):
        if own := next((folder for folder in folders if part.exists(f"{folder}/{program}")), None):
            return f"{own}/{command}"
        is_pythons = re.fullmatch("python3?", program) or program in part.text("uv.lock", "poetry.lock", "Pipfile")
        return interpreter.removesuffix("python") + command if " run " in interpreter and is_pythons else command
    if " run " in interpreter:
        return f"{interpreter.removesuffix('python')}bash -eo pipefail -c {shlex.quote(command)}"
    return f'export PATH="{"".join(f"$PWD/{folder}:" for folder in folders)}$PATH"; {command}' if folders else command


def _scripts(part: Part) -> Iterator[Lint]:
    names = [name for name in javascript.scripts_of(part) if re.fullmatch(_GOAL, name)]
    for name in sorted(names, key=lambda name: name.startswith(("build", "compile"))):
        # Where there is a `lint`, it stands for `lint:css` and its like.
        if ":" not in name or name.partition(":")[0] not in names:
            yield Lint(name, f"{javascript.runner_of(part)} run {name}", _expanded(part, f"npm run {name}"))


def _goals(part: Part) -> Iterator[Lint]:
    for name in _recipes(part):
        if re.fullmatch(_GOAL, name):
            yield Lint(f"make {name}", _installed(part, f"make {name}"), _expanded(part, f"make {name}"))


def _recipes(part: Part) -> dict[str, str]:
    """Each goal of the Makefile, with those that it needs and its commands."""
    text = part.text(*MAKEFILES)
    found = re.findall(r"(?m)^([\w-]+) *:(?!=)([^#\n]*).*((?:\n\t.*)*)", text)
    return {name: "".join(f"make {goal}\n" for goal in needs.split()) + commands for name, needs, commands in found}


def _expanded(part: Part, command: str) -> str:
    """With each package script and goal in place of its call, and then the shell scripts that those name."""
    scripts, recipes, seen = javascript.scripts_of(part), _recipes(part), set[str]()

    def inner(call: re.Match[str]) -> str:
        name = call[2]
        parts = [recipes.get(name)] if call[1] == "make" else [scripts.get(f"{at}{name}") for at in ("pre", "", "post")]
        if call[0] in seen or not any(parts):
            return call[0]
        seen.add(call[0])
        return "\n".join(str(text).strip() for text in parts if text)

    for _ in range(4):
        command = re.sub(r"(make|(?:npm|pnpm|yarn|bun)(?: run)?|\$\(MAKE\)) +([\w:.-]+)", inner, command)
    files = re.findall(r"(?<![\w./-])(?:\./)?(\w[\w/-]*\.sh)\b", command)
    return f"{command}\n{part.text(*files)}".strip()


def _steps(part: Part) -> Iterator[Lint]:
    """The plain steps of each GitHub workflow that judges changes."""
    for path in sorted(part.glob(".github/workflows/*.yml .github/workflows/*.yaml")):
        workflow = load_yaml(part.text(path))
        events = str(workflow.get("on", "push"))
        is_for_pushes = "push" in events and ("tags" not in events or "branches" in events)
        if not (is_for_pushes or re.search("pull_request|workflow_call", events)) or re.search(
            _LEAVES_THE_MACHINE, path
        ):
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
            run = there.within(_installed(there, command))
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
            yield Lint(str(hook.get("id", entry)), _installed(part, command), _expanded(part, entry))


def _tables(value: object) -> list[dict[str, Any]]:
    return [table(item) for item in value] if isinstance(value, list) else []
