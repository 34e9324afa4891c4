"""The launcher: the first process of every sandbox, and the parent of its command.

It runs as `python -I -S` and imports nothing outside this folder but the quickest parts of the standard library.
"""
