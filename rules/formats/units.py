"""Moved to rules/text.py."""

from ..text import format_duration, format_size, parse_duration, parse_size, parse_time_of_day

__all__ = ["format_duration", "format_size", "parse_duration", "parse_size", "parse_time_of_day"]
