"""Several frozen models on the messy corpora. Each has `repair` and a source."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial

from benchmarks.accuracy.labels import seeds, trial_row, with_labels
from benchmarks.adapting import Specs, answers, default_model, f1, learn, messy_header, messy_row
from benchmarks.benchmark import Results, Row, Setup, Table
from benchmarks.corpora import NAME_TYPES, Answers, Span, Tokenised


def mix(setup: Setup) -> Results:
    """The mix of three, beside each alone and a majority vote, and with a fourth or with labels."""
    three = _members(setup)
    four = *three, setup.spacy

    def row(title: str, specs: Specs) -> Row:
        return messy_row(setup, title, lambda c: c.score(_answers(setup, c, specs)).f1)

    def without_source(corpus: Tokenised) -> float:
        return f1(learn(setup, corpus, four, has_source=False), corpus, four)

    def rows() -> Iterator[Row]:
        yield from map(row, ["distilbert", "uncased BERT", "large spaCy"], three)
        yield messy_row(setup, "a majority vote", lambda c: c.score(_majority(setup, c)).f1)
        yield row("the mix", three)
        yield row("with small spaCy as a fourth", four)
        yield messy_row(setup, "the four with no source", without_source)
        yield trial_row(
            setup, "with 200 labels and no source", partial(with_labels, setup, three), seeds(setup)
        )

    yield Table("F1", messy_header(setup), rows())


def mix_peer(setup: Setup) -> Results:
    """The same three models' answers, combined by skweak's hidden Markov model."""
    row = messy_row(setup, "skweak", lambda corpus: corpus.score(_by_skweak(setup, corpus)).f1)
    yield Table("F1", messy_header(setup), [row])


def _members(setup: Setup) -> tuple[str, ...]:
    return setup.distilbert, setup.uncased_bert, setup.large_spacy


@cache
def _answers(setup: Setup, corpus: Tokenised, specs: Specs) -> Answers:
    return answers(default_model(setup, corpus, specs), corpus, specs)


def _votes(setup: Setup, corpus: Tokenised) -> Iterator[list[list[Span]]]:
    """For each sentence, each member's entities as they are scored."""
    members = [_answers(setup, corpus, spec) for spec in _members(setup)]
    for words, *found in zip(corpus.items, *members, strict=True):
        yield [list(filter(None, (corpus.as_scored(words, s) for s in spans))) for spans in found]


def _majority(setup: Setup, corpus: Tokenised) -> Answers:
    counted = (Counter(span for own in votes for span in own) for votes in _votes(setup, corpus))
    return [[span for span, count in counts.items() if count > 1] for counts in counted]


def _by_skweak(setup: Setup, corpus: Tokenised) -> Answers:
    import spacy
    from skweak.generative import HMM

    vocabulary = spacy.blank("en").vocab
    documents = [spacy.tokens.Doc(vocabulary, words) for words in corpus.items]
    for document, votes in zip(documents, _votes(setup, corpus), strict=True):
        for number, spans in enumerate(votes):
            document.spans[f"model{number}"] = [spacy.tokens.Span(document, *s) for s in spans]
    model = HMM("mixed", list(dict.fromkeys(NAME_TYPES.values())))
    model.fit(documents)
    mixed = (document.spans["mixed"] for document in model.pipe(documents))
    return [[Span(span.start, span.end, span.label_) for span in spans] for spans in mixed]
