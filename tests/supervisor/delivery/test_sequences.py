import subprocess
import sys

import pytest

from support import landings


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 6])
def test_nothing_is_lost_and_the_report_is_true(first):
    played = subprocess.run(
        [sys.executable, landings.__file__, str(first), str(first + 6)], capture_output=True, text=True
    )
    assert played.stdout.endswith("\n0 failed\n") and "killed" in played.stdout, played.stdout + played.stderr
