"""`redact` on raw documents, beside what a user would try instead."""

import json
import random
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from statistics import fmean
from typing import Any

import dat_spark
from benchmarks.adapting import Specs, answers, default_model, learn, no_adaptation, tagger_of
from benchmarks.benchmark import Results, Row, Setup, Table
from benchmarks.corpora import Answers, Raw, Span, persons_in, raw_corpora

_TITLE = "Persons that leak / other words that are hidden, in percent"
# A peer with a threshold may hide this percentage of other words, about as many as `redact` does.
_MOST_HIDDEN = 3.5
_THRESHOLDS = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3)
# The kinds of identifier in the generated texts that `redact` is meant to hide.
_IDENTIFIERS = {"EMAIL_ADDRESS", "PHONE_NUMBER", "CREDIT_CARD", "IBAN_CODE", "IP_ADDRESS", "US_SSN"}

# Gives the leaks of a way to redact, as `Raw.leaks` does.
Leaks = Callable[[Raw], tuple[float, float]]


def redaction(setup: Setup) -> Results:
    """With and without a source and labels, beside the frozen model alone."""

    def rows(spec: str) -> Iterator[Row]:
        def with_source(corpus: Raw, scored: Callable[[Raw], Raw] = lambda whole: whole) -> Any:
            return _leaks(default_model(setup, corpus, spec), scored(corpus), spec)

        def with_labels(corpus: Raw) -> Any:
            labelled = corpus.take(range(0, len(corpus), 2)).labelled
            return _leaks(learn(setup, corpus, spec, labelled=labelled), _odd(corpus), spec)

        yield _row(setup, "alone", partial(_leaks_alone, spec))
        yield _by_its_own_probabilities(setup, spec)
        yield _row(setup, "`redact`, with a source", with_source)
        yield _row(setup, "on the odd documents", partial(with_source, scored=_odd))
        yield _row(setup, "there, with the even ones labelled", with_labels)
        yield _row(setup, "with none", lambda c: _leaks(learn(setup, c, spec, False), c, spec))

    for name, spec in setup.main_models.items():
        yield Table(f"{name}. {_TITLE}", _header(setup), rows(spec))
    yield Table(_TITLE, _header(setup), [_row(setup, "every capitalised word", _by_capitals)])


def redaction_features(setup: Setup) -> Results:
    """With a mix and with a budget, neither of which should leak more."""
    both, spec = (setup.distilbert, setup.large_spacy), setup.spacy
    ways: dict[str, Leaks] = {
        "distilbert mixed with large spaCy": lambda c: _leaks(
            default_model(setup, c, both), c, both
        ),
        "spaCy": lambda c: _leaks(default_model(setup, c, spec), c, spec),
        "with a budget of 0.25": lambda c: _leaks(learn(setup, c, spec, budget=0.25), c, spec),
    }
    yield Table(_TITLE, _header(setup), (_row(setup, *way) for way in ways.items()))


