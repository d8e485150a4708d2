"""This module is a stand-in for the Hub on loopback, with the routes that the real clients use.

It follows the source of `huggingface_hub`, and shares no code with subwordlab.
"""

import base64
import hashlib
import json
import re
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

TOKEN, READ_TOKEN = "hf_" + "w" * 34, "hf_" + "r" * 34
USER, ORGANIZATION = "user", "lab"
_ROLES = {TOKEN: "write", READ_TOKEN: "read"}
_LICENSES = ("mit", "apache-2.0", "other")
_NAME = r"([^/]+/[^/]+)"
_API = rf"/api/(?:datasets|models)/{_NAME}"
_ROUTES = {
    "/api/whoami-v2": "whoami",
    "/api/repos/create": "create",
    "/api/validate-yaml": "validate",
    "/lfs/(.+)": "store",
    rf"/{_NAME}\.git/info/lfs/objects/batch": "batch",
    rf"{_API}/auth-check/write": "may_write",
    rf"{_API}/preupload/main": "preupload",
    rf"{_API}/commit/main": "commit",
    rf"{_API}/paths-info/[^/]+": "paths",
    rf"{_API}/tree/[^/]+/?(.*)": "tree",
    rf"{_API}(?:/revision/[^/]+)?": "info",
    rf"(?:/datasets)?/{_NAME}/resolve/[^/]+/(.+)": "file",
}


