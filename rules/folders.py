"""Kinds of untracked files: dependencies, caches and secrets."""

import re

DEPENDENCY_FOLDERS = (".venv", "venv", "node_modules")
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".coverage")

_SECRET = re.compile(
    r"""\.env(?:\.(?!example$|sample$|template$|dist$).*)? | .+\.env | \.envrc | \.dev\.vars
    | \.netrc | \.npmrc | \.pypirc | \.git-credentials | \.pgpass | \.ssh | \.aws | \.gnupg | \.kube | \.?secrets?
    | id_(?:rsa|dsa|ecdsa|ed25519) | .+\.(?:pem|key|p12|pfx|jks|keystore|tfvars|tfstate)
    | (?:.*[._-])?(?:secrets?|credentials|service[_-]?account)(?:[._-].*)?\.(?:json|ya?ml|toml|ini|txt)""",
    re.VERBOSE | re.IGNORECASE,
)


def is_secret(name: str) -> bool:
    return _SECRET.fullmatch(name) is not None


def is_in_dependencies(path: str) -> bool:
    return any(part in DEPENDENCY_FOLDERS for part in path.split("/"))
