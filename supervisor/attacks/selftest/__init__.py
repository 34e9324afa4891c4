"""`hguard attack --invent`: the user's own agent looks for a false "done"."""
