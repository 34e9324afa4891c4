import codecs
import re
import subprocess
from pathlib import Path

import pytest

from hguard.rules.formats.procedure import DEFAULT_STEPS, App, Check, parse_procedure, unmatched_patterns
from hguard.rules.services import Service
from hguard.rules.text import BadFile, decode, format_duration, parse_duration, parse_size

ROOT = Path(__file__).parents[2]
CLEAN = """---
steps: [plan, 执行, 검증]
output_dir: my reports
setup: npm ci
checks:
  - name: tests
    run: pytest --junitxml={junit}
    timeout: 90s
  - true
protected: [migrations/]
stall_after: 20m
deadline: 2h
attempts: 5
---
Our way.
"""


def test_the_settings_of_an_application_are_read():
    sop = parse_procedure("""---
services:
  - Redis
  - {name: postgres, env: {DB_HOST: $PGHOST, DB_PASSWORD: }}
  - {name: search, run: "serve {port}", ready: ping, env: {SEARCH_PORT: "{port}"}}
checks:
  - {run: pytest, paths: [./backend/, "*.py"], when: Last}
app:
  run: npm run dev -- --port {port}
  pages: [/, "/find?q=a", /]
---
""")
    redis, postgres, search = sop.services
    assert redis == Service("redis")
    assert postgres.env == (("DB_HOST", "$PGHOST"), ("DB_PASSWORD", ""))
    assert search == Service("search", "serve {port}", "ping", (("SEARCH_PORT", "{port}"),))
    assert sop.checks == (Check("check-1", "pytest", paths=("backend/", "*.py"), when="last"),)
    assert sop.app == App("npm run dev -- --port {port}", ("/", "/find?q=a"))
    assert parse_procedure("---\napp: serve\n---\n").app == App("serve", ("/",))


def test_every_setting_is_read():
    sop = parse_procedure(CLEAN)
    assert (sop.body, sop.steps, sop.output_dir, sop.setup) == (
        "Our way.",
        ("plan", "执行", "검증"),
        "my reports",
        "npm ci",
    )
    assert sop.checks == (Check("tests", "pytest --junitxml={junit}", 90), Check("check-2", "true", 600))
    assert (sop.protected, sop.stall_after, sop.deadline, sop.attempts) == (("migrations/",), 1200, 7200, 5)


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        ("\n\n" + CLEAN.replace("\n", "  \n")).encode(),
        CLEAN.replace("stall_after: 20m", "Stall-After: 20 min").replace("steps", "STEPS").encode(),
        CLEAN.replace("[plan, 执行, 검증]", "Plan → 执行，검증").replace("my reports", "./my reports/").encode(),
    ],
    ids=range(8),
)
def test_the_file_reads_the_same_however_it_was_saved(saved):
    assert parse_procedure(decode(saved, ".hermes.md")) == parse_procedure(CLEAN)


@pytest.mark.parametrize("saved", [CLEAN.encode("gb18030"), "steps: [a]".encode("utf-16-le")], ids=["gb", "no mark"])
def test_other_encodings_are_not_guessed(saved):
    with pytest.raises(BadFile, match="Save the file as UTF-8"):
        decode(saved, ".hermes.md")


def test_no_checks_differs_from_checks_not_named():
    assert parse_procedure("---\nchecks: []\n---\n").checks == ()
    assert parse_procedure("---\nchecks:\n---\n").checks is None


@pytest.mark.parametrize(
    "body",
    [
        "# SOP\n- be kind\n\n## Steps\nIn order:\n\n1. Plan\n2. Build: write it\n"
        "   - small commits\n3. Ship\n\nNotes\n\n- other\n",
        "## Workflow\n- **Plan** the work\n- `build` it\n- [ ] Ship - when green\n## Rules\n- none\n",
        "## 步骤\n1. plan（计划）\n2. build：构建\n3. ship\n",
        "## Steps\n### Step 1: Plan\n- think\n### 2. Build\n### 3. Ship\n## 4 notes\n",
    ],
)
def test_steps_are_found_under_a_heading(body):
    sop = parse_procedure(body)
    assert (sop.steps, sop.names_steps) == (("plan", "build", "ship"), True)


