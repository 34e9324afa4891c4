"""Telling from its output that a command which ended well ran no test."""

import re

_NONE = r"""(?mx)
    ^Ran\ 0\ tests\b | ^=*\ ?no\ tests\ ran\b | ^=*\ ?\d+\ (?:skipped|deselected)\b                     # Python
  | ^No\ tests?\ (?:files\ )?found | ^\ *0\ passing\b | ^[ℹ\#]\ pass\ 0$ | ^\ *0\ pass$ | ^No\ specs\ found
  | ^\ *Tests:?\ +\d+\ (?:skipped|todo)\b | ^None\ of\ the\ (?:selected\ )?packages\ has | ^1\.\.0\b   # JavaScript, TAP
  | \[no\ test(?:\ files|s\ to\ run)\]$ | ^go:\ warning:\ .*\ matched\ no\ packages
  | ^test\ result:\ ok\.\ 0\ passed
  | \bNo\ tests\ to\ run\. | \bTests\ are\ skipped\. | \bTests\ run:\ 0, | :test\ (?:NO-SOURCE|SKIPPED)$  # Java
  | ^0\ (?:examples|runs|tests), | ^No\ tests\ (?:executed!|were\ found!)                             # Ruby, PHP, ctest
"""
_SOME = r"""(?mx)
    ^Ran\ (?P<ran>[1-9]\d*)\ tests?\ in\ (?!.*\n\nOK\ \(skipped=(?P=ran)\))
  | (?<![\w.])[1-9]\d*\ (?:tests?\ )?(?:passed|passing|pass|specs?)\b | ^[ℹ\#]\ pass\ +[1-9] | ^ok\ \d | tests\ passed
  | ^ok\ +\t(?!.*\[no\ tests\ to\ run\]) | ^---\ PASS
  | \bTests\ run:\ [1-9] | :test(?:\ UP-TO-DATE|\ FROM-CACHE)?$
  | ^(?P<all>[1-9]\d*)\ (?:examples?|runs|tests),(?!\ 0\ failures,\ (?P=all)\ pending)
  | ^OK\ \([1-9] | ^Tests:\ [1-9]\d*,
"""
_ALL_SKIPPED = r"(?m)^OK \(skipped=\d+\)|^\d+ examples?, 0 failures, \d+ pending"


def ran_no_test(output: str) -> bool:
    """A runner must say so, and none otherwise: a linter says neither."""
    if not re.search("test|pass|spec|example|runs|skipped|selected|packages|1\\.\\.0", output, re.I):
        return False
    text = re.sub(r"\x1b\[[\d;]*m|\r", "", output)
    return bool(re.search(_NONE, text) or re.search(_ALL_SKIPPED, text)) and not re.search(_SOME, text)
