"""PHP, with PHPUnit or Pest."""

from .base import Part
from .ecosystem import Ecosystem, Linter, Signs, Testing

_SETTINGS = ("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml")


def _command(part: Part) -> str | None:
    manifest = part.text("composer.json")
    if not (part.exists(*_SETTINGS) or ("phpunit/phpunit" in manifest and part.exists("tests"))):
        return None
    program = "vendor/bin/pest" if '"pestphp/pest"' in manifest else "vendor/bin/phpunit"
    if not part.exists(program) and program.endswith("phpunit") and part.files.has_program("phpunit"):
        program = "phpunit"
    return f"{program} --log-junit {{junit}}{'' if part.exists(*_SETTINGS) else ' tests'}"


ECOSYSTEM = Ecosystem(
    suffixes=(".php",),
    tests="*Test.*",
    harness="phpunit.xml* phpunit.dist.xml",
    testing=Testing("phpunit", "php", frozenset({"composer.json", *_SETTINGS}), _command),
    lints={"phpstan": Linter("vendor/bin/phpstan analyse", "phpstan.neon* phpstan.dist.neon")},
    signs=Signs(silencing_comments="phpcs:(?:ignore|disable)|@phpstan-ignore"),
    formats={"composer.lock": ".json"},
    migrations={"artisan": "php artisan migrate"},
    programs="php|composer|phpunit|pest",
    dependencies="composer.json composer.lock",
    advice=lambda part, _: part.within("composer install"),
)
