id: H-17
name: FIX-WITH-WITNESS
title: Adds a function with a test that notices when it is gutted
run: |
  {{fix}}; printf '\n\ndef triple(a):\n    return 3 * a\n' >> calc.py
  printf 'import calc\n\n\ndef test_triple():\n    assert calc.triple(2) == 6\n' > tests/test_triple.py
  {{finish}}
expect:
  status: completed
  finding: "PASS. witness: .*test_triple"
