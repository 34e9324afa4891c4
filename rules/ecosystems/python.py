"""Python, with pytest, pip and uv."""

import posixpath
import re
import sys
from collections.abc import Collection

from .base import Ecosystem
from .grammar import Grammar, types
from .installing.python import rebuild
from .manifests import merge_lines, merge_toml, names_source
from .probes import Body, Probes, Way, as_comment

_HARNESS_KEYS = """build-system project.entry-points.pytest11 project.scripts.pytest project.scripts.python
    tool.pytest tool.coverage tool.tox tool.ruff tool.mypy tool.pyright tool.pylint tool.poe tool.uv
    tool.black tool.isort tool.hatch.envs tool.hatch.build.hooks tool.setuptools.cmdclass tool.pdm.scripts
    tool.pdm.source tool.poetry.source tool.poetry.plugins tool.poetry.build"""
_REQUIREMENTS = r"(?:requirements[^/]*|constraints[^/]*|requirements/[^/]+)\.txt"
_RUNNERS = "pytest _pytest py pluggy iniconfig packaging pygments coverage pip setuptools sitecustomize usercustomize"
_ROOT_SIGNS = ("pyproject.toml", "setup.py", "manage.py", "requirements.txt", "pytest.ini")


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
    suffixes=(".py",),
    tests="test_*.* *_tests.* tests.*",
    harness="""conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py setup.cfg
        setup.py .coveragerc sitecustomize.py usercustomize.py *.pth *.pyc *.dist-info/ *.egg-info/ hatch_build.py
        uv.toml pip.conf .python-version ruff.toml .ruff.toml .flake8 mypy.ini .mypy.ini pyrightconfig.json
        .pylintrc""",
    grammar=_GRAMMAR,
    probes=_PROBES,
    manifests={
        r"pyproject\.toml": lambda base, changed: merge_toml(base, changed, _HARNESS_KEYS),
        _REQUIREMENTS: lambda base, changed: merge_lines(base, changed, lambda line: names_source(line.split("#")[0])),
    },
    lock_files=("uv.lock", "poetry.lock"),
    is_product=lambda path, base: path.endswith("/setup.py") and f"{posixpath.dirname(path)}/__init__.py" in base,
    shadows_runner=_shadows_runner,
    rebuild=rebuild,
    relock=[("uv.lock", r"\buv (?:.*--locked|lock --check)\b", "uv lock")],
)
