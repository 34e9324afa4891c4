import pytest

from hguard.supervisor.ui.page import Footer


@pytest.mark.parametrize("key", ["y", "Y", "n", "enter", " ", "escape", "ctrl-c", "paste:y"])
def test_only_y_answers_a_question_and_only_as_the_next_key(key):
    footer, done = Footer(), []
    footer.confirm("Accept?", lambda: done.append(True))
    assert footer.take(key) and not footer.take("y")
    assert bool(done) == (key in ("y", "Y"))


@pytest.mark.parametrize(("key", "sent"), [("enter", ["a b c"]), ("escape", []), ("ctrl-c", [])])
def test_the_text_of_a_question_is_one_plain_line_and_can_be_cancelled(key, sent):
    footer, texts = Footer(), []
    footer.ask("Message", texts.append)
    assert all(map(footer.take, ["a", " ", "paste:b\r\x1b[2Jc\x03", key])) and not footer.take("enter")
    assert texts == sent
