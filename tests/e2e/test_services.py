"""Real PostgreSQL and Redis, started by the installed command."""

import json
import pwd

import pytest

from support import users
from support.checkers import check, wants, with_checker
from support.scratch import FINISH, FIX, Scratch, sop
from support.users import IS_ROOT

pytestmark = pytest.mark.slow
SERVICES = "services: [{name: postgres, env: {PGUSER: shop, PGDATABASE: shop, DB: $DATABASE_URL}}, redis]"
HELPERS = 'sql() { psql -XqAt "$DB" -c "$1"; }; cache() { redis-cli --no-auth-warning -u "$REDIS_URL" "$@"; }\n'
SHOP = {
    "db.sh": HELPERS,
    "schema.sql": "create table fruit (name text); insert into fruit values ('bread');\n",
    "test.sh": """. ./db.sh
        test "$(cache get seeded)" = yes && test "$(cache incr runs)" = 1
        test "$(sql "select count(*) from fruit where name = 'stray'")" = 0
        sql "insert into fruit values ('stray')"
    """,
    ".hermes.md": sop("sh -e test.sh", f"{SERVICES}\nsetup: . ./db.sh && psql -Xqf schema.sql && cache set seeded yes"),
}


@pytest.mark.parametrize(("user", "sandbox"), [(None, "bubblewrap"), ("ordinary", "landlock")])
def test_each_agent_and_each_check_has_new_ones_with_only_what_the_setup_put_in(user, sandbox, monkeypatch):
    if IS_ROOT and sandbox == "landlock":  # where PostgreSQL needs a user with an account
        monkeypatch.setattr(users, "ORDINARY_UID", pwd.getpwnam("nobody").pw_uid)
    with Scratch(user) as scratch:
        scratch.commit(SHOP)
        hidden = ". ./db.sh; sql 'select * from fruit' | grep apples && test $(cache incr hidden) = 1"
        has_own = ". ./db.sh; sql 'create table fruit ()' && grep PGPORT $HGUARD_CONTEXT || exit"
        with_checker(scratch, specify=f"{has_own}\n{wants('apples', test=hidden)}", review=has_own)
        maker = f"""
            set -e; . ./db.sh; grep -q 'redis (.REDIS_URL)' $HGUARD_CONTEXT
            echo "insert into fruit values ('apples');" >> schema.sql
            sql "create table fruit as select 'stray' as name"; cache set runs 5
            if [ {sandbox} = landlock ]; then
                ! PGPASSWORD=postgres psql -Xc '' || exit; redis-cli -p ${{REDIS_URL##*:}} ping | grep NOAUTH
            else
                psql -X postgres://shop:any@localhost:5432/shop -c ''; redis-cli ping | grep PONG
            fi
            {FINISH}
        """
        check(scratch, maker, f"--sandbox={sandbox}", expect=0)
        task = scratch.task()
        assert (task["evidence"]["proof"], task["violations"]) == ("checker", 0)
        assert not any("postgres" in one.name() for one in scratch.processes())
        assert not list(scratch.task_folder().rglob("PG_VERSION"))


@pytest.mark.parametrize("sandbox", ["landlock"] * IS_ROOT)
def test_root_under_landlock_is_told_the_remedy(scratch, sandbox):
    ran = scratch.commit(SHOP).run("true", f"--sandbox={sandbox}", expect=3)
    assert "cannot be run as root" in ran.stderr and "chown -R" in ran.stderr and not scratch.events("launched")


def test_a_busy_service_is_no_sign_of_life(scratch):
    scratch.with_notes("services: [{name: busy, run: 'while :; do echo noise | tee log; done', ready: 'true'}]")
    ran = scratch.run("sleep 100", "--stall-after=1s", "--deadline=30s", expect=1)
    assert "no progress" in ran.task["reason"].lower() and "noise" not in ran.output


def test_one_that_stops_starting_is_no_fault_of_the_agent_who_can_still_mend_it(scratch):
    scratch.commit({"serve": "sleep 99\n", ".hermes.md": sop("true", "services: [{name: own, run: sh serve}]")})
    ran = scratch.run(f"echo 'exit 3' > serve; {FINISH}", expect=3)
    assert 'The service "own" did not start' in ran.stderr and scratch.task()["violations"] == 0
    scratch.run("echo 'sleep 98' > serve; git commit -qam mend; hguard done", task="T-001", expect=0)


def test_init_proposes_them_and_the_doctor_starts_them():
    compose = "services:\n  db:\n    image: postgres:16\n    environment:\n      POSTGRES_DB: shop\n"
    with Scratch("ordinary") as scratch:
        scratch.commit({"docker/compose.yaml": compose, "Makefile": "test:\n\tpsql -XU postgres shop -c 'select 1'\n"})
        assert "services: [postgres]" in scratch.run("true", expect=2).stderr
        assert "Service: postgres" in scratch.hguard("init", expect=0).stdout
        results = json.loads(scratch.hguard("doctor", "--json", expect=0).stdout)["results"]
    assert {"service postgres", "check tests"} <= {one["name"] for one in results if one["state"] == "ok"}


def test_one_that_needs_the_code_which_the_proof_empties_does_not_end_the_session(scratch):
    serve = "python3 -c 'import calc; assert vars(calc).get(\"one\", lambda: 1)()' && touch {data}/up && sleep 99"
    scratch.with_calculator(f"services: {json.dumps([{'name': 'own', 'run': serve, 'ready': 'test -e {data}/up'}])}")
    ran = scratch.run(f"{FIX}; echo 'def one(): return int(True)' >> calc.py; {FINISH}", expect=0)
    assert "notice 1 of 2" in ran.stderr and ran.task["verdict"] == "verified", ran.stderr
