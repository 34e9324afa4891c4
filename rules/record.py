"""Moved to rules/text.py."""

from .text import unlinted

__all__ = ["unlinted"]
