"""Each stage takes the case and what the earlier ones found, and returns what it finds. `verify.STAGES` lists them."""
