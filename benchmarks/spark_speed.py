"""Whole commands, from start to exit, against a pass-through job on the same input.

python benchmarks/spark_speed.py [translate] [learn]

Commands have their defaults, so MLflow tracks them in a store that an earlier command has made.
"""

import json
import sys
import tempfile
from functools import cache
from pathlib import Path

from harness import CORPORA, DAT_SPARK, measured, print_table
from large_inputs import BOOKS, write_copies, write_wet

PASS_THROUGH = [sys.executable, Path(__file__).with_name("pass_through.py").resolve()]
LEARNINGS = {
    "pooled": [],
    "paper, all": ["--method=paper", "--top-k=all"],
}


def main(parts: list[str], folder: Path) -> None:
    @cache
    def floor(format: str, path: Path) -> float:
        return measured([*PASS_THROUGH, format, path, "passed"], folder).seconds

    def job(*flags: object) -> tuple[float, dict]:
        usage = measured([*DAT_SPARK, *flags, "--overwrite", "--json"], folder)
        return usage.seconds, json.loads(usage.output)

    genes = [CORPORA / "genes" / name / "a.conll" for name in ("mouse", "human")]
    job("learn", "--source", genes[0], "--target", genes[1], "--model=genes", "--in-process")
    job("translate", "--model=genes", "--input", genes[1], "--output=warm", "--in-process")

    def translating(name: str, format: str, path: Path) -> list[object]:
        seconds, summary = job("translate", "--model=genes", "--input", path, "--output=out")
        base = floor(format, path)
        return [name, summary["sentences"], summary["tokens"], base, seconds, seconds / base]

    def learning(name: str) -> list[object]:
        corpora = ["--source", CORPORA / "pos/ptb/web.conll", "--target", BOOKS]
        seconds, summary = job("learn", *corpora, "--model=books", *LEARNINGS[name])
        sizes = [summary.get(key, "") for key in ("aligned_target_snippets", "candidate_pairs")]
        return [name, *sizes, floor("text", BOOKS), seconds, seconds / floor("text", BOOKS)]

    times = ["Pass-through, s", "Ours, s", "Ratio"]
    if "translate" in parts:
        inputs = [
            ("Parquet", "parquet", write_copies(folder / "copies", 20)),
            ("Raw text", "text", BOOKS),
            ("WET", "text", write_wet(folder / "wet")),
        ]
        rows = (translating(*entry) for entry in inputs)
        print_table("translate", ["Input", "Sentences", "Tokens", *times], rows)
    if "learn" in parts:
        header = ["Method", "Aligned snippets", "Candidate pairs", *times]
        print_table("learn, from web text to the books", header, map(learning, LEARNINGS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or ["translate", "learn"], Path(scratch))
