import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.plan import Plan
from dat_spark.corpus.reading.streams import zstd
from dat_spark.errors import InputError
from tests.archives import wet_record

PAGES = {
    "ccnet-sample.warc.wet": 3,
    "whirlwind.warc.wet.gz": 1,
    "whirlwind.warc.gz": 1,
    "chunked.warc": 1,
    "wget-sample.warc.gz": 22,
    "cc_en_head-0091.jsonl.gz": 10,
}


def tally_of(path, **options):
    plan = Plan.of(path, ReadOptions(**options), skips_bad_records=True)
    return plan.tally(plan.pieces[0])


@pytest.mark.parametrize(("name", "pages"), PAGES.items())
def test_real_crawl_files_have_their_published_counts(shared, name, pages):
    tally = tally_of(shared / "corpora/crawl" / name)
    assert (tally.accepted, tally.rejected) == (pages, [])
    assert dat_spark.read(shared / "corpora/crawl" / name)["url"].null_count == 0


@pytest.mark.parametrize("unpacked", [False, True])
@pytest.mark.parametrize("name", [*PAGES, "whirlwind.warc.wat.gz"])
def test_a_real_file_that_is_cut_off_is_reported(shared, name, unpacked, tmp_path):
    content = (shared / "corpora/crawl" / name).read_bytes()
    if unpacked and name.endswith(".gz"):
        name, content = name.removesuffix(".gz"), gzip.decompress(content)
    for share in (0.3, 0.62, 0.97):
        (tmp_path / name).write_bytes(content[: int(share * len(content))])
        assert tally_of(tmp_path / name).rejected


def test_a_wat_file_is_named_for_what_it_is(shared):
    with pytest.raises(InputError, match="this is a WAT file"):
        dat_spark.read(shared / "corpora/crawl/whirlwind.warc.wat.gz")


@given(cut=st.integers(1, len(wet_record("b", "Two.")) - 5))
def test_a_cut_anywhere_keeps_the_records_before_it(cut, tmp_path):
    (tmp_path / "a.wet").write_bytes(wet_record("a", "One.") + wet_record("b", "Two.")[:cut])
    tally = tally_of(tmp_path / "a.wet")
    assert (tally.accepted, [rejected.place for rejected in tally.rejected]) == (1, [2])


def test_fields_pass_through_and_languages_filter(tmp_path):
    records = [
        wet_record("a", "Yes.", "eng"),
        wet_record("b", "Ja.", "deu"),
        wet_record("c", "Hm."),
    ]
    (tmp_path / "a.warc.wet.gz").write_bytes(b"".join(map(gzip.compress, records)))
    rows = dat_spark.read(tmp_path, languages=["en"]).to_pydict()
    assert rows["document_id"] == ["<urn:a>", "<urn:c>"]
    assert (rows["url"][0], rows["date"][0]) == ("http://example.test/a", "2026-01-01T00:00:00Z")


def test_a_document_over_the_limit_is_passed_over(tmp_path):
    (tmp_path / "a.wet").write_bytes(wet_record("a", "long " * 99) + wet_record("b", "Short."))
    tally = tally_of(tmp_path / "a.wet", max_document_bytes=100)
    assert tally.accepted == 1
    assert "--max-document-bytes" in tally.rejected[0].reason


def test_a_manifest_lists_archives_below_a_folder_above_it(tmp_path):
    crawl = tmp_path / "crawl-data"
    crawl.mkdir()
    (crawl / "a.wet").write_bytes(wet_record("a", "One."))
    (crawl / "b.jsonl.zst").write_bytes(zstd.compress(json.dumps({"text": "Two."}).encode()))
    manifest = crawl / "wet.paths.gz"
    manifest.write_bytes(gzip.compress(b"crawl-data/a.wet\ncrawl-data/b.jsonl.zst\n"))
    assert dat_spark.read(manifest)["text"].to_pylist() == ["One.", "Two."]
    manifest.write_bytes(gzip.compress(wet_record("a", "One.")))
    with pytest.raises(InputError, match="archive, not a manifest"):
        dat_spark.read(manifest)
