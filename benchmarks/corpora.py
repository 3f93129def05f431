"""Labelled corpora, and how answers on them are scored.

The scoring shares no code with the package, so a fault there can't hide itself here. An answer
has a list of spans for each sentence or document. A span counts tokens in a `Tokenised` corpus,
and characters in a `Raw` one.
"""

import json
import random
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa

import dat_spark
from benchmarks.benchmark import Setup

# The types that count on messy text, under the names that the corpora and the models give them.
NAME_TYPES = {
    **dict.fromkeys(["PER", "PERSON", "PRS"], "PER"),
    **dict.fromkeys(["LOC", "GPE", "FAC"], "LOC"),
    "ORG": "ORG",
}
# The corpora's types as spaCy names them. It has nothing like MISC, which is not scored.
SPACY_TYPES = {"PER": "PERSON", "LOC": "GPE", "MISC": "PRODUCT"}
# Corpora and models disagree on whether these ends belong to a name, so neither side keeps them.
_POSSESSIVES = ("'s", "\N{RIGHT SINGLE QUOTATION MARK}s")
_BARE_NAME = re.compile(rf"(?is)\s*(?:the\s+|[@#]\s*)?(.+?)(?:\s*(?:{'|'.join(_POSSESSIVES)}))?\s*")


class Span(NamedTuple):
    start: int
    end: int
    type: str


class Score(NamedTuple):
    """In percent."""

    precision: float
    recall: float
    f1: float


Answers = Sequence[Sequence[Span]]


def spans_of(labels: Sequence[str]) -> list[Span]:
    """From BIO or IOB1. A plain tag, such as a part of speech, is a span of one token."""
    spans: list[Span] = []
    for place, label in enumerate(labels):
        kind = label[2:] if label.startswith(("B-", "I-")) else label
        if label.startswith("I-") and spans and spans[-1][1:] == (place, kind):
            spans[-1] = spans[-1]._replace(end=place + 1)
        elif label != "O":
            spans.append(Span(place, place + 1, kind))
    return spans


def labels_of(spans: Iterable[Span], length: int) -> list[str]:
    labels = ["O"] * length
    for start, end, kind in spans:
        labels[start:end] = [f"B-{kind}"] + [f"I-{kind}"] * (end - start - 1)
    return labels


