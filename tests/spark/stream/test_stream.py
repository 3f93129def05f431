import gzip
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from mlflow import MlflowClient

import dat_spark
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.divergence.profile import SENTENCES
from dat_spark.divergence.store import load_profile
from dat_spark.errors import ConfigError
from dat_spark.spark.stream import tables
from dat_spark.spark.stream.tables import State
from dat_spark.synthetic import synthetic_corpus
from tests.archives import json_lines, wet_record
from tests.english import GERMAN, RUSSIAN, capitals, english, german, texts_of
from tests.stored import has_key, tables_of

CONF = Path(__file__).parents[3] / "conf/stream.yaml"
FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def drain(cli, spark, model_path, tmp_path):
    shutil.copytree(model_path, tmp_path / "model")
    (tmp_path / "in/deep").mkdir(parents=True)

    def run(*flags):
        common = ("--model=model", "--input=in", "--settle-seconds=0", "--max-rejected-share=0.5")
        result = cli("stream", "--conf", CONF, "--no-tracking", *common, *flags)
        return json.loads(result.stdout) if result.stdout else result.stderr

    return run


def rows(name):
    return pa.table(DeltaTable(f"out/crawl/{name}").scan()).to_pylist()


def ids():
    return sorted(row["document_id"] for row in rows("sentences"))


def assert_entities_are_listed_and_counted_once():
    found = [(r["document_id"], e["text"]) for r in rows("sentences") for e in r["entities"] or []]
    assert sorted((row["document_id"], row["text"]) for row in rows("entities")) == sorted(found)
    assert sum(row["mentions"] for row in rows("names")) == len(found) > 0


def test_every_record_lands_once(drain, model, source, target):
    whole = json_lines("abc")
    Path("in/growing.jsonl").write_text(whole[:-9])
    Path("in/deep/_late.jsonl.gz").write_bytes(gzip.compress(json_lines("d").encode()))
    shutil.copy("in/deep/_late.jsonl.gz", "in/twin.jsonl.gz")
    pages = wet_record("e", "Yes.", "eng") + wet_record("x", "Ja.", "deu") + wet_record("y", "Cut.")
    Path("in/cut.wet").write_bytes(pages[:-7])
    odd = {"big": pa.array([2**63], pa.uint64()), "at": pa.array([1], pa.timestamp("ns"))}
    table = pa.table({"id": ["f"], "text": ["Fine."], "rank": [3], "raw": [b"\xff"], **odd})
    Path("in/site=x").mkdir()
    pq.write_table(table, "in/site=x/table.parquet")
    first = drain()
    assert ids() == ["<urn:e>", "a", "b", "d", "f"], first
    assert [first[f"records_{name}"] for name in ("read", "filtered", "rejected")] == [8, 1, 2]
    assert sorted((Path(r["file"]).name, r["place"]) for r in rows("rejected")) == [
        ("cut.wet", 3),
        ("growing.jsonl", 3),
    ]
    assert all(r["read"] == r["accepted"] + r["filtered"] + r["rejected"] for r in rows("files"))
    fine = next(row for row in rows("sentences") if row["text"] == "Fine.")
    others = json.loads(fine["other_fields"])
    assert (fine["site"], others["rank"], others["big"]) == ("x", 3, 2**63)

    shutil.rmtree("out/checkpoint")
    Path("in/growing.jsonl").write_text(whole)
    shutil.copy("in/cut.wet", "in/deep/again.wet")
    other = dat_spark.learn(source, target, method="paper", top_k="all", iterations=1)
    other.save("model", overwrite=True)
    second = drain("--profile=out/profile")
    assert ids() == ["<urn:e>", "a", "b", "c", "d", "f"], second
    assert [Path(row["file"]).name for row in rows("rejected")] == ["cut.wet"]
    models = {row["document_id"]: row["model_id"] for row in rows("sentences")}
    assert (models["d"], models["c"], second["duplicate_files"]) == (model.id, other.id, 1)
    assert drain()["batches"] == 0


