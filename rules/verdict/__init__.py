"""From facts about a commit to findings, and from findings to a verdict."""
