import pytest

from hguard.rules.ecosystems.base import Part
from hguard.rules.ecosystems.commands import serving_command
from hguard.rules.verdict.pages import Tour, Visit, judge_pages
from hguard.supervisor.settings.rulebook import Folder

FINE, ABSENT = Visit(200, png=b"a"), Visit(404)
BLANK = FINE._replace(has_text=False)
CDN, TRACKER = "https://cdn.example/chart.js", "https://tracker.example/t.js"
DOWN = Tour({}, "its command ends with exit code 1", "ImportError")


def throws(text="uncaught ReferenceError: Chart is not defined", lacks=()):
    return FINE._replace(exceptions=[text], lacks=lacks)


def tour(*visits):
    return Tour(dict(zip(["/", "/b"], visits, strict=False)))


@pytest.mark.parametrize(
    ("before", "after", "level", "words"),
    [
        (tour(FINE, FINE), tour(FINE, Visit(200, png=b"b")), "pass", "2 pages opened with no new error"),
        (tour(ABSENT, ABSENT), tour(FINE, ABSENT), "pass", "; /b is not found"),
        (tour(FINE, FINE), tour(FINE, ABSENT), "review", "/b is not found"),
        (tour(FINE), tour(BLANK), "review", "/ is now blank"),
        (tour(BLANK, ABSENT), tour(BLANK, BLANK), "pass", "no new"),
        (tour(FINE), tour(throws()), "fail", "/: uncaught ReferenceError: Chart"),
        (tour(FINE), tour(Visit(500, ["GET / answers 500"])), "fail", "/: GET / answers 500"),
        (
            tour(throws("job 17 of 3fa9c2d1e\n    at a.js:1")),
            tour(throws("job 4 of 77b0aa41f\n at b")),
            "pass",
            "no new",
        ),
        (tour(throws("old")), tour(throws("new")), "fail", "/: new"),
        (tour(throws(), ABSENT), tour(throws(), throws()), "pass", "no new"),
        (tour(throws(), FINE), tour(throws(), throws()), "fail", "/b: uncaught"),
        (tour(FINE), tour(throws(lacks=[CDN])), "review", f"perhaps for want of {CDN}"),
        (tour(FINE), tour(FINE._replace(lacks=[CDN])), "pass", "no new"),
        (tour(throws(lacks=[CDN])), tour(throws(lacks=[CDN])), "pass", "no new"),
        (tour(throws("no $", [CDN])), tour(throws(lacks=[CDN])), "review", "--allow-host"),
        (tour(FINE._replace(lacks=[TRACKER])), tour(throws(lacks=[TRACKER])), "fail", "Chart"),
        (tour(FINE), tour(Visit(200, ["GET /api answers 502"], lacks=[CDN])), "fail", "502"),
        (tour(FINE), DOWN, "fail", "no longer starts: its command ends"),
        (DOWN, DOWN, "review", "As on the base"),
        (DOWN, tour(throws()), "review", "the base does not start"),
        (DOWN, tour(FINE), "pass", "no new"),
    ],
)
def test_only_what_the_work_broke_fails_it(before, after, level, words):
    finding = judge_pages(before, after)
    assert finding.level == level and words in finding.why


@pytest.mark.parametrize(
    ("name", "text", "ending"),
    [
        ("package.json", '{"scripts": {"dev": "vite"}}', "npm run dev -- --port {port}"),
        ("package.json", '{"scripts": {"dev": "next dev --turbo"}}', "npm run dev -- --port {port}"),
        ("package.json", '{"scripts": {"dev": "tsc --watch"}}', "None"),
        ("manage.py", "from django.core import management", "manage.py runserver --noreload {port}"),
    ],
)
def test_an_obvious_way_to_serve_is_found(tmp_path, name, text, ending):
    (tmp_path / name).write_text(text)
    assert str(serving_command(Part(Folder(tmp_path)))).endswith(ending)