def test_a_record_that_a_file_delivered_before_counts_once(drain, unchanged):
    def deliver(**files):
        for name, texts in files.items():
            lines = (json.dumps({"text": f"we met {text}."}) + "\n" for text in texts.split())
            Path(f"in/{name}.jsonl").write_text("".join(lines))
        return drain("--tagger=tests.english:capitals", "--profile=out/profile")

    unchanged.save("model", overwrite=True)
    deliver(grown="Ada Bo", corrected="Cy Di Ed", rotated="Flo Gus Hal")
    summary = deliver(grown="Ada Bo Ida", corrected="Cy Dee Ed", rotated="Jo Kim Flo")
    names = "Ada Bo Cy Dee Di Ed Flo Flo Gus Hal Ida Jo Kim".split()
    assert sorted(row["text"] for row in rows("entities")) == names, summary
    assert_entities_are_listed_and_counted_once()
    counts = load_profile("out/profile", LocalDataset.of(pa.table({}))).collect().to_pylist()
    assert sum(row["count"] for row in counts if row["kind"] == SENTENCES) == len(names)
    assert (summary["repeated_rows"], summary["entities"]) == (2, 5)


def test_no_table_is_started_among_the_users_files(drain):
    Path("out/crawl/files").mkdir(parents=True)
    Path("out/crawl/files/notes.txt").write_text("mine")
    Path("in/a.jsonl").write_text(json_lines("a"))
    assert "was not written by a stream" in drain().get("error", "")
    assert [file.name for file in Path("out/crawl/files").iterdir()] == ["notes.txt"]


def test_a_batch_cut_off_between_its_tables_is_finished(drain):
    Path("in/a.jsonl").write_text(json_lines("a") + "oops\n" * 2)
    Path("out/crawl").mkdir(parents=True)
    Path("out/crawl/rejected").write_text("in the way of the second table")
    drain()
    assert (ids(), Path("out/crawl/files").exists()) == (["a"], False)
    Path("out/crawl/rejected").unlink()
    assert drain()["batches"] == 0
    assert (ids(), len(rows("rejected")), len(rows("files"))) == (["a"], 2, 1)

    # A job with a stale ledger, as a second one would have where files can't be locked.
    shutil.rmtree("out/crawl/files")
    assert "batch 1 was written already" in drain()["error"]
    assert ids() == ["a"]


def test_too_many_rejects_fail_the_job_after_they_are_listed(drain):
    Path("in/a.jsonl").write_text("oops\n")
    assert drain()["exit_code"] == 8
    assert len(rows("rejected")) == 1


def test_what_would_spoil_the_output_is_refused(drain):
    assert "inside the landing folder" in drain("--output=in/out")["error"]
    with State("out/crawl").locked():
        assert "in use by another stream" in drain()["error"]
    Path("out/crawl/_stream/stream.json").write_text('{"format_version": 99, "id": "a"}')
    assert "upgrade dat_spark" in drain()["error"]


def test_a_file_that_fails_the_frozen_model_blocks_no_other(drain):
    fragile = "def tag(rows):\n    return [['O'] * len(r) * ('Boom' not in r) for r in rows]\n"
    Path("fragile.py").write_text(fragile)
    Path("in/a.jsonl").write_text(json_lines("ab"))
    Path("in/b.jsonl").write_text('{"id": "c", "text": "Boom"}\n')
    assert drain("--tagger=fragile.py:tag")["failed_files"] == 1
    (rejected,) = rows("rejected")
    assert (ids(), Path(rejected["file"]).name) == (["a", "b"], "b.jsonl")
    assert "label" in rejected["reason"]
    assert drain()["failed_files"] == 0
    assert (ids(), rows("rejected")) == (["a", "b", "c"], [])


@pytest.mark.versions
def test_a_stream_of_release_1_goes_on(drain):
    """Its second batch was cut off after `sentences`, and its files have moved since."""
    shutil.copytree(FIXTURES / "v1/stream", "out/crawl")
    before = rows("sentences")
    Path("frozen.py").write_text("def tag(rows):\n    return [['B-X'] * len(r) for r in rows]\n")
    lines = {id: json.dumps({"id": id, "text": f"Page {id} is here."}) + "\n" for id in "abcd"}
    Path("in/first.jsonl").write_text(lines["a"] + lines["b"] + "oops\n")
    Path("in/second.jsonl").write_text(lines["c"])
    Path("in/third.jsonl").write_text(lines["d"])
    summary = drain("--tagger=frozen.py:tag", f"--model={FIXTURES}/v1/pooled-model")
    assert (ids(), len(rows("rejected"))) == (["a", "b", "c", "d"], 1), summary
    assert sorted(row["batch"] for row in rows("files")) == [1, 2, 3, 3, 3]
    after = {row["document_id"]: row for row in rows("sentences")}
    for old in before:
        new = after[old["document_id"]]
        assert [entity["text"] for entity in new["entities"]] == ["Page"]
        assert all(new[name] == value for name, value in old.items() if name != "entities")
    assert len(after["d"]["entities"]) == 5
    assert len(dat_spark.read("out/crawl/sentences")) == 4
    assert_entities_are_listed_and_counted_once()


