"""A stand-in for the Hub on loopback, with the routes that the real clients read from."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_API = re.compile(
    r"/api/(?:datasets|models)/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/[^/]+/?(.*))?"
)
_FILE = re.compile(r"(?:/datasets)?/([^/]+/[^/]+)/resolve/[^/]+/(.+)")


class StandInHub(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories = {}
        self.bytes_served = 0

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        form = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        route = _API.fullmatch(path) or _FILE.fullmatch(path)
        files = self.server.repositories.get(route[1]) if route else None
        if files is None:
            return self._send(404, headers={"X-Error-Code": "RepoNotFound"})
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        if route.re is _FILE:
            return self._file(files.get(route[2]), commit)
        folders = {name.rpartition("/")[0] for name in files} - {""}
        entries = [
            {"type": "file", "path": n, "size": len(c), "oid": commit} for n, c in files.items()
        ]
        entries += [{"type": "directory", "path": name, "oid": commit} for name in folders]
        if route[2] == "paths-info":
            answer = [entry for entry in entries if entry["path"] in form["paths"]]
        elif route[2] == "tree":
            if route[3] and route[3] not in folders:
                return self._send(404, headers={"X-Error-Code": "EntryNotFound"})
            is_recursive = "recursive=true" in self.path.lower()
            answer = [
                entry
                for entry in entries
                if entry["path"].rpartition("/")[0] == route[3] or (is_recursive and not route[3])
            ]
        else:
            answer = {"id": route[1], "sha": commit, "siblings": [{"rfilename": n} for n in files]}
        return self._send(200, json.dumps(answer).encode())

    do_HEAD = do_POST = do_GET

    def _file(self, content, commit):
        headers = {"X-Repo-Commit": commit}
        if content is None:
            return self._send(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        headers["ETag"] = f'"{hashlib.sha1(content).hexdigest()}"'
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            content = content[int(wanted[1]) : int(wanted[2] or len(content)) + 1]
        self.server.bytes_served += len(content) * (self.command == "GET")
        return self._send(206 if wanted else 200, content, headers)

    def _send(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
