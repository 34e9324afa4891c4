"""What hguard knows of each language."""
