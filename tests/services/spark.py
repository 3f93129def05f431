"""A standalone master with two workers, and a Spark Connect server. Neither has our package."""

import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import pyspark

from tests.services.processes import HOST, free_ports, running

SPARK_HOME = Path(pyspark.__file__).parent
SCALA = "2.12" if pyspark.__version__.startswith("3.") else "2.13"
VARIABLES = {"SPARK_HOME": str(SPARK_HOME), "SPARK_LOCAL_IP": HOST, "SPARK_SCALA_VERSION": SCALA}
VARIABLES["PYTHONPATH"] = ""  # It might lead an executor to the checkout.


class Cluster(NamedTuple):
    master: str
    workers: list[subprocess.Popen]
    python: str


def python_without_us(folder):
    """Sees the installed dependencies, but not the hook of the editable install."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "bin/python"
    tried = subprocess.run(
        [python, "-c", "import dat_spark"], cwd=folder, capture_output=True, env={}
    )
    assert b"ModuleNotFoundError" in tried.stderr
    return str(python)


@contextmanager
def cluster(folder):
    port, *pages = free_ports(4)
    master = f"spark://{HOST}:{port}"

    def daemon(name, page, *arguments):
        launcher = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{name}"]
        command = [*launcher, "--host", HOST, "--webui-port", page, *arguments]
        return running(command, folder / f"{page}.log", page, **VARIABLES)

    with ExitStack() as stack:
        stack.enter_context(daemon("master.Master", pages[0], "--port", port))
        size = ("--cores", 1, "--memory", "2g")
        workers = [
            stack.enter_context(
                daemon("worker.Worker", page, *size, "--work-dir", folder / str(page), master)
            )
            for page in pages[1:]
        ]
        yield Cluster(master, workers, python_without_us(folder / "python"))


@contextmanager
def connect_server(folder):
    (port,) = free_ports(1)
    command = [
        SPARK_HOME / "bin/spark-submit",
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
        *("--master", "local[2]", "--conf", "spark.ui.enabled=false"),
        *("--conf", "spark.sql.shuffle.partitions=2"),
        *("--conf", f"spark.connect.grpc.binding.address={HOST}"),
        *("--conf", f"spark.connect.grpc.binding.port={port}"),
        "spark-internal",
    ]
    python = python_without_us(folder / "python")
    with running(command, folder / "connect.log", port, PYSPARK_PYTHON=python, **VARIABLES):
        yield f"sc://{HOST}:{port}"


@contextmanager
def without_persist(address):
    """A proxy of a Connect server that refuses `persist`, as serverless Databricks does."""
    import grpc
    from pyspark.sql.connect.proto import AnalyzePlanRequest

    class Proxy(grpc.GenericRpcHandler):
        def service(self, call):
            def forward(requests, context):
                requests = list(requests)
                is_analysis = call.method.endswith("/AnalyzePlan")
                if is_analysis and AnalyzePlanRequest.FromString(requests[0]).HasField("persist"):
                    refusal = "[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported"
                    context.abort(grpc.StatusCode.INTERNAL, refusal)
                try:
                    yield from channel.stream_stream(call.method)(iter(requests))
                except grpc.RpcError as error:
                    context.abort(error.code(), error.details())

            return grpc.stream_stream_rpc_method_handler(forward)

    with grpc.insecure_channel(address.removeprefix("sc://")) as channel:
        server = grpc.server(ThreadPoolExecutor(8), [Proxy()])
        port = server.add_insecure_port(f"{HOST}:0")
        server.start()
        try:
            yield f"sc://{HOST}:{port}"
        finally:
            server.stop(None)