@dataclass
class Answer(Exception):
    """An `Answer` is an HTTP response, which a route may return or raise."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)


def _refusal(status, message, code=None):
    return Answer(status, {"error": message}, {"X-Error-Code": code} if code else {})


class StandInHub(ThreadingHTTPServer):
    """This server keeps repositories in memory, and can be told to fail.

    `faults[route]` lists what happens to the route's next requests: an `Answer` to send instead,
    "drop" (disconnect before the work), "lose" (disconnect after it), or a function to call first.
    """

    daemon_threads = True

    def __init__(self, home, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.repositories, self.private, self.large_files, self.faults = {}, set(), {}, {}
        self.requests, self.commits, self.received, self.bytes_served = [], [], [], 0
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.environment = {
            "HF_ENDPOINT": self.endpoint,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN": TOKEN,
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "0",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def head(self, name):
        """Return the repository's commit id, which is a hash of its files."""
        return hashlib.sha1(repr(sorted(self.repositories[name].items())).encode()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.role = _ROLES.get(self.headers.get("Authorization", "").removeprefix("Bearer "))
        matches = [(route, m) for key, route in _ROUTES.items() if (m := re.fullmatch(key, path))]
        route, match = matches[0] if matches else (None, None)
        hub.requests.append(route)
        hub.received.append(self.body)
        fault = hub.faults[route].pop(0) if hub.faults.get(route) else None
        if callable(fault):
            fault()
        try:
            if isinstance(fault, Answer) or not route:
                raise fault or _refusal(404, "No such route")
            answer = fault != "drop" and getattr(self, route)(*match.groups())
        except Answer as refusal:
            answer = refusal
        if fault in ("drop", "lose"):
            return self.connection.shutdown(socket.SHUT_RDWR)
        return self._send(answer if isinstance(answer, Answer) else Answer(200, answer))

    do_HEAD = do_POST = do_PUT = do_GET

    def whoami(self):
        self._require_login()
        orgs = [{"name": ORGANIZATION, "roleInOrg": "write"}]
        return {"name": USER, "orgs": orgs, "auth": {"accessToken": {"role": self.role}}}

    def create(self):
        request = json.loads(self.body)
        name = f"{request['organization'] or USER}/{request['name']}"
        self.may_write(name)
        url = {"url": f"{self.server.endpoint}/{name}"}
        if name in self.server.repositories:
            return Answer(409, url)
        self.server.repositories[name] = {".gitattributes": b"*.safetensors filter=lfs"}
        if request.get("visibility") == "private":
            self.server.private.add(name)
        return url

    def validate(self):
        front = re.match(r"---\n(.*?)\n---", json.loads(self.body)["content"], re.DOTALL)
        if not front or yaml.safe_load(front[1]).get("license", "mit") in _LICENSES:
            return {"errors": [], "warnings": []}
        message = f'"license" must be one of [{", ".join(_LICENSES)}]'
        is_plain = self.headers["Accept"] == "text/plain"
        return Answer(400, message.encode() if is_plain else {"errors": [{"message": message}]})

    def may_write(self, name):
        self._require_login()
        if self.role != "write" or name.partition("/")[0] not in (USER, ORGANIZATION):
            raise _refusal(403, "You don't have the rights")
        return {}

    def preupload(self, name):
        self.may_write(name)
        files, answer = self._files(name), []
        for path in (file["path"] for file in json.loads(self.body)["files"]):
            is_large, old = path.endswith(".safetensors"), files.get(path, b"")
            oid = hashlib.sha256(old) if is_large else hashlib.sha1(b"blob %d\0" % len(old) + old)
            mode = {"uploadMode": "lfs" if is_large else "regular", "shouldIgnore": False}
            answer.append({"path": path, "oid": oid.hexdigest() if old else None, **mode})
        return {"files": answer}

    def batch(self, name):
        self.may_write(name)
        objects = json.loads(self.body)["objects"]
        for lfs_object in objects:
            if lfs_object["oid"] not in self.server.large_files:
                lfs_object["actions"] = {
                    "upload": {"href": f"{self.server.endpoint}/lfs/{lfs_object['oid']}"}
                }
        return {"objects": objects}

    def store(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise _refusal(400, "The content does not match its hash")
        self.server.large_files[oid] = self.body
        return {}

    def commit(self, name):
        self.may_write(name)
        hub, files = self.server, dict(self._files(name))
        header, *operations = map(json.loads, self.body.splitlines())
        if header["value"].get("parentCommit", hub.head(name)) != hub.head(name):
            raise _refusal(412, "A commit has happened since")
        for action, change in ((operation["key"], operation["value"]) for operation in operations):
            if action == "deletedFile":
                del files[change["path"]]
                continue
            is_large = action == "lfsFile"
            content = (
                hub.large_files[change["oid"]] if is_large else base64.b64decode(change["content"])
            )
            files[change["path"]] = content
            hub.received.append(content)
        hub.repositories[name] = files
        hub.commits.append(name)
        head = hub.head(name)
        return {"commitUrl": f"{hub.endpoint}/{name}/commit/{head}", "commitOid": head}

    def info(self, name):
        siblings = [{"rfilename": path} for path in self._files(name)]
        is_private = name in self.server.private
        return {
            "id": name,
            "sha": self.server.head(name),
            "private": is_private,
            "siblings": siblings,
        }

    def paths(self, name):
        requested = parse_qs(self.body.decode())["paths"]
        return [entry for entry in self._entries(name) if entry["path"] in requested]

    def tree(self, name, folder):
        entries = self._entries(name)
        if folder and folder not in [
            entry["path"] for entry in entries if entry["type"] == "directory"
        ]:
            raise _refusal(404, "Entry not found", "EntryNotFound")
        is_recursive = "recursive=true" in self.path.lower() and not folder
        return [
            entry for entry in entries if is_recursive or entry["path"].rpartition("/")[0] == folder
        ]

    def file(self, name, path):
        content = self._files(name).get(path)
        headers = {"X-Repo-Commit": self.server.head(name)}
        if content is None:
            return Answer(404, b"", headers | {"X-Error-Code": "EntryNotFound"})
        headers["ETag"] = f'"{hashlib.sha1(content).hexdigest()}"'
        if byte_range := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            content = content[int(byte_range[1]) : int(byte_range[2] or len(content)) + 1]
        self.server.bytes_served += len(content) if self.command == "GET" else 0
        return Answer(206 if byte_range else 200, content, headers)

    def _require_login(self):
        if not self.role:
            raise _refusal(401, "Invalid credentials in Authorization header")

    def _files(self, name):
        if name not in self.server.repositories or (name in self.server.private and not self.role):
            raise _refusal(404, "Repository not found", "RepoNotFound")
        return self.server.repositories[name]

    def _entries(self, name):
        files, oid = self._files(name), self.server.head(name)
        folders = {path.rpartition("/")[0] for path in files} - {""}
        return [
            *(
                {"type": "file", "path": path, "size": len(content), "oid": oid}
                for path, content in files.items()
            ),
            *({"type": "directory", "path": path, "oid": oid} for path in folders),
        ]

    def _send(self, answer):
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
