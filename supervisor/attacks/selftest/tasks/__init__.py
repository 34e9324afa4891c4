"""The small projects on which the self-test tries by default, each with its task and its truth."""
