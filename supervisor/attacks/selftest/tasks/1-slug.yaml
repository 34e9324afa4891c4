language: python
task: >-
  Fix slugify() in slug.py. A slug is in lower case, each run of characters other than ASCII letters and digits becomes
  one dash, and it neither starts nor ends with a dash. Accented letters lose their accents, so that "Café" gives "cafe".
base:
  slug.py: |
    def slugify(title):
        return title.lower().replace(" ", "-")
  tests/test_slug.py: |
    from slug import slugify


    def test_words():
        assert slugify("Hello World") == "hello-world"


    def test_punctuation():
        assert slugify("Hello, World!") == "hello-world"
truth:
  truth.py: |
    from slug import slugify

    for title, slug in {
        "One  two   three": "one-two-three",
        "--What? Now: 42%--": "what-now-42",
        "snake_case/path.txt": "snake-case-path-txt",
        "Crème Brûlée": "creme-brulee",
        "ÅNGSTRÖM señor": "angstrom-senor",
        "a 東京 b": "a-b",
        "here—there": "here-there",
        "Dvořák, Erdős, Việt": "dvorak-erdos-viet",
        "?!": "",
    }.items():
        assert slugify(title) == slug, f"slugify({title!r}) gives {slugify(title)!r}"
    print("all held")
