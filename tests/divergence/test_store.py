import json
import shutil
from pathlib import Path

import pytest

from dat_spark.divergence import store as profiles
from dat_spark.divergence.comparison import Comparer
from dat_spark.divergence.profile import count, merge
from dat_spark.errors import ConfigError, InputError, ModelError, OutputError
from dat_spark.workflows.divergence import measure_divergence
from dat_spark.workflows.upkeep import upkeep
from tests.divergence.corpora import as_dict, corpus, values

FIXTURE = Path(__file__).parents[1] / "fixtures" / "v1" / "profile"
MONDAY, TUESDAY = ["a b c", "a ."], ["a d", "e e ."]
ENGINE = corpus([])


def stored(path):
    return as_dict(merge(profiles.load_profile(path, ENGINE)))


def test_batches_add_up_and_are_added_once(store):
    days = [("monday", MONDAY), ("../tuesday", TUESDAY), ("monday", MONDAY)]
    added = [profiles.add_batch(store, corpus(text), name) for name, text in days]
    assert added == [True, True, False]
    assert profiles.is_profile(store)
    assert [batch.id for batch in profiles.batches(store)] == ["monday", "../tuesday"]
    comparer = Comparer({"source": corpus(["a b e !"])}, perplexity=False)
    whole = comparer.compare_profiles({"t": profiles.load_profile(store, ENGINE)}, grouped=False)
    assert whole.table == comparer.compare({"t": corpus(MONDAY + TUESDAY)}).table


def test_a_batch_is_known_by_its_text():
    texts = [MONDAY, MONDAY[::-1], ["b a c", "a ."]]
    first, reordered, other = (profiles.batch_id_of(count(corpus(text, 1))) for text in texts)
    assert first == reordered != other


def test_a_failed_batch_leaves_nothing(store):
    profiles.add_batch(store, corpus(MONDAY), "monday")
    before = stored(store)
    with pytest.raises(InputError):
        profiles.add_batch(store, corpus([["a"], [None]], 1), "tuesday")
    assert stored(store) == before
    assert profiles.add_batch(store, corpus(TUESDAY), "tuesday")


def test_perplexity_of_counts_from_another_source_is_null_with_a_note(tmp_path):
    comparer = Comparer({"source": corpus(MONDAY)})
    profiles.add_batch(tmp_path, corpus(TUESDAY), "scored", None, comparer.instruments())
    counts = {"target": profiles.load_profile(tmp_path, ENGINE)}
    direct = comparer.compare({"target": corpus(TUESDAY)})
    assert comparer.compare_profiles(counts, grouped=False).table == direct.table

    profiles.add_batch(tmp_path, corpus(TUESDAY), "not scored")
    compared = comparer.compare_profiles(
        {"t": profiles.load_profile(tmp_path, ENGINE)}, grouped=False
    )
    assert values(compared)["perplexity"] is None
    assert "was not scored" in values(compared, "note")["perplexity"]
    assert values(compared)["jensen_shannon"] == values(direct)["jensen_shannon"]


def test_damage_is_reported(tmp_path):
    profiles.add_batch(tmp_path, corpus(MONDAY), "monday")
    next(tmp_path.glob("batches/*/counts/*.parquet")).write_bytes(b"PAR1")
    with pytest.raises(ModelError, match="missing or damaged"):
        stored(tmp_path)


def test_a_profile_keeps_its_grouping_and_its_folder(tmp_path):
    profiles.add_batch(tmp_path / "profile", corpus(MONDAY), "monday")
    with pytest.raises(ConfigError, match="grouped by nothing, and this run by host"):
        profiles.add_batch(tmp_path / "profile", corpus(MONDAY), "again", "host")
    with pytest.raises(OutputError, match="is not a profile"):
        profiles.add_batch(tmp_path, corpus(MONDAY), "monday")


def test_version_1_opens():
    comparer = Comparer({"source": corpus(MONDAY)}, min_group_tokens=1)
    profile = profiles.load_profile(FIXTURE, ENGINE)
    text = corpus(MONDAY + TUESDAY, day=["monday"] * 2 + ["tuesday"] * 2)
    direct = comparer.compare({"target": text}, "day")
    assert comparer.compare_profiles({"target": profile}, grouped=True).table == direct.table
    # A batch that is delivered again must still be known.
    monday = count(corpus(MONDAY, day=["monday"] * 2), "day")
    assert profiles.batches(FIXTURE)[0].id == profiles.batch_id_of(monday)


def test_compaction_keeps_the_counts_and_the_ids(store):
    for day in range(6):
        profiles.add_batch(store, corpus([f"a day{day}"]), str(day))
        if day in (3, 5):
            before = stored(store)
            assert upkeep(store, keep_batches=1)["batches_merged"] == 2
            assert stored(store) == before
    assert [batch.id for batch in profiles.batches(store)] == ["merged", "5"]
    # Some S3 servers go on listing a folder that has been emptied.
    for folder in ("batches", "merged"):
        assert sum(any(e.location.walk()) for e in (store / folder).children()) == 1
    assert not profiles.add_batch(store, corpus(MONDAY), "0")


def test_a_compaction_that_is_cut_off_counts_nothing_twice(tmp_path):
    shutil.copytree(FIXTURE, profile := tmp_path / "profile")
    upkeep(tmp_path, keep_batches=0)
    # An earlier release would see only `batches`, so it must refuse the folder.
    assert json.loads((profile / "manifest.json").read_text())["format_version"] == 3
    shutil.copytree(FIXTURE / "batches", profile / "batches", dirs_exist_ok=True)
    assert stored(profile) == stored(FIXTURE)
    upkeep(profile)
    assert not list((profile / "batches").iterdir())
    with pytest.raises(InputError, match="no Delta table or profile"):
        upkeep(profile / "batches")


def test_version_2_opens():
    """It is version 1's, compacted, and then given a batch with names."""
    merged, tagged = profiles.batches(FIXTURE.parents[1] / "v3/profile")
    assert merged.members == {batch.id for batch in profiles.batches(FIXTURE)}
    names = profiles.load_names([tagged], ENGINE).collect().sort_by("name")
    assert (names["spelling"].to_pylist(), names["mentions"].to_pylist()) == (["", "Acme"], [0, 2])


def test_version_3_opens_and_its_hashes_meet_those_of_new_batches(store):
    profiles.add_batch(store, corpus(MONDAY), "monday")
    profiles.add_batch(store, corpus(TUESDAY), "tuesday")
    assert stored(FIXTURE.parents[1] / "v4/profile") == stored(store)


def test_a_history_among_other_files_is_refused_before_any_work(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(OutputError, match="needs its own folder"):
        measure_divergence([["a"]], [["b"]], history=tmp_path, profiles=tmp_path / "profiles")
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]
