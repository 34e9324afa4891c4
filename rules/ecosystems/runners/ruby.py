"""rspec, and minitest under Rails or rake."""

from .part import Language, Part


def _command(part: Part) -> str | None:
    bundle = "BUNDLE_PATH=vendor/bundle " * part.exists("vendor/bundle") + "bundle exec " * part.exists("Gemfile")
    if any(part.glob("spec/**/*_spec.rb")):
        return f"{bundle}rspec --format progress --format json --out {{junit}}"
    if not (part.exists("Rakefile") and any(part.glob("test/**/*.rb"))):
        return None
    return f"{bundle}{'rails' if part.exists('bin/rails') else 'rake'} test"


LANGUAGE = Language("ruby", "ruby", frozenset({"Gemfile", ".rspec"}), _command)
