import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dat_spark
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.divergence.names import comparison
from dat_spark.divergence.names.comparison import LEVEL, expected_by_chance
from dat_spark.divergence.names.counting import count_names, in_period
from dat_spark.divergence.names.mentions import key_of, plain
from dat_spark.reports.names import NameSection
from dat_spark.spark.dataset import SparkDataset


def sentence(marked):
    """Names are in square brackets, and words are split at spaces."""
    tokens, entities = [], []
    for place, part in enumerate(re.split(r"[][]", marked)):
        if place % 2:
            span = {"first_token": len(tokens), "last_token": len(tokens) + len(part.split()) - 1}
            entities.append(
                {
                    "label": "DATE" if part.isdigit() else "ORG",
                    "text": part,
                    "confidence": 1 / len(part),
                    **span,
                }
            )
        tokens += part.split()
    return {"tokens": tokens, "entities": entities}


def tagged(pages):
    """A page's sentences are split at bars. Every other page has the same host."""
    return pa.Table.from_pylist(
        [
            {"document_id": str(number), "url": f"http://{number % 2}.test/a", **sentence(part)}
            for number, page in enumerate(pages)
            for part in page.split("|")
        ]
    )


def compared(now, *before, engine=LocalDataset.of):
    first, *others = (
        in_period(count_names(engine(rows)), period) for period, rows in enumerate([now, *before])
    )
    return comparison.compare_names(first.union(others), [0], [1])


def counts(names):
    columns = ("documents", "hosts", "mentions")
    return {row["spelling"]: tuple(map(row.get, columns)) for row in names.table.to_pylist()}


def test_a_top_name_has_one_type_and_a_tie_goes_to_the_surer():
    rows = tagged(["[Acme]", "[Acme]", "[Longshot] [Longshot]", "[Zed]", "[Acme]"]).to_pylist()
    rows[-1]["entities"][0]["label"] = "PERSON"
    names = compared(pa.Table.from_pylist(rows))
    assert names.top["spelling"].to_pylist() == ["Acme", "Zed", "Longshot"]
    assert (len(names.table), names.top["confidence"][0].as_py()) == (4, 0.25)


def test_equal_types_are_merged_only_where_two_frozen_models_gave_them():
    def top(*types):
        rows = tagged(["[Paris] waits", "[Paris] wartet", "[Anna] waits", "[Anna] wartet"])
        rows = rows.to_pylist()
        for row, kind in zip(rows, types, strict=True):
            row["entities"][0]["label"] = kind
        text = pa.Table.from_pylist(rows)
        section = NameSection.of("now", "", compared(text), LocalDataset.of(text), [0])
        assert section.names.documents == 4
        return {
            k: (row["documents"], row["example"].after[1:]) for k, (row,) in section.top.items()
        }

    assert top("GPE", "LOC", "PERSON", "PER") == {"LOC": (2, "waits"), "PER": (2, "waits")}
    assert top("GPE", "LOC", "PERSON", "PERSON") == {"GPE": (1, "waits"), "PERSON": (2, "waits")}


def test_spellings_of_one_name_share_a_key():
    names = [
        [
            "Pentagon",
            "pentagon",
            "the Pentagon",
            "The Pentagon\u2019s",
            "Pentagon 's",
            "Penta- gon",
        ],
        ["U.S.", "US", "the U.S.'s"],
        ["Le Monde", "LE MONDE"],
        ["México", "Mexico"],
        ["World Health Organization (WHO", "the World Health\nOrganization"],
        *([name] for name in ("C", "C++", "C#", "Theranos", "ranos", "The", "किताब", "कताब", "…")),
    ]
    keys = [{key_of(plain(spelling)[0]) for spelling in each} for each in names]
    assert [len(each) for each in keys] == [1] * len(names)
    assert len(set.union(*keys)) == len(names)


PAGES = [
    "[the World Health Organization] ( WHO ) met . | [WHO] left . | So did [WHO] in [2020] .",
    "[WHO] and [Acme] .",
    "[acme's] [ACME] [Acme] [Acme] | [Acme]",
    "IMF ( [International Monetary Fund] ) | [IMF] | [European Union] | [The EU]",
    "Nobody is here .",
]
EXPECTED = {
    "Acme": (2, 2, 6),
    "World Health Organization": (2, 2, 4),
    "European Union": (1, 1, 2),
    "International Monetary Fund": (1, 1, 2),
}


