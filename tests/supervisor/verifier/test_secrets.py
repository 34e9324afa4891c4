import json
import subprocess
import sys
import tracemalloc

import pytest

from hguard.supervisor.verifier.known_secrets import known_secrets
from hguard.supervisor.verifier.stages import secrets
from hguard.supervisor.verifier.stages.secrets import find_secrets
from hguard.supervisor.workspace.git import NO_USER_CONFIG, Git
from support.decoys import HEX, UPPER, github, noise, private_key

KEY = github()
VALUE = noise(22)
KNOWN = {VALUE: "the variable DEPLOY_TOKEN"}
CERTIFICATE = private_key().replace("RSA PRIVATE KEY", "CERTIFICATE")


class Project:
    def __init__(self, folder):
        self.git = Git(folder, NO_USER_CONFIG)
        self.git("init", "-b", "main")
        self.start({"README.md": "Hello.\n"})

    def start(self, files):
        self.git("update-ref", "refs/hguard-base", self.commit(files))

    def commit(self, files, message="Work", *flags):
        for name, content in files.items():
            path = self.git.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", message, *flags)
        return self.git("rev-parse", "HEAD")

    def findings(self, outputs=()):
        return find_secrets(Git(self.git.folder / ".git", NO_USER_CONFIG), "hguard-base", "HEAD", KNOWN, outputs)

    def refusal(self, outputs=()):
        [finding] = self.findings(outputs)
        assert (finding.name, finding.level) == ("secrets", "fail")
        assert KEY[4:] not in repr(finding) and VALUE not in repr(finding)
        return str(finding)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_a_removed_key_is_found_and_the_advice_mends_it(project):
    commit = project.commit({"plan b/app.py": f"import os\ntoken = '{VALUE}'\n"})
    project.commit({"plan b/app.py": "import os\ntoken = os.environ['DEPLOY_TOKEN']\n"})
    why = project.refusal()
    assert f"commit {commit[:12]}, plan b/app.py line 2: a secret from the variable DEPLOY_TOKEN" in why
    project.git(*why.split("`")[1].split()[1:])
    project.commit({})
    assert project.findings() == []


@pytest.mark.parametrize("start", [["-b", "side"], ["--orphan", "side"]])
def test_a_side_parent_is_searched_though_the_merge_drops_it(project, start):
    project.git("checkout", *start)
    side = project.commit({"key.txt": KEY})
    project.git("checkout", "main")
    project.git("merge", "-s", "ours", "--no-ff", "--allow-unrelated-histories", "side")
    assert f"commit {side[:12]}, key.txt line 1: a GitHub token" in project.refusal()


def test_a_key_that_only_a_merge_adds_is_found(project):
    project.git("checkout", "-b", "side")
    project.commit({"a": "a"})
    project.git("checkout", "main")
    project.commit({"b": "b"})
    project.git("merge", "--no-commit", "side")
    merge = project.commit({"a": KEY})
    project.commit({"a": "a"})
    assert f"commit {merge[:12]}, a line 1" in project.refusal()


@pytest.mark.parametrize(
    ("change", "place"),
    [
        (({}, f"Use {KEY}"), "its message or author: a GitHub token"),
        (({}, "Work", f"--author=A <{VALUE}@corp.net>"), "its message or author: a secret from"),
        (({"a": "", f"x/{VALUE}.log": ""},), "the name of x/***.log: a secret from"),
        (({f"{KEY}.txt": VALUE},), "ghp_***.txt line 1: a secret from"),
        (({":odd\n\x1b[2J name": KEY},), ":odd name line 1"),
        (({"a.ps1": f"# one\r\n$k = '{KEY}'".encode("utf-16")},), "a.ps1 line 2"),
        (({"a.db": b"\0\xff" * 50 + VALUE.encode()},), "a.db line 1"),
        (({".gitattributes": "* -diff\n", "a": KEY},), "a line 1"),
    ],
)
def test_every_part_of_a_commit_is_searched(project, change, place):
    project.commit(*change)
    assert place in project.refusal()


def test_a_key_between_two_pieces_of_a_large_file_is_found_on_its_line(project):
    lines = 2**19 - 10
    project.commit({"big.log": "a\n" * lines + KEY + "\n" * 2**20 + VALUE})
    why = project.refusal()
    assert f"big.log line {lines + 1}: a GitHub token" in why and f"line {lines + 1 + 2**20}: a secret" in why


def test_outputs_are_searched(project):
    assert project.findings([("out/report.md", b"All is well."), ("out/empty", b"")]) == []
    why = project.refusal([("out/report.md", f"Used\n{VALUE}".encode()), ("out/id_rsa", b"opaque-bytes")])
    assert "the output, out/report.md line 2" in why and "out/id_rsa" in why and "git reset" not in why


