"""What a word's spelling and its neighbours say about whether it is a person's name.

A frozen model often takes `DM`, `eBay` or the verb beside a name for a person. The evidence here
is general, and names no product: capitals, articles, and how often English uses the word.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
import regex
from wordfreq import get_frequency_dict

from dat_spark._util.arrays import Bools, Floats
from dat_spark.corpus.batch import Batch

# On Zipf's scale, on which 3 is once in a million words and 6 is once in a thousand.
COMMON = 3.5
TITLE = r"(?:Mrs?|Ms|Mx|Miss|Dr|Prof|Mme|Herr|Frau)"
# The small words inside a name.
PARTICLE = r"(?:v[ao]n|d[aeiu]|de[lnr]|dos|l[ae]|bin|ibn|al|el|te[nr])"

# Words that stand where a name would, for someone who is not named.
ROLE = regex.compile(
    r"\b(?:customer|client|user|member|guest|agent|admin|administrator|assistant|operator|bot"
    r"|system|support|team|service|sales|billing|account|desk|helpdesk|department|staff|manager"
    r"|management|colleague|friend|folk|guys|sir|madam|all|every(?:one|body)|there|again|world|you"
    r"|me|caller|visitor|subject|reply|noreply|info|public|shared|default|root|unknown|ltd|inc)s?\b",
    regex.IGNORECASE,
)

# No sign could lift a lower score to a usual threshold.
_LEAST_WEIGHED = 0.005
_CONTEXT = 60
_LIKELY_NAME = 0.3
_TITLE_OR_CLITIC = regex.compile(rf"{TITLE}\.?|['\u2019]\p{{L}}{{1,2}}")
_INNER_CAPITAL = regex.compile(r"(?!Ma?c|[DL][aeiu])\p{L}*\p{Ll}\p{Lu}")
_CAPITALISED_BEFORE = r"(?:\p{Lu}[\w'\u2019&-]* )*$"
_AFTER_ARTICLE = regex.compile(rf"(?r)\b(?i:the|an?|my|y?our|their|its) {_CAPITALISED_BEFORE}")
_AFTER_IN = regex.compile(rf"(?r)\b(?i:in|at|on|near|via) {_CAPITALISED_BEFORE}")
_OPENING = regex.compile(r"(?r)(?:^|[.!?\n])\W*$")
_SHOUTED = regex.compile(r"\p{Lu}{2}")


def frequency(word: str) -> float:
    """How often English uses a word in any letter case, on Zipf's scale. It is 0 if unknown."""
    return math.log10(get_frequency_dict("en").get(word.casefold(), 1e-9)) + 9


def is_ordinary(word: str) -> bool:
    """Whether a word is common and hardly ever an owner: `Sarah's` is usual, and `sent's` not."""
    return frequency(word) > 3 and _possessive_rarity(word) > 2.2


def weighed(batch: Batch, scores: Floats, is_person: Bools, weights: Mapping[str, float]) -> Floats:
    """Each token's score with this evidence. A score of 1 was stated by the user, and stays."""
    bounds, result = batch.bounds.tolist(), list[float]()
    edges = np.column_stack([batch.starts, batch.ends])
    cuts = np.searchsorted(batch.starts, bounds).tolist()
    for (start, end), (first, stop) in zip(pairwise(bounds), pairwise(cuts), strict=True):
        own = (edges[first:stop] - start).tolist(), scores[first:stop].tolist()
        result += _weighed(batch.text[start:end], *own, weights)
    return np.where(is_person, result, scores)


def _weighed(
    text: str, edges: list[list[int]], scores: list[float], weights: Mapping[str, float]
) -> list[float]:
    result = list(scores)
    for at, signs in signs_of(text, edges, scores):
        odds = scores[at] / (1 - scores[at]) * math.exp(sum(weights[sign] for sign in signs))
        result[at] = odds / (1 + odds)
    return result


def signs_of(
    text: str, edges: list[list[int]], scores: list[float]
) -> Iterator[tuple[int, list[str]]]:
    """For each of a text's words that may be a name: its number, and the signs that it shows."""
    words = [text[start:end] for start, end in edges]
    written = set(words)
    for at, word in enumerate(words):
        # The signs are those of scripts that have capitals.
        if not _LEAST_WEIGHED < scores[at] < 1 or word.lower() == word.upper():
            continue
        start, end = edges[at]
        before, known = text[max(start - _CONTEXT, 0) : start], frequency(word)
        beside = [n for n in (at - 1, at + 1) if 0 <= n < len(words)]
        in_name = word.istitle() and any(
            scores[n] > _LIKELY_NAME and words[n].istitle() for n in beside
        )
        signs = {
            "any word": True,
            "title or role": _TITLE_OR_CLITIC.fullmatch(word) or ROLE.fullmatch(word),
            "in a longer name": in_name,
            "ordinary": is_ordinary(word) and len(word) > 1,
            # `It's` and `Today's` are common too, and a sentence may well open with them.
            "often an owner": 2.5 < known < (4.7 if _OPENING.match(before) else 5.5)
            and _possessive_rarity(word) < 1.8
            and not (len(word) <= 3 and word.isupper()),
            "known site": frequency(f"{word}.com") > 1.2 and not in_name,
            "rare": known < 2.5,
            "small letters": word.islower(),
            "capital elsewhere": word.islower() and known > COMMON and word.title() in written,
            "acronym": _SHOUTED.match(word)
            and not any(_SHOUTED.match(words[n]) for n in beside)
            and not (before + text[end : end + _CONTEXT]).isupper(),
            "inner capital": _INNER_CAPITAL.match(word),
            "after an article": _AFTER_ARTICLE.match(before),
            "after in or at": _AFTER_IN.match(before),
        }
        yield at, [sign for sign, is_shown in signs.items() if is_shown]


def _possessive_rarity(word: str) -> float:
    """How many powers of ten rarer the possessive is. Many write `James'` for `James's`."""
    return frequency(word) - frequency(f"{word}'s") - 0.6 * word.endswith(("s", "S"))