@dataclass(frozen=True, eq=False)
class Corpus(ABC):
    """`items` are its sentences or documents, and `gold` has the correct labels of each."""

    name: str
    items: Sequence[Any]
    gold: Sequence[Any]
    language: str = "en"

    def __str__(self) -> str:
        return self.name if self.language == "en" else f"{self.language} {self.name}"

    def __len__(self) -> int:
        return len(self.items)

    @property
    @abstractmethod
    def text(self) -> pa.Table:
        """The corpus as a job is given it, with no labels."""

    @property
    @abstractmethod
    def labelled(self) -> pa.Table: ...

    @property
    @abstractmethod
    def gold_spans(self) -> Answers: ...

    @abstractmethod
    def answers_in(self, rows: pa.Table) -> Answers:
        """From what `tag` returned for `text`."""

    @abstractmethod
    def as_scored(self, item: Any, span: Span) -> Span | None:
        """The span as it is compared, or None if its type does not count."""

    def take(self, rows: Iterable[int]) -> Self:
        rows = list(rows)
        items, gold = ([column[row] for row in rows] for column in (self.items, self.gold))
        return replace(self, items=items, gold=gold)

    def split(self, labelled: int, seed: int | None) -> tuple[Self, Self]:
        """A part to label, of at most a third, and the rest to score.

        A random part shares documents, and so names, with the rest. With no seed it is the first
        sentences, which is nearer to tagging text that comes later.
        """
        order = list(range(len(self)))
        if seed is not None:
            random.Random(seed).shuffle(order)
        cut = min(labelled, len(self) // 3)
        return self.take(order[:cut]), self.take(sorted(order[cut:]))

    def entities(self, answers: Answers) -> set[tuple[int, Span]]:
        """Those that are scored, each with the number of its sentence or document."""
        return {
            (row, scored)
            for row, (item, spans) in enumerate(zip(self.items, answers, strict=True))
            for span in spans
            if (scored := self.as_scored(item, span))
        }

    @cached_property
    def gold_entities(self) -> set[tuple[int, Span]]:
        return self.entities(self.gold_spans)

    def judged(self, answers: Answers) -> set[tuple[int, Span]]:
        """The entities that can be right or wrong, as their type is one that the corpus labels."""
        types = {span.type for _, span in self.gold_entities}
        return {(row, span) for row, span in self.entities(answers) if span.type in types}

    def score(self, answers: Answers) -> Score:
        """An entity is right if its edges and its type are. For plain tags, F1 is the accuracy."""
        true, found = self.gold_entities, self.judged(answers)
        hits = 100 * len(true & found)
        return Score(
            hits / max(len(found), 1), hits / len(true), 2 * hits / (len(true) + len(found))
        )


class Tokenised(Corpus):
    """Each item is a list of words, with a label for each. Every type counts, exactly as marked."""

    @classmethod
    @cache
    def read(cls, path: Path, language: str = "en") -> Self:
        rows = dat_spark.read(path)
        return cls(path.stem, rows["tokens"].to_pylist(), rows["labels"].to_pylist(), language)

    @cached_property
    def text(self) -> pa.Table:
        return pa.table({"tokens": self.items})

    @property
    def labelled(self) -> pa.Table:
        return pa.table({"tokens": self.items, "labels": self.gold})

    @cached_property
    def gold_spans(self) -> Answers:
        return list(map(spans_of, self.gold))

    @property
    def tokens(self) -> int:
        return sum(map(len, self.items))

    def answers_in(self, rows: pa.Table) -> Answers:
        return list(map(spans_of, rows["predicted_labels"].to_pylist()))

    def as_scored(self, item: Sequence[str], span: Span) -> Span | None:
        return span


class TokenisedNames(Tokenised):
    """Only persons, places and organisations count."""

    def as_scored(self, item: Sequence[str], span: Span) -> Span | None:
        start, end, kind = span
        if end - start > 1 and item[start].lower() == "the":
            start += 1
        if end - start > 1 and item[end - 1] in _POSSESSIVES:
            end -= 1
        return Span(start, end, NAME_TYPES[kind]) if kind in NAME_TYPES else None


class Raw(Corpus):
    """Each item is a document's text. Only persons, places and organisations count."""

    @classmethod
    @cache
    def read(cls, path: Path, language: str = "en") -> Self:
        records = list(map(json.loads, path.read_bytes().splitlines()))
        gold = [[Span(*span) for span in record["label"]] for record in records]
        return cls(path.stem, [record["text"] for record in records], gold, language)

    @cached_property
    def text(self) -> pa.Table:
        return pa.table({"id": list(map(str, range(len(self)))), "text": self.items})

    @property
    def labelled(self) -> pa.Table:
        spans = [[{"start": a, "end": b, "label": c} for a, b, c in own] for own in self.gold]
        return self.text.append_column("spans", pa.array(spans))

    @property
    def gold_spans(self) -> Answers:
        return self.gold

    def answers_in(self, rows: pa.Table, column: str = "entities") -> Answers:
        answers: list[list[Span]] = [[] for _ in self.items]
        for row in rows.select(["document_id", column]).to_pylist():
            spans = (Span(span["start"], span["end"], span["label"]) for span in row[column])
            answers[int(row["document_id"])].extend(spans)
        return answers

    def as_scored(self, item: str, span: Span) -> Span | None:
        name = _BARE_NAME.fullmatch(item, span.start, span.end)
        return (
            Span(*name.span(1), NAME_TYPES[span.type]) if name and span.type in NAME_TYPES else None
        )

    def leaks(self, hidden: Answers) -> tuple[float, float]:
        """The percentage of persons that show, and of the other words that are hidden.

        A person shows if any capitalised word of the name does, or any word if it has none.
        """
        shown, wrongly_hidden = [], []
        for text, gold, spans in zip(self.items, self.gold, hidden, strict=True):
            covered = {place for span in spans for place in range(span.start, span.end)}
            words = [range(*word.span()) for word in re.finditer(r"[^\W_]+", text)]
            others = set(words)
            for name in {self.as_scored(text, span) for span in gold}:
                if name and name.type == "PER":
                    inside = [w for w in words if w.start < name.end and name.start < w.stop]
                    telling = [word for word in inside if text[word.start].isupper()] or inside
                    shown.append(not all(map(covered.issuperset, telling)))
                    others -= set(inside)
            wrongly_hidden += [not covered.isdisjoint(word) for word in others]
        return 100 * sum(shown) / len(shown), 100 * sum(wrongly_hidden) / len(wrongly_hidden)


def persons_in(answers: Answers) -> Answers:
    return [[span for span in spans if NAME_TYPES.get(span.type) == "PER"] for spans in answers]


def messy_corpora(setup: Setup) -> list[TokenisedNames]:
    return list(map(TokenisedNames.read, sorted(setup.corpora.glob("messy/*.conll"))))


class OwnTypes(NamedTuple):
    """A corpus with types of its own. `target` has the text of `test`, and more."""

    labelled: Tokenised
    test: Tokenised
    target: Tokenised


@cache
def own_type_corpora(setup: Setup) -> list[OwnTypes]:
    def read(folder: Path) -> OwnTypes:
        labelled, more, test = (
            replace(Tokenised.read(folder / f"{part}.conll"), name=folder.name)
            for part in ("labelled", "more", "test")
        )
        items, gold = [*more.items, *test.items], [*more.gold, *test.gold]
        return OwnTypes(labelled, test, replace(test, items=items, gold=gold))

    return list(map(read, sorted((setup.corpora / "types").iterdir())))


def raw_corpora(setup: Setup) -> list[Raw]:
    return list(map(Raw.read, sorted(setup.corpora.glob("raw/*.jsonl"))))


@cache
def news_corpus(setup: Setup, part: str) -> TokenisedNames:
    """A few of its labels are damaged, as in `p.MISC`. They become O, since MISC is not scored."""
    text = (setup.corpora / f"news/{part}.conll").read_text(encoding="utf-8")
    path = setup.new_folder() / f"{part}.conll"
    path.write_text(re.sub(r"(?m)\t\S*[^-]MISC$", "\tO", text), encoding="utf-8")
    return TokenisedNames.read(path)


def news_articles(setup: Setup, part: str) -> list[str]:
    """Each as one text, with spaces between its tokens."""
    articles = (setup.corpora / f"news/{part}.conll").read_text("utf-8").split("-DOCSTART-")[1:]
    rows = (filter(str.strip, article.splitlines()[1:]) for article in articles)
    return [" ".join(row.split()[0] for row in own) for own in rows]


@cache
def real_pages(setup: Setup, language: str | None = "en") -> list[str]:
    """The main text of each page in this language, or with None in any."""
    rows = dat_spark.read(setup.corpora / "pages/pages.warc.gz", language=language)
    pages = defaultdict[str, str](str)
    for row in rows.select(["url", "space_before", "text"]).to_pylist():
        pages[row["url"]] += row["space_before"] + row["text"]
    return list(pages.values())


def european_corpora(setup: Setup) -> list[TokenisedNames]:
    paths = sorted(setup.corpora.glob("languages/*/*.conll"))
    return [TokenisedNames.read(path, path.parent.name) for path in paths]


def chinese_corpus(setup: Setup) -> Raw:
    return Raw.read(setup.corpora / "languages/zh/posts.jsonl", "zh")


@cache
def clean_text(setup: Setup, language: str) -> pa.Table:
    """Edited text, which serves as the source for a pretrained model of this language."""
    path = "text/clean" if language == "en" else f"languages/{language}/clean.txt.gz"
    return dat_spark.read(setup.corpora / path).select(["tokens"])
