"""Judges `done`: the claim, then a list of stages, which run the checks in fresh sandboxes."""
