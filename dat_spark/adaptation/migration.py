"""Convert a model of format 1, 2 or 3, which was one bag of named tables, when it is loaded.

No other module knows of those formats. tests/fixtures/ has an example of every kind of model.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import column_matrix, hash_strings, matrix_column
from dat_spark.adaptation.casing import CASES
from dat_spark.adaptation.chain import AnyChain
from dat_spark.adaptation.decoding import Decoder
from dat_spark.adaptation.linear import Linear
from dat_spark.adaptation.mixing import mixed
from dat_spark.adaptation.part import Part
from dat_spark.adaptation.parts.control import CONTROL, with_control
from dat_spark.adaptation.parts.labelled.part import Reranker
from dat_spark.adaptation.parts.labelled.type_map import TypeMap
from dat_spark.adaptation.parts.paper.part import PaperOnline, PaperTable
from dat_spark.adaptation.parts.patterns import PATTERNS, with_patterns
from dat_spark.adaptation.parts.pool.learning import with_plausibility
from dat_spark.adaptation.parts.pool.part import Plausibility, Pool
from dat_spark.adaptation.parts.repair.case_channel import CaseChannel
from dat_spark.adaptation.parts.repair.case_model import CaseModel, capitals_of, counted
from dat_spark.adaptation.parts.repair.learning import DECODER, fitted_to
from dat_spark.adaptation.parts.repair.part import Repair
from dat_spark.adaptation.parts.repair.units import Units
from dat_spark.adaptation.parts.review.part import with_answers
from dat_spark.adaptation.parts.stand_ins.design import Constants, Design
from dat_spark.adaptation.parts.stand_ins.part import StandIns
from dat_spark.adaptation.parts.stand_ins.stacking import Stacker
from dat_spark.adaptation.parts.student.part import Student
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.voting import Voting
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.schema import WORDS
from dat_spark.frozen.description import Description
from dat_spark.io.stored import Stored
from dat_spark.lm.model import END, PLACES, Frequencies, LanguageModel

Tables = Mapping[str, pa.Table]

# Format 1 had other names for these tables and fields, and stored no constants.
_NAMES_OF_FORMAT_1 = {"history": "label_statistics", "reader": "span_tagger"}
_DESIGN_OF_FORMAT_1 = {"register": "similarity", "boldness": "form_variety"}
_CONSTANTS_OF_FORMAT_1 = {"reliability_share": 0.95}
# What a use in the target's well-written sentences weighed in format 2, against the source's.
_TARGET_WEIGHT = 2


def migrated(make: Callable[..., AnyChain], stored: Stored) -> AnyChain:
    """`make` is the class of models. A language's tables had its code and a hyphen as a prefix."""
    details, languages = stored.details, {}
    tables = {_NAMES_OF_FORMAT_1.get(name, name): table for name, table in stored.tables.items()}
    stated = {name: tables[name] for name in ("control", "patterns", "answers") if name in tables}

    def one(
        kind: str, settings: dict[str, Any], own: Tables, facts: dict[str, Any], **more: Any
    ) -> AnyChain:
        known = Settings.of(**settings)
        model = make(settings=known, tokenisation=details["tokenisation"], facts=facts, **more)
        return _with_parts(model, kind, known, own)

    for row in _rows(tables, "languages"):
        code, about = row["language"], json.loads(row["details"])
        own, facts = _under(f"{code}-", tables) | stated, _under(f"{code}_", details["facts"])
        languages[code] = one(about["kind"], about["settings"], own, facts)
    labels = {name: tables.get(name) for name in ("labels", "label_map")}
    whole = one(details["rewriter"], details["settings"], tables, details["facts"], **labels)
    return replace(whole, by_language=languages)


