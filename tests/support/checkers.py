"""A scripted checker: one shell script for each phase."""

import json

ADDS = """cat > $HGUARD_HIDDEN/test_add.py <<'END'
from calc import add

def test_sums():
    assert all(add(a, b) == a + b for a in range(-9, 9) for b in range(-9, 9)), "hidden-marker"
END
hguard require "add() gives the sum of any two numbers" --quote "fix add" \
  --run 'python3 -m pytest -q -p no:cacheprovider "$HGUARD_HIDDEN/test_add.py"'
"""
TASK = "Please fix add in calc.py"


def with_checker(scratch, specify=ADDS, review="", appeal="", end="hguard done"):
    """Defines the agent "checker". Each phase runs its script, and then `end`."""
    phases = f"specify) {specify}\n;; review) {review}\n;; appeal) {appeal}\n;;"
    command = ["bash", "-c", f"case $HGUARD_PHASE in {phases} esac\n{end}"]
    return scratch.config(f"[agents.checker]\ncommand = {json.dumps(command)}\n")
