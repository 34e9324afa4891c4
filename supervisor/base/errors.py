"""Errors that reach the user as one message and an exit code, never as a traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import ValidationError

from ...rules.text import BadFile
from ...sandbox.policy import SandboxError


class Cancelled(Exception):
    """The session was stopped while checks were running."""


class HguardError(Exception):
    """The action was refused or failed. The message says what happened and what to do."""

    exit_code = 1


class UsageError(HguardError):
    """A bad argument, setting or file."""

    exit_code = 2


class MachineError(HguardError):
    """hguard cannot work on this machine as it is."""

    exit_code = 3


@contextmanager
def explained() -> Iterator[None]:
    """Turn what the rules, the sandbox and the system raise into an HguardError."""
    try:
        yield
    except BadFile as error:
        raise UsageError(str(error)) from None
    except SandboxError as error:
        raise MachineError(str(error)) from None
    except ValidationError as error:
        raise MachineError(f"An event in the ledger is damaged ({error}). Restore the ledger from a backup.") from None
    except BrokenPipeError:
        raise
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = "Free some disk space, then try again." if is_full else "Put that right, then try again."
        where = f"{error.filename}: " if error.filename else ""
        raise MachineError(f"{where}{error.strerror or error}. {advice}") from error
