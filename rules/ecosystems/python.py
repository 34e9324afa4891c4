"""Python, with pytest, pip and uv."""

import json
import posixpath
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Sequence
from urllib.parse import unquote

from .base import Ecosystem, Edit, Files, Needs, Setup
from .grammar import Grammar, types
from .manifests import UNREADABLE, load_toml, merge_lines, merge_toml, names_source
from .probes import Body, Probes, Way, as_comment

_PYTEST_SIGNS = """pytest.ini conftest.py test_*.py *_test.py tests/**/test_*.py tests/**/*_test.py test/**/test_*.py
    */tests/test_*.py src/*/tests/test_*.py"""
_HARNESS_KEYS = """build-system project.entry-points.pytest11 project.scripts.pytest project.scripts.python
    tool.pytest tool.coverage tool.tox tool.ruff tool.mypy tool.pyright tool.pylint tool.poe tool.uv
    tool.black tool.isort tool.hatch.envs tool.hatch.build.hooks tool.setuptools.cmdclass tool.pdm.scripts
    tool.pdm.source tool.poetry.source tool.poetry.plugins tool.poetry.build"""
_REQUIREMENTS = r"(?:requirements[^/]*|constraints[^/]*|requirements/[^/]+)\.txt"
_RUNNERS = "pytest _pytest py pluggy iniconfig packaging pygments coverage pip setuptools sitecustomize usercustomize"
_ROOT_SIGNS = ("pyproject.toml", "setup.py", "manage.py", "requirements.txt", "pytest.ini")


def _detect(files: Files) -> str | None:
    configured = any("pytest" in files.text(name) for name in ("pyproject.toml", "setup.cfg", "tox.ini"))
    if not configured and not any(any(files.glob(pattern)) for pattern in _PYTEST_SIGNS.split()):
        return None
    venv = next(iter(_venvs(files, (".venv", "venv"))), None)
    python = "uv run python" if files.exists("uv.lock") else f"{venv}/bin/python" if venv else "python3"
    return f"{python} -m pytest --junitxml={{junit}}"


def _shadows_runner(path: str, is_link: bool, base_paths: Collection[str], installed: Collection[str]) -> bool:
    """A new module that would be imported in place of an installed or standard one."""
    path += "/__init__.py" if is_link and "." not in posixpath.basename(path) else ""
    module = re.fullmatch(r"((?:[^/]+/)*?)(\w+)(?:\.py|\.[\w.-]*so|/__(?:init|main)__\.py)", path)
    if not module:
        return False
    folder, name = module.groups()
    if f"{folder}{name}.py" in base_paths or f"{folder}{name}/__init__.py" in base_paths:
        return False
    # A check may start in any of a monorepo's projects.
    project = re.sub(r"(?<![^/])src/$", "", folder)
    if project and f"{folder}__init__.py" in base_paths:
        return False
    if project and not any(project + sign in base_paths for sign in _ROOT_SIGNS):
        return name in ("pytest", "unittest")
    return name in _RUNNERS.split() or name in sys.stdlib_module_names or name in installed


def new_requirements(path: str, base: bytes | None, changed: bytes | None) -> list[str]:
    """The packages that the changed manifest asks for and the base's did not."""
    known = _requirements(path, base)
    return [requirement for requirement in _requirements(path, changed) if requirement not in known]


def _requirements(path: str, content: bytes | None) -> list[str]:
    try:
        if path.endswith(".txt"):
            text = (content or b"").decode("utf-8-sig")
            lines = (re.sub(r"(?:^|\s)(?:#|--hash|\\$).*", "", line).strip() for line in text.splitlines())
            return [line for line in lines if line and not line.startswith("-")]
        manifest = load_toml(content) if path == "pyproject.toml" else {}
        project = manifest.get("project", {})
        groups = [*project.get("optional-dependencies", {}).values(), *manifest.get("dependency-groups", {}).values()]
        return [item for group in (project.get("dependencies", []), *groups) for item in group if isinstance(item, str)]
    except UNREADABLE:
        return []


