"""The options that every job takes: where it runs, how it is tracked and how it reads."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Annotated, Any, Self, Union, get_args, get_origin

from pydantic import Field, NonNegativeInt
from pydantic.fields import FieldInfo

from dat_spark.corpus.options import ReadOptions, Style
from dat_spark.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    """Each field but `reading` is a keyword of every job, and so is each field of `ReadOptions`.

    Args:
        master: Run on this Spark master, such as local[4], spark://HOST:7077, or sc://HOST:15002
            for Spark Connect.
        in_process: Work in this one process, and never start Spark. In Python, False insists on
            Spark.
        tracking: Record the job as an MLflow run.
        experiment: Record the run in this MLflow experiment. By default it is dat-spark.
        log_text: Let the MLflow run hold models and reports, which quote your text.
        rejected: List the records that can't be read in this .jsonl or .csv file or Parquet folder,
            and go on without them.
        max_rejected_share: Fail if more than this share of the records can't be read.
        cache: Keep the frozen model's answers in this folder, so that it reads no text twice.
        max_calls: Make no more than this many calls of the frozen model.
        max_characters: Send the frozen model no more than this many characters.
        format: The format of the input files. By default it is told from each file.
        word_column: The column that holds the words: its name, or in CoNLL its number, from 1.
        label_column: The column that holds the labels: its name, its number in CoNLL or pairs,
            misc:KEY in CoNLL-U, or none.
        text_column: The name of the column that holds raw text.
        id_column: The name of the column that holds each document's id.
        label_names: The labels that the numbers 0, 1, 2 and so on stand for, as in O,B-PER,I-PER.
        encoding: The character encoding of text files, such as utf-8 or cp1252.
        quoting: How the cells of CSV and TSV files escape a quote. With none, a quote is plain
            text.
        sheet: The name of the sheet to read from an Excel workbook.
        tokenisation: How raw text is split into tokens. By default it is split as the model's
            source was.
        languages: Read only the records in this language, such as en.
        crawl_root: The folder or address from which the paths of a crawl's manifest start.
        max_document_bytes: A record of more bytes than this is refused.
        max_sentence_tokens: A sentence of more tokens than this is refused.
        max_json_depth: A JSON record that is nested deeper than this is refused.
        max_decompression_ratio: A file that unpacks to more than this many times its size is
            refused.
    """

    master: str | None = None
    # None leaves the choice to the job.
    in_process: bool | None = None
    spark_properties: Mapping[str, str] = field(default_factory=dict)
    kafka_properties: Mapping[str, str] = field(default_factory=dict)
    tracking: bool = False
    log_text: bool = True
    experiment: str | None = None
    verbose: bool = False
    rejected: str | None = None
    max_rejected_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    cache: str | None = None
    max_calls: NonNegativeInt | None = None
    max_characters: NonNegativeInt | None = None
    # None follows the source or the model.
    tokenisation: Style | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    @classmethod
    def of(cls, keywords: Mapping[str, Any], others: Collection[str] = ()) -> Self:
        """`others` are the job's own keywords, which a misspelt one may have meant."""
        for name in keywords.keys() - OPTION_NAMES:
            close = get_close_matches(name, [*OPTION_NAMES, *others], 1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise ConfigError(f"{name!r} is not a setting or an option of this job{hint}")
        given = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in keywords.items()
            if value is not None
        }
        reading = ReadOptions.of(**{name: given[name] for name in given.keys() & _OF_READING})
        return cls(reading=reading, **{name: given[name] for name in given.keys() & _OF_JOB})


_OF_JOB = {option.name for option in fields(JobOptions)} - {"reading"}
_OF_READING = {option.name for option in fields(ReadOptions)} | {"language"}
OPTION_NAMES = _OF_JOB | _OF_READING


def value_type(field: FieldInfo) -> Any:
    """A type such as `int` or a `Literal`; None if the setting takes values of several."""
    is_union = get_origin(field.annotation) in (Union, UnionType)
    members = get_args(field.annotation) if is_union else [field.annotation]
    kinds = [get_args(m)[0] if get_origin(m) is Annotated else m for m in members]
    kinds = [kind for kind in kinds if kind is not NoneType]
    return kinds[0] if len(kinds) == 1 else None
