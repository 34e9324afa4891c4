"""What the user and the project ask for: options, config.toml, SOUL.md and .hermes.md."""
