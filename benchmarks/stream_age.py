"""One run of `stream` after 100 deliveries and after 100,000: its time and its memory.

The past is written by the `deltalake` package, as copies of a real delivery's rows, in batches of
256. `upkeep` is not run, but `files` is as compact as the stream itself keeps it.
"""

import hashlib
import json
import shutil
import statistics
import tempfile
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from harness import DAT_SPARK, measured, print_table

import dat_spark
from dat_spark.corpus.schema import with_columns

BATCH, COMPACTED_EVERY, TURNS = 256, 32, 3
TAGGER = "def tag(rows):\n    return [['B-X' if w.istitle() else 'O' for w in r] for r in rows]\n"
STREAM = [*DAT_SPARK, "stream", "--model=../model", "--tagger=../capitals.py:tag", "--input=in"]
STREAM += ["--output=out", "--once", "--settle-seconds=0", "--no-tracking", "--json"]


def deliver(folder: Path, name: str, pages: int) -> None:
    (folder / "in").mkdir(parents=True, exist_ok=True)
    lines = (json.dumps({"id": f"{name}{n}", "text": f"Ann met Bob{n}."}) for n in range(pages))
    (folder / f"in/{name}.jsonl").write_text("\n".join(lines))


def add_past(folder: Path, deliveries: int) -> None:
    tables = {n: folder / "out" / n for n in ("sentences", "entities", "names", "files")}
    first = {name: pa.table(DeltaTable(path).scan()) for name, path in tables.items()}
    for batch, start in enumerate(range(1, deliveries, BATCH), 2):
        names = [f"{folder}/in/{n}.jsonl" for n in range(start, min(start + BATCH, deliveries))]
        ids = [hashlib.sha256(name[::-1].encode()).hexdigest() for name in names]
        marks = {"file": names, "delivery_id": ids, "batch": [batch] * len(ids)}
        marks["batch_id"] = [ids[0][:32]] * len(ids)
        for name, rows in first.items():
            own = {k: pa.array(v * len(rows)) for k, v in marks.items() if k in rows.column_names}
            copies = with_columns(pa.concat_tables([rows] * len(ids)).combine_chunks(), **own)
            write_deltalake(tables[name], copies.select(rows.column_names), mode="append")
        if batch % COMPACTED_EVERY == 0:
            DeltaTable(tables["files"]).optimize.compact()
    for path in tables.values():
        DeltaTable(path).create_checkpoint()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        dat_spark.learn(None, [["Hello"]], method="none").save(root / "model")
        (root / "capitals.py").write_text(TAGGER)
        deliver(root / "start", "first", 1)
        measured(STREAM, root / "start")
        usages = {100: [], 100_000: []}
        for size in usages:
            shutil.copytree(root / "start/out", root / f"{size}/out")
            add_past(root / str(size), size)
        for turn in range(TURNS):
            for size, found in usages.items():
                deliver(root / str(size), f"night{turn}", 1_000)
                found.append(measured(STREAM, root / str(size), watch_memory=True))
                assert json.loads(found[-1].output)["sentences"] == 1_000
    few, many = (
        [statistics.median(getattr(u, n) for u in found) for n in ("seconds", "megabytes")]
        for found in usages.values()
    )
    ratios = [after / before for before, after in zip(few, many, strict=True)]
    rows = [["100", *few], ["100,000", *many], ["Ratio", *ratios]]
    print_table(f"Medians of {TURNS} runs", ["Earlier deliveries", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
