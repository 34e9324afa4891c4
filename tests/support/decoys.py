"""Made-up keys, put together at run time so that no scanner takes the tests for a leak."""

import base64
import json
import random
import string

UPPER = string.ascii_uppercase + "234567"
HEX = "0123456789abcdef"


def noise(length, letters=string.ascii_letters + string.digits, seed=0):
    return "".join(random.Random(f"{length} {seed}").choices(letters, k=length))


def github(seed=0):
    return "ghp_" + noise(36, seed=seed)


def private_key(seed=0, kind="RSA ", first=""):
    lines = [first or noise(64, seed=seed), *(noise(64, seed=(seed, line)) for line in range(4))]
    return "\n".join([f"-----BEGIN {kind}PRIVATE KEY-----", *lines, f"-----END {kind}PRIVATE KEY-----\n"])


def web_token(**claims):
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in ({"alg": "HS256"}, claims))
    return ".".join([*(part.rstrip("=") for part in parts), noise(43)])
