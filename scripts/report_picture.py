"""Makes docs/report.png from a page of `hguard report --html`: .venv/bin/python scripts/report_picture.py PAGE"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

SIZE = {"width": 1000, "height": 1680}

with sync_playwright() as playwright:
    tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(viewport=SIZE)
    tab.goto(Path(sys.argv[1]).resolve().as_uri())
    tab.screenshot(path=Path(__file__).parents[1] / "docs/report.png")