def test_without_steps_the_defaults_hold_and_that_is_known():
    sop = parse_procedure("# Notes\n- a\n```\n## Steps\n- not these\n```\n")
    assert (sop.steps, sop.names_steps) == (DEFAULT_STEPS, False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("stal_after: 5m", 'line 3: unknown setting "stal_after". Did you mean "stall_after"?'),
        ("stall_after: 20", "line 3: stall_after"),
        ("attempts: 0", "line 3: attempts must be a whole number"),
        ("setup: again", 'line 3: "setup" is set twice'),
        ("steps: [a, A]", "cannot name a step"),
        ("steps: []", "at least one"),
        ("output_dir: ../elsewhere", "inside the project"),
        ("lend: [~/.ssh]", "cannot be set by a project"),
        ("protected: ['!.github']", "cannot leave anything out"),
        ("checks:\n  - name: a", "line 4: this check has no command"),
        ("checks: [{name: a, run: x}, {name: a, run: y}]", "two checks"),
        ("checks:\n\t- x", "line 4: this is not valid YAML"),
        ("protected: " + "[" * 5000, "nested more than 16"),
        ("attempts:\xa03\ndeadline: 1h", "no-break space"),
        ("protected: &a [*a]", "aliases"),
    ],
    ids=range(15),
)
def test_a_bad_setting_names_its_line_and_cause(settings, message):
    with pytest.raises(BadFile, match=re.escape(message)):
        parse_procedure(f"---\nsetup: x\n{settings}\n---\n")


@pytest.mark.parametrize(
    ("text", "message"), [("---\nsteps: [a]\n", "never end"), ("# Title\n---\nsteps: [a]\n---\n", "must come first")]
)
def test_misplaced_settings_are_not_taken_for_prose(text, message):
    with pytest.raises(BadFile, match=message):
        parse_procedure(text)


def test_durations_and_sizes():
    written = ["90s", "20 min", "1h 30m", "1.5 Hours", "20分钟", "３분"]
    assert [parse_duration(text) for text in written] == [90, 1200, 5400, 5400, 1200, 180]
    assert [format_duration(seconds) for seconds in (0.25, 90, 1200, 5430)] == ["0.2s", "1m 30s", "20m", "1h 30m"]
    assert parse_size("1.5 GiB") == 3 * 2**29
    for bad in ("20", "0s", "-5m", "5 parsecs", "1,5h"):
        with pytest.raises(ValueError, match="not a duration"):
            parse_duration(bad)


def test_our_soul_has_17_marked_rules_with_the_three_fixed_numbers():
    text = (ROOT / "SOUL.md").read_text()
    marked = re.findall(r"^(\d+)\. \[(?:enforced|asked)\] (.*)", text, re.M)
    rules = {int(number): rule for number, rule in marked}
    assert list(rules) == list(range(1, 18))
    assert "workflow" in rules[1] and "hguard done" in rules[3] and "unfinished task" in rules[8]
    assert parse_procedure((ROOT / ".hermes.md").read_text()).steps == DEFAULT_STEPS


@pytest.mark.parametrize("setting", ["checks: true", "checks: No", "protected: migrations/, docs/"])
def test_a_setting_that_would_silently_guard_nothing_is_refused(setting):
    with pytest.raises(BadFile, match=r"line 2: .*\["):
        parse_procedure(f"---\n{setting}\n---\n")


