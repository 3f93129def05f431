"""Made-up corpora and cheap taggers, laid out like the real ones, to check that benchmarks run.

No figure that is measured on them says anything about the product.
"""

import gzip
import json
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from benchmarks.benchmark import Setup
from benchmarks.corpora import Span, labels_of, spans_of
from benchmarks.speed.spark_setup import wet_record

# Each word with its label.
Sentence = list[tuple[str, str]]

_FILLERS = {
    "PER": ["Anna", "Boris", "Carla", "Dmitri", "Elena", "Farid"],
    "LOC": ["Paris", "Lagos", "Quito", "Oslo", "New York"],
    "ORG": ["Acme", "Initech"],
    "thing": ["letter", "weather", "meeting", "question", "station", "picture"],
}
_TEMPLATES = {
    "en": [
        "Yesterday we met PER in LOC about the thing .",
        "The thing was sent to PER last week .",
        "It was PER who asked about the thing at ORG .",
        "Nobody has seen the thing since then .",
    ],
    "de": ["Gestern haben wir mit PER über das Wetter und die Regierung in LOC gesprochen ."],
    "zh": ["我们 昨天 和 PER 谈 了 天气 。"],
    "genes": [
        "the GENE gene is expressed in thing cells .",
        "mutations in GENE cause defects in the thing .",
        "we studied GENE in the thing .",
        "we studied PCR in the thing .",
    ],
}


class Capitals:
    """Takes a capitalised word inside a sentence for a name, whose type the word before decides."""

    label_names = ("O", "B-PER", "B-LOC", "B-ORG")

    def __init__(self, identity: str) -> None:
        self.identity = identity

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        return [[self.label_names[label] for label in self._labels(words)] for words in sentences]

    def probabilities(self, sentences: list[list[str]]) -> list[np.ndarray]:
        return [np.eye(4)[list(self._labels(words))] * 0.96 + 0.01 for words in sentences]

    def _labels(self, words: list[str]) -> Iterator[int]:
        for before, word in zip([None, *words], words, strict=False):
            yield {"in": 2, "at": 3}.get(before, 1) if before and word.istitle() else 0


FIRST_TAGGER, SECOND_TAGGER = Capitals("first"), Capitals("second")


def tiny_setup(scratch: Path) -> Setup:
    corpora = scratch / "corpora"
    for name, content in _files():
        (corpora / name).parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else content.encode()
        is_packed = name.endswith(".gz") and isinstance(content, str)
        (corpora / name).write_bytes(gzip.compress(data) if is_packed else data)
    pipeline = _saved_spacy_pipeline(scratch / "spacy")
    return Setup(
        corpora,
        scratch,
        is_tiny=True,
        spacy=pipeline,
        large_spacy=pipeline,
        distilbert=f"{__name__}:FIRST_TAGGER",
        uncased_bert=f"{__name__}:SECOND_TAGGER",
    )


def _saved_spacy_pipeline(folder: Path) -> str:
    """It knows the names as they should be written, by rules, so nothing is downloaded."""
    import spacy

    nlp = spacy.blank("en")
    types = {"PER": "PERSON", "LOC": "GPE", "ORG": "ORG"}
    rules = [{"label": types[kind], "pattern": name} for kind in types for name in _FILLERS[kind]]
    nlp.add_pipe("entity_ruler").add_patterns(rules)
    nlp.to_disk(folder)
    return str(folder)


def _files() -> Iterator[tuple[str, str | bytes]]:
    """Each file's path among the corpora, and its content."""
    yield "text/clean/edited.txt", _lines(_sentences("clean", 150))
    yield "text/biomedical.tok.txt.gz", _lines(_terms("biomedical", 200))
    yield "text/books/novel.txt", _lines(_sentences("novel", 600)).replace(" .", ".")
    yield "messy/tweets.conll", _conll(_messy("tweets"))
    yield "raw/tweets.jsonl", _documents(_messy("raw"))
    yield "languages/de/clean.txt.gz", _lines(_sentences("de clean", 40, "de"))
    yield "languages/de/posts.conll", _conll(_sentences("de posts", 60, "de"))
    yield "languages/zh/posts.jsonl", _documents(_sentences("zh", 10, "zh"))
    for part in ("learn", "test"):
        articles = (_conll(_sentences(f"{part} {number}", 10)) for number in range(12))
        yield f"news/{part}.conll", "".join(f"-DOCSTART- O\n\n{article}" for article in articles)
    for part in ("labelled", "more", "test"):
        yield f"types/genes/{part}.conll", _conll(_terms("types", 40, part))
    for name in ("wikigold.conll.txt", "sec/FIN5.txt"):
        yield f"names/{name}", _conll(_sentences(name, 60))
    for part in ("labelled", "test"):
        yield f"types/genes/{part}.conll", _conll(_terms("genes", 60, part))
    genes = [f"genes/{name}" for name in ("mouse", "bacteria", "human")]
    for domain in (*genes, "diseases/genetics", "diseases/toxicology"):
        for section in "ab":
            yield f"{domain}/{section}.conll", _conll(_terms(domain, 60, section))
    for domain in ("terms/cells/cancer", "terms/cells/mouse"):
        yield f"{domain}.conll", _conll(_terms(domain, 60))
    for name in ("upos/web", "upos/tweets", "ptb/web"):
        yield f"pos/{name}.conll", _conll(list(map(_tagged, _terms(name, 60))))
    for name in ("email", "news", "reviews", "voyage", "weblog"):
        for part in ("train", "test"):
            yield f"treebanks/{name}/{part}.conllu.gz", _conllu(_sentences(f"{name} {part}", 30))
    yield from _pages()
    yield "personal/synthetic.json", json.dumps(list(map(_personal_record, _FILLERS["PER"])))


