"""A check that `tag` runs a frozen model as the model's own library does."""

from collections.abc import Callable, Iterator

from benchmarks.adapting import answers, no_adaptation
from benchmarks.benchmark import Results, Row, Setup, Table
from benchmarks.corpora import Span, raw_corpora, spans_of

TRANSFORMER = "dslim/distilbert-NER"
# PyTorch is slow, so the transformer reads only one document in so many.
_TRANSFORMER_STEP = 4

# Gives a text's entities, or None if the library can't read it in one pass.
Library = Callable[[str], list[Span] | None]


def agreement(setup: Setup) -> Results:
    """With a model that rewrites nothing, how far `tag` gives the library's own entities."""

    def rows(spec: str, library: Library, step: int) -> Iterator[Row]:
        for whole in raw_corpora(setup):
            corpus = whole.take(range(0, len(whole), step))
            sides = answers(no_adaptation(), corpus, spec), list(map(library, corpus.items))
            read = [row for row, spans in enumerate(sides[1]) if spans is not None]
            ours, theirs = ({(row, span) for row in read for span in side[row]} for side in sides)
            yield [corpus, len(ours | theirs), 100 * len(ours & theirs) / len(ours | theirs)]

    header = ["", "entities of either", "of both %"]
    yield Table("spaCy", header, rows(setup.spacy, _by_spacy(setup.spacy), 1))
    yield Table("distilbert", header, rows(TRANSFORMER, _by_transformers(), _TRANSFORMER_STEP))


def _by_spacy(name: str) -> Library:
    import spacy

    pipeline = spacy.load(name)
    # An entity of spaCy's may start or end with white space, which is no part of a name.
    return lambda text: [
        Span(e.end_char - len(e.text.lstrip()), e.start_char + len(e.text.rstrip()), e.label_)
        for e in pipeline(text).ents
    ]


def _by_transformers() -> Library:
    import torch
    import transformers

    tokeniser = transformers.AutoTokenizer.from_pretrained(TRANSFORMER)
    network = transformers.AutoModelForTokenClassification.from_pretrained(TRANSFORMER)

    def entities(text: str) -> list[Span] | None:
        """A word has the label of its first sub-word."""
        encoding = tokeniser(text, return_tensors="pt", verbose=False)
        if encoding["input_ids"].shape[1] > network.config.max_position_embeddings:
            return None
        with torch.no_grad():
            best = network(input_ids=encoding["input_ids"]).logits[0].argmax(1).tolist()
        words = sorted(set(encoding.word_ids()) - {None})
        labels = [network.config.id2label[best[encoding.word_to_tokens(w).start]] for w in words]
        places = list(map(encoding.word_to_chars, words))
        return [Span(places[a].start, places[b - 1].end, kind) for a, b, kind in spans_of(labels)]

    return entities