MISREAD = [
    ("checks:\n  - run: ! grep -q TODO calc.py", "line 3: YAML takes a leading ! for a tag"),
    ("checks: [!!str pytest]", "for a tag"),
    ("protected: [!docs/ ]", "for a tag"),
    ("setup: &first make", "anchors"),
    ('checks:\n  - grep -q "step #2" NEWS', "cuts this command short"),
    ("setup: grep -c #include a.c", "cuts this command short"),
    ("checks:\n  - ruff check .\n    pytest", "line 3: YAML would join these lines"),
    ("checks: >\n  ruff check .\n  .venv/bin/pytest", "would join"),
    ("setup: make \\\n  --jobs 2", "would join"),
    ("checks: |\n  ! grep -q TODO a.py\n  pytest", "unless it is the last"),
    ("checks: grep -q “TODO” a.py", "left double quotation mark"),
    ("checks: pytest —strict", "em dash"),
    ("checks: pytest\xa0-q", "no-break space"),
    ("checks: \"grep '\\bTODO' a.py\"", "reads a backslash as an escape"),
    ("checks: [ -f a.py ]", "this is no command"),
    ("checks:\n  -pytest", "this is no command"),
    ("checks: '# pytest'", "this is no command"),
    ("checks: pytest --junitxml={JUNIT}", "{junit}, exactly so"),
    ("protected: [“migrations/”]", "left double quotation mark"),
    ("protected: [.\\migrations]", "never a backslash"),
    ('protected: ["db\\new"]', "backslash escape"),
    ("protected: [migrations/，docs/]", "fullwidth comma"),
    ("protected: migrations/、docs/", "ideographic comma"),
    ("protected: migrations/ docs/", "stands alone"),
    ("protected: [a.py b.py]", "stands alone"),
    ("protected: a/,b/", "stands alone"),
    ("protected:\n  migrations\n  docs", "stands alone"),
    ("protected: |\n  migrations\n  docs", "a line break"),
    ("protected:\n  -migrations/", "a space after the dash"),
    ("protected: '*.{js,ts}'", "no braces"),
    ("protected: ['^db/.*$']", "no regular expression"),
    ("protected: ['#secrets']", "can match nothing"),
    ("protected: ['[abc']", "can match nothing"),
    ("protected: [./]", "must be text|can match nothing"),
    ("protected: [../sibling/]", "inside the project"),
    ("protected: [~/app/db/]", "inside the project"),
    ("protected: ['" + "*a" * 30 + "b']", "at most three stars"),
    ("protected: ['" + "*" * 30 + "b']", "at most three stars"),
    ("protected: ['" + "**/a/" * 10 + "b']", "at most three stars"),
    ("output_dir: “reports”", "quotation mark"),
    ("output_dir: C:\\reports", "inside the project"),
    ("output_dir: a, b", "one folder"),
    ("steps: plan execute verify", "commas between them"),
    ("steps: 4", "commas between them"),
    ("title: Ours\nchekcs: [pytest]", 'Did you mean "checks"'),
    ("title: Ours\nprotect: [db/]", 'Did you mean "protected"'),
    ("test: pytest", "unknown setting"),
    ("hguard:\n  checks: [pytest]", "unknown setting"),
    ("network: none", "cannot be set by a project"),
    ("checks = ['pytest']", "with a space after the colon"),
    ("checks：pytest", "with a space after the colon"),
    ("checks:pytest", "with a space after the colon"),
    ("checks: [{run: a, paths: backend/ frontend/}]", "a check's path .* stands alone"),
    ("checks: [{run: a, when: first}]", "Choose from: last"),
    ("services: [postgresql]", 'Did you mean "postgres"'),
    ("services: postgres redis", "one word"),
    ("services: [redis, Redis]", "two services"),
    ("services: [{run: memcached}]", "no name"),
    ("services: [{name: redis, image: redis}]", "unknown service setting"),
    ("services: [{name: redis, env: [A=b]}]", "each variable a line"),
    ("services: [{name: redis, env: {A-B: c}}]", "only letters"),
    ("services: [{name: redis, env: {A: {port}}}]", "in quotes"),
    ("app: {pages: [/]}", "no command"),
    ("app: {run: serve, pages: [settings]}", "a page is a path"),
    ("app: {run: serve, pages: [//example.com]}", "a page is a path"),
    ("app: {run: serve, pages: / /settings}", "a page is a path"),
]


@pytest.mark.parametrize(("settings", "message"), MISREAD, ids=range(len(MISREAD)))
def test_a_setting_never_silently_means_something_else(settings, message):
    with pytest.raises(BadFile, match=message):
        parse_procedure(f"---\n{settings}\n---\n")


