"""An S3 server: SeaweedFS, from the path or else from conda-forge."""

import json
import shutil
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from deltalake import DeltaTable
from pyarrow import fs

from tests.services.processes import HOST, INSTALLED, free_ports, running, wait_until

_KEY, _SECRET = "dummy-key", "dummy-secret"


def _weed():
    home = INSTALLED / "seaweedfs"
    if not (shutil.which("weed") or home.exists()):
        command = ["micromamba", "create", "-q", "-y", "-p", home, "-c", "conda-forge", "seaweedfs"]
        subprocess.run(command, check=True)
    return shutil.which("weed") or home / "bin/weed"


@contextmanager
def s3_server(folder, bucket):
    """Gives a client, and the variables under which a job asks no other address."""
    names = [f"{p}.port{rpc}" for p in ("s3", "master", "volume", "filer") for rpc in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    user = {"name": "test", "actions": ["Admin", "Read", "Write", "List"]}
    user["credentials"] = [{"accessKey": _KEY, "secretKey": _SECRET}]
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    command = [_weed(), "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/users.json"]
    command += [f"-ip={HOST}", f"-ip.bind={HOST}", f"-s3.ip.bind={HOST}", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://{HOST}:{ports['s3.port']}"
    with running(command, folder / "weed.log", ports["s3.port"]):
        client = fs.S3FileSystem(
            access_key=_KEY,
            secret_key=_SECRET,
            region="us-east-1",
            endpoint_override=endpoint,
            allow_bucket_creation=True,
        )

        def has_bucket():
            with suppress(OSError):
                client.create_dir(bucket)
                return True

        wait_until(has_bucket)
        yield client, variables(endpoint)


def variables(endpoint):
    return {
        "AWS_ACCESS_KEY_ID": _KEY,
        "AWS_SECRET_ACCESS_KEY": _SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def column_of(table, name):
    """A Delta table's column in order, on S3 or not, as the `deltalake` package reads it."""
    if not (table / "_delta_log/00000000000000000000.json").exists():
        return []
    options = None if table.is_local else {"allow_http": "true"}
    rows = DeltaTable(table.uri, storage_options=options).to_pyarrow_table(columns=[name])
    return sorted(rows[name].to_pylist())


@contextmanager
def failing_proxy(endpoint, fails):
    """Gives an endpoint that answers 503 whenever `fails(method, path)`, and else passes on."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if fails(self.command, self.path):
                content = b"<Error><Code>ServiceUnavailable</Code><Message>Busy</Message></Error>"
                status, headers = 503, {"Content-Length": len(content)}
            else:
                with closing(HTTPConnection(endpoint.removeprefix("http://"))) as server:
                    server.request(self.command, self.path, body, dict(self.headers))
                    reply = server.getresponse()
                    status, headers, content = reply.status, dict(reply.headers), reply.read()
                if headers.pop("Transfer-Encoding", None):
                    headers["Content-Length"] = len(content)
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        def log_message(self, *_):
            pass

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer  # noqa: N815

    with ThreadingHTTPServer((HOST, 0), Handler) as proxy:
        proxy.handle_error = lambda *_: None  # A killed client hangs up.
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{proxy.server_port}"
        finally:
            proxy.shutdown()
