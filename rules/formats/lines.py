"""Moved to rules/text.py."""

from ..text import Lines

__all__ = ["Lines"]