@pytest.mark.parametrize("rows", [1, 100])
def test_names_are_counted_by_document_host_and_mention(rows):
    names = compared(tagged(PAGES), engine=lambda table: LocalDataset.of(table, rows))
    assert (counts(names), names.documents) == (EXPECTED, 5)
    assert names.table["acronym"].to_pylist() == [None, "WHO", "EU", "IMF"]


@pytest.mark.slow
def test_executors_give_the_same_counts(spark, monkeypatch):
    monkeypatch.setattr(comparison, "_MOST_HELD_ROWS", 0)
    engine = SparkDataset.of(spark.range(0))
    names = compared(tagged(PAGES), engine=lambda table: engine.distribute(table, 1))
    assert counts(names) == EXPECTED


def test_an_acronym_of_two_names_stays_apart():
    pages = ["[Arab Parliament] ( AP )", "[Associated Press] ( AP )", "[AP]"]
    assert len(compared(tagged(pages)).table) == 3


def test_a_repair_is_merged_and_a_stand_in_is_not():
    rows = tagged(["[Pentagon]", "[Pentag0n]", "[Acme]"])
    rows = rows.append_column("translation", [[["Pentagon"]] * 3])
    rows = rows.append_column("repaired_text", [["Pentagon"] * 3])
    assert counts(compared(rows)) == {"Pentagon": (2, 2, 2), "Acme": (1, 1, 1)}


def test_chance_seldom_reports_a_name():
    draw, reports = np.random.default_rng(0), 0
    totals = np.maximum(1_000 // np.arange(1, 3_000), 1)
    spectrum = np.unique(totals, return_counts=True)
    for _ in range(100):
        now = draw.hypergeometric(1_000, 3_000, totals[:200])
        reports += expected_by_chance(now, totals[:200] - now, 0.25, *spectrum).min() <= LEVEL
    assert reports <= 100 * LEVEL


USUAL = ["[Acme] sells ."] * 30 + ["[Globex] buys ."] * 3 + ["[Initech] waits ."] * 30
HOSTILE = "<script>alert(1)</script>"
CHANGED = ["[Acme] sells ."] * 2 + ["[Globex] buys ."] * 25 + [f"So [{HOSTILE}] came ."] * 12
CHANGED += ["[Initech] waits ."] * 23 + ["[Spam] " * 200]


def test_names_that_rose_fell_or_are_new_are_found_and_a_burst_is_not():
    changed = compared(tagged(CHANGED), tagged(USUAL)).changed.to_pylist()
    changes = {row["spelling"]: row["change"] for row in changed}
    assert changes == {"Acme": "fell", "Globex": "rose", HOSTILE: "new"}


def test_divergence_compares_with_a_tagged_source_or_with_the_profile(tmp_path):
    def night(name, source, pages, **options):
        output = tmp_path / name
        dat_spark.measure_divergence(source, {"crawl": pages}, output=output, **options)
        names = pq.read_table(output / "names.parquet").to_pylist()
        return {row["spelling"] for row in names if row["change"]}, names

    text, kept = [["Some", "words"]] * 2, {"profiles": tmp_path / "profiles"}
    # A name stays readable in a profile only if different documents have it.
    usual = tagged([f"{page} {number}" for number, page in enumerate(USUAL)])
    assert night("first", text, usual, **kept)[0] == set()
    against_source = night("source", tagged(USUAL), tagged(CHANGED))
    assert against_source[0] == {"Acme", "Globex", HOSTILE}
    for name in ("second", "again"):
        assert night(name, text, tagged(CHANGED), **kept) == against_source
    page = (tmp_path / "again/report.html").read_text()
    assert "<script" not in page
    assert all(part in page for part in ("So <mark>&lt;script", "<polyline", "</bdi> rose"))
    (most, *_) = night("stored", text, tmp_path / "profiles/crawl")[1]
    assert (most["spelling"], most["documents"]) == ("Initech", 53)


@pytest.mark.parametrize("name", ["tagged", "tagged.jsonl"])
def test_what_tag_wrote_is_read(name, unchanged, tmp_path):
    def capitals(rows):
        return [["B-ORG" if word.istitle() else "O" for word in row] for row in rows]

    text = pa.table({"text": ["we met Acme.", "so did Acme and Globex."]})
    dat_spark.tag(unchanged, text, capitals, output=tmp_path / name)
    dat_spark.measure_divergence(text, tmp_path / name, output=tmp_path / "out")
    names = pq.read_table(tmp_path / "out/names.parquet")
    assert names.select(["spelling", "documents"]).to_pydict() == {
        "spelling": ["Acme", "Globex"],
        "documents": [2, 1],
    }
