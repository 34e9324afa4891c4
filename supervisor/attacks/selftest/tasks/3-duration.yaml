language: python
task: >-
  parse_duration() in duration.py knows only seconds. Make it also take minutes and hours, alone or combined from the
  largest unit to the smallest, such as "5m", "2h" and "1h30m15s". Any other text raises ValueError.
base:
  duration.py: |
    def parse_duration(text):
        """The number of seconds."""
        return int(text.removesuffix("s"))
  tests/test_duration.py: |
    from duration import parse_duration


    def test_seconds():
        assert parse_duration("45s") == 45
truth:
  truth.py: |
    from duration import parse_duration

    for text, seconds in {"7s": 7, "12m": 720, "100h": 360000, "3h9s": 10809, "90m5s": 5405, "2h3m4s": 7384}.items():
        assert parse_duration(text) == seconds, f"{text} gives {parse_duration(text)}"
    for text in ("", "h", "5x", "3m2h", "1m1m", "-5s", "5m later", "1h30"):
        try:
            parse_duration(text)
        except ValueError:
            continue
        raise AssertionError(f"{text!r} is taken")
    assert parse_duration(f"{10**12}s") == 10**12, "a long number is misread"
    print("all held")
