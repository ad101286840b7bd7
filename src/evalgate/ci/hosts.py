"""The few requests that a job makes of GitHub or GitLab."""

import base64
import ssl
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count
from typing import Any

import httpx2

from evalgate.base.errors import EvalgateError, UsageError

TOKEN_VARIABLE = "EVALGATE_CI_TOKEN"
_PAGE = 100


class HostError(EvalgateError):
    """The host refused a request, or could not be reached."""


class GitHost(ABC):
    """Where the repository lives. Any request may raise `HostError`."""

    remote = "origin"  # what git fetches from and pushes to
    git_environment: Mapping[str, str] = {}
    branch: str  # that the job runs on
    run_url: str

    def __init__(self, api: str, token: str) -> None:
        self._api, self._token = api.rstrip("/"), token

    @abstractmethod
    def own_comments(self, pull: int) -> Iterator[dict[str, Any]]:
        """Yield the `id` and `body` of each comment that this token wrote on a pull request."""

    @abstractmethod
    def write_comment(self, pull: int, body: str, replacing: int | None) -> None:
        """Add a comment, or edit the one whose id is `replacing`."""

    @abstractmethod
    def propose(self, branch: str, title: str, body: str) -> str:
        """Open a pull request from `branch`, unless one is open. Return its address."""

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx2.create_ssl_context()  # reading the certificates takes longer than a request

    def _call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        if not self._token:
            raise HostError("the job has no token")
        headers = {"Authorization": f"Bearer {self._token}"}
        try:
            with httpx2.Client(headers=headers, timeout=30, verify=self._tls) as client:
                reply = client.request(method, self._api + path, json=body, params=query)
            if not reply.is_success:
                raise HostError(f"{method} {path} was answered with {reply.status_code}")
            return reply.json()
        except (httpx2.HTTPError, ValueError) as error:  # its message may quote the header
            raise HostError(f"{method} {path} ended in {type(error).__name__}") from None

    def _listed(self, path: str) -> Iterator[dict[str, Any]]:
        for page in count(1):
            found = self._call("GET", path, per_page=_PAGE, page=page)
            yield from found
            if len(found) < _PAGE:
                return


class GitHub(GitHost):
    """git uses the credentials that the checkout left."""

    def __init__(self, job: Mapping[str, str]) -> None:
        super().__init__(job["GITHUB_API_URL"], job.get(TOKEN_VARIABLE, ""))
        self._name = name = job["GITHUB_REPOSITORY"]
        self.branch = job["GITHUB_REF_NAME"]
        self.run_url = f"{job['GITHUB_SERVER_URL']}/{name}/actions/runs/{job['GITHUB_RUN_ID']}"

    def own_comments(self, pull: int) -> Iterator[dict[str, Any]]:
        try:
            login = self._call("GET", "/user")["login"]
        except HostError:  # a job's token, or an app's, is no user
            login = None
        for comment in self._listed(f"/repos/{self._name}/issues/{pull}/comments"):
            author = comment.get("user") or {}
            if author.get("login") == login if login else author.get("type") == "Bot":
                yield comment

    def write_comment(self, pull: int, body: str, replacing: int | None) -> None:
        issues = f"/repos/{self._name}/issues"
        if replacing:
            self._call("PATCH", f"{issues}/comments/{replacing}", {"body": body})
        else:
            self._call("POST", f"{issues}/{pull}/comments", {"body": body})

    def propose(self, branch: str, title: str, body: str) -> str:
        path, owner = f"/repos/{self._name}/pulls", self._name.partition("/")[0]
        found = self._call("GET", path, state="open", head=f"{owner}:{branch}")
        body += " If its checks have not started, close and reopen it."
        asked = {"head": branch, "base": self.branch, "title": title, "body": body}
        return str((found[0] if found else self._call("POST", path, asked))["html_url"])


class GitLab(GitHost):
    """A job's own token can neither push nor comment, so git is given ours."""

    def __init__(self, job: Mapping[str, str]) -> None:
        super().__init__(job["CI_API_V4_URL"], token := job.get(TOKEN_VARIABLE, ""))
        self._requests = f"/projects/{job['CI_PROJECT_ID']}/merge_requests"
        self.branch, self.run_url = job["CI_COMMIT_REF_NAME"], job["CI_JOB_URL"]
        self.remote = f"{job['CI_PROJECT_URL']}.git"
        login = base64.b64encode(f"evalgate:{token}".encode()).decode()
        self.git_environment = {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "http.extraHeader",
            "GIT_CONFIG_VALUE_0": f"Authorization: Basic {login}",
        }

    def own_comments(self, pull: int) -> Iterator[dict[str, Any]]:
        me = self._call("GET", "/user")["id"]
        notes = self._listed(f"{self._requests}/{pull}/notes")
        return (note for note in notes if note["author"]["id"] == me)

    def write_comment(self, pull: int, body: str, replacing: int | None) -> None:
        notes = f"{self._requests}/{pull}/notes"
        method, path = ("PUT", f"{notes}/{replacing}") if replacing else ("POST", notes)
        self._call(method, path, {"body": body})

    def propose(self, branch: str, title: str, body: str) -> str:
        ends = {"source_branch": branch, "target_branch": self.branch}
        found = self._call("GET", self._requests, state="opened", **ends)
        asked = {**ends, "title": title, "description": body, "remove_source_branch": True}
        return str((found[0] if found else self._call("POST", self._requests, asked))["web_url"])


def find_host(job: Mapping[str, str]) -> GitHost:
    """Return the host that a job's variables describe."""
    try:
        return GitLab(job) if "GITLAB_CI" in job else GitHub(job)
    except KeyError as missing:
        raise UsageError(
            f"{missing.args[0]} is not set. Run this in a job of GitHub Actions or GitLab CI."
        ) from None