SECRET_FILES = {
    ".env.production": "MODE=production\nDB_PASSWORD=hunter2\n",
    "weak/.env.production": "SECRET_KEY=supersecret\n",
    "unnamed/.env": f"export STRIPE='{noise(24)}'\n",
    "url/.env": "DATABASE_URL=postgres://app:" + "hunter2@db/app\n",
    "wide/.env": "API_KEY=abc987\r\n".encode("utf-16"),
    "id_rsa": "decoy-key",
    "short/id_rsa": "-----BEGIN OPENSSH PRIVATE" + " KEY-----\ndecoy\n-----END OPENSSH PRIVATE KEY-----\n",
    "both.pem": CERTIFICATE + private_key(1),
    "config/master.key": noise(32, HEX),
    "store.p12": b"0\x82\x09\x00\x02\x01\x03",
    ".npmrc": f"//npm.corp.net/:_authToken={noise(12)}\n",
    ".netrc": "machine corp.net login me password hunter2\n",
    ".pgpass": "db:5432:app:me:hunter2\n",
    ".git-credentials": "https://me:" + "hunter2@corp.net\n",
    ".aws/credentials": f"[default]\naws_secret_access_key = {noise(40)}\n",
    "secrets.yaml": "db:\n  hosts: [a, b]\n  password: hunter2\n",
    "broken/secrets.yaml": "{{ if .x }}\npassword: hunter2\n{{ end }}\n",
    "credentials.json": '{"installed":{"client_secret":"hunter2"}}',
    "secrets.toml": '[db]\npassword = """hunter2"""\n',
    "prod.tfvars": 'db_password = "hunter2"\n',
    "secrets/db_password.txt": "hunter2\n",
}
PLAIN_FILES = {
    ".env.example": "DB_PASSWORD=hunter2\n",
    ".env": "# API_KEY=old\nMODE=production\nAPI_KEY=\nTOKEN=${TOKEN}\nDB_PASSWORD=changeme\nTOKEN_TTL=3600\n",
    ".env.test": "SECRET_KEY=test-secret\nDATABASE_URL=postgres://postgres:postgres@localhost/test\n",
    ".envrc": 'use flake\nexport TOKEN="$(pass show token)"\n',
    ".npmrc": "save-exact=true\nalways-auth=true\n//registry.npmjs.org/:_authToken=${NPM_TOKEN}\n",
    "secrets.yaml": "password: !secret db\ntoken: '{{ .Values.token }}'\nref: {name: shop, key: shop-password}\n",
    "sops/secrets.yaml": f"password: ENC[AES256_GCM,data:{noise(30)}]\nsops:\n  age:\n  - recipient: {noise(60)}\n",
    "sealed-secret.yaml": f"spec:\n  encryptedData:\n    password: {noise(90)}\n",
    "vault/secrets.yml": f"$ANSIBLE_VAULT;1.1;AES256\n{noise(80, HEX)}\n",
    ".github/workflows/secret-scan.yml": f"permissions: {{id-token: write}}\nsteps:\n- uses: a/b@{noise(40, HEX)}\n",
    "dev.tfvars": f'region = "us-east-1"\nzone_id = "{noise(20, UPPER)}"\n',
    "ca.pem": "# Roots\n" + CERTIFICATE * 1000,
    "signing.key": f"ssh-ed25519 AAAA{noise(60)} me@host\n",
    "empty.key": "",
}


@pytest.mark.parametrize("name", SECRET_FILES)
def test_a_file_that_is_named_for_secrets_is_held(project, name):
    project.commit({name: SECRET_FILES[name]})
    why = project.refusal()
    assert f"{name} line" in why and "hunter2" not in why


def test_such_a_file_passes_where_it_plainly_holds_no_secret(project):
    project.commit(PLAIN_FILES)
    assert project.findings() == []


def test_what_the_base_held_may_be_edited_moved_and_copied(project):
    project.start({**SECRET_FILES, "old.py": f"a = '{KEY}'\nb = '{VALUE}'\n", "fixture.txt": private_key(2)})
    moved = {f"moved/{name}": content for name, content in SECRET_FILES.items()}
    project.commit({**dict.fromkeys(SECRET_FILES), **moved, "old.py": None})
    project.commit({"new.py": f"{VALUE.encode().hex()} {KEY}", "key.json": json.dumps(private_key(2))})
    project.commit({"moved/.env.production": "PORT=80\n" + SECRET_FILES[".env.production"]})
    assert project.findings() == []
    project.commit({"moved/.env.production": "API_KEY=Hello\n"})  # a word that the base has, but not as a key
    assert "moved/.env.production line 1" in project.refusal()


def test_one_new_key_among_many_of_the_bases_is_found(project):
    keys = "\n".join(github(seed) for seed in range(1, 200))
    settings = "".join(f"TOKEN_{seed}={noise(20, seed=seed)}\n" for seed in range(200))
    project.start({"a": keys, ".env": settings})
    project.commit({"a": None, "b": f"{keys}\n{KEY}", ".env": settings + "PORT=80\n"})
    assert ", b line 200: a GitHub token. " in project.refusal()


def test_a_private_key_that_begins_like_the_bases_is_another_key(project):
    project.start({"a": private_key(1, first=noise(70))})
    project.commit({"a": private_key(2, first=noise(70))})
    assert "a private key" in project.refusal()


