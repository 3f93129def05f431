"""Cut spans where they run into a unit, or into what the repaired view leaves out."""

from itertools import compress, groupby

import numpy as np

from dat_spark._util.arrays import offsets_of
from dat_spark.adaptation.methods.repair.cases import matching
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.views import covered
from dat_spark.corpus.text.labels import Span, SpanScores

_WORD, _UNIT, _CLUTTER = range(3)
# The share of its score that a word keeps if the name may have begun with the handle before it.
_AFTER_A_UNIT = 0.5


class UnitCutter:
    """Its table has the `pattern` of a unit."""

    def __init__(self, model: Model) -> None:
        self._pattern = model.tables["units"]["pattern"][0].as_py()

    def __call__(self, evidence: Evidence, scores: SpanScores) -> SpanScores:
        documents, last = evidence.documents, evidence.views[-1]
        batch, view = documents.encoded, last.text.view
        kinds = np.where(matching(batch.words, self._pattern)[batch.ids], _UNIT, _WORD)
        # `#xe9` in the escape `&#xe9;` is no hashtag.
        is_joined = view.stops - view.starts > 1
        kinds[covered(view.starts[is_joined], view.stops[is_joined], len(kinds))] = _WORD
        kinds[~covered(view.starts, view.stops, len(kinds))] = _CLUTTER
        if not kinds.any():
            return scores
        (firsts, stops), others = documents.token_ranges(scores), offsets_of(kinds > _WORD)
        is_cut = (others[stops] > others[firsts]) & (stops - firsts > 1)
        is_word, result = matching(batch.words, r"[\pL\pN]")[batch.ids], dict(scores)
        for span, first, stop in compress(
            zip(scores, firsts.tolist(), stops.tolist(), strict=True), is_cut
        ):
            tokens = [token for token in range(first, stop) if kinds[token] != _CLUTTER]
            # Each unit is a piece by itself, and so is each run of words.
            runs = groupby(tokens, lambda token: token if kinds[token] == _UNIT else -1)
            pieces = [inner for _, run in runs if (inner := [t for t in run if is_word[t]])]
            del result[span]
            for piece in pieces:
                start, end = documents.starts[piece[0]], documents.ends[piece[-1]]
                part = Span(max(int(start), span.start), min(int(end), span.end), span.type)
                score, before = scores[span], kinds[first : piece[0]]
                if kinds[piece[0]] == _WORD and _UNIT in before:
                    score *= _AFTER_A_UNIT
                elif _CLUTTER in before:
                    # `Sorry` in `@347555 Sorry` is a name only if it looks like one by itself.
                    score = min(score, last.scores.get(part, 0.0))
                result[part] = min(result.get(part, 0.0) + score, 1.0)
        return {span: score for span, score in result.items() if score}