def _sentences(
    seed: str, count: int, kind: str = "en", genes: Sequence[str] = ()
) -> list[Sentence]:
    draw, fillers, sentences = random.Random(seed), _FILLERS | {"GENE": genes}, []
    for _ in range(count):
        sentence = []
        for slot in draw.choice(_TEMPLATES[kind]).split():
            words = draw.choice(fillers.get(slot, [slot])).split()
            spans = [Span(0, len(words), slot)] if slot in fillers and slot.isupper() else []
            sentence += zip(words, labels_of(spans, len(words)), strict=True)
        sentences.append(sentence)
    return sentences


def _messy(seed: str) -> list[Sentence]:
    """Every third sentence is in lower case, and every third in capitals."""
    styles: list[Callable[[str], str]] = [str, str.lower, str.upper]
    sentences = enumerate(_sentences(seed, 90))
    return [[(styles[n % 3](word), label) for word, label in own] for n, own in sentences]


def _terms(domain: str, count: int, section: str = "") -> list[Sentence]:
    """Most genes belong to one domain, and only that of mice writes them like plain words."""
    draw = random.Random(domain)
    genes = ["".join(draw.choices("bcdfgaeiou", k=5)) for _ in range(15)]
    genes = genes if "mouse" in domain else [gene.upper() for gene in genes]
    return _sentences(domain + section, count, "genes", [*genes, "actin", "MYC", "PCR"])


def _tagged(sentence: Sentence) -> Sentence:
    """With a plain tag for each word."""
    return [(w, "PROPN" if x != "O" else "NOUN" if len(w) > 4 else "ADP") for w, x in sentence]


def _words(sentence: Sentence) -> list[str]:
    return [word for word, _ in sentence]


def _lines(sentences: Sequence[Sentence]) -> str:
    return "".join(" ".join(_words(sentence)) + "\n" for sentence in sentences)


def _conll(sentences: Sequence[Sentence]) -> str:
    return "".join("".join(f"{w}\t{x}\n" for w, x in sentence) + "\n" for sentence in sentences)


def _conllu(sentences: Sequence[Sentence]) -> str:
    """Each word hangs on the one before it."""
    lines = []
    for sentence in sentences:
        lines.append(f"# text = {' '.join(_words(sentence))}")
        for head, (word, tag) in enumerate(_tagged(sentence)):
            relation = "dep" if head else "root"
            lines.append(f"{head + 1}\t{word}\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t_")
        lines.append("")
    return "\n".join(lines) + "\n"


def _documents(sentences: Sequence[Sentence]) -> str:
    lines = []
    for sentence in sentences:
        words, labels = zip(*sentence, strict=True)
        starts = [0, *accumulate(len(word) + 1 for word in words)]
        spans = [(starts[a], starts[b] - 1, kind) for a, b, kind in spans_of(labels)]
        lines.append(json.dumps({"text": " ".join(words), "label": spans}) + "\n")
    return "".join(lines)


def _pages() -> Iterator[tuple[str, str | bytes]]:
    records, passages = [], {}
    for number, language in enumerate(["en", "de"] * 3):
        text = _lines(_sentences(f"page {number}", 8, language))
        records.append(wet_record(str(number), f"Home\nAbout Us\nOur Shop\n\n{text}"))
        own = {"main": text.splitlines()[:1], "boilerplate": ["About Us"]}
        passages[f"https://example.org/{number}"] = own
    yield "pages/pages.warc.gz", b"".join(records)
    yield "pages/passages.json", json.dumps(passages)


def _personal_record(name: str) -> dict[str, object]:
    values = {"PERSON": name, "STREET_ADDRESS": "12 Elm Road", "EMAIL_ADDRESS": "sales@example.org"}
    text = "We met {PERSON} near {STREET_ADDRESS}, so write to {EMAIL_ADDRESS}.".format(**values)
    spans = [
        {"entity_type": kind, "start_position": at, "end_position": at + len(value)}
        for kind, value in values.items()
        for at in [text.index(value)]
    ]
    return {"full_text": text, "spans": spans}
