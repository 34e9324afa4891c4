"""One agent, in one role, in one sandbox; and the loop around it."""
