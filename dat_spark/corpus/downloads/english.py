"""Edited English under open licences, as a source for `repair`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from dat_spark._util.progress import report
from dat_spark.corpus.downloads.files import fetched, write_text
from dat_spark.io.location import PathLike, local_path

ORIGIN = "https://raw.githubusercontent.com/google-research-datasets"
_WIKISPLIT = "wiki-split/80f5bddf42d1a68201b7b107ee4b8d86d82e9fde"
_GAP = "gap-coreference/83135f26025cdd705c04f77e940d0c9201116b80"
FILES = {
    f"{_WIKISPLIT}/tune.tsv": "67118f483438fc9f0ba12e63dc37f0eeff8bbad1873157509ced7e3e46582312",
    f"{_WIKISPLIT}/validation.tsv": (
        "63931ff45b7d95d60480bdcd466d69894fc02a0ec975cab8d0955e9b8cceb922"
    ),
    f"{_WIKISPLIT}/test.tsv": "88c3eff253f7ff3fcce9370bb54f750bc35f646c1b6d2a45df2b993c96670f7f",
    f"{_GAP}/gap-development.tsv": (
        "b9a01434fcf58d8c2f9bc762480c27e58ce466cf1ffe8b09cfecbc7a20d2d634"
    ),
    f"{_GAP}/gap-validation.tsv": (
        "2d784f66b390404f554704b9aef6dcde8845e79dda9886b8391cf7e9a24fdb98"
    ),
    f"{_GAP}/gap-test.tsv": "1c35e36d5b14f6313ec3f6cd67b275de282595dd59e59390e00cfff9897a6819",
}
CREDITS = """\
wikisplit.txt: WikiSplit, by Botha et al. (2018). CC BY-SA 4.0. Only the split sentences are kept.
gap.txt: GAP, by Webster et al. (2018). Apache-2.0. Only the text is kept.
Both are from Wikipedia, by way of https://github.com/google-research-datasets"""


def fetch_english(folder: PathLike, origin: str = ORIGIN, files: Mapping[str, str] = FILES) -> Path:
    """The folder that holds the text and nothing else. Downloads are kept beside it."""
    root, lines = local_path(folder), dict[str, list[str]]()
    for path, sha256 in files.items():
        report(f"Fetching {path.rpartition('/')[2]}")
        rows = fetched(origin, path, sha256, root / ".downloads").read_text("utf-8").split("\n")
        name = "gap.txt" if path.startswith(_GAP) else "wikisplit.txt"
        has_header = name == "gap.txt"
        lines.setdefault(name, []).extend(_texts(rows[1:] if has_header else rows))
    for name, texts in lines.items():
        write_text(root / "text" / name, "\n\n".join(texts) + "\n")
    write_text(root / "LICENSE.txt", CREDITS + "\n")
    return root / "text"


def _texts(rows: list[str]) -> Iterator[str]:
    """Both corpora have their text in the second column."""
    for row in filter(str.strip, rows):
        yield from (text.strip() for text in row.split("\t")[1].split("<::::>"))
