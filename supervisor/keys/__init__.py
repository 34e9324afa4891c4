"""Model keys stay outside the sandbox: the placeholders, the key proxy that swaps them back, and its meter."""
