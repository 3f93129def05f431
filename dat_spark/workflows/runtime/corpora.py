"""The forms in which the library takes a corpus, and gives rows back."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from dat_spark.adaptation.lessons import in_style
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.options import ReadOptions, Style
from dat_spark.corpus.reading.plan import read, table_sentences
from dat_spark.corpus.schema import words_array
from dat_spark.errors import ConfigError, InputError
from dat_spark.io.location import table_name

# Paths; `table:NAME`; an Arrow, pandas or Spark table; or a list of lists of words.
Corpus = Any

# A mapping from names, or one or more of "NAME=PATH" and "PATH".
Named = Any


def as_dataset(corpus: Corpus, name: str = "the corpus") -> Dataset:
    """A corpus in any form as a `Dataset`, outside a job.

    Args:
        corpus: Paths, an Arrow, pandas or Spark table, or a list of lists of words.
        name: What error messages call it.

    Example:
        >>> as_dataset([["Dogs", "bark"]]).collect()["tokens"].to_pylist()
        [['Dogs', 'bark']]
    """
    if paths := paths_of(corpus):
        return LocalDataset.of(read(paths))
    return table_dataset(corpus, name, ReadOptions())


def table_dataset(
    corpus: Corpus, name: str, options: ReadOptions, style: Style | None = None
) -> Dataset:
    """A corpus that is not a file. Text that we have tokenised before is put into `style`."""
    if isinstance(corpus, Dataset):
        return in_style(corpus, style)
    if is_spark_frame(corpus):
        from dat_spark.spark.reading import frame_sentences

        columns = corpus.columns
        rows: Dataset = frame_sentences(corpus, name, options)
    else:
        table = _as_table(corpus, name)
        columns, rows = table.column_names, LocalDataset.of(table_sentences(table, name, options))
    return in_style(rows, style) if "starts" in columns else rows


def paths_of(corpus: Corpus) -> list[str]:
    """Empty unless the corpus is given as one path or several."""
    entries = corpus if isinstance(corpus, list | tuple) else [corpus]
    is_paths = all(isinstance(entry, str | os.PathLike) for entry in entries)
    if is_paths and len(entries) > 1 and any(map(table_name, entries)):
        raise ConfigError("a catalog table is read by itself; make one view of all that you need")
    return list(map(os.fspath, entries)) if is_paths and not table_of(corpus) else []


def table_of(corpus: Corpus) -> str | None:
    """The name of the catalog's table, if the corpus is given as one."""
    is_listed = isinstance(corpus, list | tuple) and len(corpus) == 1
    return table_name(corpus[0] if is_listed else corpus)


def each_corpus(corpora: Corpus | None) -> list[Corpus]:
    """For an option that takes none, one or several."""
    if corpora is None:
        return []
    if isinstance(corpora, list | tuple) and not all(map(_is_sentence, corpora)):
        return list(corpora)
    return [corpora]


def is_spark_frame(corpus: Corpus) -> bool:
    # On the type, since pandas takes an unknown attribute for a column.
    return hasattr(type(corpus), "sparkSession")


def session_of(corpus: Corpus) -> Any:
    """The Spark session that a corpus belongs to, or None."""
    if isinstance(corpus, Dataset):
        return getattr(corpus, "spark", None)
    return corpus.sparkSession if is_spark_frame(corpus) else None


def returned(rows: Dataset, corpus: Corpus, pandas: bool = False) -> Any:
    """Rows made from `corpus`: a lazy DataFrame if it was one, or else an Arrow table."""
    if pandas:
        return rows.collect().to_pandas()
    return rows.frame if session_of(corpus) and hasattr(rows, "frame") else rows.collect()


def _is_sentence(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(word, str) for word in value[:1])


def _as_table(corpus: Corpus, name: str) -> pa.Table:
    if isinstance(corpus, list | tuple):
        return pa.table({"tokens": words_array(corpus)})
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(corpus, pandas.Series):
        corpus = corpus.to_frame("text" if corpus.map(type).eq(str).any() else "tokens")
    if pandas and isinstance(corpus, pandas.DataFrame):
        try:
            # An index with a name is a column of the user's; any other only numbers the rows.
            named = corpus.reset_index() if any(corpus.index.names) else corpus
            return pa.Table.from_pandas(named, preserve_index=False).replace_schema_metadata()
        except (pa.ArrowException, ValueError) as error:
            raise InputError(f"{name}: {error.args[-1]}") from error
    if not hasattr(corpus, "__arrow_c_stream__"):
        raise InputError(f"{name} is a {type(corpus).__name__}, not a table or a DataFrame")
    return pa.table(corpus)


def named_paths(values: Named | None, flag: str) -> dict[str, Any]:
    """A path with no name is called after its file, and one table after its option."""
    if values is None or isinstance(values, Mapping):
        return dict(values or {})
    listed = values if isinstance(values, list | tuple) else [values]
    if not all(isinstance(value, str | os.PathLike) for value in listed):
        return {flag.removeprefix("--"): values}
    paths: dict[str, str] = {}
    for value in map(os.fspath, listed):
        name, equals, path = (part.strip() for part in value.partition("="))
        if not equals or "://" in name or name.startswith(("/", "./", "../")):
            name, path = Path(value).name.partition(".")[0], value
        if not name or not path:
            raise ConfigError(f"{flag} {value}: write NAME=PATH")
        if name in paths:
            raise ConfigError(f"{flag}: two are named {name!r}; write NAME=PATH for each")
        paths[name] = path
    return paths


def folder_of(parent: str, name: str) -> str:
    """The subfolder for a corpus, whatever signs its name has."""
    return f"{parent.rstrip('/')}/{quote(name, safe='').replace('.', '%2E')}"
