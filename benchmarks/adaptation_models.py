"""The parts of adaptation.py whose frozen model is not the yardstick."""

import os
from collections import Counter, defaultdict
from pathlib import Path

import pyarrow as pa
from adaptation_pairs import NAMES, Sentences, corpus, shared_types, zipped
from harness import CORPORA, print_table, yardstick
from udpipe_baseline import DEFAULT_CACHE, trained_model

import dat_spark
from dat_spark.frozen.specs import load_tagger

_SCORED = 300


def _recased(cased: Sentences, text: Sentences) -> Sentences:
    """A word gets its commonest spelling, and an unknown or first word a capital."""
    spellings = defaultdict(Counter)
    for word in (word for words in cased for word in words[1:]):
        spellings[word.lower()][word] += 1
    best = {word: counts.most_common(1)[0][0] for word, counts in spellings.items()}
    rows = [[best.get(word, word.capitalize()) for word in words] for words in text]
    return [[words[0][0].upper() + words[0][1:], *words[1:]] for words in rows]


def lower_case() -> None:
    bert = load_tagger("dslim/bert-base-NER")
    words, labels = corpus("wikigold").to_pydict().values()
    cased, rest, gold = words[:_SCORED], words[_SCORED:], zipped(words, labels)[:_SCORED]
    lower = [[word.lower() for word in sentence] for sentence in cased]
    others = [s for name in NAMES if name != "wikigold" for s in corpus(name)["tokens"].to_pylist()]
    sources = {
        "rest of wikigold": rest,
        "rest of names/": rest + [sentence for sentence in others if sentence not in cased],
    }

    def f1(text: Sentences) -> float:
        return yardstick().score(gold, list(map(shared_types, bert(text))))

    def row(name: str, source: Sentences) -> list[object]:
        methods = [{"method": "paper", "top_k": "all"}, {}]
        texts = [dat_spark.learn(source, lower, **how).translate(lower) for how in methods]
        return [name, len(source), *map(f1, [_recased(source, lower), *texts])]

    title = f"bert-base-NER on wikigold: F1 {f1(cased):.1f} cased, {f1(lower):.1f} in lower case"
    header = ["source", "sentences", "recasing rule", "paper", "pooled"]
    print_table(title, header, (row(*entry) for entry in sources.items()))


def _las(parser, gold: pa.Table, sentences: Sentences) -> float:
    trees = zip(gold["heads"].to_pylist(), gold["relations"].to_pylist(), strict=True)
    hits = [
        (token.head, token.relation.partition(":")[0]) == (head, relation.partition(":")[0])
        for parsed, tree in zip(parser.parse(sentences), trees, strict=True)
        for token, head, relation in zip(parsed, *tree, strict=True)
    ]
    return 100 * sum(hits) / len(hits)


def parsing() -> None:
    treebanks, rows = CORPORA / "treebanks", []
    cache = Path(os.environ.get("DAT_UDPIPE_CACHE", DEFAULT_CACHE))
    parser = load_tagger(str(trained_model(treebanks / "news", cache)))
    source = dat_spark.read(treebanks / "news/train.conllu.gz")
    for name in sorted(folder.name for folder in treebanks.iterdir() if folder.name != "news"):
        gold = dat_spark.read(treebanks / name / "test.conllu.gz")
        words = gold["tokens"].to_pylist()
        methods = [{"method": "paper", "top_k": "all"}, {}, {"tagger": parser}]
        texts = [dat_spark.learn(source, words, **how).translate(words) for how in methods]
        rows.append([name, *(f"{_las(parser, gold, text):.2f}" for text in [words, *texts])])
    header = ["target", "unadapted", "paper", "pooled", "with tagger"]
    print_table("LAS of UDPipe trained on the news treebank", header, rows)
