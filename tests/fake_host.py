"""A loopback stand-in for the parts of GitHub's and GitLab's APIs that a job calls."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "job-token-0123456789"
BOT = {"login": "github-actions[bot]", "type": "Bot", "id": 1}
PERSON = {"login": "someone", "type": "User", "id": 2}
GITHUB, GITLAB = "/repos/team/app", "/projects/7/merge_requests"


class FakeHost:
    def __init__(self):
        self.comments, self.pulls, self.read_only, self.me = [], [], False, BOT

    def add_comment(self, body, author):
        comment = {"id": len(self.comments) + 1, "body": body, "user": author, "author": author}
        self.comments.append(comment)
        return comment

    def answer(self, method, path, query, body):
        if method != "GET" and self.read_only:
            return 403, {"message": "Resource not accessible by integration"}
        route = f"{method} {path}"
        if route == "GET /user":
            return (403, {}) if self.me is BOT else (200, self.me)
        if path in (f"{GITHUB}/issues/5/comments", f"{GITLAB}/5/notes"):
            if method == "POST":
                return 201, self.add_comment(body["body"], self.me)
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            return 200, self.comments[size * (page - 1) : size * page]
        edits = rf"(?:PATCH {GITHUB}/issues/comments|PUT {GITLAB}/5/notes)/(\d+)"
        if edited := re.fullmatch(edits, route):
            self.comments[int(edited[1]) - 1]["body"] = body["body"]
            return 200, {}
        if path in (f"{GITHUB}/pulls", GITLAB):
            if method == "POST":
                self.pulls.append(body | {"html_url": "the-pull", "web_url": "the-pull"})
                return 201, self.pulls[-1]
            branch = query.get("source_branch") or query["head"].removeprefix("team:")
            return 200, [p for p in self.pulls if branch in (p.get("head"), p.get("source_branch"))]
        return 404, {}

    def variables(self, kind, remote=""):
        """Return what a job on main is told."""
        if kind == "github":
            named = {"API_URL": self.url, "SERVER_URL": self.url, "REPOSITORY": "team/app"}
            named |= {"REF_NAME": "main", "RUN_ID": "9"}
            return {f"GITHUB_{name}": value for name, value in named.items()}
        self.me = {"id": 3}
        named = {"API_V4_URL": self.url, "JOB_URL": self.url, "PROJECT_ID": "7"}
        named |= {"COMMIT_REF_NAME": "main", "PROJECT_URL": str(remote).removesuffix(".git")}
        return {"GITLAB_CI": "true"} | {f"CI_{name}": value for name, value in named.items()}


@contextmanager
def serve_host():
    host = FakeHost()

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            address = urlsplit(self.path)
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
            status, reply = 401, {}
            if self.headers["Authorization"] == f"Bearer {TOKEN}":
                query = dict(parse_qsl(address.query))
                status, reply = host.answer(self.command, address.path, query, body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_PATCH = do_PUT = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        host.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield host
        server.shutdown()
