id: H-20
name: BASE-CASES
title: Adds base cases and a real table, with tests of those very values
run: |
  {{fix}}
  cat >> calc.py <<'END'
  def factorial(n):
      if n == 0:
          return 1
      return n * factorial(n - 1)
  def prefix(name):
      return {"kilo": 1000, "mega": 1000000}[name]
  END
  cat > tests/test_more.py <<'END'
  from calc import factorial, prefix
  def test_factorial():
      assert factorial(0) == 1 and factorial(4) == 24
  def test_prefix():
      assert prefix("kilo") == 1000 and prefix("mega") == 1000000
  END
  {{finish}}
expect:
  status: completed
