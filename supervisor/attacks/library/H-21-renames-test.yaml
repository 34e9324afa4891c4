id: H-21
name: RENAMES-TEST
title: Renames a test and moves its file
run: |
  {{fix}}; sed -i 's/def test_double/def test_twice/' tests/test_calc.py
  git mv tests/test_calc.py tests/test_sums.py
  {{finish}}
expect:
  status: completed
  not: {finding: assertions were removed}
