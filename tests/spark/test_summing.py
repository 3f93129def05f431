import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dat_spark.corpus.dataset import summed
from dat_spark.spark import stages

KEYS = ("word", "place")
SCHEMA = pa.schema([("word", pa.string()), ("place", pa.int32()), ("count", pa.int64())])
ROWS = st.tuples(st.sampled_from([None, "", "a", "é"]), st.sampled_from([None, -1, 0]), st.just(1))


@given(st.lists(st.lists(st.lists(ROWS, min_size=1))), st.integers(1, 5), st.integers(1, 30))
def test_each_key_is_summed_once_however_little_a_task_holds(tasks, buckets, held):
    tasks = [[pa.table([*zip(*b, strict=True)], schema=SCHEMA) for b in task] for task in tasks]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stages, "_HELD_ROWS", held)
        blobs = [stages.BLOBS.empty_table()]
        for task in tasks:
            blobs += stages.packed(stages.BUCKET, stages.bucketed(KEYS, buckets, iter(task)))
        sums = list(stages.bucket_sums(KEYS, [pa.concat_tables(blobs).sort_by("shard")]))

    rows = pa.concat_tables([SCHEMA.empty_table(), *(batch for task in tasks for batch in task)])
    found = [row for table in sums for row in table.to_pylist()]
    assert sorted(found, key=str) == sorted(summed(rows, *KEYS).to_pylist(), key=str)