def _with_parts(model: AnyChain, kind: str, settings: Settings, tables: Tables) -> AnyChain:
    language_model = LanguageModel.from_tables(tables)
    frozen = [Description(row["identity"], row["labels"]) for row in _rows(tables, "frozen_model")]
    if not frozen and len(tables.get("pool", ())):
        # Format 2 did not describe its frozen model, but the pool shows its types.
        frozen = [Description(None, tables["pool"]["type"].unique().to_pylist())]
    model = replace(
        model,
        language_model=language_model,
        frequencies=Frequencies.of(language_model),
        frozen=tuple(frozen),
        left_out=tuple(row["name"] for row in _rows(tables, "left_out")),
    )
    source = None
    if kind.startswith("repair"):
        source = (repair := _repair(tables)).source
        model = replace(model.with_parts(repair, Units()), decoder=DECODER)
    if kind == "repair+pooled":
        model = model.with_parts(
            *_stand_ins(_under("pooled_", tables), settings, language_model)[:1]
        )
    elif kind == "pooled" and not (parts := _stand_ins(tables, settings, language_model)):
        model = replace(model.with_parts(_repair_of_case(language_model), Units()), decoder=DECODER)
    elif kind == "pooled":
        thresholds = (Decoder(row["threshold"]) for row in _rows(tables, "stacking"))
        model = replace(model.with_parts(*parts), decoder=next(thresholds, None))
    elif kind == "paper":
        keys = pa.array(hash_strings(tables["table"]["target"]))
        table = tables["table"].append_column("key", keys)
        frames = tables["source_frames"], tables["target_frames"]
        model = model.with_parts(PaperTable(table, *frames, language_model, settings.beam))
    elif kind == "paper online":
        sizes = settings.beam, settings.snippet_length, settings.context_words
        snippets = tables["words"], tables["frames"], tables["snippets"]
        model = model.with_parts(PaperOnline(*snippets, language_model, *sizes))

    model = model.with_parts(*_pool(tables, source))
    if "ensemble" in tables:
        members = [
            replace(model, frozen=(own,), facts={}).with_parts(
                *_pool(_of_member(tables, number), source)
            )
            for number, own in enumerate(frozen)
        ]
        model = mixed(model, members, _voting(tables["ensemble"], len(frozen)))
    model = model.with_parts(*_reranker(tables), *_student(tables))
    for row in _rows(tables, "decoding"):
        model = replace(model, decoder=Decoder(**row))
    model = with_control(model, tables.get("control", CONTROL.empty_table()))
    model = with_patterns(model, tables.get("patterns", PATTERNS.empty_table()))
    return with_answers(model, _rows(tables, "answers"))


def _repair(tables: Tables) -> Repair:
    """Format 2's corrections of spelling gained nothing, and are dropped."""
    words = tables["words"]
    if len(added := tables.get("target_words", ())):
        # Its counts of the target's own words join the source's, less the use at hand.
        cases = _TARGET_WEIGHT * np.maximum(column_matrix(added["cases"]) - 1, 0)
        words = _with_words(words, added["word"], cases, added["title"])
    capitals = pa.array(map(capitals_of, words["title"].to_pylist()), pa.int64())
    words = _hashed(words, "word").drop_columns("title").append_column("capitals", capitals)
    written = column_matrix(tables["styles"]["written"]).reshape(
        len(tables["styles"]), -1, CASES, CASES
    )
    channel = CaseChannel(tables["styles"]["share"].to_pylist(), written.tolist())
    boilerplate = hash_strings(tables["boilerplate"]["pattern"]).tolist()
    return Repair(CaseModel(words, tables["pairs"], tables["letters"]), channel, boilerplate)


def _with_words(
    words: pa.Table, added: pa.ChunkedArray, cases: Any, titles: pa.ChunkedArray
) -> pa.Table:
    all_words = pa.chunked_array([*words["word"].chunks, *added.chunks]).unique()
    rows, extra = pc.index_in(added, all_words).to_numpy(), len(all_words) - len(words)
    columns = {
        name: np.pad(column_matrix(words[name]), ((0, extra), (0, 0)))
        for name in ("cases", "first", "second")
    }
    columns["cases"][rows] += np.rint(cases).astype(np.int32)
    spelled = (
        own.take(pc.index_in(all_words, of))
        for own, of in ((words["title"], words["word"]), (titles, added))
    )
    plain = {
        "word": all_words,
        "count": np.pad(words["count"], (0, extra)),
        "title": pc.coalesce(*spelled),
    }
    return pa.table(plain | {name: matrix_column(matrix) for name, matrix in columns.items()})