def redaction_recall(setup: Setup) -> Results:
    """How often a recall that was promised from half the documents holds on the other half."""
    draws = setup.repeats(200)

    def cell(spec: str, recall: float, corpus: Raw) -> str:
        model, kept = default_model(setup, corpus, spec), []
        for seed in range(draws):
            order = random.Random(seed).sample(range(len(corpus)), len(corpus))
            labelled, rest = (
                corpus.take(order[: len(order) // 2]),
                corpus.take(order[len(order) // 2 :]),
            )
            try:
                leaked, _ = _leaks(model, rest, spec, recall=recall, labelled=labelled.labelled)
            except dat_spark.DatSparkError:
                continue  # These labels allow no such promise.
            kept.append(1 - leaked / 100 >= recall)
        return f"{fmean(kept):.0%} of {len(kept)}" if kept else "never promised"

    rows = (
        [f"{name}, {recall}", *(cell(spec, recall, corpus) for corpus in raw_corpora(setup))]
        for name, spec in setup.main_models.items()
        for recall in setup.size((0.8, 0.9, 0.95), tiny=(0.5,))
    )
    yield Table(f"Promises kept, in {draws} draws", _header(setup)[:-1], rows)


def identifiers(setup: Setup) -> Results:
    """Generated texts with names, addresses and numbers, redacted by default with spaCy."""
    corpus = _personal_data(setup)
    model = learn(setup, corpus, setup.spacy, has_source=False)
    hidden = corpus.answers_in(dat_spark.redact(model, corpus.text, setup.spacy), "hidden")
    yield _personal_data_table("`redact`", corpus, hidden)


def redaction_peer(setup: Setup) -> Results:
    """Presidio on `en_core_web_sm`, on the raw documents and on the generated texts."""

    def by_presidio(corpus: Raw, types: list[str]) -> Answers:
        found = (presidio().analyze(text, "en", types) for text in corpus.items)
        return [[Span(each.start, each.end, each.entity_type) for each in own] for own in found]

    row = _row(setup, "Presidio", lambda corpus: corpus.leaks(by_presidio(corpus, ["PERSON"])))
    yield Table(_TITLE, _header(setup), [row])
    corpus = _personal_data(setup)
    yield _personal_data_table("Presidio", corpus, by_presidio(corpus, ["PERSON", *_IDENTIFIERS]))


@cache
def presidio() -> Any:
    import tldextract
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import SpacyNlpEngine

    # To check an e-mail address, Presidio would download a list of domains. The bundled one serves.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())
    models = [{"lang_code": "en", "model_name": "en_core_web_sm"}]
    return AnalyzerEngine(nlp_engine=SpacyNlpEngine(models))


def _header(setup: Setup) -> list[str]:
    return ["", *map(str, raw_corpora(setup)), "mean"]


def _row(setup: Setup, title: str, leaks: Leaks) -> Row:
    figures = list(map(leaks, raw_corpora(setup)))
    figures.append(tuple(map(fmean, zip(*figures, strict=True))))
    return [title, *(f"{leaked:.1f} / {hidden:.1f}" for leaked, hidden in figures)]


def _odd(corpus: Raw) -> Raw:
    """The documents that the weights of `redact` were not fitted on."""
    return corpus.take(range(1, len(corpus), 2))


def _leaks(
    model: dat_spark.Model, corpus: Raw, specs: Specs, **options: Any
) -> tuple[float, float]:
    """A name that is hidden as part of a handle does not leak, and the handle is no mistake."""
    rows = dat_spark.redact(model, corpus.text, tagger_of(specs), ["PERSON"], **options)
    hidden = corpus.answers_in(rows, "hidden")
    return corpus.leaks(hidden)[0], corpus.leaks(persons_in(hidden))[1]


def _leaks_alone(spec: str, corpus: Raw, **options: Any) -> tuple[float, float]:
    return corpus.leaks(persons_in(answers(no_adaptation(), corpus, spec, **options)))


def _by_its_own_probabilities(setup: Setup, spec: str) -> Row:
    """At the lowest threshold for persons at which it hides no more than `_MOST_HIDDEN`."""
    for least in _THRESHOLDS:
        leaks = cache(partial(_leaks_alone, spec, threshold={"PERSON": least}))
        if fmean(leaks(corpus)[1] for corpus in raw_corpora(setup)) <= _MOST_HIDDEN:
            break
    return _row(setup, f"its own probabilities, from {least}", leaks)


def _by_capitals(corpus: Raw) -> tuple[float, float]:
    words = (re.finditer(r"[^\W_]+", text) for text in corpus.items)
    return corpus.leaks(
        [[Span(*w.span(), "PER") for w in own if w[0][0].isupper()] for own in words]
    )


def _personal_data(setup: Setup) -> Raw:
    records = json.loads((setup.corpora / "personal/synthetic.json").read_bytes())
    gold = [
        [Span(s["start_position"], s["end_position"], s["entity_type"]) for s in record["spans"]]
        for record in records
    ]
    return Raw("synthetic", [record["full_text"] for record in records], gold)


def _personal_data_table(title: str, corpus: Raw, hidden: Answers) -> Table:
    """A span is readable if any letter or digit of it stays."""
    groups = {"identifiers": _IDENTIFIERS, "persons": {"PERSON"}, "streets": {"STREET_ADDRESS"}}
    readable: dict[str, list[bool]] = {name: [] for name in groups}
    unmarked_words_hidden = []
    for text, gold, spans in zip(corpus.items, corpus.gold, hidden, strict=True):
        covered, marked = _places(spans), _places(gold)
        for span in gold:
            shows = any(text[place].isalnum() for place in _places([span]) - covered)
            for name in (name for name, types in groups.items() if span.type in types):
                readable[name].append(shows)
        words = (range(*word.span()) for word in re.finditer(r"[^\W_]+", text))
        unmarked_words_hidden += [not covered.isdisjoint(w) for w in words if marked.isdisjoint(w)]
    counted = {f"readable {name}": own for name, own in readable.items()}
    counted["hidden words that are unmarked"] = unmarked_words_hidden
    rows = ([name, sum(own), len(own), 100 * fmean(own)] for name, own in counted.items())
    return Table(title, ["", "count", "of", "%"], rows)


def _places(spans: Any) -> set[int]:
    return {place for span in spans for place in range(span.start, span.end)}
