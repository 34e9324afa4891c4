"""Acts: the session loop, ledger, gate, verifier and watchers. Only `api` is public."""

VERSION = "0.3.0"