def _repair_of_case(source: LanguageModel) -> Repair:
    """`pooled` once restored capitals by itself. The source's trigrams are enough to learn that."""
    ids = np.column_stack([source.trigrams[place] for place in PLACES])
    ids = ids[(ids > END).all(axis=1)]
    trigrams = pa.FixedSizeListArray.from_arrays(
        source.vocabulary.words.take(ids.ravel()), len(PLACES)
    )
    cases = counted(LocalDataset.of(pa.table({"tokens": trigrams.cast(WORDS)})), {})
    return fitted_to(Batch.of_sentences([]), cases, 1)


def _stand_ins(tables: Tables, settings: Settings, language_model: LanguageModel) -> list[Part]:
    """With their stacker, if they have one. There are none in a model that restored capitals."""
    (stored,) = _rows(tables, "design")
    design = {_DESIGN_OF_FORMAT_1.get(name, name): value for name, value in stored.items()}
    if design["finds"] == "capitals":
        return []
    (constants,) = _rows(tables, "constants") or [_CONSTANTS_OF_FORMAT_1]
    in_use = {f.name: constants[f.name] for f in fields(Constants) if f.name in constants}
    design |= design.pop("similarity") | {"min_confidence": settings.min_confidence}
    unchanged = ("label_statistics", "pivots", "span_tagger", "stand_ins")
    part = StandIns(
        design=Design(**design, constants=Constants(**in_use)),
        lexicon=_hashed(tables["lexicon"], "word"),
        language_model=language_model,
        beam=settings.beam,
        pairs=tables["table"],
        **{name: tables[name] for name in unchanged},
    )
    if "stacking" not in tables or settings.method != "pooled":
        return [part]
    (weights,), part = _rows(tables, "stacking"), replace(part, shows_original=True)
    threshold, power, _ = map(weights.pop, ("threshold", "new_kind_power", "caution"))
    phrases = _hashed(tables["phrases"], "phrase")
    return [part, Stacker(part, phrases, tables["shapes"], Linear(weights, threshold), power)]


def _pool(tables: Tables, source: CaseModel | None) -> list[Part]:
    if "pool" not in tables:
        return []
    pool = Pool(_hashed(tables["pool"], "phrase"))
    if source and (rows := _rows(tables, "plausibility")):
        linear = Linear({row["feature"]: row["weight"] for row in rows})
        types = tables["name_types"]["type"].to_pylist()
        return [replace(pool, plausibility=Plausibility(source, types, linear))]
    # Format 2 trimmed the edges of spans instead, which plausibility does better.
    is_format_2 = "target_words" in tables
    return [with_plausibility(pool, source, False) if source and is_format_2 else pool]


def _voting(table: pa.Table, members: int) -> Voting:
    voting = Voting([{} for _ in range(members)])
    for row in table.to_pylist():
        voting.names[row["member"]][row["own_type"]] = row["type"]
        voting.weights[row["type"]] = row["weights"]
    return voting


def _reranker(tables: Tables) -> list[Part]:
    for row in _rows(tables, "label_design"):
        names = dict(zip(row["frozen_types"], row["renamed"], strict=True))
        phrases = _hashed(tables["label_phrases"], "phrase")
        own = tables["label_weights"], phrases, tables["label_folds"]
        return [Reranker(TypeMap(row["types"], names), *own, row["slope"], row["intercept"])]
    return []


def _student(tables: Tables) -> list[Part]:
    for row in _rows(tables, "student"):
        own = tables["student_features"], tables["student_layers"], tables["student_words"]
        labelled = [each["sentence"] for each in _rows(tables, "label_folds")]
        return [Student(row["types"], *own, labelled, row["share"], row["most_doubt"])]
    return []


def _of_member(tables: Tables, number: int) -> Tables:
    each = _under("member_", tables).items()
    return {
        name: table.filter(pc.field("member") == number).drop_columns("member")
        for name, table in each
    }


def _hashed(table: pa.Table, column: str) -> pa.Table:
    return table.drop_columns(column).add_column(0, "key", pa.array(hash_strings(table[column])))


def _rows(tables: Tables, name: str) -> list[dict[str, Any]]:
    return list(tables[name].to_pylist()) if name in tables else []


def _under(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): v for name, v in named.items() if name.startswith(prefix)}