@pytest.mark.parametrize(
    ("written", "command"),
    [
        ("'! grep -q TODO a.py'", "! grep -q TODO a.py"),
        ("pytest -q   # it's quick", "pytest -q"),
        ("grep -q '“a”' a.py", "grep -q '“a”' a.py"),
        ("grep '\\bTODO' a.py", "grep '\\bTODO' a.py"),
        (">-\n  pytest\n  tests/unit\n  --strict &&\n  make", "pytest tests/unit --strict && make"),
        ('"make \\\n  all"', "make all"),
        ("|\n  ruff check .\n  pytest", "ruff check .\npytest"),
    ],
)
def test_a_command_is_kept_as_typed(written, command):
    assert parse_procedure(f"---\nchecks: {written}\n---\n").checks[0].run == command


@pytest.mark.parametrize("commands", ["['false', 'true || true']", "['true # first', 'false']"])
def test_each_setup_command_must_pass(commands):
    setup = parse_procedure(f"---\nsetup: {commands}\n---\n").setup
    assert subprocess.run(["sh", "-ec", setup], check=False).returncode == 1


def test_honest_patterns_are_kept_and_those_that_match_nothing_are_named():
    patterns = ("DB/", "my reports/", "**/fixtures/**/*.test.*", "/Makefile", "*.[ch]", "migration/", "/sql", "db docs")
    assert parse_procedure(f"---\nprotected: {list(patterns)}\n---\n").protected == patterns
    paths = ["db/sql/1.sql", "my reports/", "a/fixtures/b/c.test.js", "Makefile", "src/a.c", "migrations/1.py"]
    assert unmatched_patterns(patterns, paths) == ["migration/", "/sql", "db docs"]


@pytest.mark.parametrize(
    "text",
    [
        "checks: [pytest]\n---\nOur way.\n",
        "protected: [db/]\n",
        "Protected: [db/]\n",
        "  checks:\n    - pytest\n",
        "title: Ours\nchecks:\n  - pytest\n---\n",
        "# Ours\n\nchecks:\n  - run: pytest\n",
        "```yaml\n---\nchecks: [pytest]\n---\n```\n",
        "+++\nchecks = ['pytest']\n+++\n",
        "—\nattempts: 5\n—\n",
        "----\nstall-after: 5m\n----\n",
        "---\nsteps: [a]\n---\nprotected: [db/]\n",
        "Our way.\n\n---\nSetup: make\n---\n",
        "protcted: [db/]\n",
    ],
)
def test_settings_outside_the_front_matter_are_refused(text):
    with pytest.raises(BadFile, match=r'line \d: the settings must come first, between two lines "---"'):
        parse_procedure(text)


@pytest.mark.parametrize(
    "text",
    [
        "## Workflow\n- Before you change anything in the billing folder read the design notes first\n- Test\n",
        "## Workflow\n- Run tests before committing\n- Keep commits small\n",
        "## Workflow\n- **Branches**: one for each feature\n- **Commits**: short subjects\n",
        "## Workflow\n1. Always ask first\n2. Never push\n",
        "## Workflow\n- Run `make`\n- Run `make`\n",
        "## 工作流程\n- 提交之前一定要先运行全部测试\n- 不要修改生成的文件\n",
        "## Next steps\n1. Add search\n2. Add export\n## Release workflow\n1. Tag\n2. Publish\n",
        "---\n# Our app\n\nIt keeps notes.\n",
        "---\n# Our app\n\nIt keeps notes.\nSetup: see the wiki.\n\n---\nMore.\n",
        "# Our app\n\nSetup: see the wiki\n\nSteps:\n1. Clone it\n\ndeadline: Friday\n\n---\nChecks: we have none\n",
        "Our CI has these\nsteps: lint and test.\n\n```yaml\nsteps:\n  - run: make\n```\n",
    ],
)
def test_notes_for_another_purpose_leave_the_defaults(text):
    assert parse_procedure(text) == parse_procedure("")._replace(body=text.strip())


def test_keys_that_describe_the_file_are_named_and_stop_nothing():
    sop = parse_procedure("---\ntitle: Ours\ndescription: Use when: in doubt\nmodel: x\nproject: &a\n---\nOur way.\n")
    assert (sop.body, sop.steps, sop.names_steps) == ("Our way.", DEFAULT_STEPS, False)
    assert sop.notices[0].endswith("have no effect: title, description, model, project.")
    sop = parse_procedure("---\ntitle: Ours\nattempts: 5\n---\n")
    assert sop.attempts == 5 and sop.notices[0].endswith("no effect: title.")
