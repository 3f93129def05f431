"""What parts are fitted on: corpora in the source's tokenisation, and the user's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import contiguous
from dat_spark.adaptation.part import Part
from dat_spark.adaptation.phrases import sentence_keys
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.batch import Batch, needed_columns
from dat_spark.corpus.dataset import Dataset, Rows
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.options import ReadOptions, Style
from dat_spark.corpus.schema import with_columns
from dat_spark.corpus.text.sentences import retokenised
from dat_spark.corpus.text.tokeniser import detect_style
from dat_spark.errors import warn
from dat_spark.frozen.adapter import Adapter
from dat_spark.lm.model import LanguageModel

_SENTENCES_SEEN = 3_000


@dataclass(frozen=True, kw_only=True)
class Lessons:
    """The target has only its text, so its own labels can't be read."""

    settings: Settings
    sources: Sequence[Dataset] = ()
    target: Dataset | None = None
    tagger: Adapter | None = None
    # The source's style, in which a raw target must already be.
    tokenisation: Style | None = None
    # In place of a model of the sources.
    language_model: LanguageModel | None = None
    # A folder from which a killed run resumes.
    checkpoint: Path | None = None
    # The sentences that the user has labelled, and a label map with lower-case keys.
    labels: pa.Table | None = None
    label_map: Mapping[str, str] = field(default_factory=dict)
    # The share of the tokens that the frozen model is to read, or else the F1 that the answers are
    # to have against those of the full system.
    budget: float | None = None
    agreement: float | None = None
    # The user's lists and patterns.
    stated: Sequence[Part] = ()

    @property
    def source(self) -> Dataset:
        """All sources as one: their `tokens`, and their `labels` if every one has them."""
        is_labelled = all("labels" in source.schema.names for source in self.sources)
        columns = ["tokens", "labels"] if is_labelled else ["tokens"]
        first, *others = (source.select(*columns) for source in self.sources)
        return first.union(others) if others else first


def merged_labels(parts: Sequence[pa.Table]) -> pa.Table:
    """As a model keeps them. Where two parts have the same sentence, the later holds."""
    kept, taken = [], np.empty(0, np.int64)
    for part in reversed(parts):
        keys = sentence_keys(part)
        # A stated language decides which frozen model a sentence teaches.
        further = [name for name in ("labels", "language") if name in part.column_names]
        kept.append(
            part.select(needed_columns(part.schema) + further).filter(~np.isin(keys, taken))
        )
        taken = np.append(taken, keys)
    rows = pa.concat_tables(kept[::-1], promote_options="permissive").combine_chunks()
    if "document_id" not in rows.column_names:
        return rows
    # The ids may be paths, on which a model must not depend.
    numbers = contiguous(rows["document_id"]).dictionary_encode().indices
    return with_columns(rows, document_id=numbers.cast(pa.string()))


def label_map_table(renames: Mapping[str, str]) -> pa.Table | None:
    return pa.table({"old": list(renames), "new": list(renames.values())}) if renames else None


def renames_in(label_map: pa.Table | None) -> dict[str, str]:
    return {} if label_map is None else {row["old"]: row["new"] for row in label_map.to_pylist()}


def unlabelled(labelled: pa.Table, style: Style | None) -> Batch:
    """The same text, tokenised anew. A reader cuts tokens at labels, which gives the names away."""
    return Batch(retokenised(style or ReadOptions.tokenisation, labelled.drop_columns("labels")))


def style_of(corpus: Dataset) -> Style | None:
    head = Encoded.of(corpus.head(_SENTENCES_SEEN)["tokens"])
    return detect_style(head.words, head.counts)


def in_style(corpus: Rows, style: Style | None) -> Rows:
    """Raw text tokenised anew in the source's style. Tokenised text stays as it is."""
    if style is None or "starts" not in corpus.schema.names:
        return corpus
    return corpus.map(partial(retokenised, style), corpus.schema)


def warn_if_unlike(corpus: Dataset, style: Style | None) -> None:
    is_tokenised = "starts" not in corpus.schema.names
    if style is not None and is_tokenised and (found := style_of(corpus)) not in (None, style):
        warn(
            f"this text is tokenised in the {found!r} style and the source in the {style!r} style; "
            "give raw text to have it tokenised like the source"
        )
