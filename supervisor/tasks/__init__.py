"""What users do with tasks: run them, queue them, and decide on their work."""
