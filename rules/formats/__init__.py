"""Readers of the files and text that people, runners and git write."""
