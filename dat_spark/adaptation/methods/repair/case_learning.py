"""EM over the target for its styles of case, and for how it cases its own words."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import matrix_column
from dat_spark._util.progress import report
from dat_spark.adaptation.methods.repair.case_channel import (
    EDITED,
    CaseChannel,
)
from dat_spark.adaptation.methods.repair.case_model import TARGET_WORDS, CaseModel
from dat_spark.adaptation.methods.repair.cases import CASES, TITLE, UNCASED, CasedText
from dat_spark.adaptation.methods.repair.constants import Constants
from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.encoded import Encoded

# The channel has few parameters, so a sample fixes them. Words are counted over all the target.
_SAMPLE_SENTENCES, _ROUNDS = 20_000, 6
MOST_WORDS = 300_000
# Sums are whole numbers of this unit, so that their order can't change them.
_UNIT = 2.0**-10
_CELLS = pa.schema([("cell", pa.int64()), ("count", pa.int64())])
_WORDS = pa.schema([("word", pa.string()), *((f"case_{n}", pa.int64()) for n in range(CASES))])
_RANKED = _WORDS.append(pa.field("rank", pa.int64()))


def learn_cases(
    target: Dataset, tables: Mapping[str, pa.Table], constants: Constants
) -> dict[str, pa.Table]:
    """The tables `styles` and `target_words`."""
    sample = LocalDataset.of(target.sample(_SAMPLE_SENTENCES))
    channel = _fitted_channel(sample, CaseModel(tables, constants), CaseChannel.first())
    shared = target.share((CaseModel(tables, constants), channel))
    counts = target.map(partial(_count_words, shared), _WORDS).sum_by("word")
    words = _by_lower_case(counts.map(_ranked, _RANKED).smallest(MOST_WORDS, "rank", "word"))
    channel = _fitted_channel(
        sample, CaseModel({**tables, "target_words": words}, constants), channel
    )
    report(f"Learned how the target cases {len(words):,} words")
    return {"styles": channel.to_table(), "target_words": words}


def _fitted_channel(sample: Dataset, model: CaseModel, channel: CaseChannel) -> CaseChannel:
    texts = [CasedText.of(Encoded.of(batch["tokens"])) for batch in sample.batches()]
    potentials = list(map(model.potentials, texts))
    for _ in range(_ROUNDS):
        parts = list(map(channel.posteriors, texts, potentials))
        styles = np.sum([part.styles.sum(axis=0) for part in parts], axis=0)
        counts = np.sum([part.counts for part in parts], axis=0)
        channel = CaseChannel.fitted(np.round(styles, 3), np.round(counts, 3))
    return channel


def _count_words(shared: Shared[tuple[CaseModel, CaseChannel]], batch: pa.Table) -> pa.Table:
    """A word counts as it is written, as far as its sentence's style lets that be believed."""
    (model, channel), cased = shared(), CasedText.of(text := Encoded.of(batch["tokens"]))
    styles = channel.posteriors(cased, model.potentials(cased)).styles
    trust = np.repeat(styles[:, EDITED], text.lengths)
    trust = np.rint(trust * (cased.shows_case & (cased.cases != UNCASED)) / _UNIT)
    sums = np.bincount(text.ids * CASES + cased.as_true, trust, len(text.words) * CASES)
    sums = sums.astype(np.int64).reshape(-1, CASES)
    return pa.table([text.words, *sums.T], schema=_WORDS).filter(sums.any(axis=1))


def _ranked(batch: pa.Table) -> pa.Table:
    return batch.append_column("rank", [-np.sum(batch.columns[1:], axis=0)])


def _by_lower_case(written: pa.Table) -> pa.Table:
    """The rows come commonest first, so a word's first title is its usual one."""
    titles = pc.if_else(pc.greater(written[f"case_{TITLE}"], 0), written["word"], None)
    table = written.set_column(0, "word", pc.utf8_lower(written["word"]))
    sums = [(name, "sum") for name in _WORDS.names[1:]]
    groups = table.append_column("title", titles).group_by("word", use_threads=False)
    table = groups.aggregate([*sums, ("title", "first")]).sort_by("word")
    cases = np.column_stack([table[f"{name}_sum"] for name, _ in sums]) * _UNIT
    columns = [table["word"], matrix_column(cases.astype(np.float32)), table["title_first"]]
    return pa.table(columns, schema=TARGET_WORDS)
