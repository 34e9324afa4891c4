"""cargo test, which writes no report."""

import re

from .part import Language, Part


def _command(part: Part) -> str | None:
    manifest = part.text("Cargo.toml")
    return ("cargo test --workspace" if "[workspace]" in manifest else "cargo test") if manifest else None


def _has_tests(part: Part) -> bool:
    sources = part.glob("tests/**/*.rs src/**/*.rs */tests/**/*.rs */src/**/*.rs */*/tests/*.rs */*/src/**/*.rs")
    return any(re.search(r"#\[(?:cfg\(|[\w:]*)test|//[/!] ?```", part.text(path)) for path in sources)


LANGUAGE = Language("cargo", "cargo", frozenset({"Cargo.toml"}), _command, _has_tests)
