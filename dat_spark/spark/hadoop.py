"""What Spark needs to reach an object store itself, as it must for a Delta table.

All other files are read and written through fsspec, by `dat_spark.io`.
"""

import os
from collections.abc import Iterable

from dat_spark.spark.versions import Connector, aws_credentials_provider

_CONNECTORS: dict[str, Connector] = {
    **dict.fromkeys(("s3", "s3a", "s3n"), "s3"),
    **dict.fromkeys(("abfs", "abfss"), "azure"),
}


def delta_connectors(paths: Iterable[str]) -> set[Connector]:
    """The jars that Spark must start with, to open Delta tables at these paths."""
    schemes = {path.partition("://")[0].lower() for path in paths if "://" in path}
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
