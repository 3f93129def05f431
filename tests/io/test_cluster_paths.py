from pathlib import Path

import pytest

import dat_spark
from dat_spark.errors import ConfigError, StorageError
from dat_spark.io import stores
from dat_spark.io.location import Location
from dat_spark.spark.hadoop import delta_connectors, spark_path
from tests.services.file_servers import azure_copier, webhdfs
from tests.services.stores import contents

AZURE = "box@acme.dfs.core.windows.net/a"


@pytest.mark.parametrize(
    ("given", "for_hadoop"),
    [
        *((given, "file:/data/a") for given in ("file:/data/a", "FILE:///data/a/")),
        *((given, "hdfs:/data/a") for given in ("hdfs:/data/a", "hdfs:///data/a")),
        *((given, "dbfs:/mnt/a") for given in ("dbfs:/mnt/a", "dbfs://mnt/a", "dbfs:///mnt/a")),
        *((given, "s3a://box/a") for given in ("s3://box/a", "s3n://box/a", Path("s3://box/a"))),
        *((given, f"abfss://{AZURE}") for given in ("az://box/a", f"abfss://{AZURE}")),
        ("gcs://box/a", "gs://box/a"),
        ("hdfs://head:8020/a", "hdfs://head:8020/a"),
    ],
)
def test_hadoop_gets_its_own_spelling(given, for_hadoop, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "acme")
    assert spark_path(given) == for_hadoop
    place = Location.of(given)
    assert place.is_local == for_hadoop.startswith("file:")
    assert place.parent.parent / place.parent.name / place.name == place


def test_azure_gets_its_jars_and_needs_an_account(monkeypatch):
    assert delta_connectors([f"az://{AZURE}", "s3n://box/a"]) == {"delta", "azure", "s3"}
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_NAME", raising=False)
    monkeypatch.delenv("AZURE_STORAGE_CONNECTION_STRING", raising=False)
    with pytest.raises(ConfigError, match="names no storage account"):
        spark_path("az://box/a")


@pytest.mark.parametrize(("path", "mounted"), [("mnt/m", "dbfs/mnt/m"), ("Volumes/m", "Volumes/m")])
def test_dbfs_is_reached_through_its_mount(path, mounted, model, unchanged, tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "_MOUNTS", tmp_path)
    (tmp_path / mounted.partition("/")[0]).mkdir()
    unchanged.save(f"dbfs:/{path}")
    model.save(f"dbfs:///{path}", overwrite=True)
    assert dat_spark.load(tmp_path / mounted).id == dat_spark.load(f"dbfs:/{path}").id == model.id


@pytest.mark.parametrize("output", ["dbfs:/mnt/out.jsonl", "dbfs:///mnt/out"])
def test_dbfs_fails_elsewhere(output, cli, spark, model_path, tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "_MOUNTS", tmp_path)
    Path("in.txt").write_text("Some text.")
    flags = ("--model", model_path, "--input=in.txt", "--no-tracking")
    result = cli("translate", *flags, "--output", output)
    assert (result.returncode, "dbfs:" in result.stderr) == (6, True), result.stderr
    assert not Path("dbfs:").exists()


@pytest.mark.parametrize("is_gateway", [False, True])
def test_webhdfs_replaces_files_and_models(is_gateway, model, unchanged, tmp_path):
    with webhdfs(tmp_path, is_gateway) as address:
        folder = Location.of(f"webhdfs://{address}/data")
        for content in (b"old", b"new"):
            (folder / "file").write_bytes(content)
            (folder / "file").copy_to(folder / "copy")
        assert contents(folder) == {"file": b"new", "copy": b"new"}
        written = (tmp_path / "data/file").stat().st_mtime_ns // 1_000_000 * 1_000_000
        assert (folder / "file").entry().modified_ns == folder.walk()[1].modified_ns == written

        unchanged.save(folder / "model")
        model.save(folder / "model", overwrite=True)
        assert dat_spark.load(folder / "model").id == model.id


@pytest.mark.parametrize("ending", ["success", "failed"])
def test_a_copy_on_azure_is_awaited(ending, monkeypatch):
    pytest.importorskip("adlfs").AzureBlobFileSystem.clear_instance_cache()
    statuses = ["pending", "pending", ending]
    with azure_copier(statuses) as address:
        connection = f"AccountName=acme;AccountKey=a2V5;BlobEndpoint=http://{address}/acme"
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
        monkeypatch.setenv(stores.ATTEMPTS_VARIABLE, "1")
        draft, result = Location.of("az://box/draft"), Location.of("az://box/result")
        if ending == "success":
            draft.copy_to(result)
        else:
            with pytest.raises(StorageError, match="copy failed"):
                draft.copy_to(result)
    assert statuses == []
