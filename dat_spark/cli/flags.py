"""The flags that several commands share. A dataclass here is a group of flags."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from dat_spark.cli.configuration import apply_configuration
from dat_spark.corpus.options import FormatName, ReadOptions, Style

ModelPath = Annotated[
    str, typer.Option(metavar="DIR", help="A saved model, runs:/ID/model or models:/NAME@ALIAS.")
]
OutputFormatName = Annotated[
    Literal["parquet", "delta", "conll", "conllu", "jsonl", "txt"] | None,
    typer.Option(help="By default, a name's ending decides, and any other name is Parquet."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]


def _job(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Running", **more)


def _reading(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Reading", **more)


Conf = Annotated[
    Path | None,
    _job(
        "A YAML file of flags; those given here win.", is_eager=True, callback=apply_configuration
    ),
]


@dataclass(frozen=True, kw_only=True)
class JobFlags:
    conf: Conf = None
    master: Annotated[
        str | None, _job("A Spark master, or sc://... for Spark Connect.", show_default="local")
    ] = None
    in_process: Annotated[bool, _job("Work in this process, with no JVM.", "--in-process")] = False
    tracking: Annotated[bool, _job("Record the job as an MLflow run.")] = True
    experiment: Annotated[str | None, _job("The MLflow experiment.", show_default="dat-spark")] = (
        None
    )
    json: Annotated[bool, _job("Print the summary as JSON.", "--json")] = False
    verbose: Annotated[bool, _job("Show Spark's log and full traces.", "--verbose")] = False


@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    """The fields of `ReadOptions`."""

    format: Annotated[FormatName | None, _reading("By default, told from each file.")] = None
    word_column: Annotated[str | None, _reading("A name, or in CoNLL a number from 1.")] = None
    label_column: Annotated[str | None, _reading("A name, or in CoNLL a number from 1.")] = None
    text_column: Annotated[str | None, _reading("The column of raw text.")] = None
    encoding: Annotated[str, _reading("Of text files.")] = ReadOptions.encoding
    tokenisation: Annotated[
        Style | None, _reading("How raw text is split.", show_default="as the source")
    ] = None
    languages: Annotated[
        list[str] | None, _reading("Leave out records that state another. Repeats.", "--language")
    ] = None
    crawl_root: Annotated[str | None, _reading("Where a manifest's paths start.")] = None
    max_document_bytes: Annotated[int, _reading("Refuse larger records.", min=1)] = (
        ReadOptions.max_document_bytes
    )
    max_sentence_tokens: Annotated[int, _reading("Refuse longer sentences.", min=1)] = (
        ReadOptions.max_sentence_tokens
    )
    max_json_depth: Annotated[int, _reading("Refuse deeper JSON.", min=1)] = (
        ReadOptions.max_json_depth
    )
    max_decompression_ratio: Annotated[int, _reading("Refuse files packed tighter.", min=1)] = (
        ReadOptions.max_decompression_ratio
    )
    rejected: Annotated[
        str | None, _reading("List bad records here (Parquet or .jsonl), and go on without them.")
    ] = None
    max_rejected_share: Annotated[
        float, _reading("Fail if a larger share of the records is rejected.", min=0, max=1)
    ] = 0.5

    def options(self, style: Style | None = None) -> ReadOptions:
        """`style` is the source's tokenisation."""
        values = {name: getattr(self, name) for name in ReadOptions.__dataclass_fields__}
        values["tokenisation"] = self.tokenisation or style or ReadOptions.tokenisation
        values["languages"] = tuple(self.languages or ())
        return ReadOptions(**values)
