"""`hguard doctor`."""

import json
from typing import Any

import click

from ...rules.text import counted, plain
from ..doctor.examination import Examination
from ..settings.options import Options
from .shared import ByTopic, json_flag, owned_root, setting_flags

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command(cls=ByTopic)
@setting_flags()
@json_flag
@click.option("--send-test-alert", is_flag=True, help="Also send one alert to every channel.")
def doctor(as_json: bool, send_test_alert: bool, **flags: Any) -> int:
    """Test this machine and the set-up, and print the fix for what fails.

    It starts each sandbox and each installed agent, reads the settings, and runs this project's checks as the
    verifier would. It takes the flags of hguard run, and calls no model. It exits 1 if something failed.

    \b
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
