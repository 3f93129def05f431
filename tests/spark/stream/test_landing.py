import gzip
import os
import time

from dat_spark.corpus.options import ReadOptions
from dat_spark.spark.stream.folder import Landing


def landing(folder, settle_seconds=0, max_files=10, max_bytes=1000):
    return Landing(str(folder), ReadOptions(), settle_seconds, max_files, max_bytes)


def names(files):
    return [file.name for file in files]


def test_a_file_waits_until_it_has_settled(tmp_path):
    for name, age in (("old", 1e8), ("fresh", 0), ("future", -1e6), ("old.tmp", 1e8)):
        (tmp_path / name).write_text("text")
        os.utime(tmp_path / name, (0, time.time() - age))
    assert names(landing(tmp_path, 60).ready()) == ["old"]
    assert names(landing(tmp_path, 0.2).ready_after_settling()) == ["fresh", "future", "old"]


def test_batches_are_bounded_and_a_changed_file_comes_again(tmp_path):
    for name, size in zip("abcde", (1, 1, 1, 50, 1), strict=True):
        (tmp_path / name).write_text("x" * size)
    folder, batches = landing(tmp_path, max_files=2, max_bytes=10), []
    while batch := folder.next_batch(folder.ready()):
        folder.mark_taken(batch)
        batches.append("".join(names(batch)))
    assert batches == ["ab", "c", "d", "e"]
    (tmp_path / "b").write_text("longer")
    assert names(folder.ready()) == ["b"]


def test_a_manifests_files_count_singly(tmp_path):
    (tmp_path / "wet.paths.gz").write_bytes(gzip.compress(b"/a.wet\n/b.wet\n/a.wet\n/c.wet\n"))
    folder = landing(tmp_path, max_files=2)
    assert names(folder.ready()) == ["a.wet", "b.wet", "c.wet"]
    assert names(folder.next_batch(folder.ready())) == ["a.wet", "b.wet"]


def test_a_file_that_has_left_is_forgotten(tmp_path):
    (file := tmp_path / "a").write_text("text")
    folder = landing(tmp_path)
    folder.mark_taken(folder.ready())
    assert folder.ready() == []
    file.rename(tmp_path / ".away")
    assert folder.ready() == []
    (tmp_path / ".away").rename(file)
    assert names(folder.ready()) == ["a"]
