"""Each stage gathers facts about a commit, and has a rule turn them into findings. `verify.STAGES` lists them."""
