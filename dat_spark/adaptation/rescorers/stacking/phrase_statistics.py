"""How the span tagger's phrases are used over a sample of the target, and the source's names."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa

from dat_spark.adaptation.phrases import Phrases
from dat_spark.adaptation.span_tagger.examples import Examples
from dat_spark.adaptation.span_tagger.tagger import Spans
from dat_spark.corpus.encoded import Encoded

# `mass` adds the span tagger's probabilities over the `uses`. A phrase that nearly always has the
# same neighbour, which is what `left` and `right` measure, is likely part of a longer name.
PHRASES = pa.schema(
    {
        "phrase": pa.string(),
        "is_source_name": pa.bool_(),
        "uses": pa.int64(),
        **dict.fromkeys(("mass", "left", "right"), pa.float32()),
    }
)
_LONGEST = 8


def phrase_table(examples: Examples, sample: Encoded, spans: Spans) -> pa.Table:
    words, source = [*sample.tokens.to_pylist(), ""], examples.text.tokens.to_pylist()
    names = {" ".join(source[a:b]) for a, b in zip(examples.starts, examples.ends, strict=True)}
    found: dict[str, list[tuple[float, str, str]]] = defaultdict(list)
    for start, end, _, probability in zip(*(column.tolist() for column in spans), strict=True):
        found[" ".join(words[start:end])].append((probability, words[start - 1], words[end]))
    phrases = sorted(names | found.keys())
    matches = Phrases(pa.array(phrases, pa.string()), _LONGEST, " ").find(sample, sample.words)
    rows = []
    for phrase, uses in zip(
        phrases, np.bincount(matches.rows, minlength=len(phrases)), strict=True
    ):
        places = found.get(phrase, [])
        sides = _sameness([use[1] for use in places]), _sameness([use[2] for use in places])
        mass = round(sum(use[0] for use in places), 3)
        rows.append((phrase, phrase in names, max(uses, len(places)), mass, *sides))
    return pa.table([[row[part] for row in rows] for part in range(len(PHRASES))], schema=PHRASES)


def _sameness(neighbours: list[str]) -> float:
    most = max(Counter(neighbours).values()) if len(neighbours) > 1 else 1
    return (most - 1) / (len(neighbours) + 1)
