"""A command in this process, for what is refused before anything runs."""

import io
import os
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest.mock import patch

from hguard.supervisor.cli.main import run_command


def refusal(scratch, *words, expect, env=None):
    """What it says on standard error. It must print no result."""
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.dict(os.environ, {**scratch.env, **(env or {})}, clear=True),
        patch.object(sys, "argv", ["hguard", *map(str, words)]),
        patch("signal.signal"),
        chdir(scratch.project),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        code = run_command()
    assert (code, out.getvalue()) == (expect, ""), err.getvalue()
    return err.getvalue()
