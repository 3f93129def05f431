"""Loopback servers that answer as WebHDFS and Azure's blob store do, for fsspec's real drivers."""

import json
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.services.processes import HOST


@contextmanager
def _serving(answer):
    """`answer(method, path, query, headers, body)` gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def handle_one(self):
            url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
            request = unquote(url.path), dict(parse_qsl(url.query)), self.headers
            status, headers, body = answer(self.command, *request, self.rfile.read(size))
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = handle_one  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{HOST}:{server.server_port}"
        finally:
            server.shutdown()


def webhdfs(root, is_gateway=False):
    """Serves a folder, and gives its address. A gateway ignores `renameoptions`, as HttpFS does."""

    def status_of(file, name=""):
        kind, found = "DIRECTORY" if file.is_dir() else "FILE", file.stat()
        time = found.st_mtime_ns // 1_000_000
        return {"pathSuffix": name, "type": kind, "length": found.st_size, "modificationTime": time}

    def reply(status=200, **values):
        return status, {}, json.dumps(values).encode() if values else b""

    def answer(_, path, query, headers, body):
        file, operation = root / path.removeprefix("/webhdfs/v1").lstrip("/"), query["op"]
        if operation in ("CREATE", "APPEND") and "data" not in query:
            location = f"http://{headers['Host']}{path}?op={operation}&data=true"
            return 307, {"Location": location}, b""
        if operation in ("CREATE", "APPEND"):
            with file.open("wb" if operation == "CREATE" else "ab") as stream:
                stream.write(body)
        elif operation == "MKDIRS":
            file.mkdir(parents=True, exist_ok=True)
        elif operation == "RENAME":
            target = root / query["destination"].lstrip("/")
            overwrites = query.get("renameoptions") == "OVERWRITE" and not is_gateway
            if not file.exists() or (target.exists() and not overwrites):
                return reply(boolean=False)
            file.replace(target)
            return reply() if overwrites else reply(boolean=True)
        elif not file.exists():
            return reply(404, RemoteException={"exception": "FileNotFoundException", "message": ""})
        elif operation == "GETFILESTATUS":
            return reply(FileStatus=status_of(file))
        elif operation == "LISTSTATUS":
            inside = [(each, each.name) for each in file.iterdir()] if file.is_dir() else [(file,)]
            return reply(FileStatuses={"FileStatus": [status_of(*each) for each in inside]})
        elif operation == "OPEN":
            return 200, {}, file.read_bytes()[int(query["offset"]) :][: int(query["length"])]
        elif operation == "DELETE":
            shutil.rmtree(file) if file.is_dir() else file.unlink()
        return reply(boolean=True)

    return _serving(answer)


def azure_copier(statuses):
    """Accepts a copy, and answers each look at it with the next of `statuses`."""

    def answer(method, *_):
        if method == "PUT":
            return 202, {"x-ms-copy-id": "1", "x-ms-copy-status": "pending"}, b""
        return 200, {"x-ms-copy-status": statuses.pop(0), "x-ms-blob-type": "BlockBlob"}, b""

    return _serving(answer)
