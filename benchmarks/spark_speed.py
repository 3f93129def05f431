"""Whole commands, from start to exit, against a pass-through job on the same input.

python benchmarks/spark_speed.py [small] [parquet] [text] [wet] [pooled] [paper]

MLflow tracks each command, in a store that an earlier one has made. All but `small` name a master,
so that they run on Spark. Spark's start varies by seconds, so the two jobs take turns and each
figure is a median.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from harness import CORPORA, DAT_SPARK, Usage, measured, print_table
from large_inputs import BOOKS, biomedical, write_copies, write_wet

PASS_THROUGH = [sys.executable, Path(__file__).with_name("pass_through.py").resolve()]
ON_SPARK = "--master=local[*]"
LEARNINGS = {"pooled": [], "paper": ["--method=paper", "--top-k=all"]}
PARTS = ["small", "parquet", "text", "wet", *LEARNINGS]
RUNS = 3


def write_ten_sentences(path: Path) -> Path:
    path.write_text("".join(f"{' '.join(s)}\n" for s in biomedical()["tokens"][:10].to_pylist()))
    return path


def main(parts: list[str], folder: Path) -> None:
    def pass_through(format: str, path: Path) -> Usage:
        return measured([*PASS_THROUGH, format, path, "passed"], folder)

    def job(*flags: object) -> Usage:
        return measured([*DAT_SPARK, *flags, "--overwrite", "--json"], folder)

    def row(part: str) -> list[object]:
        format, path = inputs.get(part, inputs["text"])()
        if part in LEARNINGS:
            corpora = ["--source", CORPORA / "pos/ptb/web.conll", "--target", path]
            flags = ["learn", *corpora, "--model=books", *LEARNINGS[part], ON_SPARK]
        else:
            engine = [] if part == "small" else [ON_SPARK]
            flags = ["translate", "--model=genes", "--input", path, "--output=out", *engine]
        runs = [(pass_through(format, path), job(*flags)) for _ in range(RUNS)]
        cells = [json.loads(runs[0][1].output).get("tokens", "")]
        for clock in ("seconds", "processor_seconds"):
            base, ours = (median(getattr(run[side], clock) for run in runs) for side in (0, 1))
            cells += [base, ours, ours / base]
        return [f"{'learn' if part in LEARNINGS else 'translate'}, {part}", *cells]

    inputs = {
        "small": lambda: ("text", write_ten_sentences(folder / "ten.txt")),
        "parquet": lambda: ("parquet", write_copies(folder / "copies", 20)),
        "text": lambda: ("text", BOOKS),
        "wet": lambda: ("text", write_wet(folder / "wet")),
    }
    genes = [CORPORA / "genes" / name / "a.conll" for name in ("mouse", "human")]
    job("learn", "--source", genes[0], "--target", genes[1], "--model=genes")
    job("translate", "--model=genes", "--input", next(BOOKS.iterdir()), "--output=warm")
    header = ["Job", "Tokens", "Pass-through, s", "Ours, s", "Ratio"]
    header += ["Pass-through, processor s", "Ours, processor s", "Ratio"]
    print_table("Whole commands", header, map(row, parts))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or PARTS, Path(scratch))
