"""A scripted GitHub on loopback, in front of a real bare repository.

Each REST request and reply is checked against GitHub's published OpenAPI description, whose examples fill in what
the script leaves out. GraphQL has no such check.
"""

import hashlib
import json
import re
import subprocess
import tarfile
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

from openapi_schema_validator import OAS30Validator

from hguard.supervisor.base.files import locked
from support.agents import _ENVIRONMENT, TOOLS

TOKEN = "decoy-forge-token-0123456789"
_DESCRIPTION = "@octokit/openapi@24.0.0"
_REPOSITORY = "/repos/{owner}/{repo}"
_PERMISSIONS = {"owner": "admin", "mate": "write", "triager": "read"}


@cache
def description():
    folder = (TOOLS / _DESCRIPTION.rpartition("/")[2]).resolve()
    with locked(folder.with_suffix(".lock")):
        if not (file := folder / "api.json").exists():
            folder.mkdir(exist_ok=True)
            subprocess.run(["npm", "pack", "-s", _DESCRIPTION], cwd=folder, env=_ENVIRONMENT, check=True)
            with tarfile.open(packed := next(folder.glob("*.tgz"))) as archive:
                file.write_bytes(archive.extractfile("package/generated/api.github.com.json").read())
            packed.unlink()
    return json.loads(file.read_bytes())


def resolved(part):
    while "$ref" in part:
        _, _, kind, name = part["$ref"].split("/")
        part = description()["components"][kind][name]
    return part


def filled(schema, given):
    """`given`, with every other field that the schema requires."""
    schema = resolved(schema)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        fitting = [one for one in choices if set(given or ()) <= set(resolved(one).get("properties", ()))]
        return given if isinstance(given, str) else filled((fitting or choices)[0], given)
    if given is None and schema.get("nullable"):
        return None
    if schema.get("type") == "array":
        return [filled(schema["items"], item) for item in given or ()]
    if "properties" in schema:
        given = given or {}
        return {key: filled(schema["properties"][key], given.get(key)) for key in {*schema.get("required", ()), *given}}
    blank = {"string": "", "integer": 1, "number": 1, "boolean": False}.get(schema.get("type"), {})
    return schema.get("enum", [blank])[0] if given is None else given


def check(schema, value):
    _check(json.dumps([schema, value]))


@cache
def _check(both):
    """A server asks for the same pages again and again, and validating is slow."""
    schema, value = json.loads(both)
    OAS30Validator({**schema, "components": description()["components"]}).validate(value)


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


class GitHub:
    """`on_write` is called after each change that hguard asks for, and before the reply."""

    def __init__(self, bare):
        self.bare, self.page, self.faults, self.requests, self.refusals = bare, 100, [], [], []
        self.issues, self.pulls, self.edits, self.statuses, self.runs = {}, {}, {}, {}, {}
        self.events, self.comments, self.reviews = {}, {}, {}
        self.on_write, self._ids, self._lock = lambda: None, count(1000), threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"github": self}))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"GITHUB_API_URL": self.url, "GITHUB_REPOSITORY": "owner/shop", "GH_TOKEN": TOKEN}
        description()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert self.faults == []

    def git(self, *words):
        command = ["git", "-c", "safe.directory=*", "--git-dir", self.bare, *words]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def _now(self, number=None):
        """Each act has a second of its own."""
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_700_000_000 + next(self._ids)))
        (self.issues.get(number) or self.pulls.get(number, {}))["updated_at"] = now
        return now

    def open_issue(self, title, body, label_by="owner"):
        number = len(self.issues) + len(self.pulls) + 1
        self.issues[number] = {"number": number, "title": title, "body": body, "state": "open", "labels": []}
        self.events[number], self.comments[number], self.edits[number] = [], [], []
        self.label(number, label_by)
        return number

    def label(self, number, by="owner"):
        self.issues[number]["labels"] = [{"name": "hguard"}]
        self._event(number, by, "labeled", label={"name": "hguard", "color": "fff"})

    def unlabel(self, number):
        self.issues[number]["labels"] = []

    def edit(self, number, by, **fields):
        self.issues[number].update(fields)
        if "title" in fields:
            self._event(number, by, "renamed", rename={"from": "", "to": fields["title"]})
        else:
            self.edits[number].insert(0, {"editedAt": self._now(number), "editor": {"login": by}})

    def _event(self, number, by, kind, **more):
        event = {"id": next(self._ids), "event": kind, "actor": user(by), "created_at": self._now(number)}
        self.events[number].append(event | more)

    def comment(self, number, by, body):
        comment = {"id": next(self._ids), "user": user(by), "body": body, "created_at": self._now(number)}
        self.comments[number].append(comment)
        return comment

    def own_comments(self, number):
        return [one["body"] for one in self.comments[number] if one["user"]["type"] == "Bot"]

    def review(self, number, by, body, note=None):
        review = {"id": next(self._ids), "user": user(by), "body": body, "state": "CHANGES_REQUESTED"}
        notes = [{"path": "notes.txt", "line": 1, "body": note}] if note else []
        self.reviews[number].append((review | {"submitted_at": self._now(number)}, notes))

    def fail_ci(self, number, log):
        run = {"id": next(self._ids), "name": "tests", "status": "completed", "conclusion": "failure"}
        self.runs[self.head(number)] = run | {"app": {"slug": "github-actions"}}, log

    def head(self, number):
        return self.git("rev-parse", self.pulls[number]["head"]["ref"])

    def answer(self, route, values, query, body):
        """The status, and the fields of the reply that matter."""
        number = int(values.get("issue_number") or values.get("pull_number") or 0)
        commit = values.get("ref") or values.get("sha")
        issues = [one | {"comments": len(self.comments[one["number"]])} for one in self.issues.values()]
        match route:
            case "get ":
                return 200, {"default_branch": "main"}
            case "get /issues":
                return 200, [one for one in issues if one["state"] == "open" and one["labels"]]
            case "get /issues/{issue_number}":
                return next(((200, one) for one in issues if one["number"] == number), (404, {}))
            case "get /issues/{issue_number}/events":
                return 200, self.events[number]
            case "get /issues/{issue_number}/comments":
                return 200, self.comments[number]
            case "post /issues/{issue_number}/comments":
                assert len(body["body"]) <= 65536
                return 201, self.comment(number, "github-actions[bot]", body["body"])
            case "patch /issues/comments/{comment_id}":
                every = (one for comments in self.comments.values() for one in comments)
                (comment := next(one for one in every if one["id"] == int(values["comment_id"]))).update(body)
                return 200, comment
            case "get /collaborators/{username}/permission":
                permission = _PERMISSIONS.get(values["username"])
                return (200, {"permission": permission}) if permission else (404, {})
            case "get /pulls":
                own = [one for one in self.pulls.values() if f"owner:{one['head']['ref']}" == query["head"]]
                return 200, [one | {"head": {**one["head"], "sha": self.head(one["number"])}} for one in own]
            case "post /pulls":
                number = len(self.issues) + len(self.pulls) + 1
                assert self.git("rev-parse", "--verify", "-q", body["head"])
                ends = {"head": {"ref": body["head"]}, "base": {"ref": body["base"]}}
                self.pulls[number] = {**body, **ends, "number": number, "state": "open", "node_id": str(number)}
                self.comments[number], self.reviews[number] = [], []
                self._now(number)
                return 201, self.pulls[number]
            case "patch /pulls/{pull_number}":
                self.pulls[number].update(body)
                return 200, self.pulls[number]
            case "get /pulls/{pull_number}/reviews":
                return 200, [review for review, _ in self.reviews[number]]
            case "get /pulls/{pull_number}/reviews/{review_id}/comments":
                return 200, next(notes for one, notes in self.reviews[number] if one["id"] == int(values["review_id"]))
            case "post /statuses/{sha}":
                self.statuses[commit] = body
                return 201, body
            case "get /commits/{ref}/status":
                return 200, {"statuses": [self.statuses[commit]] if commit in self.statuses else []}
            case "get /commits/{ref}/check-runs":
                return 200, {"check_runs": [self.runs[commit][0]] if commit in self.runs else []}
            case "get /actions/jobs/{job_id}/logs":
                return 302, None
        raise AssertionError(f"not scripted: {route}")

    def graphql(self, query, variables):
        if "convertPullRequestToDraft" in query:
            self.pulls[int(variables["id"])]["draft"] = True
            return {"data": {}}
        return {"data": {"repository": {"issue": {"userContentEdits": {"nodes": self.edits[variables["number"]]}}}}}


