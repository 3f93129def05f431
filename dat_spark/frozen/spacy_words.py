"""What a spaCy pipeline knows of how words are written."""

from collections.abc import Mapping
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from dat_spark._util.arrays import Floats
from dat_spark.frozen.adapter import library
from dat_spark.frozen.word_counts import counts_by_rank

_WORDS_A_DOCUMENT, _USES = 50, 4
_MOST_VECTORS = 100_000
_NOT_NEEDED = ("ner", "parser", "lemmatizer", "senter", "entity_ruler", "span_ruler")
_KNOWN = WeakKeyDictionary[Any, Mapping[str, int]]()


def word_counts_of(pipeline: Any) -> Mapping[str, int]:
    if pipeline not in _KNOWN:
        strings, keys = pipeline.vocab.strings, pipeline.vocab.vectors.key2row
        ranked = counts_by_rank([strings[key] for key in keys if key in strings])
        _KNOWN[pipeline] = ranked or _by_part_of_speech(pipeline)
    return _KNOWN[pipeline]


def word_vectors_of(pipeline: Any) -> tuple[list[str], Floats] | None:
    strings, vectors = pipeline.vocab.strings, pipeline.vocab.vectors
    known = ((strings[key], row) for key, row in vectors.key2row.items() if key in strings)
    rows = dict(islice(known, _MOST_VECTORS))
    return (list(rows), vectors.data[list(rows.values())]) if rows else None


def _by_part_of_speech(pipeline: Any) -> dict[str, int]:
    """A pipeline with no vectors lists the words of its training data, but in both cases.

    Its tagger still takes the names among them for proper nouns when they have no capital.
    """
    # The pipeline's own list grows with every text that it reads, and the saved one does not.
    saved = pipeline.path and pipeline.path / "vocab" / "strings.json"
    if not (saved and saved.exists() and {"tagger", "morphologizer"} & {*pipeline.pipe_names}):
        return {}
    words = sorted(filter(str.isalpha, library("srsly", "spacy").read_json(saved)))
    titles, make = [word for word in words if word.istitle()], library("spacy.tokens", "spacy").Doc
    lists = (
        titles[start : start + _WORDS_A_DOCUMENT]
        for start in range(0, len(titles), _WORDS_A_DOCUMENT)
    )
    documents = (
        make(pipeline.vocab, [t for word in part for t in (",", word.lower())]) for part in lists
    )
    unwanted = [
        name for name in pipeline.pipe_names if pipeline.pipe_factories.get(name) in _NOT_NEEDED
    ]
    tagged = pipeline.pipe(documents, disable=unwanted, batch_size=32)
    names = {token.text for document in tagged for token in document if token.pos_ == "PROPN"}
    counts = {word: _USES for word in words if word.islower() and word not in names}
    return counts | {word: _USES if word.lower() in names else 1 for word in titles}
