"""Describe the names, signatures and flags that programs use, as JSON Lines.

`tests/fixtures/vN/interface.jsonl` is what this prints in a checkout of release N.
"""

import dataclasses
import inspect
import json
from pkgutil import resolve_name
from typing import get_args, get_type_hints

import typer

import dat_spark

# Those of `dat_spark`, and the import paths in the docs and notebooks.
NAMES = [
    *(f"dat_spark:{name}" for name in (*sorted(dat_spark._HOMES), "DatSparkError")),
    *(f"dat_spark.api:{name}" for name in ("learn", "load", "translate", "tag", "evaluate")),
    *(f"dat_spark.api:{name}" for name in ("compare", "as_dataset", "from_dataset")),
    *(f"dat_spark.errors:{name}Error" for name in ("Config", "Input", "Model", "Output", "Setup")),
    *(f"dat_spark.errors:{name}Error" for name in ("Threshold", "TooManyRejects")),
    "dat_spark.errors:DatSparkWarning",
    "dat_spark.cli.main:main",
    "dat_spark.corpus.options:ReadOptions",
    "dat_spark.divergence.comparison:Comparer",
    "dat_spark.evaluation.crf:Crf",
    "dat_spark.reports.models:ranking_cells",
    "dat_spark.reports.models:ranking_figure",
    "dat_spark.spark.ml:Translator",
    "dat_spark.spark.ml:TranslatorModel",
    "dat_spark.synthetic:synthetic_corpus",
]


def parameters(function):
    return [
        {
            "name": p.name,
            "kind": p.kind.name,
            "default": None if p.default is p.empty else repr(p.default),
        }
        for p in inspect.signature(function).parameters.values()
    ]


def members(kind):
    """A method has its parameters, and any other attribute None."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("dat_spark")]
    names = {name for base in own for name in vars(base) if not name.startswith("_")}
    found = (
        dict.fromkeys(f.name for f in dataclasses.fields(kind))
        if dataclasses.is_dataclass(kind)
        else {}
    )
    for name in sorted(names):
        value = getattr(kind, name)
        found[name] = (
            parameters(value) if inspect.isfunction(value) or inspect.ismethod(value) else None
        )
    if not issubclass(kind, BaseException):
        found["__init__"] = parameters(kind.__init__)
    return found


def flags(command, name=""):
    found = {
        name: {
            spelling: {
                "key": flag.name,
                "required": flag.required,
                "default": None if flag.default is None else str(flag.default),
                "repeats": flag.multiple,
                "is_switch": getattr(flag, "is_flag", False),  # An argument has none.
                "choices": [
                    c for c in get_args(flag.type_descriptor.annotation) if isinstance(c, str)
                ],
            }
            for flag in command.params
            for spelling in (*flag.opts, *flag.secondary_opts)
        }
    }
    for own, inner in getattr(command, "commands", {}).items():
        found |= flags(inner, f"{name} {own}".strip())
    return found


def results():
    """The attributes of what the jobs return. Programs don't make these."""
    evaluation, ranking, assessment = (
        get_type_hints(resolve_name(f"dat_spark:{job}"))["return"]
        for job in ("evaluate", "compare", "assess")
    )
    estimates = get_args(get_type_hints(assessment)["estimates"])[0]
    kinds = {
        "evaluate()": evaluation,
        "evaluate().gain": get_type_hints(evaluation)["gain"],
        "evaluate().after": get_type_hints(evaluation)["after"],
        "compare()": ranking,
        "compare().leader": get_type_hints(ranking.leader.fget)["return"],
        "assess()": assessment,
        "assess().overall": get_type_hints(assessment)["overall"],
        "assess().estimates": estimates,
        "assess().estimates.before": get_type_hints(estimates)["before"],
    }
    return {
        name: {m: None for m in members(kind) if m not in ("__init__", "of")}
        for name, kind in kinds.items()
    }


def interface():
    values = {name: resolve_name(name) for name in NAMES}
    settings = values["dat_spark:learn"](
        values["dat_spark.synthetic:synthetic_corpus"]("source", 50)
    ).settings
    return {
        "functions": {n: parameters(v) for n, v in values.items() if not inspect.isclass(v)},
        "classes": {n: members(v) for n, v in values.items() if inspect.isclass(v)} | results(),
        "exit_codes": {n: v.exit_code for n, v in values.items() if hasattr(v, "exit_code")},
        "settings": settings.model_dump(),
        "commands": flags(typer.main.get_command(resolve_name("dat_spark.cli.main:app"))),
    }


if __name__ == "__main__":
    for section, entries in interface().items():
        for name, value in entries.items():
            print(json.dumps([section, name, value]))
