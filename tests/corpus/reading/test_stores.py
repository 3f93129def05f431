import gzip
import json
from itertools import count

import pytest

import dat_spark
from dat_spark.io.location import Location
from dat_spark.io.stores import ATTEMPTS_VARIABLE
from tests.archives import wet_record
from tests.corpus.samples import TEXT, lines, parquet, workbook, zipped
from tests.services.s3 import failing_proxy, variables

FILES = {
    "day=1/a.jsonl.gz": gzip.compress(lines({"text": TEXT}).encode()),
    "day=1/b.parquet": parquet({"text": [TEXT]}),
    "day=2/c.wet": wet_record("c", TEXT),
    "day=2/d.xlsx": workbook(Data=[["text"], [TEXT]]),
    "day=2/e.zip": zipped({"e.csv": f"text\n{TEXT}"}),
}


def fill(folder):
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("pattern", ["", "/*/*.*"])
def test_any_store_is_read_alike(store, pattern):
    rows = dat_spark.read(f"{fill(store)}{pattern}").to_pydict()
    assert (rows["text"], rows["day"]) == ([TEXT] * 5, list("11222"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "failing"), [*((name, "GET") for name in FILES), ("day=2/c.wet", "HEAD")]
)
@pytest.mark.parametrize("failures", [4, 10_000])
def test_a_busy_store_is_never_taken_for_bad_data(
    name,
    failing,
    failures,
    s3_variables,
    program,
    model_path,
    monkeypatch,
    tmp_path,
):
    for variable, value in s3_variables.items():
        monkeypatch.setenv(variable, value)
    folder, requests = fill(Location.of("s3://bucket/busy")), count()

    def fails(method, path):
        return method == failing and path.endswith(name[-5:]) and next(requests) < failures

    with failing_proxy(s3_variables["AWS_ENDPOINT_URL"], fails) as endpoint:
        done = program(
            *("translate", "--model", model_path, "--input", folder, "--output=out.jsonl"),
            *("--rejected=bad.jsonl", "--in-process", "--no-tracking", "--json"),
            **variables(endpoint) | {ATTEMPTS_VARIABLE: "3"},
        )
    summary = json.loads(done.stdout)
    if failures == 4:
        assert (summary["sentences"], summary["records_rejected"]) == (5, 0)
    else:
        assert (done.returncode, "tried 3 times" in summary["error"]) == (6, True)
        assert not (tmp_path / "out.jsonl").exists()
