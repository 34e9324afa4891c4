"""GitHub: its API, and `origin`, which has each issue's branch and progress."""

import os
import re
import shutil
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import msgspec
import requests

from ...rules.issues import Act, Issue, IssueProgress, Pull, visible
from ...rules.refusals import seconds_until_reset
from ...rules.text import one_line, plain
from .. import VERSION
from ..base.errors import HguardError, UsageError
from ..workspace.git import GitError
from ..workspace.repository import Repository

_OWN_CHECK = "hguard"  # the name of its commit status, and of its job in a workflow
_MOST_BODY = 60_000  # GitHub takes 65,536 characters
_PAGE, _LOG_LINES = 100, 60
_ORIGIN = re.compile(r"(?:\w+://)?(?:[^/@]*@)?([\w.-]+)(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_EDITS = """query($owner: String!, $name: String!, $number: Int!) { repository(owner: $owner, name: $name) {
    issue(number: $number) { userContentEdits(first: 100) { nodes { editedAt editor { login } } } } } }"""
_TO_DRAFT = "mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }"


class Unavailable(HguardError):
    """It may be asked again after so many seconds."""

    def __init__(self, why: str, seconds: float = 60) -> None:
        super().__init__(why)
        self.seconds = seconds


class Denied(HguardError):
    def __init__(self, why: str, status: int) -> None:
        super().__init__(why)
        self.status = status


def github_at(origin: str) -> "GitHub":
    found = _ORIGIN.fullmatch(origin)
    host = found[1] if found and "." in found[1] and not found[1].endswith(".github.com") else "github.com"
    name = os.environ.get("GITHUB_REPOSITORY") or (found[2] if found else "")
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
        raise UsageError("The remote origin names no repository on GitHub. Set GITHUB_REPOSITORY to OWNER/NAME.")
    return GitHub(host, name)


class GitHub:
    """One request at a time, conditional where it reads, and a second apart where it writes."""

    def __init__(self, host: str, name: str) -> None:
        self.name = name  # of the repository
        usual = "https://api.github.com" if host == "github.com" else f"https://{host}/api/v3"
        self._api = (os.environ.get("GITHUB_API_URL") or usual).rstrip("/")
        self.address = self._api.removesuffix("/api/v3").replace("//api.", "//")
        # As with gh, the variable is not for whatever host origin may name.
        is_meant = host == "github.com" or os.environ.get("GITHUB_API_URL")
        given = (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN")) if is_meant else None
        self.token = (given or _token_of_gh(urlsplit(self.address).netloc)).strip()
        self._http, self._last_write = requests.Session(), -1.0
        self._http.auth = self._authorised
        self._http.headers.update({"Accept": "application/vnd.github+json", "User-Agent": f"hguard/{VERSION}"})
        self._known: dict[str, requests.Response] = {}

    def default_branch(self) -> str:
        return str(self._get("").json()["default_branch"])

    def record(self, number: int) -> dict[str, Any]:
        """For a queue. It has no comments, which anyone can write."""
        one = self._get(f"/issues/{number}").json()
        own = {"body": visible(one.get("body") or ""), "labels": [*map(_name, one["labels"])], "url": one["html_url"]}
        return {key: one[key] for key in ("number", "title", "state")} | own

    def open_issues(self, label: str, only: int | None) -> list[Issue]:
        """With an empty label, whatever labels they have."""
        listed = [self._get(f"/issues/{only}").json()] if only else self._all("/issues", labels=label, direction="asc")
        return [
            Issue(one["number"], one["title"], one.get("body") or "", (one["updated_at"], one["comments"]))
            for one in listed
            if one["state"] == "open" and not one.get("pull_request")
            if not label or any(_is_named(own, label) for own in one["labels"])
        ]

    def acts(self, issue: int, label: str, pull: Pull | None) -> list[Act]:
        """Anyone's, and of each kind the oldest first."""
        acts = []
        for event in self._all(f"/issues/{issue}/events"):
            if event["event"] == "renamed" or (event["event"] == "labeled" and _is_named(event["label"], label)):
                kind: Any = "label" if event["event"] == "labeled" else "edit"
                acts.append(Act(f"event {event['id']}", kind, _login(event["actor"]), event["created_at"]))
        owner, name = self.name.split("/")
        edits = self._graphql(_EDITS, owner=owner, name=name, number=issue)["repository"]["issue"]["userContentEdits"]
        acts += [Act("", "edit", _login(edit["editor"]), edit["editedAt"]) for edit in edits["nodes"]]
        for number in [issue, pull.number] if pull else [issue]:
            for one in self._all(f"/issues/{number}/comments"):
                acts.append(Act(f"comment {one['id']}", "comment", _login(one["user"]), one["created_at"], one["body"]))
        return [*acts, *(self._reviews(pull.number) if pull else ())]

    def can_write(self, login: str) -> bool:
        try:
            answer = self._get(f"/collaborators/{quote(login)}/permission").json() if login else {}
        except Denied as error:
            if error.status != 404:
                raise
            return False
        return answer.get("permission") in ("admin", "write")

    def pull(self, branch: str) -> Pull | None:
        found = self._pull(branch)
        return found and Pull(found["number"], found["head"]["sha"], found["state"] == "open", found["updated_at"])

    def failed_checks(self, commit: str) -> list[str]:
        """Their ids, once none is running."""
        checks = self._checks(commit)
        states = {key: one.get("state") or one["conclusion"] or "pending" for key, one in checks.items()}
        failed = [key for key, state in states.items() if state in ("failure", "error", "timed_out")]
        return [] if any(states[key] == "pending" for key in states if key.startswith("run")) else failed

    def log(self, commit: str, check: str) -> str:
        if not (one := self._checks(commit).get(check)):
            return ""
        if "context" in one:
            return f"{one['context']}: {one['description']}"
        lines = deque(f"{one['output']['summary'] or ''}\n{one['output']['text'] or ''}".splitlines(), _LOG_LINES)
        if (one["app"] or {}).get("slug") == "github-actions":
            lines = self._job_log(one["id"]) or lines
        return "\n".join([f"{one['name']}:", *(one_line(plain(line), 300) for line in lines)])

    def propose(self, branch: str, commit: str, title: str, body: str, is_verified: bool) -> int:
        """Open the pull request or bring it up to date, and give its commit a status. Returns its number."""
        state = ("success", "Verified") if is_verified else ("pending", "Needs your review")
        self._write("POST", f"/statuses/{commit}", state=state[0], description=state[1], context=_OWN_CHECK)
        if pull := self._pull(branch):
            self._write("PATCH", f"/pulls/{pull['number']}", body=body[:_MOST_BODY])
            if not (is_verified or pull["draft"]):
                with suppress(Denied):  # not every plan has drafts. Its text and its status say it too
                    self._graphql(_TO_DRAFT, id=pull["node_id"])
            return int(pull["number"])
        fields = {"head": branch, "base": self.default_branch(), "title": title, "body": body[:_MOST_BODY]}
        if not is_verified:
            with suppress(Denied):
                return int(self._write("POST", "/pulls", **fields, draft=True)["number"])
        return int(self._write("POST", "/pulls", **fields, draft=False)["number"])

    def say(self, issue: int, key: str, text: str) -> None:
        """See that there is one comment with this key, and that it has this text."""
        mark = f"<!-- hguard: {key} -->\n"
        body = mark + text[:_MOST_BODY]
        for one in self._all(f"/issues/{issue}/comments"):
            # Anyone can write the mark, to have hguard's words put into a comment that they can edit.
            is_bot = (one["user"] or {}).get("type") == "Bot"
            if one["body"].startswith(mark.strip()) and (is_bot or self.can_write(_login(one["user"]))):
                if one["body"] != body:
                    self._write("PATCH", f"/issues/comments/{one['id']}", body=body)
                return
        self._write("POST", f"/issues/{issue}/comments", body=body)

    def _reviews(self, pull: int) -> Iterator[Act]:
        for review in self._all(f"/pulls/{pull}/reviews"):
            if review["state"] in ("CHANGES_REQUESTED", "COMMENTED"):
                notes = self._all(f"/pulls/{pull}/reviews/{review['id']}/comments")
                lines = (f"{one['body']} ({one['path']}, line {one.get('line') or one['position']})" for one in notes)
                kind: Any = "comment" if review["state"] == "COMMENTED" else "changes requested"
                text = "\n".join([review["body"], *lines])
                yield Act(f"review {review['id']}", kind, _login(review["user"]), review["submitted_at"], text)

    def _pull(self, branch: str) -> Any:
        """An open one before a closed one."""
        pulls = self._all("/pulls", head=f"{self.name.partition('/')[0]}:{branch}", state="all")
        return min(pulls, key=lambda pull: pull["state"] != "open", default=None)

    def _checks(self, commit: str) -> dict[str, Any]:
        runs = self._all(f"/commits/{commit}/check-runs", "check_runs")
        statuses = self._all(f"/commits/{commit}/status", "statuses")
        return {
            **{f"run {one['id']}": one for one in runs if one["name"] != _OWN_CHECK},
            **{f"status {one['id']}": one for one in statuses if one["context"] != _OWN_CHECK},
        }

    def _job_log(self, job: int) -> deque[str] | None:
        """The lines up to its last error. After that, the job only tidies up."""
        lines, to_the_error = deque[str](maxlen=_LOG_LINES), None
        try:
            with self._send("GET", f"{self._api}/repos/{self.name}/actions/jobs/{job}/logs", stream=True) as reply:
                for line in reply.iter_lines(65536):
                    lines.append(re.sub(r"^\S+Z ", "", line[:1000].decode(errors="replace")))
                    to_the_error = lines.copy() if b"##[error]" in line else to_the_error
        except (Denied, requests.RequestException):  # it has expired, or the token may not read it
            return None
        return to_the_error or lines

    def _all(self, path: str, key: str | None = None, **query: str) -> Iterator[Any]:
        asked = urlencode({**query, "per_page": _PAGE})
        for page in count(2):
            reply = self._get(f"{path}?{asked}")
            yield from (found := reply.json()[key] if key else reply.json())
            if link := reply.links.get("next"):
                asked = urlsplit(link["url"]).query
            elif len(found) == _PAGE:  # a full page is still "not modified" when another has come to follow it
                asked = urlencode({**query, "per_page": _PAGE, "page": page})
            else:
                return

    def _get(self, path: str) -> requests.Response:
        tag = self._known[path].headers.get("ETag") if path in self._known else None
        reply = self._send("GET", f"{self._api}/repos/{self.name}{path}", headers={"If-None-Match": tag})
        if reply.status_code != 304:
            self._known[path] = reply
        return self._known[path]

    def _write(self, method: str, path: str, **fields: object) -> Any:
        time.sleep(max(self._last_write + 1 - time.monotonic(), 0))
        self._last_write = time.monotonic()
        return self._send(method, f"{self._api}/repos/{self.name}{path}", json=fields).json()

    def _graphql(self, query: str, **variables: object) -> Any:
        address = f"{self._api.removesuffix('/v3')}/graphql"
        reply = self._send("POST", address, json={"query": query, "variables": variables})
        if errors := reply.json().get("errors"):  # a limit among them, which comes with the status 200
            why = f"GitHub says: {one_line(errors[0]['message'])}"
            raise Unavailable(why, _pause(reply) or 60) if "rate limit" in why.lower() else Denied(why, 200)
        return reply.json()["data"]

    def _send(self, method: str, address: str, **more: Any) -> requests.Response:
        try:
            reply = self._http.request(method, address, timeout=30, **more)
            if reply.status_code in (200, 201) and not more.get("stream"):
                reply.json()  # a proxy's page of apologies is an outage too
        except requests.RequestException as error:
            raise Unavailable(f"{self._api} cannot be reached ({type(error).__name__})") from None
        if (status := reply.status_code) < 400:
            return reply
        why = f"GitHub answered {method} {urlsplit(address).path} with {status}: {one_line(reply.text, 300)}"
        if status == 429 or status >= 500 or (status == 403 and (_pause(reply) or "rate limit" in reply.text)):
            raise Unavailable(why, _pause(reply) or 60)
        raise Denied(f"{why} The token must be allowed to write contents, issues, pull requests and statuses.", status)

    def _authorised(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Unlike a plain header, this is not overridden by ~/.netrc. A redirect to another host drops it."""
        request.headers["Authorization"] = f"Bearer {self.token}"
        return request


def _pause(reply: requests.Response) -> float | None:
    return seconds_until_reset(dict(reply.headers.lower_items()), "", datetime.fromtimestamp(time.time(), UTC))


def _token_of_gh(host: str) -> str:
    others = {name: value for name, value in os.environ.items() if name not in ("GH_TOKEN", "GITHUB_TOKEN")}
    if shutil.which("gh"):
        asked = subprocess.run(["gh", "auth", "token", "--hostname", host], capture_output=True, text=True, env=others)
        if not asked.returncode:
            return asked.stdout
    raise UsageError(f"There is no token for {host}. Run gh auth login, or set GH_TOKEN (and GITHUB_API_URL).")


def _login(user: Any) -> str:
    """Empty for an account that is gone."""
    return str(user["login"]) if user else ""


def _name(label: Any) -> str:
    return str(label if isinstance(label, str) else label["name"])


def _is_named(label: Any, name: str) -> bool:
    return _name(label).casefold() == name.casefold()


_COPIES = "refs/hguard/origin"
_GIVE_TOKEN = '!f() { echo username=x-access-token; echo "password=$HGUARD_FORGE_TOKEN"; }; f'


class Taken(HguardError):
    """Another server has written the issue's progress meanwhile."""


class PushRefused(Unavailable):
    pass


def branch_of(issue: int) -> str:
    return f"hguard/issue-{issue}"


class Remote:
    """An issue's progress is the message of the commit at a ref of its own, to which only writers can push.

    No push is forced, so of two servers that write, the second is refused.
    """

    def __init__(self, repository: Repository, forge: GitHub) -> None:
        logins = {name: value for name, value in os.environ.items() if name.startswith(("GIT_SSH", "GIT_SSL"))}
        git = repository.git._replace(env={**logins, "HGUARD_FORGE_TOKEN": forge.token})
        settings = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"}
        self._git = git.with_settings({**settings, f"credential.{forge.address}.helper": _GIVE_TOKEN})
        self._default = forge.default_branch()
        self._tips: dict[str, str] = {}
        self.progress: dict[int, IssueProgress] = {}

    def fetch(self) -> None:
        wanted = ("hguard/issues/*", f"heads/{branch_of(0)[:-1]}*", f"heads/{self._default}")
        flags = ("-q", "--prune", "--no-tags", "--refmap=", "--no-write-fetch-head", "--no-recurse-submodules")
        self._ask(Unavailable, "fetch", *flags, "origin", *(f"+refs/{name}:{_COPIES}/{name}" for name in wanted))
        self._tips, self.progress = {}, {}
        listed = self._git("for-each-ref", "--format=%(refname:lstrip=3) %(objectname) %(subject)", _COPIES)
        for name, tip, message in (line.split(" ", 2) for line in listed.split("\n")):
            self._tips[name] = tip
            if found := re.fullmatch(r"hguard/issues/(\d+)", name):
                self.progress[int(found[1])] = msgspec.json.decode(message, type=IssueProgress)

    def tip(self, issue: int) -> str | None:
        return self._tips.get(f"heads/{branch_of(issue)}")

    def start(self, issue: int) -> str:
        return self.tip(issue) or self._tips[f"heads/{self._default}"]

    def write(self, issue: int, progress: IssueProgress, work: str | None = None) -> None:
        """With `work`, the issue's branch moves too, or neither does."""
        name = f"hguard/issues/{issue}"
        before = self._tips.get(name)
        own = self._git.commit(self._git("mktree"), [before] if before else [], msgspec.json.encode(progress).decode())
        moves = {name: own, **({f"heads/{branch_of(issue)}": work} if work else {})}
        flags = ("-q", "--atomic", "--no-follow-tags", "--recurse-submodules=no")
        try:
            self._ask(PushRefused, "push", *flags, "origin", *(f"{tip}:refs/{ref}" for ref, tip in moves.items()))
        except PushRefused:
            self.fetch()
            if self._tips.get(name) == before:
                raise
            if self._tips.get(name) != own:  # or else only the reply was lost
                raise Taken from None
        self._tips.update(moves)
        self.progress[issue] = progress

    def upload_large_files(self, commit: str) -> None:
        """Git LFS would do it in a hook."""
        self._ask(PushRefused, "lfs", "push", "origin", commit)

    def _ask(self, failure: type[Unavailable], *words: str) -> None:
        try:
            self._git(*words)
        except GitError as error:  # origin's address may hold a password
            raise failure(re.sub(r"://[^/@\s]*@", "://", str(error).partition(": ")[2])) from None
