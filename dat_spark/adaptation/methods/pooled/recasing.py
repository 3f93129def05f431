"""Put capitals back: the span tagger's odds and the source's language model decide together."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats, Ints
from dat_spark.adaptation.methods.decoder import KEEP, Decoder
from dat_spark.adaptation.methods.pooled.casing import Capitaliser
from dat_spark.adaptation.span_tagger.constants import Constants
from dat_spark.corpus.encoded import Encoded
from dat_spark.lm.model import START


class Recaser:
    def __init__(self, capitalised: Capitaliser, decoder: Decoder, constants: Constants) -> None:
        self._capitalised, self._decoder, self._constants = capitalised, decoder, constants

    def __call__(self, text: Encoded, places: Ints, margins: Floats) -> pa.Array:
        """Each token of lower-cased text. `margins` are log10 odds for a capital at `places`."""
        opening = pc.utf8_capitalize(text.words) if self._opens_with_capitals else text.words
        spellings = pa.concat_arrays([text.words, opening, self._capitalised(text.words)])
        is_first = text.neighbours(text.ids, -1, -1) < 0
        chosen, named = text.ids + len(text.words) * is_first, text.ids + 2 * len(text.words)
        decisive, weight = self._constants.decisive_odds, self._constants.capital_weight
        sure, is_doubtful = places[margins >= decisive], np.abs(margins) < decisive
        chosen[sure] = named[sure]

        places, halves = places[is_doubtful], weight * margins[is_doubtful] / 2
        options, numbers = np.concatenate([chosen[places], named[places]]), np.arange(len(places))
        ids = self._decoder.language_model.ids_of(spellings)
        choices = self._decoder.choices(
            np.tile(numbers, 2), ids[options], np.concatenate([-halves, halves]), len(places)
        )
        lists = np.full(len(chosen), KEEP)
        lists[places] = numbers
        decoded = self._decoder.decode(choices, lists, ids[chosen], text.offsets)
        chosen[places] = options[decoded[places]]
        return spellings.take(chosen)

    @cached_property
    def _opens_with_capitals(self) -> bool:
        """Whether most of the source's sentences do."""
        model = self._decoder.language_model
        openings = model.bigrams.filter(pc.field("first") == START)
        words = model.vocabulary.words.take(openings["second"].to_numpy())
        is_small = np.array(pc.equal(words, pc.utf8_lower(words)))
        probabilities = 10 ** openings["log_probability"].to_numpy()
        return bool(probabilities[~is_small].sum() > probabilities[is_small].sum())