def _needs(needs: Needs, names: Collection[str], manifests: Sequence[Edit]) -> Needs:
    new = [requirement for edit in manifests for requirement in new_requirements(*edit)]
    return needs._replace(python=bool(new) or "uv.lock" in names, new_requirements=new)


def _rebuild(setup: Setup) -> list[str]:
    return [
        f"{_pip_install(setup.root, venv)} --no-deps --force-reinstall {'-e ' * editable}{shlex.quote(f'./{package}')}"
        for venv in _venvs(setup.root, setup.ignored)
        for package, editable in _built_from_the_project(setup.root, venv, setup.ignored)
        if not (editable and setup.named)
    ]


def _built_from_the_project(root: Files, venv: str, ignored: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Installed folders of the project, and whether with -e, of which the checks would get an old build or none."""
    for record in root.glob("lib/*/site-packages/*.dist-info/direct_url.json", venv):
        try:
            origin = json.loads(root.text(record))
            source = posixpath.normpath(unquote(origin["url"].removeprefix("file://"))) + "/"
            editable = bool(origin["dir_info"].get("editable"))
        except (KeyError, *UNREADABLE):
            continue
        folder = source.removeprefix(posixpath.join(root.location, ""))
        # setuptools leaves compiled modules among the sources; maturin and scikit-build may install them.
        is_compiled = any(path.endswith(".so") and path.startswith(folder) for path in ignored)
        if folder != source and (
            not editable or is_compiled or ".so," in root.text(f"{posixpath.dirname(record)}/RECORD")
        ):
            yield posixpath.normpath(folder), editable


def _install(setup: Setup) -> list[str]:
    venvs, needs = _venvs(setup.root, setup.ignored), setup.needs
    if setup.checkout.exists("uv.lock") and setup.root.exists("uv.lock"):
        syncs_itself = all(check.startswith("uv run") for check in setup.checks)
        return ["uv sync --inexact"] if needs.python or not (venvs or syncs_itself) else []
    install = _pip_install(setup.root, venvs[0]) if venvs else "PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install"
    return [f"{install} -- {shlex.join(needs.new_requirements)}"] if needs.new_requirements else []


def _pip_install(root: Files, venv: str) -> str:
    python = shlex.quote(f"{venv}/bin/python")
    # Isolated, so that a pip.py in the commit is not what runs.
    return f"{python} -I -m pip install" if root.exists(f"{venv}/bin/pip") else f"uv pip install --python {python}"


def _venvs(files: Files, folders: Sequence[str]) -> list[str]:
    return [folder for folder in folders if files.exists(f"{folder}/pyvenv.cfg")]


def _rewrite(body: Body, way: Way) -> str | None:
    if way == "raise" or (way == "old" and body.old is None):
        return None
    if not body.is_block:
        return f"(({body.old if way == 'old' else None}) if {int(way != 'same')} > 0 else ({body.text}))"
    is_inline = bool(body.lead.strip())
    line = "\n" + (re.split(r"\S", body.lead)[0] + "    " if is_inline else body.lead)
    if way == "old" and not (body.old_lead.strip() or body.old_lead == line[1:]):
        return None
    guard = {"old": f"{body.old}{line}return", "empty": "if 1 > 0: return", "same": "if 0 > 1: return"}[way]
    guard += "\n" + as_comment(body.old, f"{line[1:]}#") if way == "same" else ""
    cut = 0 if is_inline else body.docstring
    return f"{body.text[:cut]}{line}{guard}{line}{body.text[cut:]}"


def _test(host: str, name: str, fails: bool) -> str:
    statement = f'{"raise AssertionError" if fails else "str"}("{name}")'
    if "TestCase" not in host:
        return f"\n\ndef test_{name}() -> None:\n    {statement}\n"
    header = f'class Test{name.title()}(__import__("unittest").TestCase):'
    return f"\n\n{header}\n    def test_{name}(self) -> None:\n        {statement}\n"


def _load(path: str) -> object:
    import tree_sitter_python

    return tree_sitter_python.language()


_GRAMMAR = Grammar(
    _load,
    comments=types("comment"),
    strings=types("string"),
    numbers=types("integer float"),
    constants=types("true false none ellipsis"),
    lists=types("list tuple set expression_list"),
    maps=types("dictionary"),
    pairs=types("pair"),
    names=types("identifier"),
    calls=types("call"),
    imports=types("import_statement import_from_statement future_import_statement"),
    assignments=types("assignment augmented_assignment named_expression"),
    subscripts=types("subscript"),
    conditionals=types("if_statement elif_clause conditional_expression if_clause"),
    switches=types("match_statement"),
    cases=types("case_clause"),
    loops=types("for_statement while_statement for_in_clause"),
    comparisons=types("comparison_operator"),
    comparators=types("== != <> < <= > >= in is") | {"not in", "is not"},
    returns=types("return_statement yield"),
    functions=types("function_definition lambda"),
    asserting_calls=r"(?:.*\.)?_?assert\w*|(?:self|pytest)\.fail\w*|(?:pytest\.)?(?:raises|warns|deprecated_call)",
    assertions=types("assert_statement"),
    raises=types("raise_statement"),
    tries=types("try_statement"),
    catches=types("except_clause"),
    scopes={"class_definition": "name"},
    bindings={"assignment": ("left", "right")},
    wrappers=types("parenthesized_expression"),
    marks=types("decorator"),
    test_names=r"test\w*",
    helper_marks=r"@(?:\w+\.)*(?:fixture|property)\b.*",
    punctuation=types("( ) ; line_continuation"),
    punctuated=types("subscript tuple_pattern pattern_list"),
    groups=types("parenthesized_expression tuple_pattern"),
    synonyms={"expression_list": "tuple", "pattern_list": "tuple_pattern"},
    verbatim=types("format_specifier"),
    interpolations=types("interpolation"),
    has_docstrings=True,
)

_PROBES = Probes(
    _rewrite,
    _test,
    test_files=r"(?:.*/)?(?:test_[^/]*|[^/]*_test)\.py",
    linters="ruff|flake8|pyflakes|pylint|mypy|pyright|black|isort|pycodestyle|pydocstyle|bandit|vulture|pre-commit",
    keep_going=(
        r"\bpytest (?:[\w./=:-]+ +)*--junit-?xml[= ]\{junit\}(?: -[qvx]+| --maxfail=\d+)*(?!\S)",
        "--maxfail=0",
    ),
)

ECOSYSTEM = Ecosystem(
    "pytest",
    _detect,
    suffixes=(".py",),
    tests="test_*.* *_tests.* tests.*",
    harness="""conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py setup.cfg setup.py
        .coveragerc sitecustomize.py usercustomize.py *.pth *.pyc *.dist-info/ *.egg-info/ hatch_build.py uv.toml
        pip.conf .python-version ruff.toml .ruff.toml .flake8 mypy.ini .mypy.ini pyrightconfig.json .pylintrc""",
    grammar=_GRAMMAR,
    probes=_PROBES,
    manifests={
        r"pyproject\.toml": lambda base, changed: merge_toml(base, changed, _HARNESS_KEYS),
        _REQUIREMENTS: lambda base, changed: merge_lines(base, changed, lambda line: names_source(line.split("#")[0])),
    },
    lock_files=("uv.lock", "poetry.lock"),
    is_product=lambda path, base: path.endswith("/setup.py") and f"{posixpath.dirname(path)}/__init__.py" in base,
    shadows_runner=_shadows_runner,
    needs=_needs,
    rebuild=_rebuild,
    install=_install,
    relock=[("uv.lock", r"\buv (?:.*--locked|lock --check)\b", "uv lock")],
)
