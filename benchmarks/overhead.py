"""Our own cost in `tag` with `repair` on raw documents, beside another checkout's.

    OMP_NUM_THREADS=1 python benchmarks/overhead.py [FOLDER]

The frozen model marks runs of capitalised words, which costs next to nothing. FOLDER holds the
other version, as from `git worktree add FOLDER da13128`. Times are the processor's.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pyarrow as pa
from harness import CORPORA, best_time, print_table

import dat_spark


def capitals(sentences: list[list[str]]) -> list[list[str]]:
    return [["I-PER" if word[:1].isupper() else "O" for word in words] for words in sentences]


def prepared() -> tuple[dat_spark.Model, pa.Table]:
    warnings.simplefilter("ignore")
    files = sorted(CORPORA.glob("raw/*.jsonl"))
    texts = [json.loads(line)["text"] for file in files for line in file.open(encoding="utf-8")]
    rows = pa.table({"text": texts})
    return dat_spark.learn(CORPORA / "text/clean", rows, tagger=capitals, method="repair"), rows


def seconds_in(folder: Path) -> float:
    command, environment = (
        [sys.executable, __file__, "--time"],
        os.environ | {"PYTHONPATH": str(folder)},
    )
    return float(
        subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["--time"]:
        model, rows = prepared()
        print(best_time(lambda: dat_spark.tag(model, rows, capitals), 5, time.process_time))
    else:
        times = {folder: seconds_in(Path(folder).resolve()) for folder in [*sys.argv[1:], "."]}
        first = next(iter(times.values()))
        print_table(
            "tag",
            ["", "Processor s", "Times as fast"],
            ([f, s, first / s] for f, s in times.items()),
        )
