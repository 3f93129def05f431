"""One model that holds a model for each language. Their tables' names start with its code."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from dat_spark.adaptation.settings import Settings

if TYPE_CHECKING:
    from dat_spark.adaptation.model import Model

# What a user gives the whole model holds in every language.
_STATED = ("control", "patterns", "hidden", "answers", "answer_weights", "doubted_answers")
_FOR_ONE_JOB = ("thresholds",)


def holding(whole: "Model", parts: Mapping[str, "Model"]) -> "Model":
    """`whole` with these parts in place of its own. It serves the languages that have none."""
    details = [
        json.dumps({"kind": part.kind, "settings": part.settings.model_dump()})
        for part in parts.values()
    ]
    tables = {
        f"{language}-{name}": table
        for language, part in parts.items()
        for name, table in part.tables.items()
        if name not in _STATED + _FOR_ONE_JOB and "-" not in name and name != "languages"
    }
    earlier: dict[str, Any] = {name: None for name in whole.tables if "-" in name}
    tables = earlier | tables
    whole = whole.with_tables(
        languages=pa.table({"language": list(parts), "details": details}), **tables
    )
    facts = {
        f"{code}_{name}": fact for code, part in parts.items() for name, fact in part.facts.items()
    }
    return replace(whole, facts={"languages": ", ".join(parts)} | facts)


def parts_of(whole: "Model") -> dict[str, "Model"]:
    """The reverse of `holding`. Each part has the whole's id, which is the one that users know."""
    stated = {name: whole.tables[name] for name in _STATED + _FOR_ONE_JOB if name in whole.tables}
    parts = {}
    for language, text in zip(*whole.tables["languages"].to_pydict().values(), strict=True):
        details = json.loads(text)
        parts[language] = replace(
            whole,
            kind=details["kind"],
            settings=Settings.of(**details["settings"]),
            tables=_under(f"{language}-", whole.tables) | stated,
            facts=_under(f"{language}_", whole.facts),
        )
    return parts


def _under(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): v for name, v in named.items() if name.startswith(prefix)}
