"""The one way by which work reaches the user's project."""
