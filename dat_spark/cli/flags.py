"""The flags that several commands share. A dataclass here is a group of flags."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from dat_spark.cli.configuration import apply_configuration

ModelPath = Annotated[
    str, typer.Option(metavar="DIR", help="A saved model, runs:/ID/model or models:/NAME@ALIAS.")
]
OutputFormatName = Annotated[
    Literal["parquet", "delta", "conll", "conllu", "jsonl", "csv", "txt"] | None,
    typer.Option(help="By default, a name's ending decides, and any other name is Parquet."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]


def _job(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Running", **more)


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
    log_text: Annotated[bool, _job("Let the run hold models and reports, which quote text.")] = True
    experiment: Annotated[str | None, _job("The MLflow experiment.", show_default="dat-spark")] = (
        None
    )
    json: Annotated[bool, _job("Print the summary as JSON.", "--json")] = False
    verbose: Annotated[bool, _job("Show Spark's log and full traces.", "--verbose")] = False


LabelMapFlag = Annotated[
    list[str] | None,
    typer.Option(metavar="OLD=NEW", help="Types that mean the same, as in PERSON=PER,GPE=LOC."),
]
TypesFlag = Annotated[
    list[str] | None,
    typer.Option(metavar="TYPE", help="The types to score.", show_default="those of the gold"),
]
OptionalModel = Annotated[
    str | None, typer.Option("--model", metavar="DIR", help="A saved model, or its MLflow URI.")
]
ThresholdFlag = Annotated[
    list[str] | None,
    typer.Option(metavar="[TYPE=]P", help="The confidence that an entity needs, as in PERSON=0.2."),
]
Taggers = Annotated[
    list[str],
    typer.Option(metavar="SPEC", help="The frozen model. Repeat it to mix, or as in de=SPEC."),
]
OptionalTaggers = Annotated[
    list[str] | None,
    typer.Option(metavar="SPEC", help="The frozen model. Repeat it to mix, or as in de=SPEC."),
]
ProseOnly = Annotated[
    bool, typer.Option("--prose-only", help="Leave menus, code and repeated lines untagged.")
]
ReplacementFlag = Annotated[
    Literal["type", "mask", "pseudonym"],
    typer.Option(help="What stands for a name. Pseudonyms need a key in DAT_SPARK_SECRET."),
]
