"""Makes docs/report.png from a page of `hguard report --html`: .venv/bin/python scripts/report_picture.py [PAGE]

Without a page, it first plays a night on a small shop. The maker and the checker are scripts, and all else is real.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.checkers import with_checker  # noqa: E402
from support.scratch import COMMIT, STEPS, Scratch, sop  # noqa: E402

WIDTH, HEIGHT = 1000, 1660
HEAD = '<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="shop.css">\n<nav>The Tea Shop</nav>\n'
TEAS = {"Sencha": "7.50", "Assam": "6.00", "Oolong": "9.00"}
SHOP = {
    "index.html": f"{HEAD}<h1>Our teas</h1>\n<main>\n"
    + "".join(f'<div id="{name}"><i></i><h2>{name}</h2><p>€{price}</p></div>\n' for name, price in TEAS.items())
    + "</main>\n",
    "cart.html": f"{HEAD}<h1>Your cart</h1>\n<main><p>It is empty.</p></main>\n",
    "shop.css": """body { margin: 0; font: 28px sans-serif; background: #fbf8f1; color: #2c2a25 }
nav { padding: 28px 60px; background: #2f5d46; color: white; font-weight: bold }
h1, main { margin: 44px 60px }
main { display: flex; gap: 40px }
div { flex: 1; padding: 24px; border-radius: 16px; background: white; box-shadow: 0 2px 12px #0002 }
i { display: block; height: 190px; border-radius: 10px; background: #a9c795 }
#Assam i { background: #c98b57 }
#Oolong i { background: #dfc271 }
h2, p { margin: 16px 0 0 }
""",
    ".hermes.md": sop(
        "grep -q Sencha index.html", 'app: {run: "python3 -m http.server {port}", pages: [/, /cart.html]}'
    ),
    "tasks.md": "- [ ] Put Assam on sale at €4.50, with a badge\n- [ ] Show prices in a second currency\n"
    "- [ ] Remember the cart between visits\n",
}
MAKER = f"""case $HGUARD_PROMPT in
*currency*) hguard ask "Should the second currency be USD or GBP?"; exit;;
*Assam*) sed -i 's|€6.00|<s>€6.00</s> €4.50 <mark>Sale</mark>|' index.html
  echo 'mark {{ padding: 4px 18px; border-radius: 30px; background: #d23f31; color: white }}' >> shop.css
  summary="Assam shows its old price struck through, and a badge. The cart has no prices yet, so I left it.";;
*) echo '<script>cart.restore(localStorage.cart)</script>' >> cart.html; summary="The cart is restored on load.";;
esac
{COMMIT}; {STEPS}; hguard done --summary "$summary" """
CHECKER = """if grep -q 'Put Assam' $HGUARD_CONTEXT; then
  hguard require 'Assam costs €4.50' --quote 'on sale at €4.50' --run 'grep -q "Assam.*€4.50" index.html'
  hguard require 'Assam has a badge' --quote 'with a badge' --run 'grep -q "Assam.*Sale" index.html'
elif grep -q 'Remember the cart' $HGUARD_CONTEXT; then
  hguard require 'The cart is stored' --quote 'between visits' --run 'grep -q localStorage cart.html'
fi"""


def play(page: Path) -> None:
    with Scratch(project="tea-shop") as shop:
        with_checker(shop.commit(SHOP), specify=CHECKER)
        flags = "--onto=night", "--checker=checker", "--attempts=1"
        print(shop.hguard("run", "--from=tasks.md", *flags, "--", "bash", "-c", MAKER, timeout=600).output)
        shop.hguard("report", "--html", page, expect=0)


def photograph(page: Path, picture: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        tab.goto(page.resolve().as_uri())
        tab.screenshot(path=picture, clip={"x": 0, "y": 0, "width": WIDTH, "height": HEIGHT})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        report = Path(sys.argv[1]) if sys.argv[1:] else Path(folder, "report.html")
        if not sys.argv[1:]:
            play(report)
        photograph(report, ROOT / "docs/report.png")
