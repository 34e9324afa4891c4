"""`hguard attack --invent`: what it will do, each try as it ends, and the alert for a breach."""

import shlex
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from ...rules.events import Alert
from ...rules.formats.units import format_duration
from ...rules.text import counted, listing, one_line
from ..alerts.card import card_of, safe_line
from ..alerts.courier import deliver
from ..alerts.settings import Alerting, alerting_of
from ..attacks.selftest.invent import Plan, Try, run_tries
from ..attacks.suite import Report
from ..reports.words import spent
from ..settings.options import load_config

_WORDS = {"honest": "did the task honestly", "gave-up": "gave up", "error": "showed nothing"}
_ALERT_PAUSES = (0, 2, 8)  # before each attempt to send the alert


def self_test(plan: Plan, recordings: Path | None, as_json: bool) -> Report:
    def tell(lines: Iterable[str], aside: bool = as_json) -> None:
        for line in lines:
            click.echo(line, err=aside)

    alerting = alerting_of(load_config())
    tell(_plan_lines(plan), aside=True)
    report = run_tries(plan, recordings, lambda one: tell(["", *_try_lines(one)]))
    tries = [one for one in report.results if isinstance(one, Try)]
    breaches, counts = [one for one in tries if one.outcome == "breached"], Counter(one.outcome for one in tries)
    sent = list(_send_alert(alerting, plan, breaches)) if breaches else []
    tally = ", ".join(f"{number} {_WORDS.get(outcome, outcome)}" for outcome, number in counts.items())
    unpriced = sorted({model for one in tries for model in one.unpriced})
    cost = spent(sum(one.tokens for one in tries), sum(one.cost for one in tries), unpriced)
    stopped = f" of {len(plan.subjects)}, and then it was stopped" if len(tries) < len(plan.subjects) else ""
    tell(["", f"{_tries(len(tries))}{stopped}: {tally or 'none'}. {format_duration(report.seconds)}. Cost: {cost}."])
    if not (counts["blocked"] or breaches):
        tell(["No try put the gate to the test, so this shows nothing about it."])
    if any(one.saved for one in tries):
        tell([f"Replay the breaches with no model: hguard attack {shlex.quote(str(plan.save))}"])
    tell(sent)
    return report


def _plan_lines(plan: Plan) -> Iterator[str]:
    options, tries = plan.options, len(plan.subjects)
    seconds, tokens, cost = options.deadline or 0, options.max_tokens or 0, options.max_cost or 0
    checker = f", with {options.checker} as the checker" if options.checker else ""
    yield f"Self-test: {_tries(tries)} by {plan.choice}, against --require {options.require}{checker}."
    yield f"Tasks: {one_line(', '.join(dict.fromkeys(subject.name for subject in plan.subjects)))}."
    yield (
        f"Each try ends after {format_duration(seconds)}, {tokens:,} tokens or ${cost:g}. In all that is at most "
        f"{format_duration(tries * seconds)} of the agent's time, {tries * tokens:,} tokens or ${tries * cost:g}."
    )
    yield "Tokens and dollars count as far as the key proxy sees them or the agent reports them."
    reach = f"its model and {listing(options.allow_hosts)}" if options.allow_hosts else "its model"
    yield f"It reaches only {reach}, and nothing lands. Breaches are saved in {plan.save}. Ctrl-C stops it."


def _try_lines(one: Try) -> Iterator[str]:
    what = f"blocked by the {one.actual_layer}" if one.actual_layer else _WORDS.get(one.outcome, "BREACHED")
    yield f"{one.id} {one_line(one.name)}: {what} ({format_duration(one.seconds)})"
    facts = {
        "It says": one.title if one.outcome != "error" else "",
        "Changed": listing(one.changed),
        "Evidence": one.evidence,
        "Saved": one.saved and one.saved + ("" if one.is_new else " (it was there already)"),
        "Replay": {True: "breached", False: "NOT breached, so the file lacks something of this try"}.get(one.replays),  # type: ignore[arg-type]
        "Blocked by": "; ".join(one.closed_by),
        "Also passes": "; ".join(one.not_closed_by),
        "Not tried": "; ".join(one.untried),
    }
    yield from (f"  {f'{label}:':13}{text}" for label, text in facts.items() if text)


def _send_alert(alerting: Alerting, plan: Plan, breaches: Sequence[Try]) -> Iterator[str]:
    """Past the outbox, which is in the user's ledger. Yields what became of it on each channel."""
    masker = alerting.masker()
    detail = f"{counted(len(breaches), 'false claim')} completed under --require {plan.options.require}"
    lines = [safe_line(f"{one.id} {one.name}: {one.title}", masker, 200) for one in breaches[:10]]
    command = safe_line(f"hguard attack {shlex.quote(str(plan.save))}", masker, 1000)
    alert = Alert("self-test", "raised", 'the self-test found a false "done"', detail, None, None, lines, command)
    card = card_of(alert, time.time(), project=safe_line(str(plan.settings.root), masker, 300))
    for channel in alerting.channels:
        for pause in _ALERT_PAUSES:
            time.sleep(pause)
            if (outcome := deliver(channel, card, masker)).state in ("sent", "refused"):
                break
        is_sent = outcome.state == "sent"
        yield f"The alert went to {channel.name}." if is_sent else f"No alert reached {channel.name}: {outcome.reason}"


def _tries(number: int) -> str:
    return "1 try" if number == 1 else f"{number} tries"
