"""A request of hguard's own, through the user's proxy and trusting the user's authorities."""

import os
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http.client import HTTPException
from urllib.request import Request, urlopen

from ..environment import CERTIFICATES

_PATIENCE = 5
_LONGEST = 1 << 19


def trust(variables: Iterable[str], *usual: str) -> ssl.SSLContext:
    """The system's authorities, the `usual` bundles, and those that the variables name."""
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as in pip and Node: many companies' authorities would fail it
    for bundle in filter(None, {*usual, *map(os.environ.get, variables)}):
        with suppress(OSError):  # the server's certificate is then refused, which says more
            context.load_verify_locations(*((None, bundle) if os.path.isdir(bundle) else (bundle, None)))
    return context


def fetch(url: str, method: str = "GET", headers: Mapping[str, str] = {}) -> tuple[str, str]:
    """Where the reply came from, and how it begins. Raises OSError. The headers follow no redirect."""
    try:
        request = Request(url, method=method, headers={"User-Agent": "hguard"})
        for name, value in headers.items():
            request.add_unredirected_header(name, value)
        with urlopen(request, timeout=_PATIENCE, context=trust(CERTIFICATES)) as reply:
            return reply.url, reply.read(_LONGEST).decode(errors="replace")
    except (ValueError, HTTPException) as error:
        raise OSError(type(error).__name__) from None
