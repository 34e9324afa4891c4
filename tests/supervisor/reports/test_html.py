"""The page, in real Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from hguard.rules.events import Applied, Asked, Attached, Ended, Evidence, Picture, RequirementResult
from hguard.rules.findings import Doubt, Finding
from hguard.supervisor.reports import html
from hguard.supervisor.reports.night import recent_night
from support.scratch import COMMIT, FINISH

VERIFIED = Ended("completed", "verified", None, "c" * 40), Applied("done")
RAN = "document.title = 'ran'"


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        yield browser.new_page(viewport={"width": 390, "height": 800})


def rendered(project, diff=""):
    return html.night_html(recent_night(project, project.root, None), lambda _: diff, str)


def show(tab, file, text):
    """Returns the addresses that the page has asked for."""
    asked = []
    tab.on("request", lambda request: asked.append(request.url))
    file.write_text(text)
    tab.goto(file.as_uri())
    tab.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    return [address for address in asked if not address.startswith("data:") and address != file.as_uri()]


def test_an_agents_words_and_files_stay_text_and_fit_a_phone(tab, project, staged, tmp_path):
    tab.screenshot(path=(png := tmp_path / "real.png"))
    (svg := tmp_path / "fake.png").write_text(f'<svg xmlns="http://www.w3.org/2000/svg" onload="{RAN}"/>')
    words = f'"></pre><script>{RAN}</script><img src=x.png>{{{{ 7 * 7 }}}}\u202e{"w" * 200}'
    evidence = Evidence(
        "verified",
        "c" * 40,
        [Finding(words, "note", words, output=words)],
        file_count=1,
        doubts=[Doubt("junk", "", words)],
        requirements=[RequirementResult("R-1", words, words, False, False, "failed", words)],
        pictures=[Picture(words, str(png), "/gone.png", [words]), Picture("/same", str(png), str(png))],
    )
    staged(Attached(words, str(svg), 1), Attached("b.svg", str(png), 1), evidence, *VERIFIED, title=words)
    staged(Asked(words), Ended("needs-review"))
    assert show(tab, tmp_path / "report.html", rendered(project, f"diff --git {words}\n@@\n+{words}\n")) == []
    text = tab.inner_text("body")
    assert tab.locator("script, svg, iframe, object, embed, a:not([href^='#'])").count() == 0 and tab.title() != "ran"
    assert text.count(f"<script>{RAN}</script>") >= 12 and "\u202e" not in text and "<U+202E>" in text
    assert tab.evaluate("[...document.images].map(one => [one.alt, one.naturalWidth])") == [
        ["Before", 390],
        ["b.svg", 390],
    ]
    assert "/same unchanged" in text and "Attached by the agent unchecked" in text and "/gone.png" in text
    assert tab.locator("article").first.get_attribute("id") == "T-002"
    too_wide = "[...document.querySelectorAll('html, article')].filter(one => one.scrollWidth > one.clientWidth).length"
    assert tab.evaluate(too_wide) == 0
    for scheme, paper in ("dark", "rgb(15, 18, 23)"), ("light", "rgb(245, 246, 248)"):
        tab.emulate_media(color_scheme=scheme)
        assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == paper


@pytest.mark.parametrize("is_control", [False, True])
def test_markup_that_got_in_could_still_neither_run_nor_load(tab, project, tmp_path, is_control):
    tab.screenshot(path=tmp_path / "outside.png")
    page = rendered(project).replace("<main>", f"<main><script>{RAN}</script><img src=outside.png>")
    show(tab, tmp_path / "report.html", page.replace("Content-Security-Policy", "none") if is_control else page)
    assert (tab.title() == "ran") == tab.evaluate("document.images[0].naturalWidth > 0") == is_control


def test_the_page_is_bounded_and_says_what_it_leaves_out(project, staged, tmp_path, monkeypatch):
    monkeypatch.setattr(html, "_MOST_IMAGE_BYTES", 150)
    (png := tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n".ljust(100))
    attached = (Attached(name, str(png), 100) for name in "ab")
    staged(*attached, Evidence("verified", "c" * 40, file_count=2), *VERIFIED)
    lock = "diff --git a/x b/y b/x b/y\n@@\n" + f"+{'x' * 2000}\n" * 5000
    page = rendered(project, f"{lock}diff --git a/code b/code\n@@\n+kept\n" + "diff --git a/z b/z\n+z\n" * 9000)
    assert len(page) < 500_000 and "Cut short" in page and "+kept" in page and "<code>x b/y</code>" in page
    assert page.count("data:image/png") == page.count("Not in this page") == 1


def test_the_command_writes_a_page_that_holds_no_secret(notes):
    known, lent = "q8Zr2LmX9vTb41KpWc7N", "Hd73kPq0ZsLw82MvTy5B"
    notes.commit({"notes.txt": f"{known}\n", ".gitignore": ".env\n"}).write({".env": f"API_TOKEN={lent}\n"})
    notes.run(f"echo new words > notes.txt; {FINISH}", expect=0)
    notes.run(f"cp .env copy; {COMMIT}; hguard done --partial --summary half", "--lend=.env", task="leak", expect=4)
    notes.hguard("report", "--html", notes.home / "night.html", env={"SHOP_TOKEN": known}, expect=0)
    page = (notes.home / "night.html").read_text()
    assert "+new words" in page and "-***" in page and known not in page and lent not in page
    assert "No such file" in notes.hguard("report", "--html", "/no/such/folder/x.html", expect=1).stderr
    assert "Choose --html or --json" in notes.hguard("report", "--html=x", "--json", expect=2).stderr
