import re

from support.shell_project import DONE, add, shell_project

HEAVY = {"rich", "pyte", "requests", "apprise", "h11", "markdown_it"}


def test_the_everyday_commands_load_no_heavy_library(scratch):
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    results = {"run": shell_project(scratch).run(f"{add('a')}; {DONE}", "--plain", env=env, expect=0)}
    for line in ("status", "status T-001", "log T-001"):
        results[line] = scratch.hguard(*line.split(), env=env, expect=0)
    loaded = {line: set(re.findall(r"(?m)^import time:.*\| +(\w+)", result.stderr)) for line, result in results.items()}
    assert "supervisor.keys.proxy" not in results["run"].stderr
    assert all("click" in names for names in loaded.values())
    assert {line: names & HEAVY for line, names in loaded.items()} == {line: set() for line in results}
