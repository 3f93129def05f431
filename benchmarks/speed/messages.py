"""Short messages, against the frozen model as its owner calls it. The messages are tweets."""

from collections.abc import Callable, Sequence
from functools import partial

import dat_spark
from benchmarks.adapting import default_model
from benchmarks.benchmark import Results, Row, Setup, Table, Target
from benchmarks.corpora import Raw
from benchmarks.speed.timing import best_times

_HEADER = ["", "alone, ms", "`pipeline`, ms", "times as long"]


def one_message(setup: Setup) -> Results:
    """One message at a time through `pipeline`, against spaCy."""
    import spacy

    model = default_model(setup, _tweets(setup), setup.spacy)
    ours = dat_spark.pipeline(model, setup.spacy)
    rows = _one_at_a_time(setup, model, spacy.load(setup.spacy), ours)
    yield Table("A message", _HEADER, rows)
    yield Target("the time of `pipeline` over spaCy's", max(row[-1] for row in rows), at_most=1.6)


def one_message_transformer(setup: Setup) -> Results:
    """The same against the pipeline of transformers, with distilbert in PyTorch and in int8."""
    from transformers import pipeline

    name = "dslim/distilbert-NER"
    alone = pipeline("token-classification", name, aggregation_strategy="first")
    model = default_model(setup, _tweets(setup), f"onnx-int8:{name}")
    for spec in (name, f"onnx-int8:{name}"):
        yield Table(
            spec, _HEADER, _one_at_a_time(setup, model, alone, dat_spark.pipeline(model, spec))
        )


def component(setup: Setup) -> Results:
    """Many messages through `nlp.pipe` with our spaCy component, and through `tag`."""
    import spacy

    tweets, folder = _tweets(setup), setup.new_folder() / "model"
    model = default_model(setup, tweets, setup.spacy)
    model.save(folder)
    alone, adapted = spacy.load(setup.spacy), spacy.load(setup.spacy)
    spared = spacy.load(setup.spacy, disable=["ner"])
    for nlp in (adapted, spared):
        nlp.add_pipe("dat_spark", config={"model": str(folder)})
    rivals = {
        "spaCy alone": lambda: list(alone.pipe(tweets.items)),
        "with the component": lambda: list(adapted.pipe(tweets.items)),
        "the same, with `ner` disabled": lambda: list(spared.pipe(tweets.items)),
        "`tag`": partial(dat_spark.tag, model, tweets.text, setup.spacy),
    }
    times = best_times(rivals, turns=setup.size(3, tiny=1))
    ratios = {name: seconds / times["spaCy alone"] for name, seconds in times.items()}
    rows = ([name, times[name], ratio] for name, ratio in ratios.items())
    yield Table(f"{len(tweets):,} messages", ["", "seconds", "times as long"], rows)
    yield Target("the component's time over spaCy's", ratios["with the component"], at_most=1.3)


def redaction(setup: Setup) -> Results:
    """`redact` with spaCy, against Presidio's analyser on the same pipeline."""
    from presidio_analyzer import BatchAnalyzerEngine

    from benchmarks.accuracy.redaction import presidio

    tweets, analyser = _tweets(setup), BatchAnalyzerEngine(presidio())
    model = default_model(setup, tweets, setup.spacy)
    rivals = {
        "Presidio": partial(analyser.analyze_iterator, tweets.items, "en", batch_size=256),
        "`redact`": partial(dat_spark.redact, model, tweets.text, setup.spacy),
    }
    times = best_times(rivals, turns=setup.size(3, tiny=1))
    rows = ([name, seconds, seconds / times["Presidio"]] for name, seconds in times.items())
    yield Table(f"{len(tweets):,} messages", ["", "seconds", "times as long"], rows)


def languages(setup: Setup) -> Results:
    """What it adds to `tag` with spaCy to identify the language of each message."""
    tweets = _tweets(setup)
    spec = f"{setup.spacy}#ner"  # With its parser, only the first would also write trees.
    taggers = {"one frozen model": spec, "one for each language": {"en": spec}}
    models = {
        name: dat_spark.learn(None, tweets.text, tagger=tagger, method="none")
        for name, tagger in taggers.items()
    }
    rivals = {
        name: partial(dat_spark.tag, models[name], tweets.text, taggers[name]) for name in models
    }
    times = best_times(rivals, turns=setup.size(3, tiny=1))
    rows = ([name, seconds, seconds / times["one frozen model"]] for name, seconds in times.items())
    yield Table(f"{len(tweets):,} messages", ["", "seconds", "times as long"], rows)


def _tweets(setup: Setup) -> Raw:
    return Raw.read(setup.corpora / "raw/tweets.jsonl")


def _one_at_a_time(
    setup: Setup, model: dat_spark.Model, alone: Callable, ours: Callable
) -> list[Row]:
    """A message that is repaired costs more, since the frozen model may read it twice."""
    tweets, count = _tweets(setup), setup.size(50, tiny=3)
    sentences = dat_spark.translate(model, tweets.text)
    repaired = {
        int(row["document_id"])
        for row in sentences.select(["document_id", "text", "repaired_text"]).to_pylist()
        if row["text"].split() != row["repaired_text"].split()
    }

    def row(title: str, numbers: Sequence[int]) -> Row:
        texts = [tweets.items[number] for number in numbers[:count]]
        rivals = {call: lambda call=call: list(map(call, texts)) for call in (alone, ours)}
        theirs, own = best_times(rivals, turns=setup.size(5, tiny=1)).values()
        return [title, 1000 * theirs / len(texts), 1000 * own / len(texts), own / theirs]

    others = sorted(set(range(len(tweets))) - repaired)
    return [row("with a repair", sorted(repaired)), row("with none", others)]
