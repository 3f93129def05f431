"""Give a model the answers of a filled sheet."""

import warnings
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from dat_spark.adaptation.rescorers.patterns.lists import joined_patterns, pattern_row
from dat_spark.adaptation.rescorers.patterns.matching import PATTERNS
from dat_spark.adaptation.rescorers.review.generalising import fitted_weights
from dat_spark.adaptation.rescorers.review.sheet import ANSWERS, PATTERN_MARK, read_answers
from dat_spark.corpus.text.labels import OUTSIDE
from dat_spark.errors import DatSparkWarning

if TYPE_CHECKING:
    from dat_spark.adaptation.model import Model

AnyModel = TypeVar("AnyModel", bound="Model")

_FREQUENT_PROBABILITY = 5e-4


def with_answers(model: AnyModel, sheet: Any, types: Collection[str], encoding: str) -> AnyModel:
    known = {*types}.union(*map(_known_types, model.by_language.values() or [model]))
    given = read_answers(sheet, known, encoding).to_pylist()
    if not given and not len(model.answers):
        warnings.warn("the sheet has no answers", DatSparkWarning, stacklevel=3)
    latest, patterns, replaced = {tuple(r["phrase"]): r for r in model.answers.to_pylist()}, [], []
    for row in given:
        if (phrase := tuple(row["phrase"]))[0] == PATTERN_MARK:
            patterns.append(pattern_row(" ".join(phrase[1:]), row["answer"], "the sheet"))
            continue
        if latest.get(phrase, row)["answer"] != row["answer"]:
            replaced.append(" ".join(phrase))
        latest[phrase] = row
    if replaced:
        message = f"the sheet changes {len(replaced)} earlier answers, such as for {replaced[0]!r}"
        warnings.warn(message, DatSparkWarning, stacklevel=3)
    model = model.with_patterns(
        joined_patterns(model.patterns, pa.Table.from_pylist(patterns, PATTERNS))
    )
    if not (rows := [latest[phrase] for phrase in sorted(latest)]):
        return model
    doubted = _doubted(rows, model)
    return model.with_tables(
        answers=pa.Table.from_pylist(rows, ANSWERS),
        answer_weights=fitted_weights([row for row in rows if row not in doubted]),
        doubted_answers=pa.Table.from_pylist(doubted, ANSWERS) if doubted else None,
    )


def _known_types(model: "Model") -> set[str]:
    known = {*model.rewriter_type.types_in(model.tables), *model.answers["answer"].to_pylist()}
    design = model.label_design
    return known if design is None else known - {*design.names} | {*design.types}


def _doubted(rows: list[dict[str, Any]], model: "Model") -> list[dict[str, Any]]:
    """A slip that makes a name of a frequent word would outweigh all the other answers."""
    parts = model.by_language.values() or [model]
    frequent = {w for part in parts for w in part.language_model.words_above(_FREQUENT_PROBABILITY)}
    doubted = [
        row
        for row in rows
        if row["suggested"] == OUTSIDE != row["answer"]
        and all(word.isalpha() and word.lower() in frequent for word in row["phrase"])
    ]
    if doubted:
        message = (
            f"{' '.join(doubted[0]['phrase'])!r} is a frequent word, so it is "
            f"{doubted[0]['answer']} only where the frozen model sees a name too; a pattern would "
            "mark every use"
        )
        warnings.warn(message, DatSparkWarning, stacklevel=4)
    return doubted
