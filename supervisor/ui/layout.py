"""How an overview shares out its room."""

_HEAD = 3
_WIDE = 130  # columns from which the small panels stand beside the agent's screen
_LEAST_COLUMNS, _LEAST_ROWS = 40, 8


def shares(width: int, height: int) -> tuple[int, int]:
    """The columns beside the agent's screen, and the rows below it."""
    return min(width // 4, 56) if width >= _WIDE else 0, min(max((height - _HEAD) * 2 // 5, 4), 16)


def agent_size(width: int, height: int) -> tuple[int, int]:
    """The inside of the agent's panel, in a dashboard on a terminal of this size."""
    height -= 1  # the footer
    beside, below = shares(width, height)
    return max(width - beside - 4, _LEAST_COLUMNS), max(height - _HEAD - below - 2, _LEAST_ROWS)
