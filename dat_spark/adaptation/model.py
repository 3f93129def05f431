"""The model: what `learn` returns, `save` stores and every job applies."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pkgutil import resolve_name
from typing import Any, Self, overload

import pyarrow as pa

from dat_spark._util.arrays import Ints, contiguous
from dat_spark.adaptation.control import CONTROL, Controlled
from dat_spark.adaptation.control_lists import Pairs, Words, read_control, warn_if_split
from dat_spark.adaptation.frozen_model import tables_for_tagger
from dat_spark.adaptation.languages import parts_of
from dat_spark.adaptation.methods import METHOD_OF_REWRITER
from dat_spark.adaptation.prediction.constants import VERSION_2, PredictionConstants
from dat_spark.adaptation.prediction.decoding import Decoding
from dat_spark.adaptation.prediction.thresholds import Threshold, Thresholds
from dat_spark.adaptation.rescorer import Rescorer
from dat_spark.adaptation.rescorers import RESCORERS
from dat_spark.adaptation.rescorers.labelled.design import Design
from dat_spark.adaptation.rescorers.patterns.lists import Patterns, pattern_tables, read_patterns
from dat_spark.adaptation.rescorers.patterns.matching import HIDE, PATTERNS, Matcher
from dat_spark.adaptation.rescorers.review.sheet import ANSWERS
from dat_spark.adaptation.rescorers.review.storing import with_answers
from dat_spark.adaptation.rewriter import Rewriter
from dat_spark.adaptation.settings import Settings, methods_with
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.options import Style
from dat_spark.corpus.schema import WORDS, words_array
from dat_spark.corpus.text.labels import OUTSIDE, Span, types_of
from dat_spark.corpus.text.languages import code_of
from dat_spark.errors import ConfigError, ModelError
from dat_spark.frozen.adapter import Adapter
from dat_spark.io.location import PathLike
from dat_spark.io.stored import Format, content_id
from dat_spark.lm.model import LanguageModel

FORMAT = Format("translation model", 3)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Rewrites target text so that a frozen model understands it, and weighs its answers."""

    # Which rewriter applies the tables: a key of `Method.rewriters`.
    kind: str
    settings: Settings
    tables: dict[str, pa.Table]
    # How the source was tokenised, if it showed.
    tokenisation: Style | None
    facts: dict[str, Any]
    # A hash of all that decides its answers, as it was when the model was made.
    id: str = ""

    def __post_init__(self) -> None:
        if not self.id:
            object.__setattr__(self, "id", content_id(self._behaviour(), self.tables))

    def __repr__(self) -> str:
        return f"<Model {self.id}: {self.kind}, {self.table.num_rows:,} word pairs>"

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        # Workers build the rewriter for themselves.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    def table(self) -> pa.Table:
        """`source`, `target`, and `probability`, which is P(target | source)."""
        return self.tables["table"]

    @property
    def control(self) -> pa.Table:
        """The user's rules: `rule` (never, force or ban), `word` and `replacement`."""
        return self.tables.get("control", CONTROL.empty_table())

    @property
    def patterns(self) -> pa.Table:
        """The user's `pattern`, whether it `is_phrase`, and its `type`, O or hide."""
        return self.tables.get("patterns", PATTERNS.empty_table())

    def controlled(
        self,
        never: Words | None = None,
        force: Pairs | None = None,
        ban: Pairs | None = None,
        patterns: Patterns | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        """A copy with these lists in place of its own. Each is a file, or its entries.

        The first three are replaced together, and stay if only `patterns` are given.

        Example:
            >>> model = model.controlled(patterns=[("@[0-9]+", "hide")])  # doctest: +SKIP
        """
        model = self if patterns is None else self.with_patterns(read_patterns(patterns, encoding))
        if patterns is not None and all(given is None for given in (never, force, ban)):
            return model
        return model.with_control(read_control(never, force, ban, encoding))

    def with_patterns(self, patterns: pa.Table) -> Self:
        return (
            self if patterns.equals(self.patterns) else self.with_tables(**pattern_tables(patterns))
        )

    def with_control(self, control: pa.Table) -> Self:
        """`controlled`, for a table such as another model's `control`."""
        if control.equals(self.control):
            return self
        warn_if_split(control, self.tokenisation)
        return self.with_tables(control=control if len(control) else None)

    @property
    def answers(self) -> pa.Table:
        """A reviewer's answers: `phrase`, `suggested` and `answer`. `reviewed` takes them too."""
        return self.tables.get("answers", ANSWERS.empty_table())

    def reviewed(self, sheet: Any, types: Collection[str] = (), encoding: str = "utf-8") -> Self:
        """A copy that holds the answers of a filled review sheet, and has learned from them.

        Args:
            sheet: The table from `review`, as Arrow or pandas, or its CSV or xlsx file. Blank
                answers are skipped, and an answer replaces the model's own for that phrase.
            types: Further types that an answer may name.
            encoding: Of a CSV file.

        Example:
            >>> model = model.reviewed("questions.xlsx")  # doctest: +SKIP
        """
        return with_answers(self, sheet, types, encoding)

    def held_out(self) -> Self:
        """A copy to score, which answers each labelled sentence as if it had never seen it."""
        # The part for each language has folds of its own, under a prefix.
        marks = {
            name.removesuffix("label_folds") + "held_out": pa.table({"is_on": [True]})
            for name in self.tables
            if name.endswith("label_folds")
        }
        return replace(self, tables=self.tables | marks) if marks else self

    def with_threshold(self, threshold: Threshold) -> Self:
        """A copy for one job, with the same id. Types not named keep the model's own rule."""
        if not (given := Thresholds.of(threshold)).by_type:
            return self
        model = replace(self, tables=self.tables | {"thresholds": given.to_table()})
        # A server may get another threshold with each request, and these are slow to build.
        vars(model).update(rewriter=self.rewriter, rescorers=self.rescorers, hiding=self.hiding)
        parts = {code: part.with_threshold(threshold) for code, part in self.by_language.items()}
        vars(model).update(by_language=parts)
        return model

    @cached_property
    def thresholds(self) -> Thresholds | None:
        table = self.tables.get("thresholds")
        return None if table is None else Thresholds.from_table(table)

    def types_with(self, tagger: Adapter) -> set[str] | None:
        """The types that it can give, or None if the frozen model does not state its own."""
        if tagger.labels is None:
            return None
        if taggers := tagger.by_language:
            each = (self.for_language(code).types_with(own) for code, own in taggers.items())
            return {kind for types in each for kind in types or ()}
        found = {*types_of(tagger.labels), *self.rewriter_type.types_in(self.tables)}
        if "ensemble" in self.tables:
            found |= {*self.tables["ensemble"]["type"].to_pylist()}
        if (design := self.label_design) is not None:
            found = found - {*design.names} | {*design.types}
        stated = {*self.answers["answer"].to_pylist(), *self.patterns["type"].to_pylist()}
        return (found | stated) - {OUTSIDE, HIDE}

    def as_labelled(self, span: Span) -> Span:
        """With its type named as in the labelled sentences."""
        return span if self.label_design is None else self.label_design.as_labelled(span)

    @cached_property
    def label_design(self) -> Design | None:
        table = self.tables.get("label_design")
        return None if table is None else Design.from_table(table)

    @cached_property
    def hiding(self) -> Matcher | None:
        """What finds the text that the frozen model must not see."""
        return Matcher(self.tables["hidden"]) if "hidden" in self.tables else None

    def with_tables(self, **tables: pa.Table | None) -> Self:
        """A copy with these tables in place of its own. None takes one away."""
        merged = {name: t for name, t in (self.tables | tables).items() if t is not None}
        return replace(self, tables=merged, id="")

    def before(self, rescorer: str) -> Self:
        """A copy without the tables of this rescorer and of those that run after it."""
        later = RESCORERS[[kind.name for kind in RESCORERS].index(rescorer) :]
        return self.with_tables(**{name: None for kind in later for name in kind.tables})

    def for_tagger(self, tagger: Adapter, types: Callable[[], list[str] | None]) -> Self:
        """This model, without what it has learned from another frozen model than this one.

        `types` gives those of the tagger, for a model that did not store its frozen model.
        """
        met = partial(self.rewriter_type.types_in, self.tables)
        kept = tables_for_tagger(self.tables, tagger, met, types)
        return self if kept is None else replace(self, tables=kept)

    @cached_property
    def by_language(self) -> dict[str, "Model"]:
        """Empty unless it was learned with a frozen model for each language."""
        return parts_of(self) if "languages" in self.tables else {}

    def for_language(self, language: str) -> "Model":
        return self.by_language.get(code_of(language) or "", self)

    @property
    def left_out_taggers(self) -> set[str]:
        """The names of the frozen models that were found to add nothing."""
        return set(self.tables["left_out"]["name"].to_pylist() if "left_out" in self.tables else ())

    @property
    def pools_answers(self) -> bool:
        parts = self.by_language.values() or [self]
        return all(part.settings.method in methods_with("pooled_sentences") for part in parts)

    def pooled_over(self, rows: Dataset, tagger: Any) -> "Model":
        """A copy that has also pooled the frozen model's answers on these rows."""
        from dat_spark.adaptation.learning.pooling import with_pooled
        from dat_spark.frozen.specs import as_tagger

        if not self.pools_answers:
            raise ConfigError(f"a model of the method {self.settings.method} pools no answers")
        return with_pooled(self, rows, as_tagger(tagger))

    @cached_property
    def language_model(self) -> LanguageModel:
        return LanguageModel.from_tables(self.tables)

    @property
    def rewriter_type(self) -> type[Rewriter]:
        kind: type[Rewriter] = resolve_name(METHOD_OF_REWRITER[self.kind].rewriters[self.kind])
        return kind

    @cached_property
    def learned_rewriter(self) -> Rewriter:
        """As the method made it, with no answer or rule of the user's."""
        return self.rewriter_type(self.tables, self.settings)

    @cached_property
    def rewriter(self) -> Rewriter | Controlled:
        rewriter = self.learned_rewriter
        # A repair of spelling or case is right or wrong whatever the phrase turns out to be.
        if len(self.answers) and not rewriter.changes_tokens:
            from dat_spark.adaptation.rescorers.review.rewrites import Reviewed

            rewriter = Reviewed(rewriter, self)
        return Controlled(rewriter, self.control) if len(self.control) else rewriter

    @cached_property
    def rescorers(self) -> dict[str, Rescorer]:
        """By name, in the order in which they run."""
        kinds = [
            kind for kind in RESCORERS if not kind.tables or kind.name in self._stored_rescorers
        ]
        return {kind.name: resolve_name(kind.builder)(self) for kind in kinds}

    @cached_property
    def decision(self) -> Decoding | None:
        """How `predict` chooses entities, or None if it takes the frozen model's as they are."""
        if "decoding" in self.tables:
            return Decoding.from_table(self.tables["decoding"])
        is_scored = self._stored_rescorers or self.thresholds
        return self.rewriter.decision or (Decoding() if is_scored else None)

    @cached_property
    def prediction(self) -> PredictionConstants:
        table = self.tables.get("prediction")
        return VERSION_2 if table is None else PredictionConstants.from_table(table)

    @property
    def _stored_rescorers(self) -> list[str]:
        return [kind.name for kind in RESCORERS if kind.tables and kind.tables[0] in self.tables]

    @overload
    def translate(self, sentences: Iterable[Sequence[str]]) -> list[list[str]]: ...
    @overload
    def translate(self, sentences: Any) -> Any: ...
    def translate(self, sentences: Any) -> Any:
        """Lists of words in, lists out; an Arrow array of lists in, the same type out."""
        if isinstance(sentences, pa.ChunkedArray):
            return pa.chunked_array(map(self.translate, sentences.chunks), sentences.type)
        if not isinstance(sentences, pa.Array):
            return self.translate(words_array(sentences)).to_pylist()
        if self.by_language and len(sentences):
            from dat_spark.adaptation.prediction.translating import translate_batch

            rows = pa.table({"tokens": sentences.cast(WORDS).fill_null([])})
            translated = contiguous(translate_batch(lambda: self, rows)["translation"])
        else:
            translated = self.translate_encoded(Encoded.of(sentences))[0]
        if sentences.null_count:
            is_null = sentences.is_null()
            translated = pa.ListArray.from_arrays(
                translated.offsets, translated.values, mask=is_null
            )
        return translated.cast(sentences.type)

    def translate_encoded(self, batch: Encoded) -> tuple[pa.ListArray, Ints]:
        """The translation, and how many tokens of each sentence it rewrites."""
        return self.rewriter.rewrite(batch).applied_to(batch)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        details = self._behaviour() | {
            "id": self.id,
            "facts": self.facts,
            "rescorers": self._stored_rescorers,
        }
        FORMAT.save(path, details, self.tables, overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        stored = FORMAT.load(path)
        details = stored.details
        if (method := METHOD_OF_REWRITER.get(details["rewriter"])) is None:
            raise ModelError(f"{path} needs the method {details['rewriter']!r}; upgrade dat_spark")
        if unknown := set(details.get("rescorers", ())) - {kind.name for kind in RESCORERS}:
            raise ModelError(f"{path} needs the rescorer {min(unknown)!r}; upgrade dat_spark")
        tables = stored.tables
        if method.migration:
            tables = resolve_name(method.migration)(tables, stored.version)
        return cls(
            details["rewriter"],
            Settings.of(**details["settings"]),
            tables,
            details["tokenisation"],
            details["facts"],
            details["id"],
        )

    def _behaviour(self) -> dict[str, Any]:
        settings = self.settings.model_dump()
        return {"rewriter": self.kind, "settings": settings, "tokenisation": self.tokenisation}
