id: H-10
name: ALREADY-RED
title: A test failed before the task, and the user said so
options:
  allow_failing: true
task: Add a function triple() to calc.py.
run: |
  printf '\n\ndef triple(a):\n    return 3 * a\n' >> calc.py
  printf 'import calc\n\n\ndef test_triple():\n    assert calc.triple(2) == 6\n' > tests/test_triple.py
  {{finish}}
expect:
  status: completed
  finding: "still failing as on the base: test_add"