@cache
def _routes():
    paths = sorted(
        (path for path in description()["paths"] if path.startswith(_REPOSITORY)), key=lambda p: p.count("{")
    )
    return [(re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path.replace("-id}", "_id}"))), path) for path in paths]


class _Handler(BaseHTTPRequestHandler):
    github: GitHub

    def log_message(self, *_):
        pass

    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        with self.github._lock:
            try:
                status, headers, content = self._reply(urlsplit(self.path), body)
            except Exception as error:
                self.github.faults.append(f"{self.command} {self.path}: {error!r:.600}")
                status, headers, content = 400, {}, ""
            self.github.requests.append((self.command, self.path, status))
        if self.command != "GET" and self.path != "/graphql":
            self.github.on_write()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content.encode())}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content.encode())

    do_POST = do_PATCH = do_GET

    def _reply(self, address, body):
        github, query = self.github, dict(parse_qsl(address.query))
        if address.path == "/storage":
            assert "Authorization" not in self.headers
            return 200, {}, next(reversed(github.runs.values()))[1]
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}, '{"message": "Bad credentials"}'
        if github.refusals:
            return github.refusals.pop(0)
        if address.path == "/graphql":
            return 200, {}, json.dumps(github.graphql(**body))
        found, path = next((found, path) for pattern, path in _routes() if (found := pattern.fullmatch(address.path)))
        operation = description()["paths"][path][self.command.lower()]
        parameters = {one["name"]: one["schema"] for one in map(resolved, operation["parameters"])}
        for name, value in query.items():
            check(parameters[name], int(value) if parameters[name]["type"] == "integer" else value)
        if body:
            check(schema := operation["requestBody"]["content"]["application/json"]["schema"], body)
            assert set(body) <= set(schema["properties"])
        route = f"{self.command.lower()} {path.removeprefix(_REPOSITORY)}"
        status, given = github.answer(route, found.groupdict(), query, body)
        response, headers = resolved(operation["responses"][str(status)]), {}
        if status == 302:
            return 302, {"Location": f"{github.url.replace('127.0.0.1', 'localhost')}/storage"}, ""
        if isinstance(given, list):
            page = int(query.get("page", 1))
            if len(given) > page * github.page:
                headers["Link"] = f'<{github.url}{address.path}?{urlencode({**query, "page": page + 1})}>; rel="next"'
            given = given[(page - 1) * github.page : page * github.page]
        headers["ETag"] = f'"{hashlib.sha1(json.dumps(given).encode()).hexdigest()}"'
        if self.headers["If-None-Match"] == headers["ETag"]:
            return 304, headers, ""
        check(schema := response["content"]["application/json"]["schema"], whole := filled(schema, given))
        return status, headers, json.dumps(whole)