def test_a_stream_of_release_2_goes_on(drain):
    """It was pooling, and its files have moved since."""
    shutil.copytree(FIXTURES / "v2/stream", "out/crawl")
    (before,), (pooled,) = rows("sentences"), Path("out/crawl/_stream/models").iterdir()
    known = tables_of(dat_spark.load(pooled))["pool"]
    Path("in/first.jsonl").write_text('{"id": "a", "text": "We met Zorblat in Quito."}\n')
    Path("in/second.jsonl").write_text('{"id": "b", "text": "we flew to oslo "}\n')
    flags = (
        "--tagger=tests.english:capitals",
        f"--model={FIXTURES}/v2/repair-model",
        "--keep-pooling",
    )
    summary = drain(*flags)
    assert ids() == ["a", "b"], summary
    old, new = sorted(rows("sentences"), key=lambda row: row["document_id"])
    assert old == before | {"space_before": None, "space_after": None}
    assert ([entity["text"] for entity in new["entities"]], new["space_after"]) == (["oslo"], " ")
    assert_entities_are_listed_and_counted_once()
    assert "<mark>oslo</mark>" in Path("out/crawl/report.html").read_text()
    latest = max(Path("out/crawl/_stream/models").iterdir(), key=lambda path: path != pooled)
    assert has_key(known, "zorblat")
    assert has_key(tables_of(dat_spark.load(latest))["pool"], "zorblat")


@pytest.mark.parametrize("release", [3, 4])
def test_a_stream_of_a_later_release_goes_on(drain, release):
    shutil.copytree(FIXTURES / f"v{release}/stream", "out/crawl")
    (before,) = rows("sentences")
    Path("in/first.jsonl").write_text('{"id": "a", "text": "We met Zorblat in Quito."}\n')
    Path("in/second.jsonl").write_text('{"id": "b", "text": "we flew to oslo"}\n')
    summary = drain("--tagger=tests.english:capitals", f"--model={FIXTURES}/v3/repair-model")
    assert ids() == ["a", "b"], summary
    old = min(rows("sentences"), key=lambda row: row["document_id"])
    assert {name: old[name] for name in before} == before
    assert_entities_are_listed_and_counted_once()


@pytest.mark.slow
def test_entities_through_upkeep_and_a_file_that_grows(cli, drain):
    def page(id):
        return json.dumps({"id": id, "text": f"we met Anna in Oslo on day {id}."}) + "\n"

    shutil.copytree(FIXTURES / "v2/stream", "out/crawl")
    Path("out/crawl/names").write_text("the user's own")
    assert "was not written by a stream" in drain()["error"]
    Path("out/crawl/names").unlink()
    assert (summary := drain()).get("batches") == 0, summary
    assert_entities_are_listed_and_counted_once()

    Path("in/Label=x").mkdir()
    for name in "bc":
        Path(f"in/Label=x/{name}.jsonl").write_text(page(name))
    flags = ("--tagger=tests.english:capitals", "--max-files-per-batch=1", "--profile=out/crawl/p")
    assert drain(*flags)["batches"] == 2
    upkeep = ("upkeep", "--path=out/crawl", "--keep-batches=0", "--no-tracking", "--json")
    with State("out/crawl").locked():
        assert "in use" in json.loads(cli(*upkeep).stdout)["error"]
    summary = json.loads(cli(*upkeep).stdout)
    assert [summary.get(n) for n in ("tables", "profiles", "batches_merged")] == [5, 1, 1], summary
    assert len(DeltaTable("out/crawl/entities").file_uris()) == 1

    Path("in/Label=x/b.jsonl").write_text(page("b") + page("d"))
    shutil.copy("in/Label=x/c.jsonl", "in/twin.jsonl")
    assert (drain(*flags)["duplicate_files"], ids()) == (1, list("abcd"))
    assert_entities_are_listed_and_counted_once()
    assert {row["input_Label"] for row in rows("entities")} == {None, "x"}


