"""Download the public corpora that downloads.toml lists, and put them into our formats."""

import json
import logging
import re
import tomllib
import zipfile
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import pooch

from dat_spark._util.progress import report
from dat_spark._util.redaction import redacted
from dat_spark.errors import ConfigError, InputError, SetupError
from dat_spark.io.location import Location, PathLike, local_path

CorpusName = Literal["genes", "english", "chinese", "dutch", "french", "german", "spanish"]

_ENTITY_TYPE = re.compile(r"(?<=\t[BI]-)[^\t\n]+$", re.MULTILINE)


@cache
def catalogue() -> dict[str, Any]:
    return tomllib.loads((files("dat_spark.corpus") / "downloads.toml").read_text("utf-8"))


def _second_column(table: str) -> list[str]:
    """WikiSplit has two sentences in a cell, with a mark between them."""
    cells = (row.split("\t")[1] for row in table.split("\n") if row.strip())
    return [text.strip() for cell in cells for text in cell.split("<::::>")]


def _paragraphs(questions: str) -> list[str]:
    """From a file in SQuAD's form, which may have a paragraph once for each question."""
    articles = json.loads(questions)["data"]
    return list(dict.fromkeys(each["context"] for one in articles for each in one["paragraphs"]))


_READERS: dict[str, Callable[[str], list[str]]] = {
    "genes": lambda text: re.split(r"\n\s*\n", _ENTITY_TYPE.sub("Gene", text).strip("\n")),
    "wikisplit": _second_column,
    "gap": lambda text: _second_column(text)[1:],
    "paragraphs": _paragraphs,
    "treebank": lambda text: re.findall(r"(?m)^# text = (.*)", text),
}


def download(name: str, folder: PathLike, mirror: str | None = None) -> list[Path]:
    """Write a corpus's files and its credits. Returns the subfolders, which hold only the corpus.

    What was downloaded is kept beside them, so a second call needs no network.
    """
    if name not in catalogue():
        raise ConfigError(f"--corpus is {name!r}; it must be one of {', '.join(catalogue())}")
    corpus, root = catalogue()[name], local_path(folder)
    for path, recipe in corpus["files"].items():
        passages = []
        for source, sha256 in recipe["sources"].items():
            report(f"Fetching {source}")
            file = _fetched(mirror or corpus["origin"], source, sha256, root / ".downloads")
            inner = zipfile.Path(file, recipe["member"]) if "member" in recipe else file
            passages += _READERS[recipe["reader"]](inner.read_text(encoding="utf-8"))
        ending = "\n\n" if path.endswith(".conll") else "\n"
        text = "\n\n".join(passages[: recipe.get("most")]) + ending
        Location.of(root / path).write_bytes(text.encode())
    Location.of(root / "LICENSE.txt").write_bytes(corpus["credits"].encode())
    report(corpus["credits"].rstrip())
    return list(dict.fromkeys((root / path).parent for path in corpus["files"]))


def _fetched(origin: str, path: str, sha256: str, downloads: Path) -> Path:
    url = f"{origin.rstrip('/')}/{path}"
    if not url.startswith(("https://", "http://")):
        raise ConfigError(redacted(f"{origin} is not an http:// or https:// address"))
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        return Path(pooch.retrieve(url, sha256, path.replace("/", "-"), downloads))
    except OSError as error:  # It comes first, since the error of a bad address is of both kinds.
        cause = f"{url} can't be fetched ({error}); --mirror names another place"
        raise SetupError(redacted(cause)) from error
    except ValueError as error:
        raise InputError.at(redacted(url), None, "its hash is not the published one") from error
