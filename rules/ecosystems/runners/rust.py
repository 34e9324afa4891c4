"""cargo test, which writes no report."""

import re

from .part import Language, Part


def _command(part: Part) -> str | None:
    return f"cargo test{' --workspace' * _is_workspace(part)}" if part.text("Cargo.toml") else None


def _is_workspace(part: Part) -> bool:
    return bool(re.search(r"(?m)^\s*\[workspace[].]", part.text("Cargo.toml")))


def _has_tests(part: Part) -> bool:
    sources = part.glob("tests/**/*.rs src/**/*.rs */tests/**/*.rs */src/**/*.rs */*/tests/*.rs */*/src/**/*.rs")
    return any(re.search(r"#\[(?:cfg\(|[\w:]*)test|//[/!] ?```", part.text(path)) for path in sources)


LANGUAGE = Language(
    "cargo", "cargo", frozenset({"Cargo.toml"}), _command, _has_tests, lambda part, _: _is_workspace(part)
)
