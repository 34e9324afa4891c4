"""Ruby: rspec, and minitest under Rails or rake."""

from .base import Part
from .ecosystem import Ecosystem, Linter, Signs, Testing


def _command(part: Part) -> str | None:
    bundle = "BUNDLE_PATH=vendor/bundle " if part.exists("vendor/bundle") else ""
    bundle += "bundle exec " if part.exists("Gemfile") else ""
    if any(part.glob("spec/**/*_spec.rb")):
        return f"{bundle}rspec --format progress --format json --out {{junit}}"
    if not (part.exists("Rakefile") and any(part.glob("test/**/*.rb"))):
        return None
    return f"{bundle}{'rails' if part.exists('bin/rails') else 'rake'} test"


ECOSYSTEM = Ecosystem(
    suffixes=(".rb",),
    tests="*_spec.* *.feature",
    harness="Rakefile .rspec",
    testing=Testing("ruby", "ruby", frozenset({"Gemfile", ".rspec"}), _command),
    lints={"rubocop": Linter("rubocop", ".rubocop.yml")},
    linters="rubocop",
    signs=Signs(silencing_comments="rubocop:disable", swallows=r"\brescue nil\b", off_lines="x(?:it|describe) "),
    migrations={"bin/rails": "bin/rails db:migrate"},
    programs="ruby|bundle|rspec|rake",
    dependencies="Gemfile Gemfile.lock *.gemspec",
    advice=lambda part, _: part.within("bundle install"),
)
