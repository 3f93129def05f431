"""Fixtures that run a test on a local folder, on memory:// and (slow) on an S3 server."""

from uuid import uuid4

import pytest

from dat_spark.io.location import Location
from tests.services.s3 import s3_server


@pytest.fixture(scope="session")
def s3_variables(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3"), "bucket") as (_, variables):
        yield variables


@pytest.fixture(params=["local", "memory", pytest.param("s3", marks=pytest.mark.slow)])
def store(request, tmp_path, monkeypatch):
    """An empty folder."""
    if request.param == "local":
        return Location.of(tmp_path / "store")
    if request.param == "s3":
        for name, value in request.getfixturevalue("s3_variables").items():
            monkeypatch.setenv(name, value)
    return Location.of(f"{request.param}://bucket/{uuid4().hex}")


def contents(folder):
    return {e.location.uri[len(folder.uri) + 1 :]: e.location.read_bytes() for e in folder.walk()}
