"""A Hub on loopback: as much of its HTTP interface as the real client needs to upload with LFS, and to download."""

import base64
import hashlib
import json
import re
import threading
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

TOKEN = "hf_for_the_fake_hub"
REPO = r"(?P<name>[^/]+/[^/]+?)"


class RefusedError(Exception):
    def __init__(self, status, message="Refused", **headers):
        self.answer = status, {"error": message}, {name.replace("_", "-"): value for name, value in headers.items()}


@dataclass
class Repo:
    private: bool = True
    commits: list = field(default_factory=lambda: [{".gitattributes": b"*.parquet filter=lfs\n"}])

    @property
    def files(self):
        return self.commits[-1]

    @property
    def sha(self):
        return f"{len(self.commits):040x}"

    def at(self, revision):
        return self.files if revision in (None, "main") else self.commits[int(revision, 16) - 1]

    def add(self, files):
        self.commits.append(self.files | files)


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.calls = {}, {}, Counter()
        self.received = []  # Every body that was sent here.
        # For an action, functions to run before it or after it. Each runs once, and may raise RefusedError.
        self.before, self.after = {}, {}
        self.down = False
        self.most_operations, self.most_in_a_folder = 100, 10_000
        self.lock = threading.Lock()

    def refuse(self, action, *statuses, afterwards=False, **headers):
        def refusal(status):
            if status:
                raise RefusedError(status, **headers)

        hooks = self.after if afterwards else self.before
        hooks[action] = [lambda status=status: refusal(status) for status in statuses]

    def repo(self, name):
        if name not in self.repos:
            raise RefusedError(404, X_Error_Code="RepoNotFound")
        return self.repos[name]

    def create(self, body, **_):
        asked = json.loads(body)
        name = f"{asked['organization'] or 'me'}/{asked['name']}"
        status = 409 if name in self.repos else 200
        self.repos.setdefault(name, Repo(asked.get("private") or asked.get("visibility") == "private"))
        return status, {"url": f"{self.url}/datasets/{name}"}, {}

    def info(self, name, **_):
        repo = self.repo(name)
        siblings = [{"rfilename": path} for path in repo.files]
        return 200, {"id": name, "private": repo.private, "sha": repo.sha, "siblings": siblings}, {}

    def entries(self, name, revision):
        files = self.repo(name).at(revision)
        folders = {path.rsplit("/", depth)[0] for path in files for depth in range(1, path.count("/") + 1)}
        entries = [{"type": "directory", "path": path, "oid": "0"} for path in sorted(folders)]
        return entries + [
            {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for path, data in files.items()
        ]

    def tree(self, name, revision, path, query, **_):
        prefix, deep = f"{path}/" if path else "", query.get("recursive", [""])[0].lower() == "true"
        below = [entry for entry in self.entries(name, revision) if entry["path"].startswith(prefix)]
        if not below:
            raise RefusedError(404, X_Error_Code="EntryNotFound")
        return 200, [entry for entry in below if deep or "/" not in entry["path"][len(prefix) :]], {}

    def paths_info(self, name, revision, body, **_):
        return (
            200,
            [each for each in self.entries(name, revision) if each["path"] in parse_qs(body.decode())["paths"]],
            {},
        )

    def download(self, name, revision, path, headers, **_):
        repo = self.repo(name)
        if (data := repo.at(revision).get(path)) is None:
            raise RefusedError(404, X_Error_Code="EntryNotFound")
        facts = {"ETag": f'"{hashlib.sha1(data).hexdigest()}"', "X-Repo-Commit": revision.replace("main", repo.sha)}
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", headers.get("Range", "")):
            return 206, data[int(span[1]) : int(span[2]) + 1], facts
        return 200, data, facts

    def validate(self, body, **_):
        yaml.safe_load(json.loads(body)["content"].split("---\n")[1])
        return 200, {}, {}

    def preupload(self, body, **_):
        paths = [file["path"] for file in json.loads(body)["files"]]
        modes = ["lfs" if path.endswith(".parquet") else "regular" for path in paths]
        files = [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in zip(paths, modes, strict=True)]
        return 200, {"files": files}, {}

    def batch(self, body, **_):
        objects = json.loads(body)["objects"]
        for each in objects:
            if each["oid"] not in self.blobs:
                each["actions"] = {"upload": {"href": f"{self.url}/blobs/{each['oid']}"}}
        return 200, {"objects": objects}, {}

    def blob(self, oid, body, **_):
        assert hashlib.sha256(body).hexdigest() == oid
        self.blobs[oid] = body
        return 200, {}, {}

    def commit(self, name, body, **_):
        repo, (header, *operations) = self.repo(name), map(json.loads, body.splitlines())
        if header["value"].get("parentCommit", repo.sha) != repo.sha:
            raise RefusedError(412, "A commit has happened since")
        files = dict(repo.files)
        for operation in operations:
            kind, value = operation["key"], operation["value"]
            if kind == "deletedFile":
                del files[value["path"]]
            else:
                files[value["path"]] = (
                    self.blobs[value["oid"]] if kind == "lfsFile" else base64.b64decode(value["content"])
                )
        fullest = max(Counter(path.rpartition("/")[0] for path in files).values())
        if len(operations) > self.most_operations or fullest > self.most_in_a_folder:
            raise RefusedError(400, "Too many files")
        repo.commits.append(files)
        return 200, {"commitUrl": f"{self.url}/datasets/{name}/commit/{repo.sha}", "commitOid": repo.sha}, {}


ROUTES = {
    "POST /api/repos/create": "create",
    "POST /api/validate-yaml": "validate",
    f"POST /api/datasets/{REPO}/preupload/main": "preupload",
    f"POST /api/datasets/{REPO}/commit/main": "commit",
    rf"POST /api/datasets/{REPO}/paths-info/(?P<revision>\w+)": "paths_info",
    rf"POST /datasets/{REPO}\.git/info/lfs/objects/batch": "batch",
    r"PUT /blobs/(?P<oid>\w+)": "blob",
    rf"GET /api/datasets/{REPO}(/revision/\w+)?": "info",
    rf"GET /api/datasets/{REPO}/tree/(?P<revision>\w+)/?(?P<path>.*)": "tree",
    rf"(GET|HEAD) /datasets/{REPO}/resolve/(?P<revision>\w+)/(?P<path>.+)": "download",
}


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            with self.server.lock:
                status, content, headers = self.route(body)
        except RefusedError as refusal:
            status, content, headers = refusal.answer
            content = b"<html>Bad gateway</html>" if status == 502 else content
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def route(self, body):
        hub, url = self.server, urlsplit(self.path)
        hub.received.append(body)
        for pattern, action in ROUTES.items():
            if match := re.fullmatch(pattern, f"{self.command} {unquote(url.path)}"):
                hub.calls[action] += 1
                if hub.down:
                    raise RefusedError(503)
                if action != "blob" and self.headers.get("Authorization") != f"Bearer {TOKEN}":
                    raise RefusedError(401, "Invalid credentials in Authorization header")
                (hub.before.get(action) or [list]).pop(0)()
                answer = getattr(hub, action)(
                    body=body, query=parse_qs(url.query), headers=self.headers, **match.groupdict()
                )
                (hub.after.get(action) or [list]).pop(0)()
                return answer
        raise RefusedError(404)

    def log_message(self, *_):
        pass