@pytest.mark.slow
def test_a_night_of_two_batches_is_compared_with_the_night_before(drain, monkeypatch):
    def deliver(name, text):
        lines = (json.dumps({"id": f"{name}{n}", "text": text}) for n in range(8))
        Path(f"in/{name}.jsonl").write_text("\n".join(lines))

    monkeypatch.setattr(tables, "_BATCHES_A_COMPACTION", 3)
    flags = ("--tagger=tests.english:capitals", "--max-files-per-batch=1")
    deliver("a", "we met Anna.")
    assert drain(*flags)["changed_names"] == []
    deliver("b", "we met Zorblat.")
    deliver("c", "we met Zorblat.")
    found = [(n["spelling"], n["change"], n["documents"]) for n in drain(*flags)["changed_names"]]
    assert found == [("Anna", "fell", 0), ("Zorblat", "new", 16)]
    assert "batches 2 to 3" in Path("out/crawl/report.html").read_text()
    assert len(DeltaTable("out/crawl/files").file_uris()) == 1


def test_a_repair_model_pools_and_widens_release_1s_table(drain):
    shutil.copytree(FIXTURES / "v1/stream", "out/crawl")
    capitals = (
        "def tag(rows):\n    return [['B-X' if w.istitle() else 'O' for w in r] for r in rows]\n"
    )
    Path("capitals.py").write_text(capitals)
    text = [["we", "met", "Ada", "."]]
    given = dat_spark.learn(text, text, tagger="capitals.py:tag", method="repair", min_documents=1)
    given.save("model", overwrite=True)
    Path("in/new.jsonl").write_text('{"id": "d", "text": "we saw Bob."}\n')
    summary = drain("--tagger=capitals.py:tag", "--keep-pooling")
    assert ids() == ["a", "b", "c", "d"], summary
    *old, new = sorted(rows("sentences"), key=lambda row: row["document_id"])
    assert [(row["repaired_text"], row["entities"][0]["confidence"]) for row in old] == [
        (None, None)
    ] * 3
    assert "Bob" in new["repaired_text"]
    (saved,) = map(dat_spark.load, Path("out/crawl/_stream/models").iterdir())
    assert new["model_id"] == saved.id != given.id
    assert len(tables_of(saved)["pool"]) > len(tables_of(given)["pool"])


def test_three_nights_of_a_crawl(cli, drain, source):
    Path("names.py").write_text(
        "def tag(rows):\n    return [['B-X' if len(w) == 6 else 'O' for w in r] for r in rows]\n"
    )
    pq.write_table(source, "known.parquet")
    flags = ["--tracking", "--tagger=names.py:tag", "--source=known.parquet"]
    flags += ["--history=out/history", "--fail-above=target_tokens_unknown=2x"]
    flags += ["--fail-below=entities_per_token=0.5x"]
    nights = []
    for night, domain in enumerate(["source", "source", "target"], 1):
        pq.write_table(synthetic_corpus(domain, 200, seed=night), f"in/{night}.parquet")
        nights.append(drain(*flags))
    assert [night.get("exit_code", 0) for night in nights] == [0, 0, 7], nights
    assert "batch 3: target_tokens_unknown" in nights[2]["error"]
    assert (nights[2]["sentences"], len(rows("sentences"))) == (200, 600)
    assert MlflowClient().get_run(nights[2]["run_id"]).info.status == "FINISHED"
    page = Path("out/crawl/report.html").read_text()
    assert page == Path("out/crawl/reports/batch-000003.html").read_text()
    assert all(part in page for part in ("crossed a limit", "Entities per token", "Over time"))
    assert "Against <bdi>batches 1 to 2</bdi>" in page
    assert nights[2]["changed_names"] == []  # Each night is one document.

    history = DeltaTable("out/history").to_pyarrow_table()
    again = drain(*flags)
    assert (again["status"], again["batches"], len(rows("sentences"))) == ("done", 0, 600)
    assert DeltaTable("out/history").to_pyarrow_table().num_rows == history.num_rows
    assert len(set(history["batch_id"].to_pylist())) == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fail_above": "perplexity=2x"}, "needs a `source`"),
        ({"fail_below": "entity_confidence=0.5"}, "needs `tagger`"),
        ({"keep_pooling": True}, "needs the `tagger`"),
    ],
)
def test_the_librarys_mistakes_name_keywords(model, tmp_path, options, cause):
    with pytest.raises(ConfigError, match=cause):
        dat_spark.stream(model, tmp_path, tmp_path.parent / "out", **options)


