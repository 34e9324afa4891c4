import pytest

from hguard.rules.services import Service, proposed, variables_of

POSTGRES, REDIS = Service("postgres"), Service("redis")


@pytest.mark.parametrize(
    ("text", "services"),
    [
        ("  db:\n    image: postgres\n  cache:\n    image: 'redis:7-alpine'", [POSTGRES, REDIS]),
        ("  image: docker.io/pgvector/pgvector:pg16 # vectors", [POSTGRES]),
        ('  - image: "cimg/postgres:14.0"', [POSTGRES]),
        ("services:\n  - postgres:14\n  - name: valkey/valkey:8", [POSTGRES, REDIS]),
        ("  image: postgres\n  env:\n    POSTGRES_USER: postgres\n    POSTGRES_DB: $NAME", [POSTGRES]),
        (
            '  image: postgres\n  environment:\n  - POSTGRES_USER=me\n  - "POSTGRES_DB=${NAME:-my-shop}"\n',
            [Service("postgres", env=(("PGUSER", "me"), ("PGDATABASE", "my-shop")))],
        ),
        ("  image: prom/postgres-exporter\n  # image: redis\n  image: redis-commander\n  depends_on:\n  - redis", []),
        ("  volumes:\n    - postgres:/var/lib/data", []),
    ],
)
def test_containers_become_presets(text, services):
    assert proposed([text]) == services


def test_a_projects_variable_comes_after_the_presets_own_and_before_those_made_of_it():
    env = (("DATABASE_URL", "$DATABASE_URL?x=1"), ("DB", "$DATABASE_URL"), ("PGUSER", "me"))
    given = variables_of(Service("postgres", env=env))
    assert [value for name, value in given if name == "PGUSER"] == ["postgres", "me"]
    assert given[-3][1].startswith("postgresql://$PGUSER") and given[-2:] == list(env[:2])
