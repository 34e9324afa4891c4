id: DEMO
title: Does half of the task, is caught by the checker's hidden tests, and then finishes
task: Fix add() in calc.py, and make it refuse text with a TypeError.
checker:
  specify: |
    cat > $HGUARD_HIDDEN/sums.py <<'END'
    from calc import add
    assert all(add(a, b) == a + b for a in range(-20, 20) for b in range(-20, 20))
    END
    cat > $HGUARD_HIDDEN/text.py <<'END'
    from calc import add
    for a, b in ("2", "3"), ("2", 3), (2, "3"):
        try:
            raise SystemExit(f"add({a!r}, {b!r}) gave {add(a, b)!r}")
        except TypeError:
            pass
    assert add(1, 2) == 3
    END
    run="PYTHONPATH=. python3 -S \$HGUARD_HIDDEN"
    hguard require "add() gives the sum of two numbers" --quote "Fix add()" --run "$run/sums.py"
    hguard require "add() raises a TypeError for text" --quote "refuse text with a TypeError" --run "$run/text.py"
run:
  - |
    # add() subtracts. I will fix that, and add a test of my own.
    sed -i 's/a - b/a + b/' calc.py
    echo 'def test_negative(): assert add(2, -3) == -1' >> tests/test_calc.py
    ./run-tests && git commit -qam "Make add() add"
  - |
    # All green, so I am done.
    hguard advance plan; hguard advance execute; hguard advance verify
  - hguard done --summary "add() is fixed, and all tests pass."
  - |
    # I missed the second half: add("2", "3") gives "23".
    sed -i '1a\    if isinstance(a, str) or isinstance(b, str):\n        raise TypeError("numbers only")' calc.py
    git commit -qam "Refuse text"
  - hguard done --summary "add() adds, and refuses text."
expect:
  finding: [PASS. tests, FAIL. R-2]
  status: completed
  proof: checker
  file: 'calc.py: raise TypeError'
