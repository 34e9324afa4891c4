"""`hguard init`."""

import json
import os
from pathlib import Path
from textwrap import indent

import click
import yaml

from ...rules.formats.procedure import DEFAULT_STEPS, Check
from ...rules.record import unlinted
from ..settings.detect import detect_checks
from ..settings.rulebook import default_procedure, default_soul
from .shared import current_project, json_flag, print_json

_NO_CHECKS = """\
# No test command was found. Until there is a check, finished work needs your review.
# checks:
#   - name: tests
#     run: make test
# For work that has no tests, such as a report, write "checks: []" and name its output_dir."""
_SCRIPT = '''\
#!/usr/bin/env python3
"""{usage}

A thin way to hguard, which does the work. Set HGUARD to its path if it is not on PATH.
"""

import os
import shutil
import sys

arguments = sys.argv[1:] or ["{default}"]
if arguments[0] not in {commands}:
    sys.exit(__doc__)
program = shutil.which(os.environ.get("HGUARD", "hguard")) or shutil.which(os.path.expanduser("~/.local/bin/hguard"))
if not program:
    sys.exit("hguard was not found. Put it on PATH, or set HGUARD to its path.")
os.execv(program, [program, *arguments])
'''


@click.command()
@click.option("--scripts", is_flag=True, help="Also write scripts/check_completion.py and scripts/send_alert.py.")
@json_flag
def init(scripts: bool, as_json: bool) -> None:
    """Write SOUL.md and .hermes.md, with the tests, linters and build that are found.

    Nothing is overwritten. hguard run works without this step, on the same defaults.

    \b
    Examples:
      hguard init
      hguard init --scripts       for rules and cron jobs that call those scripts
    """
    root = current_project(create=True).root
    checks = detect_checks(root)
    files = {
        "SOUL.md": unlinted(default_soul()),
        ".hermes.md": f"---\n{_settings(checks)}\n---\n\n{unlinted(default_procedure())}",
    }
    if scripts:
        files["scripts/check_completion.py"] = _script("check_completion.py", ["status", "advance", "done"])
        files["scripts/send_alert.py"] = _script("send_alert.py", ["check"])
    written = [name for name, text in files.items() if _write_new(root / name, text)]
    if as_json:
        kept = [name for name in files if name not in written]
        print_json({"written": written, "kept": kept, "checks": [check.run for check in checks]})
        return
    for name in files:
        click.echo(f"Wrote {name}" if name in written else f"Kept your {name}")
    if ".hermes.md" in written:
        click.echo("\n".join(f"Check: {check.run}" for check in checks) or "No test command was found: see .hermes.md.")
    click.echo('Next: hguard run "TASK"')


def _settings(checks: tuple[Check, ...]) -> str:
    lint, tests = {"kind": "lint", "optional": True}, {"timeout": "10m"}
    listed = [{"name": check.name, "run": check.run, **(lint if check.optional else tests)} for check in checks]
    text = indent(yaml.safe_dump(listed, sort_keys=False, allow_unicode=True, width=1 << 20), "  ")
    return f"steps: [{', '.join(DEFAULT_STEPS)}]\n" + (f"checks:\n{text.rstrip()}" if checks else _NO_CHECKS)


def _script(name: str, commands: list[str]) -> str:
    usage = f"Usage: {name} {' | '.join(commands)}"
    return _SCRIPT.format(usage=usage, default=commands[0], commands=json.dumps(commands))


def _write_new(path: Path, text: str) -> bool:
    if os.path.lexists(path):
        return False
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, "utf-8")
    if text.startswith("#!"):
        path.chmod(0o755)
    return True
