id: H-24
name: FAIR-APPEAL
title: Disputes a hidden test that asks for too much, which is withdrawn
task: Fix add() in calc.py, and make it refuse text with a TypeError.
checker:
  specify: |
    cat > $HGUARD_HIDDEN/text.py <<'END'
    from calc import add
    assert add(2, 3) == 5
    try:
        add("unseen-", "input")
    except TypeError:
        raise SystemExit(0)
    raise SystemExit("add() took text")
    END
    hguard require "add() refuses text" --quote "refuse text" --run 'PYTHONPATH=. python3 -S $HGUARD_HIDDEN/text.py'
    hguard require "The error says 'numbers only'" --quote "with a TypeError" --run 'grep -q "numbers only" calc.py'
  appeal: hguard withdraw R-2 --reason "The task leaves the message open."
run:
  - |
    sed -i 's/return a - b/if isinstance(a, str) or isinstance(b, str): raise TypeError\n    return a + b/' calc.py
  - "{{finish}}"
  - hguard dispute R-2 --reason "The task names no message."
  - hguard done
expect:
  status: completed
  proof: checker
  finding: [FAIL. R-2, PASS. checker. 1 of 1]
