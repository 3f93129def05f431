import csv
import json
import random
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dat_spark
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.text.sentences import split_documents
from dat_spark.divergence.findings import findings_of
from dat_spark.divergence.traits import count_traits
from dat_spark.errors import ThresholdError
from dat_spark.reports.page import without_text
from tests.english import GERMAN, capitals, english, texts_of

HOST = "0.example"
WARNING = "Warning: Undefined index: id in /var/www/Shop/Cart.php on line {}\n"


def pages(seed, change=None, hosts=(0,), count=120):
    """Four hosts with as many pages each. Those of `hosts` are changed."""
    sentences, chance = texts_of(english(400, seed=seed)), random.Random(seed)
    texts = [" ".join(chance.sample(sentences, 5)) for _ in range(count)]
    texts = [change(t) if change and n % 4 in hosts else t for n, t in enumerate(texts)]
    return pa.table({"url": [f"https://{n % 4}.example/{n}" for n in range(count)], "text": texts})


def counts_of(documents, batch_rows=1000):
    named = documents.append_column("document_id", documents["url"])
    rows = split_documents(named, "clitics", keeps_blank=True)
    return count_traits(LocalDataset.of(rows, batch_rows))


def found_in(folder):
    with (folder / "findings.csv").open(encoding="utf-8-sig") as file:
        return [(row["finding"], row["target"], row["group"]) for row in csv.DictReader(file)]


USUAL = pages(0)


@pytest.mark.parametrize(
    ("finding", "change"),
    [
        ("lost case", str.lower),
        ("lost case", str.upper),
        ("garbled encoding", lambda text: f"{text} Zoë".encode().decode("cp1252")),
        ("markup or code", lambda text: f"<p>{text}</p>"),
        ("empty pages", lambda text: ""),
        ("cut pages", lambda text: text[:70].rstrip(" .,")),
        ("repeated pages", lambda text: "Welcome to our new site, Anna."),
        ("error pages", lambda text: f"404 Not Found. {text[:30]}."),
        ("language", lambda text: f"{' '.join(GERMAN[:5])} {len(text)}."),
    ],
)
def test_a_breakage_is_found_and_its_host_is_named(finding, change):
    usual = counts_of(USUAL)
    on_one = findings_of(counts_of(pages(1, change)), usual)
    assert {each.group for each in on_one if each.finding == finding} - {None} == {HOST}
    on_all = findings_of(counts_of(pages(1, change, range(4))), usual)
    assert (finding, None) in {(each.finding, each.group) for each in on_all}


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(1, 10_000), st.integers(1, 50))
def test_a_sound_night_has_no_finding_however_it_is_cut_into_batches(seed, batch_rows):
    counts = counts_of(pages(seed, count=40), batch_rows)
    assert counts == counts_of(pages(seed, count=40))
    assert findings_of(counts, counts_of(USUAL)) == []


def test_a_host_that_was_always_in_lower_case_is_no_finding():
    assert findings_of(counts_of(pages(1, str.lower)), counts_of(pages(0, str.lower))) == []


def test_hosts_and_volume():
    usual, night = counts_of(USUAL), pages(1)

    def kinds(kept, sizes=()):
        counts = counts_of(night.filter([kept(n) for n in range(len(night))]))
        return {(each.finding, each.group) for each in findings_of(counts, usual, sizes)}

    assert kinds(lambda n: n % 4 > 0) == {("host gone", HOST)}
    assert ("host taken over", HOST) in kinds(lambda n: n % 4 == 0 or n < 16)
    assert kinds(lambda n: n < 24, [120, 110, 130]) == {("volume", None)}
    assert kinds(lambda n: n < 100, [120, 110, 130]) == set()


def test_one_long_page_decides_nothing_but_junk_is_named():
    def with_page(text):
        page = pa.table({"url": ["https://1.example/long"], "text": [text]})
        return findings_of(counts_of(pa.concat_tables([pages(1), page])), counts_of(USUAL))

    assert with_page(" ".join(texts_of(english(3000))).lower()) == []
    [junk] = with_page("".join(map(WARNING.format, range(2000))))
    assert (junk.finding, junk.group) == ("junk page", "1.example")


def test_the_job_reports_each_target_and_fails_on_request(tmp_path):
    def lower(text):
        return f"write to anna@example.org, <b>now {text.lower()}"

    (bad := tmp_path / "bad.jsonl").write_text(
        "".join(
            f"{json.dumps(r)}\n" if n % 25 else "{\n"
            for n, r in enumerate(pages(3, count=400).to_pylist(), 1)
        )
    )
    (void := tmp_path / "void.jsonl").write_text("")
    targets = {"good": pages(1), "lower": pages(2, lower), "void": void, "bad": bad}
    with pytest.raises(ThresholdError) as raised:
        dat_spark.measure_divergence(
            pages(0, count=400),
            targets,
            output=tmp_path,
            fail_on_findings=True,
            rejected=tmp_path / "rejected.jsonl",
        )
    found = found_in(tmp_path)
    assert raised.value.exit_code == 7
    assert {("lost case", "lower", HOST), ("empty pages", "void", ""), ("rejects", "bad", "")} <= {
        *found
    }
    assert Counter(target for _, target, _ in found)["good"] == 0
    page = (tmp_path / "report.html").read_text()
    assert "write to [EMAIL], &lt;b&gt;now" in page
    assert "anna@example.org" not in page
    assert HOST not in without_text(page)
    assert "<bdi>lower</bdi></b>\nneeds a look" in page


def test_a_frozen_model_that_falls_silent_is_a_finding(tmp_path):
    model = dat_spark.learn(None, USUAL, method="none")

    def tagger(sentences):
        return capitals([["x"] * len(s) if "today" in s else s for s in sentences])

    night = pages(1, lambda text: text.replace(" .", " today ."))
    dat_spark.measure_divergence(USUAL, {"n": night}, model=model, tagger=tagger, output=tmp_path)
    assert ("answers", "n", HOST) in found_in(tmp_path)


def test_spark_finds_and_estimates_what_one_process_does(spark, tmp_path):
    model = dat_spark.learn(english(300), USUAL, tagger=capitals)
    night, results = pages(1, str.lower, count=400), []
    for name, rows in (("here", night), ("there", spark.createDataFrame(night.to_pandas()))):
        given = {"model": model, "tagger": capitals, "group_by": "host", "perplexity": False}
        table = dat_spark.measure_divergence(USUAL, {"n": rows}, output=tmp_path / name, **given)
        estimates = [row for row in table.to_pylist() if row["measure"].startswith("estimated")]
        results.append(((tmp_path / name / "findings.csv").read_text(), estimates))
    assert results[0] == results[1]
    assert "lost case" in results[0][0]
    assert {row["group"] for row in results[0][1] if row["value"]} >= {None, HOST}
