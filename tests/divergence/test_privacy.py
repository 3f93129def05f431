"""A stored profile holds no personal data, and still gives the measures of its text."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dat_spark
from dat_spark.divergence.profile import hashed
from tests.divergence.test_names import tagged

SOURCE = [["The", "parcel", "from", "Leeds", "came", "in", "2014", "."]] * 2
IDENTIFIERS = ["odile@example.org", "4111111111111111", "555-0132", "@odile77"]


def keys_in(profile):
    """Every string in the profile's tables."""
    return {
        value
        for file in profile.rglob("*.parquet")
        for row in pq.read_table(file).to_pylist()
        for value in row.values()
        if isinstance(value, str)
    }


def profiled(tmp_path, target, **options):
    measures = dat_spark.measure_divergence(SOURCE, {"t": target}, profiles=tmp_path, **options)
    return measures, keys_in(tmp_path / "t")


def test_identifiers_names_and_rare_words_are_not_stored(tmp_path):
    texts = [f"The parcel {n} from Leeds for Fenwick: {' '.join(IDENTIFIERS)}" for n in range(20)]
    texts += ["My insulin came in 2014.", "No insulin came."]
    direct, keys = profiled(tmp_path, pa.table({"text": texts}))
    assert {"parcel", "."} <= keys
    secrets = [*IDENTIFIERS, "Fenwick", "insulin"]
    assert [secret for secret in secrets if any(secret in key for key in keys)] == []
    # An identifier could be found from its hash by trying them all.
    assert keys.isdisjoint(hashed(pa.array(IDENTIFIERS)).to_pylist())
    stored = dat_spark.measure_divergence(SOURCE, {"t": tmp_path / "t"})
    assert stored["value"].to_pylist() == pytest.approx(direct["value"].to_pylist())


def test_copies_of_a_document_count_once_towards_the_floor(tmp_path):
    letter = " ".join(f"My insulin came on day {day}." for day in range(12))
    _, keys = profiled(tmp_path, pa.table({"text": [letter] * 30}))
    assert "insulin" not in keys


def test_a_person_is_hashed_and_still_compared(tmp_path):
    def night(name, pages):
        rows = tagged(pages).to_pylist()
        for entity in (entity for row in rows for entity in row["entities"]):
            entity["label"] = "ORG" if entity["text"] in ("Acme", "Zed") else "PERSON"
        _, keys = profiled(tmp_path, pa.Table.from_pylist(rows), output=tmp_path / name)
        return keys, pq.read_table(tmp_path / name / "names.parquet").to_pylist()

    usual = [f"[Odile Fenwick] of [Acme] wrote {n} to [odile@example.org]" for n in range(20)]
    keys, _ = night("first", [*usual, "[Zed] is rare"])
    assert "Acme" in keys
    assert [key for key in keys if any(w in key.lower() for w in ("odile", "zed", ".test"))] == []
    _, names = night("second", ["[Odile Fenwick] left", "[Zed] too"])
    before = {row["spelling"]: row["documents_before"] for row in names}
    assert before == {"Odile Fenwick": 20, "Zed": 1, "Acme": 20}
