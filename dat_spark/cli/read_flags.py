"""The flags that say how to read a corpus."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from dat_spark.corpus.options import FormatName, Quoting, ReadOptions, Style


def _reading(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Reading", **more)


@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    """The fields of `ReadOptions`, and what to do with bad records."""

    format: Annotated[FormatName | None, _reading("By default, told from each file.")] = None
    word_column: Annotated[str | None, _reading("A name, or in CoNLL a number from 1.")] = None
    label_column: Annotated[
        str | None, _reading("A name, a number in CoNLL or pairs, misc:KEY in CoNLL-U, or none.")
    ] = None
    label_names: Annotated[
        str | None, _reading("What labels 0, 1, 2... mean, as O,B-PER,I-PER.")
    ] = None
    text_column: Annotated[str | None, _reading("The column of raw text.")] = None
    id_column: Annotated[str | None, _reading("The column of the documents' ids.")] = None
    encoding: Annotated[str, _reading("Of text files.")] = ReadOptions.encoding
    quoting: Annotated[
        Quoting | None, _reading("How CSV and TSV cells escape a quote. With none, it is text.")
    ] = None
    sheet: Annotated[str | None, _reading("Of a workbook.")] = None
    tokenisation: Annotated[
        Style | None, _reading("How raw text is split.", show_default="as the source")
    ] = None
    languages: Annotated[
        list[str] | None, _reading("Leave out records in any other. Repeats.", "--language")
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
        str | None, _reading("List bad records here (.jsonl, .csv or Parquet), and go on.")
    ] = None
    max_rejected_share: Annotated[
        float, _reading("Fail if a larger share of the records is rejected.", min=0, max=1)
    ] = 0.5

    def options(self) -> ReadOptions:
        values = {name: getattr(self, name) for name in ReadOptions.__dataclass_fields__}
        values["tokenisation"] = self.tokenisation or ReadOptions.tokenisation
        values["languages"] = tuple(self.languages or ())
        return ReadOptions(**values)
