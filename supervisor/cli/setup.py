"""The commands that set a project and a machine up: `init` and `doctor`."""

import json
import os
from pathlib import Path
from textwrap import indent
from typing import Any

import click
import yaml

from ...rules.ecosystems.base import Part
from ...rules.ecosystems.commands import serving_command
from ...rules.formats.procedure import DEFAULT_STEPS, Check
from ...rules.services import Service, variables_of
from ...rules.text import counted, plain, unlinted
from ..base.errors import MachineError
from ..base.files import write_atomically
from ..doctor.examination import Examination
from ..settings.options import Options, load_config
from ..settings.rulebook import Folder, default_procedure, detect_checks, detect_services, shipped_text
from ..verifier.serving import Browser
from .shared import ByTopic, current_project, json_flag, owned_root, print_json, setting_flags

_NO_CHECKS = """\
# No test command was found. Until there is a check, finished work needs your review.
# checks:
#   - name: tests
#     run: make test
# For work that has no tests, such as a report, write "checks: []" and name its output_dir."""
_SERVICES = """\
# Each agent and each check gets new ones. They set {}.
# If the project reads other variables, write for example: {{name: postgres, env: {{DB_HOST: $PGHOST}}}}
"""
_SCRIPTS = {"check_completion.py": ["status", "advance", "done"], "send_alert.py": ["check"]}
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
_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command()
@click.option("--scripts", is_flag=True, help="Also write scripts/check_completion.py and scripts/send_alert.py.")
@json_flag
def init(scripts: bool, as_json: bool) -> None:
    """Write SOUL.md and .hermes.md, with the tests, linters, build and services that are found.

    Nothing is overwritten. hguard run works without this step, on the same defaults.

    Examples:
      hguard init
      hguard init --scripts       for rules and cron jobs that call those scripts
    """
    root = current_project(create=True).root
    checks, app, services = detect_checks(root), _app(root), detect_services(root)
    files = {
        "SOUL.md": unlinted(shipped_text("SOUL.md")),
        ".hermes.md": f"---\n{_services(services)}{_settings(checks)}\n{app}---\n\n{unlinted(default_procedure())}",
    }
    for name, commands in _SCRIPTS.items() if scripts else ():
        usage = f"Usage: {name} {' | '.join(commands)}"
        files[f"scripts/{name}"] = _SCRIPT.format(usage=usage, default=commands[0], commands=json.dumps(commands))
    written = [name for name in files if not os.path.lexists(root / name)]
    for name in written:
        (root / name).parent.mkdir(exist_ok=True)
        write_atomically(root / name, files[name].encode(), 0o777 if name.endswith(".py") else 0o666)  # less the umask
    if as_json:
        kept = [name for name in files if name not in written]
        print_json({"written": written, "kept": kept, "checks": [check.run for check in checks]})
        return
    for name in files:
        click.echo(f"Wrote {name}" if name in written else f"Kept your {name}")
    if ".hermes.md" in written:
        click.echo("\n".join(f"Check: {check.run}" for check in checks) or "No test command was found: see .hermes.md.")
        for service in services:
            click.echo(f"Service: {service.name}. See .hermes.md for the variables that it sets.")
        if app:
            click.echo("App: see .hermes.md, and list there the pages that hguard is to open.")
    click.echo('Next: hguard run "TASK"')


def _settings(checks: tuple[Check, ...]) -> str:
    lint, tests = {"kind": "lint", "optional": True}, {"timeout": "10m"}
    listed = [{"name": check.name, "run": check.run, **(lint if check.optional else tests)} for check in checks]
    text = indent(yaml.safe_dump(listed, sort_keys=False, allow_unicode=True, width=1 << 20), "  ")
    return f"steps: [{', '.join(DEFAULT_STEPS)}]\n" + (f"checks:\n{text.rstrip()}" if checks else _NO_CHECKS)


def _services(services: list[Service]) -> str:
    if not services:
        return ""
    listed = [{"name": one.name, "env": dict(one.env)} if one.env else one.name for one in services]
    names = ", ".join(name for one in services for name in dict(variables_of(one)))
    return _SERVICES.format(names) + yaml.safe_dump({"services": listed}, sort_keys=False, default_flow_style=None)


def _app(root: Path) -> str:
    """Only as a comment where it would stop every run."""
    if not (command := serving_command(Part(Folder(root)))):
        return ""
    text = f"app:\n  run: {json.dumps(command)}\n  pages: [/]\n"
    try:
        Browser(load_config().options.browser)
    except MachineError:
        return indent(f"For pictures of pages, install hguard[browser] and Chromium, and take this in:\n{text}", "# ")
    return text


@click.command(cls=ByTopic)
@setting_flags()
@json_flag
@click.option("--send-test-alert", is_flag=True, help="Also send one alert to every channel.")
def doctor(as_json: bool, send_test_alert: bool, **flags: Any) -> int:
    """Test this machine and the set-up, and print the fix for what fails.

    It starts each sandbox and each installed agent, reads the settings, and runs this project's checks as the
    verifier would. It takes the flags of hguard run, and calls no model. It exits 1 if something failed.

    Examples:
      hguard doctor
      hguard doctor --forward-port 6379
      hguard doctor --send-test-alert
    """
    owned_root()

    def say(what: str) -> None:
        click.echo(f"[....] {plain(what)}: running", err=as_json)

    examination, results = Examination(send_test_alert, Options(**flags), say), []
    for found in examination.run():
        name, detail = plain(found.name), plain(examination.alerting.masker().text(found.detail))
        results.append({"name": name, "state": found.state, "detail": detail})
        if not as_json:
            mark = click.style(f"[{found.state.upper()}]".ljust(6), fg=_COLOURS[found.state])
            click.echo(f"{mark} {name}: " + detail.replace("\n", "\n         "))
    failures = sum(result["state"] == "fail" for result in results)
    if as_json:
        click.echo(json.dumps({"ok": not failures, "results": results}, ensure_ascii=False, indent=2))
    else:
        click.echo(f"\n{counted(failures, 'problem')} to fix." if failures else "\nhguard can work here.")
    return 1 if failures else 0
