"""Time and memory of inputs that could grow out of proportion, at one size and at ten times it.

    python benchmarks/hostile_inputs.py

Each is read in a process of its own. Time is processor time, and memory the rise in its peak.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from harness import print_table


def page(html: str) -> bytes:
    body = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n" + html.encode()
    head = f"WARC-Type: response\r\nContent-Type: application/http\r\nContent-Length: {len(body)}"
    return f"WARC/1.0\r\n{head}\r\n\r\n".encode() + body + b"\r\n\r\n"


def record(**fields: str) -> bytes:
    return json.dumps(fields, ensure_ascii=False).encode()


INPUTS = {
    "A long `html` column": (
        "jsonl",
        lambda n: record(text="It is. " * 14_000 * n, html="<p>" * 100_000 * n),
    ),
    "Unclosed `<ul><li>`": ("warc", lambda n: page("<ul><li>a" * 11_000 * n)),
    "Unclosed `<DIV>`": ("warc", lambda n: page("<DIV>a" * 17_000 * n)),
    "Unclosed `<b>`": (
        "warc",
        lambda n: page("".join(f"<div><b id={i}>a</div>" for i in range(4_000 * n))),
    ),
    "Items 99 lists deep": ("warc", lambda n: page("<ul><li>" * 99 + "<li>a" * 20_000 * n)),
    "Flag emoji": ("jsonl", lambda n: record(text="\U0001f1f3\U0001f1f4" * 50_000 * n)),
    "One long word": ("jsonl", lambda n: record(text="a-b.c@'\u200b" * 20_000 * n)),
    "Stray quotes": ("tsv", lambda n: b"id\ttext\n" + b'1\t"Open.\n' * 10_000 * n),
}


def read_alone(warm_up: str, path: str) -> None:
    import dat_spark

    warnings.simplefilter("ignore")
    dat_spark.read(warm_up)
    started, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    try:
        outcome = "read" if dat_spark.read(path) else "empty"
    except dat_spark.DatSparkError:
        outcome = "refused"
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1000
    print(json.dumps([outcome, time.process_time() - started, megabytes]))


def row(name: str, folder: Path) -> list[object]:
    (suffix, make), cells = INPUTS[name], [name]
    (folder / "warm.warc").write_bytes(page("<p>It's warm. Yes.</p>"))
    for times in (1, 10):
        size = (path := folder / f"input.{suffix}").write_bytes(make(times))
        output = subprocess.check_output([sys.executable, __file__, folder / "warm.warc", path])
        cells += [size // 1000, *json.loads(output)]
    return cells


if __name__ == "__main__":
    if sys.argv[1:]:
        read_alone(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            header = ["Input", *["KB", "Outcome", "Seconds", "MB"] * 2]
            print_table("Hostile inputs", header, (row(name, Path(scratch)) for name in INPUTS))
