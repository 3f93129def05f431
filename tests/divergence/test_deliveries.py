"""What a file delivered before counts once in a profile, and a rotated log loses nothing."""

import json
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import dat_spark
from dat_spark.divergence import store
from dat_spark.io.lease import leased
from dat_spark.io.location import Location
from tests.divergence.corpora import corpus

ROWS = [f"Order {number} came late." for number in range(40)]
FORMS = {
    "log.csv": lambda rows: "text\n" + "".join(f"{row}\n" for row in rows),
    "log.jsonl": lambda rows: "".join(json.dumps({"text": row}) + "\n" for row in rows),
    "log.txt": lambda rows: "".join(f"{row}\n\n" for row in rows),
    "log.conll": lambda rows: "".join("\tO\n".join(row.split()) + "\tO\n\n" for row in rows),
}


def deliver(file, content, **options):
    """The number of sentences that the profile then holds."""
    file.write_text(content)
    options |= {"profiles": file.parent / "profiles", "cumulative": True, "perplexity": False}
    measures = dat_spark.measure_divergence([["Order", "."]], {"t": file}, **options)
    return measures["sentences"][0].as_py()


@pytest.mark.parametrize("name", FORMS)
def test_a_file_that_grows_or_is_corrected_or_rotated(tmp_path, name):
    corrected = ["A new first row.", *ROWS[:4], "Order 4 came early.", *ROWS[5:11]]
    rotated = [ROWS[0], *ROWS[20:25]]
    versions = [ROWS[:10], ROWS[:11], corrected, rotated, [*rotated, ROWS[0]]]
    counts = [deliver(tmp_path / name, FORMS[name](rows)) for rows in versions]
    assert counts == [10, 11, 13, 19, 20]


def test_a_log_of_few_distinct_lines_loses_none(tmp_path):
    first, second = ["It is up.", "It is down."] * 3, ["It is down.", "It is up.", "It is up."] * 2
    versions = [first, second, [*second, "It is up."]]
    counts = [deliver(tmp_path / "log.csv", FORMS["log.csv"](rows)) for rows in versions]
    assert counts == [6, 12, 13]


def test_a_record_with_an_id_counts_once_however_little_else_is_repeated(tmp_path):
    windows = [range(10), range(8, 18)]
    versions = ["id,text\n" + "".join(f"t{n},Thanks.\n" for n in window) for window in windows]
    counts = [deliver(tmp_path / "log.csv", v, batch_id=str(n)) for n, v in enumerate(versions)]
    assert counts == [10, 18]


def test_the_same_row_in_another_file_counts_again(tmp_path):
    deliver(tmp_path / "monday.csv", FORMS["log.csv"](ROWS[:10]))
    assert deliver(tmp_path / "tuesday.csv", FORMS["log.csv"](ROWS[:11])) == 21


def test_upkeep_remembers_each_files_last_delivery(tmp_path):
    for rows in (ROWS[:10], ROWS[:11], ROWS[:5]):
        deliver(tmp_path / "log.csv", FORMS["log.csv"](rows))
    dat_spark.upkeep(tmp_path / "profiles", keep_batches=0)
    assert deliver(tmp_path / "log.csv", FORMS["log.csv"](ROWS[:5] + ROWS[30:32])) == 13


@pytest.mark.slow
def test_executors_leave_out_the_same_rows(spark, tmp_path):
    versions = (FORMS["log.csv"](rows) for rows in (ROWS[:10], ROWS[:11]))
    assert [deliver(tmp_path / "log.csv", v, in_process=False) for v in versions] == [10, 11]


def test_writers_wait_for_the_profiles_lease(tmp_path):
    store.add_batch(tmp_path, corpus(["a"]), "first")
    with ThreadPoolExecutor() as pool:
        with leased(Location.of(tmp_path)):
            jobs = [
                pool.submit(store.add_batch, tmp_path, corpus(["b"]), "second"),
                pool.submit(store.compact, tmp_path, corpus([]), 0),
            ]
            assert not wait(jobs, timeout=0.5).done
        assert jobs[0].result()
    assert {id for batch in store.batches(tmp_path) for id in batch.members} == {"first", "second"}
