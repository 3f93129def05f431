"""Start a server on loopback, wait for it, and end exactly the processes that were started."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

# Downloads are kept here between runs.
INSTALLED = Path(__file__).parents[2] / ".services"
HOST = "127.0.0.1"


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in held]


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.1)
    return result


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


def kill_tree(process):
    """SIGKILL for a process of ours and all that it started."""
    if process.poll() is None:
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def running(command, log, port=None, **variables):
    # A Spark that is killed leaves its copies of the jars behind, and those for S3 take 750 MB.
    with log.open("a") as output, TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=log.parent,
            env=os.environ | {"SPARK_LOCAL_DIRS": scratch} | variables,
        )
        try:
            if port is not None:
                wait_until(lambda: is_listening(port) or process.poll() is not None)
                assert process.poll() is None, log.read_text()[-3000:]
            yield process
        finally:
            kill_tree(process)
