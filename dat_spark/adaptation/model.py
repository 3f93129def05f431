"""The model: what `learn` returns, `save` stores and every job applies."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, overload

import pyarrow as pa

from dat_spark._util.arrays import contiguous
from dat_spark.adaptation.chain import Chain
from dat_spark.adaptation.decoding import Threshold, thresholds_of
from dat_spark.adaptation.linear import Linear
from dat_spark.adaptation.part import WORD_PAIRS
from dat_spark.adaptation.parts.control import (
    Pairs,
    Words,
    control_of,
    read_control,
    warn_if_split,
    with_control,
)
from dat_spark.adaptation.parts.patterns import (
    PATTERNS,
    PatternList,
    pattern_row,
    patterns_of,
    read_patterns,
    with_patterns,
)
from dat_spark.adaptation.parts.review.part import answers_of, is_doubted, with_answers
from dat_spark.adaptation.parts.review.sheet import PATTERN_MARK, read_answers
from dat_spark.adaptation.routing import in_order, predictions
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.storage import put_together, taken_apart
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.options import Style
from dat_spark.corpus.schema import words_array
from dat_spark.corpus.text.labels import types_of
from dat_spark.errors import warn
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.description import Description
from dat_spark.io.location import PathLike
from dat_spark.io.stored import Format, content_id

FORMAT = Format("translation model", 4)


def _redaction_weights() -> dict[str, Linear]:
    files, names = {"": "redaction", "wording of ": "wording"}, ("words", "sub-words")
    return {prefix + n: Linear.shipped(file, n) for prefix, file in files.items() for n in names}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Chain):
    """Rewrites target text so that a frozen model understands it, and weighs its answers.

    Every method gives a new model, and leaves this one as it is.
    """

    settings: Settings
    # How the source was tokenised, if it showed.
    tokenisation: Style | None = None
    # The weights of `redact`, for a frozen model that reads words and for one that reads sub-words.
    redaction: dict[str, Linear] = field(default_factory=_redaction_weights)
    # The user's labelled sentences and label map, so that it can be learned again without them.
    labels: pa.Table | None = None
    label_map: pa.Table | None = None

    def __repr__(self) -> str:
        return f"<Model {self.id}: {', '.join(part.name for part in self.parts) or 'no parts'}>"

    def __getstate__(self) -> dict[str, Any]:
        # Only a model that has been asked for its id has one to keep, as hashing takes a while.
        return super().__getstate__() | ({"id": self.id} if "id" in vars(self) else {})

    @cached_property
    def id(self) -> str:
        """A hash of all that decides its answers, as it was when the model was first saved."""
        return content_id(*taken_apart(self, whole=False))

    def standing_for(self, model: "Model") -> Self:
        """Under that model's id, as a copy for one job is."""
        vars(copy := replace(self))["id"] = model.id
        return copy

    @property
    def table(self) -> pa.Table:
        """Its word pairs: `source`, `target`, and `probability`, which is P(target | source)."""
        return pa.concat_tables([WORD_PAIRS.empty_table(), *(p.word_pairs for p in self.rewriters)])

    @property
    def tagger_specs(self) -> list[str]:
        """The frozen models that it remembers, as `--tagger` takes them."""
        each = {f"{code}=": own for code, own in self.by_language.items()} or {"": self}
        return [f"{code}{d.spec}" for code, own in each.items() for d in own.frozen if d.spec]

    @property
    def encoders(self) -> list[Description]:
        """Those that it needs beside its frozen models, in any language."""
        needed = (own.encoder for own in (self, *self.by_language.values()))
        return list({each.identity: each for each in needed if each}.values())

    @property
    def control(self) -> pa.Table:
        """The user's rules: `rule` (never, force or ban), `word` and `replacement`."""
        return control_of(self)

    @property
    def patterns(self) -> pa.Table:
        """The user's `pattern`, whether it `is_phrase`, and its `type`, O or hide."""
        return patterns_of(self)

    @property
    def answers(self) -> pa.Table:
        """A reviewer's answers: `phrase`, `suggested` and `answer`. `reviewed` takes them too."""
        return answers_of(self)

    def controlled(
        self,
        never: Words | None = None,
        force: Pairs | None = None,
        ban: Pairs | None = None,
        patterns: PatternList | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        """A copy with these lists in place of its own. Each is a file, or its entries.

        The first three are replaced together, and stay if only `patterns` are given.

        Example:
            >>> model = model.controlled(patterns=[("@[0-9]+", "hide")])  # doctest: +SKIP
        """
        model = self if patterns is None else self._with_patterns(read_patterns(patterns, encoding))
        if patterns is not None and all(given is None for given in (never, force, ban)):
            return model
        if (control := read_control(never, force, ban, encoding)).equals(self.control):
            return model
        warn_if_split(control, self.tokenisation)
        return model.in_each_language(partial(with_control, control=control))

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
        models: list[Chain] = [self, *self.by_language.values()]
        each: list[Chain] = [*models, *(member for model in models for member in model.members)]
        known = {*types}.union(*(own.types(set()) for own in each))
        given = read_answers(sheet, known, encoding).to_pylist()
        if not given and not len(self.answers):
            warn("the sheet has no answers")
        answers = {tuple(row["phrase"]): row for row in self.answers.to_pylist()}
        patterns = {(row["pattern"], row["is_phrase"]): row for row in self.patterns.to_pylist()}
        replaced = []
        for row in given:
            if (phrase := tuple(row["phrase"]))[0] == PATTERN_MARK:
                pattern = " ".join(phrase[1:])
                patterns[pattern, False] = pattern_row(pattern, row["answer"], "the sheet")
                continue
            if answers.get(phrase, row)["answer"] != row["answer"]:
                replaced.append(" ".join(phrase))
            answers[phrase] = row
        if replaced:
            warn(f"the sheet changes {len(replaced)} earlier answers, such as for {replaced[0]!r}")
        if doubted := [row for row in given if any(is_doubted(row, model) for model in models)]:
            warn(
                f"{' '.join(doubted[0]['phrase'])!r} is a frequent word, so it is "
                f"{doubted[0]['answer']} only where the frozen model sees a name too; a pattern "
                "would mark every use"
            )
        model = self._with_patterns(pa.Table.from_pylist(list(patterns.values()), PATTERNS))
        if (rows := [answers[phrase] for phrase in sorted(answers)]) == self.answers.to_pylist():
            return model
        return model.in_each_language(partial(with_answers, rows=rows))

    def held_out(self) -> Self:
        """A copy to score, which answers each labelled sentence as if it had never seen it."""
        return self.changed(lambda part: part.held_out()).standing_for(self)

    @cached_property
    def for_redaction(self) -> Self:
        return self.changed(lambda part: part.for_redaction())

    def without_text(self) -> Self:
        """Without its labelled sentences. It gives the same answers, under the same id."""
        return replace(self, labels=None).standing_for(self)

    def with_threshold(self, threshold: Threshold) -> Self:
        """A copy for one job, with the same id. Types not named keep the model's own rule."""
        if not (given := thresholds_of(threshold)):
            return self
        return self.in_each_language(lambda own: replace(own, thresholds=given)).standing_for(self)

    def types_with(self, tagger: Adapter) -> set[str] | None:
        """The types that it can give, or None if the frozen model does not state its own."""
        if tagger.labels is None:
            return None
        each = (tagger.by_language or {"": tagger}).items()
        return set().union(
            *(self.for_language(code).types({*types_of(own.labels or ())}) for code, own in each)
        )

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
        if not len(sentences):
            return sentences
        routed = predictions(self, None, Batch(pa.table({"tokens": sentences})))
        table = in_order(routed, lambda each: pa.table({"words": each.prediction.translation}))
        words = contiguous(table["words"])
        is_null = sentences.is_null() if sentences.null_count else None
        return pa.ListArray.from_arrays(words.offsets, words.values, mask=is_null).cast(
            sentences.type
        )

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        tree, tables = taken_apart(self)
        FORMAT.save(path, {"id": self.id, "model": tree}, tables, overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        stored = FORMAT.load(path)
        if stored.version < FORMAT.version:
            # It imports every part, which takes a while.
            from dat_spark.adaptation.migration import migrated

            model = migrated(cls, stored)
        else:
            model = put_together(cls, stored.details["model"], stored.tables)
        vars(model)["id"] = stored.details["id"]
        return model

    def _with_patterns(self, patterns: pa.Table) -> Self:
        if patterns.equals(self.patterns):
            return self
        return self.in_each_language(partial(with_patterns, patterns=patterns))
