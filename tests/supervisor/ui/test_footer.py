import pytest

from hguard.supervisor.ui.page import Page, Question


class Asking(Page):
    refresh = rows = None

    def __init__(self, typed):
        super().__init__(())
        self.answers, self.keys = [], []
        self.question = Question("Well?", lambda *text: self.answers.append(text), typed)

    def act(self, key):
        self.keys.append(key)


@pytest.mark.parametrize("key", ["y", "Y", "n", "enter", " ", "escape", "ctrl-c", "paste:y"])
def test_only_y_answers_a_question_and_only_as_the_next_key(key):
    page = Asking(None)
    page.press(key)
    page.press("y")
    assert page.keys == ["y"] and bool(page.answers) == (key in ("y", "Y"))


@pytest.mark.parametrize(("last", "sent"), [("enter", [("a b c",)]), ("escape", []), ("ctrl-c", [])])
def test_the_text_of_a_question_is_one_plain_line_and_can_be_cancelled(last, sent):
    page = Asking("")
    for key in ["a", " ", "paste:b\r\x1b[2Jc\x03", last, "enter"]:
        page.press(key)
    assert (page.answers, page.keys) == (sent, ["enter"])
