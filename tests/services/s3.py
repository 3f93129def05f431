"""An S3 server: SeaweedFS, from the path or else from conda-forge."""

import json
import shutil
import subprocess
from contextlib import contextmanager, suppress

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
