"""The labelled corpora of messy text, each with its frozen model, its source and its yardstick."""

import importlib
import sys
import warnings
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
from harness import CORPORA, SHARED

import dat_spark
from dat_spark.adaptation.methods.repair import learning
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.plan import table_sentences
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import bio_labels
from dat_spark.errors import DatSparkWarning

sys.path.append(str(SHARED / "yardstick"))
frozen_models, raw_documents = map(importlib.import_module, ("frozen_models", "raw_documents"))
# The corpora are tokenised in several styles, and each is used as it is.
warnings.simplefilter("ignore", DatSparkWarning)

SPACY, LARGE_SPACY, DISTILBERT = (
    "en_core_web_sm",
    "en_core_web_lg",
    "onnx-int8:dslim/distilbert-NER",
)
UNCASED = "onnx-int8:dslim/bert-base-NER-uncased"
# The defaults were chosen on the even documents, or the even blocks of this many sentences.
BLOCK = 50
HALVES = {"whole": (0, 1), "development": (0,), "held out": (1,)}


@dataclass(frozen=True)
class Corpus:
    """An answer is a list of spans for each document, or of labels for each sentence."""

    path: Path
    language: str = "en"

    def __str__(self) -> str:
        return self.path.stem if self.language == "en" else f"{self.language} {self.path.stem}"

    @property
    def is_raw(self) -> bool:
        return self.path.suffix == ".jsonl"

    @property
    def spacy(self) -> str:
        usual = f"{self.language}_core_news_md"
        return {"en": SPACY, "zh": "zh_core_web_sm"}.get(self.language, usual)

    @property
    def source(self) -> Path | None:
        path = (
            CORPORA / "text/clean" if self.language == "en" else self.path.parent / "clean.txt.gz"
        )
        return path if path.exists() else None

    @cached_property
    def gold(self) -> list:
        return (raw_documents if self.is_raw else frozen_models).read(self.path)

    @cached_property
    def text(self) -> pa.Table:
        """With no labels."""
        if self.is_raw:
            ids = list(map(str, range(len(self.gold))))
            return pa.table({"id": ids, "text": [document.text for document in self.gold]})
        return pa.table({"tokens": [[word for word, _ in sentence] for sentence in self.gold]})

    def learned(self, tagger, with_source: bool = True, **options) -> dat_spark.Model:
        """By `learn`, except that a source is counted only once for all corpora."""
        if not with_source or self.source is None:
            return dat_spark.learn(None, self.text, tagger=tagger, **options)
        source, tables = _counted(self.source, next(iter(tagger.members.values())))
        with patch.object(learning, "source_tables", return_value=tables):
            return dat_spark.learn(source, self.text, tagger=tagger, method="repair", **options)

    def answers(self, model: dat_spark.Model | None, tagger, **options) -> list:
        """With no model, those of the frozen model alone."""
        rows = dat_spark.tag(
            model or _unchanged(), self.text, tagger, entities=self.is_raw, **options
        )
        if not self.is_raw:
            return rows["predicted_labels"].to_pylist()
        spans = [[] for _ in self.gold]
        for row in rows.to_pylist():
            spans[int(row["document_id"])].append((row["start"], row["end"], row["label"]))
        return spans

    def score(self, answers: list, half: str = "whole") -> tuple[float, float, float]:
        """Precision, recall and F1."""
        block = 1 if self.is_raw else BLOCK
        rows = [row for row in range(len(answers)) if row // block % 2 in HALVES[half]]
        yardstick = raw_documents if self.is_raw else frozen_models
        return yardstick.score([self.gold[row] for row in rows], [answers[row] for row in rows])

    def entities(self, answers: list | None = None) -> set[tuple]:
        """Those that the yardstick scores. With no answers, the gold ones."""
        if self.is_raw:
            spans = answers or [document.spans for document in self.gold]
            found = map(raw_documents.entities, self.text["text"].to_pylist(), spans)
        else:
            labels = answers or [[label for _, label in sentence] for sentence in self.gold]
            found = map(frozen_models.entities, self.text["tokens"].to_pylist(), labels)
        entities = {(row, *entity) for row, each in enumerate(found) for entity in each}
        types = {entity[-1] for entity in (self.entities() if answers else entities)}
        return {entity for entity in entities if entity[-1] in types}

    def documents(self, model: dat_spark.Model) -> Documents:
        style = model.tokenisation or ReadOptions.tokenisation
        return Documents(table_sentences(self.text, str(self), ReadOptions(tokenisation=style)))

    def as_scored(self, documents: Documents, spans) -> list[tuple | None]:
        """Each span of `documents` as one of `entities`, or None if the yardstick ignores it."""
        keys, rows = [], documents.rows.to_pydict()
        for span, (row, (first, stop, kind)) in zip(spans, documents.on_tokens(spans), strict=True):
            if self.is_raw:
                shift, row = (
                    rows["text_start"][row] - documents.origins[row],
                    int(rows["document_id"][row]),
                )
                found = raw_documents.entities(
                    self.gold[row].text, [(span.start + shift, span.end + shift, kind)]
                )
            else:
                words = rows["tokens"][row]
                found = frozen_models.entities(words, bio_labels([(first, stop, kind)], len(words)))
            keys.append((row, *found.pop()) if found else None)
        return keys

    def leaks(self, answers: list) -> tuple[float, float]:
        """With the persons found hidden: the share that shows, and of other words hidden."""
        persons = [[s for s in spans if s[2] in ("PER", "PERSON")] for spans in answers]
        return raw_documents.leaks(self.gold, persons)


RAW = list(map(Corpus, raw_documents.CORPORA))
NEWS_TO_LEARN, NEWS = (Corpus(CORPORA / f"news/{name}.conll") for name in ("learn", "test"))
MESSY = list(map(Corpus, frozen_models.CORPORA))
LANGUAGES = [Corpus(path, path.parent.name) for path in sorted(CORPORA.glob("languages/*/*.conll"))]
CHINESE = [Corpus(CORPORA / "languages/zh/posts.jsonl", "zh")]


@cache
def _counted(path: Path, tagger) -> tuple[pa.Table, dict[str, pa.Table]]:
    source = dat_spark.read(path).select(["tokens"])
    return source[:3_000], learning.source_tables(LocalDataset.of(source), None, tagger.word_counts)


@cache
def _unchanged() -> dat_spark.Model:
    return dat_spark.learn(None, [["Hello"]], method="none")
