"""Time and memory on ten times the input, and speed on two cores against one.

python benchmarks/scaling.py [learn] [translate] [tag] [stream] [cores]

`tag` runs a rule as its frozen model, so that no large network hides the growth of our own memory.
"""

import sys
import tempfile
from pathlib import Path

from harness import CORPORA, DAT_SPARK, measured, print_table
from large_inputs import write_copies

SOURCE = CORPORA / "genes/mouse/a.conll"
RULE = "f = lambda batch: [['B-X' if w.isupper() else 'O' for w in words] for words in batch]"
SIZES = (1, 10)


def main(parts: list[str], folder: Path) -> None:
    small, large = (write_copies(folder / str(n), n, new_words=True) for n in SIZES)
    on_spark = "--master=local[*]"
    learn = [*DAT_SPARK, "learn", "--no-tracking", "--overwrite", "--source", SOURCE]
    translate = [*DAT_SPARK, "translate", "--no-tracking", "--overwrite", "--model=model"]
    tag = [*DAT_SPARK, "tag", "--no-tracking", "--overwrite", "--model=model", "--tagger=r.py:f"]
    (folder / "r.py").write_text(RULE)
    stream = [*DAT_SPARK, "stream", "--no-tracking", "--once", "--model=model", "--checkpoint=c"]
    measured(
        [*learn, "--target", SOURCE.parents[1] / "human/a.conll", "--model=model", "--in-process"],
        folder,
    )
    measured([*translate, "--input", SOURCE, "--output=out", "--in-process"], folder)
    commands = {
        "learn": lambda path: [*learn, "--target", path, "--model=learned", on_spark],
        "translate": lambda path: [*translate, "--input", path, "--output=out", on_spark],
        "tag": lambda path: [*tag, "--input", path, "--output=tagged", on_spark],
        "stream": lambda path: [*stream, "--input", path, f"--output=stream-{path.name}"],
    }

    def growth(name: str) -> list[object]:
        few, many = (measured(commands[name](path), folder, True) for path in (small, large))
        times = [few.processor_seconds, many.processor_seconds]
        times.append(times[1] / times[0])
        return [
            name,
            *times,
            round(few.megabytes),
            round(many.megabytes),
            many.megabytes / few.megabytes,
        ]

    if jobs := [part for part in parts if part in commands]:
        header = [
            "Job",
            "1x, processor s",
            "10x, processor s",
            "Ratio",
            "1x, MB",
            "10x, MB",
            "Ratio",
        ]
        print_table("97,705 sentences, and ten times as many", header, map(growth, jobs))
    if "cores" in parts:
        # Start-up is what the same command takes on next to no input. It varies by seconds, so the
        # work must take much longer.
        inputs = write_copies(folder / "eighty", 80), SOURCE.parent
        rows = []
        for cores, pinned in ((1, "0"), (2, "0,1")):
            command = [
                "taskset",
                "-c",
                pinned,
                *translate,
                f"--master=local[{cores}]",
                "--output=out",
            ]
            whole, start = (
                measured([*command, "--input", path], folder).seconds for path in inputs
            )
            rows.append([cores, whole, start, whole - start])
        rows = [[*row, rows[0][-1] / row[-1]] for row in rows]
        header = ["Cores", "Whole, s", "Start-up, s", "Work, s", "Speed-up"]
        print_table("translate, 7,816,400 sentences", header, rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or ["learn", "translate", "tag", "stream", "cores"], Path(scratch))
