"""The commands that bring a user's database up to a project's new migrations. They are printed, never run."""

import posixpath
import re
import shlex
from collections.abc import Iterable

from .runners.part import Tree

_MIGRATION = re.compile(
    r"(?:^|/)(?:migrations?|migrate|alembic/versions|drizzle)/(?!__init__).*\.(?!md$|json$|txt$)\w+$"
)
# By the file that shows the tool, in the migration's folder or one above it.
_COMMANDS = {
    "alembic.ini": "alembic upgrade head",
    "manage.py": "python manage.py migrate",
    "prisma/schema.prisma": "npx prisma migrate deploy",
    "drizzle.config.ts": "npx drizzle-kit migrate",
    "knexfile.js": "npx knex migrate:latest",
    "knexfile.ts": "npx knex migrate:latest",
    ".sequelizerc": "npx sequelize-cli db:migrate",
    "bin/rails": "bin/rails db:migrate",
    "artisan": "php artisan migrate",
    "mix.exs": "mix ecto.migrate",
    "diesel.toml": "diesel migration run",
}


def migrations_among(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if _MIGRATION.search(path)]


def migrations_after(files: Tree, added: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(_command(files, path) for path in migrations_among(added)))


def _command(files: Tree, migration: str) -> str:
    folder = migration
    while folder:
        folder = posixpath.dirname(folder)
        for sign, command in _COMMANDS.items():
            if not files.exists(posixpath.join(folder, sign)):
                continue
            if sign == "alembic.ini" and files.exists(posixpath.join(folder, "env.py")) and folder:  # Flask-Migrate
                return "flask db upgrade"
            return f"(cd {shlex.quote(folder)} && {command})" if folder else command
    return f"your tool for the new migrations in {shlex.quote(posixpath.dirname(migration))}"
