"""Keep the target's tokenisation in step with the source's."""

import warnings
from functools import partial

from dat_spark.corpus.dataset import Dataset, Rows
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.options import Style
from dat_spark.corpus.text.sentences import retokenised
from dat_spark.corpus.text.tokeniser import detect_style
from dat_spark.errors import DatSparkWarning

_SENTENCES_SEEN = 3_000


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
        message = (
            f"this text is tokenised in the {found!r} style and the source in the {style!r} style; "
            "give raw text to have it tokenised like the source"
        )
        warnings.warn(message, DatSparkWarning, stacklevel=2)