def test_links_and_submodules_are_no_trouble(project):
    (project.git.folder / "id_rsa").symlink_to("elsewhere")
    project.commit({})
    project.git("update-index", "--add", "--cacheinfo", "160000", noise(40, HEX), "lib")
    project.git("commit", "-m", "Add lib")
    assert project.findings() == []


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_SECONDS", "MAX_LISTING"])
def test_work_past_a_limit_is_for_review(project, monkeypatch, limit):
    project.commit({"a": "a" * 200_000})
    monkeypatch.setattr(secrets, limit, -1 if limit == "MAX_SECONDS" else 50)
    assert [finding.level for finding in project.findings()] == ["review"]


def test_what_was_found_before_a_limit_still_counts(project, monkeypatch):
    project.commit({"a": "\n".join(github(seed) for seed in range(30))})
    monkeypatch.setattr(secrets, "MAX_HITS", 20)
    refusal, doubt = project.findings()
    assert (refusal.level, doubt.level) == ("fail", "review") and "and 13 more" in refusal.why


def test_a_missing_object_is_for_review(project):
    project.commit({"a": "lost"})
    blob = project.git("rev-parse", "HEAD:a")
    (project.git.folder / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert [finding.level for finding in project.findings()] == ["review"]


def test_a_large_file_is_never_in_memory_whole(project, monkeypatch):
    monkeypatch.setattr(secrets, "MAX_LISTING", 2**20)  # so much is reserved, though never touched
    project.commit({"big": b"-" * 24 * 2**20 + b" " + KEY.encode()})
    tracemalloc.start()
    try:
        assert "big line 1" in project.refusal()
        assert tracemalloc.get_traced_memory()[1] < 12 * 2**20
    finally:
        tracemalloc.stop()


def test_ordinary_work_loads_no_slow_library(project):
    project.commit({"app.py": "import boto3  # for aws\nTASK = 'see https://corp.net'\n"})
    script = f"""import sys, {secrets.__name__} as s
from {known_secrets.__module__} import known_secrets
assert s.find_secrets(s.Git('.'), 'hguard-base', 'HEAD', known_secrets({{'A': 'b'}}, ['A'], [], [])) == []
assert not {{'detect_secrets', 'requests', 'yaml', 'dotenv'}} & set(sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script], cwd=project.git.folder).returncode == 0


def test_known_values_come_from_variables_and_the_login():
    a, b, c, d, e = (noise(24, seed=seed) for seed in range(5))
    account = json.dumps({"type": "service_account", "client_secret": e})
    environ = {"MY_THING": a, "MODE": "production", "OTHER": b, "GH_TOKEN": c, "MY_ACCOUNT": account}
    assert known_secrets(environ, ["MY_*", "MODE"], [], [d, "Bearer", ""]) == {
        a: "the variable MY_THING",
        c: "the variable GH_TOKEN",
        d: "the agent's login",
        e: "the variable MY_ACCOUNT",
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".env", "MODE=production\nexport TOKEN='@' # ours\n"),
        (".env.local", '\ufeffTHING="@"\r\nAPP_NAME=my-fine-shop\r\n'),
        (".env", "this line is broken\nTOKEN=@\n"),
        (".env", "TOKEN=@"),
        ("auth.json", f'{{"a": [{{"apiKey": "@", "build": "{noise(40)}"}}]}}'),
        ("config.yaml", "a: &a [1, 2]\nb: *a\ngithub.com:\n  user: somebody-else\n  oauth_token: >-\n    @\n"),
        ("config.toml", "[registry]\ntoken = '@'\n"),
        ("settings.ini", "[db]\nhost: db.corp.net\npassword: @ ; ours\n"),
        (".netrc", "machine corp.net\n  login somebody-else\n  password @\n"),
        ("deploy", "@\n"),
        ("agent.py", "token = next_token\nAPI_KEY = '@'\n"),
    ],
)
def test_known_values_come_from_files(tmp_path, name, content):
    (tmp_path / name).write_text(content.replace("@", VALUE))
    assert known_secrets({}, [], [tmp_path / name], []) == {VALUE: f"the file {name}"}


def test_known_values_come_from_folders_past_whatever_else_is_there(tmp_path):
    folder = tmp_path / ".ssh"
    (folder / "work").mkdir(parents=True)
    (folder / "work/id_rsa").write_text(private_key())
    (folder / "known_hosts").write_text(f"corp.net ssh-rsa AAAA{noise(60)}\n")
    (folder / "ca.pem").write_text(CERTIFICATE)
    (folder / "large.env").write_text(f"TOKEN={VALUE}\n" + "#" * 2**20)
    (folder / "deep.json").write_text("[" * 100_000)
    (folder / "deep.yaml").write_text("[" * 100_000)
    (folder / "loop").symlink_to(folder)
    subprocess.run(["mkfifo", folder / "pipe.env"], check=True)
    known = known_secrets({}, [], [folder, tmp_path / "absent"], [])
    assert known == {private_key().strip(): "the file .ssh/work/id_rsa"}