def land(name, texts):
    lines = (json.dumps({"id": f"{name}{n}", "text": text}) + "\n" for n, text in enumerate(texts))
    Path(f"in/{name}.jsonl").write_text("".join(lines))


def test_a_stream_routes_languages_and_gains_a_student_whose_fall_is_an_alert(drain):
    ours, theirs = "--tagger=en=tests.english:capitals", "--tagger=de=tests.english:german"
    target = pa.table({"text": [*texts_of(english(300)), *GERMAN]})
    dat_spark.learn(None, target, tagger={"en": capitals, "de": german}).save("both")
    land("a", ["Home\nAbout Us\nOur Shop\n\nNobody has seen Anna since then.", GERMAN[1], RUSSIAN])
    wanted = [f"--language={code}" for code in ("en", "de", "ru")]
    first = drain(
        *wanted, "--model=both", ours, theirs, "--prose-only", "--threshold=0.4", "--keep-pooling"
    )
    assert [first.get(n) for n in ("entities", "untagged_menu", "untagged_language")] == [2, 3, 1]
    assert "with a --budget" in drain(ours, "--min-agreement=90")["error"]

    # With no budget at all, the student alone answers, and it has never seen a name end a sentence.
    dat_spark.learn(None, english(300), tagger=capitals, method="none", budget=0).save("student")
    flags = "--model=student", "--tagger=tests.english:capitals", "--min-agreement=90"
    land("b", texts_of(english(60, 1)))
    assert drain(*flags)["agreement"] > 95
    land("c", [f"Zed saw Quux{n} and Xylo Phone" for n in range(60)])
    fallen = drain(*flags)
    assert (fallen["exit_code"], "agreement with the full system" in fallen["error"]) == (7, True)
    givers = {row["document_id"][0]: row["given_by"] for row in rows("entities")}
    assert (givers["a"], givers["b"]) == (None, "student")
    assert_entities_are_listed_and_counted_once()


def test_a_stream_that_redacts_tells_a_rewritten_file_from_a_rotated_one(drain, unchanged):
    def deliver(**files):
        for name, words in files.items():
            records = ({"id": f"{w}@example.com", "text": f"it is {w}"} for w in words.split())
            Path(f"in/{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
        return drain("--tagger=tests.english:capitals", "--redact=PERSON")

    unchanged.save("model", overwrite=True)
    deliver(rewritten="red green blue", rotated="one two three")
    summary = deliver(rewritten="red grey blue", rotated="four five one")
    words = sorted(row["redacted_text"].split()[-1] for row in rows("documents"))
    assert words == "blue five four green grey one one red three two".split(), summary


def test_a_stream_that_redacts_keeps_no_name(drain, unchanged):
    unchanged.save("model", overwrite=True)
    tagger = "--tagger=tests.english:capitals"
    land("a", ["We met Zebedee in Oslo.  Zebedee left.", " "])
    Path("in/bad.jsonl").write_text('{"text": "We met Zebedee\n')
    assert "can't go with" in drain(tagger, "--redact=PERSON", "--profile=p")["error"]
    assert drain(tagger, "--redact=PERSON")["records_rejected"] == 1
    texts = sorted(document["redacted_text"] for document in rows("documents"))
    assert texts == [" ", "We met [PERSON] in Oslo.  [PERSON] left."]
    tables = [folder.parent.name for folder in Path("out/crawl").glob("*/_delta_log")]
    assert sorted(tables) == ["documents", "files", "rejected"]
    assert "Zebedee" not in str(list(map(rows, tables)))
    assert "holds redacted text" in drain(tagger)["error"]
