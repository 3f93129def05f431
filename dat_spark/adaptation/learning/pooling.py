"""Add the frozen models' answers on more text to a model's pooled counts."""

from dataclasses import replace

from dat_spark.adaptation.frozen_model import described, matching_members
from dat_spark.adaptation.languages import holding
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.preparing import prepared
from dat_spark.adaptation.prediction.routing import in_language
from dat_spark.adaptation.rescorers.ensemble.members import member_models, member_tables
from dat_spark.adaptation.rescorers.pooled.counting import pooled_over
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.text.documents import needed_columns
from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter


def with_pooled(given: Model, rows: Dataset, tagger: Adapter) -> Model:
    taggers, parts = tagger.by_language, dict(given.by_language)
    if bool(taggers) != bool(parts):
        raise ConfigError("to pool, give the frozen models as they were given to learn")
    if not taggers:
        return _with_pooled(given, rows, tagger)
    for code in parts.keys() & taggers.keys():
        parts[code] = _with_pooled(parts[code], in_language(rows, code, taggers), taggers[code])
    return holding(given, parts)


def _with_pooled(given: Model, rows: Dataset, tagger: Adapter) -> Model:
    tagger, (model,) = prepared(tagger, [given], rows)
    rows = rows.select(*needed_columns(rows.schema))
    if "ensemble" not in model.tables:
        return replace(given, tables=model.tables).with_tables(
            pool=pooled_over(model, rows, tagger), frozen_model=described(tagger)
        )
    names = matching_members(model.tables["frozen_model"], tagger) or []
    pooled = [
        member.with_tables(pool=pooled_over(member, rows, tagger.members[name]))
        for member, name in zip(member_models(model), names, strict=True)
    ]
    return given.with_tables(**member_tables(pooled))
