"""What Spark needs to reach an object store itself, as it must for a Delta table.

All other files are read and written through fsspec, by `dat_spark.io`.
"""

import os
import re
from collections.abc import Iterable

from dat_spark.errors import ConfigError
from dat_spark.io.location import Location, PathLike
from dat_spark.spark.versions import Connector, aws_credentials_provider

_CONNECTORS: dict[str, Connector] = {"s3a": "s3", "abfs": "azure", "abfss": "azure"}


def spark_path(path: PathLike) -> str:
    """A path as Hadoop names it."""
    place = Location.of(path)
    if place.is_local:
        return f"file:{place}"
    scheme, _, rest = place.uri.partition("://")
    if scheme in ("az", "abfs", "abfss"):
        authority, slash, key = rest.partition("/")
        if "@" not in authority:
            authority = f"{authority}@{_azure_account(path)}.dfs.core.windows.net"
        return f"{'abfss' if scheme == 'az' else scheme}://{authority}{slash}{key}"
    scheme = "s3a" if scheme == "s3" else scheme
    return f"{scheme}:{rest}" if rest.startswith("/") else f"{scheme}://{rest}"


def _azure_account(path: PathLike) -> str:
    """Hadoop needs it in the path, and adlfs takes it from the environment."""
    connection = os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "")
    named = re.findall(r"AccountName=(\w+)", connection)
    if account := next(iter(named), os.environ.get("AZURE_STORAGE_ACCOUNT_NAME")):
        return str(account)
    raise ConfigError(
        f"{path} names no storage account, which Spark needs; set AZURE_STORAGE_ACCOUNT_NAME, or "
        "write abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH"
    )


def delta_connectors(paths: Iterable[str]) -> set[Connector]:
    """The jars that Spark must start with, to open Delta tables at these paths."""
    schemes = {spark_path(path).partition(":")[0] for path in paths}
    return {"delta", *(_CONNECTORS[scheme] for scheme in schemes & _CONNECTORS.keys())}


def s3_properties(is_own_session: bool) -> dict[str, str]:
    """Make Hadoop find the server and credentials that fsspec finds.

    A cluster has its own way to give credentials, so that is set only in a session of our own.
    """
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    settings = {
        "endpoint": endpoint,
        "endpoint.region": os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
        # Servers other than Amazon's seldom have a host name for each bucket.
        "path.style.access": endpoint and "true",
        "aws.credentials.provider": aws_credentials_provider() if is_own_session else None,
    }
    return {f"spark.hadoop.fs.s3a.{name}": value for name, value in settings.items() if value}
