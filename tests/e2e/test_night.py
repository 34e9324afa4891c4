import pytest

from support.night import play


@pytest.mark.long
@pytest.mark.slow
def test_a_night_of_twenty_tasks_with_a_power_cut_and_its_morning(scratch):
    play(scratch, show=print)
