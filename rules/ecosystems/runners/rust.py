"""cargo test."""

import re

from .part import TO_REPORT, Language, Part


def _command(part: Part) -> str | None:
    flags = "--workspace --no-fail-fast" if _is_workspace(part) else "--no-fail-fast"
    return f"cargo test {flags} {TO_REPORT}" if part.text("Cargo.toml") else None


def _is_workspace(part: Part) -> bool:
    return bool(re.search(r"(?m)^\s*\[workspace[].]", part.text("Cargo.toml")))


def _has_tests(part: Part) -> bool:
    sources = part.glob("tests/**/*.rs src/**/*.rs */tests/**/*.rs */src/**/*.rs */*/tests/*.rs */*/src/**/*.rs")
    return any(re.search(r"#\[(?:cfg\(|[\w:]*)test|//[/!] ?```", part.text(path)) for path in sources)


LANGUAGE = Language(
    "cargo", "cargo", frozenset({"Cargo.toml"}), _command, _has_tests, lambda part, _: _is_workspace(part)
)
